"""Brings unread integers of any dtype into a range, without wrapping.

The arithmetic is in int64, because PyTorch has hardly any for unsigned types.
"""

from xla_ops import _plans as plans
from xla_ops._types import Array, Namespace

_INT64_MAX = 2**63 - 1


def clipped(xp: Namespace, bounds: plans.Bounds, integers: Array) -> Array:
    if integers.dtype == xp.uint64 and bounds.high > _INT64_MAX:
        return integers
    signed, high = xp.astype(integers, xp.int64), min(bounds.high, _INT64_MAX)
    if integers.dtype == xp.uint64:
        signed = xp.where(signed < 0, high, signed)
    return xp.astype(xp.clip(signed, bounds.low, high), getattr(xp, bounds.dtype), copy=False)


def modulo(xp: Namespace, plan: plans.Modulo, integers: Array) -> Array:
    signed, length = xp.astype(integers, xp.int64), plan.length
    remainders = signed % length
    if integers.dtype == xp.uint64:
        remainders = xp.where(signed < 0, (remainders + 2**64 % length) % length, remainders)
    return xp.astype(remainders, getattr(xp, plan.dtype))


def stack(xp: Namespace, dtype: str, *rows: Array) -> Array:
    return xp.stack([xp.astype(row, getattr(xp, dtype)) for row in rows])
