"""The formulas that flip, turn, roll and shift. No `x` is empty, except in `reorient`."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from xla_ops._core import plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import resized, swapped
from xla_ops._core.types import A, Axes, Namespace
from xla_ops._reference.reshaping import along, leading, or_zero, sliced
from xla_ops._reference.steps import Steps


def reorient(steps: Steps[A], plan: plans.Reorient, x: A) -> A:
    return reoriented(steps.xp, plan, x)


def move(steps: Steps[A], plan: plans.Turn | plans.FlipWhere, x: A, operand: A) -> A:
    return steps.move(plan, x, operand)


def flip_head(steps: Steps[A], plan: plans.FlipHead, x: A, lengths: A, where: A | None) -> A:
    lengths = steps.clip(lengths, 0, x.shape[plan.axes[0]])
    return steps.move(plan, x, lengths if where is None else steps.xp.where(where, lengths, 0))


def roll(steps: Steps[A], plan: plans.Roll, x: A, *shifts: A) -> A:
    if plan.flatten:
        flat = steps.xp.reshape(x, (math.prod(x.shape),))
        rolled = roll(steps.flattened(), plans.Roll(plan.axes, plan.shifts), flat, *shifts)
        return steps.sharded_like(x, steps.xp.reshape(rolled, x.shape))
    if known := len(plan.shifts):
        x = steps.move(plans.Roll(plan.axes[:known], plan.shifts), x)
    return steps.move(plans.Roll(plan.axes[known:]), x, *shifts) if shifts else x


def shift(
    steps: Steps[A], plan: plans.Shift, x: A, value: A | None, ids: A | None, *distances: A
) -> A:
    lengths = (x.shape[axis] for axis in plan.axes)
    distances = tuple(steps.clip(each, -n, n) for each, n in zip(distances, lengths, strict=False))
    if ids is None:
        return steps.shift(plan, x, value, *distances)
    return shifted_by_mask(steps, plan, x, value, ids, *distances)


# The backends build their steps from the forms below.


def reoriented(xp: Namespace[A], plan: plans.Reorient, x: A) -> A:
    flipped = xp.flip(x, axis=plan.flipped) if plan.flipped else x
    return xp.asarray(xp.permute_dims(flipped, plan.order), copy=True)


def flipped_where(xp: Namespace[A], axes: Axes, x: A, where: A) -> A:
    return xp.where(leading(xp, where, x.ndim), xp.flip(x, axis=axes), x)


def turned(xp: Namespace[A], plane: Axes, x: A, turns: A) -> A:
    """For a square plane, and `turns` in `0..3`."""
    x = flipped_where(xp, plane, x, turns >= 2)
    quarter = xp.permute_dims(xp.flip(x, axis=plane[1]), swapped(plane, x.ndim))
    # PyTorch lays the result out like the first of the two.
    return xp.where(leading(xp, turns % 2 < 1, x.ndim), x, quarter)


def shifted_by_joins(xp: Namespace[A], plan: plans.Shift, x: A, value: A | None) -> A:
    """For known distances."""
    for axis, distance in zip(plan.axes, plan.distances, strict=True):
        length = x.shape[axis]
        entering = edge_of(xp, x, axis, distance) if plan.edge else or_zero(xp, value, x)
        entering = xp.broadcast_to(entering, resized(x.shape, axis, abs(distance)))
        if distance >= 0:
            x = xp.concat([entering, sliced(x, axis, 0, length - distance)], axis=axis)
        else:
            x = xp.concat([sliced(x, axis, -distance, length), entering], axis=axis)
    return x


def shifted_by_mask(
    steps: Steps[A], plan: plans.Shift, x: A, value: A | None, ids: A | None, *distances: A
) -> A:
    """Moves `x`, and fills where nothing arrives, or only an element with another segment id."""

    def moved(array: A) -> A:
        if distances:
            return steps.move(plans.Roll(plan.axes), array, *distances)
        return steps.shift(plans.Shift(plan.axes, plan.distances), array, None)

    xp, axis = steps.xp, plan.axes[0]
    kept = arrivals(xp, steps.arange, x, plan.axes, distances or plan.distances)
    if ids is not None:
        ids = along(xp, steps.comparable(ids), axis, axis + 1)
        batch = distances[0].shape if distances else ()
        ids = xp.broadcast_to(ids, (*batch, *ids.shape[len(batch) :]))
        kept = kept & leading(xp, moved(ids) == ids, x.ndim)
    return steps.fill(~kept, or_zero(xp, value, x), moved(x))


def edge_shifted_by_rolls(
    xp: Namespace[A],
    arange: Callable[[A, int], A],
    move: Callable[..., A],
    axes: Axes,
    x: A,
    *distances: A,
) -> A:
    """`arange` and `move` are the steps of those names."""
    for axis, distance in zip(axes, distances, strict=True):
        edge, rolled = edge_of(xp, x, axis, distance), move(plans.Roll((axis,)), x, distance)
        x = xp.where(arrivals(xp, arange, x, (axis,), (distance,)), rolled, edge)
    return x


def edge_of(xp: Namespace[A], x: A, axis: int, distance: A | int) -> A:
    """The elements at the end of `axis` where others enter."""
    first, last = sliced(x, axis, 0, 1), sliced(x, axis, x.shape[axis] - 1, x.shape[axis])
    if isinstance(distance, int):
        return first if distance > 0 else last
    return xp.where(leading(xp, distance > 0, x.ndim), first, last)


def arrivals(
    xp: Namespace[A], arange: Callable[[A, int], A], x: A, axes: Axes, distances: Sequence[A | int]
) -> A:
    """Where a shift brings an element of `x`, as a mask that broadcasts to it."""
    masks = []
    for axis, distance in zip(axes, distances, strict=True):
        places = arange(x, x.shape[axis])
        if not isinstance(distance, int):
            distance = distance[..., None]
            places = along(xp, places, distance.ndim - 1, distance.ndim)
        # In these terms, nothing can overflow.
        has_source = (places >= distance) & (places - x.shape[axis] < distance)
        masks.append(along(xp, has_source, axis, x.ndim))
    return functools.reduce(operator.and_, masks)


REORIENT = Formula("reorient", reorient, Linearity.LINEAR)
FLIP_WHERE = Formula("flip", move, Linearity.LINEAR)
FLIP_HEAD = Formula("flip", flip_head, Linearity.LINEAR)
TURN = Formula("rot90", move, Linearity.LINEAR)
ROLL = Formula("roll", roll, Linearity.LINEAR)
SHIFT = Formula("shift", shift, Linearity.LINEAR, value_at=1)
