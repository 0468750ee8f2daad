"""Products and decays for programs that keep only forward ops, such as an exported one.

PyTorch differentiates those op by op. So the scan itself is a constant here, and further scans add
how much its result would change if the arrays did. The changes are 0, but not their derivatives.

With `c` for the constant result, `y[i] = x[i] + a[i] * y[i - 1]` changes by
`dy[i] = dx[i] + da[i] * c[i - 1] + a[i] * dy[i - 1]`. That is exact, so every order is right too.

A parallel scan multiplies stretches of `a`, and the derivatives of those products need far more
range than a loop does. Float32 gets it from float64. Float64 has no wider dtype, so it solves the
first two orders with `a` held constant, and each order's `da[i] * dy[i - 1]` drives the next.

In a graph that has lost its `detach` nodes, the changes have no derivatives and the scan has them.
"""

import math

import torch
from torch import Tensor

from xla_ops._backends.torch.change_steps import ConstantGainsStep, RemainderStep, WidenedStep
from xla_ops._backends.torch.tracking import in_double
from xla_ops._reference.scan_steps import CumprodStep, RecurrenceStep
from xla_ops._reference.steps import Steps


def tie(
    steps: Steps[Tensor],
    step: CumprodStep | RecurrenceStep,
    result: Tensor,
    x: Tensor,
    counts: Tensor,
    *decay: Tensor,
) -> Tensor:
    """Return the constant `result` of the step, tied to its arrays."""
    constant, x = in_double(result), in_double(x)
    factors = in_double(decay[0]) if decay else x
    xp, reach = steps.xp, step.reach(steps, x, counts)
    flags = {"exclusive": step.exclusive, "reverse": step.reverse}
    of_factors = _change(steps, factors)
    of_gains = _split(step.partner(RecurrenceStep, **flags).gains(xp, of_factors, reach))

    def solved(kind: type[RecurrenceStep], terms: Tensor) -> Tensor:
        scan = step.partner(kind, **flags)
        return scan.run_portably(steps, terms, counts, factors.to(terms.dtype))

    def next_terms(change: Tensor) -> Tensor:
        return of_gains[0] * step.earlier(xp, _split(change)[0], reach)

    if decay:
        before = step.earlier(xp, constant, reach)
        parts = zip(of_gains, _split(_change(steps, x)), strict=True)
        zeros, infinities = (_times(of_gain, before) + of_x for of_gain, of_x in parts)
    else:
        before = step.earlier(xp, constant, reach, fill=1)
        of_newest = step.earlier(xp, of_factors, reach) if step.exclusive else of_factors
        zeros, infinities = (_times(part, before) for part in _split(of_newest))
    # Infinities may meet only constant gains, or they would spoil the gradient of those gains.
    is_widened = constant.dtype != result.dtype
    if is_widened:
        change = solved(WidenedStep, zeros) + solved(ConstantGainsStep, infinities.to(result.dtype))
    else:
        first = solved(ConstantGainsStep, zeros)
        second = solved(ConstantGainsStep, next_terms(first) + infinities)
        change = first + second + solved(RemainderStep, next_terms(second))
    total = result - (0 - change.to(result.dtype))  # Adding 0 would lose the sign of -0.0.
    # An infinite factor times a product that has underflowed is NaN only among the changes.
    return torch.where(total.isnan() & ~result.isnan(), result, total)


def _change(steps: Steps[Tensor], x: Tensor) -> Tensor:
    """Return 0 with the derivative of `x`. Infinity and NaN stay, as they do in the result."""
    return x - torch.where(x.isinf(), 0, steps.constant(x))


def _split(change: Tensor) -> tuple[Tensor, Tensor]:
    """Return the changes that are not infinite, and those that are."""
    is_infinite = change.isinf()
    return torch.where(is_infinite, 0, change), torch.where(is_infinite, change, 0)


def _times(change: Tensor, factor: Tensor) -> Tensor:
    """An infinite `factor` acts as the largest float squared, so that it leaves 0 as it is."""
    again = torch.where(factor.isinf(), factor.abs().nan_to_num(), 1)
    return change * factor.nan_to_num(math.nan) * again
