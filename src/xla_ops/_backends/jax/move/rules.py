"""JAX's rules for the steps that roll, shift, turn and flip.

Left to itself, JAX would transpose the gathers that compute them into far slower scatters.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import binding, default_rules, library, primitives, tuning
from xla_ops._backends.jax.binding import apply
from xla_ops._backends.jax.casts import cast, from_bytes, modulo, widened
from xla_ops._backends.jax.constraints import sharded_like
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.move import portable
from xla_ops._backends.jax.primitives import Target
from xla_ops._core import compat
from xla_ops._reference.flipping import FlipHeadStep, FlipWhereStep, QuarterTurnStep, TurnStep
from xla_ops._reference.moving import MoveStep
from xla_ops._reference.rolling import RollStep
from xla_ops._reference.shifting import EdgeShiftStep, EdgeShiftTransposeStep, ShiftStep


def _lowering(
    portably: Callable[..., Array],
    kernel_pays: Callable[..., bool] | None = None,
    natively: Callable[..., Array] = library.run,
) -> Callable[..., Array]:
    """Make a lowering that uses the kernel if `kernel_pays(x, axes, batch_ndim)`."""

    def lower(target: Target, step: MoveStep, x: Array, *operands: Array) -> Array:
        if not x.size:
            return x
        # Operands are reduced only at lowering, since `jet` would take the remainder in floats.
        operands = step.reduced(modulo, *operands)
        pays = operands and kernel_pays and kernel_pays(x, step.axes, operands[0].ndim)
        if pays and library.can_run(target, step, x, *operands):
            return natively(step, x, *operands)
        result = portably(target, step, x, *operands)
        return sharded_like(x, result) if target.is_partitioned else result

    return lower


def _batch(step: MoveStep, arrays: Sequence[Array], mapped: Sequence[int | None]) -> Any:
    batch_ndim = arrays[1].ndim if arrays[1:] else 0
    arrays, axis = primitives.batched_along_axes(arrays, mapped, batch_ndim)
    return apply(step.batched(), *arrays), axis


_lower_roll = _lowering(portable.roll, tuning.shifts_natively)


def _transpose_roll(step: RollStep, cotangent: Array, x: Any, *shifts: Array) -> Any:
    # A shift may be unsigned or the lowest of its dtype, so it is reduced before it is negated.
    return default_rules.transpose(step, cotangent, x, *step.reduced(modulo, *shifts))


def _sparse_roll(step: RollStep, _: Any, *operands: Array) -> Callable[..., Array]:
    """Return a roll for `sparsify`, which can cut, join and reverse, but not pad or select."""
    if any(shift.ndim for shift in operands):
        primitives.refuse_sparse()

    def roll(x: Array, *shifts: Array) -> Array:
        distances = jnp.stack(step.reduced(modulo, *shifts)) if shifts else step.shifts
        return jnp.roll(x, distances, step.axes)

    return roll


def _shift_natively(step: ShiftStep, x: Array, *distances: Array) -> Array:
    return library.run(step, x, *distances, from_bytes(step.known_value, x.dtype))


def _shift_portably(target: Target, step: ShiftStep, x: Array, *distances: Array) -> Array:
    if not distances:
        return portable.known_shift(target, step, x)
    return portable.shift_by_roll(functools.partial(_lower_roll, target), step, x, *distances)


def _shift_jvp(step: ShiftStep, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    tangent = compat.instantiate_zeros(tangents[0])
    return apply(step, *primals), apply(step.for_tangents(), tangent, *primals[1:])


def _transpose_edge_shift(step: EdgeShiftStep, cotangent: Array, x: Any, *distances: Array) -> Any:
    if distances:
        return default_rules.transpose(step, cotangent, x, *distances)
    joins, wide = functools.partial(step.run_portably, LocalSteps()), widened(cotangent)
    return [cast(primitives.pulled_back(joins, wide, wide), cotangent.dtype)]


def _lower_edge_sums(
    target: Target, step: EdgeShiftTransposeStep, x: Array, *distances: Array
) -> Array:
    if not x.size:
        return x
    if tuning.sums_edges_natively(x, step.axes) and library.can_run(target, step, x, *distances):
        return library.run(step, x, *distances)
    shift = functools.partial(portable.edge_shift_by_rolls, apply, step.transposed())
    return primitives.pulled_back(lambda x: shift(x, *distances), x, x)


def _sparse_quarter_turn(step: QuarterTurnStep, _: Any) -> Callable[..., Array]:
    return lambda x: jnp.rot90(x, 1, (step.axes[0], step.axes[1]))


binding.register(MoveStep, batch=_batch)
binding.register(RollStep, lower=_lower_roll, transpose=_transpose_roll, sparse=_sparse_roll)
binding.register(
    ShiftStep,
    lower=_lowering(_shift_portably, tuning.shifts_natively, _shift_natively),
    jvp=_shift_jvp,
)
binding.register(
    EdgeShiftStep,
    lower=_lowering(portable.edge_shift, tuning.shifts_natively),
    transpose=_transpose_edge_shift,
)
binding.register(EdgeShiftTransposeStep, lower=_lower_edge_sums)
binding.register(
    TurnStep, lower=_lowering(portable.turn, lambda x, plane, _: tuning.turns_natively(x, plane))
)
binding.register(QuarterTurnStep, sparse=_sparse_quarter_turn)
binding.register(FlipWhereStep, lower=_lowering(portable.flip_where))
binding.register(FlipHeadStep, lower=_lowering(portable.flip_head))
