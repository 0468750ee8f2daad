"""The primitives for a gather whose transpose is accurate, however often a row is named."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.casts import at_least_32_bits, cast, widened
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import composed, native
from xla_ops._backends.jax.runs.gathering import joined, parted
from xla_ops._core import compat
from xla_ops._core.formula import Linearity
from xla_ops._core.plans import GatherStep
from xla_ops._core.shapes import resized


def take(x: Array, indices: Array, axis: int) -> Array:
    return primitives.bind(_take_p, axis, x, indices)


def _transpose_take(cotangent: Array, x: Any, indices: Array, *, plan: int) -> list[Array | None]:
    scatter = GatherStep("scatter_sum", plan, compat.type_of(x, cotangent).shape[plan], 0)
    summed = primitives.bind(_put_p, scatter, at_least_32_bits(widened(cotangent)), indices)
    return [cast(summed, cotangent.dtype), None]


def _batch_take(operands: Sequence[Array], mapped: Sequence[Any], *, plan: int) -> Any:
    if mapped[0] is not None:
        operands, axis = primitives.batched_along_axes(operands, mapped, operands[1].ndim - 1)
        return take(operands[0], operands[1], plan + 1), axis
    indices = jnp.moveaxis(operands[1], mapped[1], 0)
    taken = take(operands[0], joined(indices, indices.ndim - 2), plan)
    return parted(taken, plan, indices.shape[0], indices.shape[-1]), plan


_take_p = primitives.define(
    "take",
    Linearity.LINEAR,
    lambda axis, x, indices: compat.retyped(x, shape=resized(x.shape, axis, indices.shape[-1])),
    composed.take,
    batch=_batch_take,
    transpose=_transpose_take,
)


def _lower_put(target: Target, plan: GatherStep, terms: Array, indices: Array) -> Array:
    if terms.size and native.can_gather(target, terms):
        return native.gather_step(plan, terms, jnp.ones_like(indices), indices)
    return composed.scattered(target, plan, terms, indices)


def _batch_put(operands: Sequence[Array], mapped: Sequence[Any], *, plan: GatherStep) -> Any:
    operands, axis = primitives.batched_along_axes(operands, mapped, operands[1].ndim - 1)
    return primitives.bind(_put_p, replace(plan, axis=plan.axis + 1), *operands), axis


# The transpose of `take`: a `scatter_sum` in which each entry is a run.
_put_p = primitives.define(
    "take_transpose",
    Linearity.LINEAR,
    lambda plan, terms, _: compat.retyped(terms, shape=resized(terms.shape, plan.axis, plan.rows)),
    _lower_put,
    batch=_batch_put,
    transpose=lambda cotangent, _, indices, plan: [take(cotangent, indices, plan.axis), None],
)
