"""JAX's rules for the steps that expand and reduce runs, and the rules of all padding steps.

On JAX, a `PaddingStep` always gets its padding. That is one value for each example, in the dtype in
which gradients of `x` are summed.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import binding, layout, library, primitives, tuning
from xla_ops._backends.jax.binding import apply
from xla_ops._backends.jax.casts import XP, at_least_32_bits, cast, widened
from xla_ops._backends.jax.constraints import sharded_like
from xla_ops._backends.jax.conversion import narrowed_like
from xla_ops._backends.jax.default_rules import batch_as_lines, batch_in_front, widening_or
from xla_ops._backends.jax.padding import lengthened
from xla_ops._backends.jax.primitives import Target, moved_exactly
from xla_ops._backends.jax.runs import portable
from xla_ops._backends.jax.runs.sharing import take_shared
from xla_ops._backends.jax.runs.turns import in_turns
from xla_ops._core import compat
from xla_ops._core.dtypes import identity, index_dtype
from xla_ops._core.shapes import exceeds, is_empty
from xla_ops._core.types import Shape
from xla_ops._reference.index_steps import IdsStep
from xla_ops._reference.layout import holds_runs
from xla_ops._reference.reshaping import along, leading
from xla_ops._reference.run_steps import (
    ExpandStep,
    ExtremeStep,
    PaddingStep,
    ReduceStep,
    RunStep,
    SumStep,
)
from xla_ops._reference.softmax_steps import LogsumexpStep, SoftmaxDerivativeStep


def register_padding_step(
    kind: type[PaddingStep],
    lower: Callable[..., Array],
    copied: Callable[..., Array],
    from_shared: Callable[..., Array | None],
) -> None:
    """Build a padding step's rules from the three functions that are particular to it.

    - `lower(target, step, x, counts, padding)` may assume that no array is empty.
    - `copied(step, counts, shape)` is a mask for a result of `shape`, and is false in its padding.
    - `from_shared(step, x, counts, paddings)` serves a `vmap` that does not map `x`. It computes
      the results without a copy of `x` for each example, or returns None if those copies are small.
      `counts` and `paddings` have a leading axis, of length 1 if the examples share them.
    """

    def lower_any(
        target: Target, step: PaddingStep, x: Array, counts: Array, value: Array
    ) -> Array:
        shape, value = step.result_shape(x, counts), cast(value, x.dtype)
        if not x.size or is_empty(shape):
            return lax.broadcast_in_dim(value, shape, range(value.ndim))
        return lower(target, step, x, counts, value)

    def transpose(step: PaddingStep, cotangent: Array, x: Any, counts: Array, padding: Any) -> Any:
        gradients: list[Array | None] = [None] * 3
        if compat.is_undefined_primal(x):
            gradients[0] = _transposed(step, cotangent, counts)
        if compat.is_undefined_primal(padding):
            wide = widened(cotangent)
            padded = jnp.where(copied(step, counts, wide.shape), 0, wide)
            gradients[2] = padded.sum(tuple(range(counts.ndim - 1, wide.ndim)), wide.dtype)
        return gradients

    def batch(step: PaddingStep, arrays: Sequence[Array], mapped: Sequence[Any]) -> Any:
        if mapped[0] is None:
            x, (counts, paddings) = arrays[0], map(_with_mapped_axis_first, arrays[1:], mapped[1:])
            if (results := from_shared(step, widened(x), counts, paddings)) is not None:
                return primitives.with_weak_type_of(x, cast(results, x.dtype)), 0
        return batch_as_lines(step, arrays, mapped)

    binding.register(kind, lower=lower_any, transpose=transpose, batch=batch)


def _with_mapped_axis_first(array: Array, axis: int | None) -> Array:
    return array[None] if axis is None else jnp.moveaxis(array, axis, 0)


def _transposed(step: PaddingStep | SumStep, cotangent: Array, counts: Array) -> Array:
    partner, wide = step.transposed(), widened(cotangent)
    if partner.does_arithmetic:
        return cast(apply(partner, wide, counts), cotangent.dtype)
    return apply(partner, cotangent, counts, jnp.zeros(counts.shape[:-1], wide.dtype))


def _lower_expand(target: Target, step: ExpandStep, x: Array, counts: Array, value: Array) -> Array:
    if not exceeds(step.runs(counts).length, 0):  # A gather needs an axis that is surely not empty.
        x, counts = lengthened(x, step.axis), lengthened(counts, counts.ndim - 1)
    if not library.can_use_native(target):
        move = functools.partial(portable.expand, target, step.axis, step.runs(counts))
        result = moved_exactly(target, move, x, value)
        return sharded_like(x, result) if target.is_partitioned else result
    _, lines, length, row = step.as_rows(x.shape, counts)
    gathers = tuning.gathers_runs(lines, length, step.size, row * x.dtype.itemsize)
    if library.has_plain_bytes(x.dtype) and not gathers:
        return library.run(step, x, counts, value)
    after_last = jnp.full(counts.shape[:-1], counts.shape[-1], index_dtype(counts.shape[-1]))
    ended = library.run(IdsStep(after_last.dtype, step.size, has_lead=False), counts, after_last)
    sources = portable.run_sources(ended, length, step.has_lead)
    return portable.take_or_pad(x, step.axis, *sources, value)


def _expanded_entries(step: ExpandStep, counts: Array, shape: Shape) -> Array:
    runs = step.runs(counts)
    return along(XP, holds_runs(XP, runs, layout.total(runs)), step.axis, len(shape))


def _expand_shared(step: ExpandStep, x: Array, counts: Array, paddings: Array) -> Array | None:
    if counts.shape[0] == 1:
        shared = apply(step, x, counts[0], jnp.zeros_like(paddings, shape=paddings.shape[1:]))
        is_copied = _expanded_entries(step, counts[0], shared.shape)
        return jnp.where(is_copied[None], shared[None], leading(XP, paddings, x.ndim + 1))
    runs, length = step.runs(counts), counts.shape[-1]
    is_small = x.size * counts.shape[0] in (0, counts.size) or not exceeds(length, step.size)
    # With a lead, this is the derivative of a reduction, whose result is as large as the copies.
    if is_small or step.has_lead:
        return None
    # Each example gathers only the entries that it keeps, and then expands those.
    ids = layout.ids(runs, jnp.asarray(length).astype(counts.dtype))
    begins = (layout.positions(runs) == 0) & (ids < length)
    lengths = jnp.where(begins, take_shared(counts.ndim - 1, counts, ids[None])[0], 0)
    paddings = jnp.broadcast_to(paddings, counts.shape[:-1])
    return apply(step.batched(), take_shared(step.axis, x, ids), lengths, paddings)


def _lower_reduce(
    portably: Callable[..., Array], target: Target, step: ReduceStep, x: Array, counts: Array
) -> Array:
    shape = step.result_shape(x, counts)
    if not x.size or is_empty(shape):
        return lax.broadcast_in_dim(jnp.asarray(identity(step.how, x.dtype)), shape, ())
    # Narrow integers come here from `linear_transpose`.
    return cast(library.native_or(portably)(target, step, at_least_32_bits(x), counts), x.dtype)


def _transpose_sum(step: SumStep, cotangent: Array, x: Any, counts: Array) -> list[Array | None]:
    return [_transposed(step, narrowed_like(x, cotangent), counts), None]


def _batch_reduce(step: RunStep, arrays: Sequence[Array], mapped: Sequence[Any]) -> Any:
    if mapped[0] is None and (results := in_turns(step, arrays, mapped, arrays[:1])) is not None:
        return results, 0
    return batch_as_lines(step, arrays, mapped)


def _extreme_jvp(step: ExtremeStep, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    result, counts, summing = apply(step, *primals), primals[1], step.partner(SumStep)
    x, of_x = (cast(a, result.dtype) for a in (primals[0], compat.instantiate_zeros(tangents[0])))
    zeros = jnp.zeros(counts.shape[:-1], x.dtype)
    is_tie = (x == apply(summing.transposed(), result, counts, zeros)) | jnp.isnan(x)
    ties = apply(summing, is_tie.astype(x.dtype), counts)
    total = apply(summing, jnp.where(is_tie, of_x, 0), counts)
    return result, total / jnp.maximum(ties, 1)


binding.register(RunStep, batch=batch_as_lines)
binding.register(ReduceStep, batch=_batch_reduce)
binding.register(LogsumexpStep, batch=_batch_reduce)
binding.register(SoftmaxDerivativeStep, batch=batch_in_front)
register_padding_step(ExpandStep, _lower_expand, _expanded_entries, _expand_shared)
binding.register(
    SumStep,
    lower=widening_or(functools.partial(_lower_reduce, portable.sums)),
    transpose=_transpose_sum,
)
binding.register(
    ExtremeStep,
    lower=widening_or(functools.partial(_lower_reduce, portable.extremes)),
    jvp=_extreme_jvp,
)
