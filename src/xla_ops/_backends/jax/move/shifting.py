"""Shifts in plain operations."""

import functools
import operator
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax.casts import XP, cast, widened
from xla_ops._backends.jax.move import moves
from xla_ops._backends.jax.primitives import pulled_back
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.shapes import on_axis
from xla_ops._core.types import Axes
from xla_ops._reference.reordering import edge_of, has_source, shift
from xla_ops._reference.reshaping import along


def smear_by_joins(plan: moves.Smear, x: Array) -> Array:
    """For known steps. These fuse into a stencil, and on a mesh they reach only the neighbours."""
    edges = plans.Shift(plan.axes, plan.steps, edge=True)
    return shift(XP, edges, x, None, None)


def smear_by_gather(plan: moves.Smear, x: Array, *steps: Array) -> Array:
    """For one example. This is six times as fast as `by_rolls`, but its transpose is a scatter."""
    for axis, distance in zip(plan.axes, steps, strict=True):
        places, last = lax.iota(distance.dtype, x.shape[axis]), x.shape[axis] - 1
        sources = places - jnp.clip(distance, places - last, places)
        x = x.at[on_axis(sources, axis)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return x


def by_rolls(
    move: Callable[..., Array], plan: moves.Smear | moves.Slide, x: Array, *steps: Array
) -> Array:
    if isinstance(plan, moves.Slide):
        known = plan.entering(x.dtype)
        value = jnp.zeros((), x.dtype) if known is None else known
        rolled = move(moves.Cycle(plan.axes), x, *steps)
        return jnp.where(arrivals(x, plan.axes, steps), rolled, value)
    wide = widened(x)
    for axis, distance in zip(plan.axes, steps, strict=True):
        edge = edge_of(XP, plans.Shift((axis,)), wide, distance)
        rolled = move(moves.Cycle((axis,)), wide, distance)
        wide = jnp.where(arrivals(x, (axis,), (distance,)), rolled, edge)
    return cast(wide, x.dtype)


def transposed(smear: Callable[[Array], Array], cotangent: Array) -> Array:
    return pulled_back(smear, cotangent, cotangent)


def arrivals(x: Array, axes: Axes, steps: Sequence[Array | int]) -> Array:
    """Where an element of `x` arrives, as a mask that broadcasts to it."""
    masks = []
    for axis, distance in zip(axes, steps, strict=True):
        length, ndim = x.shape[axis], jnp.ndim(distance) + 1
        places = along(XP, lax.iota(index_dtype(length), length), ndim - 1, ndim)
        distance = distance if isinstance(distance, int) else distance[..., None]
        masks.append(along(XP, has_source(places, distance, length), axis, x.ndim))
    return functools.reduce(operator.and_, masks)
