"""Runs kernels on NumPy arrays, replacing a portable one where NumPy has something faster."""

from collections.abc import Hashable

import numpy as np

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._portable.filling import diagonal_indices
from xla_ops._types import Array, Kernel


def run(kernel: Kernel, plan: Hashable, _: object, *arrays: Array) -> Array:
    arrays = _portable.with_value_cast(kernel, plan, arrays, _cast)
    lowering = _LOWERINGS.get(kernel)
    result = lowering(plan, *arrays) if lowering else kernel(np, plan, *arrays)
    # NumPy returns scalars in place of 0-d arrays, and some functions reset the byte order.
    if isinstance(result, tuple):
        return tuple(map(np.asarray, result))
    result, dtype = np.asarray(result), arrays[0].dtype
    if dtype.isnative or result.dtype != dtype.newbyteorder():
        return result
    return result.astype(dtype)


def _cast(value: Array, dtype: str | None, x: Array) -> Array:
    return value.astype(dtype or x.dtype, copy=False)


def _fill(plan: None, x: Array, value: Array, mask: Array | None) -> Array:
    return np.full(x.shape, value) if mask is None else _portable.fill(np, plan, x, value, mask)


def _fill_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    result = x.copy(order="K")
    result[diagonal_indices(np, plan, x)] = value
    return result


def _quantize(plan: plans.Quantize, *parameters: Array) -> Array:
    with np.errstate(over="ignore", under="ignore", divide="ignore", invalid="ignore"):
        return _portable.quantize(np, plan, *parameters)


_LOWERINGS: dict[Kernel, Kernel] = {
    _portable.fill: _fill,
    _portable.fill_diagonal: _fill_diagonal,
    _portable.quantize: _quantize,
}
