"""How each permutation is computed."""

import functools
import math
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._dims import is_symbolic
from xla_ops._kinds import bit_width, dtype_kind
from xla_ops._limits import index_dtype
from xla_ops._types import Array, Kernel
from xla_ops._xla import cpu, tuning
from xla_ops._xla.casts import is_narrow_float, padded
from xla_ops._xla.meshes import sharded_like
from xla_ops._xla.primitives import Target, per_example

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
        edges = plans.resized(((0, 0),) * x.ndim, plan.axes[0], (plan.steps, -plan.steps))
        value = None if plan.value is None else np.frombuffer(plan.value, x.dtype).reshape(())
        return padded(x, edges, value)
    batch_ndim = operands[0].ndim if operands else 0
    plan = plan._replace(axes=tuple(axis - batch_ndim for axis in plan.axes))
    lowering: Kernel = _flip_head
    if isinstance(plan, plans.Roll):
        lowering = _choose_roll(target, plan, x, batch_ndim, traced=bool(operands))
    return per_example(functools.partial(lowering, plan), batch_ndim)(x, *operands)


def _quarter_turn(target: Target, plan: plans.QuarterTurn, x: Array) -> Array:
    if target is Target.CPU and tuning.columns_alias(x, plan.axes):
        edges = [*[(0, 0)] * (x.ndim - 1), (0, tuning.CACHE_LINE_BYTES // x.dtype.itemsize)]
        x = cpu.materialized(functools.partial(padded, edges=edges), x)[..., : x.shape[-1]]
    return _portable.reorient(jnp, plans.quarter_turns(1, plan.axes, x.ndim), x)


def _turn(plan: plans.Turn, x: Array, turns: Array) -> Array:
    if turns.ndim:
        return _portable.turn(jnp, plan, x, turns)
    quarters = (plans.quarter_turns(count, plan.axes, x.ndim) for count in range(4))
    return lax.switch(turns, [functools.partial(_portable.reorient, jnp, q) for q in quarters], x)


def _choose_roll(
    target: Target, plan: plans.Roll, x: Array, batch_ndim: int, traced: bool
) -> Kernel:
    if target is not Target.CPU or is_symbolic(*x.shape):
        return _roll_by_gather if traced and target is Target.PARTITIONED else _roll_by_slices
    itemsize, innermost = x.dtype.itemsize, batch_ndim + max(plan.axes)
    lines, length = math.prod(x.shape[:innermost]), x.shape[innermost]
    cell_bytes = math.prod(x.shape[innermost + 1 :]) * itemsize
    if lines == 1 or (batch_ndim and len(plan.axes) > 1):
        return _roll_by_slices  # These come down to block copies.
    patchable = not traced and len(plan.axes) == 1 and cell_bytes == itemsize
    if patchable and length * itemsize >= tuning.PATCHED_ROW_BYTES:
        patch = min(plan.shifts[0], length - plan.shifts[0])
        pays = lines >= tuning.PATCHED_ROWS or patch * tuning.SMALL_PATCH_DIVISOR <= length
        return _roll_by_patch if pays and _updates_in_place(x) else _roll_by_slices
    # A gather moves narrow elements one at a time.
    gathers_well = cell_bytes >= 4 or (traced and cell_bytes > itemsize)
    large = x.size * itemsize >= tuning.PARALLEL_BYTES
    return _roll_by_gather if gathers_well and large else _roll_by_slices


def _updates_in_place(x: Array) -> bool:
    return dtype_kind(x.dtype) != "key" and bit_width(x.dtype) >= 8 and not is_narrow_float(x.dtype)


def _roll_by_slices(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    if not shifts:
        return _portable.roll(jnp, plan, x)
    for axis, shift in zip(plan.axes, shifts, strict=True):
        length, doubled = x.shape[axis], jnp.concat([x, x], axis=axis)
        x = lax.dynamic_slice_in_dim(
            doubled, length - shift, length, axis, allow_negative_indices=False
        )
    return x


def _roll_by_patch(plan: plans.Roll, x: Array) -> Array:
    """Slide the longer part into place, then write the shorter over the gap."""
    (axis,), (shift,) = plan.axes, plan.shifts
    length = x.shape[axis]
    head, tail = lax.split(x, (length - shift, shift), axis)
    steps, patch, start = (shift, tail, 0) if 2 * shift <= length else (shift - length, head, shift)
    slid = padded(x, plans.resized(((0, 0),) * x.ndim, axis, (steps, -steps)))
    return lax.dynamic_update_slice_in_dim(slid, patch, start, axis)


def _roll_by_gather(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    for axis, shift in zip(plan.axes, shifts or plan.shifts, strict=True):
        length = x.shape[axis]
        sources = lax.iota(index_dtype(length), length) - shift
        x = _take(x, jnp.where(sources < 0, sources + length, sources), axis)
    return x


def _flip_head(plan: plans.FlipHead, x: Array, length: Array) -> Array:
    (axis,) = plan.axes
    places = lax.iota(length.dtype, x.shape[axis])
    return _take(x, jnp.where(places < length, length - 1 - places, places), axis)


def _take(x: Array, sources: Array, axis: int) -> Array:
    return x.at[(*(slice(None),) * axis, sources)].get(
        mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
    )
