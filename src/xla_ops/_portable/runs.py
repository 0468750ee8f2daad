"""Lays out runs of `(*batch, n)` counts along an axis of a given size.

Counts may hold anything: a negative one is taken as 0, and what passes the size is dropped.
"""

import math

from xla_ops import _plans as plans
from xla_ops._portable.integers import clipped
from xla_ops._portable.shapes import arange_beside, take_per_example
from xla_ops._types import Array, Namespace


def run_bounds(xp: Namespace, counts: Array, size: int) -> Array:
    """Where each run starts, then where the last ends. `size + 1` stands for anything larger."""
    lengths = clipped(xp, plans.Bounds(0, size + 1), counts)
    bounds = xp.cumulative_sum(lengths, axis=-1, include_initial=True)
    # The sums may wrap, but only after one of them has passed `size`.
    passed = xp.cumulative_sum(xp.astype(bounds > size, xp.int64), axis=-1) > 0
    return xp.where(passed, size + 1, bounds)


def run_ids(xp: Namespace, bounds: Array, size: int) -> Array:
    """The run at each of `size` positions, or `n` after the last one."""
    batch, length = bounds.shape[:-1], bounds.shape[-1] - 1
    # Examples are searched as one sorted sequence, each in a range of its own.
    example = xp.reshape(arange_beside(xp, bounds, math.prod(batch)), (*batch, 1))
    origin = example * (size + 2)
    ends = xp.reshape(bounds + origin, (math.prod(bounds.shape),))
    places = origin + arange_beside(xp, bounds, size)
    return xp.searchsorted(ends, places, side="right") - example * (length + 1) - 1


def repeat_indices(xp: Namespace, plan: plans.IndexRepeat, counts: Array, padding: Array) -> Array:
    ids = run_ids(xp, run_bounds(xp, counts, plan.size), plan.size)
    return xp.where(ids < counts.shape[-1], xp.astype(ids, getattr(xp, plan.dtype)), padding)


def segments(xp: Namespace, plan: plans.Segments, integers: Array) -> tuple[Array, ...]:
    counts, ok = checked_counts(xp, plan, integers)
    bounds = run_bounds(xp, counts, plan.size)
    return (
        *segment_fields(xp, plan.size, plan.dtype, bounds),
        ok & (bounds[..., -1] <= plan.size),
    )


def checked_counts(xp: Namespace, plan: plans.Segments, integers: Array) -> tuple[Array, Array]:
    """The counts that `integers` describe, and whether each example's are well formed."""
    signed = clipped(xp, plans.Bounds(-(2**62), 2**62 - 1), integers)
    if not plan.from_offsets:
        return signed, xp.all(signed >= 0, axis=-1)
    counts = xp.diff(signed, axis=-1)
    return counts, xp.all(counts >= 0, axis=-1) & (signed[..., 0] == 0)


def segment_fields(xp: Namespace, size: int, dtype: str, bounds: Array) -> tuple[Array, ...]:
    """Ids, positions and mask."""
    ids = run_ids(xp, bounds, size)
    mask = ids < bounds.shape[-1] - 1
    starts = take_per_example(xp, bounds, ids, ids.ndim - 1)
    positions = xp.where(mask, arange_beside(xp, bounds, size) - starts, 0)
    return xp.astype(ids, getattr(xp, dtype)), xp.astype(positions, getattr(xp, dtype)), mask
