"""Kernels that move elements without duplicating them. No `x` is empty, except in `reorient`."""

from xla_ops import _plans as plans
from xla_ops._portable.shapes import (
    along,
    arange_beside,
    flattened_if,
    leading,
    sliced,
    take_per_example,
)
from xla_ops._types import Array, Namespace


def reorient(xp: Namespace, plan: plans.Reorient, x: Array) -> Array:
    flipped = xp.flip(x, axis=plan.flipped) if plan.flipped else x
    return xp.asarray(xp.permute_dims(flipped, plan.order), copy=True)


def flip_head(xp: Namespace, plan: plans.FlipHead, x: Array, lengths: Array) -> Array:
    (axis,) = plan.axes
    places, ends = arange_beside(xp, x, x.shape[axis]), lengths[..., None]
    return take_per_example(xp, x, xp.where(places < ends, ends - 1 - places, places), axis)


def turn(xp: Namespace, plan: plans.Turn, x: Array, turns: Array) -> Array:
    first, second = plan.axes
    turns = leading(xp, turns, x.ndim)
    x = xp.where(turns % 2 == 1, xp.permute_dims(x, plans.swapped(plan.axes, x.ndim)), x)
    x = xp.where((turns == 1) | (turns == 2), xp.flip(x, axis=first), x)
    return xp.where(turns >= 2, xp.flip(x, axis=second), x)


def roll(xp: Namespace, plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    rolled = flattened_if(xp, plan.flatten, x)
    if not shifts:
        return xp.reshape(xp.roll(rolled, plan.shifts, axis=plan.axes), x.shape)
    for axis, distance in zip(plan.axes, shifts, strict=True):
        length = rolled.shape[axis]
        sources = (arange_beside(xp, x, length) - distance[..., None]) % length
        rolled = take_per_example(xp, rolled, sources, axis)
    return xp.reshape(rolled, x.shape)


def shift(
    xp: Namespace, plan: plans.Shift, x: Array, value: Array, steps: Array | None, ids: Array | None
) -> Array:
    axis, length = plan.axis, x.shape[plan.axis]

    def moved(array: Array, value: Array) -> Array:
        if steps is None:
            return _slid(xp, array, axis, plan.steps, value)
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


def has_source(places: Array, steps: Array | int, length: int) -> Array:
    """Whether `places - steps` lies in the axis, in terms that cannot overflow."""
    return (places >= steps) & (places - length < steps)


def ids_per_example(xp: Namespace, ids: Array, axis: int, batch: tuple[int, ...]) -> Array:
    """Segment ids with `axis + 1` axes, of which the batch axes have their full length."""
    ids = along(xp, ids, axis, axis + 1)
    return xp.broadcast_to(ids, (*batch, *ids.shape[len(batch) :]))


def _slid(xp: Namespace, x: Array, axis: int, steps: int, value: Array) -> Array:
    entering = xp.broadcast_to(value, plans.resized(x.shape, axis, abs(steps)))
    if steps >= 0:
        return xp.concat([entering, sliced(x, axis, 0, x.shape[axis] - steps)], axis=axis)
    return xp.concat([sliced(x, axis, -steps, x.shape[axis]), entering], axis=axis)
