"""JAX's kernels for the fills."""

import functools

import jax.numpy as jnp
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._dims import is_symbolic
from xla_ops._limits import index_dtype
from xla_ops._portable.filling import diagonal_indices, on_diagonal, values_by_row
from xla_ops._portable.quantizing import as_vector
from xla_ops._types import Array
from xla_ops._xla import casts, tuning


def fill(_: None, x: Array, value: Array, mask: Array | None) -> Array:
    if not x.size:
        return x
    # Unlike `full_like`, this always uses `x`, which keeps its sharding and its donated buffer.
    chosen = True if mask is None else jnp.broadcast_to(mask, x.shape)
    return jnp.where(chosen, casts.spread_into(x, value, x.shape), x)


def fill_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    if is_symbolic(*x.shape):
        return _mask_diagonal(plan, x, value)
    scatter = functools.partial(_scatter_diagonal, plan)
    if tuning.cpu_scatters_in_place(x.dtype):
        return scatter(x, value)
    mask = functools.partial(_mask_diagonal, plan)
    return lax.platform_dependent(x, value, cpu=mask, default=scatter)


def _mask_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    places = [lax.iota(index_dtype(*x.shape), x.shape[axis]) for axis in plan.axes]
    values = values_by_row(jnp, plan, x.shape, value, places[0])
    return fill(None, x, values, on_diagonal(jnp, plan, x.shape, places))


def _scatter_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    # Every axis is indexed, because XLA would transpose `x` to scatter whole slices.
    return x.at[diagonal_indices(jnp, plan, x)].set(
        casts.spread_into(x, value, plan.cells(x.shape)),
        mode="promise_in_bounds",
        unique_indices=True,
        wrap_negative_indices=False,
    )


def quantize(plan: plans.Quantize, value: Array, scale: Array, zero_point: Array) -> Array:
    value, scale = (as_vector(jnp, array, jnp.float32) for array in (value, scale))
    # XLA turns division by a constant or a broadcast into multiplication by a reciprocal, which
    # rounds ties differently. This divisor equals `scale` but is neither.
    divisor = jnp.where(value == scale, value, scale)
    return _portable.quantize(jnp, plan, value, divisor, zero_point)
