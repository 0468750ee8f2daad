"""Expands and sums runs with whole-array operations, for GPUs, TPUs and partitioned programs."""

import jax.numpy as jnp
from jax import lax

from xla_ops._plans import Expand, resized
from xla_ops._types import Array
from xla_ops._xla.counts import prefix_sums, saturated_totals
from xla_ops._xla.primitives import per_example


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    return take_runs(x, _run_ids(counts, plan.size), padding, plan.axis)


def sum_runs(plan: Expand, expanded: Array, counts: Array) -> Array:
    return add_runs(expanded, _run_ids(counts, plan.size), plan.axis, counts.shape[-1])


def take_runs(x: Array, ids: Array, padding: Array, axis: int) -> Array:
    """The elements of `x` at `ids` along `axis`, and `padding` where an id is past the end."""
    batch_ndim = ids.ndim - 1
    axis -= batch_ndim

    def take(x: Array, ids: Array, padding: Array) -> Array:
        taken = x.at[(*(slice(None),) * axis, ids)].get(
            mode="clip", indices_are_sorted=True, wrap_negative_indices=False
        )
        inside = (ids < x.shape[axis]).reshape(resized((1,) * x.ndim, axis, ids.shape[0]))
        return jnp.where(inside, taken, padding)

    return per_example(take, batch_ndim)(x, ids, padding)


def add_runs(expanded: Array, ids: Array, axis: int, length: int) -> Array:
    """The transpose of `take_runs`. The padding is summed into a spare entry, which is dropped."""
    batch_ndim = ids.ndim - 1
    axis -= batch_ndim

    def add(expanded: Array, ids: Array) -> Array:
        sums = jnp.zeros(resized(expanded.shape, axis, length + 1), expanded.dtype)
        sums = sums.at[(*(slice(None),) * axis, ids)].add(
            expanded, mode="promise_in_bounds", indices_are_sorted=True, wrap_negative_indices=False
        )
        return lax.slice_in_dim(sums, 0, length, axis=axis)

    return per_example(add, batch_ndim)(expanded, ids)


def _run_ids(counts: Array, size: int) -> Array:
    """For each output position, how many runs have ended by then."""

    def count_endings(ends: Array) -> Array:
        endings = jnp.zeros(size, counts.dtype).at[ends]
        return endings.add(1, mode="drop", indices_are_sorted=True, wrap_negative_indices=False)

    ends = jnp.minimum(saturated_totals(counts, size), size).astype(counts.dtype)
    return prefix_sums(per_example(count_endings, counts.ndim - 1)(ends))
