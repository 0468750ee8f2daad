"""Runs kernels on NumPy arrays, overriding the reference where NumPy has something faster."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xla_ops._core import plans
from xla_ops._core.kernel import Job, Kernel
from xla_ops._core.types import HostArray, Namespace
from xla_ops._reference import filling, quantizing
from xla_ops._reference.reshaping import or_zero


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
    result[filling.diagonal_indices(xp, plan, x)] = value
    return result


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
    quantizing.QUANTIZE: _quantize,
}
