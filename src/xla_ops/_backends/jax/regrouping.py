"""JAX's kernels for `pack`, `unpack` and `segment_reduce`."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax import casts
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.conversion import converted
from xla_ops._backends.jax.mesh.constraints import keeping_sharding
from xla_ops._backends.jax.mesh.short_axes import evenly_sharded
from xla_ops._backends.jax.runs import layout, totals
from xla_ops._backends.jax.runs.slots import holds_runs
from xla_ops._backends.jax.runs.totals import Expand, Extreme, Slots
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._reference.reshaping import along


def pack(on: Whole, plan: plans.Pack, x: Array, integers: Array, padding: Array | None) -> Array:
    packed = _slotted(on, plan, x, integers, padding, unpacks=False)
    # Not `x[:, 0]`: on JAX 0.12, XLA can simplify that slice into an invalid program.
    packed = keeping_sharding(x.reshape(-1, *x.shape[2:]), packed) if x.size else packed
    return evenly_sharded(packed, 0)


def unpack(on: Whole, plan: plans.Pack, x: Array, integers: Array, padding: Array | None) -> Array:
    unpacked = _slotted(on, plan, x, integers, padding, unpacks=True)
    return evenly_sharded(keeping_sharding(x[:, None], unpacked), 0)


def _slotted(
    on: Whole, plan: plans.Pack, x: Array, integers: Array, padding: Array | None, *, unpacks: bool
) -> Array:
    slots, counts = Slots(0, plan.size, plan.width, unpacks), _counts(plan, integers, plan.size)
    if padding is None or not padding.ndim:
        return on.slot(slots, x, counts, casts.wide_padding(padding, x))
    moved = on.slot(slots, x, counts, casts.wide_padding(None, x))
    return casts.filled(~holds_runs(slots, counts, moved.shape), padding, moved)


def segment_reduce(on: Whole, plan: plans.Reduce, x: Array, integers: Array, value: Array) -> Array:
    axis, size, is_extreme = plan.axis, x.shape[plan.axis], plan.how in ("max", "min")
    counts, wide = _counts(plan, integers, size), converted(x, np.dtype(plan.working))
    runs = Extreme(axis, size, plan.how == "max") if is_extreme else Expand(axis, size)
    reduced = keeping_sharding(wide, on.reduce(runs, wide, counts))
    dtype = x.dtype if is_extreme else np.dtype(plan.dtype)
    if not reduced.size:
        return casts.cast(reduced, dtype)
    bounds = layout.bounds(size, counts)
    present = along(XP, bounds[..., 1:] - bounds[..., :-1], axis, x.ndim)
    if plan.how == "mean":
        # Not `maximum`, for which `jet` has a rule that takes only floats.
        reduced /= jnp.where(present > 0, present, 1).astype(reduced.dtype)
    reduced = casts.cast(reduced, dtype)
    if plan.fills or (is_extreme and plan.working != plan.dtype):
        reduced = casts.filled(present == 0, value, reduced)
    return evenly_sharded(reduced, axis)


def _counts(plan: plans.Pack | plans.Reduce, integers: Array, size: int) -> Array:
    counts = totals.distances(integers) if plan.from_offsets else integers
    return totals.run_lengths(counts, counts.shape[-1], size)
