"""Products and decays for programs that keep only forward ops, such as an exported one.

PyTorch differentiates those op by op. So the scan itself is a constant here, and a second scan adds
how much its result would change if the arrays did. The changes are 0, but their gradient is right.

With `c` for the constant result, `y[i] = x[i] + a[i] * y[i - 1]` changes by
`dy[i] = dx[i] + da[i] * c[i - 1] + a[i] * dy[i - 1]`. That is exact, so every order is right too.
"""

import math

import torch
from torch import Tensor

from xla_ops._backends.torch.tracking import in_double
from xla_ops._reference.extended import Extended, extended, in_thirds
from xla_ops._reference.scan_steps import CumprodStep, RecurrenceStep, State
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
    # Tangents and higher derivatives need more range than a gradient.
    constant, x, decay = in_double(result), in_double(x), tuple(map(in_double, decay))
    xp, reach = steps.xp, step.reach(steps, x, counts)

    def times_result_before(changes: Tensor, fill: int) -> Tensor:
        before = step.earlier(xp, constant, reach, fill=fill)
        return _scaled(steps, _finite(steps, before), changes)

    if isinstance(step, RecurrenceStep):
        (factors,) = decay
        terms = times_result_before(step.gains(xp, _change(factors), reach), fill=0) + _change(x)
    else:
        factors = x
        changes = step.earlier(xp, _change(x), reach) if step.exclusive else _change(x)
        terms = times_result_before(changes, fill=1)
    scan = step.partner(_ChangeStep, exclusive=step.exclusive, reverse=step.reverse)
    change = scan.run_portably(steps, terms, counts, factors)
    total = result - (0 - change.to(result.dtype))  # Adding 0 would lose the sign of -0.0.
    # An infinite factor times a product that has underflowed is NaN only among the changes.
    return torch.where(total.isnan() & ~result.isnan(), result, total)


class _ChangeStep(RecurrenceStep):
    """A recurrence whose terms are changes, so that an infinite gain must leave 0 as it is."""

    kernel = None  # type: ignore[assignment]

    def state_of(self, steps: Steps[Tensor], x: Tensor, *gains: Tensor) -> State[Tensor]:
        return x, *_finite(steps, *gains)

    def carried(self, steps: Steps[Tensor], gains: Extended[Tensor], sums: Tensor) -> Tensor:
        return _scaled(steps, gains, sums)


def _change(x: Tensor) -> Tensor:
    """Return 0 with the derivative of `x`. Infinity and NaN stay, as they do in the result."""
    return x - x.detach().nan_to_num(0, 0, 0)


def _finite(steps: Steps[Tensor], x: Tensor) -> Extended[Tensor]:
    """Move any infinity into the exponent, where it leaves a change of 0 as it is."""
    mantissa, exponent = extended(steps, torch.where(x.isinf(), x.detach().sgn(), x))
    return Extended(mantissa, torch.where(x.isinf(), math.inf, exponent))


def _scaled(steps: Steps[Tensor], factor: Extended[Tensor], change: Tensor) -> Tensor:
    """Multiply in an order that lets a gradient meet a zero before it can overflow."""
    first, second, third = in_thirds(steps, factor)
    return first * (change * second * third)
