"""Gathers and scatters at ascending indices. A compiler is told of the order only if that helps."""

import math

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.constraints import for_scatter
from xla_ops._backends.jax.primitives import Target
from xla_ops._core.dtypes import dtype_kind, identity, index_dtype
from xla_ops._core.shapes import is_symbolic, on_axis, resized


def taken(array: Array, indices: Array, axis: int) -> Array:
    return array.at[on_axis(indices, axis)].get(
        mode="clip", indices_are_sorted=True, wrap_negative_indices=False
    )


def set_at(vector: Array, places: Array, values: Array, where: Array) -> Array:
    """Write `values` at their `places`, but only `where` it is true. Those places must differ."""
    dtype = index_dtype(vector.size, places.size)
    # Even the dropped places differ, or XLA's deterministic mode would sort them.
    dropped = ~lax.iota(dtype, places.size).reshape(places.shape)
    return vector.at[jnp.where(where, places.astype(dtype), dropped)].set(
        values, mode="drop", unique_indices=True, wrap_negative_indices=False
    )


def added(target: Target, values: Array, indices: Array, axis: int, length: int) -> Array:
    return combined(target, "add", values, indices, axis, length)


def combined(
    target: Target, how: str, values: Array, indices: Array, axis: int, length: int
) -> Array:
    """Scatter into `length` results by "add", "max" or "min". The index `length` drops a value."""
    # A GPU spends no atomic addition on a value that it drops. A TPU gives such a value the index
    # -1, which is out of order, so it gets a spare result instead.
    spare = int(target.platform not in ("cpu", "gpu"))
    start = jnp.full(resized(values.shape, axis, length + spare), identity(how, values.dtype))
    results = combined_into(target, how, start, values, indices, axis)
    return lax.slice_in_dim(results, 0, length, axis=axis)


def combined_into(
    target: Target, how: str, results: Array, values: Array, indices: Array, axis: int
) -> Array:
    width = math.prod(resized(values.shape, axis, 1))
    values = for_scatter(target.devices, values, axis)
    indices = for_scatter(target.devices, indices, 0, results.shape[axis])
    suits_gpu = not is_symbolic(width) and width in tuning.SORTED_ROW_WIDTHS
    # XLA's GPU compiler crashes on a sorted scatter of complex numbers.
    suits_gpu &= dtype_kind(values.dtype) != "complex"
    updated: Array = getattr(results.at[on_axis(indices, axis)], how)(
        values,
        mode="drop",
        indices_are_sorted=target.platform != "gpu" or suits_gpu,
        wrap_negative_indices=False,
    )
    return updated
