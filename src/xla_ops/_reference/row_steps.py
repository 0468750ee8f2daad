"""The steps that map a table to one of its rows for each index, and back."""

from dataclasses import replace
from typing import Any, Self

from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of
from xla_ops._core.records import record
from xla_ops._core.shapes import is_empty, merged, resized
from xla_ops._core.types import A, Shape
from xla_ops._reference.entries import is_inside
from xla_ops._reference.reshaping import along, device_of, padded
from xla_ops._reference.steps import LinearStep, Runs, Steps, WideningStep


@record
class RowStep(LinearStep):
    """The table has `rows` rows along `axis`. The indices are `(*batch, m)`, in int32 or int64."""

    axis: int
    rows: int

    def batched(self) -> Self:
        return replace(self, axis=self.axis + 1)


class TakeStep(RowStep):
    """A form of `Steps.take`, which exists to have an accurate transpose."""

    def result_shape(self, table: Any, indices: Any) -> Shape:
        return resized(table.shape, self.axis, indices.shape[-1])

    def transposed(self) -> LinearStep:
        return TakeTransposeStep(self.axis, self.rows)

    def run_portably(self, steps: Steps[A], table: A, indices: A) -> A:
        return steps.take(table, indices, self.axis)


class SpreadByIdStep(TakeStep):
    """Give each entry the row that its id names. An id outside the table gets zeros."""

    def transposed(self) -> LinearStep:
        return SumByIdStep(self.axis, self.rows)

    def run_portably(self, steps: Steps[A], table: A, ids: A) -> A:
        with_zeros = padded(steps.xp, table, self.axis, self.rows + 1, None)
        return steps.take(with_zeros, rows_or_spare(steps, ids, self.rows), self.axis)


@record
class TakeTransposeStep(RowStep, WideningStep):
    """Add each term to its row."""

    kernel, does_arithmetic = Kernel("scatter_each", "scatter_each_v2"), True

    def result_shape(self, terms: Any, *_: Any) -> Shape:
        return resized(terms.shape, self.axis, self.rows)

    def transposed(self) -> LinearStep:
        return TakeStep(self.axis, self.rows)

    def fits_kernel(self, terms: Any, indices: Any) -> bool:
        is_wide = self.dtype is not None or dtype_of(terms).itemsize >= 4
        return is_wide and super().fits_kernel(terms, indices)

    def run_natively(self, caller: Caller[A], terms: A, indices: A) -> A:
        rows = merged(terms.shape, indices.ndim - 1, self.axis, self.axis + 1)
        result = self.result_shape(terms), self.result_dtype(terms), resized(rows, 2, self.rows)
        inputs = caller.data(terms, rows), caller.integers(indices)
        return caller.call(self.kernel, inputs, [result])[0]

    def run_portably(self, steps: Steps[A], terms: A, indices: A) -> A:
        """Sort the terms, since the array API has no scatter. JAX and PyTorch use their own."""
        xp, dtype = steps.xp, self.result_dtype(terms)
        if is_empty((*terms.shape, self.rows)):
            return xp.zeros(self.result_shape(terms), dtype=dtype, device=device_of(xp, terms))
        order, counts = steps.group(indices, self.rows, xp.int64)
        runs, ordered = Runs(counts, order.shape[-1]), steps.take(terms, order, self.axis)
        sums = steps.reduce(runs, ordered, self.axis, "sum", dtype)
        return xp.where(along(xp, counts > 0, self.axis, terms.ndim), sums, 0)


class SumByIdStep(TakeTransposeStep):
    """The same, where an id outside the table leaves its term out."""

    def transposed(self) -> LinearStep:
        return SpreadByIdStep(self.axis, self.rows)


def rows_or_spare(steps: Steps[A], ids: A, rows: int) -> A:
    """Replace each id outside `0..rows - 1` by `rows`."""
    return steps.xp.where(is_inside(steps, ids, rows), steps.clip(ids, 0, rows), rows)
