"""Brings unread integers of any dtype into a range, without wrapping."""

from xla_ops import _plans as plans
from xla_ops._types import Array, Namespace


def clipped(xp: Namespace, bounds: plans.Bounds, integers: Array) -> Array:
    signed = xp.astype(integers, xp.int64)
    beyond = signed > bounds.high
    if integers.dtype == xp.uint64:
        beyond = beyond | (signed < 0)
    return xp.where(beyond, bounds.high, xp.where(signed < bounds.low, bounds.low, signed))


def modulo(xp: Namespace, length: int, integers: Array) -> Array:
    signed = xp.astype(integers, xp.int64)
    remainders = signed % length
    if integers.dtype != xp.uint64:
        return remainders
    return xp.where(signed < 0, (remainders + 2**64 % length) % length, remainders)


def stack(xp: Namespace, _: None, *rows: Array) -> Array:
    return xp.stack([xp.astype(row, xp.int64) for row in rows])
