"""Compiles kernels for JAX, replacing a portable one where XLA needs something else."""

import functools
from collections.abc import Callable, Hashable

import jax
import jax.numpy as jnp
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._types import Array, Shape
from xla_ops._xla import casts, tuning
from xla_ops._xla.expand import expand, expand_ids
from xla_ops._xla.expand_loop_free import per_example

Kernel = Callable[..., Array]


@functools.cache
def compiled(kernel: Kernel) -> Kernel:
    """The jitted form of a portable kernel, called as `(plan, *arrays)`."""
    lowering = _LOWERINGS.get(kernel) or functools.partial(kernel, jnp)

    def run(plan: Hashable, x: Array, *operands: Array) -> Array:
        # With `jit` disabled, NumPy operands arrive unconverted.
        x, *operands_ = jax.tree.map(jnp.asarray, (x, *operands))
        result = lowering(plan, x, *operands_)
        return result if kernel is _portable.repeat_indices else _with_weak_type_of(x, result)

    run.__name__ = run.__qualname__ = kernel.__name__
    return jax.jit(run, static_argnums=0)


def _with_weak_type_of(x: Array, result: Array) -> Array:
    if result.dtype != x.dtype or jax.typeof(result).weak_type == jax.typeof(x).weak_type:
        return result
    # JAX has no public cast to a weak type, but `full_like` does one for a scalar.
    return per_example(lambda element: lax.full_like(x, element, shape=()), result.ndim)(result)


def _wide_padding(padding: Array | None, x: Array) -> Array:
    dtype = casts.accumulation_dtype(x.dtype)
    return jnp.zeros((), dtype) if padding is None else casts.cast(padding, dtype)


def _repeat_uniform(plan: plans.UniformRepeat, x: Array, padding: Array | None) -> Array:
    repeated = _portable.repeat_uniform(jnp, plan, casts.widened(x), _wide_padding(padding, x))
    return casts.cast(repeated, x.dtype)


def _tile(plan: plans.Tile, x: Array) -> Array:
    return casts.cast(_portable.tile(jnp, plan, casts.widened(x)), x.dtype)


def _run_lengths(counts: Array, length: int, size: int) -> Array:
    clipped = casts.clipped(counts, 0, size, casts.index_dtype(length, size))
    return jnp.broadcast_to(clipped, (length,))


def _repeat_ragged(
    plan: plans.RaggedRepeat, x: Array, counts: Array, padding: Array | None
) -> Array:
    x = _portable.flattened_if(jnp, plan.flatten, x)
    counts = _run_lengths(counts, x.shape[plan.axis], plan.size)
    return expand(x, counts, _wide_padding(padding, x), axis=plan.axis, size=plan.size)


def _repeat_indices(plan: plans.IndexRepeat, counts: Array, padding: Array) -> Array:
    counts = _run_lengths(counts, len(counts), plan.size)
    return expand_ids(counts, padding.astype(plan.dtype), plan.size)


def _roll(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    if not shifts:
        return _portable.roll(jnp, plan, x)
    # Under `vmap` over the shifts, the gradient of a shared `x` is a sum.
    rolled = _portable.flattened_if(jnp, plan.flatten, casts.widened(x))
    for axis, shift in zip(plan.axes, shifts, strict=True):
        length = rolled.shape[axis]
        # A gather is faster forwards on the CPU, but its gradient is a far slower scatter.
        rolled = lax.dynamic_slice_in_dim(
            jnp.concat([rolled, rolled], axis=axis),
            length - casts.modulo(shift, length),
            length,
            axis,
            allow_negative_indices=False,
        )
    return casts.cast(rolled.reshape(x.shape), x.dtype)


def _spread_into(x: Array, value: Array, shape: Shape) -> Array:
    """`value` broadcast to `shape` in the dtype of `x`, which is not empty."""
    if casts.is_narrow_float(x.dtype):
        # Tied to `x`, a shared value is mapped with it while still wide, and so summed wide.
        anchor = casts.widened(x[(0,) * x.ndim])
        value = jnp.where(True, value.astype(anchor.dtype), anchor)
    return casts.spread(value, shape, x.dtype)


def _fill(_: None, x: Array, value: Array) -> Array:
    if not x.size:
        return x
    # Unlike `full_like`, this uses `x`, which keeps its sharding and its donated buffer.
    return jnp.where(True, _spread_into(x, value, x.shape), x)


def _fill_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    scatter = functools.partial(_scatter_diagonal, plan)
    if tuning.cpu_scatters_in_place(x.dtype):
        return scatter(x, value)
    mask = functools.partial(_mask_diagonal, plan)
    return lax.platform_dependent(x, value, cpu=mask, default=scatter)


def _mask_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    return _portable.fill_diagonal(jnp, plan, x, _spread_into(x, value, x.shape))


def _scatter_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    height, width = x.shape[:2]
    cells = height - height // (width + 1) if plan.wrap else min(height, width)
    steps = jnp.arange(cells, dtype=casts.index_dtype(height, width))
    cell_indices = (steps + steps // width, steps % width) if plan.wrap else (steps,) * x.ndim
    return x.at[cell_indices].set(
        _spread_into(x, value, (cells,)),
        mode="promise_in_bounds",
        indices_are_sorted=True,
        unique_indices=True,
        wrap_negative_indices=False,
    )


def _quantize(plan: plans.Quantize, value: Array, scale: Array, zero_point: Array) -> Array:
    # XLA turns division by a constant or a broadcast into multiplication by a reciprocal, which
    # rounds ties differently. This divisor equals `scale` but is neither.
    divisor = jnp.where(value == scale, value, scale)
    return _portable.quantize(jnp, plan, value, divisor, zero_point)


_LOWERINGS: dict[Kernel, Kernel] = {
    _portable.fill: _fill,
    _portable.fill_diagonal: _fill_diagonal,
    _portable.quantize: _quantize,
    _portable.repeat_indices: _repeat_indices,
    _portable.repeat_ragged: _repeat_ragged,
    _portable.repeat_uniform: _repeat_uniform,
    _portable.roll: _roll,
    _portable.tile: _tile,
}
