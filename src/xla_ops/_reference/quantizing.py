"""Turns real numbers into integer codes."""

from xla_ops._core import plans
from xla_ops._core.dtypes import integer_range
from xla_ops._core.kernel import Kernel
from xla_ops._core.types import A, Namespace
from xla_ops._reference.narrowing import clipped


def quantize(xp: Namespace[A], plan: plans.Quantize, value: A, scale: A, zero_point: A) -> A:
    """`scale` and `zero_point` are 0-d or 1-d."""
    zero_point = clipped(xp, zero_point, *integer_range(plan.dtype), plan.dtype)
    return codes_for(xp, plan, value, scale, zero_point)


def codes_for(xp: Namespace[A], plan: plans.Quantize, value: A, scale: A, zero_point: A) -> A:
    """`zero_point` has `plan.dtype`."""
    steps = xp.round(as_vector(xp, value, xp.float32) / as_vector(xp, scale, xp.float32))
    steps = xp.where(xp.isnan(steps), 0.0, steps)
    # Shifted by half their range, unsigned codes keep their order in a type that has arithmetic.
    signed = getattr(xp, plan.dtype.removeprefix("u"))
    bias = int(xp.iinfo(signed).min) if plan.dtype.startswith("u") else 0
    codes = _saturating_add(xp, as_vector(xp, zero_point, signed) ^ bias, steps)
    codes = xp.clip(codes, plan.low + bias, plan.high + bias) ^ bias
    return xp.reshape(xp.astype(codes, getattr(xp, plan.dtype)), plan.shape)


def as_vector(xp: Namespace[A], array: A, dtype: object) -> A:
    return xp.astype(xp.reshape(array, array.shape or (1,)), dtype)


def _saturating_add(xp: Namespace[A], total: A, steps: A) -> A:
    """Signed integers plus whole floats, exactly: float32 would round, and no type may be wider."""
    limits = xp.iinfo(total.dtype)
    quarter = 2.0 ** (limits.bits - 2)
    for _ in range(4):
        part = xp.clip(steps, -quarter, quarter)
        steps, whole = steps - part, xp.astype(part, total.dtype)
        lowest = int(limits.min) - xp.where(whole < 0, whole, 0)
        highest = int(limits.max) - xp.where(whole > 0, whole, 0)
        total = xp.minimum(xp.maximum(total, lowest), highest) + whole
    return total


QUANTIZE = Kernel(quantize, like_x=False)
