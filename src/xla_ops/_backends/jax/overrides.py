"""JAX's overrides of the formulas for which XLA needs another form than the reference."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import casts, tuning
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.opaque import linear_call
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype, is_inexact
from xla_ops._core.formula import Formula
from xla_ops._core.shapes import is_symbolic
from xla_ops._reference import filling, flipping, repeating, reshaping
from xla_ops._reference.flipping import QuarterTurnStep


def _copy(steps: LocalSteps, _: None, x: Array, unused: Array | None = None) -> Array:
    """Copy `x`. Under a `vmap` over `unused`, the examples share `x`, so its gradient is a sum."""
    return jnp.copy(x) if unused is None else casts.mapped_with(x, unused)


def _fill(steps: LocalSteps, _: None, x: Array, value: Array | None, mask: Array | None) -> Array:
    # Unlike `full_like`, this always uses `x`, which keeps its sharding and its donated buffer.
    chosen = jnp.asarray(True) if mask is None else jnp.broadcast_to(mask, x.shape)
    return casts.filled(chosen, reshaping.or_zero(XP, value, x), x)


def _fill_diagonal(steps: LocalSteps, plan: plans.Diagonal, x: Array, value: Array) -> Array:
    # A sum on the diagonal is usually part of a longer expression, and only a mask fuses with that.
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
        values = linear_call(by_row, (0,), casts.wide_padding(value, x), places[0], moves=True)
    mask = filling.on_diagonal(XP, plan, x.shape, places)
    if plan.adds and not is_inexact(x.dtype):  # Adding zero changes no integer, and is faster.
        return x + jnp.where(mask, casts.cast(values, x.dtype), jnp.zeros((), x.dtype))
    mask = jnp.broadcast_to(mask, x.shape)
    if plan.adds:
        # The other cells stay out of the sum, where JAX's checks for NaN would see them.
        diagonal = jnp.where(mask, casts.widened(x), 0)
        values = diagonal + casts.widened(casts.spread_beside(values, x.shape, x))
    return casts.filled(mask, values, x)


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
    return linear_call(scatter, (0, 1), x, values)  # `jet` knows no scatter.


def _reorient(steps: LocalSteps, plan: plans.Reorient, x: Array) -> Array:
    plane = tuple(axis for axis, source in enumerate(plan.order) if axis != source)
    if not plane or not tuning.turns_natively(x, plane):
        return flipping.reoriented(XP, plan, x)
    return steps.apply(QuarterTurnStep(plane if plan.flipped == plane[1:] else plane[::-1]), x)


def _repeat_uniform(
    steps: LocalSteps, plan: plans.UniformRepeat, x: Array, padding: Array | None
) -> Array:
    operands = casts.widened(x), casts.wide_padding(padding, x)
    repeat = functools.partial(repeating.repeat_uniform, steps, plan)
    if plan.copies * (x.size if plan.flatten else x.shape[plan.axis]) == plan.size:
        repeated = casts.cast(repeat(*operands), x.dtype)
        return repeated if padding is None else casts.mapped_with(repeated, padding)
    resized = linear_call(repeat, (0, 1), *operands, moves=True)
    return steps.evenly_sharded(casts.cast(resized, x.dtype), plan.axis)


def _repeat_grid(steps: LocalSteps, plan: plans.GridRepeat, x: Array) -> Array:
    pairs = list(zip(plan.shape, plan.copies, strict=True))
    wide = casts.widened(x).reshape(plan.shape)
    copies = lax.broadcast_in_dim(wide, sum(pairs, ()), range(0, 2 * wide.ndim, 2))
    return casts.cast(copies.reshape([length * count for length, count in pairs]), x.dtype)


OVERRIDES: dict[Formula, Callable[..., Any]] = {
    filling.FILL: _fill,
    filling.FILL_DIAGONAL: _fill_diagonal,
    filling.ADD_DIAGONAL: _fill_diagonal,
    flipping.REORIENT: _reorient,
    repeating.REPEAT_GRID: _repeat_grid,
    repeating.REPEAT_UNIFORM: _repeat_uniform,
    reshaping.COPY: _copy,
}
