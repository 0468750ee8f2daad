"""The steps that choose between a C++ kernel and the library's own functions."""

import abc
import math

import numpy as np

from xla_ops._backends.host.kernels import Kernels
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, dtype_kind, identity, index_dtype
from xla_ops._core.kernel import Job
from xla_ops._core.libraries import dtype_of, to_host
from xla_ops._core.plans import RunStep
from xla_ops._core.shapes import is_empty
from xla_ops._core.types import A, Axes, HostArray, Shape
from xla_ops._native import calling
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.reshaping import along
from xla_ops._reference.steps import Runs

# A native call takes some tens of microseconds to set up, which pays from this many elements on.
SMALLEST_NATIVE = 2**15
# The library has one function for a repeat by validated counts, and one for their prefix sums.
# Those take a few nanoseconds for each row, so a kernel needs this many times as many rows to win.
_ONE_CALL_FACTOR = 4
# With equal counts the library mispredicts no branch, and takes under a nanosecond for a row.
_UNIFORM_FACTOR = 32
# On fewer and wider rows both copy at the same speed. `gains_on_wide_rows` may name another gain,
# which pays from this many times as many elements on.
_WIDE_FACTOR = 2**6


def may_be_native(job: Job, shape: Shape) -> bool:
    """For a first array of `shape`. The library is as fast at known rolls and shifts."""
    if max(math.prod(shape), math.prod(job.shape or ())) < SMALLEST_NATIVE:
        return False
    plan = job.plan
    if isinstance(plan, plans.Roll):
        return len(plan.shifts) < len(plan.axes) and calling.is_available()
    return not (isinstance(plan, plans.Shift) and plan.distances) and calling.is_available()


class HostSteps(PortableSteps[A], abc.ABC):
    """Mixed in before a library's own steps, which take whatever the kernels cannot."""

    fills_empty_runs = True
    kernels: Kernels[A]

    @abc.abstractmethod
    def memory_order(self, x: A) -> Axes:
        """The axes of `x`, from the one with the longest stride."""

    @abc.abstractmethod
    def gains_on_wide_rows(self, x: A) -> bool: ...

    def can_copy(self, x: A, value: A | None = None) -> bool:
        """Whether a kernel can move the items of `x`, and fill in `value`."""
        dtype = dtype_of(x)
        return dtype_kind(dtype) != "other" and dtype.itemsize <= 16 and not is_empty(x.shape)

    def apply(self, plan: RunStep | plans.Along, x: A, value: A | None, *integers: HostArray) -> A:
        return self.kernels.run(plan, x, value, *integers)

    def bounds(self, runs: Runs[A]) -> A:
        if not _pays(runs, math.prod(runs.counts.shape)):
            return super().bounds(runs)
        counts, length = to_host(runs.counts), runs.counts.shape[-1] + 1
        return self.kernels.from_counts("bounds", counts, length, self.xp.int64, runs.size)

    def total(self, runs: Runs[A]) -> A:
        if not _pays(runs, math.prod(runs.counts.shape)):
            return super().total(runs)
        return self.kernels.from_counts("total", to_host(runs.counts), 1, self.xp.int64, runs.size)

    def ids(self, runs: Runs[A], padding: A) -> A:
        if not _pays(runs, runs.size):
            return super().ids(runs, padding)
        return self.kernels.ids(to_host(runs.counts), runs.size, padding)

    def positions(self, runs: Runs[A], ids: A) -> A:
        if not _fits(runs):
            return super().positions(runs, ids)
        dtype = ids.dtype if runs.size <= INT32_MAX else self.xp.int64
        return self.kernels.from_counts("positions", to_host(runs.counts), runs.size, dtype)

    def expand(self, runs: Runs[A], x: A, axis: int, padding: A | None) -> A:
        pays = _fits(runs) and (not _is_one_call(runs) or self._beats_repeat(x, axis, runs.size))
        if not (pays and self.can_copy(x, padding)):
            return super().expand(runs, x, axis, padding)
        return self.apply(RunStep("expand", axis, runs.size), x, padding, to_host(runs.counts))

    def repeat_each(self, x: A, copies: int, axis: int) -> A:
        size = copies * x.shape[axis]
        pays = math.prod(x.shape[:axis]) * size >= _UNIFORM_FACTOR * SMALLEST_NATIVE
        if not (copies > 1 and pays and self.can_copy(x)):
            return super().repeat_each(x, copies, axis)
        counts = np.full(x.shape[axis], copies, index_dtype(copies))
        return self.apply(RunStep("expand", axis, size), x, None, counts)

    def _beats_repeat(self, x: A, axis: int, size: int) -> bool:
        rows = math.prod(x.shape[:axis]) * size
        if rows >= _ONE_CALL_FACTOR * SMALLEST_NATIVE:
            return True
        is_large = rows * math.prod(x.shape[axis + 1 :]) >= _WIDE_FACTOR * SMALLEST_NATIVE
        return is_large and self.gains_on_wide_rows(x)

    def reduce(self, runs: Runs[A], x: A, axis: int, how: str) -> A:
        xp, dtype = self.xp, dtype_of(x)
        if not (_fits(runs) and dtype.char not in "gG" and self.can_copy(x)):  # No long doubles.
            bounds, reduced = self.bounds(runs), super().reduce(runs, x, axis, how)
            has_entries = along(xp, bounds[..., 1:] > bounds[..., :-1], axis, x.ndim)
            nothing = xp.asarray(identity(how, dtype).item(), dtype=reduced.dtype, device="cpu")
            return xp.where(has_entries, reduced, nothing)
        return self.apply(RunStep(how, axis, runs.size), x, None, to_host(runs.counts))

    def pack(self, runs: Runs[A], x: A, padding: A | None) -> A:
        if not (_fits(runs) and self.can_copy(x, padding)):
            return super().pack(runs, x, padding)
        return self.apply(
            RunStep("pack", 0, runs.size, x.shape[1]), x, padding, to_host(runs.counts)
        )

    def unpack(self, runs: Runs[A], x: A, width: int, padding: A | None) -> A:
        if not (_fits(runs) and width and self.can_copy(x, padding)):
            return super().unpack(runs, x, width, padding)
        return self.apply(RunStep("unpack", 0, runs.size, width), x, padding, to_host(runs.counts))

    def move(self, plan: plans.Along, x: A, *operands: A) -> A:
        if operands and not isinstance(plan, plans.FlipHead) and self._can_move(plan, x, None):
            if isinstance(plan, plans.Roll):
                lengths = (x.shape[axis] for axis in plan.axes)
                shifts = map(to_host, map(self.modulo, operands, lengths))
                return self.apply(plan, x, None, *shifts)
            operand = self.modulo(operands[0], 4) if isinstance(plan, plans.Turn) else operands[0]
            if (moved := self._keeping_layout(plan, x, to_host(operand))) is not None:
                return moved
        return super().move(plan, x, *operands)

    def shift(self, plan: plans.Shift, x: A, value: A | None, *distances: A) -> A:
        if not (distances and (value is None or not value.ndim) and self._can_move(plan, x, value)):
            return super().shift(plan, x, value, *distances)
        return self.apply(plan, x, value, *map(to_host, distances))

    def _can_move(self, plan: plans.Along, x: A, value: A | None) -> bool:
        return self.can_copy(x, value) and max(x.shape[axis] for axis in plan.axes) <= INT32_MAX

    def _keeping_layout(self, plan: plans.Along, x: A, operand: HostArray) -> A | None:
        """A turn or a flip, laid out as `x` is. None if its examples do not lie one by one."""
        order, plain = self.memory_order(x), tuple(range(x.ndim))
        if order == plain:
            return self.apply(plan, x, None, operand)
        if order[: operand.ndim] != plain[: operand.ndim]:
            return None
        in_memory = type(plan)(tuple(map(order.index, plan.axes)))
        moved = self.apply(in_memory, self.xp.permute_dims(x, order), None, operand)
        return self.xp.permute_dims(moved, tuple(map(order.index, plain)))


def by_stride(strides: tuple[int, ...]) -> Axes:
    """`memory_order`, for an array that is not in C order. A broadcast one counts as that."""
    axes = range(len(strides))
    return tuple(sorted(axes, key=lambda axis: -abs(strides[axis])) if all(strides) else axes)


def _fits(runs: Runs[A]) -> bool:
    return runs.size > 0 and not is_empty(runs.counts.shape)


def _is_one_call(runs: Runs[A]) -> bool:
    return runs.counts_validated and runs.counts.ndim == 1


def _pays(runs: Runs[A], rows: int) -> bool:
    return _fits(runs) and (not _is_one_call(runs) or rows >= _ONE_CALL_FACTOR * SMALLEST_NATIVE)
