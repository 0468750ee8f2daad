"""JAX's kernels for the repeats, tile and segments."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import casts
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.mesh.constraints import keeping_sharding
from xla_ops._backends.jax.runs import layout, totals
from xla_ops._backends.jax.runs.totals import Expand
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._reference import repeating


def repeat_uniform(on: Whole, plan: plans.UniformRepeat, x: Array, padding: Array | None) -> Array:
    operands = casts.widened(x), _wide_padding(padding, x)
    repeated = repeating.repeat_uniform(XP, plan, *map(casts.unpacked, operands))
    return casts.cast(repeated, x.dtype)


def tile(on: Whole, plan: plans.Tile, x: Array) -> Array:
    return casts.cast(on.tile(plan, casts.widened(x).reshape(plan.shape)), x.dtype)


def repeat_ragged(
    on: Whole, plan: plans.RaggedRepeat, x: Array, counts: Array, padding: Array | None
) -> Array:
    x = repeating.reachable(XP, plan, x, counts)
    counts = _run_lengths(counts, x.shape[plan.axis], plan.size)
    padding = jnp.broadcast_to(_wide_padding(padding, x), counts.shape[:-1])
    return on.expand(Expand(plan.axis, plan.size), x, counts, padding)


def repeat_indices(on: Whole, plan: plans.IndexRepeat, counts: Array, padding: Array) -> Array:
    counts = _run_lengths(counts, counts.shape[-1], plan.size)
    return on.ids(plan.size, counts, padding.astype(plan.dtype))


def segments(on: Whole, plan: plans.Segments, integers: Array) -> tuple[Array, ...]:
    """Each field has its own computation, so that the compiler drops those that go unused."""
    if plan.from_offsets:
        ok = totals.offsets_ascend(integers) & (integers[..., 0] == 0)
        integers = totals.distances(integers)
    else:
        ok = (integers >= 0).all(axis=-1)
    *batch, length = integers.shape
    counts = _run_lengths(integers, length, plan.size)
    ids = on.ids(plan.size, counts, jnp.asarray(length, plan.dtype))
    positions = on.positions(plan.size, counts)
    total = layout.total(plan.size, counts)
    mask = lax.broadcasted_iota(total.dtype, (*batch, plan.size), len(batch)) < total
    ok &= total[..., 0] <= plan.size
    if counts.dtype != integers.dtype:  # A count above the size has been clipped to it.
        ok &= (casts.clipped(integers, 0, plan.size + 1, total.dtype) <= plan.size).all(axis=-1)
    return ids, positions.astype(plan.dtype), keeping_sharding(counts, mask), ok


def _wide_padding(padding: Array | None, x: Array) -> Array:
    dtype = casts.accumulation_dtype(x.dtype)
    return jnp.zeros((), dtype) if padding is None else casts.cast(padding, dtype)


def _run_lengths(counts: Array, length: int, size: int) -> Array:
    dtype = index_dtype(length, size)
    if counts.dtype not in (dtype, np.int64):
        counts = casts.clipped(counts, 0, size, dtype)
    return jnp.broadcast_to(counts, (*counts.shape[:-1], length))
