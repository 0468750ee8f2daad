"""How each move that copies is computed."""

import functools
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import calling, tuning
from xla_ops._backends.jax.bits import moved_exactly
from xla_ops._backends.jax.casts import XP, modulo
from xla_ops._backends.jax.mesh.constraints import sharded_like
from xla_ops._backends.jax.move import cycles, moves, planes, shifting
from xla_ops._backends.jax.move.moves import Move
from xla_ops._backends.jax.padding import slid
from xla_ops._backends.jax.primitives import per_example
from xla_ops._backends.jax.targets import Target
from xla_ops._core import plans
from xla_ops._reference import reordering


def lower(target: Target, plan: moves.Copy, x: Array, *operands: Array) -> Array:
    if isinstance(plan, moves.QuarterTurn):
        if calling.serves(target):
            return planes.turn(plan.axes, x, jnp.int32(1))
        return reordering.reorient(XP, plans.quarter_turns(1, plan.axes, x.ndim), x)
    if not x.size:
        return x
    if isinstance(plan, moves.Slide) and not operands:
        known = plan.entering(x.dtype)
        data = (x,) if known is None else (x, jnp.asarray(known))
        result = moved_exactly(
            target, lambda x, *value: slid(x, plan.axes, plan.steps, *value), *data
        )
    elif isinstance(plan, moves.Slide):  # This rolls, and then fills in the dtype of `x`.
        result = _lower(target, plan, x, *operands)
    else:
        result = moved_exactly(target, lambda x: _lower(target, plan, x, *operands), x)
    return sharded_like(x, result) if target.is_partitioned else result


def plainly(plan: Move, x: Array, *shifts: Array) -> Array:
    """A quarter turn, or a roll that all examples share, as `jax.numpy` spells it."""
    if not isinstance(plan, moves.Cycle):
        return jnp.rot90(x, 1, (plan.axes[0], plan.axes[1]))
    distances = list(map(modulo, shifts, (x.shape[axis] for axis in plan.axes)))
    return jnp.roll(x, jnp.stack(distances) if shifts else plan.shifts, plan.axes)


def _lower(
    target: Target,
    plan: moves.Cycle | moves.Slide | moves.Smear | moves.Mirror | moves.FlipHead | moves.Turn,
    x: Array,
    *operands: Array,
) -> Array:
    if isinstance(plan, moves.Turn):
        return _turn(target, plan, x, modulo(operands[0], 4))
    if isinstance(plan, moves.Mirror):
        return reordering.flip_where(XP, plans.Along(plan.axes), x, *operands)
    if isinstance(plan, moves.Smear) and not operands:
        return shifting.smear_by_joins(plan, x)
    if isinstance(plan, moves.Cycle):
        # This waits until now because `jet` would take the remainder in floats.
        operands = tuple(map(modulo, operands, (x.shape[axis] for axis in plan.axes)))
        if (
            plan.shifts
            and tuning.rolls_natively(x, plan.axes, plan.shifts)
            and calling.serves(target)
        ):
            return planes.slide(plan, x, *map(jnp.int32, plan.shifts))
    batch_ndim = operands[0].ndim if operands else 0
    is_native = operands and tuning.slides_natively(x, plan.axes, batch_ndim > 0)
    if is_native and not isinstance(plan, moves.FlipHead) and calling.serves(target):
        return planes.slide(plan, x, *operands)
    if isinstance(plan, moves.Slide):
        return shifting.by_rolls(functools.partial(lower, target), plan, x, *operands)
    plan = replace(plan, axes=tuple(axis - batch_ndim for axis in plan.axes))
    lowering: Callable[..., Array] = (
        shifting.smear_by_gather if isinstance(plan, moves.Smear) else _flip_head
    )
    if isinstance(plan, moves.Cycle):
        lowering = cycles.choose(target, plan, x, batch_ndim, traced=bool(operands))
    return per_example(functools.partial(lowering, plan), batch_ndim)(x, *operands)


def _turn(target: Target, plan: moves.Turn, x: Array, turns: Array) -> Array:
    if tuning.turns_natively(x, plan.axes) and calling.serves(target):
        return planes.turn(plan.axes, x, turns)
    if turns.ndim or target.is_one("gpu"):  # There, a switch waits for the host.
        return reordering.turned(XP, x, plan.axes, turns)
    quarters = (plans.quarter_turns(count, plan.axes, x.ndim) for count in range(4))
    branches = [functools.partial(reordering.reorient, XP, quarter) for quarter in quarters]
    turned: Array = lax.switch(turns, branches, x)
    return turned


def _flip_head(plan: moves.FlipHead, x: Array, length: Array) -> Array:
    (axis,) = plan.axes
    places = lax.iota(length.dtype, x.shape[axis])
    return cycles.permuted(x, jnp.where(places < length, length - 1 - places, places), axis)
