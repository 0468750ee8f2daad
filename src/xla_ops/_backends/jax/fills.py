"""JAX's kernels for the fills."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import casts, tuning
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.mesh.constraints import varying_alike
from xla_ops._backends.jax.mesh.opaque import linear_call
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype, integer_range, is_inexact
from xla_ops._core.shapes import is_symbolic
from xla_ops._reference import filling, quantizing
from xla_ops._reference.reshaping import or_zero


def fill(on: Whole, _: None, x: Array, value: Array | None, mask: Array | None) -> Array:
    # Unlike `full_like`, this always uses `x`, which keeps its sharding and its donated buffer.
    chosen = jnp.asarray(True) if mask is None else jnp.broadcast_to(mask, x.shape)
    return casts.filled(chosen, or_zero(XP, value, x), x)


def copy(on: Whole, _: None, x: Array, unused: Array | None = None) -> Array:
    """A `vmap` over the unused value shares `x`, whose gradient is then a sum."""
    return jnp.copy(x) if unused is None else casts.mapped_with(x, unused)


def fill_diagonal(on: Whole, plan: plans.Diagonal, x: Array, value: Array) -> Array:
    # A sum on the diagonal is mostly one step of a formula, and only a mask fuses with the others.
    if plan.adds or is_symbolic(*x.shape) or tuning.diagonals_are_dense(x, plan.cells(x.shape)):
        return _mask_diagonal(plan, x, value)
    scatter = functools.partial(_scatter_diagonal, plan)
    if tuning.cpu_scatters_in_place(x.dtype):
        return scatter(x, value)
    mask = functools.partial(_mask_diagonal, plan)
    filled: Array = lax.platform_dependent(x, value, cpu=mask, default=scatter)
    return filled


def _mask_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    places = [lax.iota(index_dtype(*x.shape), x.shape[axis]) for axis in plan.axes]
    values = value
    if value.ndim:
        by_row = functools.partial(filling.values_by_row, XP, plan, x.shape)
        wide = casts.wide_padding(value, x)
        values = linear_call(by_row, (0,), *varying_alike(wide, places[0]), moves=True)
    mask = jnp.broadcast_to(filling.on_diagonal(XP, plan, x.shape, places), x.shape)
    if plan.adds:
        # The other cells stay out of the sum, where JAX's checks for NaN would see them.
        diagonal = jnp.where(mask, casts.widened(x), 0)
        values = diagonal + casts.widened(casts.spread_beside(values, x.shape, x))
    return fill(Whole(), None, x, values, mask)


def _scatter_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    def scatter(x: Array, values: Array) -> Array:
        # Every axis is indexed, because XLA would transpose `x` to scatter whole slices.
        cells = x.at[filling.diagonal_indices(XP, plan, x)]
        return cells.set(
            values, mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
        )

    values = casts.spread_beside(value, plan.cells(x.shape), x)
    x = casts.mapped_with(x, values)
    if not is_inexact(x.dtype):
        return scatter(x, values)
    return linear_call(scatter, (0, 1), *varying_alike(x, values))  # `jet` knows no scatter.


def quantize(
    on: Whole, plan: plans.Quantize, value: Array, scale: Array, zero_point: Array
) -> Array:
    value, scale = (quantizing.as_vector(XP, array, jnp.float32) for array in (value, scale))
    # XLA turns division by a constant or a broadcast into multiplication by a reciprocal, which
    # rounds ties differently. This divisor equals `scale` but is neither.
    divisor = jnp.where(value == scale, value, scale)
    zero_point = casts.clipped(zero_point, *integer_range(plan.dtype), plan.dtype)
    return quantizing.codes_for(XP, plan, value, divisor, zero_point)
