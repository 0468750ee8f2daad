"""The steps for the maximum or minimum of gathered rows of floats, its place and derivatives.

Their indices must be valid within the runs.
"""

from typing import Any, ClassVar

from xla_ops._core.dtypes import INT32_MAX, is_half
from xla_ops._core.formula import Linearity
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of, kind_of
from xla_ops._core.records import keyword_record
from xla_ops._core.shapes import exceeds, resized
from xla_ops._core.types import A, Shape
from xla_ops._reference.entries import taken
from xla_ops._reference.gather_steps import IndexedStep
from xla_ops._reference.reshaping import along
from xla_ops._reference.row_steps import TakeTransposeStep
from xla_ops._reference.steps import NonlinearStep, PartlyLinearStep, Point, Runs, Step, Steps


class GatherExtremeStep(IndexedStep, NonlinearStep):
    """Take the table, the counts and the indices. Entries that tie share the gradient equally."""

    linearity = Linearity.PIECEWISE
    how: ClassVar[str]

    def result_shape(self, table: Any, counts: Any, *_: Any) -> Shape:
        return self.shape_of_runs(table, counts)

    def run_natively(self, caller: Caller[A], table: A, counts: A, indices: A) -> A:
        assert self.kernel is not None
        table_shape, rows = self.kernel_shapes(table, counts)
        inputs = caller.data(table, table_shape), caller.integers(counts), caller.integers(indices)
        result = self.result_shape(table, counts), self.result_dtype(table), rows
        return caller.call(self.kernel, inputs, [result], (self.has_lead,))[0]

    def run_portably(self, steps: Steps[A], table: A, counts: A, indices: A) -> A:
        runs, rows = self.runs(counts, indices), taken(steps, table, indices, self.axis)
        return steps.reduce(runs, rows, self.axis, self.how, self.result_dtype(table))

    def tangent(self, steps: Steps[A], at: Point[A], of_x: A | None, _: A | None) -> A:
        assert of_x is not None
        return self._through_ties(MeanOfTiesStep, steps, at, steps.cast(of_x, at.result.dtype))

    def gradient(self, steps: Steps[A], at: Point[A], gradient: A) -> A:
        return self._through_ties(ScatterToTiesStep, steps, at, gradient)

    def _through_ties(self, kind: type["TiesStep"], steps: Steps[A], at: Point[A], x: A) -> A:
        constants = steps.constant(at.x), steps.constant(at.result)
        return steps.apply(self.partner(kind), x, *at.integers, *constants)


class GatherMaxStep(GatherExtremeStep):
    how, kernel = "max", Kernel("gather_max", "gather_max_v1")


class GatherMinStep(GatherExtremeStep):
    how, kernel = "min", Kernel("gather_min", "gather_min_v1")


GATHERED_EXTREMES: dict[str, type[GatherExtremeStep]] = {"max": GatherMaxStep, "min": GatherMinStep}


@keyword_record
class GatherArgExtremeStep(IndexedStep):
    """Find the first extreme entry of each run, and give its value in the last array, `places`.

    The places are `(*batch, m)` integers in `dtype`, which ascend within each run.
    """

    is_largest: bool

    kernel = Kernel("gather_arg_extreme", "gather_arg_extreme_v1")

    def result_shape(self, table: Any, counts: Any, *_: Any) -> Shape:
        return self.shape_of_runs(table, counts)

    def fits_kernel(self, first: Any, counts: Any, *others: Any) -> bool:
        is_readable = dtype_of(first).kind == "f" or is_half(dtype_of(first))
        is_short = exceeds(INT32_MAX + 1, others[0].shape[-1])
        has_runs = counts.shape[-1] > int(self.has_lead)
        return (
            is_readable and is_short and has_runs and Step.fits_kernel(self, first, counts, *others)
        )

    def run_natively(self, caller: Caller[A], table: A, counts: A, indices: A, places: A) -> A:
        table_shape, rows = self.kernel_shapes(table, counts)
        inputs = caller.data(table, table_shape), *map(caller.integers, (counts, indices, places))
        result = self.result_shape(table, counts), self.dtype, rows
        return caller.call(self.kernel, inputs, [result], (self.has_lead, self.is_largest))[0]

    def run_portably(self, steps: Steps[A], table: A, counts: A, indices: A, places: A) -> A:
        rows, how = taken(steps, table, indices, self.axis), "max" if self.is_largest else "min"
        rows = steps.cast(rows, steps.xp.float32) if is_half(dtype_of(rows)) else rows
        return first_extremes(steps, self.runs(counts, indices), rows, self.axis, how, places)


def first_extremes(steps: Steps[A], runs: Runs[A], x: A, axis: int, how: str, places: A) -> A:
    """Return the least of the `places` at which each run has its "max" or "min"."""
    xp, extremes = steps.xp, steps.reduce(runs, x, axis, how)
    is_tie = _are_ties(steps, runs, x, extremes, axis)
    candidates = xp.where(is_tie, along(xp, places, axis, x.ndim), runs.size)
    return steps.reduce(runs, candidates, axis, "min")


def _are_ties(steps: Steps[A], runs: Runs[A], x: A, extremes: A, axis: int) -> A:
    """Mark the entries that equal their run's extreme. A NaN always does."""
    is_tie: A = x == steps.expand(runs, extremes, axis, None)
    return is_tie | steps.xp.isnan(x) if kind_of(x) == "floating" else is_tie


class TiesStep(IndexedStep, PartlyLinearStep):
    """Take `x`, the counts and the indices, and then a table and its gathered extremes."""

    def ties(self, steps: Steps[A], counts: A, indices: A, table: A, extremes: A) -> tuple[A, A]:
        """Return a mask of the entries that tie for their run's extreme, and each run's number."""
        xp, runs = steps.xp, self.runs(counts, indices)
        rows = steps.cast(taken(steps, table, indices, self.axis), extremes.dtype)
        is_tie = _are_ties(steps, runs, rows, extremes, self.axis)
        ties = steps.reduce(runs, xp.astype(is_tie, extremes.dtype), self.axis, "sum")
        return is_tie, steps.cast(xp.where(ties < 1, 1, ties), extremes.dtype)


class MeanOfTiesStep(TiesStep):
    """Average the rows of `x`, which is shaped like the table, at each run's tied entries."""

    def result_shape(self, x: Any, counts: Any, *_: Any) -> Shape:
        return self.shape_of_runs(x, counts)

    def transposed(self) -> "ScatterToTiesStep":
        return self.partner(ScatterToTiesStep)

    def run_portably(self, steps: Steps[A], x: A, counts: A, indices: A, *point: A) -> A:
        is_tie, ties = self.ties(steps, counts, indices, *point)
        terms = steps.xp.where(is_tie, taken(steps, x, indices, self.axis), 0)
        sums = steps.reduce(self.runs(counts, indices), terms, self.axis, "sum")
        return steps.cast(sums, x.dtype) / ties


class ScatterToTiesStep(TiesStep):
    kernel = Kernel("scatter_to_ties", "scatter_to_ties_v1")

    def result_shape(self, x: Any, *_: Any) -> Shape:
        return resized(x.shape, self.axis, self.rows)

    def transposed(self) -> MeanOfTiesStep:
        return self.partner(MeanOfTiesStep)

    def run_natively(
        self, caller: Caller[A], x: A, counts: A, indices: A, table: A, extremes: A
    ) -> A:
        table_shape, rows = self.kernel_shapes(table, counts)
        integers = caller.integers(counts), caller.integers(indices)
        point = caller.data(table, table_shape), caller.data(extremes, rows)
        inputs, result = (caller.data(x, rows), *integers, *point), (self.result_shape(x), x.dtype)
        return caller.call(self.kernel, inputs, [(*result, table_shape)], (self.has_lead,))[0]

    def run_portably(self, steps: Steps[A], x: A, counts: A, indices: A, *point: A) -> A:
        is_tie, ties = self.ties(steps, counts, indices, *point)
        shares = steps.expand(self.runs(counts, indices), x / ties, self.axis, None)
        terms, rows = steps.xp.where(is_tie, shares, 0), steps.clip(indices, 0, self.rows - 1)
        return steps.apply(TakeTransposeStep(self.axis, self.rows), terms, rows)
