"""Tests traced counts or offsets for what known ones would raise."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax.casts import clipped, constant, differences, unsigned
from xla_ops._backends.jax.mesh.constraints import replicated
from xla_ops._backends.jax.runs import layout
from xla_ops._backends.jax.runs.locating import saturated_totals
from xla_ops._core import compat, plans
from xla_ops._core.dtypes import index_dtype


def _ascend(offsets: Array) -> Array:
    return (offsets[..., 1:] >= offsets[..., :-1]).all(axis=-1)


def are_valid(plan: plans.Ragged, integers: Array, narrowed: Array) -> Array:
    """For each example. `narrowed` are the counts as the primitives take them."""
    if plan.from_offsets:
        valid, counts = _ascend(integers) & (integers[..., 0] == 0), differences(integers)
    else:
        valid, counts = (integers >= 0).all(axis=-1), integers
    total = layout.total(plan.size, narrowed)
    valid &= total[..., 0] <= plan.size
    if narrowed.dtype != counts.dtype:  # A count above the size has been clipped to it.
        valid &= (clipped(counts, 0, plan.size + 1, total.dtype) <= plan.size).all(axis=-1)
    return valid


def report(check: plans.CountCheck | plans.RangeCheck, integers: Array) -> None:
    """Through `checkify`."""
    if isinstance(check, plans.RangeCheck):
        beyond = check.high + 1
        held = clipped(replicated(integers), -1, beyond, index_dtype(beyond))
        compat.check(((held >= 0) & (held < beyond)).all(), check.message)
        return
    name, size, counts = f"{check.op}: `{check.name}`", check.size, replicated(integers)
    if check.from_offsets:
        compat.check((counts[..., 0] == 0).all(), f"{name} must start at 0")
        compat.check(_ascend(counts).all(), f"{name} must not decrease")
        counts = differences(counts)
    lowest = clipped(counts, -(2**31), 0, np.int32).min(initial=0)
    compat.check(lowest >= 0, f"{name} must not be negative, got {{}}", lowest)
    if longest := check.longest:
        dtype = unsigned(index_dtype(longest.most))
        fit = clipped(counts, 0, longest.most + 1, dtype) <= constant(longest.most, dtype)
        compat.check(fit.all(), f"{name} gives a run more than {longest.name} {longest.most}")
    counts = jnp.broadcast_to(counts, (*counts.shape[:-1], check.length))
    sums = saturated_totals(counts, size).max(axis=-1, initial=0)
    limit = constant(size, sums.dtype)
    compat.check((sums <= limit).all(), f"{name} sums to more than {check.room} {size}")
    if not check.may_pad:
        smallest = jnp.append(sums, limit).min()
        compat.check(
            smallest >= limit,
            f"{name} sums to {{}}, less than `output_size` {size}. Pass `fill_value=` to pad.",
            smallest,
        )
