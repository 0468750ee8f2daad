"""What the steps that flip, turn, roll and shift have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from xla_ops._core.dtypes import INT32_MAX
from xla_ops._core.kernels import Caller, Kernel, Output
from xla_ops._core.libraries import dtype_of
from xla_ops._core.shapes import merged
from xla_ops._core.types import A, Axes, Shape
from xla_ops._reference.steps import LinearStep

# One kernel rolls and shifts. Its last integer says what enters, as `Boundary` in shift.h does.
SHIFT_KERNEL = Kernel("shift", "shift_v2")
WRAP, EDGE, CONSTANT = range(3)


@dataclass(frozen=True)
class MoveStep(LinearStep):
    """A step that moves elements along `axes`. Its integer operands have the batch's shape."""

    axes: Axes

    @property
    def periods(self) -> Shape:
        """For a move that repeats itself, the modulus of each operand."""
        return ()

    def reduced(self, modulo: Callable[[A, int], A], *operands: A) -> tuple[A, ...]:
        """Reduce the operands by their periods. Kernels and transposes need them so."""
        return tuple(map(modulo, operands, self.periods)) if self.periods else operands

    def batched(self) -> Self:
        return replace(self, axes=tuple(axis + 1 for axis in self.axes))

    def fits_kernel(self, x: Any, *operands: Any) -> bool:
        """The kernels take their operands as int32."""
        is_short = all(x.shape[axis] <= INT32_MAX for axis in self.axes)
        return bool(operands) and is_short and super().fits_kernel(x, *operands)

    def call_kernel(
        self, caller: Caller[A], x: A, operand: Any, integers: Shape, *others: object
    ) -> A:
        """Call the kernel on `x`, an `operand` from `caller.readable`, and any other inputs."""
        assert self.kernel is not None
        shape, operand = self.result_shape(x), operand.astype(caller.xp.int32)
        inputs = caller.data(x, x.shape), caller.integers(operand, operand.shape), *others
        return caller.call(self.kernel, inputs, [Output(shape, x.dtype, shape)], integers)[0]

    def offset_planes(
        self, caller: Caller[A], x: A, offsets: Sequence[A]
    ) -> Iterator[tuple[Any, Shape]]:
        """Yield the offsets and the planes for each call of a kernel that moves two axes at once.

        The innermost axes go together. An axis without a partner gets an offset of 0 beside it.
        """
        moves = zip(self.axes, map(caller.readable, offsets), strict=True)
        left = sorted(moves, key=lambda move: move[0])
        while left:
            axis, across = left.pop()
            has_partner = left and left[-1][0] != axis  # A roll may name an axis twice.
            outer, down = left.pop() if has_partner else (axis, 0 * across)
            pairs = caller.xp.stack([down, across], -1).reshape(-1, 2)
            yield pairs, as_planes(x, across.ndim, (outer, axis))


def as_planes(x: Any, batch_ndim: int, axes: Sequence[int]) -> Shape:
    """Return the integers of `Planes` in planes.h. `axes` are two axes, or one named twice."""
    first, last = sorted(axes)
    *lengths, cell = merged(x.shape, batch_ndim, first, min(first + 1, last), last, last + 1)
    return *lengths, cell * dtype_of(x).itemsize
