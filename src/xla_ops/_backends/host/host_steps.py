"""`HostSteps`, which choose between a step's C++ kernel and the library's own functions."""

import abc
import math
from typing import Any

import numpy as np

from xla_ops._backends.host.caller import KEEP_MEMORY_ORDER, HostCaller
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, dtype_kind, identity, index_dtype
from xla_ops._core.formula import Job
from xla_ops._core.libraries import dtype_of
from xla_ops._core.shapes import resized
from xla_ops._core.types import A, DType, Shape
from xla_ops._native import calling
from xla_ops._reference.flipping import FlipWhereStep
from xla_ops._reference.index_steps import (
    BoundsStep,
    GroupStep,
    IdPositionsStep,
    IdsStep,
    PositionsStep,
    TotalStep,
)
from xla_ops._reference.layout import run_lengths
from xla_ops._reference.moving import MoveStep
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.reshaping import along
from xla_ops._reference.run_steps import REDUCTIONS, ExpandStep, PackStep, UnpackStep
from xla_ops._reference.steps import Runs, Step

# A native call takes some tens of microseconds to set up, so it needs this many elements to pay.
SMALLEST_NATIVE = 2**15
# The array library has one function that repeats by validated counts, and one for their prefix
# sums. Those take a few nanoseconds for each row, so a kernel needs this many times as many rows to
# win.
_ONE_CALL_FACTOR = 4
# With equal counts, or a few counts that many lines share, the library mispredicts no branch and
# takes under a nanosecond for a row.
_UNIFORM_FACTOR = 32
# On fewer and wider rows, the kernel and the library copy at the same speed. If the kernel has
# another advantage (`gains_on_wide_rows`), it needs this many times as many elements to win.
_WIDE_FACTOR = 2**6
# If the library flips with vector instructions, a kernel only saves the pass that selects examples.
_FLIP_FACTOR = 2**4


def may_be_native(job: Job, shape: Shape) -> bool:
    """Whether a kernel might be faster, if `x` has `shape`. Known rolls and shifts use none."""
    plan, elements = job.plan, math.prod(shape)
    if job.shape:
        elements = max(elements, math.prod(job.shape))
    if isinstance(plan, plans.Reduce):  # Indices may name each row many times.
        elements = max(elements, math.prod(resized(shape, plan.axis, plan.size)))
    elif isinstance(plan, plans.UniformRepeat):  # As in `repeat_each`, the number of rows decides.
        elements = math.prod((job.shape or ())[: plan.axis + 1]) // _UNIFORM_FACTOR
    if elements < SMALLEST_NATIVE:
        return False
    if isinstance(plan, plans.Roll):
        return len(plan.shifts) < len(plan.axes) and calling.is_available()
    return not (isinstance(plan, plans.Shift) and plan.distances) and calling.is_available()


class HostSteps(PortableSteps[A], abc.ABC):
    """Steps that call the kernels. The library's own steps, next in the MRO, do everything else."""

    fills_empty_runs = True
    caller: HostCaller[A]

    @abc.abstractmethod
    def gains_on_wide_rows(self, x: A) -> bool: ...

    def gains_on_small_flips(self, x: A) -> bool:
        return True

    def can_call(self, step: Step, x: A, *operands: Any) -> bool:
        """Whether the step has a kernel that takes these arrays."""
        dtype = dtype_of(x)
        has_plain_bytes = dtype_kind(dtype) != "other" and dtype.itemsize <= 16
        return has_plain_bytes and step.kernel is not None and step.fits_kernel(x, *operands)

    def call(self, step: Step, x: A, *operands: Any) -> A:
        """Run the step's kernel. PyTorch overrides this to record the derivatives."""
        result: A = self.caller.run(step, x, *operands)
        return result

    def apply(self, step: Step, x: A, *operands: Any) -> A:
        if not self.can_call(step, x, *operands) or self._library_moves_as_fast(step, x, *operands):
            return super().apply(step, x, *operands)
        if isinstance(step, MoveStep):
            operands = step.reduced(self.modulo, *operands)
        return self.call(step, x, *operands)

    def _library_moves_as_fast(self, step: Step, x: A, *operands: Any) -> bool:
        gains_little = isinstance(step, FlipWhereStep) and not self.gains_on_small_flips(x)
        if gains_little and math.prod(x.shape) < _FLIP_FACTOR * SMALLEST_NATIVE:
            return True
        keeps_order = isinstance(step, KEEP_MEMORY_ORDER)
        return keeps_order and self.caller.memory_order(x, operands[0].ndim) is None

    def bounds(self, runs: Runs[A]) -> A:
        step = BoundsStep(self.xp.int64, runs.size, runs.has_lead)
        if step.fits_kernel(runs.counts) and _pays(runs, math.prod(runs.counts.shape)):
            return self.call(step, runs.counts)
        return super().bounds(runs)

    def total(self, runs: Runs[A]) -> A:
        step = TotalStep(self.xp.int64, runs.size, runs.has_lead)
        if step.fits_kernel(runs.counts) and _pays(runs, math.prod(runs.counts.shape)):
            return self.call(step, runs.counts)
        return super().total(runs)

    def ids(self, runs: Runs[A], padding: A) -> A:
        step = IdsStep(padding.dtype, runs.size, runs.has_lead)
        if step.fits_kernel(runs.counts) and _pays(runs, runs.size):
            paddings = self.xp.broadcast_to(padding, runs.counts.shape[:-1])
            return self.call(step, runs.counts, paddings)
        return super().ids(runs, padding)

    def positions(self, runs: Runs[A], ids: A) -> A:
        dtype = ids.dtype if runs.size <= INT32_MAX else self.xp.int64
        step = PositionsStep(dtype, runs.size, runs.has_lead)
        if step.fits_kernel(runs.counts):
            return self.call(step, runs.counts)
        return super().positions(runs, ids)

    def id_positions(self, ids: A, dtype: DType) -> A:
        return self.call(IdPositionsStep(dtype), ids)

    def group(self, ids: A, segments: int, dtype: DType) -> tuple[A, A]:
        step = GroupStep(dtype, segments)
        if not step.fits_kernel(ids):
            return super().group(ids, segments, dtype)
        order, counts = self.caller.run(step, ids)
        return order, counts

    def expand(self, runs: Runs[A], x: A, axis: int, padding: A | None) -> A:
        step = ExpandStep.over(runs, axis)
        pays = not _is_one_call(runs) or self._beats_repeat(x, axis, runs.size)
        if pays and self.can_call(step, x, runs.counts, padding):
            return self.call(step, x, runs.counts, padding)
        return super().expand(runs, x, axis, padding)

    def repeat_each(self, x: A, copies: int, axis: int) -> A:
        size = copies * x.shape[axis]
        if (
            copies > 1
            and size
            and math.prod(x.shape[:axis]) * size >= _UNIFORM_FACTOR * SMALLEST_NATIVE
        ):
            step = ExpandStep(axis=axis, size=size)
            counts = np.full(x.shape[axis], copies, index_dtype(copies))
            if self.can_call(step, x, counts):
                return self.call(step, x, counts)
        return super().repeat_each(x, copies, axis)

    def _beats_repeat(self, x: A, axis: int, size: int) -> bool:
        lines = math.prod(x.shape[:axis])
        rows, factor = lines * size, _UNIFORM_FACTOR if lines > x.shape[axis] else _ONE_CALL_FACTOR
        if rows >= factor * SMALLEST_NATIVE:
            return True
        is_large = rows * math.prod(x.shape[axis + 1 :]) >= _WIDE_FACTOR * SMALLEST_NATIVE
        return is_large and self.gains_on_wide_rows(x)

    def reduce(self, runs: Runs[A], x: A, axis: int, how: str) -> A:
        xp, step = self.xp, REDUCTIONS[how].over(runs, axis)
        if self.can_call(step, x, runs.counts):
            return self.call(step, x, runs.counts)
        reduced = super().reduce(runs, x, axis, how)
        has_entries = along(xp, run_lengths(self, runs) > 0, axis, x.ndim)
        nothing = xp.asarray(identity(how, dtype_of(x)).item(), dtype=reduced.dtype, device="cpu")
        return xp.where(has_entries, reduced, nothing)

    def pack(self, runs: Runs[A], x: A, padding: A | None) -> A:
        step = PackStep.over(runs, 0, width=x.shape[1])
        if self.can_call(step, x, runs.counts, padding):
            return self.call(step, x, runs.counts, padding)
        return super().pack(runs, x, padding)

    def unpack(self, runs: Runs[A], x: A, width: int, padding: A | None) -> A:
        step = UnpackStep.over(runs, 0, width=width)
        if self.can_call(step, x, runs.counts, padding):
            return self.call(step, x, runs.counts, padding)
        return super().unpack(runs, x, width, padding)


def _is_one_call(runs: Runs[A]) -> bool:
    """Whether the library can repeat by these counts, or sum them, with one function of its own."""
    return runs.counts_validated and runs.counts.ndim == 1


def _pays(runs: Runs[A], rows: int) -> bool:
    return not _is_one_call(runs) or rows >= _ONE_CALL_FACTOR * SMALLEST_NATIVE
