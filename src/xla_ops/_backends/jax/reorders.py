"""JAX's kernels for flips, turns, roll and shift."""

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import casts, tuning
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.mesh.constraints import keeping_sharding
from xla_ops._backends.jax.move import moves
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._reference import reordering
from xla_ops._reference.reordering import has_source
from xla_ops._reference.reshaping import along, flattened_if, leading


def reorient(on: Whole, plan: plans.Reorient, x: Array) -> Array:
    plane = tuple(axis for axis, source in enumerate(plan.order) if axis != source)
    if not plane or not tuning.columns_alias(x, plane):
        return reordering.reorient(XP, plan, x)
    return on.move(moves.QuarterTurn(plane if plan.flipped == plane[1:] else plane[::-1]), x)


def turn(on: Whole, plan: plans.Along, x: Array, turns: Array) -> Array:
    return on.move(moves.Turn(plan.axes), x, turns)


def flip_head(on: Whole, plan: plans.Along, x: Array, lengths: Array) -> Array:
    length = x.shape[plan.axes[0]]
    return on.move(
        moves.FlipHead(plan.axes), x, casts.clipped(lengths, 0, length, index_dtype(length))
    )


def roll(on: Whole, plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    on = on.flattened() if plan.flatten else on
    rolled = casts.unpacked(flattened_if(XP, plan.flatten, x))
    if plan.axes:
        rolled = on.move(moves.Cycle(plan.axes, plan.shifts), rolled)
    if shifts:
        rolled = on.move(moves.Cycle(plan.operand_axes), rolled, *shifts)
    rolled = casts.cast(rolled, x.dtype)
    return keeping_sharding(x, rolled.reshape(x.shape)) if plan.flatten else rolled


def shift(
    on: Whole, plan: plans.Shift, x: Array, value: Array, steps: Array | None, ids: Array | None
) -> Array:
    axis, length = plan.axis, x.shape[plan.axis]
    if plan.known_value is not None and ids is None and not on.must_be_linear:
        return on.move(moves.Slide((axis,), plan.steps, plan.known_value), x)

    def moved(array: Array) -> Array:
        if steps is not None:
            return roll(on, plans.Roll(False, operand_axes=(axis,)), array, steps)
        return on.move(moves.Slide((axis,), plan.steps), array)

    places = lax.iota(index_dtype(length), length)
    if steps is None:
        kept = has_source(places, plan.steps, length)
    else:
        steps = casts.clipped(steps, -length, length, places.dtype)
        kept = has_source(along(XP, places, steps.ndim, steps.ndim + 1), steps[..., None], length)
    kept = along(XP, kept, axis, axis + 1)
    if ids is not None:
        ids = reordering.ids_per_example(XP, ids, axis, () if steps is None else steps.shape)
        kept &= moved(ids) == ids
    return jnp.where(leading(XP, kept, x.ndim), moved(x), casts.spread_into(x, value, x.shape))
