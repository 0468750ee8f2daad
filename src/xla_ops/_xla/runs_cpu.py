"""Expands and sums runs in one native loop that visits each run once, for the CPU."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xla_ops._kinds import bit_width, dtype_kind
from xla_ops._limits import INT32_MAX
from xla_ops._plans import Expand, resized
from xla_ops._types import Array
from xla_ops._xla import cpu, runs_loop_free
from xla_ops._xla.casts import is_narrow_float, unsigned
from xla_ops._xla.meshes import varying_alike
from xla_ops._xla.tuning import LONG_STORE_WIDTH, SHORT_RUN, SHORT_RUNS_PER_STEP, SUM_WIDTH


def suits(plan: Expand, counts: Array) -> bool:
    """Whether 32 bits index the runs and the positions of all examples, laid end to end."""
    longest = max(counts.shape[-1], plan.size)
    return math.prod(counts.shape[:-1]) * longest < INT32_MAX - LONG_STORE_WIDTH


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    if x.size == counts.size and bit_width(x.dtype) >= 8 and dtype_kind(x.dtype) != "key":
        return _expand_values(x, counts, padding, plan.size).reshape(resized(x.shape, *plan))
    # Rows, keys and packed types do not suit the loop: it stores their ids for a gather.
    return runs_loop_free.take_runs(x, _run_ids(counts, plan.size), padding, plan.axis)


def sum_runs(plan: Expand, expanded: Array, counts: Array) -> Array:
    length = counts.shape[-1]
    lines = expanded.shape[: plan.axis]
    if expanded.size != math.prod(lines) * plan.size or not suits(plan, _per_line(counts, lines)):
        return runs_loop_free.add_runs(expanded, _run_ids(counts, plan.size), plan.axis, length)
    sums = _sum_values(expanded.reshape(-1), _per_line(counts, lines), plan.size)
    return sums.reshape(resized(expanded.shape, plan.axis, length))


def _per_line(counts: Array, lines: tuple[int, ...]) -> Array:
    shape = (*lines, counts.shape[-1])
    return lax.broadcast_in_dim(counts, shape, (*range(counts.ndim - 1), len(lines)))


def _run_ids(counts: Array, size: int) -> Array:
    runs = lax.broadcasted_iota(np.int32, counts.shape, counts.ndim - 1)
    past_end = jnp.full(counts.shape[:-1], counts.shape[-1], np.int32)
    return _expand_values(runs, counts, past_end, size).reshape(*counts.shape[:-1], size)


class _Place(NamedTuple):
    """The next run, and its start and example. Examples lie end to end in runs and in positions."""

    run: Array
    start: Array
    example: Array


def _walk(
    counts: Array,
    size: int,
    state: tuple[_Place, Any],
    last_start: int,
    visit_short: Callable[[Any, Array, Array], Any] | None,
    visit: Callable[[Any, _Place, Array, Array], Any],
) -> tuple[_Place, Any]:
    """Visit the `(examples, n)` runs in order, while they start no later than `last_start`.

    `visit(output, place, end, is_padding)` sees a run cut to its example, or the padding that ends
    the example. `visit_short(output, run, start)` may see a short run instead, with no branch.
    """
    (examples, length), counts = counts.shape, counts.reshape(-1)

    def visit_short_runs(state: Any, run_limit: Array, limit: Array) -> Any:
        assert visit_short is not None

        def all_short(state: Any) -> Array:
            run, start, _ = state
            # As unsigned numbers, negative counts are long.
            ahead = (cpu.element(counts, run + i) for i in range(SHORT_RUNS_PER_STEP))
            longest = functools.reduce(jnp.maximum, (n.astype(np.uint32) for n in ahead))
            room = jnp.minimum(limit, last_start) - SHORT_RUN * SHORT_RUNS_PER_STEP
            return (
                (longest <= SHORT_RUN) & (run <= run_limit - SHORT_RUNS_PER_STEP) & (start <= room)
            )

        def visit_some(state: Any) -> Any:
            run, start, output = state
            for i in range(SHORT_RUNS_PER_STEP):
                output = visit_short(output, run + i, start)
                start += cpu.element(counts, run + i)
            return run + SHORT_RUNS_PER_STEP, start, output

        return lax.while_loop(all_short, visit_some, state)

    def step(state: tuple[_Place, Any]) -> tuple[_Place, Any]:
        (run, start, example), output = state
        ended = example + 1 if examples > 1 else np.int32(1)
        run_limit, limit = ended * length, ended * size
        if visit_short and length >= SHORT_RUNS_PER_STEP:
            run, start, output = visit_short_runs((run, start, output), run_limit, limit)
        is_padding = (run == run_limit) | (start == limit)
        count = jnp.clip(cpu.element(counts, run), 0, limit - start)
        end = lax.select(is_padding, limit, start + count)
        output = visit(output, _Place(run, start, example), end, is_padding)
        following = lax.select(is_padding, run_limit, run + 1)
        return _Place(following, end, example + is_padding.astype(np.int32)), output

    return lax.while_loop(
        lambda state: (state[0].example < examples) & (state[0].start <= last_start), step, state
    )


def _start(counts: Array, output: Any) -> tuple[_Place, Any]:
    """The first state of a walk. Inside `shard_map`, it must vary as the operands do."""
    zero, output = jax.tree.map(lambda a: varying_alike(a, counts)[0], (np.int32(0), output))
    return _Place(zero, zero, zero), output


def _expand_values(values: Array, counts: Array, padding: Array, size: int) -> Array:
    """Store each value in chunks of fixed width. Later runs overwrite what a chunk spills."""
    dtype, total = values.dtype, math.prod(counts.shape[:-1]) * size
    if is_narrow_float(dtype):
        # XLA would convert the whole output to float32 and back at every store.
        values, padding = (lax.bitcast_convert_type(a, unsigned(dtype)) for a in (values, padding))
        return lax.bitcast_convert_type(_expand_values(values, counts, padding, size), dtype)

    def store_all(values: Array, counts: Array, padding: Array) -> Array:
        def store_short(output: Array, run: Array, start: Array) -> Array:
            return cpu.store(output, start, cpu.element(values, run), SHORT_RUN)

        def store(
            first: int, width: int, output: Array, place: _Place, end: Array, is_padding: Array
        ) -> Array:
            own, pad = cpu.element(values, place.run), cpu.element(padding, place.example)
            value = lax.select(is_padding, pad, own)
            if first:
                output = cpu.store(output, place.start, value, first)
            return lax.while_loop(
                lambda state: state[0] < end,
                lambda state: (state[0] + width, cpu.store(state[1], state[0], value, width)),
                (place.start + first, output),
            )[1]

        state = _start(counts, jnp.zeros(total, dtype))
        # A store that slides back is harmless within its run but would overwrite earlier ones, so
        # the runs that start near the end go element by element.
        if total >= LONG_STORE_WIDTH:
            wide = functools.partial(store, SHORT_RUN, LONG_STORE_WIDTH)
            state = _walk(counts, size, state, total - LONG_STORE_WIDTH, store_short, wide)
        return _walk(counts, size, state, total - 1, None, functools.partial(store, 0, 1))[1]

    flat = values.reshape(-1), counts.reshape(-1, counts.shape[-1]), padding.reshape(-1)
    return cpu.native(store_all, *varying_alike(*flat))


def _sum_values(values: Array, counts: Array, size: int) -> Array:
    """The loop finds the runs and sums the tails of long ones; all cores then gather the heads."""
    width = min(SUM_WIDTH, len(values))

    def locate_all(values: Array, counts: Array) -> Any:
        def locate_short(output: Any, run: Array, start: Array) -> Any:
            return cpu.store(output[0], run, start), output[1]

        def locate(output: Any, place: _Place, end: Array, is_padding: Array) -> Any:
            def chunk(first: Array) -> Array:
                return lax.dynamic_slice(values, (first,), (width,), allow_negative_indices=False)

            def add_whole(state: Any) -> Any:
                return state[0] + width, state[1] + chunk(state[0]).sum()

            def add_rest(state: Any) -> Any:
                first = jnp.maximum(end - width, 0)
                places = first + lax.iota(np.int32, width)
                rest = jnp.where((places >= state[0]) & (places < end), chunk(first), 0)
                return end, state[1] + rest.sum()

            stop = lax.select(is_padding, place.start, end)
            state = place.start + SHORT_RUN, varying_alike(jnp.zeros((), values.dtype), counts)[0]
            state = lax.while_loop(lambda state: state[0] + width <= stop, add_whole, state)
            _, tail = lax.while_loop(lambda state: state[0] < stop, add_rest, state)
            # The padding has no entry, so it writes to a spare one at the end.
            run = jnp.where(is_padding, counts.size, place.run)
            return cpu.store(output[0], run, place.start), cpu.store(output[1], run, tail)

        # Runs that are dropped whole are never visited, and so start nowhere.
        nowhere = jnp.full(counts.size + 1, len(values), np.int32)
        state = _start(counts, (nowhere, jnp.zeros(counts.size + 1, values.dtype)))
        return _walk(counts, size, state, len(values) - 1, locate_short, locate)[1]

    counts = counts.reshape(-1, counts.shape[-1])
    starts, tails = cpu.native(locate_all, *varying_alike(values, counts))
    starts, sums = starts[:-1].reshape(counts.shape), tails[:-1].reshape(counts.shape)
    limits = (lax.broadcasted_iota(np.int32, counts.shape, 0) + 1) * size
    counts = jnp.minimum(counts, limits - starts)
    for step in range(SHORT_RUN):
        head = values.at[starts + step].get(mode="clip", wrap_negative_indices=False)
        sums += jnp.where(step < counts, head, 0)
    return sums
