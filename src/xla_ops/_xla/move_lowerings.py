"""How each move is computed."""

import functools
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._types import Array, Kernel
from xla_ops._xla import cpu, rolls, tuning
from xla_ops._xla.meshes import sharded_like
from xla_ops._xla.padding import padded, slid
from xla_ops._xla.primitives import per_example
from xla_ops._xla.targets import Target

Move: TypeAlias = plans.Roll | plans.Slide | plans.FlipHead | plans.QuarterTurn | plans.Turn


def lower(target: Target, plan: Move, x: Array, *operands: Array) -> Array:
    if isinstance(plan, plans.QuarterTurn):
        return _quarter_turn(target, plan, x)
    if not x.size:
        return x
    result = _lower(target, plan, x, *operands)
    return sharded_like(x, result) if target is Target.PARTITIONED else result


def _lower(
    target: Target,
    plan: plans.Roll | plans.Slide | plans.FlipHead | plans.Turn,
    x: Array,
    *operands: Array,
) -> Array:
    if isinstance(plan, plans.Turn):
        return _turn(plan, x, *operands)
    if isinstance(plan, plans.Slide):
        value = None if plan.value is None else np.frombuffer(plan.value, x.dtype).reshape(())
        return slid(x, plan.axes[0], plan.steps, value)
    batch_ndim = operands[0].ndim if operands else 0
    plan = plan._replace(axes=tuple(axis - batch_ndim for axis in plan.axes))
    lowering: Kernel = _flip_head
    if isinstance(plan, plans.Roll):
        lowering = rolls.choose(target, plan, x, batch_ndim, traced=bool(operands))
    return per_example(functools.partial(lowering, plan), batch_ndim)(x, *operands)


def _quarter_turn(target: Target, plan: plans.QuarterTurn, x: Array) -> Array:
    if target.is_one_cpu and tuning.columns_alias(x, plan.axes):
        edges = [*[(0, 0)] * (x.ndim - 1), (0, tuning.CACHE_LINE_BYTES // x.dtype.itemsize)]
        x = cpu.materialized(functools.partial(padded, edges=edges), x)[..., : x.shape[-1]]
    return _portable.reorient(jnp, plans.quarter_turns(1, plan.axes, x.ndim), x)


def _turn(plan: plans.Turn, x: Array, turns: Array) -> Array:
    if turns.ndim:
        return _portable.turn(jnp, plan, x, turns)
    quarters = (plans.quarter_turns(count, plan.axes, x.ndim) for count in range(4))
    return lax.switch(turns, [functools.partial(_portable.reorient, jnp, q) for q in quarters], x)


def _flip_head(plan: plans.FlipHead, x: Array, length: Array) -> Array:
    (axis,) = plan.axes
    places = lax.iota(length.dtype, x.shape[axis])
    return rolls.permuted(x, jnp.where(places < length, length - 1 - places, places), axis)
