"""Run expansion as one native loop, for the CPU.

XLA compiles a small `while` into machine code. This one visits each run once and stores its value
in fixed-width chunks; whatever a chunk writes past its run, the following runs overwrite.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from xla_ops._kinds import bit_width, dtype_kind
from xla_ops._limits import INT32_MAX
from xla_ops._plans import resized
from xla_ops._types import Array
from xla_ops._xla import expand_loop_free, tuning
from xla_ops._xla.casts import is_narrow_float, unsigned, varying_alike

# The next run, its start in the output, and the output.
_State = tuple[Array, Array, Array]


def expand(x: Array, counts: Array, padding: Array, *, axis: int, size: int) -> Array:
    examples = math.prod(counts.shape[:-1])
    if max(examples * (counts.shape[-1] + 1), examples * size) > INT32_MAX - tuning.MAX_STORE_BYTES:
        return expand_loop_free.expand(x, counts, padding, axis=axis, size=size)
    counts = counts.astype(np.int32)
    if x.size == counts.size and bit_width(x.dtype) >= 8 and dtype_kind(x.dtype) != "key":
        stored = _store_values(x.reshape(counts.shape), counts, padding, size)
        return stored.reshape(resized(x.shape, axis, size))
    # Rows, keys and packed types do not suit the loop: it stores their ids for a gather.
    runs = lax.broadcasted_iota(np.int32, counts.shape, counts.ndim - 1)
    past_end = jnp.full(counts.shape[:-1], counts.shape[-1], np.int32)
    ids = _store_values(runs, counts, past_end, size)
    return expand_loop_free.take_runs(x, ids, padding, axis)


def _store_values(values: Array, counts: Array, padding: Array, size: int) -> Array:
    """Expand `(*batch, n)` values to `(*batch, size)`."""
    dtype, batch_shape = values.dtype, counts.shape[:-1]
    if is_narrow_float(dtype):
        # XLA would convert the whole output to float32 and back at every store.
        bits = (lax.bitcast_convert_type(a, unsigned(dtype)) for a in (values, padding))
        values, padding = bits
        return lax.bitcast_convert_type(_store_values(values, counts, padding, size), dtype)

    if batch_shape:
        # Examples follow each other in one loop. Padding is one more run, long enough to end each.
        values = jnp.concat([values, padding[..., None]], axis=-1)
        counts = jnp.concat([counts, jnp.full((*batch_shape, 1), size, np.int32)], axis=-1)
        output, _ = _store_runs(jnp.zeros(math.prod(batch_shape) * size, dtype), values, counts)
        return output.reshape(*batch_shape, size)
    output, end = _store_runs(lax.broadcast(padding, (size,)), values, counts)
    overrun_end = jnp.minimum(end + tuning.LONG_STORE_WIDTH, size)
    return _store_span(output, end, overrun_end, padding, width=1)


def _store_runs(output: Array, values: Array, counts: Array) -> tuple[Array, Array]:
    """Store all runs in the flat `output`, each cut to its example. Also say where they end."""
    total, batch_shape, runs_per_example = len(output), counts.shape[:-1], counts.shape[-1]
    size = total // math.prod(batch_shape)
    values, counts, zero, output = varying_alike(
        values.reshape(-1), counts.reshape(-1), np.int32(0), output
    )

    def store_while_room(state: _State, first_width: int, long_width: int) -> _State:
        def has_room(state: _State) -> Array:
            run, start, _ = state
            return (run < len(counts)) & (start <= total - long_width)

        def store_run(state: _State) -> _State:
            run, start, output = state
            limit = (lax.div(run, np.int32(runs_per_example)) + 1) * size if batch_shape else size
            end = start + jnp.minimum(_element(counts, run), limit - start)
            value = _element(values, run)
            output = _store(output, start, value, first_width)
            return run + 1, end, _store_span(output, start + first_width, end, value, long_width)

        return lax.while_loop(has_room, store_run, state)

    # XLA slides a store that would overhang the output back inside it. That is harmless within one
    # run, but would overwrite earlier runs, so those that start near the end go element by element.
    state = (zero, zero, output)
    long_width = min(tuning.LONG_STORE_WIDTH, tuning.MAX_STORE_BYTES // output.dtype.itemsize)
    if total >= long_width:
        state = store_while_room(state, tuning.FIRST_STORE_WIDTH, long_width)
    _, end, output = store_while_room(state, 1, 1)
    return output, end


def _store_span(output: Array, start: Array, end: Array, value: Array, width: int) -> Array:
    """Cover `start..end` with chunks of `value`; the last may run past `end`."""
    return lax.while_loop(
        lambda state: state[0] < end,
        lambda state: (state[0] + width, _store(state[1], state[0], value, width)),
        (start, output),
    )[1]


def _element(vector: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(vector, index, keepdims=False, allow_negative_indices=False)


def _store(output: Array, start: Array, value: Array, width: int) -> Array:
    chunk = lax.broadcast(value, (width,))
    return lax.dynamic_update_slice(output, chunk, (start,), allow_negative_indices=False)
