"""Kernels that move runs between padded rows and one line. No result is empty."""

from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A, Namespace
from xla_ops._reference.numbering import bounds_within, run_ids
from xla_ops._reference.reshaping import arange_beside, leading, or_zero, padded


def pack(xp: Namespace[A], plan: plans.Pack, x: A, integers: A, padding: A | None) -> A:
    rows, width = x.shape[:2]
    entries = xp.reshape(x, (rows * width, *x.shape[2:]))
    if plan.settled:
        gaps = arange_beside(xp, x, rows) * width - xp.cumulative_sum(integers) + integers
        sources = xp.repeat(gaps, integers, axis=0)
        taken = xp.take(entries, sources + arange_beside(xp, x, sources.shape[0]), axis=0)
        return padded(xp, taken, 0, plan.size, padding)
    bounds = bounds_within(xp, integers, plan.from_offsets, plan.size)
    ids = run_ids(xp, bounds, plan.size, (0, plan.size))
    positions = arange_beside(xp, x, plan.size) - xp.take(bounds, ids, axis=0)
    return _taken(xp, entries, ids * width + positions, (ids < rows) & (positions < width), padding)


def unpack(xp: Namespace[A], plan: plans.Pack, x: A, integers: A, padding: A | None) -> A:
    bounds = bounds_within(xp, integers, plan.from_offsets, plan.size)
    sources = bounds[:-1, None] + arange_beside(xp, x, plan.width)
    return _taken(xp, x, sources, sources < bounds[1:, None], padding)


def _taken(xp: Namespace[A], entries: A, sources: A, inside: A, padding: A | None) -> A:
    if not exceeds(entries.shape[0], 0):
        entries = padded(xp, entries, 0, entries.shape[0] + 1, None)
    taken = xp.take(entries, xp.reshape(xp.where(inside, sources, 0), (-1,)), axis=0)
    taken = xp.reshape(taken, (*sources.shape, *entries.shape[1:]))
    return xp.where(leading(xp, inside, taken.ndim), taken, or_zero(xp, padding, entries))


PACK = Kernel(pack, value_at=2)
UNPACK = Kernel(unpack, value_at=2)
