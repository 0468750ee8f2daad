"""Three ways to roll one example, and the choice among them."""

import math

import jax.numpy as jnp
from jax import lax

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._dims import is_symbolic
from xla_ops._kinds import bit_width, dtype_kind
from xla_ops._limits import INT32_MAX, index_dtype
from xla_ops._types import Array, Kernel
from xla_ops._xla import tuning
from xla_ops._xla.casts import is_narrow_float
from xla_ops._xla.targets import Target


def choose(target: Target, plan: plans.Roll, x: Array, batch_ndim: int, traced: bool) -> Kernel:
    if not target.is_one_cpu or is_symbolic(*x.shape) or max(x.shape) > INT32_MAX:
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
    # JAX 0.12 would turn `slid` and the patch back into a join. This is never partitioned.
    edges = plans.resized(((0, 0, 0),) * x.ndim, axis, (steps, -steps, 0))
    return lax.dynamic_update_slice_in_dim(
        lax.pad(x, jnp.zeros((), x.dtype), edges), patch, start, axis
    )


def _roll_by_gather(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    for axis, shift in zip(plan.axes, shifts or plan.shifts, strict=True):
        length = x.shape[axis]
        sources = lax.iota(index_dtype(length), length) - shift
        x = permuted(x, jnp.where(sources < 0, sources + length, sources), axis)
    return x


def permuted(x: Array, sources: Array, axis: int) -> Array:
    return x.at[(*(slice(None),) * axis, sources)].get(
        mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False
    )
