"""The formulas and the steps that flip and turn. No `x` is empty, except in `reorient`."""

from typing import Any, Self

from xla_ops._core import plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of
from xla_ops._core.shapes import merged, swapped
from xla_ops._core.types import A, Axes, Namespace, Shape
from xla_ops._reference.moving import MoveStep, as_planes
from xla_ops._reference.reshaping import leading, take_per_example
from xla_ops._reference.steps import Step, Steps

# The bits of the flip kernel's operand.
_REVERSE_COLUMNS, _REVERSE_ROWS = 1, 2


def reorient(steps: Steps[A], plan: plans.Reorient, x: A) -> A:
    return reoriented(steps.xp, plan, x)


def flip_where(steps: Steps[A], plan: plans.Along, x: A, where: A) -> A:
    return steps.apply(FlipWhereStep(plan.axes), x, where)


def flip_head(steps: Steps[A], plan: plans.Along, x: A, lengths: A, where: A | None) -> A:
    lengths = steps.clip(lengths, 0, x.shape[plan.axes[0]])
    lengths = lengths if where is None else steps.xp.where(where, lengths, 0)
    return steps.apply(FlipHeadStep(plan.axes), x, lengths)


def turn(steps: Steps[A], plan: plans.Along, x: A, turns: A) -> A:
    return steps.apply(TurnStep(plan.axes), x, turns)


class FlipWhereStep(MoveStep):
    """Reverse `axes` in each example whose operand is true."""

    # On JAX, XLA's own flip and selection fuse into one pass.
    kernel, keeps_memory_order = Kernel("flip", handler=None), True

    def transposed(self) -> Self:
        return self

    def run_natively(self, caller: Caller[A], x: A, where: A) -> A:
        remaining_axes, is_flipped = sorted(self.axes), caller.readable(where)
        while remaining_axes:
            last = remaining_axes.pop()
            if remaining_axes:
                planes = as_planes(x, where.ndim, (remaining_axes.pop(), last))
                bits = _REVERSE_COLUMNS | _REVERSE_ROWS
            else:  # All lines along the last axis become the rows of one plane.
                examples, lines, length, cell = merged(x.shape, where.ndim, last, last + 1)
                planes = examples, 1, lines, 1, length, cell * dtype_of(x).itemsize
                bits = _REVERSE_COLUMNS
            x = self.call_kernel(caller, x, planes, _vector(caller, is_flipped * bits))
        return x

    def run_portably(self, steps: Steps[A], x: A, where: A) -> A:
        return flipped_where(steps.xp, self.axes, x, steps.cast(where, steps.xp.bool))


class FlipHeadStep(MoveStep):
    """Reverse the first elements of one axis. The operand says how many, and has been clipped."""

    def transposed(self) -> Self:
        return self

    def run_portably(self, steps: Steps[A], x: A, lengths: A) -> A:
        (axis,), ends = self.axes, lengths[..., None]
        places = steps.arange(x, x.shape[axis])
        sources = steps.xp.where(places < ends, ends - 1 - places, places)
        return take_per_example(steps.xp, x, sources, axis)


class TurnStep(MoveStep):
    """Turn a square plane from the first of `axes` towards the second.

    The operand holds the number of quarter turns.
    """

    kernel, keeps_memory_order = Kernel("turn", "turn_v2"), True

    @property
    def periods(self) -> Shape:
        return (4,)

    def transposed(self) -> "TurnStep":
        return TurnStep(self.axes[::-1])

    def run_natively(self, caller: Caller[A], x: A, turns: A) -> A:
        return _turn_natively(self, caller, x, caller.readable(turns))

    def run_portably(self, steps: Steps[A], x: A, turns: A) -> A:
        return turned(steps.xp, self.axes, x, steps.modulo(turns, 4))


class QuarterTurnStep(MoveStep):
    """Turn a plane of any shape once. It takes no operand, and exists for JAX to use the kernel."""

    kernel = TurnStep.kernel

    def result_shape(self, x: Any, *_: Any) -> Shape:
        return tuple(x.shape[axis] for axis in swapped(self.axes, x.ndim))

    def transposed(self) -> "QuarterTurnStep":
        return QuarterTurnStep(self.axes[::-1])

    def fits_kernel(self, x: Any) -> bool:
        return self.has_short_axes(x) and Step.fits_kernel(self, x)

    def run_natively(self, caller: Caller[A], x: A) -> A:
        return _turn_natively(self, caller, x, caller.xp.int32(1))

    def run_portably(self, steps: Steps[A], x: A) -> A:
        return reoriented(steps.xp, plans.quarter_turns(1, self.axes, x.ndim), x)


def _turn_natively(step: MoveStep, caller: Caller[A], x: A, turns: Any) -> A:
    # The kernel always turns from the outer axis towards the inner one.
    turns = turns if step.axes[0] < step.axes[1] else -turns
    return step.call_kernel(caller, x, as_planes(x, turns.ndim, step.axes), _vector(caller, turns))


def _vector(caller: Caller[A], operand: Any) -> object:
    """Pass one int32 for each example."""
    return caller.integers(operand.ravel().astype(caller.xp.int32), (operand.size,))


def reoriented(xp: Namespace[A], plan: plans.Reorient, x: A) -> A:
    flipped = xp.flip(x, axis=plan.flipped) if plan.flipped else x
    return xp.asarray(xp.permute_dims(flipped, plan.order), copy=True)


def flipped_where(xp: Namespace[A], axes: Axes, x: A, where: A) -> A:
    return xp.where(leading(xp, where, x.ndim), xp.flip(x, axis=axes), x)


def turned(xp: Namespace[A], plane: Axes, x: A, turns: A) -> A:
    """Turn a square plane. `turns` are in `0..3`."""
    x = flipped_where(xp, plane, x, turns >= 2)
    quarter = xp.permute_dims(xp.flip(x, axis=plane[1]), swapped(plane, x.ndim))
    # `x` comes first, because PyTorch gives the result the memory layout of the first choice.
    return xp.where(leading(xp, turns % 2 < 1, x.ndim), x, quarter)


REORIENT = Formula("reorient", reorient, Linearity.LINEAR, has_native_steps=False)
FLIP_WHERE = Formula("flip", flip_where, Linearity.LINEAR)
FLIP_HEAD = Formula("flip", flip_head, Linearity.LINEAR, has_native_steps=False)
TURN = Formula("rot90", turn, Linearity.LINEAR)
