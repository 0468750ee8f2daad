"""The formula and the step that roll. No `x` is empty."""

import math
from dataclasses import replace
from typing import Any, Self

from xla_ops._core import plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.kernels import Caller
from xla_ops._core.records import record
from xla_ops._core.shapes import larger
from xla_ops._core.types import A, Axes, Shape
from xla_ops._reference.moving import SHIFT_KERNEL, WRAP, MoveStep
from xla_ops._reference.reshaping import take_per_example
from xla_ops._reference.steps import Steps


def roll(steps: Steps[A], plan: plans.Roll, x: A, *shifts: A) -> A:
    if plan.flatten:
        flat = steps.xp.reshape(x, (math.prod(x.shape),))
        rolled = roll(steps.flattened(), plans.Roll(plan.axes, plan.shifts), flat, *shifts)
        return steps.sharded_like(x, steps.xp.reshape(rolled, x.shape))
    if known := len(plan.shifts):
        x = steps.apply(RollStep.of(x, plan.axes[:known], plan.shifts), x)
    return steps.apply(RollStep.of(x, plan.axes[known:]), x, *shifts) if shifts else x


@record
class RollStep(MoveStep):
    """Roll `axes` by known `shifts` in `0..length - 1`, or else by one operand for each axis."""

    lengths: Shape
    shifts: tuple[int, ...]

    kernel = SHIFT_KERNEL

    @classmethod
    def of(cls, x: Any, axes: Axes, shifts: tuple[int, ...] = ()) -> Self:
        return cls(axes, tuple([x.shape[axis] for axis in axes]), shifts)

    @property
    def periods(self) -> Shape:
        return self.lengths

    def transposed(self) -> Self:
        pairs = zip(self.shifts, self.lengths, strict=False)
        return replace(self, shifts=tuple([-shift % length for shift, length in pairs]))

    def transposed_operands(self, *shifts: Any) -> tuple[Any, ...]:
        return tuple([-shift for shift in shifts])

    def run_natively(self, caller: Caller[A], x: A, *shifts: A) -> A:
        return self.call_shift_kernel(caller, x, shifts, WRAP)

    def run_portably(self, steps: Steps[A], x: A, *shifts: A) -> A:
        if not shifts:
            return steps.xp.roll(x, self.shifts, axis=self.axes)
        for axis, shift in zip(self.axes, shifts, strict=True):
            places = steps.arange(x, x.shape[axis])
            length = larger(x.shape[axis], 1)  # A symbolic length may turn out to be 0.
            sources = (places - steps.modulo(shift, length)[..., None]) % length
            x = take_per_example(steps.xp, x, sources, axis)
        return x


ROLL = Formula("roll", roll, Linearity.LINEAR)
