"""The steps for runs of one length, which need no counts. On JAX, XLA's own ops do their work."""

from math import prod
from typing import Any

from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.records import record
from xla_ops._core.shapes import resized
from xla_ops._core.types import A, Shape
from xla_ops._reference.steps import LinearStep, Steps


@record
class _EqualRunStep(LinearStep):
    """A step on runs of `copies` entries along `axis`."""

    axis: int
    copies: int

    def kernel_shapes(self, compact: Shape) -> tuple[Shape, Shape]:
        """Return the kernel's shapes for the array with one entry for each run, and the other."""
        runs, row = prod(compact[: self.axis + 1]), prod(compact[self.axis + 1 :])
        return (runs, row), (runs, self.copies, row)


class RepeatEachStep(_EqualRunStep):
    kernel = Kernel("repeat_each", handler=None)

    def result_shape(self, x: Any) -> Shape:
        return resized(x.shape, self.axis, x.shape[self.axis] * self.copies)

    def transposed(self) -> "SumEachStep":
        return SumEachStep(self.axis, self.copies)

    def run_natively(self, caller: Caller[A], x: A) -> A:
        compact, expanded = self.kernel_shapes(x.shape)
        result = self.result_shape(x), x.dtype, expanded
        return caller.call(self.kernel, (caller.data(x, compact),), (result,))[0]

    def run_portably(self, steps: Steps[A], x: A) -> A:
        return steps.repeat_each(x, self.copies, self.axis)


class SumEachStep(_EqualRunStep):
    kernel, does_arithmetic = Kernel("sum_each", handler=None), True

    def result_shape(self, x: Any) -> Shape:
        return resized(x.shape, self.axis, x.shape[self.axis] // self.copies)

    def transposed(self) -> RepeatEachStep:
        return RepeatEachStep(self.axis, self.copies)

    def run_natively(self, caller: Caller[A], x: A) -> A:
        compact, expanded = self.kernel_shapes(shape := self.result_shape(x))
        result = shape, x.dtype, compact
        return caller.call(self.kernel, (caller.data(x, expanded),), (result,))[0]

    def run_portably(self, steps: Steps[A], x: A) -> A:
        shape, after = self.result_shape(x), self.axis + 1
        runs = steps.xp.reshape(x, (*shape[:after], self.copies, *shape[after:]))
        return steps.xp.sum(runs, axis=after)
