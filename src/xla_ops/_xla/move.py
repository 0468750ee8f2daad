"""The primitive behind rolls, shifts, turns and partial flips.

None duplicates an element, so the transpose of each is the opposite move. JAX's own rules would
transpose the gathers that compute them into far slower scatters.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax.interpreters import ad, batching

from xla_ops import _plans as plans
from xla_ops._types import Array
from xla_ops._xla import move_lowerings, primitives
from xla_ops._xla.meshes import varying_alike
from xla_ops._xla.move_lowerings import Move


def _result_type(plan: Move, x: Any, *_: Any) -> Any:
    if not isinstance(plan, plans.QuarterTurn):
        return x
    return x.update(shape=tuple(x.shape[axis] for axis in plans.swapped(plan.axes, x.ndim)))


_move_p = primitives.define("move", _result_type, move_lowerings.lower)


def move(plan: Move, x: Array, *operands: Array) -> Array:
    """Move the elements of `x`. The operands are indices of one shape, which leads `x.shape`."""
    return _move_p.bind(*varying_alike(x, *operands), plan=plan)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Move) -> tuple[Array, Array]:
    linear = plan._replace(value=None) if isinstance(plan, plans.Slide) else plan
    return move(plan, *primals), move(linear, ad.instantiate_zeros(tangents[0]), *primals[1:])


def _transpose(cotangent: Any, _: Any, *operands: Array, plan: Move) -> list[Array | None]:
    unaffected = [None] * len(operands)
    if isinstance(cotangent, ad.Zero):
        return [None, *unaffected]

    def reversed_shifts(shifts: Sequence[Any]) -> tuple[Any, ...]:
        pairs = zip(shifts, plan.axes, strict=False)
        return tuple(-shift % cotangent.shape[axis] for shift, axis in pairs)

    if isinstance(plan, plans.Roll):
        plan, operands = (
            plan._replace(shifts=reversed_shifts(plan.shifts)),
            reversed_shifts(operands),
        )
    elif isinstance(plan, plans.Slide):
        plan = plans.Slide(plan.axes, -plan.steps)
    elif isinstance(plan, plans.Turn | plans.QuarterTurn):
        plan = plan._replace(axes=plan.axes[::-1])
    return [move(plan, cotangent, *operands), *unaffected]


def _batch(
    arrays: Sequence[Array], mapped: Sequence[int | None], *, plan: Move
) -> tuple[Array, int]:
    x, *operands = arrays
    plan = plan._replace(axes=tuple(axis + 1 for axis in plan.axes))
    if mapped[0] is not None and all(dim is None for dim in mapped[1:]):
        # All examples move alike, so the new axis is just more data.
        front = operands[0].ndim if operands else 0
        return move(plan, jnp.moveaxis(x, mapped[0], front), *operands), front
    return move(plan, *primitives.mapped_at_front(arrays, mapped)), 0


ad.primitive_jvps[_move_p] = _jvp
ad.primitive_transposes[_move_p] = _transpose
batching.primitive_batchers[_move_p] = _batch
