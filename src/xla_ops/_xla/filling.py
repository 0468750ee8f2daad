"""JAX's kernels for the fills."""

import functools

import jax.numpy as jnp
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._limits import index_dtype
from xla_ops._portable.filling import on_diagonal, values_by_row
from xla_ops._types import Array
from xla_ops._xla import casts, tuning


def fill(_: None, x: Array, value: Array, mask: Array | None) -> Array:
    if not x.size:
        return x
    # Unlike `full_like`, this always uses `x`, which keeps its sharding and its donated buffer.
    chosen = True if mask is None else jnp.broadcast_to(mask, x.shape)
    return jnp.where(chosen, casts.spread_into(x, value, x.shape), x)


def fill_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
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
    cells = plan.cells(x.shape)
    *outer, steps = (
        lax.broadcasted_iota(index_dtype(*x.shape), cells, axis) for axis in range(len(cells))
    )
    width = x.shape[plan.axes[1]]
    rows = steps + steps // width if plan.wrap else steps - min(plan.offset, 0)
    columns = steps % width if plan.wrap else steps + max(plan.offset, 0)
    # Every axis is indexed, because XLA would transpose `x` to scatter whole slices.
    indices = dict.fromkeys(plan.axes, columns) | {plan.axes[0]: rows}
    indices |= zip(plans.other_axes(plan.axes, x.ndim), outer, strict=True)
    return x.at[tuple(indices[axis] for axis in range(x.ndim))].set(
        casts.spread_into(x, value, cells),
        mode="promise_in_bounds",
        unique_indices=True,
        wrap_negative_indices=False,
    )


def quantize(plan: plans.Quantize, value: Array, scale: Array, zero_point: Array) -> Array:
    # XLA turns division by a constant or a broadcast into multiplication by a reciprocal, which
    # rounds ties differently. This divisor equals `scale` but is neither.
    divisor = jnp.where(value == scale, value, scale)
    return _portable.quantize(jnp, plan, value, divisor, zero_point)
