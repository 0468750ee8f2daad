"""The primitives that move data along runs, and the rules that they share."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import library, primitives
from xla_ops._backends.jax.casts import XP, at_least_32_bits, cast, moved_as_bits, widened
from xla_ops._backends.jax.constraints import sharded_like
from xla_ops._backends.jax.padding import lengthened
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import composed, layout, native, portable
from xla_ops._backends.jax.runs.sharing import take_shared
from xla_ops._core import compat
from xla_ops._core.dtypes import identity, index_dtype
from xla_ops._core.formula import Linearity
from xla_ops._core.plans import RunStep
from xla_ops._core.shapes import exceeds, is_empty
from xla_ops._core.types import Shape
from xla_ops._reference import ragged
from xla_ops._reference.layout import holds_runs
from xla_ops._reference.reshaping import along, leading
from xla_ops._reference.steps import Runs


def run_step(plan: RunStep, x: Array, counts: Array, *padding: Array) -> Array:
    """`counts` has shape `(*batch, n)`, or one more with a lead. `batch` leads `x.shape`.

    It is int64, or int32 if that holds `n` and the size. Expand, pack and unpack take a `padding`
    of shape `batch`, in the accumulation dtype of `x`. The others take none, and no narrow floats.
    """
    return primitives.bind(_PRIMITIVES[plan.name], plan, x, counts, *padding)


def _runs(plan: RunStep, counts: Array) -> Runs[Array]:
    return Runs(counts, plan.size, has_lead=plan.has_lead)


def _lower(target: Target, plan: RunStep, x: Array, counts: Array, *padding: Array) -> Array:
    shape, runs = plan.result_shape(x.shape, counts.shape), _runs(plan, counts)
    value = cast(padding[0], x.dtype) if padding else jnp.asarray(identity(plan.name, x.dtype))
    if not x.size or is_empty(shape) or (plan.name == "cumsum" and runs.is_empty):
        return lax.broadcast_in_dim(value, shape, range(value.ndim))
    is_native = library.serves(target)
    if plan.name == "cumsum":
        return (native.cumsum if is_native else composed.cumsum)(plan, x, counts)
    if not padding:
        reduce = native.reduce if is_native else functools.partial(portable.reduce, target)
        return cast(reduce(plan, at_least_32_bits(x), counts), x.dtype)
    if plan.name == "expand":
        if not exceeds(runs.length, 0):  # A gather needs an axis that is surely not empty.
            x, counts = lengthened(x, plan.axis), lengthened(counts, counts.ndim - 1)
        if is_native:
            return native.expand(plan, x, counts, value)
        move = functools.partial(portable.expand, target, plan.axis, _runs(plan, counts))
    elif is_native and library.has_plain_bytes(x.dtype):
        return native.pack_or_unpack(plan, x, counts, value)
    else:
        move = functools.partial(_gathered, plan, counts)
    result = moved_as_bits(move, x, value) if target.may_be_partitioned else move(x, value)
    return sharded_like(x, result) if target.is_partitioned and plan.name == "expand" else result


def _sources(plan: RunStep, counts: Array) -> tuple[Array, Array]:
    """For each entry of a flat pack or unpack: its ascending source, and whether it has one."""
    runs = _runs(plan, counts)
    batch, length = counts.shape[:-1], runs.length
    dtype = index_dtype(length * plan.width, plan.size)
    if plan.name == "pack":
        plain = runs.with_lead_as_run()
        ended = layout.ids(plain, jnp.asarray(plain.length).astype(dtype))
        ids, has_run = portable.run_sources(ended, length, plan.has_lead)
        positions = layout.positions(plain).astype(dtype)
        sources, has_source = ragged.pack_sources(XP, ids, positions, length, plan.width)
        return sources, has_source & has_run if plan.has_lead else has_source
    bounds, flat = layout.bounds(runs).astype(dtype), (*batch, length * plan.width)
    starts, lengths = bounds[..., :-1, None], jnp.diff(bounds)[..., None]
    places = lax.broadcasted_iota(dtype, (*batch, length, plan.width), counts.ndim)
    has_source = places < lengths
    return (starts + jnp.where(has_source, places, lengths)).reshape(flat), has_source.reshape(flat)


def _as_line(plan: RunStep, x: Array) -> Array:
    """`x` with one axis for `_sources` to index."""
    if plan.name == "pack":
        entries = x.shape[plan.axis] * plan.width
        x = x.reshape(*x.shape[: plan.axis], entries, *x.shape[plan.axis + 2 :])
    # A gather needs an axis that is surely not empty.
    return x if exceeds(x.shape[plan.axis], 0) else lengthened(x, plan.axis)


def _gathered(plan: RunStep, counts: Array, x: Array, padding: Array) -> Array:
    line = _as_line(plan, x)
    entries = portable.take_or_pad(line, plan.axis, *_sources(plan, counts), padding)
    return entries.reshape(plan.result_shape(x.shape, counts.shape))


def _holds_runs(plan: RunStep, counts: Array, shape: Shape) -> Array:
    """False for the padding of a result of `shape`, to which this broadcasts."""
    if plan.name == "expand":
        runs = _runs(plan, counts)
        mask = holds_runs(XP, runs, layout.total(runs))
    else:
        mask = _sources(plan, counts)[1]
    if plan.name != "unpack":
        return along(XP, mask, plan.axis, len(shape))
    mask = along(XP, mask, plan.axis, len(shape) - 1)
    return mask.reshape(plan.result_shape(mask.shape, counts.shape))


def _transpose(cotangent: Array, x: Any, counts: Array, *padding: Any, plan: RunStep) -> Any:
    partner, wide = plan.transposed(), widened(cotangent)
    gradients: list[Array | None] = [None] * (2 + len(padding))
    if compat.is_undefined_primal(x):
        zeros = jnp.zeros(counts.shape[:-1], wide.dtype)
        operands = (
            (wide, counts) if partner.name in ("sum", "cumsum") else (cotangent, counts, zeros)
        )
        gradients[0] = cast(run_step(partner, *operands), cotangent.dtype)
    if padding and compat.is_undefined_primal(padding[0]):
        padded = jnp.where(_holds_runs(plan, counts, wide.shape), 0, wide)
        gradients[2] = padded.sum(tuple(range(counts.ndim - 1, wide.ndim)), wide.dtype)
    return gradients


def _extreme_jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: RunStep) -> Any:
    """The mean of the tangents of the entries that tie for the extreme."""
    (x, counts), summing = primals, replace(plan, name="sum")
    result, zeros = run_step(plan, x, counts), jnp.zeros(counts.shape[:-1], x.dtype)
    is_tie = (x == run_step(replace(plan, name="expand"), result, counts, zeros)) | jnp.isnan(x)
    ties = run_step(summing, is_tie.astype(x.dtype), counts)
    total = run_step(summing, jnp.where(is_tie, compat.instantiate_zeros(tangents[0]), 0), counts)
    return result, total / jnp.maximum(ties, 1)


def _batch(operands: Sequence[Array], mapped: Sequence[Any], *, plan: RunStep) -> tuple[Array, int]:
    x, counts, *padding = operands
    if mapped[0] is None and padding:
        counts, paddings = (
            operand[None] if axis is None else jnp.moveaxis(operand, axis, 0)
            for operand, axis in zip(operands[1:], mapped[1:], strict=True)
        )
        if (results := _from_shared(plan, widened(x), counts, paddings)) is not None:
            return primitives.with_weak_type_of(x, cast(results, x.dtype)), 0
    operands, axis = primitives.batched_along_axes(operands, mapped, operands[1].ndim - 1)
    return run_step(replace(plan, axis=plan.axis + 1), *operands), axis


def _from_shared(plan: RunStep, x: Array, counts: Array, paddings: Array) -> Array | None:
    """Each example's result, without a copy of `x` for each. None if those copies are small.

    `counts` and `paddings` have a leading axis for the examples, of length 1 where they share it.
    """
    length = counts.shape[-1]
    if plan.name != "expand":
        sources, has_source = _sources(plan, counts)
        entries = take_shared(plan.axis, _as_line(plan, x), sources)
        has_source = along(XP, has_source, plan.axis + 1, entries.ndim)
        entries = jnp.where(has_source, entries, leading(XP, paddings, entries.ndim))
        return entries.reshape(entries.shape[0], *plan.result_shape(x.shape, counts.shape))
    if counts.shape[0] == 1:
        shared = run_step(plan, x, counts[0], jnp.zeros_like(paddings, shape=paddings.shape[1:]))
        holds_runs = _holds_runs(plan, counts[0], shared.shape)
        return jnp.where(holds_runs[None], shared[None], leading(XP, paddings, x.ndim + 1))
    is_small = x.size * counts.shape[0] in (0, counts.size) or not exceeds(length, plan.size)
    # With a lead, this is the derivative of a reduction, whose result is as large as the copies.
    if is_small or plan.has_lead:
        return None
    # Each example takes the runs that it keeps, and expands them from the places where they begin.
    ids = layout.ids(_runs(plan, counts), jnp.asarray(length).astype(counts.dtype))
    begins = (layout.positions(_runs(plan, counts)) == 0) & (ids < length)
    lengths = jnp.where(begins, take_shared(counts.ndim - 1, counts, ids[None])[0], 0)
    paddings = jnp.broadcast_to(paddings, counts.shape[:-1])
    return run_step(
        replace(plan, axis=plan.axis + 1), take_shared(plan.axis, x, ids), lengths, paddings
    )


def _result_type(plan: RunStep, x: Any, counts: Any, *_: Any) -> Any:
    return compat.retyped(x, shape=plan.result_shape(x.shape, counts.shape))


_define = functools.partial(primitives.define, result_type=_result_type, lower=_lower, batch=_batch)
_PRIMITIVES = {
    name: _define(name, Linearity.LINEAR, transpose=_transpose)
    for name in ("expand", "sum", "cumsum", "pack", "unpack")
}
_PRIMITIVES |= {
    name: _define(name, Linearity.PIECEWISE, jvp=_extreme_jvp) for name in ("max", "min")
}
