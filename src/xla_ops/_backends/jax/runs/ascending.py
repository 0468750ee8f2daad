"""Gathers and scatters whose indices ascend, promising each compiler only what serves it."""

import math

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.targets import Target
from xla_ops._core.shapes import exceeds, on_axis, resized


def taken(array: Array, indices: Array, axis: int) -> Array:
    return array.at[on_axis(indices, axis)].get(
        mode="clip", indices_are_sorted=True, wrap_negative_indices=False
    )


def added(target: Target, values: Array, indices: Array, axis: int, length: int) -> Array:
    """`length` sums along `axis`. The values whose index is `length` itself are left out."""
    # What a GPU drops takes no atomic addition. A TPU gives it the index -1, which is out of order.
    spare = int(target.platform not in ("cpu", "gpu"))
    zeros = jnp.zeros(resized(values.shape, axis, length + spare), values.dtype)
    return lax.slice_in_dim(added_to(target, zeros, values, indices, axis), 0, length, axis=axis)


def added_to(target: Target, sums: Array, values: Array, indices: Array, axis: int) -> Array:
    is_narrow = not exceeds(math.prod(resized(values.shape, axis, 1)) + 1, tuning.WARP_THREADS)
    return sums.at[on_axis(indices, axis)].add(
        values,
        mode="drop",
        indices_are_sorted=not (target.platform == "gpu" and is_narrow),
        wrap_negative_indices=False,
    )
