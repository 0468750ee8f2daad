"""What the steps that flip, turn, roll and shift have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, Self

from xla_ops._core.dtypes import INT32_MAX
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.records import record
from xla_ops._core.types import A, Axes, Shape
from xla_ops._reference.steps import LinearStep

# One kernel both rolls and shifts. Its last static integer says what enters at the boundary, and
# has the values of `Boundary` in shift.h.
SHIFT_KERNEL = Kernel("shift", "shift_v2")
WRAP, EDGE, CONSTANT = range(3)


@record
class MoveStep(LinearStep):
    """A step that moves elements along `axes`. Its integer operands have the batch's shape."""

    axes: Axes

    @property
    def periods(self) -> Shape:
        """The modulus of each operand, if the move is periodic."""
        return ()

    def reduced(self, modulo: Callable[[A, int], A], *operands: A) -> tuple[A, ...]:
        """Take each operand modulo its period, as the kernels and the transposes require."""
        return tuple(map(modulo, operands, self.periods)) if self.periods else operands

    def batched(self) -> Self:
        return replace(self, axes=tuple(axis + 1 for axis in self.axes))

    def fits_kernel(self, x: Any, *operands: Any) -> bool:
        """Whether the kernel takes these arrays. It needs operands, and those must fit int32."""
        return bool(operands) and self.has_short_axes(x) and super().fits_kernel(x, *operands)

    def has_short_axes(self, x: Any) -> bool:
        return bool(max([x.shape[axis] for axis in self.axes]) <= INT32_MAX)

    def call_kernel(self, caller: Caller[A], x: A, integers: Shape, *inputs: object) -> A:
        """Call the kernel on `x`, and then on `inputs`."""
        assert self.kernel is not None
        shape = self.result_shape(x)
        result = shape, x.dtype, shape
        return caller.call(self.kernel, [caller.data(x, x.shape), *inputs], [result], integers)[0]

    def call_shift_kernel(
        self, caller: Caller[A], x: A, offsets: Sequence[A], boundary: int, value: A | None = None
    ) -> A:
        """Roll or shift every axis. The kernel reads `value` only at a `CONSTANT` boundary."""
        for pairs, planes in self.offset_planes(caller, x, offsets):
            entering = caller.filled(value, (), x.dtype)
            x = self.call_kernel(caller, x, (*planes, boundary), pairs, entering)
        return x

    def offset_planes(
        self, caller: Caller[A], x: A, offsets: Sequence[A]
    ) -> Iterator[tuple[object, Shape]]:
        """Yield the offsets and the planes for each call of a kernel that moves two axes at once.

        Axes are paired from the innermost outwards. An axis without a partner is paired with an
        offset of 0.
        """
        moves = zip(self.axes, offsets, strict=True)
        remaining = sorted(moves, key=lambda move: move[0])
        while remaining:
            axis, across = remaining.pop()
            has_partner = remaining and remaining[-1][0] != axis  # A roll may name an axis twice.
            outer, down = remaining.pop() if has_partner else (axis, None)
            yield caller.pairs(down, across), as_planes(x, across.ndim, (outer, axis))


def as_planes(x: Any, batch_ndim: int, axes: Sequence[int]) -> Shape:
    """Return the integers of `Planes` in planes.h. `axes` are two axes, or one named twice."""
    first, last = sorted(axes)
    shape = x.shape
    examples, lines = prod(shape[:batch_ndim]), prod(shape[batch_ndim:first])
    rows, between = shape[first] if first < last else 1, prod(shape[first + 1 : last])
    return examples, lines, rows, between, shape[last], prod(shape[last + 1 :]) * x.dtype.itemsize
