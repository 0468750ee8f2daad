"""Expands and reduces runs with whole-array operations, where no C++ kernel can be used."""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax.casts import XP, constant, unsigned
from xla_ops._backends.jax.padding import lengthened, padded, shifted
from xla_ops._backends.jax.primitives import Target, per_example
from xla_ops._backends.jax.runs import blocks, locating
from xla_ops._backends.jax.runs.ascending import added, combined, combined_into, taken
from xla_ops._backends.jax.tuning import SORTED_ROW_WIDTHS, SUM_BLOCK
from xla_ops._core.dtypes import INT32_MAX, dtype_kind, identity, index_dtype
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._reference.layout import holds_runs
from xla_ops._reference.reshaping import along
from xla_ops._reference.run_steps import ExpandStep, ExtremeStep, ReduceStep, SumStep
from xla_ops._reference.steps import Runs


def expand(target: Target, axis: int, runs: Runs[Array], x: Array, padding: Array) -> Array:
    ended = locating.run_ids(target, runs.counts, runs.size)
    return take_or_pad(x, axis, *run_sources(ended, runs.length, runs.has_lead), padding)


def run_sources(ended: Array, length: int, has_lead: bool) -> tuple[Array, Array]:
    """Return each position's run, and whether it lies in one. The runs ascend.

    `ended` says how many counts, including a lead, have ended by each position.
    """
    if not has_lead:
        return ended, ended < length
    return ended - 1, (ended > 0) & (ended <= length)


def sums(target: Target, step: SumStep, x: Array, counts: Array) -> Array:
    reduce = _reduced_in_blocks if _suits_blocks(target, step, x, counts) else scattered_sums
    return reduce(target, step, x, counts)


def scattered_sums(target: Target, step: SumStep, x: Array, counts: Array) -> Array:
    """Sum with a scatter. It reads each entry once, so XLA can fuse whatever computes `x`."""
    batch_ndim, ids = counts.ndim - 1, locating.run_ids(target, counts, step.size)
    add = functools.partial(_add_runs, target, step.axis - batch_ndim)
    ends = locating.run_ends(target, counts, step.size)
    return _without_lead(step, per_example(add, batch_ndim)(x, ends, ids))


def extremes(target: Target, step: ExtremeStep, x: Array, counts: Array) -> Array:
    as_integers = target.may_be_partitioned and dtype_kind(x.dtype) == "floating"
    return (_extremes_as_integers if as_integers else _extremes)(target, step, x, counts)


def _extremes(target: Target, step: ExtremeStep, x: Array, counts: Array) -> Array:
    if _suits_blocks(target, step, x, counts):
        return _reduced_in_blocks(target, step, x, counts)
    batch_ndim, ids = counts.ndim - 1, locating.run_ids(target, counts, step.size)
    axis = step.axis - batch_ndim
    extreme = functools.partial(combined, target, step.how, axis=axis, length=counts.shape[-1])
    return _without_lead(step, per_example(extreme, batch_ndim)(x, ids))


def _suits_blocks(target: Target, step: ReduceStep, x: Array, counts: Array) -> bool:
    if not target.is_one("gpu") or is_symbolic(*x.shape, *counts.shape) or x.size >= INT32_MAX:
        return False
    # Wider rows fill a warp, and are scattered as fast.
    return math.prod(x.shape[step.axis + 1 :]) < SORTED_ROW_WIDTHS.start


def _reduced_in_blocks(target: Target, step: ReduceStep, x: Array, counts: Array) -> Array:
    ends = lax.optimization_barrier(locating.run_ends(target, counts, step.size))
    starts, first = shifted(ends, (ends.ndim - 1,), (1,)), int(step.has_lead)
    return blocks.reduced(step.how, step.axis, x, starts[..., first:], ends[..., first:])


def _without_lead(step: ReduceStep, reduced: Array) -> Array:
    """Drop the lead's result, since the scatters reduce the lead like any run."""
    return lax.slice_in_dim(reduced, 1, None, axis=step.axis) if step.has_lead else reduced


def _extremes_as_integers(target: Target, step: ExtremeStep, x: Array, counts: Array) -> Array:
    """Compare floats as integers, since XLA drops a NaN from a float extreme across devices."""
    limits = np.iinfo(f"int{8 * x.dtype.itemsize}")
    highest = constant(limits.max, limits.dtype)

    def ordered(bits: Array) -> Array:
        """Flip the magnitude bits of negative floats, so they sort. This is its own inverse."""
        return jnp.where(bits < 0, bits ^ highest, bits)

    # NaN must win, so it becomes the integer at the other end of the range from the identity.
    nan = np.asarray(~identity(step.how, limits.dtype))
    keys = jnp.where(jnp.isnan(x), nan, ordered(lax.bitcast_convert_type(x, limits.dtype)))
    extreme_keys = _extremes(target, step, keys, counts)
    results = lax.bitcast_convert_type(ordered(extreme_keys), x.dtype)
    is_empty = extreme_keys == identity(step.how, limits.dtype)
    return jnp.where(is_empty, identity(step.how, x.dtype), results)


def take_or_pad(x: Array, axis: int, sources: Array, has_source: Array, padding: Array) -> Array:
    """Gather from `x` at each example's ascending `sources`, and pad where it has no source."""
    axis -= padding.ndim

    def take(x: Array, sources: Array, has_source: Array, padding: Array) -> Array:
        return jnp.where(along(XP, has_source, axis, x.ndim), taken(x, sources, axis), padding)

    return per_example(take, padding.ndim)(x, sources, has_source, padding)


def positions(
    target: Target, runs: Runs[Array], apply: Callable[..., Array] | None = None
) -> Array:
    """Return each position's distance from the start of its run, or 0 in the padding.

    If given, `apply` runs the step that spreads the starts over their runs.
    """
    counts, size = runs.counts, runs.size
    if not exceeds(counts.shape[-1], 0):  # A gather needs an axis that is surely not empty.
        counts = lengthened(counts, counts.ndim - 1)
    totals, batch = locating.totals(target, counts, size), counts.shape[:-1]
    starts = jnp.concat([jnp.zeros((*batch, 1), totals.dtype), totals], axis=-1)[..., :-1]
    zeros = jnp.zeros(batch, totals.dtype)
    if apply:
        run_starts = apply(ExpandStep(axis=len(batch), size=size), starts, counts, zeros)
    else:
        run_starts = expand(target, len(batch), Runs(counts, size), starts, zeros)
    places = lax.broadcasted_iota(totals.dtype, run_starts.shape, len(batch))
    is_used = holds_runs(XP, runs, total(target, Runs(counts, size)))
    return jnp.where(is_used, places - run_starts, 0).astype(index_dtype(size))


def total(target: Target, runs: Runs[Array]) -> Array:
    totals = locating.totals(target, runs.counts, runs.size)
    if target.is_one("gpu") and exceeds(runs.length, 0):
        return totals[..., -1:]
    return totals.max(axis=-1, keepdims=True, initial=0)


def _add_runs(target: Target, axis: int, expanded: Array, ends: Array, ids: Array) -> Array:
    """Sum one example's runs. A scatter adds term by term, so long runs are summed in pieces.

    Every `SUM_BLOCK` positions, the run in progress starts a new piece. Pieces are numbered in
    order.
    """
    (length,), (size,) = ends.shape, ids.shape
    full_blocks = size // SUM_BLOCK
    if (
        not (is_symbolic(full_blocks) or exceeds(size, SUM_BLOCK))
        or dtype_kind(expanded.dtype) == "integer"
    ):
        return added(target, expanded, ids, axis, length)
    dtype = unsigned(ids.dtype)
    ids, ends = ids.astype(dtype), ends.astype(dtype)
    count = length + full_blocks + 1
    numbers = jnp.where(
        ids < length, ids + lax.iota(dtype, size) // SUM_BLOCK, constant(count, dtype)
    )
    pieces = added(target, expanded, numbers, axis, count)
    first_blocks = jnp.concat([jnp.zeros(1, dtype), ends // SUM_BLOCK])
    first_pieces = lax.iota(dtype, length) + first_blocks[:-1]

    later_blocks = lax.iota(dtype, full_blocks + 1) + 1
    if not exceeds(size, 0):  # A gather needs an axis that is surely not empty.
        ids = padded(ids, [(0, 1)], jnp.asarray(length).astype(dtype))
    owners = taken(ids, later_blocks * SUM_BLOCK - 1, 0)
    later = taken(pieces, owners + later_blocks, axis)
    # One run may also have too many pieces.
    if is_symbolic(full_blocks) or full_blocks > SUM_BLOCK:
        groups = (later_blocks - 1) // SUM_BLOCK * SUM_BLOCK
        leaders = jnp.maximum(groups, taken(first_blocks, owners, 0))
        later = added(target, later, leaders, axis, full_blocks + 1)
    # The blocks of padding add zeros to the last run, so that no index is dropped.
    later = jnp.where(along(XP, owners < length, axis, later.ndim), later, 0)
    later = lax.optimization_barrier(later)  # A scatter that read `pieces` could not be in place.
    receivers = taken(first_pieces, owners, 0)
    # The gather comes last, so that it can fuse with whatever uses the sums.
    return taken(combined_into(target, "add", pieces, later, receivers, axis), first_pieces, axis)
