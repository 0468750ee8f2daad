"""The public functions that duplicate elements."""

import functools
import math
from collections.abc import Sequence
from typing import Any, overload

import jax

from xla_ops import _arguments as arguments
from xla_ops import _batches, _counts, _limits, _portable, _scalars, _sharding
from xla_ops import _plans as plans
from xla_ops._dims import is_symbolic
from xla_ops._dispatch import prefers_operands, run
from xla_ops._inputs import as_source
from xla_ops._kinds import is_jax, is_numpy
from xla_ops._libraries import dtype_of
from xla_ops._replay import replayable
from xla_ops._segments import repeat_indices
from xla_ops._types import Array, ArrayT, Integer, NestedIntegers, OutSharding, Scalar


@overload
def repeat_interleave(
    x: ArrayT,
    repeats: NestedIntegers | None = None,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> ArrayT: ...
@overload
def repeat_interleave(
    x: complex | Sequence[NestedIntegers],
    repeats: NestedIntegers | None = None,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> jax.Array: ...
def repeat_interleave(
    x: Any,
    repeats: NestedIntegers | None = None,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> Any:
    """Repeat each element of `x`, or with one argument, each index by the count found there.

    With `repeats` this is `repeat`, which describes every argument. Without it, `x` holds 1-d
    counts, and the result has index `i` `x[i]` times. Its dtype is that of the counts if they are
    int32 or int64, and the default integer otherwise. Traced counts that fall short of
    `output_size` are padded with `len(x)`, which is no element's index.

    Examples
    --------
    >>> repeat_interleave(jnp.array([10, 20, 30]), jnp.array([2, 0, 1]))
    Array([10, 10, 30], dtype=int32)
    >>> expert_ids = jax.jit(lambda counts: repeat_interleave(counts, output_size=6))
    >>> expert_ids(jnp.array([2, 0, 3]))
    Array([0, 0, 2, 2, 2, 3], dtype=int32)
    """
    options = axis, output_size, fill_value, check, batch_dims, out_sharding
    if repeats is None:  # Never replayed, since its checks read the values of `x`.
        return repeat_indices("repeat_interleave", x, *options)
    return _interleave(x, repeats, *options)


@replayable
def repeat(
    x: ArrayT,
    repeats: NestedIntegers,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> ArrayT:
    """Repeat each element of `x` along an axis.

    Parameters
    ----------
    repeats
        One count for all elements, or one for each element along `axis`.
    axis
        None flattens `x` first.
    output_size
        The static length of the result along `axis`, required when counts are traced. A traced
        negative count is taken as 0 and any excess is dropped; known counts raise instead.
    fill_value
        What pads the result when the counts fall short of `output_size`. Without it, traced
        counts are padded with zeros and known counts raise.
    check
        True also reports bad traced counts, and needs `jax.experimental.checkify` under `jit`.
        False treats all counts as traced, so it never waits for the device.
    batch_dims
        The number of leading axes along which each example has its own counts. `repeats` gains
        their shape, and sums that differ need `output_size`.
    out_sharding
        The result's `NamedSharding` or `PartitionSpec` on an explicit mesh. By default it is that
        of `x`, which must then suit the result.

    Examples
    --------
    >>> repeat(jnp.array([[1, 2], [3, 4]]), 2, axis=1)
    Array([[1, 1, 2, 2],
           [3, 3, 4, 4]], dtype=int32)
    >>> decode = jax.jit(lambda x, counts: repeat(x, counts, output_size=5, fill_value=-1))
    >>> decode(jnp.array([10, 20, 30]), jnp.array([1, 2, 0]))
    Array([10, 20, 20, -1, -1], dtype=int32)
    """
    result: ArrayT = _repeat(
        "repeat", x, repeats, axis, output_size, fill_value, check, batch_dims, out_sharding
    )
    return result


def _repeat(
    op: str,
    x: Any,
    repeats: Any,
    axis: Any,
    output_size: Any,
    fill_value: Any,
    check: Any,
    batch_dims: Any,
    out_sharding: Any,
) -> Array:
    x = as_source(
        op,
        x,
        repeats=repeats,
        axis=axis,
        output_size=output_size,
        fill_value=fill_value,
        batch_dims=batch_dims,
        out_sharding=out_sharding,
    )
    batch = _batches.shape(op, batch_dims, x.shape)
    flatten = axis is None or x.ndim == 0
    source_shape = (math.prod(x.shape),) if flatten else tuple(x.shape)
    named = None if axis is None else (arguments.axis(op, axis, len(source_shape)),)
    _batches.check_axes(op, "axis", named, batch)
    (axis,) = named or (0,)
    length = source_shape[axis]
    padding = None
    if fill_value is not None:
        padding = _scalars.fill_value(op, "fill_value", fill_value, dtype_of(x))
    asked = _counts.request(op, "repeats", repeats, output_size, check, may_pad=padding is not None)
    if output_size is None and is_symbolic(repeats):
        asked = asked._replace(size=repeats * length)
    counts = _batches.vectors(op, "repeats", repeats, batch, from_device=asked.reads_device)
    counts, size = _counts.settle(asked, counts, length)

    shape = plans.resized(source_shape, axis, size)
    _limits.check_result_size(op, asked.cause, shape, dtype_of(x).itemsize)
    sharding = _sharding.for_result(op, out_sharding, x, shape, flatten=flatten)
    copies = _uniform_count(x, counts, length, size)
    if is_jax(counts) or (is_jax(x) and copies is None and all(shape)):
        _limits.check_jax_can_index(op, asked.cause, size)
        _limits.check_jax_can_index(op, "x", length)
    counts = _counts.with_deferred_check(asked, counts, length, size)

    if not all(shape):
        checked = () if is_numpy(counts) else (counts,)
        return run(_portable.empty, shape, x, *checked, sharding=sharding)
    if copies is not None:
        plan = plans.UniformRepeat(flatten, axis, size, copies)
        return run(_portable.repeat_uniform, plan, x, padding, sharding=sharding)
    counts, settled = _counts.as_operand(counts, size, length, on_jax=is_jax(x))
    ragged = plans.RaggedRepeat(flatten, axis, size, settled)
    return run(_portable.repeat_ragged, ragged, x, counts, padding, sharding=sharding)


_interleave = replayable(functools.partial(_repeat, "repeat_interleave"))


def _uniform_count(x: Array, counts: Array, length: int, size: int) -> int | None:
    """The count that every element is known to share, if a broadcast should serve the call."""
    if not is_numpy(counts):
        return None
    if not length or not counts.size:
        return 0
    copies = int(counts.flat[0])
    if is_symbolic(length, size) or (prefers_operands(x) and size <= _limits.INT32_MAX):
        # Only a count that follows from the shapes needs no comparison, and no new compilation.
        return copies if counts.size == 1 and copies * length == size else None
    return copies if counts.size == 1 or counts.min() == counts.max() else None
