"""Two ways to shift with the nearest element entering."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax.casts import XP, cast, widened
from xla_ops._backends.jax.move import moves
from xla_ops._core import plans
from xla_ops._core.shapes import on_axis
from xla_ops._reference.reordering import edge_of, has_source
from xla_ops._reference.reshaping import along


def by_gather(plan: moves.Smear, x: Array, *steps: Array) -> Array:
    """For one example. This is six times as fast as `by_rolls`, but its transpose is a scatter."""
    for axis, distance in zip(plan.axes, steps, strict=True):
        places, last = lax.iota(distance.dtype, x.shape[axis]), x.shape[axis] - 1
        sources = places - jnp.clip(distance, places - last, places)
        x = x.at[on_axis(sources, axis)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return x


def by_rolls(move: Callable[..., Array], plan: moves.Smear, x: Array, *steps: Array) -> Array:
    wide = widened(x)
    for axis, distance in zip(plan.axes, steps, strict=True):
        length, ndim = x.shape[axis], distance.ndim + 1
        places = along(XP, lax.iota(distance.dtype, length), ndim - 1, ndim)
        kept = along(XP, has_source(places, distance[..., None], length), axis, x.ndim)
        edge = edge_of(XP, plans.Shift((axis,)), wide, distance)
        wide = jnp.where(kept, move(moves.Cycle((axis,)), wide, distance), edge)
    return cast(wide, x.dtype)
