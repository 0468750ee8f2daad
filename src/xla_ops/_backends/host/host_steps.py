"""The steps that choose between a C++ kernel and the library's own functions."""

import abc
import math

import numpy as np

from xla_ops._backends.host.caller import Kernels
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, dtype_kind, identity, index_dtype
from xla_ops._core.formula import Job
from xla_ops._core.libraries import dtype_of, to_host
from xla_ops._core.plans import GatherStep, RunStep
from xla_ops._core.shapes import is_empty, resized
from xla_ops._core.types import A, DType, HostArray, Shape
from xla_ops._native import calling
from xla_ops._reference.layout import run_lengths
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.reshaping import along
from xla_ops._reference.steps import Runs

# A native call takes some tens of microseconds to set up, which pays from this many elements on.
SMALLEST_NATIVE = 2**15
# The library has one function for a repeat by validated counts, and one for their prefix sums.
# Those take a few nanoseconds for each row, so a kernel needs this many times as many rows to win.
_ONE_CALL_FACTOR = 4
# With equal counts, or a few that many lines share, the library mispredicts no branch and takes
# under a nanosecond for a row.
_UNIFORM_FACTOR = 32
# On fewer and wider rows both copy at the same speed. `gains_on_wide_rows` may name another gain,
# which pays from this many times as many elements on.
_WIDE_FACTOR = 2**6
# Where the library flips with vectors, a kernel only saves the pass that selects the examples.
_FLIP_FACTOR = 2**4


def may_be_native(job: Job, shape: Shape) -> bool:
    """For a first array of `shape`. The library is as fast at known rolls and shifts."""
    plan, elements = job.plan, max(math.prod(shape), math.prod(job.shape or ()))
    if isinstance(plan, plans.Reduce):  # Indices may name each row many times.
        elements = max(elements, math.prod(resized(shape, plan.axis, plan.size)))
    elif isinstance(plan, plans.UniformRepeat):  # As in `repeat_each`, its rows count.
        elements = math.prod((job.shape or ())[: plan.axis + 1]) // _UNIFORM_FACTOR
    if elements < SMALLEST_NATIVE:
        return False
    if isinstance(plan, plans.Roll):
        return len(plan.shifts) < len(plan.axes) and calling.is_available()
    return not (isinstance(plan, plans.Shift) and plan.distances) and calling.is_available()


class HostSteps(PortableSteps[A], abc.ABC):
    """Mixed in before a library's own steps, which take whatever the kernels cannot."""

    fills_empty_runs = True
    kernels: Kernels[A]

    @abc.abstractmethod
    def gains_on_wide_rows(self, x: A) -> bool: ...

    def gains_on_small_flips(self, x: A) -> bool:
        return True

    def can_copy(self, x: A, value: A | None = None) -> bool:
        """Whether a kernel can move the items of `x`, and fill in `value`."""
        dtype = dtype_of(x)
        return dtype_kind(dtype) != "other" and dtype.itemsize <= 16 and not is_empty(x.shape)

    def apply(self, plan: RunStep | plans.Along, x: A, value: A | None, *integers: HostArray) -> A:
        return self.kernels.run(plan, x, value, *integers)

    def apply_gather(self, plan: GatherStep, x: A, weights: A | None, *integers: HostArray) -> A:
        return self.kernels.gather_step(plan, x, weights, *integers)

    def bounds(self, runs: Runs[A]) -> A:
        if not _pays(runs, math.prod(runs.counts.shape)):
            return super().bounds(runs)
        counts, integers = to_host(runs.counts), (runs.has_lead, runs.size)
        return self.kernels.from_counts("bounds", counts, runs.length + 1, self.xp.int64, *integers)

    def total(self, runs: Runs[A]) -> A:
        if not _pays(runs, math.prod(runs.counts.shape)):
            return super().total(runs)
        return self.kernels.from_counts("total", to_host(runs.counts), 1, self.xp.int64, runs.size)

    def ids(self, runs: Runs[A], padding: A) -> A:
        if not _pays(runs, runs.size):
            return super().ids(runs, padding)
        return self.kernels.ids(to_host(runs.counts), runs.size, runs.has_lead, padding)

    def positions(self, runs: Runs[A], ids: A) -> A:
        if not _fits(runs):
            return super().positions(runs, ids)
        dtype = ids.dtype if runs.size <= INT32_MAX else self.xp.int64
        return self.kernels.from_counts(
            "positions", to_host(runs.counts), runs.size, dtype, runs.has_lead
        )

    def id_positions(self, ids: A, dtype: DType) -> A:
        return self.kernels.id_positions(to_host(ids), dtype)

    def group(self, ids: A, segments: int, dtype: DType) -> tuple[A, A]:
        if is_empty((*ids.shape, segments)):
            return super().group(ids, segments, dtype)
        return self.kernels.group(to_host(ids), segments, dtype)

    def expand(self, runs: Runs[A], x: A, axis: int, padding: A | None) -> A:
        pays = _fits(runs) and (not _is_one_call(runs) or self._beats_repeat(x, axis, runs.size))
        if not (pays and self.can_copy(x, padding)):
            return super().expand(runs, x, axis, padding)
        return self.apply(runs.step("expand", axis), x, padding, to_host(runs.counts))

    def repeat_each(self, x: A, copies: int, axis: int) -> A:
        size = copies * x.shape[axis]
        pays = math.prod(x.shape[:axis]) * size >= _UNIFORM_FACTOR * SMALLEST_NATIVE
        if not (copies > 1 and pays and self.can_copy(x)):
            return super().repeat_each(x, copies, axis)
        counts = np.full(x.shape[axis], copies, index_dtype(copies))
        return self.apply(RunStep("expand", axis, size), x, None, counts)

    def _beats_repeat(self, x: A, axis: int, size: int) -> bool:
        lines = math.prod(x.shape[:axis])
        rows, factor = lines * size, _UNIFORM_FACTOR if lines > x.shape[axis] else _ONE_CALL_FACTOR
        if rows >= factor * SMALLEST_NATIVE:
            return True
        is_large = rows * math.prod(x.shape[axis + 1 :]) >= _WIDE_FACTOR * SMALLEST_NATIVE
        return is_large and self.gains_on_wide_rows(x)

    def reduce(self, runs: Runs[A], x: A, axis: int, how: str) -> A:
        xp, dtype = self.xp, dtype_of(x)
        if not self._can_add(runs, x):
            reduced = super().reduce(runs, x, axis, how)
            has_entries = along(xp, run_lengths(self, runs) > 0, axis, x.ndim)
            nothing = xp.asarray(identity(how, dtype).item(), dtype=reduced.dtype, device="cpu")
            return xp.where(has_entries, reduced, nothing)
        return self.apply(runs.step(how, axis), x, None, to_host(runs.counts))

    def cumsum(self, runs: Runs[A], x: A, step: RunStep) -> A:
        if not self._can_add(runs, x):
            return super().cumsum(runs, x, step)
        return self.apply(step, x, None, to_host(runs.counts))

    def gather_sum(self, runs: Runs[A], x: A, indices: A, weights: A | None, axis: int) -> A:
        if not (self._can_add(runs, x) and dtype_of(x).kind == "f"):
            return super().gather_sum(runs, x, indices, weights, axis)
        head_axes = 0 if weights is None else weights.ndim - indices.ndim
        step = GatherStep("gather_sum", axis, x.shape[axis], head_axes, runs.has_lead)
        return self.apply_gather(step, x, weights, to_host(runs.counts), to_host(indices))

    def _can_add(self, runs: Runs[A], x: A) -> bool:
        is_long_double = dtype_of(x).char in "gG"
        return _fits(runs) and not is_long_double and self.can_copy(x)

    def pack(self, runs: Runs[A], x: A, padding: A | None) -> A:
        if not (_fits(runs) and self.can_copy(x, padding)):
            return super().pack(runs, x, padding)
        return self.apply(runs.step("pack", 0, x.shape[1]), x, padding, to_host(runs.counts))

    def unpack(self, runs: Runs[A], x: A, width: int, padding: A | None) -> A:
        if not (_fits(runs) and width and self.can_copy(x, padding)):
            return super().unpack(runs, x, width, padding)
        return self.apply(runs.step("unpack", 0, width), x, padding, to_host(runs.counts))

    def move(self, plan: plans.Along, x: A, *operands: A) -> A:
        if operands and self._has_faster_move(plan, x) and self._can_move(plan, x, None):
            if isinstance(plan, plans.Roll):
                lengths = (x.shape[axis] for axis in plan.axes)
                shifts = map(to_host, map(self.modulo, operands, lengths))
                return self.apply(plan, x, None, *shifts)
            operand = self.modulo(operands[0], 4) if isinstance(plan, plans.Turn) else operands[0]
            if self.kernels.memory_order(x, operand.ndim) is not None:
                return self.apply(plan, x, None, to_host(operand))
        return super().move(plan, x, *operands)

    def shift(self, plan: plans.Shift, x: A, value: A | None, *distances: A) -> A:
        if not (distances and (value is None or not value.ndim) and self._can_move(plan, x, value)):
            return super().shift(plan, x, value, *distances)
        return self.apply(plan, x, value, *map(to_host, distances))

    def _has_faster_move(self, plan: plans.Along, x: A) -> bool:
        if isinstance(plan, plans.FlipWhere) and not self.gains_on_small_flips(x):
            return math.prod(x.shape) >= _FLIP_FACTOR * SMALLEST_NATIVE
        return not isinstance(plan, plans.FlipHead)

    def _can_move(self, plan: plans.Along, x: A, value: A | None) -> bool:
        return self.can_copy(x, value) and max(x.shape[axis] for axis in plan.axes) <= INT32_MAX


def _fits(runs: Runs[A]) -> bool:
    return runs.size > 0 and not runs.is_empty


def _is_one_call(runs: Runs[A]) -> bool:
    return runs.counts_validated and runs.counts.ndim == 1


def _pays(runs: Runs[A], rows: int) -> bool:
    return _fits(runs) and (not _is_one_call(runs) or rows >= _ONE_CALL_FACTOR * SMALLEST_NATIVE)
