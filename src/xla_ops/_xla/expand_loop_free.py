"""Run expansion from whole-array operations, for GPUs, TPUs and partitioned programs."""

import jax.numpy as jnp

from xla_ops._plans import resized
from xla_ops._types import Array
from xla_ops._xla.counts import prefix_sums, saturated_totals
from xla_ops._xla.primitives import per_example


def expand(x: Array, counts: Array, padding: Array, *, axis: int, size: int) -> Array:
    ids = per_example(lambda counts: _run_ids(counts, size), counts.ndim - 1)(counts)
    return take_runs(x, ids, padding, axis)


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


def _run_ids(counts: Array, size: int) -> Array:
    """For each output position, how many runs have ended by then."""
    ends = jnp.minimum(saturated_totals(counts, size), size).astype(counts.dtype)
    endings = jnp.zeros(size, counts.dtype).at[ends]
    return prefix_sums(
        endings.add(1, mode="drop", indices_are_sorted=True, wrap_negative_indices=False)
    )
