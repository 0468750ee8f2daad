"""Runs kernels on NumPy arrays, replacing a portable one where NumPy has something faster."""

from collections.abc import Hashable

import numpy as np

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._portable.shapes import flattened_if, padded
from xla_ops._types import Array, Kernel


def run(kernel: Kernel, plan: Hashable, x: Array, *operands: Array) -> Array:
    lowering = _LOWERINGS.get(kernel)
    result = lowering(plan, x, *operands) if lowering else kernel(np, plan, x, *operands)
    # NumPy returns scalars in place of 0-d arrays, and some functions reset the byte order.
    if isinstance(result, tuple):
        return tuple(map(np.asarray, result))
    result = np.asarray(result)
    if x.dtype.isnative or result.dtype != x.dtype.newbyteorder():
        return result
    return result.astype(x.dtype)


def _repeat_ragged(
    plan: plans.RaggedRepeat, x: Array, counts: Array, padding: Array | None
) -> Array:
    if counts.ndim > 1:
        return _portable.repeat_ragged(np, plan, x, counts, padding)
    repeated = np.repeat(flattened_if(np, plan.flatten, x), counts, axis=plan.axis)
    return padded(np, repeated, plan.axis, plan.size, padding)


def _repeat_indices(plan: plans.IndexRepeat, counts: Array, padding: Array) -> Array:
    indices = np.broadcast_to(np.arange(counts.shape[-1], dtype=plan.dtype), counts.shape)
    ragged = plans.RaggedRepeat(False, counts.ndim - 1, plan.size)
    return _repeat_ragged(ragged, indices, counts, padding)


_LOWERINGS: dict[Kernel, Kernel] = {
    _portable.repeat_indices: _repeat_indices,
    _portable.repeat_ragged: _repeat_ragged,
}
