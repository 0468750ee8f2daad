"""JAX's lowering of each `ScanStep`. Without the kernel, it scans block by block."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import binding
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.default_rules import batch_in_front, widening_or
from xla_ops._backends.jax.library import native_or
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.padding import in_blocks, shifted
from xla_ops._backends.jax.primitives import Target, varying_alike
from xla_ops._backends.jax.runs import blocks, locating
from xla_ops._backends.jax.tuning import RUN_LOOP_BLOCK, RUN_UNROLLED_BLOCK
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.shapes import is_symbolic, resized
from xla_ops._reference.reshaping import along
from xla_ops._reference.scan_steps import CumsumStep, RecurrenceStep, ScanStep, State


def _lower(target: Target, step: ScanStep, x: Array, counts: Array, *factors: Array) -> Array:
    axis = step.axis
    if not x.size or step.runs(counts).is_empty:
        return jnp.zeros(x.shape, x.dtype)
    if is_symbolic(step.size):
        return _scanned_in_a_loop(step, x, counts, *factors)
    # The lead and the padding are scanned like runs, and then set to zero.
    begins = along(XP, locating.run_begins(target, counts, step.size), axis, x.ndim)
    gains = [jnp.broadcast_to(each, resized(each.shape, axis, step.size)) for each in factors]
    if step.reverse:
        begins = shifted(begins, (axis,), (-1,))
        x, begins, *gains = (jnp.flip(each, axis) for each in (x, begins, *gains))
    begins |= lax.broadcasted_iota(index_dtype(step.size), begins.shape, axis) == 0
    if step.exclusive and gains:
        gains = [shifted(each, (axis,), (1,)) for each in gains]
    elif step.exclusive:
        x = jnp.where(begins, step.neutral[0], shifted(x, (axis,), (1,)))
    steps = LocalSteps()
    may_loop = target.platform == "cpu"
    if isinstance(step, CumsumStep) and not may_loop:
        results = blocks.scanned("sum", axis, x, begins)
    else:
        state = _column_by_column(step, step.state_of(steps, x, *gains), begins, may_loop)
        results = step.results(steps, state)
    results = jnp.flip(results, axis) if step.reverse else results
    return step.without_padding(steps, results, counts)


def _column_by_column(
    step: ScanStep, state: State[Array], begins: Array, may_loop: bool
) -> State[Array]:
    """Scan all blocks side by side, one entry at a time, and then their last states likewise."""
    axis, size = step.axis, begins.shape[step.axis]
    length = min(size, RUN_LOOP_BLOCK if may_loop else RUN_UNROLLED_BLOCK)

    def extend(earlier: State[Array], later: State[Array], is_complete: Array) -> State[Array]:
        pairs = zip(later, step.joined(LocalSteps(), earlier, later), strict=True)
        return tuple(jnp.where(is_complete, *pair) for pair in pairs)

    def advance(carry: Any, column: Any) -> Any:
        (earlier, has_begun), (later, starts_run, is_first) = carry, column
        carry = extend(earlier, later, starts_run | is_first), has_begun | starts_run
        # XLA would fuse the unrolled turns, and compute each state again for every later one.
        return 2 * (carry if may_loop else lax.optimization_barrier(carry),)

    *parts, begins = varying_alike(*state, begins)
    columns = jax.tree.map(
        lambda each: jnp.moveaxis(in_blocks(each, axis, length), axis + 1, 0),
        (tuple(parts), begins),
    )
    firsts = jax.tree.map(lambda each: each[0], columns)
    turns = *columns, jnp.arange(length) == 0
    lasts, (state, is_complete) = lax.scan(advance, firsts, turns, unroll=not may_loop)
    if size > length:
        carried = _column_by_column(step, lasts[0], lasts[1], may_loop)
        before = tuple(shifted(each, (axis,), (1,))[None] for each in carried)
        state = extend(before, state, is_complete)
    wholes = (lax.collapse(jnp.moveaxis(each, 0, axis + 1), axis, axis + 2) for each in state)
    return tuple(lax.slice_in_dim(each, 0, size, axis=axis) for each in wholes)


def _scanned_in_a_loop(step: ScanStep, x: Array, counts: Array, *factors: Array) -> Array:
    """Scan a symbolic length, for which the number of levels of blocks is not known."""
    steps = LocalSteps()
    reach = step.reach(steps, x, counts)
    longest, state = reach.max(), step.start(steps, reach, x, counts, *factors)

    def double(carry: list[Array]) -> list[Array]:
        # The last distance may wrap to below zero, which ends the loop too.
        return [2 * carry[0], *step.doubled(steps, reach, carry[0], tuple(carry[1:]))]

    *first, _ = varying_alike(jnp.ones_like(longest), *state, reach)
    last = lax.while_loop(lambda carry: (carry[0] > 0) & (carry[0] <= longest), double, first)
    return step.results(steps, tuple(last[1:]))


binding.register(ScanStep, lower=native_or(_lower))
binding.register(CumsumStep, lower=widening_or(native_or(_lower)))
binding.register(RecurrenceStep, batch=batch_in_front)
