"""Brings integers of any dtype into a range, without wrapping.

The arithmetic is in int64, because PyTorch has hardly any for unsigned types.
"""

import math
from collections.abc import Sequence

from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A, Namespace

_INT64_MAX = 2**63 - 1


def clipped(xp: Namespace[A], integers: A, low: int, high: int, dtype: str = "int64") -> A:
    if integers.dtype == xp.uint64 and exceeds(high, _INT64_MAX):
        return integers
    signed, high = (
        xp.astype(integers, xp.int64, copy=False),
        _INT64_MAX if exceeds(high, _INT64_MAX) else high,
    )
    if integers.dtype == xp.uint64:
        signed = xp.where(signed < 0, high, signed)
    return xp.astype(xp.clip(signed, low, high), getattr(xp, dtype), copy=False)


def modulo(xp: Namespace[A], integers: A, length: int) -> A:
    signed = xp.astype(integers, xp.int64, copy=False)
    remainders = signed % length
    if integers.dtype == xp.uint64:
        return xp.where(signed < 0, (remainders + 2**64 % length) % length, remainders)
    return remainders


def stack(xp: Namespace[A], plan: plans.Stack, *entries: A) -> A:
    """Make one operand of a sequence that has unread entries."""
    if plan.bounds:
        entries = tuple(clipped(xp, entry, *plan.bounds, plan.dtype) for entry in entries)
    if plan.modulus is not None:
        entries = tuple(modulo(xp, entry, plan.modulus) for entry in entries)
    return end_to_end(xp, plan, entries)


def end_to_end(xp: Namespace[A], plan: plans.Stack, entries: Sequence[A]) -> A:
    dtype = getattr(xp, plan.dtype)
    entries = [xp.astype(entry, dtype) for entry in entries]
    if all(entry.ndim == entries[0].ndim for entry in entries):  # This keeps their sharding.
        return xp.reshape(xp.stack(entries), plan.shape)
    vectors = [xp.reshape(entry, (math.prod(entry.shape),)) for entry in entries]
    return xp.reshape(xp.concat(vectors), plan.shape)


STACK = Kernel(stack, like_x=False)
