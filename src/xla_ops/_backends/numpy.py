"""Runs formulas on NumPy arrays, in C++ or with NumPy's own functions where those are faster."""

import math
import operator
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xla_ops._backends.host.caller import HostCaller
from xla_ops._backends.host.host_steps import HostSteps
from xla_ops._core import plans
from xla_ops._core.formula import Formula, Job
from xla_ops._core.kernels import Kernel, Output
from xla_ops._core.shapes import is_empty, on_axis
from xla_ops._core.types import Axes, DType, HostArray, Shape
from xla_ops._native import calling
from xla_ops._native.calling import buffer_of
from xla_ops._reference import filling, flipping, quantizing
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.reshaping import indexed, or_zero
from xla_ops._reference.steps import Runs

# NumPy flips cells of this many elements as fast as a kernel does. On small cells, such as pixels,
# it is 20 times slower.
_LONG_CELL = 64
# Even so, it flips this many in the time that a kernel takes to set up.
_FEW_CELLS = 2**12
# No kernel starts a thread for smaller buffers, so the system is not asked how many it allows.
_THREADED_BYTES = 2**19
_owner_of, _bytes_of = operator.itemgetter(1), operator.attrgetter("nbytes")


class _NumpySteps(PortableSteps[HostArray]):
    def comparable(self, ids: HostArray) -> HostArray:
        return ids

    def clamp(self, signed: HostArray, low: int, high: int) -> HostArray:
        return np.asarray(np.minimum(np.maximum(signed, low), high))

    def running_maximum(self, vectors: HostArray) -> HostArray:
        return np.maximum.accumulate(vectors, -1)

    def ended_runs(self, runs: Runs[HostArray]) -> HostArray:
        *batch, length = runs.counts.shape
        if is_empty(tuple(batch)):  # Then there may be too many runs to number.
            return np.empty((*batch, runs.size), np.int64)
        lengths = np.diff(self.bounds(runs), append=runs.size)
        numbers = np.broadcast_to(np.arange(length + 1), lengths.shape)
        return np.repeat(numbers, lengths.ravel()).reshape(*batch, runs.size)

    def id_positions(self, ids: HostArray, dtype: DType) -> HostArray:
        places = np.arange(ids.shape[-1], dtype=dtype)
        begins = ids != np.roll(ids, 1, -1)
        return np.asarray(places - np.maximum.accumulate(np.where(begins, places, 0), -1))

    def longest_run(self, runs: Runs[HostArray]) -> int:
        return min(int(runs.counts.max(initial=0)), runs.size)

    def take(self, x: HostArray, indices: HostArray, axis: int) -> HostArray:
        if _is_dense(x):
            return super().take(x, indices, axis)
        # NumPy's own `take` would first copy all of `x`.
        return indexed(self.xp, x, indices, axis)

    def reduce_nonempty(
        self, runs: Runs[HostArray], x: HostArray, axis: int, how: str
    ) -> HostArray:
        """Reduce with one `reduceat`: examples lie end to end, and each one's padding is a run."""
        bounds, batch = self.bounds(runs), runs.counts.shape[:-1]
        lines = np.moveaxis(x, axis, len(batch))
        row, is_present = lines.shape[bounds.ndim :], np.diff(bounds, append=runs.size) > 0
        starts = bounds + runs.size * np.arange(math.prod(batch)).reshape(*batch, 1)
        reduced = np.zeros((*bounds.shape, *row), x.dtype)
        reduceat = {"sum": np.add, "max": np.maximum, "min": np.minimum}[how].reduceat
        reduced[is_present] = reduceat(lines.reshape(-1, *row), starts[is_present], 0, x.dtype)
        return np.asarray(np.moveaxis(reduced[on_axis(slice(-1), len(batch))], len(batch), axis))


class _NumpyCaller(HostCaller[HostArray]):
    data, item_code = staticmethod(buffer_of), staticmethod(calling.item_code)

    def __init__(self, threads: Callable[[], int]) -> None:
        self._threads = threads

    def call(
        self, kernel: Kernel, inputs: Sequence[Any], outputs: Sequence[Output], integers: Shape = ()
    ) -> list[HostArray]:
        results, buffers = [], [*inputs]
        for shape, dtype, kernel_shape in outputs:
            results.append(result := np.empty(shape, dtype))
            buffers.append(buffer_of(result, kernel_shape))
        size = sum(map(_bytes_of, map(_owner_of, buffers)))
        threads = 1 if size < _THREADED_BYTES else self._threads()
        calling.call(kernel.function, buffers, integers, threads)
        return results

    def full(self, shape: Shape, value: HostArray | int, dtype: DType) -> HostArray:
        return np.full(shape, value, dtype)

    def strides(self, x: HostArray) -> Shape | None:
        return None if x.flags.c_contiguous else x.strides

    def permuted(self, x: HostArray, order: Axes) -> HostArray:
        return x.transpose(order)


class _NativeSteps(HostSteps[HostArray], _NumpySteps):
    def __init__(self, threads: Callable[[], int]) -> None:
        self.xp, self.caller = _PORTABLE.xp, _NumpyCaller(threads)

    def would_copy(self, x: HostArray) -> bool:
        return not _is_dense(x)


def _is_dense(x: HostArray) -> bool:
    return bool((flags := x.flags).c_contiguous and flags.aligned)


def _allowed_threads() -> int:
    """Return how many cores this thread may run on, or `OMP_NUM_THREADS` if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # OpenMP takes a list, whose first entry is for the outermost level.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(limit) or cores, cores) if limit.isdecimal() else cores


_PORTABLE = _NumpySteps(np)
_THREADED, _SERIAL = _NativeSteps(_allowed_threads), _NativeSteps(lambda: 1)


def serial_steps() -> PortableSteps[HostArray]:
    """Return steps that start no threads, for a caller that has threads of its own."""
    return _SERIAL if calling.is_available() else _PORTABLE


def run(job: Job, _: object, *arrays: Any, native: _NativeSteps = _THREADED) -> Any:
    formula, plan = job.formula, job.plan
    if formula.value_at is not None:
        arrays = formula.with_value_cast(plan, arrays, _cast)
    steps = native if calling.is_available() else _PORTABLE
    function = _OVERRIDES.get(formula, formula.function)
    if formula.does_arithmetic:
        result = _without_warnings(function, steps, plan, *arrays)
    else:
        result = function(steps, plan, *arrays)
    if isinstance(result, tuple):
        return tuple(map(np.asarray, result))
    # NumPy returns scalars in place of 0-d arrays, and some functions reset the byte order.
    array, dtype = np.asarray(result), arrays[0].dtype
    return array if dtype.isnative or array.dtype != dtype.newbyteorder() else array.astype(dtype)


def run_serially(job: Job, *arrays: Any) -> Any:
    return run(job, None, *arrays, native=_SERIAL)


_without_warnings = np.errstate(all="ignore")(operator.call)


def _cast(value: HostArray, dtype: str | None, x: HostArray) -> HostArray:
    return value.astype(dtype or x.dtype, copy=False)


def _reorient(steps: _NumpySteps, plan: plans.Reorient, x: HostArray) -> HostArray:
    is_native = isinstance(steps, _NativeSteps) and 0 < len(plan.flipped) <= 2
    cell = math.prod(x.shape[max(plan.flipped) + 1 :]) if is_native else _LONG_CELL
    if cell >= _LONG_CELL or x.size < _FEW_CELLS * cell:
        return flipping.reorient(steps, plan, x)
    flipped = steps.apply(flipping.FlipWhereStep(plan.flipped), x, np.array(True))
    return flipped if plan.order == tuple(range(x.ndim)) else flipped.transpose(plan.order)


def _fill(
    steps: _NumpySteps, _: None, x: HostArray, value: HostArray | None, mask: HostArray | None
) -> HostArray:
    if mask is None:
        return np.full_like(x, or_zero(steps.xp, value, x))
    return filling.fill(steps, None, x, value, mask)


def _fill_diagonal(
    steps: _NumpySteps, plan: plans.Diagonal, x: HostArray, value: HostArray
) -> HostArray:
    result = x.copy(order="K")
    cells = filling.diagonal_indices(steps.xp, plan, x)
    result[cells] = result[cells] + value if plan.adds else value
    return result


@np.errstate(all="ignore")
def _quantize(steps: _NumpySteps, plan: plans.Quantize, *parameters: HostArray) -> HostArray:
    value, scale, zero_point = parameters
    is_narrowed = value.dtype == scale.dtype == np.float32 and zero_point.dtype == plan.dtype
    if scale.ndim or zero_point.ndim or not is_narrowed or math.isnan(value / scale):
        return quantizing.quantize(steps, plan, *parameters)
    # For a single code, Python's unbounded integers are ten times as fast as arrays.
    code = round(min(max(float(value / scale), -(2.0**65)), 2.0**65)) + int(zero_point)
    return np.array(min(max(code, plan.low), plan.high), plan.dtype).reshape(plan.shape)


_OVERRIDES: dict[Formula, Callable[..., Any]] = {
    flipping.REORIENT: _reorient,
    filling.FILL: _fill,
    filling.FILL_DIAGONAL: _fill_diagonal,
    filling.ADD_DIAGONAL: _fill_diagonal,
    quantizing.QUANTIZE: _quantize,
}
