"""The primitive that gathers from an array which the examples of a `vmap` share.

A copy for each example may far outgrow the result. But the transpose of a plain gather adds the
examples' gradients one by one, which is inaccurate for a large batch.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.constraints import automatic_devices, for_scatter
from xla_ops._backends.jax.opaque import linear_call
from xla_ops._backends.jax.padding import padded
from xla_ops._backends.jax.primitives import Target, moved_exactly
from xla_ops._backends.jax.runs.ascending import taken
from xla_ops._backends.jax.tuning import SUM_BLOCK
from xla_ops._core import compat
from xla_ops._core.formula import Linearity
from xla_ops._core.shapes import larger


def take_shared(axis: int, x: Array, sources: Array) -> Array:
    """Gather from `x` along `axis` at each example's `sources`, which are clipped.

    `sources` ascend, and have shape `(examples, *batch, m)`, where `batch` leads `x.shape`. For an
    accurate gradient, an example should use each entry at most once.
    """
    return primitives.bind(_take_p, axis, x, sources)


def _gathered(axis: int, sources: Array, x: Array) -> Array:
    batch_ndim = sources.ndim - 2
    take = primitives.per_example(functools.partial(taken, axis=axis - batch_ndim), batch_ndim)
    return jax.vmap(take, (None, 0))(x, sources)


def _lower(target: Target, axis: int, x: Array, sources: Array) -> Array:
    gather = functools.partial(_gathered, axis, sources)
    return moved_exactly(target, gather, x)


def _transpose(cotangent: Any, x: Any, sources: Array, *, plan: int) -> list[Array | None]:
    summed = functools.partial(_scattered, plan, compat.type_of(x, cotangent))
    # `checkify` fails on a scatter with batch axes.
    return [linear_call(summed, (0,), cotangent, sources), None]


def _scattered(axis: int, x_type: Any, cotangent: Array, sources: Array) -> Array:
    """Scatter each group of examples into its own gradient, and then sum those as a tree."""
    examples = sources.shape[0]
    groups = larger(-(-examples // SUM_BLOCK), 1)
    members = -(-examples // groups)
    devices = max(automatic_devices(cotangent), automatic_devices(sources))

    def grouped(array: Array) -> Array:
        edges = [(0, groups * members - examples), *[(0, 0)] * (array.ndim - 1)]
        return padded(array, edges).reshape(groups, members, *array.shape[1:])

    def one_group(cotangent: Array, sources: Array) -> Any:
        even = functools.partial(for_scatter, devices)
        cotangent = even(even(cotangent, 0), axis + 1)
        sources = even(even(sources, 0), sources.ndim - 1, x_type.shape[axis])
        gather = functools.partial(_gathered, axis, sources)
        return jax.linear_transpose(gather, compat.zeros_of(x_type))(cotangent)[0]

    gradients: Array = jax.vmap(one_group)(grouped(cotangent), grouped(sources))
    return gradients.sum(axis=0, dtype=cotangent.dtype)


def _batch(operands: Sequence[Array], mapped: Sequence[Any], *, plan: int) -> tuple[Array, int]:
    if mapped[0] is not None:
        x, sources = primitives.mapped_at_front(operands, mapped)
        return take_shared(plan + 1, x, jnp.moveaxis(sources, 0, 1)), 1
    sources = jnp.moveaxis(operands[1], mapped[1], 0)
    outer, inner, *rest = sources.shape
    result = take_shared(plan, operands[0], sources.reshape(outer * inner, *rest))
    return result.reshape(outer, inner, *result.shape[1:]), 0


def _result_type(axis: int, x: Any, sources: Any) -> Any:
    return compat.result_types(functools.partial(_gathered, axis), sources, x)[0]


_take_p = primitives.define(
    "take_shared", Linearity.LINEAR, _result_type, _lower, batch=_batch, transpose=_transpose
)
