"""The formula and the steps that shift. No `x` is empty."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from xla_ops._core import plans
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of
from xla_ops._core.records import record
from xla_ops._core.shapes import resized
from xla_ops._core.types import A, Axes, Namespace
from xla_ops._reference.moving import CONSTANT, EDGE, SHIFT_KERNEL, MoveStep
from xla_ops._reference.reshaping import along, leading, or_zero, sliced
from xla_ops._reference.rolling import RollStep
from xla_ops._reference.steps import Steps


def shift(
    steps: Steps[A], plan: plans.Shift, x: A, value: A | None, ids: A | None, *distances: A
) -> A:
    lengths = (x.shape[axis] for axis in plan.axes)
    distances = tuple(steps.clip(each, -n, n) for each, n in zip(distances, lengths, strict=False))
    if ids is None:
        return steps.shift(plan, x, value, *distances)
    return shifted_by_mask(steps, ShiftStep(plan.axes, plan.distances), x, value, ids, *distances)


@record
class ShiftStep(MoveStep):
    """Shift by known `distances`, or else by one operand for each axis. A fill value enters.

    No distance exceeds its axis's length. The value is the last array, and is zero if absent.
    """

    distances: tuple[int, ...] = ()
    # On JAX the value is not an operand. These are its bytes, which the compiler builds in.
    known_value: bytes | None = None

    # The step is not linear, since a built-in value adds a constant to the result.
    kernel, linearity = SHIFT_KERNEL, Linearity.PIECEWISE

    def transposed(self) -> "ShiftStep":
        return ShiftStep(self.axes, tuple([-distance for distance in self.distances]))

    def transposed_operands(self, *distances: Any) -> tuple[Any, ...]:
        return tuple([-distance for distance in distances])

    def for_tangents(self) -> Self:
        return replace(self, known_value=None)

    def fits_kernel(self, x: Any, *operands: Any) -> bool:
        distances, value = self._distances_and_value(operands)
        return (value is None or not value.ndim) and super().fits_kernel(x, *distances)

    def run_natively(self, caller: Caller[A], x: A, *operands: A) -> A:
        distances, value = self._distances_and_value(operands)
        return self.call_shift_kernel(caller, x, distances, CONSTANT, value)

    def run_portably(self, steps: Steps[A], x: A, *operands: A) -> A:
        xp, (distances, value) = steps.xp, self._distances_and_value(operands)
        if distances:
            return shifted_by_mask(steps, self, x, value, None, *distances)
        for axis, distance in zip(self.axes, self.distances, strict=True):
            x = _joined(xp, x, axis, distance, or_zero(xp, value, x))
        return x

    def _distances_and_value(self, operands: tuple[A, ...]) -> tuple[tuple[A, ...], A | None]:
        count = 0 if self.distances else len(self.axes)
        return operands[:count], operands[count] if operands[count:] else None


@record
class EdgeShiftStep(MoveStep):
    """Shift as `ShiftStep` does, but let the nearest element enter."""

    distances: tuple[int, ...] = ()

    kernel = SHIFT_KERNEL

    def transposed(self) -> "EdgeShiftTransposeStep":
        """Transpose a shift by operands. For known distances, backends differentiate the joins."""
        assert not self.distances
        return EdgeShiftTransposeStep(self.axes)

    def run_natively(self, caller: Caller[A], x: A, *distances: A) -> A:
        return self.call_shift_kernel(caller, x, distances, EDGE)

    def run_portably(self, steps: Steps[A], x: A, *distances: A) -> A:
        xp = steps.xp
        if distances:
            return edge_shifted_by_rolls(xp, steps.arange, steps.apply, self.axes, x, *distances)
        for axis, distance in zip(self.axes, self.distances, strict=True):
            x = _joined(xp, x, axis, distance, edge_of(xp, x, axis, distance))
        return x


class EdgeShiftTransposeStep(MoveStep):
    """Move elements back, and add to the edges those that would leave.

    Only derivatives use it, so JAX and PyTorch each supply its portable form.
    """

    kernel, does_arithmetic = Kernel("edge_shift_transpose", "edge_shift_transpose_v2"), True

    def transposed(self) -> EdgeShiftStep:
        return EdgeShiftStep(self.axes)

    def fits_kernel(self, x: Any, *distances: Any) -> bool:
        return is_inexact(dtype_of(x)) and super().fits_kernel(x, *distances)

    def run_natively(self, caller: Caller[A], x: A, *distances: A) -> A:
        for offsets, planes in self.offset_planes(caller, x, distances):
            x = self.call_kernel(caller, x, planes, offsets)
        return x


def shifted_by_mask(
    steps: Steps[A], step: ShiftStep, x: A, value: A | None, ids: A | None, *distances: A
) -> A:
    """Move `x`, then fill each place that receives no element, or one with a different id."""

    def moved(array: A) -> A:
        if distances:
            return steps.apply(RollStep.of(array, step.axes), array, *distances)
        return steps.apply(ShiftStep(step.axes, step.distances), array)

    xp, axis = steps.xp, step.axes[0]
    kept = arrivals(xp, steps.arange, x, step.axes, distances or step.distances)
    if ids is not None:
        ids = along(xp, steps.comparable(ids), axis, axis + 1)
        batch = distances[0].shape if distances else ()
        ids = xp.broadcast_to(ids, (*batch, *ids.shape[len(batch) :]))
        kept = kept & leading(xp, moved(ids) == ids, x.ndim)
    return steps.fill(~kept, or_zero(xp, value, x), moved(x))


def edge_shifted_by_rolls(
    xp: Namespace[A],
    arange: Callable[[A, int], A],
    apply: Callable[..., A],
    axes: Axes,
    x: A,
    *distances: A,
) -> A:
    """Shift by rolling, and overwrite the elements that wrapped around with the edge.

    `arange` and `apply` work like the methods of `Steps` with those names.
    """
    for axis, distance in zip(axes, distances, strict=True):
        edge, rolled = edge_of(xp, x, axis, distance), apply(RollStep.of(x, (axis,)), x, distance)
        x = xp.where(arrivals(xp, arange, x, (axis,), (distance,)), rolled, edge)
    return x


def edge_of(xp: Namespace[A], x: A, axis: int, distance: A | int) -> A:
    """Return the elements at the end of `axis` where a shift by `distance` lets others enter."""
    first, last = sliced(x, axis, 0, 1), sliced(x, axis, x.shape[axis] - 1, x.shape[axis])
    if isinstance(distance, int):
        return first if distance > 0 else last
    return xp.where(leading(xp, distance > 0, x.ndim), first, last)


def arrivals(
    xp: Namespace[A], arange: Callable[[A, int], A], x: A, axes: Axes, distances: Sequence[A | int]
) -> A:
    """Return a mask that broadcasts to `x`, and is true where a shift brings an element."""
    masks = []
    for axis, distance in zip(axes, distances, strict=True):
        places = arange(x, x.shape[axis])
        if not isinstance(distance, int):
            distance = distance[..., None]
            places = along(xp, places, distance.ndim - 1, distance.ndim)
        # Subtracting the distance from the places could overflow.
        has_source = (places >= distance) & (places - x.shape[axis] < distance)
        masks.append(along(xp, has_source, axis, x.ndim))
    return functools.reduce(operator.and_, masks)


def _joined(xp: Namespace[A], x: A, axis: int, distance: int, entering: A) -> A:
    """Shift one axis by a known distance, as a slice that is joined to what enters."""
    length = x.shape[axis]
    entering = xp.broadcast_to(entering, resized(x.shape, axis, abs(distance)))
    if distance >= 0:
        return xp.concat([entering, sliced(x, axis, 0, length - distance)], axis=axis)
    return xp.concat([sliced(x, axis, -distance, length), entering], axis=axis)


SHIFT = Formula("shift", shift, Linearity.LINEAR, value_at=1)
