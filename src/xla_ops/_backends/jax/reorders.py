"""JAX's kernels for flips, turns, roll and shift."""

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import casts, tuning
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.mesh.constraints import keeping_sharding
from xla_ops._backends.jax.move import moves, shifting
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._reference import reordering
from xla_ops._reference.reshaping import flattened_if, leading


def reorient(on: Whole, plan: plans.Reorient, x: Array) -> Array:
    plane = tuple(axis for axis, source in enumerate(plan.order) if axis != source)
    if not plane or not tuning.turns_natively(x, plane):
        return reordering.reorient(XP, plan, x)
    return on.move(moves.QuarterTurn(plane if plan.flipped == plane[1:] else plane[::-1]), x)


def turn(on: Whole, plan: plans.Along, x: Array, turns: Array) -> Array:
    return on.move(moves.Turn(plan.axes), x, turns)


def flip_where(on: Whole, plan: plans.Along, x: Array, where: Array) -> Array:
    return on.move(moves.Mirror(plan.axes), x, where)


def flip_head(on: Whole, plan: plans.Along, x: Array, lengths: Array, where: Array | None) -> Array:
    length = x.shape[plan.axes[0]]
    ends = casts.clipped(lengths, 0, length, index_dtype(length))
    return on.move(
        moves.FlipHead(plan.axes), x, ends if where is None else jnp.where(where, ends, 0)
    )


def roll(on: Whole, plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    on = on.flattened() if plan.flatten else on
    rolled = flattened_if(XP, plan.flatten, x)
    if plan.axes:
        rolled = on.move(moves.Cycle(plan.axes, plan.shifts), rolled)
    if shifts:
        rolled = on.move(moves.Cycle(plan.operand_axes), rolled, *shifts)
    return keeping_sharding(x, rolled.reshape(x.shape)) if plan.flatten else rolled


def shift(
    on: Whole, plan: plans.Shift, x: Array, value: Array | None, ids: Array | None, *steps: Array
) -> Array:
    lengths = (x.shape[axis] for axis in plan.axes)
    steps = tuple(
        casts.clipped(each, -n, n, index_dtype(n)) for each, n in zip(steps, lengths, strict=False)
    )
    if value is None:
        return _shift_edges_in(on, plan, x, steps)
    # The bytes of a known value do not suit an `x` that has been widened.
    is_known = plan.known_value is not None and len(plan.known_value) == x.dtype.itemsize
    if is_known and ids is None and not on.must_be_linear:
        return on.move(moves.Slide(plan.axes, plan.steps, plan.known_value), x, *steps)

    def moved(array: Array) -> Array:
        if steps:
            return roll(on, plans.Roll(False, operand_axes=plan.axes), array, *steps)
        return on.move(moves.Slide(plan.axes, plan.steps), array)

    kept = shifting.arrivals(x, plan.axes, steps or plan.steps)
    if ids is not None:
        ids = reordering.ids_per_example(XP, ids, plan.axes[0], steps[0].shape if steps else ())
        kept = kept & leading(XP, moved(ids) == ids, x.ndim)
    return casts.filled(~kept, value, moved(x))


def _shift_edges_in(on: Whole, plan: plans.Shift, x: Array, steps: tuple[Array, ...]) -> Array:
    if steps or len(plan.axes) > tuning.JOINED_AXES:
        return on.move(
            moves.Smear(plan.axes),
            x,
            *(steps or (jnp.asarray(n, index_dtype(*x.shape)) for n in plan.steps)),
        )
    return on.move(moves.Smear(plan.axes, plan.steps), x)
