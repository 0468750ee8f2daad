"""The `move` primitive, behind rolls, shifts, turns and partial flips.

Only an edge shift duplicates elements, so the transpose of any other move is its opposite. JAX
would transpose the gathers that compute them into far slower scatters.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import library, primitives, tuning
from xla_ops._backends.jax.casts import XP, cast, modulo, widened
from xla_ops._backends.jax.constraints import sharded_like
from xla_ops._backends.jax.move import native, portable
from xla_ops._backends.jax.primitives import Target
from xla_ops._core import compat, plans
from xla_ops._core.formula import Linearity
from xla_ops._core.shapes import swapped
from xla_ops._reference.moving import shifted_by_joins


def move(plan: plans.Along, x: Array, *operands: Array) -> Array:
    """Move the elements of `x`. The operands have one shape, which leads `x.shape`."""
    return primitives.bind(_move_p, plan, x, *operands)


def _result_type(plan: plans.Along, x: Any, *operands: Any) -> Any:
    if operands or not isinstance(plan, plans.Turn):
        return x
    return compat.retyped(x, shape=tuple(x.shape[axis] for axis in swapped(plan.axes, x.ndim)))


def _lower(target: Target, plan: plans.Along, x: Array, *operands: Array) -> Array:
    if isinstance(plan, plans.Turn) and not operands:
        if library.serves(target):
            return native.turn(plan, x, jnp.int32(1))
        return portable.quarter_turn(plan, x)
    if not x.size:
        return x
    # This waits until now because `jet` would take the remainder in floats.
    if isinstance(plan, plans.Roll):
        operands = tuple(map(modulo, operands, (x.shape[axis] for axis in plan.axes)))
    elif isinstance(plan, plans.Turn):
        operands = (modulo(operands[0], 4),)
    if operands and tuning.moves_natively(plan, x, operands[0].ndim) and library.serves(target):
        return native.move(plan, x, *operands)
    if isinstance(plan, plans.EdgeShiftTranspose):
        edge = plans.Shift(plan.axes, edge=True)
        shift = functools.partial(portable.shift_by_rolls, move, edge)
        return primitives.pulled_back(lambda x: shift(x, *operands), x, x)
    if isinstance(plan, plans.Shift) and operands and not plan.edge:
        result = portable.shift_by_rolls(functools.partial(_lower, target), plan, x, *operands)
    else:
        result = portable.move(target, plan, x, *operands)
    return sharded_like(x, result) if target.is_partitioned else result


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: plans.Along) -> Any:
    linear = replace(plan, known_value=None) if isinstance(plan, plans.Shift) else plan
    return move(plan, *primals), move(linear, compat.instantiate_zeros(tangents[0]), *primals[1:])


def _transpose(cotangent: Any, _: Any, *operands: Array, plan: plans.Along) -> list[Array | None]:
    unaffected = [None] * len(operands)
    if isinstance(plan, plans.Shift) and plan.edge:
        wide, shift = widened(cotangent), plan
        if operands:
            summed = move(plans.EdgeShiftTranspose(plan.axes), wide, *operands)
        else:
            summed = primitives.pulled_back(
                lambda x: shifted_by_joins(XP, shift, x, None), wide, wide
            )
        return [cast(summed, cotangent.dtype), *unaffected]
    if isinstance(plan, plans.EdgeShiftTranspose):
        plan = plans.Shift(plan.axes, edge=True)
    elif isinstance(plan, plans.Roll):
        lengths = [cotangent.shape[axis] for axis in plan.axes]
        shifts = tuple(-shift % length for shift, length in zip(plan.shifts, lengths, strict=False))
        plan = plans.Roll(plan.axes, shifts)
        # An operand is reduced first, since it may be unsigned or the lowest of its dtype.
        operands = tuple(-shift for shift in map(modulo, operands, lengths))
    elif isinstance(plan, plans.Shift):
        plan = plans.Shift(plan.axes, tuple(-distance for distance in plan.distances))
        operands = tuple(-distance for distance in operands)
    elif isinstance(plan, plans.Turn):
        plan = plans.Turn(plan.axes[::-1])
    return [move(plan, cotangent, *operands), *unaffected]


def _batch(arrays: Sequence[Array], mapped: Sequence[int | None], *, plan: plans.Along) -> Any:
    arrays, axis = primitives.batched_along_axes(
        arrays, mapped, arrays[1].ndim if arrays[1:] else 0
    )
    return move(replace(plan, axes=tuple(axis + 1 for axis in plan.axes)), *arrays), axis


def _sparse(plan: plans.Along, x: Any, *operands: Array) -> Callable[..., Array]:
    """A sparse array can be cut, joined and reversed, but not padded or selected from."""
    if isinstance(plan, plans.Turn) and not operands:
        return lambda x: jnp.rot90(x, 1, (plan.axes[0], plan.axes[1]))
    if not isinstance(plan, plans.Roll) or any(shift.ndim for shift in operands):
        primitives.refuse_sparse()
    known = plan.shifts

    def roll(x: Array, *shifts: Array) -> Array:
        distances = list(map(modulo, shifts, (x.shape[axis] for axis in plan.axes)))
        return jnp.roll(x, jnp.stack(distances) if shifts else known, plan.axes)

    return roll


# A shift may build in its fill value, which makes it linear but for a constant.
_move_p = primitives.define(
    "move",
    Linearity.PIECEWISE,
    _result_type,
    _lower,
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
    sparse=_sparse,
)
