"""JAX's kernels for the repeats, tile and the layout of segments."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import casts
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.mesh.constraints import keeping_sharding, varying_alike
from xla_ops._backends.jax.mesh.opaque import linear_call
from xla_ops._backends.jax.mesh.short_axes import evenly_sharded
from xla_ops._backends.jax.padding import slid
from xla_ops._backends.jax.runs import layout, totals
from xla_ops._backends.jax.runs.expand import padding_mask
from xla_ops._backends.jax.runs.scanning import prefix_sums
from xla_ops._backends.jax.runs.totals import Expand
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._reference import repeating


def repeat_uniform(on: Whole, plan: plans.UniformRepeat, x: Array, padding: Array | None) -> Array:
    operands = casts.widened(x), casts.wide_padding(padding, x)
    repeat = functools.partial(repeating.repeat_uniform, XP, plan)
    if plan.copies * (x.size if plan.flatten else x.shape[plan.axis]) == plan.size:
        repeated = casts.cast(repeat(*operands), x.dtype)
        return repeated if padding is None else casts.mapped_with(repeated, padding)
    resized = linear_call(repeat, (0, 1), *varying_alike(*operands), moves=True)
    return evenly_sharded(casts.cast(resized, x.dtype), plan.axis)


def repeat_grid(on: Whole, plan: plans.GridRepeat, x: Array) -> Array:
    pairs = list(zip(plan.shape, plan.copies, strict=True))
    wide = casts.widened(x).reshape(plan.shape)
    copies = lax.broadcast_in_dim(wide, sum(pairs, ()), range(0, 2 * wide.ndim, 2))
    return casts.cast(copies.reshape([length * count for length, count in pairs]), x.dtype)


def tile(on: Whole, plan: plans.Tile, x: Array) -> Array:
    return casts.cast(on.tile(plan, casts.widened(x).reshape(plan.shape)), x.dtype)


def repeat_ragged(
    on: Whole, plan: plans.RaggedRepeat, x: Array, counts: Array, padding: Array | None
) -> Array:
    x = repeating.reachable(XP, plan, x, counts)
    counts = totals.run_lengths(counts, x.shape[plan.axis], plan.size)
    runs = Expand(plan.axis, plan.size)
    if padding is None or not padding.ndim:
        padding = jnp.broadcast_to(casts.wide_padding(padding, x), counts.shape[:-1])
        return evenly_sharded(on.expand(runs, x, counts, padding), plan.axis)
    repeated = repeat_ragged(on, plan, x, counts, None)
    return casts.filled(padding_mask(runs, counts, x.ndim), padding, repeated)


def repeat_indices(on: Whole, plan: plans.IndexRepeat, counts: Array, padding: Array) -> Array:
    counts = totals.run_lengths(counts, counts.shape[-1], plan.size)
    padding = padding[..., 0] if padding.ndim else padding
    return on.ids(plan.size, counts, padding.astype(plan.dtype))


def segments(on: Whole, plan: plans.Segments, integers: Array) -> tuple[Array, ...]:
    """Each field has its own computation, so that the compiler drops those that go unused."""
    if plan.from_offsets:
        ok = totals.offsets_ascend(integers) & (integers[..., 0] == 0)
        integers = totals.distances(integers)
    else:
        ok = (integers >= 0).all(axis=-1)
    *batch, length = integers.shape
    counts = totals.run_lengths(integers, length, plan.size)
    ids = on.ids(plan.size, counts, jnp.asarray(length, plan.dtype))
    positions = on.positions(plan.size, counts)
    total = layout.total(plan.size, counts)
    mask = lax.broadcasted_iota(total.dtype, (*batch, plan.size), len(batch)) < total
    ok &= total[..., 0] <= plan.size
    if counts.dtype != integers.dtype:  # A count above the size has been clipped to it.
        ok &= (casts.clipped(integers, 0, plan.size + 1, total.dtype) <= plan.size).all(axis=-1)
    return ids, positions.astype(plan.dtype), keeping_sharding(counts, mask), ok


def segment_positions(on: Whole, plan: plans.Positions, ids: Array) -> Array:
    (axis,) = plan.axes
    if not ids.size:
        return ids.astype(plan.dtype)
    lines = jnp.moveaxis(casts.at_least_32_bits(ids), axis, -1)
    places = lax.broadcasted_iota(index_dtype(ids.shape[axis]), lines.shape, ids.ndim - 1)
    begins = lines != slid(lines, (ids.ndim - 1,), (1,))
    starts = prefix_sums(jnp.where(begins, places, 0), lax.max)
    return jnp.moveaxis((places - starts).astype(plan.dtype), -1, axis)
