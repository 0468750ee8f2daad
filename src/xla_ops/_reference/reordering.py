"""Kernels that move elements without duplicating them. No `x` is empty, except in `reorient`."""

from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.shapes import larger, resized, swapped
from xla_ops._core.types import A, Axes, Namespace, Shape
from xla_ops._reference.narrowing import clipped, modulo
from xla_ops._reference.reshaping import (
    along,
    arange_beside,
    flattened_if,
    leading,
    or_zero,
    sliced,
    take_per_example,
)


def reorient(xp: Namespace[A], plan: plans.Reorient, x: A) -> A:
    flipped = xp.flip(x, axis=plan.flipped) if plan.flipped else x
    return xp.asarray(xp.permute_dims(flipped, plan.order), copy=True)


def flip_where(xp: Namespace[A], plan: plans.Along, x: A, where: A) -> A:
    return xp.where(leading(xp, where, x.ndim), xp.flip(x, axis=plan.axes), x)


def flip_head(xp: Namespace[A], plan: plans.Along, x: A, lengths: A, where: A | None) -> A:
    """Reverse the first `lengths` elements of the one axis."""
    (axis,) = plan.axes
    places = arange_beside(xp, x, x.shape[axis])
    ends = clipped(xp, lengths, 0, x.shape[axis])
    ends = (ends if where is None else xp.where(where, ends, 0))[..., None]
    return take_per_example(xp, x, xp.where(places < ends, ends - 1 - places, places), axis)


def rot90(xp: Namespace[A], plan: plans.Along, x: A, turns: A) -> A:
    """Turn a square plane by quarters, from its first axis towards its second."""
    return turned(xp, x, plan.axes, modulo(xp, turns, 4))


def turned(xp: Namespace[A], x: A, plane: Axes, turns: A) -> A:
    """`turns` are in `0..3`."""
    turns = leading(xp, turns, x.ndim)
    x = xp.where(turns >= 2, xp.flip(x, axis=plane), x)
    quarter = xp.permute_dims(xp.flip(x, axis=plane[1]), swapped(plane, x.ndim))
    return xp.where(turns % 2 > 0, quarter, x)


def roll(xp: Namespace[A], plan: plans.Roll, x: A, *shifts: A) -> A:
    rolled = flattened_if(xp, plan.flatten, x)
    if plan.axes:
        rolled = xp.roll(rolled, plan.shifts, axis=plan.axes)
    for axis, distance in zip(plan.operand_axes, shifts, strict=True):
        places = arange_beside(xp, x, rolled.shape[axis])
        length = larger(rolled.shape[axis], 1)  # A symbolic length may turn out to be 0.
        sources = (places - modulo(xp, distance, length)[..., None]) % length
        rolled = take_per_example(xp, rolled, sources, axis)
    return xp.reshape(rolled, x.shape)


def shift(
    xp: Namespace[A], plan: plans.Shift, x: A, value: A | None, ids: A | None, *steps: A
) -> A:
    """With `ids` there is one axis."""
    for place, axis in enumerate(plan.axes):
        length = x.shape[axis]
        distance = clipped(xp, steps[place], -length, length) if steps else None
        one = plan.only(place)
        entering = edge_of(xp, one, x, distance) if plan.edge else or_zero(xp, value, x)
        x = _shifted(xp, one, x, entering, ids, distance)
    return x


def edge_of(xp: Namespace[A], plan: plans.Shift, x: A, steps: A | None) -> A:
    """The elements at the end of the one axis where others enter."""
    (axis,), length = plan.axes, x.shape[plan.axes[0]]
    first, last = sliced(x, axis, 0, 1), sliced(x, axis, length - 1, length)
    if steps is None:
        return first if plan.steps[0] > 0 else last
    return xp.where(leading(xp, steps > 0, x.ndim), first, last)


def _shifted(
    xp: Namespace[A], plan: plans.Shift, x: A, value: A, ids: A | None, steps: A | None
) -> A:
    (axis,), length = plan.axes, x.shape[plan.axes[0]]

    def moved(array: A, value: A) -> A:
        if steps is None:
            return _slid(xp, array, axis, plan.steps[0], value)
        places, distance = arange_beside(xp, x, length), steps[..., None]
        inside = along(xp, has_source(places, distance, length), axis, array.ndim)
        taken = take_per_example(xp, array, (places - distance) % length, axis)
        return xp.where(inside, taken, value)

    if ids is None:
        return moved(x, value)
    ids = ids_per_example(xp, xp.astype(ids, xp.int64), axis, () if steps is None else steps.shape)
    # Where nothing arrives the value is there already, so any id may stand in.
    same = moved(ids, ids[(0,) * ids.ndim]) == ids
    return xp.where(leading(xp, same, x.ndim), moved(x, value), value)


def has_source(places: A, steps: A | int, length: int) -> A:
    """Whether `places - steps` lies in the axis, in terms that cannot overflow."""
    return (places >= steps) & (places - length < steps)


def ids_per_example(xp: Namespace[A], ids: A, axis: int, batch: Shape) -> A:
    """Segment ids with `axis + 1` axes, of which the batch axes have their full length."""
    ids = along(xp, ids, axis, axis + 1)
    return xp.broadcast_to(ids, (*batch, *ids.shape[len(batch) :]))


def _slid(xp: Namespace[A], x: A, axis: int, steps: int, value: A) -> A:
    entering = xp.broadcast_to(value, resized(x.shape, axis, abs(steps)))
    if steps >= 0:
        return xp.concat([entering, sliced(x, axis, 0, x.shape[axis] - steps)], axis=axis)
    return xp.concat([sliced(x, axis, -steps, x.shape[axis]), entering], axis=axis)


REORIENT = Kernel(reorient)
FLIP_WHERE = Kernel(flip_where)
FLIP_HEAD = Kernel(flip_head)
TURN = Kernel(rot90)
ROLL = Kernel(roll)
SHIFT = Kernel(shift, value_at=1)
