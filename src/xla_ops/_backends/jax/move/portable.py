"""Moves in plain XLA operations, where the native kernels do not serve."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.casts import XP, cast, from_bytes, indices, moved_as_bits, widened
from xla_ops._backends.jax.padding import shifted
from xla_ops._backends.jax.primitives import Target, per_example
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX
from xla_ops._core.shapes import exceeds, is_symbolic, on_axis, resized
from xla_ops._reference import moving


def move(target: Target, plan: plans.Along, x: Array, *operands: Array) -> Array:
    """Any move but a constant shift by operands, or an edge shift's transpose."""

    def moved(x: Array, *value: Array) -> Array:
        if isinstance(plan, plans.Shift) and not operands:
            if plan.edge:  # Joins fuse into a stencil, and on a mesh reach only the neighbours.
                return moving.shifted_by_joins(XP, plan, x, None)
            return shifted(x, plan.axes, plan.distances, *value)
        if isinstance(plan, plans.Turn):
            return _turn(target, plan, x, *operands)
        if isinstance(plan, plans.FlipWhere):
            return moving.flipped_where(XP, plan.axes, x, *operands)
        batch_ndim = operands[0].ndim if operands else 0
        lowering: Callable[..., Array] = _flip_head
        if isinstance(plan, plans.Shift):
            lowering = _edge_shift_by_gather
        elif isinstance(plan, plans.Roll):
            lowering = _choose_roll(target, plan, x, batch_ndim)
        one = replace(plan, axes=tuple(axis - batch_ndim for axis in plan.axes))
        return per_example(functools.partial(lowering, one), batch_ndim)(x, *operands)

    data = [x]
    if isinstance(plan, plans.Shift) and plan.known_value is not None:
        data.append(from_bytes(plan.known_value, x.dtype))
    return moved_as_bits(moved, *data) if target.may_be_partitioned else moved(*data)


def shift_by_rolls(
    move: Callable[..., Array], plan: plans.Shift, x: Array, *distances: Array
) -> Array:
    """`move` does the rolls."""
    if plan.edge:
        wide = moving.edge_shifted_by_rolls(XP, indices, move, plan.axes, widened(x), *distances)
        return cast(wide, x.dtype)
    rolled = move(plans.Roll(plan.axes), x, *distances)
    kept = moving.arrivals(XP, indices, x, plan.axes, distances)
    return jnp.where(kept, rolled, from_bytes(plan.known_value, x.dtype))


def quarter_turn(plan: plans.Turn, x: Array, turns: int = 1) -> Array:
    return moving.reoriented(XP, plans.quarter_turns(turns, plan.axes, x.ndim), x)


def _turn(target: Target, plan: plans.Turn, x: Array, turns: Array) -> Array:
    if turns.ndim or target.is_one("gpu"):  # There, a switch waits for the host.
        return moving.turned(XP, plan.axes, x, turns)
    branches = [functools.partial(quarter_turn, plan, turns=count) for count in range(4)]
    turned: Array = lax.switch(turns, branches, x)
    return turned


def _flip_head(plan: plans.FlipHead, x: Array, length: Array) -> Array:
    (axis,) = plan.axes
    places = indices(x, x.shape[axis])
    return _permuted(x, jnp.where(places < length, length - 1 - places, places), axis)


def _edge_shift_by_gather(plan: plans.Shift, x: Array, *distances: Array) -> Array:
    """This is six times as fast as `shift_by_rolls`, but its transpose is a scatter."""
    for axis, distance in zip(plan.axes, distances, strict=True):
        places, last = lax.iota(distance.dtype, x.shape[axis]), x.shape[axis] - 1
        sources = places - jnp.clip(distance, places - last, places)
        x = x.at[on_axis(sources, axis)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return x


def _choose_roll(
    target: Target, plan: plans.Roll, x: Array, batch_ndim: int
) -> Callable[..., Array]:
    traced, is_static = not plan.shifts, not is_symbolic(*x.shape)
    is_huge = any(exceeds(length, INT32_MAX) for length in x.shape)
    if is_huge and not traced:  # Without x64, a gather's indices would wrap.
        return _roll_by_slices
    if target.is_partitioned:
        return _roll_by_gather if traced else _roll_by_slices
    if target.platform == "tpu" and batch_ndim:
        # With a start for each example, a TPU's slices become a loop.
        return _roll_by_bits if is_static else _roll_by_gather
    if len(plan.axes) > tuning.JOINED_AXES or (
        target.platform == "gpu" and is_static and not traced
    ):
        return _roll_by_gather
    if target.platform != "cpu" or not is_static or is_huge:
        return _roll_by_slices
    if tuning.patches_roll(plan, x):
        return _roll_by_patch
    return _roll_by_gather if tuning.gathers_roll(plan, x, batch_ndim) else _roll_by_slices


def _roll_by_slices(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    if not shifts:
        return jnp.roll(x, plan.shifts, plan.axes)
    for axis, shift in zip(plan.axes, shifts, strict=True):
        length, doubled = x.shape[axis], jnp.concat([x, x], axis=axis)
        x = lax.dynamic_slice_in_dim(
            doubled, length - shift, length, axis, allow_negative_indices=False
        )
    return x


def _roll_by_patch(plan: plans.Roll, x: Array) -> Array:
    """Shift the longer part into place, then write the shorter over the gap."""
    (axis,), (shift,) = plan.axes, plan.shifts
    length = x.shape[axis]
    head, tail = lax.split(x, (length - shift, shift), axis)
    steps, patch, start = (shift, tail, 0) if 2 * shift <= length else (shift - length, head, shift)
    # JAX 0.12 would turn `shifted` and the patch back into a join. This is never partitioned.
    edges = resized(((0, 0, 0),) * x.ndim, axis, (steps, -steps, 0))
    return lax.dynamic_update_slice_in_dim(
        lax.pad(x, jnp.zeros((), x.dtype), edges), patch, start, axis
    )


def _roll_by_bits(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    """One known roll for each bit of a shift. Fused, each would double the code of the others."""
    for axis, shift in zip(plan.axes, shifts, strict=True):
        for bit in range((x.shape[axis] - 1).bit_length()):
            rolled = jnp.where((shift >> bit) & 1 == 1, jnp.roll(x, 1 << bit, axis), x)
            x = lax.optimization_barrier(rolled)
    return x


def _roll_by_gather(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    distances: Sequence[Array | int] = shifts or plan.shifts
    for axis, shift in zip(plan.axes, distances, strict=True):
        sources = indices(x, x.shape[axis]) - shift
        x = _permuted(x, jnp.where(sources < 0, sources + x.shape[axis], sources), axis)
    return x


def _permuted(x: Array, sources: Array, axis: int) -> Array:
    return x.at[on_axis(sources, axis)].get(
        mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
    )
