"""Expands and sums runs with whole-array operations, wherever the native kernels do not serve."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax.casts import unsigned
from xla_ops._backends.jax.padding import lengthened, padded
from xla_ops._backends.jax.primitives import per_example
from xla_ops._backends.jax.runs.totals import Expand, prefix_sums, saturated_totals
from xla_ops._backends.jax.tuning import SUM_BLOCK
from xla_ops._core.dtypes import dtype_kind, index_dtype
from xla_ops._core.shapes import exceeds, is_symbolic, on_axis, resized

_ASCENDING: dict[str, Any] = {"indices_are_sorted": True, "wrap_negative_indices": False}


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    return take_runs(x, _run_ids(_run_ends(counts, plan.size), plan.size), padding, plan.axis)


def sum_runs(plan: Expand, expanded: Array, counts: Array) -> Array:
    ends, batch_ndim = _run_ends(counts, plan.size), counts.ndim - 1
    add = per_example(functools.partial(_add_runs, axis=plan.axis - batch_ndim), batch_ndim)
    return add(expanded, ends, _run_ids(ends, plan.size))


def take_runs(x: Array, ids: Array, padding: Array, axis: int, *, checked: bool = False) -> Array:
    """The elements of `x` at `ids` along `axis`, and `padding` where an id is past the end.

    Outside a lowering, `checkify` may have the gather `checked`, and would report such an id.
    """
    batch_ndim = ids.ndim - 1
    axis -= batch_ndim

    def take(x: Array, ids: Array, padding: Array) -> Array:
        inside = (ids < x.shape[axis]).reshape(resized((1,) * x.ndim, axis, ids.shape[0]))
        sources = jnp.minimum(ids, x.shape[axis] - 1) if checked else ids
        return jnp.where(inside, _taken(x, sources, axis), padding)

    return per_example(take, batch_ndim)(x, ids, padding)


def ids(size: int, counts: Array, padding: Array) -> Array:
    ended = _run_ids(_run_ends(counts, size), size)
    return jnp.where(ended < counts.shape[-1], ended.astype(padding.dtype), padding[..., None])


def positions(size: int, counts: Array, expand: Callable[..., Array] = expand) -> Array:
    """Each position's distance from the start of its run, and 0 in the padding."""
    if not exceeds(counts.shape[-1], 0):  # A gather needs an axis that is surely not empty.
        counts = lengthened(counts, counts.ndim - 1)
    totals, batch = saturated_totals(counts, size), counts.shape[:-1]
    starts = jnp.concat([jnp.zeros((*batch, 1), totals.dtype), totals], axis=-1)[..., :-1]
    spans = expand(Expand(len(batch), size), starts, counts, jnp.zeros(batch, totals.dtype))
    places = lax.broadcasted_iota(totals.dtype, spans.shape, len(batch))
    return jnp.where(places < total(size, counts), places - spans, 0).astype(index_dtype(size))


def total(size: int, counts: Array) -> Array:
    return saturated_totals(counts, size).max(axis=-1, keepdims=True, initial=0)


def _add_runs(expanded: Array, ends: Array, ids: Array, axis: int) -> Array:
    """One example's sums. A scatter adds one by one, so long runs are summed in pieces.

    Every `SUM_BLOCK` positions, the run in progress starts a new piece. Pieces are numbered in
    order, and the padding has its own.
    """
    (length,), (size,) = ends.shape, ids.shape
    blocks = size // SUM_BLOCK
    if (
        not (is_symbolic(blocks) or exceeds(size, SUM_BLOCK))
        or dtype_kind(expanded.dtype) == "integer"
    ):
        return lax.slice_in_dim(_added(expanded, ids, axis, length + 1), 0, length, axis=axis)
    dtype = unsigned(ids.dtype)
    ids, ends = ids.astype(dtype), ends.astype(dtype)
    pieces = _added(expanded, ids + lax.iota(dtype, size) // SUM_BLOCK, axis, length + blocks + 2)
    first_blocks = jnp.concat([jnp.zeros(1, dtype), ends // SUM_BLOCK])
    sums = _taken(pieces, lax.iota(dtype, length) + first_blocks[:-1], axis)

    later_blocks = lax.iota(dtype, blocks + 1) + 1
    if not exceeds(size, 0):  # A gather needs an axis that is surely not empty.
        ids = padded(ids, [(0, 1)], jnp.asarray(length).astype(dtype))
    owners = _taken(ids, later_blocks * SUM_BLOCK - 1, 0)
    later = _taken(pieces, owners + later_blocks, axis)
    if is_symbolic(blocks) or blocks > SUM_BLOCK:  # The pieces of one run may be too many as well.
        groups = (later_blocks - 1) // SUM_BLOCK * SUM_BLOCK
        later = _added(
            later, jnp.maximum(groups, _taken(first_blocks, owners, 0)), axis, blocks + 1
        )
    return sums.at[on_axis(owners, axis)].add(later, mode="drop", **_ASCENDING)


def _taken(array: Array, indices: Array, axis: int) -> Array:
    return array.at[on_axis(indices, axis)].get(mode="clip", **_ASCENDING)


def _added(values: Array, indices: Array, axis: int, length: int) -> Array:
    zeros = jnp.zeros(resized(values.shape, axis, length), values.dtype)
    return zeros.at[on_axis(indices, axis)].add(values, mode="promise_in_bounds", **_ASCENDING)


def _run_ends(counts: Array, size: int) -> Array:
    dtype = index_dtype(counts.shape[-1], size)
    return jnp.minimum(saturated_totals(counts, size), size).astype(dtype)


def _run_ids(ends: Array, size: int) -> Array:
    """For each output position, how many runs have ended by then."""

    def count_endings(ends: Array) -> Array:
        return jnp.zeros(size, ends.dtype).at[ends].add(1, mode="drop", **_ASCENDING)

    return prefix_sums(per_example(count_endings, ends.ndim - 1)(ends))
