"""The steps that move or reduce data along runs."""

from dataclasses import replace
from math import prod
from typing import Any, ClassVar, Self, TypeVar

from xla_ops._core.dtypes import can_add, index_dtype
from xla_ops._core.formula import Linearity
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of
from xla_ops._core.records import keyword_record
from xla_ops._core.shapes import resized
from xla_ops._core.types import A, Shape
from xla_ops._reference.index_steps import BoundsStep
from xla_ops._reference.steps import LinearStep, Runs, Step, Steps, WideningStep

_S = TypeVar("_S", bound="RunStep")


@keyword_record
class RunStep(Step):
    """A step on `x` and `(*batch, n)` counts, which treats each line along `axis` by itself.

    Its kernel takes `x` as `(examples, lines, entries, row)`, then the counts, and then `flags`.
    """

    axis: int
    # These three are as in `Runs`.
    size: int
    has_lead: bool = False
    counts_validated: bool = False

    # How many axes the runs take up in `x`, and in the result. Padded rows take up two.
    run_axes: ClassVar[tuple[int, int]] = (1, 1)

    @classmethod
    def over(cls, runs: Runs[A], axis: int, **fields: Any) -> Self:
        """Make the step for these runs. `fields` are those that the subclass adds."""
        lead, validated = runs.has_lead, runs.counts_validated
        return cls(axis=axis, size=runs.size, has_lead=lead, counts_validated=validated, **fields)

    def runs(self, counts: A) -> Runs[A]:
        return Runs(counts, self.size, self.counts_validated, self.has_lead)

    def partner(self, kind: type[_S], **fields: Any) -> _S:
        """Make a step of another kind, along the same runs."""
        return kind(axis=self.axis, size=self.size, has_lead=self.has_lead, **fields)

    def batched(self) -> Self:
        return replace(self, axis=self.axis + 1)

    def for_tangents(self) -> Self:
        """Stop trusting the counts: a derivative may be traced later, when they cannot be read."""
        return replace(self, counts_validated=False)

    @property
    def flags(self) -> Shape:
        """The kernel's static integers."""
        return (self.has_lead,)

    def fits_kernel(self, x: Any, counts: Any, *others: Any) -> bool:
        if self.does_arithmetic and not can_add(dtype_of(x)):
            return False
        return counts.shape[-1] > int(self.has_lead) and 0 not in x.shape and self.size != 0

    def run_natively(self, caller: Caller[A], x: A, counts: A, *_: Any) -> A:
        return self.call_kernel(caller, x, counts, caller.integers(counts))

    def call_kernel(self, caller: Caller[A], x: A, counts: A, *inputs: object) -> A:
        """Call the kernel. Its inputs are the rows of `x`, followed by `inputs`."""
        assert self.kernel is not None
        shape, (x_axes, result_axes) = self.result_shape(x, counts), self.run_axes
        rows = self.as_rows(x.shape, counts, x_axes)
        result_rows = rows[:2] + shape[self.axis : self.axis + result_axes] + rows[-1:]
        result = shape, self.result_dtype(x), result_rows
        return caller.call(self.kernel, (caller.data(x, rows), *inputs), (result,), self.flags)[0]

    def as_rows(self, shape: Shape, counts: Any, run_axes: int = 1) -> Shape:
        """Merge `shape` into the kernel's axes: examples, lines, the runs' axes, and a row."""
        if not self.axis:
            return 1, 1, *shape[:run_axes], prod(shape[run_axes:])
        batch_ndim, end = counts.ndim - 1, self.axis + run_axes
        examples, lines = prod(shape[:batch_ndim]), prod(shape[batch_ndim : self.axis])
        return examples, lines, *shape[self.axis : end], prod(shape[end:])


class PaddingStep(RunStep, LinearStep):
    """A step that copies entries, and fills the rest of its result with `padding`.

    `padding` is its last array.
    """


class ExpandStep(PaddingStep):
    """Repeat each entry by its count."""

    kernel = Kernel("expand", "expand_v2")

    def result_shape(self, x: Any, *_: Any) -> Shape:
        return resized(x.shape, self.axis, self.size)

    def transposed(self) -> "SumStep":
        return self.partner(SumStep)

    def run_natively(self, caller: Caller[A], x: A, counts: A, padding: A | None = None) -> A:
        examples, lines, length, row = rows = self.as_rows(x.shape, counts)
        inputs = (
            caller.data(x, rows),
            caller.data(counts, (examples, length + int(self.has_lead))),  # They may be uint8.
            caller.filled(padding, (examples, row), x.dtype),
        )
        result = self.result_shape(x), x.dtype, (examples, lines, self.size, row)
        return caller.call(self.kernel, inputs, (result,), self.flags)[0]

    def run_portably(self, steps: Steps[A], x: A, counts: A, padding: A | None = None) -> A:
        return steps.expand(self.runs(counts), x, self.axis, padding)


@keyword_record
class ReduceStep(RunStep, WideningStep):
    """Reduce each run to one entry."""

    does_arithmetic = True
    # The reduction, as `Steps.reduce` names it.
    how: ClassVar[str]

    def result_shape(self, x: Any, counts: Any) -> Shape:
        return resized(x.shape, self.axis, counts.shape[-1] - int(self.has_lead))

    def run_portably(self, steps: Steps[A], x: A, counts: A) -> A:
        reduced = steps.reduce(self.runs(counts), x, self.axis, self.how, self.dtype)
        return steps.cast(reduced, self.result_dtype(x))


class SumStep(ReduceStep, LinearStep):
    how, kernel = "sum", Kernel("sum_runs", "sum_runs_v3")

    def transposed(self) -> ExpandStep:
        return self.partner(ExpandStep)


class ExtremeStep(ReduceStep):
    """A maximum or a minimum. Its tangent is the mean tangent of the entries that tie for it."""

    linearity = Linearity.PIECEWISE


class MaxStep(ExtremeStep):
    how, kernel = "max", Kernel("max_runs", "max_runs_v3")


class MinStep(ExtremeStep):
    how, kernel = "min", Kernel("min_runs", "min_runs_v3")


REDUCTIONS: dict[str, type[ReduceStep]] = {kind.how: kind for kind in (SumStep, MaxStep, MinStep)}


@keyword_record
class PackStep(PaddingStep):
    """Lay padded rows of `width` entries end to end. The rows lie along `axis` and the next."""

    width: int

    kernel, run_axes = Kernel("pack", "pack_v2"), (2, 1)

    def result_shape(self, x: Any, *_: Any) -> Shape:
        return (*x.shape[: self.axis], self.size, *x.shape[self.axis + 2 :])

    def transposed(self) -> "UnpackStep":
        return self.partner(UnpackStep, width=self.width)

    def run_natively(self, caller: Caller[A], x: A, counts: A, padding: A | None = None) -> A:
        paddings = caller.filled(padding, (prod(counts.shape[:-1]),), x.dtype)
        return self.call_kernel(caller, x, counts, caller.integers(counts), paddings)

    def run_portably(self, steps: Steps[A], x: A, counts: A, padding: A | None = None) -> A:
        return steps.pack(self.runs(counts), x, padding)


@keyword_record
class UnpackStep(PaddingStep):
    """Give each run a padded row of `width` entries."""

    width: int

    kernel, run_axes = Kernel("unpack", "unpack_v2"), (1, 2)

    def result_shape(self, x: Any, counts: Any, *_: Any) -> Shape:
        runs = counts.shape[-1] - int(self.has_lead)
        return (*x.shape[: self.axis], runs, self.width, *x.shape[self.axis + 1 :])

    def fits_kernel(self, x: Any, counts: Any, *others: Any) -> bool:
        return self.width != 0 and super().fits_kernel(x, counts, *others)

    def transposed(self) -> PackStep:
        return self.partner(PackStep, width=self.width)

    @property
    def flags(self) -> Shape:
        """The kernel takes the runs' bounds in place of counts, so it needs no `has_lead`."""
        return ()

    def run_natively(self, caller: Caller[A], x: A, counts: A, padding: A | None = None) -> A:
        step = BoundsStep(index_dtype(self.size), self.size, self.has_lead)
        bounds, examples = step.run_natively(caller, counts), prod(counts.shape[:-1])
        table = caller.data(bounds, (examples, bounds.shape[-1]))
        paddings = caller.filled(padding, (examples,), x.dtype)
        return self.call_kernel(caller, x, counts, table, paddings)

    def run_portably(self, steps: Steps[A], x: A, counts: A, padding: A | None = None) -> A:
        return steps.unpack(self.runs(counts), x, self.width, padding)
