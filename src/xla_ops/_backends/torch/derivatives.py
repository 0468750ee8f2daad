"""PyTorch's derivatives of the native steps, for eager calls and for custom ops alike.

The derivatives are steps too, which `apply` runs through autograd in turn. So every order works.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from xla_ops._backends.host.host_steps import HostSteps
from xla_ops._backends.torch.caller import CALLER
from xla_ops._backends.torch.torch_steps import TorchSteps
from xla_ops._backends.torch.tracking import is_tracked
from xla_ops._core.libraries import is_traced
from xla_ops._reference.gather_steps import GatherStep
from xla_ops._reference.run_steps import ExtremeStep, SumStep
from xla_ops._reference.steps import LinearStep, NonlinearStep, Point, Step

# This takes a step and its arrays, of which the last may be None.
Apply: TypeAlias = Callable[..., Tensor]


class StepsThrough(HostSteps[Tensor], TorchSteps):
    """The steps in which a `NonlinearStep` states its derivatives. `apply` runs their kernels."""

    caller = CALLER

    def __init__(self, apply: Apply) -> None:
        super().__init__()
        self._apply = apply

    def can_call(self, step: Step, x: Tensor, *operands: Any) -> bool:
        return super().can_call(step, x, *operands) and exist_for(step, x, *operands)

    def call(self, step: Step, x: Tensor, *operands: Any) -> Tensor:
        return self._apply(step, x, *operands)

    def would_copy(self, x: Tensor) -> bool:
        return False


def exist_for(step: Step, x: Tensor, *operands: Tensor | None) -> bool:
    """Whether the rules here give every derivative that may be asked of this call."""
    if isinstance(step, (GatherStep, ExtremeStep, NonlinearStep)):
        return True
    if operands and is_data(operands[-1]) and is_tracked(operands[-1]):
        return False
    return isinstance(step, LinearStep) or not (is_data(x) and is_tracked(x))


def is_data(operand: Tensor | None) -> bool:
    """Whether the operand holds numbers that can have a gradient."""
    return operand is not None and (operand.is_floating_point() or operand.is_complex())


def split(operands: Sequence[Tensor]) -> tuple[Sequence[Tensor], Tensor | None]:
    """Return the integer operands, and the step's second array of data if it has one."""
    return (operands[:-1], operands[-1]) if operands and is_data(operands[-1]) else (operands, None)


def joined(integers: Sequence[Tensor], second: Tensor | None) -> Sequence[Tensor]:
    """Undo `split`."""
    return integers if second is None else (*integers, second)


class Residuals(NamedTuple):
    """What a call keeps for its derivatives. A linear step needs only its integers."""

    # These are the step's two arrays of data. But for an `ExtremeStep`, they mark the entries that
    # tie, and count them.
    first: Tensor | None
    second: Tensor | None
    integers: Sequence[Tensor]
    # Only a `NonlinearStep` keeps this.
    result: Tensor | None = None

    def saved(self, step: Step, needs_first: bool, needs_second: bool) -> tuple[Any, ...]:
        """Return the tensors that the backward pass needs, for `Residuals.of`."""
        if not isinstance(step, GatherStep):
            return self.first, self.second, self.result, *self.integers
        # An array's gradient needs only the other array, so the caller may change the first.
        first, second = self.first if needs_second else None, self.second if needs_first else None
        return first, second, None, *self.integers

    @staticmethod
    def of(saved: Sequence[Any]) -> "Residuals":
        return Residuals(saved[0], saved[1], saved[3:], saved[2])

    def point(self, steps: TorchSteps) -> Point[Any]:
        is_portable = not isinstance(steps, StepsThrough)
        integers = [each.long() if is_portable else each for each in self.integers]
        return Point(self.first, integers, self.second, self.result)


def residuals(
    apply: Apply, step: Step, result: Tensor, x: Tensor, operands: Sequence[Tensor]
) -> Residuals:
    integers, second = split(operands)
    if isinstance(step, GatherStep):
        return Residuals(x, second, integers)
    if isinstance(step, NonlinearStep):
        return Residuals(x if step.derives_from_x else None, second, integers, result)
    if not isinstance(step, ExtremeStep):
        return Residuals(None, None, integers)
    x, extremes = x.detach(), result.detach()
    counting = step.partner(SumStep, dtype=torch.int32 if step.size < 2**31 else torch.int64)
    is_tie = x == apply(counting.transposed(), extremes, *integers)
    if is_traced(extremes) or extremes.isnan().any():
        is_tie = is_tie | x.isnan()
    return Residuals(is_tie, apply(counting, is_tie, *integers).clamp(min=1), integers)


def gradients(
    apply: Apply, step: Any, kept: Residuals, gradient: Tensor, needs: Sequence[bool]
) -> list[Tensor | None]:
    """Return the gradients of `x` and of the second array of data, if each is among the `needs`."""
    if isinstance(step, ExtremeStep):
        shares = apply(step.partner(SumStep).transposed(), gradient / kept.second, *kept.integers)
        return [torch.where(kept.first, shares, 0), None]
    if not isinstance(step, GatherStep):
        return [apply(step.transposed(), gradient, *step.transposed_operands(*kept.integers)), None]
    found: list[Tensor | None] = [None, None]
    for place, (partner, one, other) in enumerate(
        step.transposes(kept.first, kept.second, gradient)
    ):
        if needs[place]:
            assert one is not None
            found[place] = apply(partner, one, *kept.integers, other)
    return found


def stated_gradients(
    steps: TorchSteps, step: NonlinearStep, kept: Residuals, gradient: Tensor, needs: Sequence[bool]
) -> list[Tensor | None]:
    """Return what `gradients` does, for a step that states its own."""
    at, step = kept.point(steps), step.for_tangents()
    of_x = step.gradient(steps, at, gradient)
    return [of_x if needs[0] else None, step.second_gradient(steps, at, of_x) if needs[1] else None]


def tangent(apply: Apply, step: Step, kept: Residuals, of_x: Any, of_second: Any) -> Tensor:
    """Return the result's tangent. The tangent of either array may be None, but not of both."""
    if isinstance(step, ExtremeStep):
        chosen = torch.where(kept.first, of_x, 0)
        return apply(step.partner(SumStep, dtype=step.dtype), chosen, *kept.integers) / kept.second
    if not isinstance(step, GatherStep):
        return apply(step, of_x, *kept.integers)
    by_x = [] if of_x is None else [apply(step, of_x, *kept.integers, kept.second)]
    by_second = [] if of_second is None else [apply(step, kept.first, *kept.integers, of_second)]
    one, *other = *by_x, *by_second
    return sum(other, one)
