"""The public functions that slide elements along an axis."""

import functools
import math
from typing import Any

import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _batches, _integers, _limits, _portable, _scalars
from xla_ops import _plans as plans
from xla_ops._dims import is_symbolic
from xla_ops._dispatch import prefers_operands, run
from xla_ops._inputs import as_array
from xla_ops._kinds import describe, is_array, is_jax, is_numpy
from xla_ops._libraries import dtype_of, is_traced
from xla_ops._replay import replayable
from xla_ops._types import Array, ArrayT, Integer, Integers, NestedIntegers, Scalar, Shape


@replayable
def roll(
    x: ArrayT, shift: NestedIntegers, axis: Integers | None = None, *, batch_dims: Integer = 0
) -> ArrayT:
    """Move elements along axes; what leaves at one end enters at the other.

    Parameters
    ----------
    shift
        One shift for all the axes, or one for each. Shifts may be traced.
    axis
        None rolls the flattened array and restores its shape. An axis named twice moves by the
        sum of its shifts.
    batch_dims
        The number of leading axes along which each example has its own shift. `shift` then has
        their shape, followed by the number of axes if those move by different amounts.

    Examples
    --------
    >>> x = jnp.array([[1, 2, 3], [4, 5, 6]])
    >>> roll(x, 1, axis=(0, 1))
    Array([[6, 4, 5],
           [3, 1, 2]], dtype=int32)
    >>> roll(x, jnp.array([1, -1]), axis=1, batch_dims=1)
    Array([[3, 1, 2],
           [5, 6, 4]], dtype=int32)
    """
    array = as_array("roll", x, shift=shift, axis=axis, batch_dims=batch_dims)
    batch = _batches.shape("roll", batch_dims, array.shape)
    named = None if axis is None else arguments.axes("roll", "axis", axis, array.ndim)
    _batches.check_axes("roll", "axis", named, batch)
    axes, shape = ((0,), (math.prod(array.shape),)) if named is None else (named, array.shape)
    if batch:
        shifts = _shifts_per_example(shift, batch, [shape[axis] for axis in axes])
    else:
        shifts = arguments.maybe_traced_integers("roll", "shift", shift)
    if len(shifts) == 1:
        shifts *= len(axes)
    if len(shifts) != len(axes):
        raise ValueError(
            f"roll: `shift` must be one integer or one for each axis, "
            f"got {len(shifts)} shifts for `axis` {named}"
        )
    result: ArrayT = _rolled(array, named is None, shape, list(zip(axes, shifts, strict=True)))
    return result


@replayable
def shift(
    x: ArrayT,
    steps: NestedIntegers,
    axis: Integer,
    *,
    fill_value: Scalar = 0,
    segment_ids: NestedIntegers | None = None,
    batch_dims: Integer = 0,
) -> ArrayT:
    """Move elements along an axis; what leaves is lost, and `fill_value` enters.

    Parameters
    ----------
    steps
        How far to move, towards higher indices if positive. It may be traced, and may exceed the
        axis's length.
    segment_ids
        Integers of shape `(x.shape[axis],)` or `x.shape[: axis + 1]`. An element whose source has
        another id is filled too, so nothing crosses between the documents of a packed sequence.
    batch_dims
        The number of leading axes along which each example has its own `steps`.

    Examples
    --------
    >>> tokens = jnp.array([11, 12, 13, 21, 22])
    >>> shift(tokens, 2, 0)
    Array([ 0,  0, 11, 12, 13], dtype=int32)
    >>> shift(tokens, -1, 0, fill_value=-100, segment_ids=[0, 0, 0, 1, 1])
    Array([  12,   13, -100,   22, -100], dtype=int32)
    """
    op = "shift"
    array = as_array(
        op,
        x,
        steps=steps,
        axis=axis,
        fill_value=fill_value,
        segment_ids=segment_ids,
        batch_dims=batch_dims,
    )
    batch = _batches.shape(op, batch_dims, array.shape)
    axis = arguments.axis(op, axis, array.ndim)
    _batches.check_axes(op, "axis", (axis,), batch)
    distance = _batches.scalars(op, "steps", steps, batch)
    value = _scalars.fill_value(op, "fill_value", fill_value, dtype_of(array))
    ids = None if segment_ids is None else _segment_ids(segment_ids, array.shape[: axis + 1])
    length = array.shape[axis]
    result: ArrayT
    if not all(array.shape):
        result = run(_portable.copy, None, array)
        return result
    if is_jax(array):
        _limits.check_jax_can_index(op, "x", length)
    distance = _integers.clipped(distance, -length, length)
    if batch or not is_numpy(distance) or prefers_operands(array):
        result = run(_portable.shift, plans.Shift(axis), array, value, distance, ids)
    else:
        known_value = value.tobytes() if is_numpy(value) and is_traced(array) else None
        plan = plans.Shift(axis, int(distance), known_value)
        result = run(_portable.shift, plan, array, value, None, ids)
    return result


def _shifts_per_example(written: Any, batch: Shape, lengths: list[int]) -> tuple[Array, ...]:
    """One array of the batch shape for each shift that an example has."""
    if (
        len(lengths) > 1
        and isinstance(written, list | tuple)
        and any(is_array(entry) and entry.ndim for entry in written)
    ):
        raise TypeError(
            "roll: with `batch_dims`, a sequence of arrays as `shift` could run over the examples "
            f"or over the axes. Stack them into one array of shape {(*batch, len(lengths))}."
        )
    narrow = functools.partial(_integers.modulo, length=math.prod(set(lengths)) or 1)
    shifts = _batches.vectors("roll", "shift", written, batch, narrow=narrow)
    return tuple(shifts[..., column] for column in range(shifts.shape[-1]))


def _rolled(x: Array, flatten: bool, shape: Shape, moves: list[tuple[int, int | Array]]) -> Array:
    """Apply each `(axis, shift)` of `moves` to `x`, which is seen as having `shape`."""
    if not moves or not all(shape):
        return run(_portable.copy, None, x)
    known: dict[int, int] = {}
    operands = []
    for axis, distance in moves:
        if isinstance(distance, int) and is_symbolic(shape[axis]):
            distance = _integers.read("roll", "shift", distance)
        if isinstance(distance, int):
            known[axis] = (known.get(axis, 0) + distance) % shape[axis]
            continue
        if is_jax(x):
            _limits.check_jax_can_index("roll", "shift", shape[axis])
        operands.append((axis, _integers.modulo(distance, shape[axis])))
    if prefers_operands(x):
        operands += [(axis, np.int32(distance)) for axis, distance in known.items()]
    elif known:
        x = run(_portable.roll, plans.Roll(flatten, tuple(known), tuple(known.values())), x)
    if not operands:
        return x
    axes, shifts = zip(*operands, strict=True)
    return run(_portable.roll, plans.Roll(flatten, axes), x, *shifts)


def _segment_ids(written: Any, shape: Shape) -> Array:
    def refuse_mixed(_: Array) -> Array:
        raise TypeError(
            f"shift: `segment_ids` must be one array or hold no traced entry, got "
            f"{describe(written)}. Stack its entries into one array."
        )

    ids = _integers.read(
        "shift", "segment_ids", written, from_device=not is_array(written), narrow=refuse_mixed
    )
    if ids.shape not in (shape[-1:], shape):
        wanted = f"{tuple(shape[-1:])} or {tuple(shape)}" if len(shape) > 1 else tuple(shape)
        raise ValueError(f"shift: `segment_ids` must have shape {wanted}, got {tuple(ids.shape)}")
    if not is_numpy(ids):
        return ids
    if ids.size and max(-int(ids.min()), int(ids.max())) > _limits.INT32_MAX:
        # Only equality matters, so ranks serve for ids that would wrap.
        ids = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
        return ids.astype(_limits.index_dtype(ids.size))
    return ids.astype(np.int32, copy=False)
