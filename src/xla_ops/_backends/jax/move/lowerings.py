"""How each move is computed."""

import functools
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.casts import XP, modulo
from xla_ops._backends.jax.mesh.constraints import sharded_like
from xla_ops._backends.jax.move import cycles, moves, smearing
from xla_ops._backends.jax.move.moves import Move
from xla_ops._backends.jax.padding import padded, slid
from xla_ops._backends.jax.primitives import per_example
from xla_ops._backends.jax.targets import Target
from xla_ops._core import plans
from xla_ops._reference import reordering


def lower(target: Target, plan: Move, x: Array, *operands: Array) -> Array:
    if isinstance(plan, moves.QuarterTurn):
        return _quarter_turn(target, plan, x)
    if not x.size:
        return x
    result = _lower(target, plan, x, *operands)
    return sharded_like(x, result) if target.is_partitioned else result


def plainly(plan: Move, x: Array, *shifts: Array) -> Array:
    """A quarter turn, or a roll that all examples share, as `jax.numpy` spells it."""
    if not isinstance(plan, moves.Cycle):
        return jnp.rot90(x, 1, (plan.axes[0], plan.axes[1]))
    distances = list(map(modulo, shifts, (x.shape[axis] for axis in plan.axes)))
    return jnp.roll(x, jnp.stack(distances) if shifts else plan.shifts, plan.axes)


def _lower(
    target: Target,
    plan: moves.Cycle | moves.Slide | moves.Smear | moves.FlipHead | moves.Turn,
    x: Array,
    *operands: Array,
) -> Array:
    if isinstance(plan, moves.Turn):
        return _turn(target, plan, x, modulo(operands[0], 4))
    if isinstance(plan, moves.Slide):
        value = None if plan.value is None else np.frombuffer(plan.value, x.dtype).reshape(())
        return slid(x, plan.axes, plan.steps, value)
    if isinstance(plan, moves.Cycle):
        # This waits until now because `jet` would take the remainder in floats.
        operands = tuple(map(modulo, operands, (x.shape[axis] for axis in plan.axes)))
    batch_ndim = operands[0].ndim if operands else 0
    plan = replace(plan, axes=tuple(axis - batch_ndim for axis in plan.axes))
    lowering: Callable[..., Array] = (
        smearing.by_gather if isinstance(plan, moves.Smear) else _flip_head
    )
    if isinstance(plan, moves.Cycle):
        lowering = cycles.choose(target, plan, x, batch_ndim, traced=bool(operands))
    return per_example(functools.partial(lowering, plan), batch_ndim)(x, *operands)


def _quarter_turn(target: Target, plan: moves.QuarterTurn, x: Array) -> Array:
    if target.is_one("cpu") and tuning.columns_alias(x, plan.axes):
        edges = [*[(0, 0)] * (x.ndim - 1), (0, tuning.CACHE_LINE_BYTES // x.dtype.itemsize)]
        x = _materialized(functools.partial(padded, edges=edges), x)[..., : x.shape[-1]]
    return reordering.reorient(XP, plans.quarter_turns(1, plan.axes, x.ndim), x)


def _materialized(function: Callable[..., Array], x: Array) -> Array:
    """`function`, not fused with its consumer. JAX 0.10 fuses across `optimization_barrier`."""
    result: Array = set_xla_metadata(jax.jit(function)(x), inlineable="false")
    return result


def _turn(target: Target, plan: moves.Turn, x: Array, turns: Array) -> Array:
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
