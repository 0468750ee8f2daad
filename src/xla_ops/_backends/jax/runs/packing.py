"""JAX's rules for packing and unpacking. Without its kernel, each is a single gather."""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import layout
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.library import native_or
from xla_ops._backends.jax.padding import lengthened
from xla_ops._backends.jax.primitives import Target, moved_exactly
from xla_ops._backends.jax.runs import portable
from xla_ops._backends.jax.runs.rules import register_padding_step
from xla_ops._backends.jax.runs.sharing import take_shared
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import Shape
from xla_ops._reference import ragged
from xla_ops._reference.reshaping import along, leading
from xla_ops._reference.run_steps import PackStep, PaddingStep, UnpackStep

# A function that returns each flat result entry's index in the flat `x`, and whether it has one.
# The indices ascend.
_Sources = Callable[..., tuple[Array, Array]]


def _pack_sources(step: PackStep, counts: Array) -> tuple[Array, Array]:
    runs = step.runs(counts)
    with_lead, dtype = runs.with_lead_as_run(), index_dtype(runs.length * step.width, step.size)
    ended = layout.ids(with_lead, jnp.asarray(with_lead.length).astype(dtype))
    ids, has_run = portable.run_sources(ended, runs.length, step.has_lead)
    positions = layout.positions(with_lead).astype(dtype)
    sources, has_source = ragged.pack_sources(XP, ids, positions, runs.length, step.width)
    return sources, has_source & has_run if step.has_lead else has_source


def _unpack_sources(step: UnpackStep, counts: Array) -> tuple[Array, Array]:
    runs, batch = step.runs(counts), counts.shape[:-1]
    dtype = index_dtype(runs.length * step.width, step.size)
    bounds, flat = layout.bounds(runs).astype(dtype), (*batch, runs.length * step.width)
    starts, lengths = bounds[..., :-1, None], jnp.diff(bounds)[..., None]
    places = lax.broadcasted_iota(dtype, (*batch, runs.length, step.width), counts.ndim)
    has_source = places < lengths
    return (starts + jnp.where(has_source, places, lengths)).reshape(flat), has_source.reshape(flat)


def _as_line(step: PaddingStep, x: Array) -> Array:
    """Merge the axes of the runs into one, for the sources to index."""
    after = step.axis + step.run_axes[0]
    x = x.reshape(*x.shape[: step.axis], math.prod(x.shape[step.axis : after]), *x.shape[after:])
    # A gather needs an axis that is surely not empty.
    return x if exceeds(x.shape[step.axis], 0) else lengthened(x, step.axis)


def _lower(
    sources: _Sources, target: Target, step: PaddingStep, x: Array, counts: Array, padding: Array
) -> Array:
    def gather(x: Array, padding: Array) -> Array:
        line = _as_line(step, x)
        entries = portable.take_or_pad(line, step.axis, *sources(step, counts), padding)
        return entries.reshape(step.result_shape(x, counts))

    return moved_exactly(target, gather, x, padding)


def _packed_entries(step: PackStep, counts: Array, shape: Shape) -> Array:
    return along(XP, _pack_sources(step, counts)[1], step.axis, len(shape))


def _unpacked_entries(step: UnpackStep, counts: Array, shape: Shape) -> Array:
    flat = along(XP, _unpack_sources(step, counts)[1], step.axis, len(shape) - 1)
    return flat.reshape(step.result_shape(flat, counts))


def _from_shared(
    sources: _Sources, step: PaddingStep, x: Array, counts: Array, paddings: Array
) -> Array:
    places, has_source = sources(step, counts)
    entries = take_shared(step.axis, _as_line(step, x), places)
    has_source = along(XP, has_source, step.axis + 1, entries.ndim)
    entries = jnp.where(has_source, entries, leading(XP, paddings, entries.ndim))
    return entries.reshape(entries.shape[0], *step.result_shape(x, counts))


def _register(kind: type[PaddingStep], sources: _Sources, copied: Callable[..., Array]) -> None:
    lower = native_or(functools.partial(_lower, sources))
    register_padding_step(kind, lower, copied, functools.partial(_from_shared, sources))


_register(PackStep, _pack_sources, _packed_entries)
_register(UnpackStep, _unpack_sources, _unpacked_entries)
