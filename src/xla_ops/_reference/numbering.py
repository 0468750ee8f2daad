"""Lays out runs of `(*batch, n)` counts along an axis of a given size.

Counts may hold anything: a negative one is taken as 0, and what passes the size is dropped.
"""

import math

from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.shapes import is_empty, swapped
from xla_ops._core.types import A, Namespace
from xla_ops._reference.narrowing import clipped
from xla_ops._reference.reshaping import arange_beside, flattened_if, padded, take_per_example

_HUGE = 2**62


def run_bounds(xp: Namespace[A], counts: A, size: int) -> A:
    """Where each run starts, then where the last ends. `size + 1` stands for anything larger."""
    lengths = clipped(xp, counts, 0, size + 1)
    bounds = xp.cumulative_sum(lengths, axis=-1, include_initial=True)
    # The sums may wrap, but only after one of them has passed `size`.
    passed = xp.cumulative_sum(xp.astype(bounds > size, xp.int64), axis=-1) > 0
    return xp.where(passed, size + 1, bounds)


def run_ids(xp: Namespace[A], bounds: A, size: int, span: tuple[int, int]) -> A:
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


def _places(xp: Namespace[A], bounds: A, span: tuple[int, int]) -> A:
    if is_empty(bounds.shape):  # With no examples, `span` may be of any length.
        return xp.broadcast_to(bounds[..., :1], (*bounds.shape[:-1], span[1] - span[0]))
    return arange_beside(xp, bounds, span[1] - span[0]) + span[0]


def repeat_indices(xp: Namespace[A], plan: plans.IndexRepeat, counts: A, padding: A) -> A:
    dtype, length = getattr(xp, plan.dtype), counts.shape[-1]
    if plan.settled:
        indices = xp.astype(arange_beside(xp, counts, length), dtype, copy=False)
        return padded(xp, xp.repeat(indices, counts, axis=0), 0, plan.size, padding)
    ids = run_ids(xp, run_bounds(xp, counts, plan.size), plan.size, (0, plan.size))
    return xp.where(ids < length, xp.astype(ids, dtype), padding)


def segments(xp: Namespace[A], plan: plans.Segments, integers: A) -> tuple[A, ...]:
    bounds, ok = layout(xp, plan, integers)
    return (*segment_fields(xp, plan, bounds, (0, plan.size)), ok)


def layout(xp: Namespace[A], plan: plans.Segments, integers: A) -> tuple[A, A]:
    """The bounds of the runs that counts or offsets describe, and whether each example is valid."""
    counts = counts_in(xp, integers, plan.from_offsets)
    bounds = run_bounds(xp, counts, plan.size)
    ok = xp.all(counts >= 0, axis=-1) & (bounds[..., -1] <= plan.size)
    if plan.from_offsets:
        ok &= xp.astype(integers[..., 0], xp.int64) == 0  # type: ignore[comparison-overlap]
    return bounds, ok


def counts_in(xp: Namespace[A], integers: A, from_offsets: bool) -> A:
    """Counts in int64, which saturate. Offsets that decrease give -1."""
    if not from_offsets:
        return clipped(xp, integers, -_HUGE, _HUGE)
    signed = xp.astype(integers, xp.int64, copy=False)
    if integers.dtype == xp.uint64:  # With the top bit turned over, they keep their order.
        signed = signed ^ -(2**63)
    before, after = signed[..., :-1], signed[..., 1:]
    differences = after - before  # Those above 2**63 wrap.
    return xp.where(after < before, -1, xp.where(differences < 0, _HUGE, differences))


def bounds_within(xp: Namespace[A], integers: A, from_offsets: bool, size: int) -> A:
    """As `run_bounds`, for counts or offsets, and cut at `size`."""
    return xp.clip(run_bounds(xp, counts_in(xp, integers, from_offsets), size), 0, size)


def segment_fields(
    xp: Namespace[A], plan: plans.Segments, bounds: A, span: tuple[int, int]
) -> tuple[A, ...]:
    """Ids, positions and mask within `span`."""
    ids = run_ids(xp, bounds, plan.size, span)
    mask = ids < bounds.shape[-1] - 1
    starts = take_per_example(xp, bounds, ids, ids.ndim - 1)
    positions = xp.where(mask, _places(xp, bounds, span) - starts, 0)
    dtype = getattr(xp, plan.dtype)
    return xp.astype(ids, dtype), xp.astype(positions, dtype), mask


def segment_positions(xp: Namespace[A], plan: plans.Positions, ids: A) -> A:
    (axis,), dtype = plan.axes, getattr(xp, plan.dtype)
    if is_empty(ids.shape):
        return xp.astype(ids, dtype)
    order = swapped((axis, ids.ndim - 1), ids.ndim)
    lines = xp.permute_dims(xp.astype(ids, xp.int64, copy=False), order)
    flat = flattened_if(xp, True, lines)
    places = arange_beside(xp, ids, flat.shape[0])
    begins = (flat != xp.roll(flat, 1)) | (places % ids.shape[axis] < 1)
    runs = xp.cumulative_sum(xp.astype(begins, xp.int64))
    positions = xp.astype(places - xp.searchsorted(runs, runs), dtype)
    return xp.permute_dims(xp.reshape(positions, lines.shape), order)


REPEAT_INDICES = Kernel(repeat_indices, like_x=False, value_at=1)
SEGMENTS = Kernel(segments, like_x=False)
SEGMENT_POSITIONS = Kernel(segment_positions, like_x=False, serves="segment_positions")
