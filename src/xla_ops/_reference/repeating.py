"""Kernels that duplicate elements. A `padding` of None means zeros."""

from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A, Namespace
from xla_ops._reference.numbering import run_bounds, run_ids
from xla_ops._reference.reshaping import flattened_if, padded, sliced, take_per_example


def repeat_uniform(xp: Namespace[A], plan: plans.UniformRepeat, x: A, padding: A | None) -> A:
    x = flattened_if(xp, plan.flatten, x)
    if plan.copies * x.shape[plan.axis] == plan.size:
        return xp.repeat(x, plan.copies, axis=plan.axis)
    # Elements that would be cut off whole are never copied.
    needed = min(-(-plan.size // plan.copies), x.shape[plan.axis]) if plan.copies else 0
    repeated = xp.repeat(sliced(x, plan.axis, 0, needed), plan.copies, axis=plan.axis)
    kept = sliced(repeated, plan.axis, 0, min(needed * plan.copies, plan.size))
    return padded(xp, kept, plan.axis, plan.size, padding)


def repeat_grid(xp: Namespace[A], plan: plans.GridRepeat, x: A) -> A:
    x = xp.reshape(x, plan.shape)
    growing = [axis for axis, count in enumerate(plan.copies) if count != 1]
    for axis in reversed(growing or [0]):  # The slow copies of single elements are then the fewest.
        x = xp.repeat(x, plan.copies[axis], axis=axis)
    return x


def repeat_ragged(
    xp: Namespace[A], plan: plans.RaggedRepeat, x: A, counts: A, padding: A | None
) -> A:
    x = reachable(xp, plan, x, counts)
    if plan.settled:
        return padded(xp, xp.repeat(x, counts, axis=plan.axis), plan.axis, plan.size, padding)
    length = x.shape[plan.axis]
    counts = xp.broadcast_to(counts, (*counts.shape[:-1], length))
    ids = run_ids(xp, run_bounds(xp, counts, plan.size), plan.size, (0, plan.size))
    return take_per_example(xp, padded(xp, x, plan.axis, length + 1, padding), ids, plan.axis)


def reachable(xp: Namespace[A], plan: plans.RaggedRepeat, x: A, counts: A) -> A:
    """`x`, flat if it is to be, without what a count shared by all elements surely cuts off."""
    x = flattened_if(xp, plan.flatten, x)
    is_cut = counts.shape[-1] == 1 and exceeds(x.shape[plan.axis], plan.size)
    return sliced(x, plan.axis, 0, plan.size) if is_cut and exceeds(plan.size, 0) else x


def tile(xp: Namespace[A], plan: plans.Tile, x: A) -> A:
    return xp.tile(xp.reshape(x, plan.shape), plan.reps)


REPEAT_UNIFORM = Kernel(repeat_uniform, value_at=1)
REPEAT_GRID = Kernel(repeat_grid)
REPEAT_RAGGED = Kernel(repeat_ragged, value_at=2)
TILE = Kernel(tile)
