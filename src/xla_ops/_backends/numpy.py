"""Runs kernels on NumPy arrays, with its own functions where those beat the portable steps."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.kernel import Job, Kernel
from xla_ops._core.shapes import is_empty, on_axis
from xla_ops._core.types import HostArray
from xla_ops._reference import filling, quantizing, ragged
from xla_ops._reference.portable import PortableSteps
from xla_ops._reference.reshaping import or_zero
from xla_ops._reference.steps import Runs


class _NumpySteps(PortableSteps[HostArray]):
    def comparable(self, ids: HostArray) -> HostArray:
        return ids

    def ended_runs(self, runs: Runs[HostArray]) -> HostArray:
        *batch, length = runs.counts.shape
        if is_empty(tuple(batch)):  # Then there may be too many runs to number.
            return np.empty((*batch, runs.size), np.int64)
        lengths = np.diff(self.bounds(runs), append=runs.size)
        numbers = np.broadcast_to(np.arange(length + 1), lengths.shape)
        return np.repeat(numbers, lengths.ravel()).reshape(*batch, runs.size)

    def run_starts(self, ids: HostArray) -> HostArray:
        places = np.arange(ids.shape[-1], dtype=index_dtype(ids.shape[-1]))
        return np.maximum.accumulate(np.where(ids != np.roll(ids, 1, -1), places, 0), -1)

    def reduce_nonempty(
        self, runs: Runs[HostArray], x: HostArray, axis: int, how: str
    ) -> HostArray:
        """The examples lie end to end, and the padding of each is one more run."""
        bounds, batch = self.bounds(runs), runs.counts.shape[:-1]
        lines = np.moveaxis(x, axis, len(batch))
        row, is_present = lines.shape[bounds.ndim :], np.diff(bounds, append=runs.size) > 0
        starts = bounds + runs.size * np.arange(math.prod(batch)).reshape(*batch, 1)
        reduced = np.zeros((*bounds.shape, *row), x.dtype)
        reduceat = {"sum": np.add, "max": np.maximum, "min": np.minimum}[how].reduceat
        reduced[is_present] = reduceat(lines.reshape(-1, *row), starts[is_present], 0, x.dtype)
        return np.asarray(np.moveaxis(reduced[on_axis(slice(-1), len(batch))], len(batch), axis))


STEPS = _NumpySteps(np)


def run(job: Job, _: object, *arrays: Any) -> HostArray | tuple[HostArray, ...]:
    arrays = job.kernel.with_value_cast(job.plan, arrays, _cast)
    result = _OVERRIDES.get(job.kernel, job.kernel.function)(STEPS, job.plan, *arrays)
    # NumPy returns scalars in place of 0-d arrays, and some functions reset the byte order.
    if isinstance(result, tuple):
        return tuple(map(np.asarray, result))
    array, dtype = np.asarray(result), arrays[0].dtype
    return array if dtype.isnative or array.dtype != dtype.newbyteorder() else array.astype(dtype)


def _cast(value: HostArray, dtype: str | None, x: HostArray) -> HostArray:
    return value.astype(dtype or x.dtype, copy=False)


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
    # One code, for which Python's unbounded integers are ten times as fast as arrays.
    code = round(min(max(float(value / scale), -(2.0**65)), 2.0**65)) + int(zero_point)
    return np.array(min(max(code, plan.low), plan.high), plan.dtype).reshape(plan.shape)


# The padding is reduced too, and may hold anything.
_reduce_quietly = np.errstate(all="ignore")(ragged.segment_reduce)

_OVERRIDES: dict[Kernel, Callable[..., Any]] = {
    filling.FILL: _fill,
    filling.FILL_DIAGONAL: _fill_diagonal,
    filling.ADD_DIAGONAL: _fill_diagonal,
    quantizing.QUANTIZE: _quantize,
    ragged.SEGMENT_SUM: _reduce_quietly,
    ragged.SEGMENT_EXTREME: _reduce_quietly,
}
