"""Floats of unlimited range, for the partial products of a parallel scan.

Such a scan multiplies stretches from the middle of a run. Their products can overflow or underflow
where no result does, as the last two of `[1e-30, 1e30, 1e30]` do.
"""

import math
from typing import Generic, NamedTuple

from xla_ops._core.types import A
from xla_ops._reference.steps import Steps


class Extended(NamedTuple, Generic[A]):
    """The number `mantissa * 8**exponent`. A finite mantissa is 0, or of a size from 1/4 up to 2.

    The base is 8 so that `2**exponent`, used three times, reaches from any float to any other. The
    exponent is a whole number in the mantissa's real dtype.
    """

    mantissa: A
    exponent: A


def extended(steps: Steps[A], x: A) -> Extended[A]:
    xp, constant = steps.xp, steps.constant(x)
    size = xp.abs(constant)
    bits = xp.log2(xp.where(xp.isfinite(constant) & (size > 0), size, 1))
    floats = xp.finfo(size.dtype)
    # XLA takes a subnormal number for 0 in the logarithm, and a complex number's size can overflow.
    lowest = math.log2(floats.smallest_normal) + math.log2(floats.eps)
    exponent = xp.floor((xp.clip(bits, lowest, math.log2(floats.max)) + 2) / 3)
    power = steps.cast(steps.power_of_two(-exponent), x.dtype)
    return Extended(x * power * power * power, exponent)


def product(steps: Steps[A], first: Extended[A], second: Extended[A]) -> Extended[A]:
    xp, mantissa = steps.xp, first.mantissa * second.mantissa
    size, exponent = xp.abs(steps.constant(mantissa)), first.exponent + second.exponent
    is_large, is_small = size >= 2, (size < 0.25) & (size > 0)
    return Extended(
        xp.where(is_large, mantissa * 0.125, xp.where(is_small, mantissa * 8, mantissa)),
        xp.where(is_large, exponent + 1, xp.where(is_small, exponent - 1, exponent)),
    )


def applied(steps: Steps[A], factor: Extended[A], x: A | int = 1) -> A:
    """Return `factor * x` as a plain float. It leaves the range only if the exact product does."""
    xp, (mantissa, exponent) = steps.xp, factor
    # Three powers this large take every float out of range, and yet each of them is finite.
    limit = round(0.75 * math.log2(xp.finfo(exponent.dtype).max))
    power = steps.power_of_two(xp.clip(exponent, -limit, limit))
    # All three factors must lie on one side of 1, or `x` could leave the range on its way.
    first, last = (xp.where(exponent > 0, power * by, power) for by in (2, 0.5))
    first, power, last = (steps.cast(each, mantissa.dtype) for each in (first, power, last))
    return mantissa * first * x * power * last
