"""The primitives that sum gathered rows, and the rules that they share.

`gather_sum`, `scatter_sum` and `gather_dot` are each linear in either of two operands, and the
transposes of each are the other two. Their operands are the first of those, the counts, the indices
and then the second, which for weights may be absent.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.padding import padded
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import composed, layout, native
from xla_ops._core import compat
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.formula import Linearity
from xla_ops._core.plans import GatherStep
from xla_ops._core.shapes import is_empty, resized
from xla_ops._reference.layout import holds_runs
from xla_ops._reference.steps import Runs


def gather_step(
    plan: GatherStep, first: Array, counts: Array, indices: Array, second: Array | None = None
) -> Array:
    """`counts` are as `rules.run_step` takes them. The table has a row, and no narrow floats."""
    operands = (first, counts, indices) if second is None else (first, counts, indices, second)
    return primitives.bind(_PRIMITIVES[plan.name], plan, *operands)


def _result_type(plan: GatherStep, first: Any, counts: Any, indices: Any, *_: Any) -> Any:
    shape = plan.result_shape(first.shape, counts.shape, indices.shape)
    return compat.retyped(first, shape=shape, weak_type=False)


def _lower(
    target: Target, plan: GatherStep, first: Array, counts: Array, indices: Array, *second: Array
) -> Array:
    shape = plan.result_shape(first.shape, counts.shape, indices.shape)
    if is_empty((*first.shape, counts.shape[-1] - plan.has_lead, *indices.shape)):
        return jnp.zeros(shape, first.dtype)
    if native.can_gather(target, first):
        return native.gather_step(plan, first, counts, indices, *second)
    return composed.gather_step(target, plan, first, counts, indices, *second)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: GatherStep) -> Any:
    step = functools.partial(gather_step, plan)
    terms = [
        primitives.call_replacing(step, primals, [place], tangents[place])
        for place in primitives.inexact_places(primals)
        if not compat.is_zero(tangents[place])
    ]
    result = step(*primals)
    return result, functools.reduce(operator.add, terms) if terms else jnp.zeros_like(result)


def _transpose(
    cotangent: Array, first: Any, counts: Array, indices: Array, *second: Any, plan: GatherStep
) -> list[Array | None]:
    data = first, *(second or [None])
    place = int(not compat.is_undefined_primal(first))
    if compat.is_undefined_primal(data[1 - place]):
        raise NotImplementedError("xla_ops: a weighted sum is linear in only one factor at a time")
    partner, (one, other) = plan.transposed(place, data, cotangent)
    gradient = gather_step(partner, one, counts, indices, other)
    return [None, None, None, gradient] if place else [gradient, *[None] * (2 + len(second))]


def _batch(operands: Sequence[Array], mapped: Sequence[Any], *, plan: GatherStep) -> Any:
    if mapped[0] is None and plan.name != "scatter_sum":
        return _from_shared_table(
            plan, operands[0], *primitives.mapped_at_front(operands[1:], mapped[1:])
        )
    if plan.name == "gather_dot":  # It sums over lines, so the new axis cannot be one.
        operands, axis = primitives.mapped_at_front(operands, mapped), 0
    else:
        batch_ndim = operands[1].ndim - 1
        operands, axis = primitives.batched_along_axes(operands, mapped, batch_ndim)
    return gather_step(replace(plan, axis=plan.axis + 1), *operands), axis


def _from_shared_table(
    plan: GatherStep, table: Array, counts: Array, indices: Array, *second: Array
) -> tuple[Array, int]:
    """Lays the examples end to end, with their padding as runs too. The table is not copied."""
    examples, *batch, size = indices.shape
    runs, last = Runs(counts, size, has_lead=plan.has_lead), len(batch)
    is_used, lead, length = (
        holds_runs(XP, runs, layout.total(runs)),
        plan.has_lead,
        counts.shape[-1],
    )
    dtype = index_dtype(examples * size, examples * (length + 1))
    bounds = layout.bounds(runs.with_lead_as_run()).astype(dtype)
    lengths = jnp.diff(bounds, append=jnp.full((examples, *batch, 1), size, dtype))
    counts, indices = joined(lengths, last), joined(jnp.where(is_used, indices, -1), last)
    plan = replace(plan, has_lead=False)
    if plan.name == "gather_dot":
        edges = resized(((0, 0),) * second[0].ndim, plan.axis + 1, (int(lead), 1))
        sums = joined(padded(second[0], edges), plan.axis)
        return parted(gather_step(plan, table, counts, indices, sums), last, examples, size), last
    sums = gather_step(plan, table, counts, indices, *(joined(each, last) for each in second))
    sums = parted(sums, plan.axis, examples, length + 1)
    return lax.slice_in_dim(sums, int(lead), length, axis=plan.axis + 1), plan.axis


def joined(examples: Array, axis: int) -> Array:
    """The entries of the leading axis, end to end along their `axis`."""
    count, *shape = examples.shape
    return jnp.moveaxis(examples, 0, axis).reshape(resized(tuple(shape), axis, count * shape[axis]))


def parted(whole: Array, axis: int, examples: int, length: int) -> Array:
    return whole.reshape(*whole.shape[:axis], examples, length, *whole.shape[axis + 1 :])


_PRIMITIVES = {
    name: primitives.define(
        name, Linearity.GENERAL, _result_type, _lower, batch=_batch, jvp=_jvp, transpose=_transpose
    )
    for name in ("gather_sum", "scatter_sum", "gather_dot")
}
