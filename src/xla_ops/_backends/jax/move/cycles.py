"""The ways to roll one example, and the choice among them."""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.casts import is_narrow_float
from xla_ops._backends.jax.move import moves
from xla_ops._backends.jax.padding import slid
from xla_ops._backends.jax.targets import Target
from xla_ops._core.dtypes import INT32_MAX, bit_width, dtype_kind, index_dtype
from xla_ops._core.shapes import exceeds, is_symbolic, on_axis, resized


def choose(
    target: Target, plan: moves.Cycle, x: Array, batch_ndim: int, traced: bool
) -> Callable[..., Array]:
    is_huge = any(exceeds(length, INT32_MAX) for length in x.shape)
    if is_huge and not traced:  # Without x64, a gather's indices would wrap.
        return _roll_by_slices
    if target.is_one("tpu") and traced and batch_ndim:
        # With a start for each example, a TPU's slices become a loop.
        return _roll_by_gather if is_symbolic(*x.shape) else _roll_by_bits
    if target.is_one("gpu") and not traced and not is_symbolic(*x.shape):
        return _roll_by_gather
    if len(plan.axes) > tuning.JOINED_AXES and (traced or not target.is_partitioned):
        return _roll_by_gather
    if not target.is_one("cpu") or is_symbolic(*x.shape) or is_huge:
        return _roll_by_gather if traced and target.is_partitioned else _roll_by_slices
    itemsize, innermost = x.dtype.itemsize, batch_ndim + max(plan.axes)
    lines, length = math.prod(x.shape[:innermost]), x.shape[innermost]
    cell_bytes = tuning.cell_bytes(x, [innermost])
    large = x.size * itemsize >= tuning.PARALLEL_BYTES
    if lines == 1 or (batch_ndim and len(plan.axes) > 1):
        return _roll_by_slices  # These come down to block copies.
    if not traced and tuning.joins_well(x, plan.axes):
        return _roll_by_slices
    patchable = not traced and len(plan.axes) == 1 and cell_bytes == itemsize
    if patchable and length * itemsize >= tuning.PATCHED_ROW_BYTES:
        is_near = tuning.is_near(plan.shifts[0], length)
        pays = is_near or lines >= tuning.PATCHED_ROWS
        by_pads = not is_near and (plan.is_gradient or not pays)
        if by_pads and large and x.dtype in (np.float32, np.float64):
            return _roll_by_pads
        return _roll_by_patch if pays and _updates_in_place(x) else _roll_by_slices
    # A gather moves narrow elements one at a time.
    gathers_well = cell_bytes >= 4 or (traced and cell_bytes > itemsize)
    return _roll_by_gather if gathers_well and large else _roll_by_slices


def _updates_in_place(x: Array) -> bool:
    return dtype_kind(x.dtype) != "key" and bit_width(x.dtype) >= 8 and not is_narrow_float(x.dtype)


def _roll_by_slices(plan: moves.Cycle, x: Array, *shifts: Array) -> Array:
    if not shifts:
        return jnp.roll(x, plan.shifts, plan.axes)
    for axis, shift in zip(plan.axes, shifts, strict=True):
        length, doubled = x.shape[axis], jnp.concat([x, x], axis=axis)
        x = lax.dynamic_slice_in_dim(
            doubled, length - shift, length, axis, allow_negative_indices=False
        )
    return x


def _roll_by_patch(plan: moves.Cycle, x: Array) -> Array:
    """Slide the longer part into place, then write the shorter over the gap."""
    (axis,), (shift,) = plan.axes, plan.shifts
    length = x.shape[axis]
    head, tail = lax.split(x, (length - shift, shift), axis)
    steps, patch, start = (shift, tail, 0) if 2 * shift <= length else (shift - length, head, shift)
    # JAX 0.12 would turn `slid` and the patch back into a join. This is never partitioned.
    edges = resized(((0, 0, 0),) * x.ndim, axis, (steps, -steps, 0))
    return lax.dynamic_update_slice_in_dim(
        lax.pad(x, jnp.zeros((), x.dtype), edges), patch, start, axis
    )


def _roll_by_pads(plan: moves.Cycle, x: Array) -> Array:
    """Slide each part into place, and lay one over the other. XLA vectorises a sum best."""
    (axis,), (shift,) = plan.axes, plan.shifts
    head, tail = (slid(x, plan.axes, [n]) for n in (shift, shift - x.shape[axis]))
    if plan.is_gradient:
        return tail + head
    return lax.select(lax.broadcasted_iota(np.int32, x.shape, axis) < shift, tail, head)


def _roll_by_bits(plan: moves.Cycle, x: Array, *shifts: Array) -> Array:
    """One known roll for each bit of a shift. Fused, each would double the code of the others."""
    for axis, shift in zip(plan.axes, shifts, strict=True):
        for bit in range((x.shape[axis] - 1).bit_length()):
            rolled = jnp.where((shift >> bit) & 1 == 1, jnp.roll(x, 1 << bit, axis), x)
            x = lax.optimization_barrier(rolled)
    return x


def _roll_by_gather(plan: moves.Cycle, x: Array, *shifts: Array) -> Array:
    distances: Sequence[Array | int] = shifts or plan.shifts
    for axis, shift in zip(plan.axes, distances, strict=True):
        length = x.shape[axis]
        sources = lax.iota(index_dtype(length), length) - shift
        x = permuted(x, jnp.where(sources < 0, sources + length, sources), axis)
    return x


def permuted(x: Array, sources: Array, axis: int) -> Array:
    return x.at[on_axis(sources, axis)].get(
        mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
    )
