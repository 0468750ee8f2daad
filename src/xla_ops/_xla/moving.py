"""JAX's kernels for flips, turns, roll and shift."""

import jax.numpy as jnp
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._limits import index_dtype
from xla_ops._portable.moving import has_source, ids_per_example
from xla_ops._portable.shapes import along, flattened_if, leading
from xla_ops._types import Array, Kernel
from xla_ops._xla import casts, tuning
from xla_ops._xla.meshes import keeping_sharding
from xla_ops._xla.move import move


def reorient(plan: plans.Reorient, x: Array) -> Array:
    plane = tuple(axis for axis, source in enumerate(plan.order) if axis != source)
    if not plane or not tuning.columns_alias(x, plane):
        return _portable.reorient(jnp, plan, x)
    return move(plans.QuarterTurn(plane if plan.flipped == plane[1:] else plane[::-1]), x)


def roll(plan: plans.Roll, x: Array, *shifts: Array, move: Kernel = move) -> Array:
    source = casts.unpacked(flattened_if(jnp, plan.flatten, x))
    rolled = casts.cast(move(plan._replace(flatten=False), source, *shifts), x.dtype)
    return keeping_sharding(x, rolled.reshape(x.shape)) if plan.flatten else rolled


def shift(
    plan: plans.Shift,
    x: Array,
    value: Array,
    steps: Array | None,
    ids: Array | None,
    move: Kernel = move,
) -> Array:
    axis, length = plan.axis, x.shape[plan.axis]
    if plan.known_value is not None and ids is None:
        return move(plans.Slide((axis,), plan.steps, plan.known_value), x)

    def moved(array: Array) -> Array:
        if steps is not None:
            return roll(plans.Roll(False, (axis,)), array, casts.modulo(steps, length), move=move)
        return move(plans.Slide((axis,), plan.steps), array)

    places = lax.iota(index_dtype(length), length)
    if steps is None:
        kept = has_source(places, plan.steps, length)
    else:
        kept = has_source(along(jnp, places, steps.ndim, steps.ndim + 1), steps[..., None], length)
    kept = along(jnp, kept, axis, axis + 1)
    if ids is not None:
        ids = ids_per_example(jnp, ids, axis, () if steps is None else steps.shape)
        kept &= moved(ids) == ids
    return jnp.where(leading(jnp, kept, x.ndim), moved(x), casts.spread_into(x, value, x.shape))
