"""The steps that compute integers from counts, offsets or ids, along their last axis.

A formula reaches each step through the method of `Steps` with the same name, which says what the
step does. `CountsBetweenStep` is the exception, and is part of `Steps.runs`.
"""

import math
from typing import Any

from xla_ops._core.formula import Linearity
from xla_ops._core.kernels import Caller, Kernel, Output
from xla_ops._core.records import record
from xla_ops._core.types import A, DType, Shape
from xla_ops._reference.steps import Runs, Step


@record
class IndexStep(Step):
    """A step from `(*batch, n)` integers to `(*batch, m)` integers in `dtype`."""

    dtype: DType

    linearity = Linearity.LINEAR

    def result_dtype(self, _: Any) -> DType:
        return self.dtype

    @property
    def flags(self) -> Shape:
        """The kernel's static integers."""
        return ()

    def run_natively(self, caller: Caller[A], integers: A, *_: Any) -> Any:
        assert self.kernel is not None
        result = self.output(self.result_shape(integers))
        return caller.call(self.kernel, [caller.integers(integers)], [result], self.flags)[0]

    def output(self, shape: Shape) -> Output:
        """Describe a result that the kernel writes with one row for each example."""
        return shape, self.dtype, (math.prod(shape[:-1]), shape[-1])


@record
class CountStep(IndexStep):
    """A step on the counts of runs. Its fields are as in `Runs`."""

    size: int
    has_lead: bool

    def runs(self, counts: A) -> Runs[A]:
        return Runs(counts, self.size, has_lead=self.has_lead)

    def fits_kernel(self, counts: Any, *_: Any) -> bool:
        return self.size > 0 and counts.shape[-1] > int(self.has_lead) and 0 not in counts.shape


class BoundsStep(CountStep):
    kernel = Kernel("bounds", "bounds_v2")

    def result_shape(self, counts: Any) -> Shape:
        return (*counts.shape[:-1], counts.shape[-1] - int(self.has_lead) + 1)

    @property
    def flags(self) -> Shape:
        return self.has_lead, self.size


class TotalStep(CountStep):
    kernel = Kernel("total", "total_v2")

    def result_shape(self, counts: Any) -> Shape:
        return (*counts.shape[:-1], 1)

    @property
    def flags(self) -> Shape:
        return (self.size,)

    def output(self, shape: Shape) -> Output:
        return shape, self.dtype, (math.prod(shape),)


class PositionsStep(CountStep):
    kernel = Kernel("positions", "positions_v2")

    def result_shape(self, counts: Any) -> Shape:
        return (*counts.shape[:-1], self.size)

    @property
    def flags(self) -> Shape:
        return (self.has_lead,)


class IdsStep(CountStep):
    """A step whose second array is the padding, with the batch's shape and the result's dtype."""

    kernel = Kernel("ids", "ids_v2")

    def result_shape(self, counts: Any, *_: Any) -> Shape:
        return (*counts.shape[:-1], self.size)

    def run_natively(self, caller: Caller[A], counts: A, padding: A) -> A:
        result = self.output(self.result_shape(counts))
        inputs = caller.integers(counts), caller.data(padding, (math.prod(counts.shape[:-1]),))
        return caller.call(self.kernel, inputs, [result], (self.has_lead,))[0]


@record
class CountsBetweenStep(IndexStep):
    """Turn offsets into counts with a lead, after clipping them to `size`."""

    size: int
    # Offsets that may decrease are replaced by their running maximum. The kernel always does that.
    may_decrease: bool

    kernel = Kernel("counts_between", "counts_between_v1")

    @property
    def flags(self) -> Shape:
        return (self.size,)

    def fits_kernel(self, offsets: Any) -> bool:
        return self.size > 0 and super().fits_kernel(offsets)


class IdPositionsStep(IndexStep):
    kernel = Kernel("id_positions", "id_positions_v2")


@record
class GroupStep(IndexStep):
    """A step with two results: the order, which has the shape of the ids, and the counts."""

    segments: int

    kernel, result_count = Kernel("group", "group_v2"), 2

    def counts_shape(self, ids: Any) -> Shape:
        return (*ids.shape[:-1], self.segments)

    def fits_kernel(self, ids: Any) -> bool:
        return self.segments > 0 and super().fits_kernel(ids)

    def run_natively(self, caller: Caller[A], ids: A) -> list[A]:
        results = self.output(ids.shape), self.output(self.counts_shape(ids))
        return caller.call(self.kernel, [caller.integers(ids)], results)
