"""Reads how a JAX array is sharded on a mesh."""

import math
from typing import Any, TypeAlias

import jax

from xla_ops._core.compat import AbstractMesh, mesh_axes, spec_parts

# For each axis of an array: None, the name of a mesh axis, or a tuple of names.
Spec: TypeAlias = tuple[Any, ...]


def explicit_mesh(*arrays: jax.Array | None) -> AbstractMesh | None:
    """Return the first mesh with explicit axes that one of `arrays` is on."""
    for array in arrays:
        if array is not None:
            mesh: AbstractMesh = jax.typeof(array).sharding.mesh
            if mesh_axes(mesh, "Explicit"):
                return mesh
    return None


def spec_of(array: jax.Array) -> Spec:
    spec = spec_parts(jax.typeof(array).sharding.spec).entries
    return (*spec, *(None,) * (array.ndim - len(spec)))


def axis_names(*entries: Any) -> tuple[Any, ...]:
    """Return the mesh axes that these entries of a spec name, from major to minor."""
    groups = (entry if isinstance(entry, tuple) else (entry,) for entry in entries)
    return tuple(name for group in groups for name in group if name is not None)


def shard_count(mesh: Any, entry: Any) -> int:
    return math.prod(mesh.shape[name] for name in axis_names(entry))
