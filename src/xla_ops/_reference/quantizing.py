"""Turns real numbers into integer codes."""

from xla_ops._core import plans
from xla_ops._core.dtypes import integer_range
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.types import A, Namespace
from xla_ops._reference.steps import Steps


def quantize(steps: Steps[A], plan: plans.Quantize, value: A, scale: A, zero_point: A) -> A:
    """Compute the integer codes of `value`. `scale` and `zero_point` are 0-d or 1-d."""
    xp = steps.xp
    value, scale = _as_vector(xp, value, xp.float32), _as_vector(xp, scale, xp.float32)
    quotient = xp.round(steps.divide(value, scale))
    quotient = xp.where(xp.isnan(quotient), 0.0, quotient)
    zero_point = steps.clip(zero_point, *integer_range(plan.dtype), plan.dtype)
    # Unsigned codes are shifted by half their range. They then keep their order in a signed type,
    # for which every library has arithmetic.
    signed = getattr(xp, plan.dtype.removeprefix("u"))
    bias = int(xp.iinfo(signed).min) if plan.dtype.startswith("u") else 0
    codes = _saturating_add(xp, _as_vector(xp, zero_point, signed) ^ bias, quotient)
    codes = xp.clip(codes, plan.low + bias, plan.high + bias) ^ bias
    return xp.reshape(xp.astype(codes, getattr(xp, plan.dtype)), plan.shape)


def _as_vector(xp: Namespace[A], array: A, dtype: object) -> A:
    return xp.astype(xp.reshape(array, array.shape or (1,)), dtype)


def _saturating_add(xp: Namespace[A], total: A, addend: A) -> A:
    """Add whole-numbered floats to signed integers exactly, and saturate instead of wrapping.

    The addend goes in four parts, since float32 would round the sum and a wider type may not exist.
    """
    limits = xp.iinfo(total.dtype)
    quarter = 2.0 ** (limits.bits - 2)
    for _ in range(4):
        part = xp.clip(addend, -quarter, quarter)
        addend, whole = addend - part, xp.astype(part, total.dtype)
        lowest = int(limits.min) - xp.where(whole < 0, whole, 0)
        highest = int(limits.max) - xp.where(whole > 0, whole, 0)
        total = xp.minimum(xp.maximum(total, lowest), highest) + whole
    return total


QUANTIZE = Formula("quantize", quantize, Linearity.LINEAR, like_x=False, has_native_steps=False)
