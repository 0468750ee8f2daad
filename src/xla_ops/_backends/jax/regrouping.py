"""JAX's kernels for `pack`, `unpack` and `segment_reduce`."""

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import casts
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.mesh.constraints import keeping_sharding
from xla_ops._backends.jax.runs import layout, totals
from xla_ops._backends.jax.runs.slots import holds_runs
from xla_ops._backends.jax.runs.totals import Expand, Extreme, Slots
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._reference.reshaping import along


def pack(on: Whole, plan: plans.Pack, x: Array, integers: Array, padding: Array | None) -> Array:
    packed = _slotted(on, plan, x, integers, padding, unpacks=False)
    return keeping_sharding(x[:, 0], packed) if x.size else packed


def unpack(on: Whole, plan: plans.Pack, x: Array, integers: Array, padding: Array | None) -> Array:
    return keeping_sharding(x[:, None], _slotted(on, plan, x, integers, padding, unpacks=True))


def _slotted(
    on: Whole, plan: plans.Pack, x: Array, integers: Array, padding: Array | None, *, unpacks: bool
) -> Array:
    slots, counts = Slots(0, plan.size, plan.width, unpacks), _counts(plan, integers, plan.size)
    if padding is None or not padding.ndim:
        return on.slot(slots, x, counts, casts.wide_padding(padding, x))
    moved = on.slot(slots, x, counts, casts.wide_padding(None, x))
    filling = casts.spread_into(moved, padding, moved.shape)
    return jnp.where(holds_runs(slots, counts, moved.shape), moved, filling)


def segment_reduce(on: Whole, plan: plans.Reduce, x: Array, integers: Array, value: Array) -> Array:
    axis, size, is_extreme = plan.axis, x.shape[plan.axis], plan.how in ("max", "min")
    counts, wide = _counts(plan, integers, size), x.astype(plan.working)
    runs = Extreme(axis, size, plan.how == "max") if is_extreme else Expand(axis, size)
    reduced = keeping_sharding(wide, on.reduce(runs, wide, counts))
    if not reduced.size:
        return reduced.astype(plan.dtype)
    bounds = layout.bounds(size, counts)
    present = along(XP, bounds[..., 1:] - bounds[..., :-1], axis, x.ndim)
    if plan.how == "mean":
        # Not `maximum`, for which `jet` has a rule that takes only floats.
        reduced /= jnp.where(present > 0, present, 1).astype(reduced.dtype)
    reduced = reduced.astype(plan.dtype)
    if plan.fills or (is_extreme and plan.working != plan.dtype):
        return jnp.where(present > 0, reduced, casts.spread_into(reduced, value, reduced.shape))
    return reduced


def _counts(plan: plans.Pack | plans.Reduce, integers: Array, size: int) -> Array:
    counts = totals.distances(integers) if plan.from_offsets else integers
    return totals.run_lengths(counts, counts.shape[-1], size)
