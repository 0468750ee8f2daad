"""Puts arrays on a mesh, and steers the shardings that the compiler gives to results."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from xla_ops._backends.jax.casts import cast
from xla_ops._backends.jax.opaque import linear_call
from xla_ops._backends.jax.padding import padded
from xla_ops._core import compat
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.meshes import explicit_mesh, shard_count
from xla_ops._core.shapes import exceeds, is_symbolic, resized


def on_mesh(mesh: Any, array: Any) -> Any:
    """Replicate `array` on `mesh` if it is on none yet. `jit` takes its arguments' devices."""
    if array is None or not isinstance(mesh, Mesh) or explicit_mesh(array):
        return array
    return jax.device_put(array, NamedSharding(mesh, PartitionSpec()))


def replicated(array: Array) -> Array:
    """Replicate `array` on every device of its explicit mesh."""
    mesh = explicit_mesh(array)
    return array if mesh is None else compat.reshard(array, NamedSharding(mesh, PartitionSpec()))


def sharded_like(x: Array, result: Array) -> Array:
    """Make the compiler carry the automatic sharding of `x` over to `result`, axis by axis."""
    growth = [(0, new - old) for old, new in zip(x.shape, result.shape, strict=True)]
    # Shardings are propagated before this is simplified away.
    return jnp.where(True, result, cast(padded(x, growth), result.dtype))


def automatic_devices(array: Array) -> int:
    mesh = jax.typeof(array).sharding.mesh
    return shard_count(mesh, compat.mesh_axes(mesh, "Auto"))


def whole_where_uneven(result: Array) -> Array:
    """Replicate `result` along each axis that the automatic mesh axes might not divide evenly."""
    devices = automatic_devices(result)
    if devices == 1 or is_symbolic(*result.shape):
        return result
    spec = (None if length % devices else PartitionSpec.UNCONSTRAINED for length in result.shape)
    sharding = NamedSharding(jax.typeof(result).sharding.mesh, PartitionSpec(*spec))
    constrained: Array = lax.with_sharding_constraint(result, sharding)
    return constrained


def evenly_sharded(result: Array, axis: int) -> Array:
    """Let `result` keep an automatic sharding along a short `axis` only if the shards are even.

    The compiler carries the sharding of an axis over to the axis that replaces it, even where most
    devices then hold nothing. It collects such a result by a sum, which loses the sign of -0.0.
    """
    is_short = exceeds(automatic_devices(result) + 1, 2 * result.shape[axis])
    if not (is_short and is_inexact(result.dtype) and result.size):
        return result
    return linear_call(functools.partial(_through_a_reshape, axis), (0,), result, moves=True)


def for_scatter(devices: int, array: Array, axis: int, filler: int = 0) -> Array:
    """Prepare a scatter's values or indices, so that any shards along `axis` are even.

    On a mesh of several axes, XLA before JAX 0.12.1 scatters the padding of uneven shards too.
    """
    size, is_fixed = array.shape[axis], compat.release(compat.JAXLIB_VERSION) >= (0, 12, 1)
    if is_fixed or is_symbolic(size) or not size % devices:
        return array
    if size < devices:  # Lengthening it could multiply the work.
        return _through_a_reshape(axis, array)
    edges = resized(((0, 0),) * array.ndim, axis, (0, -size % devices))
    return padded(array, edges, jnp.full((), filler, array.dtype))


def _through_a_reshape(axis: int, x: Array) -> Array:
    """Drop an uneven sharding of `axis`, since only an even one propagates through a reshape.

    The barrier keeps XLA from folding the reshapes away.
    """
    twice = jnp.stack([x, x], axis + 1)
    merged = lax.optimization_barrier(twice.reshape(resized(x.shape, axis, 2 * x.shape[axis])))
    return lax.index_in_dim(merged.reshape(twice.shape), 0, axis + 1, keepdims=False)
