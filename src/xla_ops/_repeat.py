"""The public functions that duplicate elements."""

import math
from collections.abc import Sequence
from typing import Any, overload

import jax
import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _counts, _limits, _portable, _scalars
from xla_ops import _plans as plans
from xla_ops._dispatch import as_array, holds_jax, run
from xla_ops._kinds import describe, is_array, is_jax, is_numpy, is_traced
from xla_ops._types import Array, ArrayT, Integer, Integers, Scalar
from xla_ops._xla import counts as device_counts


@overload
def repeat_interleave(
    x: ArrayT,
    repeats: Integers | None = None,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
) -> ArrayT: ...
@overload
def repeat_interleave(
    x: complex | Sequence[Integer],
    repeats: Integers | None = None,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
) -> jax.Array: ...
def repeat_interleave(
    x: Any,
    repeats: Integers | None = None,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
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
    if repeats is None:
        return _repeat_indices("repeat_interleave", x, axis, output_size, fill_value, check)
    return _repeat("repeat_interleave", x, repeats, axis, output_size, fill_value, check)


def repeat(
    x: ArrayT,
    repeats: Integers,
    axis: Integer | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalar | None = None,
    check: bool | None = None,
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

    Examples
    --------
    >>> repeat(jnp.array([[1, 2], [3, 4]]), 2, axis=1)
    Array([[1, 1, 2, 2],
           [3, 3, 4, 4]], dtype=int32)
    >>> decode = jax.jit(lambda x, counts: repeat(x, counts, output_size=5, fill_value=-1))
    >>> decode(jnp.array([10, 20, 30]), jnp.array([1, 2, 0]))
    Array([10, 20, 20, -1, -1], dtype=int32)
    """
    result: ArrayT = _repeat("repeat", x, repeats, axis, output_size, fill_value, check)
    return result


def tile(x: ArrayT, reps: Integers, *, strict: bool = False) -> ArrayT:
    """Lay copies of the whole of `x` side by side.

    Parameters
    ----------
    reps
        The static number of copies along each axis. The shorter of `reps` and `x.shape` gains
        leading ones.
    strict
        Require a 1-d `reps` with exactly one count per axis, as Caffe2's NumpyTile does.

    Examples
    --------
    >>> tile(jnp.array([1, 2]), (2, 2))
    Array([[1, 2, 1, 2],
           [1, 2, 1, 2]], dtype=int32)
    """
    array = as_array("tile", x, reps)
    counts = arguments.integers("tile", "reps", reps)
    if arguments.flag("tile", "strict", strict) and (
        arguments.is_scalar(reps) or len(counts) != array.ndim
    ):
        raise ValueError(
            f"tile: with `strict`, `reps` must be 1-d with one count for each of the "
            f"{array.ndim} axes, got {describe(reps)}"
        )
    if any(count < 0 for count in counts):
        raise ValueError(f"tile: `reps` must not be negative, got {counts}")
    extra_axes = len(counts) - array.ndim
    plan = plans.Tile((1,) * extra_axes + array.shape, (1,) * -extra_axes + counts)
    shape = tuple(length * count for length, count in zip(*plan, strict=True))
    _limits.check_result_size("tile", "reps", shape, array.dtype.itemsize)
    result: ArrayT = (
        run(_portable.tile, plan, array) if all(shape) else run(_portable.empty, shape, array)
    )
    return result


def _repeat(
    op: str, x: Any, repeats: Any, axis: Any, output_size: Any, fill_value: Any, check: Any
) -> Array:
    x = as_array(op, x, repeats, axis, output_size, fill_value)
    flatten = axis is None or x.ndim == 0
    source_shape = (math.prod(x.shape),) if flatten else x.shape
    axis = 0 if axis is None else arguments.axis(op, axis, len(source_shape))
    length = source_shape[axis]
    padding = None
    if fill_value is not None:
        padding = _scalars.fill_value(op, "fill_value", fill_value, x.dtype)
    check = None if check is None else arguments.flag(op, "check", check)
    counts = _counts.read(op, "repeats", repeats, check)
    size = _counts.requested_size(op, output_size, repeats, check)
    may_pad = padding is not None
    counts, size = _counts.settle(op, "repeats", counts, length, size, may_pad=may_pad, check=check)

    shape = plans.resized(source_shape, axis, size)
    cause = "repeats" if output_size is None else "output_size"
    _limits.check_result_size(op, cause, shape, x.dtype.itemsize)
    copies = _uniform_count(x, counts, length)
    if is_jax(counts) or (is_jax(x) and copies is None and all(shape)):
        _limits.check_jax_can_index(op, cause, size)
        _limits.check_jax_can_index(op, "x", length)
    if check and is_jax(counts):
        device_counts.report_errors(op, "repeats", counts, length, size, may_pad=may_pad)

    if not all(shape):
        return run(_portable.empty, shape, x)
    if copies is not None:
        plan = plans.UniformRepeat(flatten, axis, size, copies)
        return run(_portable.repeat_uniform, plan, x, padding)
    counts = _as_operand(counts, size, on_jax=is_jax(x))
    return run(_portable.repeat_ragged, plans.RaggedRepeat(flatten, axis, size), x, counts, padding)


def _repeat_indices(
    op: str, x: Any, axis: Any, output_size: Any, fill_value: Any, check: Any
) -> Array:
    check = None if check is None else arguments.flag(op, "check", check)
    counts = _counts.read(op, "x", x, check)
    if arguments.is_scalar(x):
        raise ValueError(f"{op}: without `repeats`, `x` must be 1-d counts, got {describe(x)}")
    if axis is not None:
        arguments.axis(op, axis, 1)
    length = len(counts)
    on_jax = not is_numpy(x) or holds_jax(axis, output_size, fill_value)
    dtype = x.dtype if is_array(x) and x.dtype in (np.int32, np.int64) else np.dtype(np.int64)
    if on_jax:
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    size = _counts.requested_size(op, output_size, x, check)
    may_pad = fill_value is not None
    counts, size = _counts.settle(op, "x", counts, length, size, may_pad=may_pad, check=check)

    cause = "x" if output_size is None else "output_size"
    _limits.check_result_size(op, cause, (size,), dtype.itemsize)
    if on_jax:
        _limits.check_jax_can_index(op, cause, size)
    if length > np.iinfo(dtype).max:
        raise ValueError(
            f"{op}: the {length} indices of `x` do not fit in {dtype}. Pass int64 counts, "
            "which on JAX need `jax_enable_x64`."
        )
    padding = _scalars.fill_value(op, "fill_value", fill_value if may_pad else length, dtype)
    if check and is_jax(counts):
        device_counts.report_errors(op, "x", counts, length, size, may_pad=may_pad)

    counts = _as_operand(counts, size, on_jax=on_jax)
    if on_jax and not is_jax(counts):
        # Counts that came from a device are used there, so that the result stays beside them.
        counts = x if is_jax(x) else jax.numpy.asarray(counts)
    return run(_portable.repeat_indices, plans.IndexRepeat(size, dtype.name), counts, padding)


def _uniform_count(x: Array, counts: Array, length: int) -> int | None:
    """The count that every element is known to share, if a broadcast should serve the call."""
    if is_jax(counts):
        return None
    if length == 0:
        return 0
    # Outside a trace, equal counts stay operands so that they cost no new compilation.
    if len(counts) == 1 or (is_traced(x) and counts.min() == counts.max()):
        return int(counts[0])
    return None


def _as_operand(counts: Array, size: int, *, on_jax: bool) -> Array:
    """Settled counts in a dtype that the backend takes without wrapping."""
    if is_jax(counts):
        return counts
    return counts.astype(np.int32 if on_jax and size <= _limits.INT32_MAX else np.int64, copy=False)
