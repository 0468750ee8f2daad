"""Runs kernels on NumPy arrays, overriding the reference where NumPy has something faster."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xla_ops._core import plans
from xla_ops._core.kernel import Job, Kernel
from xla_ops._core.types import HostArray, Namespace
from xla_ops._reference import filling, quantizing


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
    xp: Namespace[HostArray], _: None, x: HostArray, value: HostArray, mask: HostArray | None
) -> HostArray:
    return np.full(x.shape, value) if mask is None else filling.fill(xp, None, x, value, mask)


def _fill_diagonal(
    xp: Namespace[HostArray], plan: plans.Diagonal, x: HostArray, value: HostArray
) -> HostArray:
    result = x.copy(order="K")
    result[filling.diagonal_indices(xp, plan, x)] = value
    return result


def _quantize(xp: Namespace[HostArray], plan: plans.Quantize, *parameters: HostArray) -> HostArray:
    with np.errstate(all="ignore"):
        return quantizing.quantize(xp, plan, *parameters)


_OVERRIDES: dict[Kernel, Callable[..., Any]] = {
    filling.FILL: _fill,
    filling.FILL_DIAGONAL: _fill_diagonal,
    quantizing.QUANTIZE: _quantize,
}
