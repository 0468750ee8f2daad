"""Runs a formula on a mesh with explicit axes, where most JAX operations refuse sharded arrays.

The axes are made automatic while the formula runs, and the result then gets its proper sharding.
Where the partitioner would communicate too much, `ShardedSteps` work shard by shard.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from xla_ops._backends.jax.casts import accumulation_dtype, cast
from xla_ops._backends.jax.mesh.sharded_steps import AutomaticSteps, ShardedSteps
from xla_ops._backends.jax.opaque import opaque_call
from xla_ops._core import compat, plans
from xla_ops._core.compat import AbstractMesh
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.formula import Formula
from xla_ops._core.meshes import axis_names, shard_count, spec_of
from xla_ops._core.shapes import resized
from xla_ops._reference import (
    filling,
    flipping,
    grouping,
    quantizing,
    ragged,
    reducing,
    reshaping,
)


def run(
    formula: Formula,
    function: Callable[..., Any],
    plan: object,
    mesh: AbstractMesh,
    sharding: NamedSharding | None,
    *arrays: Array,
) -> Any:
    """Run the formula. Shard its result by `sharding`, or else by `_SPECS`, or else like `x`."""
    if compat.partitions_by_itself():
        raise ValueError(
            "xla_ops: arrays on an explicit mesh need XLA's partitioner. Turn off "
            "`jax_partitioning`, or call the op inside `jax.shard_map`."
        )
    specs_for: Callable[..., Any] = _SPECS.get(formula) or _like_x
    specs = sharding.spec if sharding else specs_for(mesh, plan, *arrays)
    steps = AutomaticSteps(must_be_linear=True)
    entries, wanted_reduced, _ = compat.spec_parts(jax.tree.leaves(specs)[0])
    # JAX can neither transpose one `shard_map` inside another, nor fold the constants in one.
    if not compat.mesh_axes(mesh, "Manual") and not compat.folds_constants():
        steps = ShardedSteps(must_be_linear=True, spec=entries)
    function = functools.partial(function, steps, plan)
    unmarked = jax.tree.map(lambda each: PartitionSpec(*compat.spec_parts(each).entries), specs)
    automatic = compat.auto_axes(
        function, axes=compat.mesh_axes(mesh, "Explicit"), out_sharding=unmarked
    )
    inherited = compat.spec_parts(jax.typeof(arrays[0]).sharding.spec).reduced
    reduced = wanted_reduced | (inherited if formula.like_x else frozenset())
    reduced -= set(axis_names(*entries))
    with compat.use_abstract_mesh(mesh):
        # This also sums an unreduced array, and takes the mark off a reduced one.
        arrays = jax.tree.map(lambda a: compat.reshard(a, PartitionSpec(*spec_of(a))), arrays)
        has_floats = any(is_inexact(a.dtype) for a in jax.tree.leaves(arrays))
        if is_inexact(arrays[0].dtype) if formula.like_x else has_floats:
            result = _called_opaquely(formula, plan, automatic, arrays)
        else:
            result = automatic(*arrays)
        if reduced:
            result = compat.reshard(result, PartitionSpec(*entries, reduced=reduced))
    return result


def _called_opaquely(
    formula: Formula, plan: object, function: Callable[..., Any], arrays: tuple[Array, ...]
) -> Any:
    if formula.like_x:  # Once the fill value is cast, it counts among the floating operands.
        arrays = formula.with_value_cast(
            plan, arrays, lambda value, _, x: cast(value, accumulation_dtype(x.dtype))
        )
    operands, structure = jax.tree.flatten(arrays)
    return opaque_call(
        lambda *flat: function(*jax.tree.unflatten(structure, flat)), formula.linearity, *operands
    )


def _like_x(mesh: AbstractMesh, plan: object, x: Array, *_: Any) -> PartitionSpec:
    return PartitionSpec(*spec_of(x))


def _replicated(mesh: AbstractMesh, plan: object, x: Array, *_: Any) -> PartitionSpec:
    return PartitionSpec()


def _masked(mesh: AbstractMesh, plan: None, x: Array, _: Any, mask: Array | None) -> PartitionSpec:
    """Return the spec of `x`. Its unsharded axes follow the mask, which may be as large as `x`."""
    spec, used = list(spec_of(x)), set(axis_names(*spec_of(x)))
    if mask is not None:
        for axis, entry in enumerate(spec_of(mask), x.ndim - mask.ndim):
            if spec[axis] is None and used.isdisjoint(axis_names(entry)):
                spec[axis] = entry
    return PartitionSpec(*spec)


def _reoriented(mesh: AbstractMesh, plan: plans.Reorient, x: Array, *_: Any) -> PartitionSpec:
    return PartitionSpec(*(spec_of(x)[axis] for axis in plan.order))


def _reshaped(mesh: AbstractMesh, plan: plans.Reshape, x: Array, *_: Any) -> PartitionSpec:
    # Only `atleast_*` reshapes, and adds at most one leading axis.
    return PartitionSpec(*(None,) * (x.ndim == 1), *spec_of(x))


def _emptied(mesh: AbstractMesh, plan: plans.Reshape, x: Array, *_: Any) -> PartitionSpec:
    # This serves `pack`, `unpack` and `compress`, which keep the last axes. Other ops pass in a
    # sharding.
    entry = spec_of(x)[x.ndim - min(x.ndim, len(plan.shape)) + 1 :]
    spec = (*(None,) * (len(plan.shape) - len(entry)), *entry)
    return PartitionSpec(*map(functools.partial(_if_it_divides, mesh), spec, plan.shape))


def _segment_fields(
    mesh: AbstractMesh, plan: plans.Numbering, x: Array, *_: Any
) -> tuple[Any, ...]:
    *batch, last = spec_of(x)
    field = PartitionSpec(*batch, _if_it_divides(mesh, last, plan.size))
    return field, field, field, PartitionSpec(*batch)


def _packed(mesh: AbstractMesh, plan: plans.Pack, x: Array, *_: Any) -> PartitionSpec:
    rows, _, *entry = spec_of(x)
    return PartitionSpec(_if_it_divides(mesh, rows, plan.size), *entry)


def _unpacked(
    mesh: AbstractMesh, plan: plans.Pack, x: Array, integers: Array, _: Any
) -> PartitionSpec:
    line, *entry = spec_of(x)
    return PartitionSpec(
        _if_it_divides(mesh, line, integers.shape[-1] - plan.from_offsets), None, *entry
    )


def _reduced(
    mesh: AbstractMesh, plan: plans.Reduce, x: Array, integers: Array, *_: Any
) -> PartitionSpec:
    spec = spec_of(x)
    runs = plan.ids.segments if plan.ids else integers.shape[-1] - plan.from_offsets
    return PartitionSpec(*resized(spec, plan.axis, _if_it_divides(mesh, spec[plan.axis], runs)))


def _compressed(mesh: AbstractMesh, plan: plans.RaggedRepeat, x: Array, *_: Any) -> PartitionSpec:
    spec = (*spec_of(x), None)[:1] if plan.flatten else spec_of(x)
    return PartitionSpec(
        *resized(spec, plan.axis, _if_it_divides(mesh, spec[plan.axis], plan.size))
    )


def _groups(mesh: AbstractMesh, plan: plans.Group, ids: Array) -> tuple[Any, ...]:
    *batch, last = spec_of(ids)
    return PartitionSpec(*batch, last), PartitionSpec(*batch, None), PartitionSpec(*batch)


def _if_it_divides(mesh: AbstractMesh, entry: Any, length: int) -> Any:
    return None if length % shard_count(mesh, entry) else entry


# Each function returns the result's spec, given the mesh, the plan and the arrays. If there are
# several results, the largest must come first.
_SPECS: dict[Formula, Callable[..., Any]] = {
    filling.FILL: _masked,
    flipping.REORIENT: _reoriented,
    grouping.GROUP: _groups,
    quantizing.QUANTIZE: _replicated,
    ragged.COMPRESS: _compressed,
    ragged.PACK: _packed,
    ragged.SEGMENTS: _segment_fields,
    ragged.UNPACK: _unpacked,
    **dict.fromkeys(reducing.ALL, _reduced),
    reshaping.EMPTY: _emptied,
    reshaping.RESHAPE: _reshaped,
    reshaping.STACK: _replicated,
}
