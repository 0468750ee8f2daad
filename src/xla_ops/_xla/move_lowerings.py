"""How each permutation is computed."""

import functools
from typing import TypeAlias

import jax.numpy as jnp
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._types import Array, Kernel
from xla_ops._xla.casts import zero_padded
from xla_ops._xla.meshes import sharded_like
from xla_ops._xla.primitives import Target, per_example

Move: TypeAlias = plans.Roll | plans.Slide | plans.FlipHead | plans.Turn


def lower(target: Target, plan: Move, x: Array, *operands: Array) -> Array:
    if not x.size:
        return x
    result = _lower(target, plan, x, *operands)
    return sharded_like(x, result) if target is Target.PARTITIONED else result


def _lower(target: Target, plan: Move, x: Array, *operands: Array) -> Array:
    if isinstance(plan, plans.Turn):
        return _turn(target, plan, x, *operands)
    if isinstance(plan, plans.Slide):
        edges = plans.resized(((0, 0),) * x.ndim, plan.axes[0], (plan.steps, -plan.steps))
        return zero_padded(x, edges)
    batch_ndim = operands[0].ndim if operands else 0
    plan = plan._replace(axes=tuple(axis - batch_ndim for axis in plan.axes))
    lowering: Kernel = _roll if isinstance(plan, plans.Roll) else _flip_head
    return per_example(functools.partial(lowering, target, plan), batch_ndim)(x, *operands)


def _turn(target: Target, plan: plans.Turn, x: Array, turns: Array) -> Array:
    if turns.ndim:
        return _portable.turn(jnp, plan, x, turns)
    quarters = (plans.quarter_turns(count, plan.axes, x.ndim) for count in range(4))
    return lax.switch(turns, [functools.partial(_portable.reorient, jnp, q) for q in quarters], x)


def _roll(target: Target, plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    if not shifts:
        return _portable.roll(jnp, plan, x)
    for axis, shift in zip(plan.axes, shifts, strict=True):
        length = x.shape[axis]
        if target is not Target.ACCELERATOR:
            sources = lax.iota(shift.dtype, length) - shift
            x = _take(x, jnp.where(sources < 0, sources + length, sources), axis)
        else:
            doubled = jnp.concat([x, x], axis=axis)
            x = lax.dynamic_slice_in_dim(
                doubled, length - shift, length, axis, allow_negative_indices=False
            )
    return x


def _flip_head(target: Target, plan: plans.FlipHead, x: Array, length: Array) -> Array:
    (axis,) = plan.axes
    places = lax.iota(length.dtype, x.shape[axis])
    return _take(x, jnp.where(places < length, length - 1 - places, places), axis)


def _take(x: Array, sources: Array, axis: int) -> Array:
    return x.at[(*(slice(None),) * axis, sources)].get(
        mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
    )
