"""The table of kernels for which XLA needs something other than the reference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jax import Array
from jax.sharding import PartitionSpec

from xla_ops._backends.jax import casts, fills, regrouping, reorders, repeats
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import plans
from xla_ops._core.compat import AbstractMesh
from xla_ops._core.kernel import Kernel
from xla_ops._core.meshes import axis_names, shard_count, spec_of
from xla_ops._core.shapes import resized
from xla_ops._reference import (
    filling,
    narrowing,
    numbering,
    packing,
    quantizing,
    reducing,
    reordering,
    repeating,
    reshaping,
)


def _like_x(mesh: AbstractMesh, plan: object, x: Array, *_: Any) -> PartitionSpec:
    return PartitionSpec(*spec_of(x))


@dataclass(frozen=True)
class Override:
    # Called as the reference is, with a `Whole` in place of the namespace.
    function: Callable[..., Any]
    # How the result lies on an explicit mesh, given that, the plan and the arrays.
    specs: Callable[..., Any] = _like_x


def override_for(kernel: Kernel) -> Override:
    return _OVERRIDES.get(kernel) or Override(_as_it_is(kernel))


def _as_it_is(kernel: Kernel) -> Callable[..., Any]:
    return lambda _, plan, *arrays: kernel.reference(XP, plan, *arrays)


def _replicated(mesh: AbstractMesh, plan: object, x: Array, *_: Any) -> PartitionSpec:
    return PartitionSpec()


def _masked(mesh: AbstractMesh, plan: None, x: Array, _: Any, mask: Array | None) -> PartitionSpec:
    """The spec of `x`, and where that is whole, that of the mask, which may be as large."""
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
    # For `pack` and `unpack`, which keep the axes of an entry. Other ops bring their sharding.
    entry = spec_of(x)[x.ndim - min(x.ndim, len(plan.shape)) + 1 :]
    return PartitionSpec(*(None,) * (len(plan.shape) - len(entry)), *entry)


def _segment_fields(mesh: AbstractMesh, plan: plans.Segments, x: Array, *_: Any) -> tuple[Any, ...]:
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
    mesh: AbstractMesh, plan: plans.Reduce, x: Array, integers: Array, _: Any
) -> PartitionSpec:
    spec, runs = spec_of(x), integers.shape[-1] - plan.from_offsets
    return PartitionSpec(*resized(spec, plan.axis, _if_it_divides(mesh, spec[plan.axis], runs)))


def _if_it_divides(mesh: AbstractMesh, entry: Any, length: int) -> Any:
    return None if length % shard_count(mesh, entry) else entry


def _stack(on: Whole, plan: plans.Stack, *entries: Array) -> Array:
    if plan.bounds:
        entries = tuple(casts.clipped(entry, *plan.bounds, plan.dtype) for entry in entries)
    if plan.modulus is not None:
        entries = tuple(casts.modulo(entry, plan.modulus) for entry in entries)
    return narrowing.end_to_end(XP, plan, entries)


_OVERRIDES = {
    filling.FILL: Override(fills.fill, _masked),
    filling.FILL_DIAGONAL: Override(fills.fill_diagonal),
    filling.ADD_DIAGONAL: Override(fills.fill_diagonal),
    narrowing.STACK: Override(_stack, _replicated),
    numbering.REPEAT_INDICES: Override(repeats.repeat_indices),
    numbering.SEGMENTS: Override(repeats.segments, _segment_fields),
    numbering.SEGMENT_POSITIONS: Override(repeats.segment_positions),
    packing.PACK: Override(regrouping.pack, _packed),
    packing.UNPACK: Override(regrouping.unpack, _unpacked),
    **dict.fromkeys(reducing.KERNELS, Override(regrouping.segment_reduce, _reduced)),
    quantizing.QUANTIZE: Override(fills.quantize, _replicated),
    reordering.FLIP_HEAD: Override(reorders.flip_head),
    reordering.FLIP_WHERE: Override(reorders.flip_where),
    reordering.REORIENT: Override(reorders.reorient, _reoriented),
    reordering.ROLL: Override(reorders.roll),
    reordering.SHIFT: Override(reorders.shift),
    reordering.TURN: Override(reorders.turn),
    repeating.REPEAT_GRID: Override(repeats.repeat_grid),
    repeating.REPEAT_RAGGED: Override(repeats.repeat_ragged),
    repeating.REPEAT_UNIFORM: Override(repeats.repeat_uniform),
    repeating.TILE: Override(repeats.tile),
    reshaping.COPY: Override(fills.copy),
    reshaping.EMPTY: Override(_as_it_is(reshaping.EMPTY), _emptied),
    reshaping.RESHAPE: Override(_as_it_is(reshaping.RESHAPE), _reshaped),
}
