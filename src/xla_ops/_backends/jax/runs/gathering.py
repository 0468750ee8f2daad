"""JAX's rules for the steps that gather rows, and for their transposes."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import binding, layout, primitives
from xla_ops._backends.jax.binding import apply
from xla_ops._backends.jax.casts import XP, at_least_32_bits, cast
from xla_ops._backends.jax.conversion import narrowed_like
from xla_ops._backends.jax.default_rules import (
    batch_as_lines,
    batch_in_front,
    lower_portably,
    widening_or,
)
from xla_ops._backends.jax.library import native_or, obstacle
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.padding import padded
from xla_ops._backends.jax.primitives import Target, moved_exactly
from xla_ops._backends.jax.runs import portable
from xla_ops._backends.jax.runs.scattering import clipped_take, scattered
from xla_ops._backends.jax.runs.turns import in_turns
from xla_ops._core import compat
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.shapes import exceeds, is_empty, resized
from xla_ops._reference.extreme_steps import GatherArgExtremeStep, GatherExtremeStep, MeanOfTiesStep
from xla_ops._reference.gather_steps import (
    GatherDotStep,
    GatherStep,
    GatherSumStep,
    IndexedStep,
    ScatterSumStep,
)
from xla_ops._reference.layout import holds_runs
from xla_ops._reference.row_steps import (
    SpreadByIdStep,
    SumByIdStep,
    TakeStep,
    TakeTransposeStep,
    rows_or_spare,
)
from xla_ops._reference.run_steps import SumStep


def _result_type(step: IndexedStep, first: Any, *operands: Any) -> Any:
    shape, dtype = step.result_shape(first, *operands), np.dtype(step.result_dtype(first))
    return compat.retyped(first, shape=shape, dtype=dtype, weak_type=False)


def _lowering(portably: Callable[..., Array]) -> Callable[..., Array]:
    def lower(target: Target, step: GatherStep, first: Array, *operands: Array) -> Array:
        counts, indices = operands[:2]
        if is_empty((*first.shape, step.runs(counts, indices).length, *indices.shape)):
            return jnp.zeros(step.result_shape(first, *operands), step.result_dtype(first))
        return portably(target, step, first, *operands)

    return native_or(lower)


def _gather_sum(target: Target, step: GatherSumStep, table: Array, *operands: Array) -> Array:
    counts, indices = operands[:2]
    has_scalar_rows = table.ndim == indices.ndim
    if not target.is_one("gpu") or has_scalar_rows or step.is_in_order:
        return lower_portably(target, step, table, *operands)
    # A GPU's usual sum goes by blocks, and would store the gathered rows. A scatter does not.
    summing = SumStep.over(step.runs(counts, indices), step.axis)
    return portable.scattered_sums(
        target, summing, step.terms(LocalSteps(), table, *operands), counts
    )


def _scatter_sum(target: Target, step: ScatterSumStep, *arrays: Array) -> Array:
    terms, rows = step.terms(LocalSteps(), *arrays)
    return terms if step.is_in_order else scattered(target, step.axis, step.rows, terms, rows)


def _jvp(step: GatherStep, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    function = functools.partial(apply, step)
    terms = [
        primitives.call_replacing(function, primals, [place], tangents[place])
        for place in primitives.inexact_places(primals)
        if not compat.is_zero(tangents[place])
    ]
    result = function(*primals)
    return result, functools.reduce(operator.add, terms) if terms else jnp.zeros_like(result)


def _transpose(
    step: GatherStep, cotangent: Array, first: Any, counts: Array, indices: Array, *second: Any
) -> list[Array | None]:
    data = first, second[0] if second else None
    place = int(not compat.is_undefined_primal(first))
    if compat.is_undefined_primal(data[1 - place]):
        raise NotImplementedError("xla_ops: a weighted sum is linear in only one factor at a time")
    partner, one, other = step.transposes(*data, cotangent)[place]
    gradient = apply(partner, one, counts, indices, other)
    if place:
        return [None, None, None, gradient]
    return [narrowed_like(first, gradient), *[None] * (2 + len(second))]


def _batch_reduction(step: IndexedStep, arrays: Sequence[Array], mapped: Sequence[Any]) -> Any:
    if mapped[0] is not None:
        return batch_as_lines(step, arrays, mapped)
    # Without the kernel, each example stores its gathered rows. If those are as many as the table
    # has, it may as well get a copy of the table, which keeps the examples' sharding.
    entries = [length for axis, length in enumerate(arrays[2].shape) if axis != mapped[2]][-1]
    is_portable = compat.visible_meshes(*arrays) or (jax.default_backend() == "cpu" and obstacle())
    copies_table = is_portable and exceeds(entries + 1, step.rows)
    table, *shared = (array for array, axis in zip(arrays, mapped, strict=True) if axis is None)
    copied = [table, *shared] if copies_table else shared
    if (results := in_turns(step, arrays, mapped, copied)) is not None:
        return results, 0
    if copies_table:
        return batch_as_lines(step, arrays, mapped)
    counts, indices, *weights = primitives.mapped_at_front(arrays[1:], mapped[1:])
    integers = _joined_runs(step, counts, indices)
    weights = [_joined(each, indices.ndim - 2) for each in weights]
    sums = apply(step.for_joined_examples(), table, *integers, *weights)
    sums = _parted(sums, step.axis, counts.shape[0], counts.shape[-1] + 1)
    runs = lax.slice_in_dim(sums, int(step.has_lead), counts.shape[-1], axis=step.axis + 1)
    return runs, step.axis


def _batch_dot(step: GatherDotStep, arrays: Sequence[Array], mapped: Sequence[Any]) -> Any:
    if mapped[0] is not None:  # The step sums over lines, so the new axis must not become one.
        return batch_in_front(step, arrays, mapped)
    counts, indices, sums = primitives.mapped_at_front(arrays[1:], mapped[1:])
    integers, axis = _joined_runs(step, counts, indices), indices.ndim - 2
    edges = resized(((0, 0),) * sums.ndim, step.axis + 1, (int(step.has_lead), 1))
    sums = _joined(padded(sums, edges), step.axis)
    dots = apply(step.for_joined_examples(), arrays[0], *integers, sums)
    return _parted(dots, axis, indices.shape[0], indices.shape[-1]), axis


def _batch_portably(step: MeanOfTiesStep, arrays: Sequence[Array], mapped: Sequence[Any]) -> Any:
    """Map the step's parts, which do not copy a shared table for each example."""
    return jax.vmap(functools.partial(lower_portably, None, step), tuple(mapped))(*arrays), 0


def _joined_runs(step: IndexedStep, counts: Array, indices: Array) -> tuple[Array, Array]:
    """Lay the examples of a `vmap` end to end, so that their shared table is not copied.

    Each example's lead and padding become runs too.
    """
    examples, *batch, size = indices.shape
    runs, last = step.runs(counts, indices), len(batch)
    is_used = holds_runs(XP, runs, layout.total(runs))
    dtype = index_dtype(examples * size, examples * (counts.shape[-1] + 1))
    bounds = layout.bounds(runs.with_lead_as_run()).astype(dtype)
    lengths = jnp.diff(bounds, append=jnp.full((examples, *batch, 1), size, dtype))
    return _joined(lengths, last), _joined(jnp.where(is_used, indices, -1), last)


def _joined(examples: Array, axis: int) -> Array:
    """Concatenate the entries of the leading axis along their `axis`."""
    count, *shape = examples.shape
    return jnp.moveaxis(examples, 0, axis).reshape(resized(tuple(shape), axis, count * shape[axis]))


def _parted(whole: Array, axis: int, examples: int, length: int) -> Array:
    return whole.reshape(*whole.shape[:axis], examples, length, *whole.shape[axis + 1 :])


def _lower_take(target: Target, step: TakeStep, table: Array, indices: Array) -> Array:
    def gather(table: Array) -> Array:
        one = functools.partial(clipped_take, axis=step.axis - indices.ndim + 1)
        return primitives.per_example(one, indices.ndim - 1)(table, indices)

    return moved_exactly(target, gather, table)


def _batch_take(step: TakeStep, arrays: Sequence[Array], mapped: Sequence[Any]) -> Any:
    if mapped[0] is not None:
        return batch_as_lines(step, arrays, mapped)
    indices = jnp.moveaxis(arrays[1], mapped[1], 0)
    taken = apply(step, arrays[0], _joined(indices, indices.ndim - 2))
    return _parted(taken, step.axis, indices.shape[0], indices.shape[-1]), step.axis


def _lower_take_transpose(
    target: Target, step: TakeTransposeStep, terms: Array, indices: Array
) -> Array:
    if not terms.size or is_empty((step.rows,)):
        return jnp.zeros(step.result_shape(terms), terms.dtype)
    if isinstance(step, SumByIdStep):
        indices = rows_or_spare(LocalSteps(), indices, step.rows)
    # Narrow integers come here from `linear_transpose`.
    table = scattered(target, step.axis, step.rows, at_least_32_bits(terms), indices)
    return cast(table, terms.dtype)


binding.register(IndexedStep, result_type=_result_type)
binding.register(GatherStep, jvp=_jvp, transpose=_transpose)
binding.register(GatherSumStep, lower=_lowering(_gather_sum), batch=_batch_reduction)
binding.register(GatherDotStep, lower=_lowering(lower_portably), batch=_batch_dot)
binding.register(ScatterSumStep, lower=_lowering(_scatter_sum), batch=batch_as_lines)
binding.register(TakeStep, lower=_lower_take, batch=_batch_take)
binding.register(SpreadByIdStep, lower=lower_portably)
binding.register(
    TakeTransposeStep, lower=widening_or(native_or(_lower_take_transpose)), batch=batch_as_lines
)
binding.register(GatherExtremeStep, batch=_batch_reduction)
binding.register(GatherArgExtremeStep, batch=_batch_reduction)
binding.register(MeanOfTiesStep, batch=_batch_portably)
