"""Every op as a pure function over an array API namespace: the definition of what it computes.

A kernel takes `(xp, plan, *arrays)` and validates nothing. A `padding` of None means zeros.
"""

import math

from xla_ops import _plans as plans
from xla_ops._types import Array, Namespace, Shape


def flattened_if(xp: Namespace, flatten: bool, x: Array) -> Array:
    return xp.reshape(x, (math.prod(x.shape),)) if flatten else x


def reshape(xp: Namespace, shape: Shape, x: Array) -> Array:
    return xp.reshape(x, shape)


def empty(xp: Namespace, shape: Shape, x: Array) -> Array:
    """A result with no elements, however long its other axes are."""
    return xp.reshape(flattened_if(xp, True, x)[:0], shape, copy=True)


def repeat_uniform(
    xp: Namespace, plan: plans.UniformRepeat, x: Array, padding: Array | None
) -> Array:
    x = flattened_if(xp, plan.flatten, x)
    # Elements that would be cut off whole are never copied.
    needed = -(-plan.size // plan.copies) if plan.copies else 0
    repeated = xp.repeat(_head(x, plan.axis, needed), plan.copies, axis=plan.axis)
    return _padded(xp, _head(repeated, plan.axis, plan.size), plan.axis, plan.size, padding)


def repeat_ragged(
    xp: Namespace, plan: plans.RaggedRepeat, x: Array, counts: Array, padding: Array | None
) -> Array:
    """`counts` are not negative, and sum to at most `plan.size`."""
    repeated = xp.repeat(flattened_if(xp, plan.flatten, x), counts, axis=plan.axis)
    return _padded(xp, repeated, plan.axis, plan.size, padding)


def repeat_indices(xp: Namespace, plan: plans.IndexRepeat, counts: Array, padding: Array) -> Array:
    indices = xp.arange(counts.shape[0], dtype=getattr(xp, plan.dtype))
    return repeat_ragged(xp, plans.RaggedRepeat(False, 0, plan.size), indices, counts, padding)


def _head(x: Array, axis: int, length: int) -> Array:
    if x.shape[axis] <= length:
        return x
    return x[(*(slice(None),) * axis, slice(length), ...)]


def _padded(xp: Namespace, x: Array, axis: int, size: int, padding: Array | None) -> Array:
    if x.shape[axis] == size:
        return x
    shape = plans.resized(x.shape, axis, size - x.shape[axis])
    value = xp.zeros((), dtype=x.dtype) if padding is None else padding
    return xp.concat([x, xp.broadcast_to(value, shape)], axis=axis)


def tile(xp: Namespace, plan: plans.Tile, x: Array) -> Array:
    return xp.tile(xp.reshape(x, plan.shape), plan.reps)


def reorient(xp: Namespace, plan: plans.Reorient, x: Array) -> Array:
    flipped = xp.flip(x, axis=plan.flipped) if plan.flipped else x
    return xp.asarray(xp.permute_dims(flipped, plan.order), copy=True)


def roll(xp: Namespace, plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    if not plan.axes:
        return xp.asarray(x, copy=True)
    rolled = xp.roll(flattened_if(xp, plan.flatten, x), plan.shifts or shifts, axis=plan.axes)
    return xp.reshape(rolled, x.shape)


def fill(xp: Namespace, _: None, x: Array, value: Array) -> Array:
    """`value` broadcasts to `x`."""
    return xp.asarray(xp.broadcast_to(value, x.shape), copy=True)


def fill_diagonal(xp: Namespace, plan: plans.Diagonal, x: Array, value: Array) -> Array:
    rows, *others = (
        xp.reshape(xp.arange(length), plans.resized((1,) * x.ndim, axis, length))
        for axis, length in enumerate(x.shape)
    )
    if plan.wrap:
        rows = rows % (x.shape[1] + 1)
    on_diagonal = rows == others[0]
    for positions in others[1:]:
        on_diagonal = on_diagonal & (rows == positions)
    return xp.where(on_diagonal, value, x)


def quantize(
    xp: Namespace, plan: plans.Quantize, value: Array, scale: Array, zero_point: Array
) -> Array:
    """The codes for float32 `value` and `scale`; `zero_point` and the result are `plan.dtype`."""
    steps = xp.round(value / scale)
    codes = _saturating_add(xp, zero_point, xp.where(xp.isnan(steps), 0.0, steps))
    low, high = (xp.asarray(bound, dtype=codes.dtype) for bound in (plan.low, plan.high))
    return xp.minimum(xp.maximum(codes, low), high)


def _saturating_add(xp: Namespace, start: Array, steps: Array) -> Array:
    """Integers plus whole floats, exactly: float32 would round, and no wider type may exist."""
    limits = xp.iinfo(start.dtype)
    unsigned = getattr(xp, f"uint{limits.bits}")
    low, high = (
        xp.asarray(int(bound) % 2**limits.bits, dtype=unsigned)
        for bound in (limits.min, limits.max)
    )
    origin = xp.astype(start, unsigned)
    upward = steps > 0
    room = xp.where(upward, high - origin, origin - low)
    beyond_range = xp.abs(steps) >= 2.0**limits.bits
    distance = xp.astype(xp.where(beyond_range, 0.0, xp.abs(steps)), unsigned)
    distance = xp.where(beyond_range, room, xp.minimum(distance, room))
    return xp.astype(xp.where(upward, origin + distance, origin - distance), start.dtype)
