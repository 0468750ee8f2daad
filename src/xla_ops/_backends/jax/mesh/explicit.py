"""Runs a kernel on a mesh with explicit axes, where most of JAX's operations refuse sharded ones.

The axes are made automatic for the kernel's duration. Its result gets the sharding that is due,
and where the partitioner would communicate too much, `collectives` stands in.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.sharding import AbstractMesh, PartitionSpec

from xla_ops._backends.jax.casts import accumulation_dtype, cast
from xla_ops._backends.jax.mesh.collectives import Shards
from xla_ops._backends.jax.mesh.opaque import linear_call
from xla_ops._backends.jax.whole import Whole
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.kernel import Kernel
from xla_ops._core.meshes import axis_names, spec_of


def run(
    kernel: Kernel,
    override: Callable[..., Any],
    plan: object,
    mesh: AbstractMesh,
    specs: Any,
    *arrays: Array,
) -> Any:
    """`specs` is the result's `PartitionSpec`, or a tuple of them that the largest result leads."""
    on = Whole(must_be_linear=True)
    spec = jax.tree.leaves(specs)[0]
    # JAX can neither transpose one `shard_map` inside another, nor fold the constants in one.
    if not mesh.manual_axes and not jax.config.values["eager_constant_folding"]:
        on = Shards(must_be_linear=True, spec=spec.partitions)
    function = functools.partial(override, on, plan)
    plain = jax.tree.map(lambda each: PartitionSpec(*each.partitions), specs)
    automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=plain)
    inherited = jax.typeof(arrays[0]).sharding.spec.reduced if kernel.like_x else frozenset()
    reduced = (spec.reduced | inherited) - set(axis_names(*spec.partitions))
    with jax.sharding.use_abstract_mesh(mesh):
        # This also sums an unreduced array, and takes the mark off a reduced one.
        arrays = jax.tree.map(lambda a: jax.reshard(a, PartitionSpec(*spec_of(a))), arrays)
        if kernel.like_x and is_inexact(arrays[0].dtype):
            result = _as_linear_call(kernel, plan, automatic, arrays)
        else:
            result = automatic(*arrays)
        return jax.reshard(result, spec.update(reduced=reduced)) if reduced else result


def _as_linear_call(
    kernel: Kernel, plan: object, function: Callable[..., Array], arrays: tuple[Array, ...]
) -> Array:
    # Once the fill value is cast, the kernel is linear in exactly its inexact operands.
    arrays = kernel.with_value_cast(
        plan, arrays, lambda value, _, x: cast(value, accumulation_dtype(x.dtype))
    )
    operands, structure = jax.tree.flatten(arrays)
    linear = [place for place, a in enumerate(operands) if is_inexact(a.dtype)]
    return linear_call(
        lambda *operands: function(*jax.tree.unflatten(structure, operands)),
        tuple(linear),
        *operands,
        piecewise=not kernel.is_linear,
    )
