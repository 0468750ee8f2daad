"""The `move` primitive and its rules.

Only a smear duplicates elements, so the transpose of any other move is its opposite. JAX would
transpose the gathers that compute them into far slower scatters.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import calling, primitives, tuning
from xla_ops._backends.jax.casts import cast, modulo, widened
from xla_ops._backends.jax.mesh.constraints import varying_alike
from xla_ops._backends.jax.move import lowerings, moves, planes, shifting
from xla_ops._backends.jax.move.moves import Move
from xla_ops._backends.jax.targets import Target
from xla_ops._core import compat
from xla_ops._core.shapes import swapped


def _result_type(plan: Move, x: Any, *_: Any) -> Any:
    if not isinstance(plan, moves.QuarterTurn):
        return x
    return compat.retyped(x, shape=tuple(x.shape[axis] for axis in swapped(plan.axes, x.ndim)))


def move(plan: Move, x: Array, *operands: Array) -> Array:
    """Move the elements of `x`. The operands have one shape, which leads `x.shape`."""
    return primitives.bind(_move_p, plan, *varying_alike(x, *operands))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Move) -> tuple[Array, Array]:
    linear = replace(plan, value=None) if isinstance(plan, moves.Slide) else plan
    return move(plan, *primals), move(linear, compat.instantiate_zeros(tangents[0]), *primals[1:])


def _transpose(cotangent: Any, _: Any, *operands: Array, plan: Move) -> list[Array | None]:
    unaffected = [None] * len(operands)
    if isinstance(plan, moves.Smear):
        wide = widened(cotangent)
        if operands:
            summed = move(moves.Pile(plan.axes), wide, *operands)
        else:
            summed = shifting.transposed(functools.partial(shifting.smear_by_joins, plan), wide)
        return [cast(summed, cotangent.dtype), *unaffected]
    if isinstance(plan, moves.Pile):
        plan = moves.Smear(plan.axes)
    elif isinstance(plan, moves.Cycle):
        lengths = [cotangent.shape[axis] for axis in plan.axes]
        shifts = tuple(-shift % length for shift, length in zip(plan.shifts, lengths, strict=False))
        # An operand is reduced first, since it may be unsigned or the lowest of its dtype.
        plan, operands = (
            replace(plan, shifts=shifts, is_gradient=True),
            tuple(-a for a in map(modulo, operands, lengths)),
        )
    elif isinstance(plan, moves.Slide):
        plan = moves.Slide(plan.axes, tuple(-steps for steps in plan.steps))
        operands = tuple(-steps for steps in operands)
    elif isinstance(plan, moves.Turn | moves.QuarterTurn):
        plan = replace(plan, axes=plan.axes[::-1])
    return [move(plan, cotangent, *operands), *unaffected]


def _batch(
    arrays: Sequence[Array], mapped: Sequence[int | None], *, plan: Move
) -> tuple[Array, int]:
    x, *operands = arrays
    plan = replace(plan, axes=tuple(axis + 1 for axis in plan.axes))
    if mapped[0] is not None and all(dim is None for dim in mapped[1:]):
        # All examples move alike, so the new axis is just more data.
        front = operands[0].ndim if operands else 0
        return move(plan, jnp.moveaxis(x, mapped[0], front), *operands), front
    return move(plan, *primitives.mapped_at_front(arrays, mapped)), 0


def _sparse(plan: Move, x: Any, *operands: Array) -> Callable[..., Array]:
    """A sparse array can be cut, joined and reversed, but not padded or selected from."""
    is_plain_roll = isinstance(plan, moves.Cycle) and not any(shift.ndim for shift in operands)
    if not (is_plain_roll or isinstance(plan, moves.QuarterTurn)):
        primitives.refuse_sparse()
    return functools.partial(lowerings.plainly, plan)


def _lower(target: Target, plan: Move, x: Array, *operands: Array) -> Array:
    if not isinstance(plan, moves.Pile):
        return lowerings.lower(target, plan, x, *operands)
    if tuning.piles_natively(x, plan.axes) and calling.serves(target):
        return planes.pile(plan, x, *operands)
    return shifting.transposed(
        lambda x: shifting.by_rolls(move, moves.Smear(plan.axes), x, *operands), x
    )


_move_p = primitives.define(
    "move",
    _result_type,
    _lower,
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
    sparse=_sparse,
)
