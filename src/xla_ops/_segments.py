"""The layout of a ragged repeat without its data: `segments`, and a repeat's index form."""

import functools
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, overload

import jax
import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _batches, _counts, _integers, _limits, _portable, _scalars, _sharding
from xla_ops import _plans as plans
from xla_ops._dims import exceeds
from xla_ops._dispatch import checked_later, run
from xla_ops._inputs import library_for
from xla_ops._kinds import is_array, is_jax, is_numpy
from xla_ops._libraries import Library, dtype_of
from xla_ops._types import Array, ArrayT, DType, Integer, NestedIntegers
from xla_ops._xla import counts as device_counts


class Segments(NamedTuple, Generic[ArrayT]):
    """What `segments` returns. `ok` has the batch shape; the others add an axis of `output_size`.

    Attributes
    ----------
    ids
        The segment that each position belongs to. Padding has the number of segments.
    positions
        The index within that segment. Padding has 0.
    mask
        False for padding.
    ok
        False where unread counts were negative or added up to more than `output_size`, or unread
        offsets did not start at 0.

    Examples
    --------
    >>> Segments._fields
    ('ids', 'positions', 'mask', 'ok')
    """

    ids: ArrayT
    positions: ArrayT
    mask: ArrayT
    ok: ArrayT


@overload
def segments(
    counts: ArrayT, *, output_size: Integer | None = None, check: bool | None = None
) -> Segments[ArrayT]: ...
@overload
def segments(
    *, offsets: ArrayT, output_size: Integer | None = None, check: bool | None = None
) -> Segments[ArrayT]: ...
@overload
def segments(
    counts: Sequence[NestedIntegers] | None = None,
    *,
    offsets: Sequence[NestedIntegers] | None = None,
    output_size: Integer | None = None,
    check: bool | None = None,
) -> Segments[jax.Array]: ...
def segments(
    counts: Any = None,
    *,
    offsets: Any = None,
    output_size: Integer | None = None,
    check: bool | None = None,
) -> Segments[Any]:
    """Describe consecutive segments position by position. Under `jit`, unused fields cost nothing.

    Parameters
    ----------
    counts
        The segments' lengths, of shape `(..., n)`. Leading axes are a batch.
    offsets
        In place of `counts`, the boundaries as CSR stores them: shape `(..., n + 1)`, from 0.
    output_size
        The static number of positions. It is required for traced counts, and otherwise defaults to
        the largest sum. What the segments leave free is padding.
    check
        As in `repeat`. Known counts that are negative or too many raise; traced ones clear `ok`.

    Examples
    --------
    >>> layout = jax.jit(lambda counts: segments(counts, output_size=6))(jnp.array([2, 0, 3]))
    >>> layout.ids
    Array([0, 0, 2, 2, 2, 3], dtype=int32)
    >>> layout.positions
    Array([0, 1, 0, 1, 2, 0], dtype=int32)
    >>> int(layout.mask.sum()), bool(layout.ok)
    (5, True)
    """
    op = "segments"
    if (counts is None) == (offsets is None):
        found = "neither" if counts is None else "both"
        raise TypeError(f"{op}: pass either `counts` or `offsets`, got {found}")
    from_offsets = counts is None
    name, written = ("offsets", offsets) if from_offsets else ("counts", counts)
    on_jax = library_for(op, name, written, {"output_size": output_size}) is Library.JAX
    asked = _counts.request(op, name, written, output_size, check, may_pad=True)
    integers = _integers.read(op, name, written, from_device=asked.reads_device)
    if not integers.ndim or exceeds(int(from_offsets), integers.shape[-1]):
        wanted = "(..., n + 1)" if from_offsets else "(..., n)"
        raise ValueError(f"{op}: `{name}` must have shape {wanted}, got {tuple(integers.shape)}")
    length = integers.shape[-1] - int(from_offsets)
    if is_numpy(integers) and asked.reads_device:
        size = _checked_size(asked, integers)
    else:
        size = _counts.required_size(asked, integers)

    dtype = _id_dtype(asked, written, (*integers.shape[:-1], length), size, on_jax=on_jax)
    if is_numpy(integers):
        integers = _integers.saturated(integers, on_jax=on_jax)
    elif asked.check and not on_jax:
        integers = checked_later(functools.partial(_checked_size, asked), integers)
    elif asked.check and from_offsets:
        device_counts.report_offset_errors(op, integers, size)
    elif asked.check:
        device_counts.report_errors(op, name, integers, length, size, may_pad=True)
    plan = plans.Segments(size, dtype.name, from_offsets)
    integers = _first_operand(written, integers, on_jax=on_jax)
    return Segments(*run(_portable.segments, plan, integers, beside=written))


def repeat_indices(
    op: str,
    x: Any,
    axis: Any,
    output_size: Any,
    fill_value: Any,
    check: Any,
    batch_dims: Any,
    out_sharding: Any,
) -> Array:
    """`repeat_interleave` with one argument."""
    others = {"axis": axis, "output_size": output_size, "fill_value": fill_value}
    others |= {"batch_dims": batch_dims, "out_sharding": out_sharding}
    on_jax = library_for(op, "x", x, others) is Library.JAX
    asked = _counts.request(op, "x", x, output_size, check, may_pad=fill_value is not None)
    counts = _integers.read(op, "x", x, from_device=asked.reads_device)
    batch = _batches.shape(op, batch_dims, counts.shape)
    if counts.ndim != len(batch) + 1:
        raise ValueError(
            f"{op}: without `repeats`, `x` must be 1-d counts after its {len(batch)} "
            f"`batch_dims`, got shape {tuple(counts.shape)}"
        )
    if axis is not None:
        _batches.check_axes(op, "axis", (arguments.axis(op, axis, counts.ndim),), batch)
    length = counts.shape[-1]
    counts, size = _counts.settle(asked, counts, length)

    dtype = _id_dtype(asked, x, counts.shape, size, on_jax=on_jax)
    padding = _scalars.fill_value(op, "fill_value", fill_value if asked.may_pad else length, dtype)
    counts = _counts.with_deferred_check(asked, counts, length, size)
    counts, settled = _counts.as_operand(counts, size, length, on_jax=on_jax)
    plan = plans.IndexRepeat(size, dtype.name, settled)
    counts = _first_operand(x, counts, on_jax=on_jax)
    sharding = _sharding.for_result(op, out_sharding, counts, (*batch, size))
    return run(_portable.repeat_indices, plan, counts, padding, beside=x, sharding=sharding)


def _checked_size(asked: _counts.Request, integers: Array) -> int:
    counts = _counts_between(integers) if asked.name == "offsets" else integers
    return _counts.checked_size(asked, counts, counts.shape[-1], equal_sums=False)


def _counts_between(offsets: Array) -> Array:
    first, before, after = offsets[..., :1], offsets[..., :-1], offsets[..., 1:]
    if first.any():
        raise ValueError(f"segments: `offsets` must start at 0, got {first[first != 0][0]}")
    if (decreases := after < before).any():
        index = _integers.first_where(decreases)
        raise ValueError(
            f"segments: `offsets` must not decrease, got {before[index]} at index {index} "
            f"and then {after[index]}"
        )
    return after - before


def _id_dtype(
    asked: _counts.Request, written: Any, counts_shape: tuple[int, ...], size: int, *, on_jax: bool
) -> DType:
    """The dtype of the ids, unless they would be too many or too large for it."""
    keeps_dtype = is_array(written) and dtype_of(written) in (np.int32, np.int64)
    dtype = np.dtype(dtype_of(written) if keeps_dtype else np.int64)
    if on_jax:
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    *batch, length = counts_shape
    _limits.check_result_size(asked.op, asked.cause, (*batch, size), dtype.itemsize)
    if on_jax:
        _limits.check_jax_can_index(asked.op, asked.cause, size)
    if exceeds(length, np.iinfo(dtype).max):
        raise ValueError(
            f"{asked.op}: the {length} indices of `{asked.name}` do not fit in {dtype}. Pass int64 "
            "counts, which on JAX need `jax_enable_x64`."
        )
    return dtype


def _first_operand(written: Any, integers: Array, *, on_jax: bool) -> Array:
    """JAX places a result by its operands, so integers that came from a device are used there."""
    if on_jax and is_numpy(integers):
        return written if is_jax(written) else jax.numpy.asarray(integers)
    return integers
