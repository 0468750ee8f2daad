"""Runs a kernel on a mesh with explicit axes, where most of JAX's operations refuse sharded ones.

The axes are made automatic for the kernel's duration. Its result gets the sharding that is due,
and where the partitioner would communicate too much, `collectives` stands in.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.sharding import PartitionSpec

from xla_ops._backends.jax.casts import accumulation_dtype, cast
from xla_ops._backends.jax.mesh.collectives import Shards
from xla_ops._backends.jax.mesh.opaque import linear_call
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import compat
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.kernel import Kernel
from xla_ops._core.meshes import axis_names, spec_of


def run(
    kernel: Kernel,
    override: Callable[..., Any],
    plan: object,
    mesh: compat.AbstractMesh,
    specs: Any,
    *arrays: Array,
) -> Any:
    """`specs` is the result's `PartitionSpec`, or a tuple of them that the largest result leads."""
    if compat.partitions_by_itself():
        raise ValueError(
            "xla_ops: arrays on an explicit mesh need XLA's partitioner. Turn off "
            "`jax_partitioning`, or call the op inside `jax.shard_map`."
        )
    on = Whole(must_be_linear=True)
    entries, wanted_reduced, _ = compat.spec_parts(jax.tree.leaves(specs)[0])
    # JAX can neither transpose one `shard_map` inside another, nor fold the constants in one.
    if not compat.mesh_axes(mesh, "Manual") and not compat.folds_constants():
        on = Shards(must_be_linear=True, spec=entries)
    function = functools.partial(override, on, plan)
    plain = jax.tree.map(lambda each: PartitionSpec(*compat.spec_parts(each).entries), specs)
    automatic = compat.auto_axes(
        function, axes=compat.mesh_axes(mesh, "Explicit"), out_sharding=plain
    )
    inherited = compat.spec_parts(jax.typeof(arrays[0]).sharding.spec).reduced
    reduced = wanted_reduced | (inherited if kernel.like_x else frozenset())
    reduced -= set(axis_names(*entries))
    with compat.use_abstract_mesh(mesh):
        # This also sums an unreduced array, and takes the mark off a reduced one.
        arrays = jax.tree.map(lambda a: compat.reshard(a, PartitionSpec(*spec_of(a))), arrays)
        if kernel.like_x and is_inexact(arrays[0].dtype):
            result = _as_linear_call(kernel, plan, automatic, arrays)
        else:
            result = automatic(*arrays)
        if reduced:
            result = compat.reshard(result, PartitionSpec(*entries, reduced=reduced))
    return result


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
