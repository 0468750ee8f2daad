"""Runs kernels on NumPy arrays, overriding the reference where NumPy has something faster."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xla_ops._core import plans
from xla_ops._core.kernel import Job, Kernel
from xla_ops._core.shapes import on_axis
from xla_ops._core.types import HostArray, Namespace
from xla_ops._reference import filling, numbering, quantizing, reducing
from xla_ops._reference.reshaping import along, or_zero


def run(job: Job, _: object, *arrays: Any) -> HostArray | tuple[HostArray, ...]:
    arrays = job.kernel.with_value_cast(job.plan, arrays, _cast)
    result = _OVERRIDES.get(job.kernel, job.kernel.reference)(np, job.plan, *arrays)
    # NumPy returns scalars in place of 0-d arrays, and some functions reset the byte order.
    if isinstance(result, tuple):
        return tuple(map(np.asarray, result))
    array, dtype = np.asarray(result), arrays[0].dtype
    return array if dtype.isnative or array.dtype != dtype.newbyteorder() else array.astype(dtype)


def _cast(value: HostArray, dtype: str | None, x: HostArray) -> HostArray:
    return value.astype(dtype or x.dtype, copy=False)


def _fill(
    xp: Namespace[HostArray], _: None, x: HostArray, value: HostArray | None, mask: HostArray | None
) -> HostArray:
    if mask is None:
        return np.full_like(x, or_zero(xp, value, x))
    return filling.fill(xp, None, x, value, mask)


def _fill_diagonal(
    xp: Namespace[HostArray], plan: plans.Diagonal, x: HostArray, value: HostArray
) -> HostArray:
    result = x.copy(order="K")
    cells = filling.diagonal_indices(xp, plan, x)
    result[cells] = result[cells] + value if plan.adds else value
    return result


def _reduce_at(xp: Any, plan: plans.Reduce, x: HostArray, bounds: HostArray) -> HostArray:
    """The examples lie end to end, and the padding of each is one more run."""
    batch, axis, size = bounds.shape[:-1], bounds.ndim - 1, x.shape[plan.axis]
    lines = np.moveaxis(x, plan.axis, axis)
    row, is_present = lines.shape[axis + 1 :], np.diff(bounds, append=size) > 0
    starts = bounds + size * np.arange(math.prod(batch)).reshape(*batch, 1)
    reduced = np.zeros((*bounds.shape, *row), x.dtype)
    ufunc = {"max": np.maximum, "min": np.minimum}.get(plan.how, np.add)
    reduced[is_present] = ufunc.reduceat(lines.reshape(-1, *row), starts[is_present], 0, x.dtype)
    return np.asarray(np.moveaxis(reduced[on_axis(slice(-1), axis)], axis, plan.axis))


def _segment_reduce(xp: Any, plan: plans.Reduce, *arrays: HostArray) -> HostArray:
    with np.errstate(all="ignore"):  # The padding may hold anything.
        return reducing.reduced_by(_reduce_at, xp, plan, *arrays)


def _segment_positions(xp: Any, plan: plans.Positions, ids: HostArray) -> HostArray:
    (axis,) = plan.axes
    places = along(xp, np.arange(ids.shape[axis], dtype=plan.dtype), axis, ids.ndim)
    starts = np.where(ids != np.roll(ids, 1, axis), places, 0)
    positions: HostArray = places - np.maximum.accumulate(starts, axis)
    return positions


def _quantize(xp: Namespace[HostArray], plan: plans.Quantize, *parameters: HostArray) -> HostArray:
    value, scale, zero_point = parameters
    with np.errstate(all="ignore"):
        if scale.ndim or zero_point.ndim:
            return quantizing.quantize(xp, plan, *parameters)
        steps = float(value / scale)
    # One code, for which Python's unbounded integers are ten times as fast as arrays.
    code = round(min(max(steps, -(2.0**65)), 2.0**65)) + int(zero_point)
    return np.array(min(max(code, plan.low), plan.high), plan.dtype).reshape(plan.shape)


_OVERRIDES: dict[Kernel, Callable[..., Any]] = {
    filling.FILL: _fill,
    filling.FILL_DIAGONAL: _fill_diagonal,
    filling.ADD_DIAGONAL: _fill_diagonal,
    numbering.SEGMENT_POSITIONS: _segment_positions,
    quantizing.QUANTIZE: _quantize,
    **dict.fromkeys(reducing.KERNELS, _segment_reduce),
}
