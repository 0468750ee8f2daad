"""JAX's rules for the steps that compute integers from counts, offsets or ids."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import binding, layout, primitives
from xla_ops._backends.jax.casts import clipped, constant
from xla_ops._backends.jax.constraints import for_scatter, sharded_like
from xla_ops._backends.jax.default_rules import batch_in_front
from xla_ops._backends.jax.library import native_or
from xla_ops._backends.jax.padding import padded, shifted
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import locating, portable
from xla_ops._backends.jax.runs.prefix_sums import prefix_sums
from xla_ops._core import compat
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.shapes import exceeds
from xla_ops._reference.index_steps import (
    BoundsStep,
    CountsBetweenStep,
    GroupStep,
    IdPositionsStep,
    IdsStep,
    IndexStep,
    PositionsStep,
    TotalStep,
)


def _result_type(step: IndexStep, integers: Any, *_: Any) -> Any:
    shape = step.result_shape(integers)
    return compat.retyped(integers, shape=shape, dtype=step.dtype, weak_type=False)


def _lower_bounds(target: Target, step: BoundsStep, counts: Array) -> Array:
    ends = locating.run_ends(target, counts, step.size).astype(step.dtype)
    return ends if step.has_lead else padded(ends, [*[(0, 0)] * (ends.ndim - 1), (1, 0)])


def _lower_total(target: Target, step: TotalStep, counts: Array) -> Array:
    return portable.total(target, step.runs(counts))


def _lower_positions(target: Target, step: PositionsStep, counts: Array) -> Array:
    positions = portable.positions(target, step.runs(counts))
    return sharded_like(counts, positions) if target.is_partitioned else positions


def _lower_ids(target: Target, step: IdsStep, counts: Array, padding: Array) -> Array:
    ended = locating.run_ids(target, counts, step.size)
    sources, has_source = portable.run_sources(ended, step.runs(counts).length, step.has_lead)
    ids = jnp.where(has_source, sources.astype(step.dtype), padding[..., None])
    return sharded_like(counts, ids) if target.is_partitioned else ids


def _batch_ids(step: IdsStep, arrays: Sequence[Array], mapped: Any) -> tuple[Array, int]:
    if mapped[0] is not None:
        return batch_in_front(step, arrays, mapped)
    # Only the padding differs between the examples, so the counts are not copied.
    runs, padding = step.runs(arrays[0]), jnp.moveaxis(arrays[1], mapped[1], 0)
    shared = layout.ids(runs, jnp.asarray(runs.length).astype(runs.counts.dtype))[None]
    return jnp.where(shared < runs.length, shared.astype(padding.dtype), padding[..., None]), 0


def _lower_counts_between(_: Target, step: CountsBetweenStep, offsets: Array) -> Array:
    ends = clipped(offsets, 0, step.size, offsets.dtype)
    ends = prefix_sums(ends, lax.max) if step.may_decrease else ends
    return ends - shifted(ends, (ends.ndim - 1,), (1,))


def _lower_id_positions(_: Target, step: IdPositionsStep, ids: Array) -> Array:
    places = lax.broadcasted_iota(index_dtype(ids.shape[-1]), ids.shape, ids.ndim - 1)
    begins = ids != shifted(ids, (ids.ndim - 1,), (1,))
    return (places - prefix_sums(jnp.where(begins, places, 0), lax.max)).astype(step.dtype)


def _group_types(step: GroupStep, ids: Any) -> list[Any]:
    order = _result_type(step, ids)
    return [order, compat.retyped(order, shape=step.counts_shape(ids))]


def _lower_group(target: Target, step: GroupStep, ids: Array) -> list[Array]:
    segments, dtype, batch_ndim = step.segments, step.dtype, ids.ndim - 1
    keys = clipped(ids, -1, segments, index_dtype(segments))
    keys = jnp.where(keys < 0, segments, keys)
    places = lax.broadcasted_iota(dtype, ids.shape, batch_ndim)
    sorted_keys, order = lax.sort_key_val(keys, places)
    amounts = jnp.ones_like(places)
    if target.is_one("gpu") and exceeds(ids.shape[-1], 0):
        # The additions for one id would queue up. So only a segment's first and last entries add.
        is_first, is_last = (
            sorted_keys != shifted(sorted_keys, (batch_ndim,), (side,), constant(-1, keys.dtype))
            for side in (1, -1)
        )
        amounts = jnp.where(is_last, places + 1, 0) - jnp.where(is_first, places, 0)
        keys = jnp.where(is_first | is_last, sorted_keys, segments)

    def count(keys: Array, amounts: Array) -> Array:
        keys, zeros = for_scatter(target.devices, keys, 0, segments), jnp.zeros(segments, dtype)
        amounts = for_scatter(target.devices, amounts, 0)
        return zeros.at[keys].add(amounts, mode="drop", wrap_negative_indices=False)

    return [order, primitives.per_example(count, batch_ndim)(keys, amounts)]


# These steps work along the last axis, so the default batching rule of `primitives.define` fits.
binding.register(IndexStep, result_type=_result_type, batch=None)
binding.register(BoundsStep, lower=native_or(_lower_bounds))
binding.register(TotalStep, lower=native_or(_lower_total))
binding.register(PositionsStep, lower=native_or(_lower_positions))
binding.register(IdsStep, lower=native_or(_lower_ids), batch=_batch_ids)
binding.register(CountsBetweenStep, lower=native_or(_lower_counts_between))
binding.register(IdPositionsStep, lower=native_or(_lower_id_positions))
binding.register(
    GroupStep, result_type=_group_types, lower=native_or(_lower_group), multiple_results=True
)
