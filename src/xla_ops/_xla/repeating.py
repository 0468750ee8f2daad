"""JAX's kernels for the repeats, tile and segments."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._limits import index_dtype
from xla_ops._portable.shapes import flattened_if
from xla_ops._types import Array, Kernel
from xla_ops._xla import casts, layout, runs_loop_free
from xla_ops._xla import counts as device_counts
from xla_ops._xla.expand import expand as local_expand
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
    expand: Kernel = local_expand,
) -> Array:
    x = flattened_if(jnp, plan.flatten, x)
    counts = _run_lengths(counts, x.shape[plan.axis], plan.size)
    padding = jnp.broadcast_to(_wide_padding(padding, x), counts.shape[:-1])
    return expand(plans.Expand(plan.axis, plan.size), x, counts, padding)


def repeat_indices(
    plan: plans.IndexRepeat, counts: Array, padding: Array, expand: Kernel | None = None
) -> Array:
    counts = _run_lengths(counts, counts.shape[-1], plan.size)
    return _ids(plan.size, counts, padding.astype(plan.dtype), expand)


def segments(
    plan: plans.Segments, integers: Array, expand: Kernel | None = None
) -> tuple[Array, ...]:
    """Each field has its own computation, so that the compiler drops those that go unused."""
    if plan.from_offsets:
        ok = device_counts.offsets_ascend(integers) & (integers[..., 0] == 0)
        integers = device_counts.distances(integers)
    else:
        ok = (integers >= 0).all(axis=-1)
    *batch, length = integers.shape
    counts = _run_lengths(integers, length, plan.size)
    ids = _ids(plan.size, counts, jnp.asarray(length, plan.dtype), expand)
    if expand is None:
        positions = layout.positions(plan.size, counts)
    else:
        positions = runs_loop_free.positions(plan.size, counts, expand)
    total = layout.total(plan.size, counts)
    mask = lax.broadcasted_iota(total.dtype, (*batch, plan.size), len(batch)) < total
    ok &= total[..., 0] <= plan.size
    if counts.dtype != integers.dtype:  # A count above the size has been clipped to it.
        ok &= (casts.clipped(integers, 0, plan.size + 1, total.dtype) <= plan.size).all(axis=-1)
    return ids, positions.astype(plan.dtype), keeping_sharding(counts, mask), ok


def _ids(size: int, counts: Array, padding: Array, expand: Kernel | None) -> Array:
    if expand is None:
        return layout.ids(size, counts, padding)
    axis = counts.ndim - 1
    runs = keeping_sharding(counts, lax.broadcasted_iota(padding.dtype, counts.shape, axis))
    padding = jnp.broadcast_to(padding, counts.shape[:-1])
    return expand(plans.Expand(axis, size), runs, counts, padding)


def _wide_padding(padding: Array | None, x: Array) -> Array:
    dtype = casts.accumulation_dtype(x.dtype)
    return jnp.zeros((), dtype) if padding is None else casts.cast(padding, dtype)


def _run_lengths(counts: Array, length: int, size: int) -> Array:
    dtype = index_dtype(length, size)
    if counts.dtype not in (dtype, np.int64):
        counts = casts.clipped(counts, 0, size, dtype)
    return jnp.broadcast_to(counts, (*counts.shape[:-1], length))
