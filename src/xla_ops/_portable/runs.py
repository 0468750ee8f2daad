"""Lays out runs of `(*batch, n)` counts along an axis of a given size.

Counts may hold anything: a negative one is taken as 0, and what passes the size is dropped.
"""

import math

from xla_ops import _plans as plans
from xla_ops._portable.integers import clipped
from xla_ops._portable.shapes import arange_beside, padded, take_per_example
from xla_ops._types import Array, Namespace


def run_bounds(xp: Namespace, counts: Array, size: int) -> Array:
    """Where each run starts, then where the last ends. `size + 1` stands for anything larger."""
    lengths = clipped(xp, plans.Bounds(0, size + 1, "int64"), counts)
    bounds = xp.cumulative_sum(lengths, axis=-1, include_initial=True)
    # The sums may wrap, but only after one of them has passed `size`.
    passed = xp.cumulative_sum(xp.astype(bounds > size, xp.int64), axis=-1) > 0
    return xp.where(passed, size + 1, bounds)


def run_ids(xp: Namespace, bounds: Array, size: int, span: tuple[int, int]) -> Array:
    """The run at each position in `span`, a part of `0..size`. After the last run that is `n`."""
    places, batch = _places(xp, bounds, span), bounds.shape[:-1]
    if not batch:
        return xp.searchsorted(bounds, bounds[:1] + places, side="right") - 1
    # Examples are searched as one sorted sequence, each in a range of its own.
    example = xp.reshape(arange_beside(xp, bounds, math.prod(batch)), (*batch, 1))
    apart = bounds + example * (size + 2)
    sequence = xp.reshape(apart, (math.prod(apart.shape),))
    found = xp.searchsorted(sequence, apart[..., :1] + places, side="right")
    return found - example * bounds.shape[-1] - 1


def _places(xp: Namespace, bounds: Array, span: tuple[int, int]) -> Array:
    if not all(bounds.shape):  # With no examples, `span` may be of any length.
        return xp.broadcast_to(bounds[..., :1], (*bounds.shape[:-1], span[1] - span[0]))
    return arange_beside(xp, bounds, span[1] - span[0]) + span[0]


def repeat_indices(xp: Namespace, plan: plans.IndexRepeat, counts: Array, padding: Array) -> Array:
    dtype, length = getattr(xp, plan.dtype), counts.shape[-1]
    if plan.settled:
        indices = xp.astype(arange_beside(xp, counts, length), dtype, copy=False)
        return padded(xp, xp.repeat(indices, counts, axis=0), 0, plan.size, padding)
    ids = run_ids(xp, run_bounds(xp, counts, plan.size), plan.size, (0, plan.size))
    return xp.where(ids < length, xp.astype(ids, dtype), padding)


def segments(xp: Namespace, plan: plans.Segments, integers: Array) -> tuple[Array, ...]:
    bounds, ok = layout(xp, plan, integers)
    return (*segment_fields(xp, plan, bounds, (0, plan.size)), ok)


def layout(xp: Namespace, plan: plans.Segments, integers: Array) -> tuple[Array, Array]:
    """The bounds of the runs that counts or offsets describe, and whether each example is valid."""
    signed = clipped(xp, plans.Bounds(-(2**62), 2**62 - 1, "int64"), integers)
    counts = signed[..., 1:] - signed[..., :-1] if plan.from_offsets else signed
    bounds = run_bounds(xp, counts, plan.size)
    ok = xp.all(counts >= 0, axis=-1) & (bounds[..., -1] <= plan.size)
    return bounds, ok & (signed[..., 0] == 0) if plan.from_offsets else ok


def segment_fields(
    xp: Namespace, plan: plans.Segments, bounds: Array, span: tuple[int, int]
) -> tuple[Array, ...]:
    """Ids, positions and mask within `span`."""
    ids = run_ids(xp, bounds, plan.size, span)
    mask = ids < bounds.shape[-1] - 1
    starts = take_per_example(xp, bounds, ids, ids.ndim - 1)
    positions = xp.where(mask, _places(xp, bounds, span) - starts, 0)
    dtype = getattr(xp, plan.dtype)
    return xp.astype(ids, dtype), xp.astype(positions, dtype), mask
