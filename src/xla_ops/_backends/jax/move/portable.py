"""Lowers moves to plain XLA operations, where no kernel is used."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.casts import XP, cast, from_bytes, indices, widened
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.padding import shifted
from xla_ops._backends.jax.primitives import Target, moved_exactly, per_example
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX
from xla_ops._core.shapes import exceeds, is_symbolic, on_axis, resized
from xla_ops._reference import flipping, shifting
from xla_ops._reference.flipping import FlipHeadStep, FlipWhereStep, TurnStep
from xla_ops._reference.moving import MoveStep
from xla_ops._reference.rolling import RollStep
from xla_ops._reference.shifting import EdgeShiftStep, ShiftStep


def roll(target: Target, step: RollStep, x: Array, *shifts: Array) -> Array:
    def move(x: Array) -> Array:
        lowering = _choose_roll(target, step, x, shifts[0].ndim if shifts else 0)
        return _each_example(lowering, step, shifts, x)

    return moved_exactly(target, move, x)


def known_shift(target: Target, step: ShiftStep, x: Array) -> Array:
    def move(x: Array, *value: Array) -> Array:
        return shifted(x, step.axes, step.distances, *value)

    value = [] if step.known_value is None else [from_bytes(step.known_value, x.dtype)]
    return moved_exactly(target, move, x, *value)


def shift_by_roll(
    apply: Callable[..., Array], step: ShiftStep, x: Array, *distances: Array
) -> Array:
    """Shift by rolling, and fill the places that wrapped. `apply(step, x, *shifts)` rolls."""
    rolled = apply(RollStep.of(x, step.axes), x, *distances)
    kept = shifting.arrivals(XP, indices, x, step.axes, distances)
    return jnp.where(kept, rolled, from_bytes(step.known_value, x.dtype))


def edge_shift(target: Target, step: EdgeShiftStep, x: Array, *distances: Array) -> Array:
    if not distances:  # Joins fuse into a stencil, and on a mesh reach only the neighbours.
        return moved_exactly(target, functools.partial(step.run_portably, LocalSteps()), x)
    move = functools.partial(_each_example, _edge_shift_by_gather, step, distances)
    return moved_exactly(target, move, x)


def edge_shift_by_rolls(
    apply: Callable[..., Array], step: EdgeShiftStep, x: Array, *distances: Array
) -> Array:
    """Shift with the edge entering, by one roll for each axis. `apply(step, x, shift)` rolls."""
    wide = shifting.edge_shifted_by_rolls(XP, indices, apply, step.axes, widened(x), *distances)
    return cast(wide, x.dtype)


def turn(target: Target, step: TurnStep, x: Array, turns: Array) -> Array:
    def move(x: Array) -> Array:
        if turns.ndim:
            return flipping.turned(XP, step.axes, x, turns)
        if target.is_one("gpu"):  # On a GPU, a switch waits for the host.
            return _turn_by_gather(step, x, turns)
        choices = (plans.quarter_turns(count, step.axes, x.ndim) for count in range(4))
        branches = [functools.partial(flipping.reoriented, XP, plan) for plan in choices]
        turned: Array = lax.switch(turns, branches, x)
        return turned

    return moved_exactly(target, move, x)


def _turn_by_gather(step: TurnStep, x: Array, turns: Array) -> Array:
    """Flip by a gather, and then transpose. Two passes beat one that reads for all four turns."""
    flips = turns >= 2, (turns == 1) | (turns == 2)
    for axis, is_flipped in zip(step.axes, flips, strict=True):
        places = indices(x, x.shape[axis])
        x = _permuted(x, jnp.where(is_flipped, x.shape[axis] - 1 - places, places), axis)
    x = lax.optimization_barrier(x)
    return jnp.where(turns % 2 == 1, x.swapaxes(*step.axes), x)


def flip_where(target: Target, step: FlipWhereStep, x: Array, where: Array) -> Array:
    return moved_exactly(target, lambda x: flipping.flipped_where(XP, step.axes, x, where), x)


def flip_head(target: Target, step: FlipHeadStep, x: Array, lengths: Array) -> Array:
    return moved_exactly(target, functools.partial(_each_example, _flip_head, step, [lengths]), x)


def _each_example(
    lowering: Callable[..., Array], step: MoveStep, operands: Sequence[Array], x: Array
) -> Array:
    """Map a lowering that is written for one example over the operands' batch axes."""
    batch_ndim = operands[0].ndim if operands else 0
    one = replace(step, axes=tuple(axis - batch_ndim for axis in step.axes))
    return per_example(functools.partial(lowering, one), batch_ndim)(x, *operands)


def _flip_head(step: FlipHeadStep, x: Array, length: Array) -> Array:
    (axis,) = step.axes
    places = indices(x, x.shape[axis])
    return _permuted(x, jnp.where(places < length, length - 1 - places, places), axis)


def _edge_shift_by_gather(step: EdgeShiftStep, x: Array, *distances: Array) -> Array:
    """Shift by a gather, which is six times as fast as `edge_shift_by_rolls`.

    Its drawback is that its transpose is a scatter.
    """
    for axis, distance in zip(step.axes, distances, strict=True):
        places, last = lax.iota(distance.dtype, x.shape[axis]), x.shape[axis] - 1
        sources = places - jnp.clip(distance, places - last, places)
        x = x.at[on_axis(sources, axis)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return x


def _choose_roll(target: Target, step: RollStep, x: Array, batch_ndim: int) -> Callable[..., Array]:
    traced, is_static = not step.shifts, not is_symbolic(*x.shape)
    is_huge = any(exceeds(length, INT32_MAX) for length in x.shape)
    if is_huge and not traced:  # Without x64, a gather's indices would wrap.
        return _roll_by_slices
    if target.is_partitioned:
        return _roll_by_gather if traced else _roll_by_slices
    if target.platform == "tpu" and batch_ndim:
        # With a start for each example, a TPU's slices become a loop.
        return _roll_by_bits if is_static else _roll_by_gather
    if len(step.axes) > tuning.JOINED_AXES or (
        target.platform == "gpu" and is_static and not traced
    ):
        return _roll_by_gather
    if target.platform != "cpu" or not is_static or is_huge:
        return _roll_by_slices
    if tuning.patches_roll(step, x):
        return _roll_by_patch
    return _roll_by_gather if tuning.gathers_roll(step, x, batch_ndim) else _roll_by_slices


def _roll_by_slices(step: RollStep, x: Array, *shifts: Array) -> Array:
    if not shifts:
        return jnp.roll(x, step.shifts, step.axes)
    for axis, shift in zip(step.axes, shifts, strict=True):
        length, doubled = x.shape[axis], jnp.concat([x, x], axis=axis)
        x = lax.dynamic_slice_in_dim(
            doubled, length - shift, length, axis, allow_negative_indices=False
        )
    return x


def _roll_by_patch(step: RollStep, x: Array) -> Array:
    """Shift the longer part into place, then write the shorter over the gap."""
    (axis,), (shift,) = step.axes, step.shifts
    length = x.shape[axis]
    head, tail = lax.split(x, (length - shift, shift), axis)
    distance, patch, start = (
        (shift, tail, 0) if 2 * shift <= length else (shift - length, head, shift)
    )
    # JAX 0.12 would turn `shifted` and the patch back into a join. This is never partitioned.
    edges = resized(((0, 0, 0),) * x.ndim, axis, (distance, -distance, 0))
    return lax.dynamic_update_slice_in_dim(
        lax.pad(x, jnp.zeros((), x.dtype), edges), patch, start, axis
    )


def _roll_by_bits(step: RollStep, x: Array, *shifts: Array) -> Array:
    """Do one known roll for each bit of a shift.

    Barriers keep the rolls apart: if they fused, each would double the code of the others.
    """
    for axis, shift in zip(step.axes, shifts, strict=True):
        for bit in range((x.shape[axis] - 1).bit_length()):
            rolled = jnp.where((shift >> bit) & 1 == 1, jnp.roll(x, 1 << bit, axis), x)
            x = lax.optimization_barrier(rolled)
    return x


def _roll_by_gather(step: RollStep, x: Array, *shifts: Array) -> Array:
    distances: Sequence[Array | int] = shifts or step.shifts
    for axis, shift in zip(step.axes, distances, strict=True):
        sources = indices(x, x.shape[axis]) - shift
        x = _permuted(x, jnp.where(sources < 0, sources + x.shape[axis], sources), axis)
    return x


def _permuted(x: Array, sources: Array, axis: int) -> Array:
    return x.at[on_axis(sources, axis)].get(
        mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
    )
