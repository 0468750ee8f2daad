"""Reads and adjusts how arrays lie on a mesh."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from xla_ops._types import Array
from xla_ops._xla.casts import cast, widened
from xla_ops._xla.padding import padded

# For each axis of an array: None, the name of a mesh axis, or a tuple of names.
Spec = tuple[Any, ...]


def explicit_mesh(*arrays: Array) -> AbstractMesh | None:
    """The mesh of the first array that is on one with explicit axes."""
    meshes = (jax.typeof(array).sharding.mesh for array in arrays if array is not None)
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def spec_of(array: Array) -> Spec:
    spec = jax.typeof(array).sharding.spec
    return (*spec, *(None,) * (array.ndim - len(spec)))


def axis_names(*entries: Any) -> tuple[Any, ...]:
    """The mesh axes in entries of a spec, the major one first."""
    groups = (entry if isinstance(entry, tuple) else (entry,) for entry in entries)
    return tuple(name for group in groups for name in group if name is not None)


def shard_count(mesh: Any, entry: Any) -> int:
    return math.prod(mesh.shape[name] for name in axis_names(entry))


def on_mesh(mesh: Any, array: Array | None) -> Array | None:
    """`array`, replicated if it is on no mesh yet: `jit` takes its devices from its arguments."""
    if array is None or not isinstance(mesh, Mesh) or explicit_mesh(array):
        return array
    return jax.device_put(array, NamedSharding(mesh, PartitionSpec()))


def replicated(array: Array) -> Array:
    """`array`, whole on every device of its explicit mesh."""
    mesh = explicit_mesh(array)
    return array if mesh is None else jax.reshard(array, NamedSharding(mesh, PartitionSpec()))


def sharded_like(x: Array, result: Array) -> Array:
    """`result`, to which the compiler carries the automatic sharding of `x`, axis by axis."""
    growth = [(0, new - old) for old, new in zip(x.shape, result.shape, strict=True)]
    # Shardings are propagated before this is simplified away.
    return jnp.where(True, result, cast(padded(x, growth), result.dtype))


def keeping_sharding(x: Array, result: Array) -> Array:
    """`sharded_like`, if the type of `x` shows that it is on a mesh with automatic axes."""
    return sharded_like(x, result) if jax.typeof(x).sharding.mesh.auto_axes else result


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside `shard_map`, mark each array as varying over every mesh axis that any does."""
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    union = frozenset().union(*varying)
    # JAX then sums the gradient of a replicated array across devices, in the dtype that it meets.
    return [
        cast(lax.pcast(widened(array), tuple(sorted(union - own)), to="varying"), array.dtype)
        if union - own
        else array
        for array, own in zip(arrays, varying, strict=True)
    ]
