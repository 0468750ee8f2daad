"""`HostSteps`, which run each step's C++ kernel, at every size, wherever it takes the arrays."""

import functools
from typing import Any

from xla_ops._backends.host.caller import HostCaller
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, dtype_kind, identity, is_half
from xla_ops._core.libraries import dtype_of
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A, DType
from xla_ops._reference.entries import own_indices, readable_as
from xla_ops._reference.equal_steps import RepeatEachStep
from xla_ops._reference.gather_steps import GatherSumStep
from xla_ops._reference.index_steps import (
    BoundsStep,
    CountsBetweenStep,
    GroupStep,
    IdPositionsStep,
    IdsStep,
    PositionsStep,
    TotalStep,
)
from xla_ops._reference.layout import run_lengths
from xla_ops._reference.moving import MoveStep
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.reshaping import along, sliced
from xla_ops._reference.run_steps import REDUCTIONS, ExpandStep, PackStep, UnpackStep
from xla_ops._reference.steps import Runs, Step


class HostSteps(PortableSteps[A]):
    """Steps that call the kernels. The library's own steps, next in the MRO, do everything else.

    Counts stay in int32 if they come so, and those of a repeat may even be uint8.
    """

    fills_empty_runs = True
    caller: HostCaller[A]

    def can_call(self, step: Step, x: A, *operands: Any) -> bool:
        """Whether the step has a kernel that takes these arrays."""
        is_plain = step.kernel is not None and _has_plain_bytes(dtype_of(x))
        return is_plain and step.fits_kernel(x, *operands)

    def call(self, step: Step, x: A, *operands: Any) -> A:
        """Run the step's kernel. PyTorch overrides this to record the derivatives."""
        result: A = self.caller.run(step, x, *operands)
        return result

    def would_copy(self, x: A) -> bool:
        """Whether `x` would have to be copied for a kernel to read it."""
        return self.caller.strides(x) is not None

    def apply(self, step: Step, x: A, *operands: Any) -> A:
        if not self.can_call(step, x, *operands) or (
            step.keeps_memory_order and self.caller.memory_order(x, operands[0].ndim) is None
        ):
            return super().apply(step, x, *operands)
        if isinstance(step, MoveStep):
            operands = step.reduced(self.modulo, *operands)
        return self.call(step, x, *operands)

    def runs(self, plan: plans.Ragged, integers: A) -> Runs[A]:
        xp, dtype = self.xp, integers.dtype
        is_read_as_is = dtype == xp.int64 or (
            not exceeds(plan.size, INT32_MAX)
            and (dtype == xp.int32 or (dtype == xp.uint8 and type(plan) is plans.RaggedRepeat))
        )
        if is_read_as_is and not plan.from_offsets:
            return Runs(integers, plan.size, plan.counts_validated)
        step = CountsBetweenStep(dtype, plan.size, plan.is_unchecked)
        if is_read_as_is and self.can_call(step, integers):
            return Runs(self.call(step, integers), plan.size, has_lead=True)
        return super().runs(plan, integers)

    def bounds(self, runs: Runs[A]) -> A:
        step = BoundsStep(self.xp.int64, runs.size, runs.has_lead)
        if self.can_call(step, runs.counts):
            return self.call(step, runs.counts)
        return super().bounds(self._in_int64(runs))

    def total(self, runs: Runs[A]) -> A:
        step = TotalStep(self.xp.int64, runs.size, runs.has_lead)
        if self.can_call(step, runs.counts):
            return self.call(step, runs.counts)
        return super().total(self._in_int64(runs))

    def ids(self, runs: Runs[A], padding: A) -> A:
        step = IdsStep(padding.dtype, runs.size, runs.has_lead)
        if not self.can_call(step, runs.counts):
            return super().ids(self._in_int64(runs), padding)
        batch = runs.counts.shape[:-1]
        return self.call(
            step, runs.counts, self.xp.broadcast_to(padding, batch) if batch else padding
        )

    def positions(self, runs: Runs[A], ids: A) -> A:
        dtype = self.xp.int64 if exceeds(runs.size, INT32_MAX) else ids.dtype
        step = PositionsStep(dtype, runs.size, runs.has_lead)
        if self.can_call(step, runs.counts):
            return self.call(step, runs.counts)
        return super().positions(self._in_int64(runs), ids)

    def id_positions(self, ids: A, dtype: DType) -> A:
        step = IdPositionsStep(dtype)
        return (
            self.call(step, ids) if self.can_call(step, ids) else super().id_positions(ids, dtype)
        )

    def group(self, ids: A, segments: int, dtype: DType) -> tuple[A, A]:
        step = GroupStep(dtype, segments)
        if not self.can_call(step, ids):
            return super().group(ids, segments, dtype)
        results: Any = self.call(step, ids)
        return results[0], results[1]

    def expand(self, runs: Runs[A], x: A, axis: int, padding: A | None) -> A:
        step = ExpandStep(axis=axis, size=runs.size, has_lead=runs.has_lead)
        if self.can_call(step, x, runs.counts, padding):
            return self.call(step, x, runs.counts, padding)
        return super().expand(self._in_int64(runs), x, axis, padding)

    def repeat_each(self, x: A, copies: int, axis: int) -> A:
        step = RepeatEachStep(axis, copies)
        return (
            self.call(step, x) if self.can_call(step, x) else super().repeat_each(x, copies, axis)
        )

    def reduce(self, runs: Runs[A], x: A, axis: int, how: str, dtype: DType = None) -> A:
        if self.would_copy(x):
            runs, x = self._without_padding(runs, x, axis)
        if dtype is not None:
            x, dtype = readable_as(self, x, dtype)
        step = REDUCTIONS[how](axis=axis, size=runs.size, has_lead=runs.has_lead, dtype=dtype)
        if self.can_call(step, x, runs.counts):
            return self.call(step, x, runs.counts)
        xp, runs = self.xp, self._in_int64(runs)
        reduced = super().reduce(runs, x, axis, how, dtype)
        has_entries = along(xp, run_lengths(self, runs) > 0, axis, x.ndim)
        nothing = xp.asarray(
            identity(how, dtype_of(reduced)).item(), dtype=reduced.dtype, device="cpu"
        )
        return xp.where(has_entries, reduced, nothing)

    def weighted_sum(self, runs: Runs[A], x: A, weights: A, axis: int) -> A:
        """Gather the rows in their own order, since that kernel stores no products."""
        counts = runs.counts
        step = GatherSumStep.over(
            runs, x, axis, weights.dtype, head_axes=weights.ndim - counts.ndim
        )
        if not self.can_call(step, x, counts):
            return super().weighted_sum(runs, x, weights, axis)
        return self.call(step, x, counts, own_indices(self, runs, x), weights)

    def gathers_in_place(self, table: A, dtype: DType) -> bool:
        return (is_half(dtype_of(table)) or table.dtype == dtype) and not self.would_copy(table)

    def pack(self, runs: Runs[A], x: A, padding: A | None) -> A:
        step = PackStep(axis=0, size=runs.size, has_lead=runs.has_lead, width=x.shape[1])
        if self.can_call(step, x, runs.counts, padding):
            return self.call(step, x, runs.counts, padding)
        return super().pack(self._in_int64(runs), x, padding)

    def unpack(self, runs: Runs[A], x: A, width: int, padding: A | None) -> A:
        if self.would_copy(x):
            runs, x = self._without_padding(runs, x, 0)
        step = UnpackStep(axis=0, size=runs.size, has_lead=runs.has_lead, width=width)
        if self.can_call(step, x, runs.counts, padding):
            return self.call(step, x, runs.counts, padding)
        return super().unpack(self._in_int64(runs), x, width, padding)

    def _without_padding(self, runs: Runs[A], x: A, axis: int) -> tuple[Runs[A], A]:
        """Cut `x` down to its runs, so that making it dense copies nothing else."""
        if runs.counts.ndim > 1:
            return runs, x
        bounds: Any = self.bounds(runs)
        start, end = int(bounds[0]), int(bounds[-1])
        return Runs(bounds[1:] - bounds[:-1], end - start), sliced(x, axis, start, end)

    def _in_int64(self, runs: Runs[A]) -> Runs[A]:
        """Widen the counts for the portable steps."""
        counts = self.cast(runs.counts, self.xp.int64)
        return Runs(counts, runs.size, runs.counts_validated, runs.has_lead)


@functools.cache
def _has_plain_bytes(dtype: DType) -> bool:
    return dtype_kind(dtype) != "other" and dtype.itemsize <= 16
