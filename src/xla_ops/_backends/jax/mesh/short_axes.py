"""Keeps a short new axis of a result from being spread over more devices than it can fill.

The compiler carries the sharding of an axis over to the axis that replaces it, even where most
devices then hold nothing. It collects such a result by a sum, which loses the sign of -0.0.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax.mesh.opaque import linear_call
from xla_ops._core import compat
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.meshes import shard_count
from xla_ops._core.shapes import exceeds, resized


def evenly_sharded(result: Array, axis: int) -> Array:
    """`result`, of whose automatic sharding along `axis` only what divides that axis remains."""
    mesh = jax.typeof(result).sharding.mesh
    devices = shard_count(mesh, compat.mesh_axes(mesh, "Auto"))
    is_short = exceeds(devices + 1, 2 * result.shape[axis])
    if not (is_short and is_inexact(result.dtype) and result.size):
        return result
    return linear_call(functools.partial(_through_a_reshape, axis), (0,), result, moves=True)


def _through_a_reshape(axis: int, x: Array) -> Array:
    """Only a sharding that divides passes a reshape. The barrier keeps this one from folding."""
    twice = jnp.stack([x, x], axis + 1)
    merged = lax.optimization_barrier(twice.reshape(resized(x.shape, axis, 2 * x.shape[axis])))
    return lax.index_in_dim(merged.reshape(twice.shape), 0, axis + 1, keepdims=False)
