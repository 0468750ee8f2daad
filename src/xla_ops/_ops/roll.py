"""The public function that moves elements around in a ring."""

import functools
import math
from typing import Any, NamedTuple

from xla_ops._args import integers, results, static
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
from xla_ops._reference.rolling import ROLL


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
    given_axes = None if axis is None else static.integers("roll", "axis", axis)
    rolled = _plan_axes(
        tuple(array.shape), given_axes, static.integer("roll", "batch_dims", batch_dims)
    )
    # One shift may apply to several axes, so it can only be reduced modulo the product of their
    # lengths.
    lengths = dict(zip(rolled.axes, rolled.lengths, strict=True)).values() if rolled.batch else ()
    axes = None if given_axes is None else rolled.axes
    shifts = operands.one_for_each_axis(
        "roll", "shift", shift, axes, rolled.batch, math.prod(lengths) or 1
    )
    result: ArrayT = _rolled(array, rolled, shifts)
    return result


class _RolledAxes(NamedTuple):
    """The axes that a roll moves along, and their lengths."""

    batch: Shape
    axes: Axes
    lengths: Shape
    flatten: bool
    moves_nothing: bool
    # The call that takes every shift as an operand. None if an axis is named twice, since its
    # shifts add up.
    call: Call | None


@planner
def _plan_axes(shape: Shape, given_axes: Axes | None, batch_dims: int) -> _RolledAxes:
    batch = static.batch_shape("roll", batch_dims, shape)
    axes = static.axes_from_front("roll", "axis", given_axes, len(shape), batch)
    lengths = tuple(shape[axis] for axis in axes)
    if given_axes is None:
        axes, lengths = (0,), (math.prod(shape),)
    is_simple = len(set(axes)) == len(axes)
    call = Call(ROLL, plans.Roll(axes, flatten=given_axes is None)) if is_simple else None
    return _RolledAxes(batch, axes, lengths, given_axes is None, not axes or is_empty(shape), call)


def _rolled(x: Array, rolled: _RolledAxes, shifts: tuple[int | Array, ...]) -> Any:
    if rolled.moves_nothing:
        return COPYING.run(x)
    as_operands = prefers_operands(x)
    if rolled.call and as_operands:
        return rolled.call.run(x, *map(integers.modulo, shifts, rolled.lengths))
    known: dict[int, int] = {}
    moves: list[tuple[int, int | Array]] = []
    for axis, length, distance in zip(rolled.axes, rolled.lengths, shifts, strict=True):
        if isinstance(distance, int) and not is_symbolic(length):
            known[axis] = (known.get(axis, 0) + distance) % length
            continue
        if is_jax(x):
            results.check_jax_can_index("roll", "shift", length)
        moves.append((axis, integers.modulo(distance, length)))
    if as_operands:
        moves, known = [*moves, *known.items()], {}
    axes = (*known, *[axis for axis, _ in moves])
    return _call(axes, tuple(known.values()), rolled.flatten).run(x, *[shift for _, shift in moves])


@functools.lru_cache(maxsize=1024)
def _call(axes: Axes, known_shifts: tuple[int, ...], flatten: bool) -> Call:
    return Call(ROLL, plans.Roll(axes, known_shifts, flatten))
