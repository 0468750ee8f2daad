"""Puts arrays on a mesh, and ties the shardings of results to those of their inputs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from xla_ops._backends.jax.casts import cast, widened
from xla_ops._backends.jax.padding import padded
from xla_ops._core import compat
from xla_ops._core.meshes import explicit_mesh, shard_count
from xla_ops._core.shapes import is_symbolic


def on_mesh(mesh: Any, array: Any) -> Any:
    """`array`, replicated if it is on no mesh yet: `jit` takes its devices from its arguments."""
    if array is None or not isinstance(mesh, Mesh) or explicit_mesh(array):
        return array
    return jax.device_put(array, NamedSharding(mesh, PartitionSpec()))


def replicated(array: Array) -> Array:
    """`array`, whole on every device of its explicit mesh."""
    mesh = explicit_mesh(array)
    return array if mesh is None else compat.reshard(array, NamedSharding(mesh, PartitionSpec()))


def sharded_like(x: Array, result: Array) -> Array:
    """`result`, to which the compiler carries the automatic sharding of `x`, axis by axis."""
    growth = [(0, new - old) for old, new in zip(x.shape, result.shape, strict=True)]
    # Shardings are propagated before this is simplified away.
    return jnp.where(True, result, cast(padded(x, growth), result.dtype))


def keeping_sharding(x: Array, result: Array) -> Array:
    """`sharded_like`, if the type of `x` shows that it is on a mesh with automatic axes."""
    is_automatic = compat.mesh_axes(jax.typeof(x).sharding.mesh, "Auto")
    return sharded_like(x, result) if is_automatic else result


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside `shard_map`, mark each array as varying over every mesh axis that any does."""
    varying = [compat.manual_axes(array).varying for array in arrays]
    union = frozenset().union(*varying)
    # JAX then sums the gradient of a replicated array across devices, in the dtype that it meets.
    return [
        cast(compat.pcast(widened(array), tuple(sorted(union - own)), to="varying"), array.dtype)
        if union - own
        else array
        for array, own in zip(arrays, varying, strict=True)
    ]


def whole_where_uneven(result: Array) -> Array:
    """`result`, replicated along each axis that the automatic devices might not divide."""
    mesh = jax.typeof(result).sharding.mesh
    devices = shard_count(mesh, compat.mesh_axes(mesh, "Auto"))
    if devices == 1 or is_symbolic(*result.shape):
        return result
    spec = (None if length % devices else PartitionSpec.UNCONSTRAINED for length in result.shape)
    constrained: Array = jax.lax.with_sharding_constraint(
        result, NamedSharding(mesh, PartitionSpec(*spec))
    )
    return constrained
