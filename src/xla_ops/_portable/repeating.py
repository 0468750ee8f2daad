"""Kernels that duplicate elements. A `padding` of None means zeros."""

from xla_ops import _plans as plans
from xla_ops._portable.runs import run_bounds, run_ids
from xla_ops._portable.shapes import flattened_if, padded, sliced, take_per_example
from xla_ops._types import Array, Namespace


def repeat_uniform(
    xp: Namespace, plan: plans.UniformRepeat, x: Array, padding: Array | None
) -> Array:
    x = flattened_if(xp, plan.flatten, x)
    if plan.copies * x.shape[plan.axis] == plan.size:
        return xp.repeat(x, plan.copies, axis=plan.axis)
    # Elements that would be cut off whole are never copied.
    needed = min(-(-plan.size // plan.copies), x.shape[plan.axis]) if plan.copies else 0
    repeated = xp.repeat(sliced(x, plan.axis, 0, needed), plan.copies, axis=plan.axis)
    kept = sliced(repeated, plan.axis, 0, min(needed * plan.copies, plan.size))
    return padded(xp, kept, plan.axis, plan.size, padding)


def repeat_ragged(
    xp: Namespace, plan: plans.RaggedRepeat, x: Array, counts: Array, padding: Array | None
) -> Array:
    x = flattened_if(xp, plan.flatten, x)
    if plan.settled:
        return padded(xp, xp.repeat(x, counts, axis=plan.axis), plan.axis, plan.size, padding)
    length = x.shape[plan.axis]
    counts = xp.broadcast_to(counts, (*counts.shape[:-1], length))
    ids = run_ids(xp, run_bounds(xp, counts, plan.size), plan.size, (0, plan.size))
    return take_per_example(xp, padded(xp, x, plan.axis, length + 1, padding), ids, plan.axis)


def tile(xp: Namespace, plan: plans.Tile, x: Array) -> Array:
    return xp.tile(xp.reshape(x, plan.shape), plan.reps)
