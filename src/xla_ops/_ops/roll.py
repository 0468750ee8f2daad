"""The public functions that slide elements along an axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from xla_ops._args import dims, integers, limits, static, values
from xla_ops._args.inputs import as_array
from xla_ops._args.sequences import Entries, shape_of
from xla_ops._args.wording import describe
from xla_ops._backends.dispatch import COPYING, Call, prefers_operands
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, index_dtype
from xla_ops._core.libraries import dtype_of, is_array, is_jax, is_numpy, is_traced
from xla_ops._core.plans import planner
from xla_ops._core.shapes import is_empty, is_symbolic
from xla_ops._core.types import (
    Array,
    ArrayT,
    Axes,
    HostArray,
    Integer,
    Integers,
    NestedIntegers,
    Scalar,
    Shape,
)
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.reordering import ROLL, SHIFT


@public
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
    named = None if axis is None else static.integers("roll", "axis", axis)
    rings = _plan_rings(tuple(array.shape), named, static.integer("roll", "batch_dims", batch_dims))
    if rings.batch:
        shifts = _shifts_per_example(shift, rings)
    else:
        shifts = integers.each("roll", "shift", shift, dims.PER_EXAMPLE)
    if len(shifts) == 1:
        shifts *= len(rings.axes)
    if len(shifts) != len(rings.axes):
        raise ValueError(
            f"roll: `shift` must be one integer or one for each axis, "
            f"got {len(shifts)} shifts for `axis` {None if named is None else rings.axes}"
            + ("" if rings.batch else dims.PER_EXAMPLE)
        )
    result: ArrayT = _rolled(array, rings, shifts)
    return result


@public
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
    shape, batch_dims = tuple(array.shape), static.integer(op, "batch_dims", batch_dims)
    call, batch, axis = _plan_shift(shape, static.integer(op, "axis", axis), batch_dims)
    distance = operands.read(op, "steps", steps)
    dims.check_one_each(op, "steps", distance, batch)
    value = values.fill_value(op, "fill_value", fill_value, dtype_of(array))
    ids = None if segment_ids is None else _segment_ids(segment_ids, shape[: axis + 1])
    length = shape[axis]
    result: ArrayT
    if is_empty(shape):
        result = COPYING.run(array)
        return result
    if is_jax(array):
        limits.check_jax_can_index(op, "x", length)
    if not isinstance(distance, int) or prefers_operands(array) or is_symbolic(length):
        result = call.run(array, value, integers.clipped(distance, -length, length), ids)
    else:
        known_value = value.tobytes() if is_numpy(value) and is_traced(array) else None
        plan = plans.Shift(axis, min(max(distance, -length), length), known_value)
        result = Call(SHIFT, plan).run(array, value, None, ids)
    return result


class _Rings(NamedTuple):
    """The axes that a roll moves along, and their lengths."""

    batch: Shape
    axes: Axes
    lengths: Shape
    flatten: bool
    is_idle: bool
    # With every shift as an operand. None if an axis is named twice, since its shifts add up.
    call: Call | None


@planner
def _plan_rings(shape: Shape, named: Axes | None, batch_dims: int) -> _Rings:
    batch = dims.batch_shape("roll", batch_dims, shape)
    axes = dims.from_front("roll", "axis", named, len(shape), batch)
    lengths = tuple(shape[axis] for axis in axes)
    if named is None:
        axes, lengths = (0,), (math.prod(shape),)
    is_simple = len(set(axes)) == len(axes)
    call = Call(ROLL, plans.Roll(named is None, operand_axes=axes)) if is_simple else None
    return _Rings(batch, axes, lengths, named is None, not axes or is_empty(shape), call)


@planner
def _plan_shift(shape: Shape, named: int, batch_dims: int) -> tuple[Call, Shape, int]:
    """The call that takes the steps as an operand, the batch shape and the axis."""
    batch = dims.batch_shape("shift", batch_dims, shape)
    (axis,) = dims.from_front("shift", "axis", (named,), len(shape), batch)
    return Call(SHIFT, plans.Shift(axis)), batch, axis


def _shifts_per_example(written: object, rings: _Rings) -> tuple[int | Array, ...]:
    """One array of the batch shape for each shift that an example has."""
    if (
        len(rings.axes) > 1
        and isinstance(written, list | tuple)
        and any(is_array(entry) and entry.ndim for entry in written)
    ):
        raise TypeError(
            "roll: with `batch_dims`, a sequence of arrays as `shift` could run over the examples "
            "or over the axes. Stack them into one array of shape "
            f"{(*rings.batch, len(rings.axes))}."
        )
    shifts = operands.read(
        "roll",
        "shift",
        written,
        modulus=math.prod(dict(zip(rings.axes, rings.lengths, strict=True)).values()) or 1,
    )
    columns = dims.vector_each("roll", "shift", shifts, rings.batch)
    assert not isinstance(columns, int)
    return tuple(columns[..., column] for column in range(columns.shape[-1]))


def _rolled(x: Array, rings: _Rings, shifts: tuple[int | Array, ...]) -> Any:
    if rings.is_idle:
        return COPYING.run(x)
    as_operands = prefers_operands(x)
    if rings.call and as_operands:
        return rings.call.run(x, *map(integers.modulo, shifts, rings.lengths))
    known: dict[int, int] = {}
    moves: list[tuple[int, int | Array]] = []
    for axis, length, distance in zip(rings.axes, rings.lengths, shifts, strict=True):
        if isinstance(distance, int) and not is_symbolic(length):
            known[axis] = (known.get(axis, 0) + distance) % length
            continue
        if is_jax(x):
            limits.check_jax_can_index("roll", "shift", length)
        moves.append((axis, integers.modulo(distance, length)))
    if as_operands:
        moves, known = [*moves, *known.items()], {}
    plan = plans.Roll(
        rings.flatten, tuple(known), tuple(known.values()), tuple(axis for axis, _ in moves)
    )
    return Call(ROLL, plan).run(x, *(distance for _, distance in moves))


def _segment_ids(written: object, shape: Shape) -> Array:
    ids = integers.read("shift", "segment_ids", written, from_device=not is_array(written))
    if isinstance(ids, Entries):
        raise TypeError(
            f"shift: `segment_ids` must be one array or hold no traced entry, got "
            f"{describe(written)}. Stack its entries into one array."
        )
    if isinstance(ids, int) or ids.shape not in (shape[-1:], shape):
        wanted = f"{shape[-1:]} or {shape}" if len(shape) > 1 else shape
        raise ValueError(f"shift: `segment_ids` must have shape {wanted}, got {shape_of(ids)}")
    return _in_32_bits(ids) if is_numpy(ids) else ids


def _in_32_bits(ids: HostArray) -> HostArray:
    if ids.dtype != np.int32 and ids.size and max(-int(ids.min()), int(ids.max())) > INT32_MAX:
        # Only equality matters, so ranks serve for ids that would wrap.
        ranks = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
        return ranks.astype(index_dtype(ids.size))
    return ids.astype(np.int32, copy=False)
