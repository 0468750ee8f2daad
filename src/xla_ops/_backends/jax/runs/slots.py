"""The primitive behind `pack` and `unpack`, each of which is the other's transpose."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from xla_ops._backends.jax import calling, primitives
from xla_ops._backends.jax.casts import XP, cast, widened
from xla_ops._backends.jax.mesh.constraints import varying_alike
from xla_ops._backends.jax.padding import lengthened
from xla_ops._backends.jax.runs import layout, native
from xla_ops._backends.jax.runs.ascending import taken
from xla_ops._backends.jax.runs.expand import batched
from xla_ops._backends.jax.runs.totals import Slots
from xla_ops._backends.jax.targets import Target
from xla_ops._core.dtypes import index_dtype, is_inexact
from xla_ops._core.shapes import exceeds, is_empty, resized
from xla_ops._core.types import Shape
from xla_ops._reference.reshaping import along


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


def _gathered(plan: Slots, x: Array, counts: Array, padding: Array) -> Array:
    shape, axis = plan.result_shape(x.shape, counts.shape[-1]), plan.axis - padding.ndim
    if not plan.unpacks:
        x = x.reshape(resized(shape, plan.axis, counts.shape[-1] * plan.width))
    if not exceeds(x.shape[plan.axis], 0):  # A gather needs an axis that is surely not empty.
        x = lengthened(x, plan.axis)

    def take(x: Array, sources: Array, inside: Array, padding: Array) -> Array:
        entries = taken(x, jnp.minimum(sources, x.shape[axis] - 1), axis)
        return jnp.where(along(XP, inside, axis, x.ndim), entries, padding)

    take_each = primitives.per_example(take, padding.ndim)
    return take_each(x, *_sources(plan, counts), padding).reshape(shape)


def _lower(target: Target, plan: Slots, x: Array, counts: Array, padding: Array) -> Array:
    padding, shape = cast(padding, x.dtype), plan.result_shape(x.shape, counts.shape[-1])
    if not x.size or is_empty(shape):
        return lax.broadcast_in_dim(padding, shape, tuple(range(padding.ndim)))
    if calling.serves(target) and calling.has_plain_bytes(x.dtype):
        return native.slotted(plan, x, counts, padding)
    return _gathered(plan, x, counts, padding)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Slots) -> tuple[Array, Any]:
    result = slotted(plan, *primals)
    if not is_inexact(result.dtype):
        return result, primitives.no_tangent(result)
    x_dot, padding_dot = (ad.instantiate_zeros(tangents[index]) for index in (0, 2))
    return result, slotted(plan, x_dot, primals[1], padding_dot)


def _transpose(cotangent: Any, x: Any, counts: Array, padding: Any, *, plan: Slots) -> Any:
    gradients: list[Array | None] = [None, None, None]
    if isinstance(cotangent, ad.Zero):
        return gradients
    if ad.is_undefined_primal(x):
        zeros = widened(jnp.zeros(counts.shape[:-1], cotangent.dtype))
        gradients[0] = slotted(replace(plan, unpacks=not plan.unpacks), cotangent, counts, zeros)
    if ad.is_undefined_primal(padding):
        padded = jnp.where(holds_runs(plan, counts, cotangent.shape), 0, widened(cotangent))
        gradients[2] = padded.sum(axis=tuple(range(counts.ndim - 1, padded.ndim)))
    return gradients


def _batch(operands: Sequence[Array], mapped: Sequence[Any], *, plan: Slots) -> tuple[Array, int]:
    if mapped[0] is not None:
        return batched(slotted, operands, mapped, plan=plan)
    # A copy of `x` for each example may far outgrow the result.
    gathered = jax.vmap(functools.partial(_gathered, plan, widened(operands[0])), tuple(mapped[1:]))
    return cast(gathered(*operands[1:]), operands[0].dtype), 0


_slots_p = primitives.define(
    "slots",
    lambda plan, x, counts, _: x.update(shape=plan.result_shape(x.shape, counts.shape[-1])),
    _lower,
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
)
