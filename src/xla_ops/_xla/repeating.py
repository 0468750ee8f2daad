"""JAX's kernels for the repeats, tile and segments."""

import jax.numpy as jnp
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._limits import index_dtype
from xla_ops._portable.shapes import flattened_if
from xla_ops._types import Array, Kernel
from xla_ops._xla import casts
from xla_ops._xla import counts as device_counts
from xla_ops._xla.expand import expand, expand_ids
from xla_ops._xla.meshes import keeping_sharding


def repeat_uniform(plan: plans.UniformRepeat, x: Array, padding: Array | None) -> Array:
    operands = casts.widened(x), _wide_padding(padding, x)
    repeated = _portable.repeat_uniform(jnp, plan, *map(casts.unpacked, operands))
    return casts.cast(repeated, x.dtype)


def tile(plan: plans.Tile, x: Array) -> Array:
    source = casts.widened(x).reshape(plan.shape)
    return casts.cast(keeping_sharding(source, _portable.tile(jnp, plan, source)), x.dtype)


def repeat_ragged(
    plan: plans.RaggedRepeat,
    x: Array,
    counts: Array,
    padding: Array | None,
    expand: Kernel = expand,
) -> Array:
    x = flattened_if(jnp, plan.flatten, x)
    counts = _run_lengths(counts, x.shape[plan.axis], plan.size)
    padding = jnp.broadcast_to(_wide_padding(padding, x), counts.shape[:-1])
    return expand(plans.Expand(plan.axis, plan.size), x, counts, padding)


def repeat_indices(
    plan: plans.IndexRepeat, counts: Array, padding: Array, expand: Kernel = expand
) -> Array:
    counts = _run_lengths(counts, counts.shape[-1], plan.size)
    return expand_ids(counts, padding.astype(plan.dtype), plan.size, expand)


def segments(plan: plans.Segments, integers: Array, expand: Kernel = expand) -> tuple[Array, ...]:
    """Each field has its own computation, so that the compiler drops those that go unused."""
    if plan.from_offsets:
        well_formed = device_counts.offsets_ascend(integers) & (integers[..., 0] == 0)
        integers = device_counts.distances(integers)
    else:
        well_formed = (integers >= 0).all(axis=-1)
    *batch, length = integers.shape
    counts = _run_lengths(integers, length, plan.size)
    ids = expand_ids(counts, jnp.asarray(length, plan.dtype), plan.size, expand)

    totals = device_counts.saturated_totals(integers, plan.size)
    total = totals.max(axis=-1, initial=0)
    places = lax.broadcasted_iota(totals.dtype, (*batch, plan.size), len(batch))
    mask = places < total[..., None]
    starts = jnp.concat([jnp.zeros((*batch, 1), totals.dtype), totals], axis=-1)[..., :-1]
    spans = expand(plans.Expand(len(batch), plan.size), starts, counts, jnp.zeros_like(total))
    positions = jnp.where(mask, places - spans, 0).astype(plan.dtype)
    return ids, positions, mask, well_formed & (total <= plan.size)


def _wide_padding(padding: Array | None, x: Array) -> Array:
    dtype = casts.accumulation_dtype(x.dtype)
    return jnp.zeros((), dtype) if padding is None else casts.cast(padding, dtype)


def _run_lengths(counts: Array, length: int, size: int) -> Array:
    dtype = index_dtype(length, size)
    if counts.dtype != dtype:
        counts = casts.clipped(counts, 0, size, dtype)
    return jnp.broadcast_to(counts, (*counts.shape[:-1], length))
