"""The public function that moves elements around in a ring."""

import math
from typing import Any, NamedTuple

from xla_ops._args import dims, integers, limits, static
from xla_ops._args.inputs import as_array
from xla_ops._backends.dispatch import COPYING, Call, prefers_operands
from xla_ops._core import plans
from xla_ops._core.libraries import is_jax
from xla_ops._core.plans import planner
from xla_ops._core.shapes import is_empty, is_symbolic
from xla_ops._core.types import (
    Array,
    ArrayT,
    Axes,
    Integer,
    Integers,
    NestedIntegers,
    Shape,
)
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.reordering import ROLL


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
    modulus = (
        math.prod(dict(zip(rings.axes, rings.lengths, strict=True)).values()) if rings.batch else 1
    )
    axes = None if named is None else rings.axes
    shifts = operands.one_for_each_axis("roll", "shift", shift, axes, rings.batch, modulus or 1)
    result: ArrayT = _rolled(array, rings, shifts)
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
