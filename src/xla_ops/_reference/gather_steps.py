"""The steps that sum gathered rows of a table, and their transposes."""

import abc
import math
from dataclasses import replace
from typing import Any, Self, TypeAlias, TypeVar

from xla_ops._core.dtypes import is_half
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of
from xla_ops._core.records import keyword_record
from xla_ops._core.shapes import merged, resized
from xla_ops._core.types import A, DType, Shape
from xla_ops._reference.entries import taken, used_entries, weighted
from xla_ops._reference.steps import Runs, Steps, WideningStep

_T = TypeVar("_T")
_S = TypeVar("_S", bound="IndexedStep")
# A step that computes a gradient, and the `first` and `second` arrays to give it.
Transpose: TypeAlias = tuple["GatherStep", _T, _T]


@keyword_record
class IndexedStep(WideningStep):
    """A step on runs of entries, each of which names a row of a table.

    Its arguments begin with an array of data, the counts, and `(*batch, m)` indices in int32 or
    int64. Only a table may be widened.
    """

    axis: int
    # The table's length along `axis`. It is at least 1.
    rows: int
    # These two are as in `Runs`.
    has_lead: bool = False
    counts_validated: bool = False

    does_arithmetic = True

    @classmethod
    def over(cls, runs: Runs[A], table: A, axis: int, dtype: DType, **fields: Any) -> Self:
        """Make the step that reduces these runs in `dtype`."""
        return cls(
            axis=axis,
            rows=table.shape[axis],
            has_lead=runs.has_lead,
            counts_validated=runs.counts_validated,
            dtype=None if dtype == table.dtype else dtype,
            **fields,
        )

    def runs(self, counts: A, indices: A) -> Runs[A]:
        return Runs(counts, indices.shape[-1], self.counts_validated, self.has_lead)

    def partner(self, kind: type[_S], **fields: Any) -> _S:
        """Make a step of another kind, for the same table and runs."""
        return kind(axis=self.axis, rows=self.rows, has_lead=self.has_lead, **fields)

    def for_joined_examples(self) -> Self:
        """Return the step for the runs of several examples, laid end to end."""
        return replace(self, has_lead=False)

    def batched(self) -> Self:
        return replace(self, axis=self.axis + 1)

    def for_tangents(self) -> Self:
        return replace(self, counts_validated=False)

    def fits_kernel(self, first: Any, counts: Any, *others: Any) -> bool:
        is_readable = _is_plain_float(first) if self.dtype is None else is_half(dtype_of(first))
        has_runs = counts.shape[-1] > int(self.has_lead)
        return has_runs and is_readable and super().fits_kernel(first, counts, *others)

    def shape_of_runs(self, like: Any, counts: Any) -> Shape:
        """Return the shape of an array that has one row for each run."""
        return resized(like.shape, self.axis, counts.shape[-1] - int(self.has_lead))

    def kernel_shapes(self, like: Any, counts: Any) -> tuple[Shape, Shape]:
        """Return the kernels' shapes for the table, and for one row for each run."""
        rows = merged(self.shape_of_runs(like, counts), counts.ndim - 1, self.axis, self.axis + 1)
        return resized(rows, 2, self.rows), rows


@keyword_record
class GatherStep(IndexedStep, abc.ABC):
    """One of three steps that relate a table, weights, and the weighted sums of gathered rows.

    Each step computes one of those arrays from the other two, `first` and `second`, and is linear
    in either. `second` is its last argument. An index outside the table is left out. The weights
    are `(*batch, m, *heads)`, and absent weights mean 1.
    """

    # The number of axes in the weights' `heads`. In the table, those axes follow `axis`.
    head_axes: int = 0
    # The indices are `0..rows - 1` in order, so nothing has to be gathered or scattered. JAX sets
    # this for a weighted sum without indices, which then shares the gathers' rules for `vmap`.
    is_in_order: bool = False

    @abc.abstractmethod
    def transposes(self, first: _T, second: _T, gradient: _T) -> tuple[Transpose[_T], ...]:
        """Say how to compute the gradient of `first`, and how to compute that of `second`."""

    @abc.abstractmethod
    def buffer_shapes(self, table: Shape, weights: Shape, sums: Shape) -> tuple[Shape, ...]:
        """Put these shapes in the step's order: first, second, result."""

    def partner(self, kind: type[_S], **fields: Any) -> _S:
        shared = {"head_axes": self.head_axes, "is_in_order": self.is_in_order}
        return super().partner(kind, **shared, **fields)

    def for_joined_examples(self) -> Self:
        return replace(self, has_lead=False, is_in_order=False)

    def indexed_rows(self, steps: Steps[A], table: A, indices: A) -> A:
        rows = table if self.is_in_order else taken(steps, table, indices, self.axis)
        return steps.cast(rows, self.result_dtype(table))

    def fits_kernel(self, first: Any, counts: Any, *others: Any) -> bool:
        return not self.is_in_order and super().fits_kernel(first, counts, *others)

    def run_natively(
        self, caller: Caller[A], first: A, counts: A, indices: A, second: A | None = None
    ) -> A:
        assert self.kernel is not None
        table, sums = self.kernel_shapes(first, counts)
        heads = math.prod(first.shape[self.axis + 1 :][: self.head_axes])
        examples, dtype = sums[0], self.result_dtype(first)
        first_shape, second_shape, result_shape = self.buffer_shapes(
            table, (examples, indices.shape[-1], heads), sums
        )
        inputs = (
            caller.data(first, first_shape),
            caller.filled(1, (), dtype) if second is None else caller.data(second, second_shape),
            caller.integers(counts),
            caller.integers(indices),
        )
        result = self.result_shape(first, counts, indices), dtype, result_shape
        return caller.call(self.kernel, inputs, [result], (self.has_lead,))[0]


class GatherSumStep(GatherStep):
    """From the table and the weights, compute each run's sum."""

    kernel = Kernel("gather_sum", "gather_sum_v3")

    def result_shape(self, table: Any, counts: Any, *_: Any) -> Shape:
        return self.shape_of_runs(table, counts)

    def buffer_shapes(self, table: Shape, weights: Shape, sums: Shape) -> tuple[Shape, ...]:
        return table, weights, sums

    def transposes(self, table: _T, weights: _T, gradient: _T) -> tuple[Transpose[_T], ...]:
        scatter, dot = self.partner(ScatterSumStep), self.partner(GatherDotStep, dtype=self.dtype)
        return (scatter, gradient, weights), (dot, table, gradient)

    def run_portably(
        self, steps: Steps[A], table: A, counts: A, indices: A, weights: A | None = None
    ) -> A:
        """As with `Steps.reduce`, the result may be wider than the table."""
        terms = self.terms(steps, table, counts, indices, weights)
        return steps.reduce(self.runs(counts, indices), terms, self.axis, "sum")

    def terms(
        self, steps: Steps[A], table: A, counts: A, indices: A, weights: A | None = None
    ) -> A:
        """Return each entry's weighted row. An unused entry gets zeros."""
        is_used = used_entries(steps, self.runs(counts, indices), indices, self.rows)
        rows = self.indexed_rows(steps, table, indices)
        return weighted(steps.xp, rows, weights, is_used, self.axis)


class ScatterSumStep(GatherStep):
    """From the sums and the weights, compute a table. A backend supplies the portable scatter."""

    kernel = Kernel("scatter_sum", "scatter_sum_v3")

    def result_shape(self, sums: Any, *_: Any) -> Shape:
        return resized(sums.shape, self.axis, self.rows)

    def buffer_shapes(self, table: Shape, weights: Shape, sums: Shape) -> tuple[Shape, ...]:
        return sums, weights, table

    def transposes(self, sums: _T, weights: _T, gradient: _T) -> tuple[Transpose[_T], ...]:
        gather, dot = self.partner(GatherSumStep), self.partner(GatherDotStep)
        return (gather, gradient, weights), (dot, gradient, sums)

    def terms(
        self, steps: Steps[A], sums: A, counts: A, indices: A, weights: A | None = None
    ) -> tuple[A, A]:
        """Return each entry's term, and the row to add it to. An unused entry gets row `rows`."""
        xp, runs = steps.xp, self.runs(counts, indices)
        is_used = used_entries(steps, runs, indices, self.rows)
        terms = weighted(xp, steps.expand(runs, sums, self.axis, None), weights, is_used, self.axis)
        return terms, xp.where(is_used, steps.clip(indices, 0, self.rows), self.rows)


class GatherDotStep(GatherStep):
    """From the table and the sums, compute a weight: each entry's row dotted with its run's sum."""

    kernel = Kernel("gather_dot", "gather_dot_v3")

    def result_shape(self, table: Any, counts: Any, indices: Any, *_: Any) -> Shape:
        return (*indices.shape, *table.shape[self.axis + 1 :][: self.head_axes])

    def buffer_shapes(self, table: Shape, weights: Shape, sums: Shape) -> tuple[Shape, ...]:
        return table, sums, weights

    def transposes(self, table: _T, sums: _T, gradient: _T) -> tuple[Transpose[_T], ...]:
        scatter, gather = (
            self.partner(ScatterSumStep),
            self.partner(GatherSumStep, dtype=self.dtype),
        )
        return (scatter, sums, gradient), (gather, table, gradient)

    def run_portably(self, steps: Steps[A], table: A, counts: A, indices: A, sums: A) -> A:
        xp, axis, runs = steps.xp, self.axis, self.runs(counts, indices)
        is_used = used_entries(steps, runs, indices, self.rows)
        rows, spread = (
            self.indexed_rows(steps, table, indices),
            steps.expand(runs, sums, axis, None),
        )
        first, second = (weighted(xp, each, None, is_used, axis) for each in (rows, spread))
        summed = (*range(indices.ndim - 1, axis), *range(axis + 1 + self.head_axes, table.ndim))
        return xp.sum(first * second, axis=summed, dtype=sums.dtype) if summed else first * second


def _is_plain_float(array: Any) -> bool:
    """Whether the array holds float32 or float64."""
    return dtype_of(array).kind == "f" and dtype_of(array).itemsize in (4, 8)
