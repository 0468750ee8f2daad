"""Turns real numbers into integer codes."""

from xla_ops import _plans as plans
from xla_ops._types import Array, Namespace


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
