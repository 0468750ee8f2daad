"""The recurrences of `recorded_scans`, whose terms are zeros that carry derivatives.

PyTorch's product rule multiplies those zeros by each gain, and by each derivative of a gain. So
all of these must stay finite.
"""

import math

import torch
from torch import Tensor

from xla_ops._reference.extended import extended
from xla_ops._reference.scan_steps import RecurrenceStep, State
from xla_ops._reference.steps import Steps


class ConstantGainsStep(RecurrenceStep):
    """Passes on only the derivatives of its terms, but over the whole range."""

    kernel = None  # type: ignore[assignment]

    def state_of(self, steps: Steps[Tensor], x: Tensor, *gains: Tensor) -> State[Tensor]:
        gain = steps.constant(gains[0])
        # An infinity moves into the exponent, so that multiplying 0 by it gives 0 and not NaN.
        mantissa, exponent = extended(steps, torch.where(gain.isinf(), gain.sgn(), gain))
        return x, mantissa, torch.where(gain.isinf(), math.inf, exponent)

    def joined(
        self, steps: Steps[Tensor], earlier: State[Tensor], later: State[Tensor]
    ) -> State[Tensor]:
        sums, mantissa, exponent = super().joined(steps, earlier, later)
        # The backward pass applies the exponent first, which could overflow before a mantissa of 0.
        return sums, mantissa, torch.where(mantissa == 0, 0, exponent)


class WidenedStep(RecurrenceStep):
    """Passes on the derivatives of finite gains too. Products stop far beyond float32's range.

    A state is the sum, the product of the gains, and a bound on the bits of that product. A tiny
    gain lowers the bound by only so much, since a derivative leaves out one gain for each order.
    """

    kernel = None  # type: ignore[assignment]

    def state_of(self, steps: Steps[Tensor], x: Tensor, *gains: Tensor) -> State[Tensor]:
        (gain,) = gains
        gain = torch.where(gain.isinf(), gain.detach().nan_to_num(), gain)
        # `run_decompositions` drops each `detach`, so the logarithm must never see 0.
        size = gain.detach().abs().nan_to_num(1).clamp(min=2 ** -(_most_bits(gain) / 3))
        return x, *self.product(gain, 1, size.log2())

    def joined(
        self, steps: Steps[Tensor], earlier: State[Tensor], later: State[Tensor]
    ) -> State[Tensor]:
        sums = later[0] + later[1] * earlier[0]
        return sums, *self.product(earlier[1], later[1], earlier[2] + later[2])

    def product(self, first: Tensor, second: Tensor | int, bits: Tensor) -> State[Tensor]:
        capped = bits.clamp(max=_most_bits(first))
        return first * (capped - bits).exp2() * second, capped


class RemainderStep(WidenedStep):
    """For a dtype with no range to spare. A large product keeps its value, but as a constant."""

    def product(self, first: Tensor, second: Tensor | int, bits: Tensor) -> State[Tensor]:
        gain, is_large = first * second, bits > _most_bits(first)
        return torch.where(is_large, gain.detach().nan_to_num(), gain), bits


def _most_bits(gain: Tensor) -> float:
    """Half of the range is left for derivatives, which is room to leave out three tiny gains."""
    return math.log2(torch.finfo(gain.dtype).max) / 2
