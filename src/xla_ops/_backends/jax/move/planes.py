"""Turns, rolls and shifts with the C++ kernels, for one CPU device."""

import itertools
import math
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax import library
from xla_ops._backends.jax.calling import call
from xla_ops._backends.jax.move import moves
from xla_ops._backends.jax.tuning import cell_bytes
from xla_ops._core.shapes import swapped
from xla_ops._core.types import Axes, Shape

# `Entering` in _native/slide.h.
_ENTERING = {moves.Cycle: 0, moves.Smear: 1, moves.Slide: 2}


def turn(axes: Axes, x: Array, turns: Array) -> Array:
    """`turns` are in `0..3`, and odd unless the plane is square."""
    turns = turns if axes[0] < axes[1] else -turns
    shape = tuple(x.shape[axis] for axis in swapped(axes, x.ndim))
    planes = _as_planes(x, turns.ndim, sorted(axes))
    return call(library.TURN, shape, x.dtype, x, turns.ravel().astype(np.int32), planes=planes)


def slide(plan: moves.Cycle | moves.Smear | moves.Slide, x: Array, *offsets: Array) -> Array:
    known = plan.entering(x.dtype) if isinstance(plan, moves.Slide) else None
    value = jnp.zeros((), x.dtype) if known is None else jnp.asarray(known)
    entering = _ENTERING[type(plan)]
    for pairs, planes in _two_at_a_time(x, plan.axes, offsets):
        x = call(library.SLIDE, x.shape, x.dtype, x, pairs, value, planes=planes, entering=entering)
    return x


def pile(plan: moves.Pile, x: Array, *offsets: Array) -> Array:
    for pairs, planes in _two_at_a_time(x, plan.axes, offsets):
        x = call(library.PILE, x.shape, x.dtype, x, pairs, planes=planes)
    return x


def _two_at_a_time(x: Array, axes: Axes, offsets: Sequence[Array]) -> Iterator[tuple[Array, Shape]]:
    """Each call's offsets and planes. One moves two axes, and the innermost go together."""
    left = sorted(zip(axes, offsets, strict=True), key=lambda move: move[0])
    while left:
        axis, across = left.pop()
        # A roll may name an axis twice.
        outer, down = left.pop() if left and left[-1][0] != axis else (axis, 0 * across)
        pairs = jnp.stack([down, across], -1).reshape(-1, 2).astype(np.int32)
        yield pairs, _as_planes(x, offsets[0].ndim, (outer, axis))


def _as_planes(x: Array, batch_ndim: int, axes: Sequence[int]) -> Shape:
    """`Planes` in _native/planes.h, for two ascending axes. One axis, twice, gives the columns."""
    first, last = axes
    cuts = 0, batch_ndim, first, min(first + 1, last), last, last + 1
    lengths = (math.prod(x.shape[start:stop]) for start, stop in itertools.pairwise(cuts))
    return *lengths, cell_bytes(x, axes)
