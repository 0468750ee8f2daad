"""The primitive behind `pack` and `unpack`, each of which is the other's transpose."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import calling, primitives
from xla_ops._backends.jax.bits import moved_exactly
from xla_ops._backends.jax.casts import XP, cast, widened
from xla_ops._backends.jax.mesh.constraints import varying_alike
from xla_ops._backends.jax.padding import lengthened
from xla_ops._backends.jax.runs import layout, native
from xla_ops._backends.jax.runs.ascending import taken
from xla_ops._backends.jax.runs.expand import batched
from xla_ops._backends.jax.runs.sharing import take_shared
from xla_ops._backends.jax.runs.totals import Slots
from xla_ops._backends.jax.targets import Target
from xla_ops._core import compat
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.shapes import exceeds, is_empty, resized
from xla_ops._core.types import Shape
from xla_ops._reference.reshaping import along, leading


def slotted(plan: Slots, x: Array, counts: Array, padding: Array) -> Array:
    """Pack or unpack `x`. The other operands are as `expand` takes them."""
    return primitives.bind(_slots_p, plan, *varying_alike(x, counts, padding))


def holds_runs(plan: Slots, counts: Array, shape: Shape) -> Array:
    """False for the padding of a result of `shape`, to which this broadcasts."""
    inside = along(XP, _sources(plan, counts)[1], plan.axis, len(shape) - plan.unpacks)
    if not plan.unpacks:
        return inside
    return inside.reshape(plan.result_shape(inside.shape, counts.shape[-1]))


def _sources(plan: Slots, counts: Array) -> tuple[Array, Array]:
    """For each entry of the flat result: its ascending source, and whether it has one."""
    *batch, length = counts.shape
    dtype = index_dtype(length * plan.width, plan.size)
    if plan.unpacks:
        bounds = layout.bounds(plan.size, counts).astype(dtype)[..., None]
        starts, present = bounds[..., :-1, :], bounds[..., 1:, :] - bounds[..., :-1, :]
        places = lax.broadcasted_iota(dtype, (*counts.shape, plan.width), counts.ndim)
        flat = (*batch, length * plan.width)
        inside = places < present
        return (starts + jnp.where(inside, places, present)).reshape(flat), inside.reshape(flat)
    ids = layout.ids(plan.size, counts, jnp.asarray(length).astype(dtype))
    positions = layout.positions(plan.size, counts).astype(dtype)
    inside = (ids < length) & (positions < plan.width)
    return ids * plan.width + jnp.where(positions < plan.width, positions, plan.width), inside


def _as_line(plan: Slots, x: Array, runs: int) -> Array:
    """`x` with one axis for `_sources` to index."""
    if not plan.unpacks:
        x = x.reshape(resized(plan.result_shape(x.shape, runs), plan.axis, runs * plan.width))
    # A gather needs an axis that is surely not empty.
    return x if exceeds(x.shape[plan.axis], 0) else lengthened(x, plan.axis)


def _gathered(plan: Slots, counts: Array, x: Array, padding: Array) -> Array:
    axis, runs = plan.axis - padding.ndim, counts.shape[-1]

    def take(x: Array, sources: Array, inside: Array, padding: Array) -> Array:
        return jnp.where(along(XP, inside, axis, x.ndim), taken(x, sources, axis), padding)

    take_each = primitives.per_example(take, padding.ndim)
    entries = take_each(_as_line(plan, x, runs), *_sources(plan, counts), padding)
    return entries.reshape(plan.result_shape(x.shape, runs))


def _lower(target: Target, plan: Slots, x: Array, counts: Array, padding: Array) -> Array:
    padding, shape = cast(padding, x.dtype), plan.result_shape(x.shape, counts.shape[-1])
    if not x.size or is_empty(shape):
        return lax.broadcast_in_dim(padding, shape, tuple(range(padding.ndim)))
    if calling.serves(target) and calling.has_plain_bytes(x.dtype):
        return native.slotted(plan, x, counts, padding)
    return moved_exactly(target, functools.partial(_gathered, plan, counts), x, padding)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Slots) -> tuple[Array, Any]:
    x_dot, padding_dot = (compat.instantiate_zeros(tangents[index]) for index in (0, 2))
    return slotted(plan, *primals), slotted(plan, x_dot, primals[1], padding_dot)


def _transpose(cotangent: Any, x: Any, counts: Array, padding: Any, *, plan: Slots) -> Any:
    gradients: list[Array | None] = [None, None, None]
    if compat.is_undefined_primal(x):
        zeros = widened(jnp.zeros(counts.shape[:-1], cotangent.dtype))
        gradients[0] = slotted(replace(plan, unpacks=not plan.unpacks), cotangent, counts, zeros)
    if compat.is_undefined_primal(padding):
        padded = jnp.where(holds_runs(plan, counts, cotangent.shape), 0, widened(cotangent))
        gradients[2] = padded.sum(
            axis=tuple(range(counts.ndim - 1, padded.ndim)), dtype=padded.dtype
        )
    return gradients


def _batch(operands: Sequence[Array], mapped: Sequence[Any], *, plan: Slots) -> tuple[Array, int]:
    if mapped[0] is not None:
        return batched(slotted, operands, mapped, plan=plan)
    x = operands[0]
    counts, padding = (
        operand[None] if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands[1:], mapped[1:], strict=True)
    )
    (sources, inside), runs = _sources(plan, counts), counts.shape[-1]
    entries = take_shared(plan.axis, _as_line(plan, widened(x), runs), sources)
    inside = along(XP, inside, plan.axis + 1, entries.ndim)
    entries = jnp.where(inside, entries, leading(XP, padding, entries.ndim))
    results = entries.reshape(entries.shape[0], *plan.result_shape(x.shape, runs))
    return primitives.with_weak_type_of(x, cast(results, x.dtype)), 0


_slots_p = primitives.define(
    "slots",
    lambda plan, x, counts, _: compat.retyped(
        x, shape=plan.result_shape(x.shape, counts.shape[-1])
    ),
    _lower,
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
)
