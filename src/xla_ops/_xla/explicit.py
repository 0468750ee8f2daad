"""Runs a kernel on a mesh with explicit axes, where most of JAX's operations refuse sharded ones.

The axes are made automatic for the kernel's duration. Its result gets the sharding that is due,
and where the partitioner would communicate too much, `collectives` stands in.
"""

import functools
from typing import Any

import jax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from xla_ops import _portable
from xla_ops._kinds import kind_of
from xla_ops._plans import Shift
from xla_ops._types import Array, Kernel
from xla_ops._xla import collectives
from xla_ops._xla.casts import accumulation_dtype, cast
from xla_ops._xla.meshes import Spec, shard_count, spec_of
from xla_ops._xla.opaque import linear_call


def run(
    kernel: Kernel,
    lowering: Kernel,
    mesh: AbstractMesh,
    sharding: NamedSharding | None,
    plan: Any,
    *arrays: Array,
) -> Array:
    spec = _natural_spec(kernel, mesh, plan, arrays[0]) if sharding is None else (*sharding.spec,)
    specs: Any = PartitionSpec(*spec)
    if kernel is _portable.segments:
        specs = (specs, specs, specs, PartitionSpec(*spec[:-1]))
    if isinstance(plan, Shift):
        plan = plan._replace(known_value=None)  # Built in, it would make the kernel affine.
    if not mesh.manual_axes:  # JAX cannot transpose one `shard_map` inside another.
        lowering = _with_collectives(kernel, lowering, plan, spec)
    function = functools.partial(lowering, plan)
    automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=specs)
    with jax.sharding.use_abstract_mesh(mesh):
        if kernel in _portable.INDEX_KERNELS or kind_of(arrays[0]) not in ("floating", "complex"):
            return automatic(*arrays)
        return _as_linear_call(kernel, plan, automatic, arrays)


def _as_linear_call(
    kernel: Kernel, plan: Any, function: Kernel, arrays: tuple[Array, ...]
) -> Array:
    # Once the fill value is cast, the kernel is linear in exactly its inexact operands.
    arrays = _portable.with_value_cast(
        kernel, plan, arrays, lambda value, _, x: cast(value, accumulation_dtype(x.dtype))
    )
    operands, structure = jax.tree.flatten(arrays)
    linear = [place for place, a in enumerate(operands) if kind_of(a) in ("floating", "complex")]
    operands = [jax.reshard(a, PartitionSpec(*spec_of(a))) for a in operands]
    return linear_call(
        lambda *operands: function(*jax.tree.unflatten(structure, operands)),
        tuple(linear),
        *operands,
    )


def _natural_spec(kernel: Kernel, mesh: AbstractMesh, plan: Any, x: Array) -> Spec:
    spec = spec_of(x)
    if kernel is _portable.reorient:
        return tuple(spec[axis] for axis in plan.order)
    if kernel is _portable.reshape:  # Only `atleast_*` reshapes, and adds at most one leading axis.
        return (None, *spec) if x.ndim == 1 else spec
    if kernel is _portable.segments:
        return (*spec[:-1], None if plan.size % shard_count(mesh, spec[-1]) else spec[-1])
    return () if kernel in (_portable.quantize, _portable.stack) else spec


def _with_collectives(kernel: Kernel, lowering: Kernel, plan: Any, spec: Spec) -> Kernel:
    if kernel is _portable.tile:
        return functools.partial(collectives.tile, spec)
    if kernel is _portable.flip_head:
        return functools.partial(collectives.move, spec)
    if kernel in (_portable.repeat_ragged, _portable.repeat_indices, _portable.segments):
        return functools.partial(lowering, expand=functools.partial(collectives.expand, spec))
    if kernel is _portable.roll and plan.flatten:
        if not spec or any(spec[1:]):
            return lowering  # The shards are no stretches of the flattened array.
        spec = spec[:1]
    if kernel in (_portable.roll, _portable.shift):
        return functools.partial(lowering, move=functools.partial(collectives.move, spec))
    return lowering
