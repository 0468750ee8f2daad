"""Turns, rolls and shifts with the C++ kernels, for one CPU device."""

import itertools
import math
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax.casts import from_bytes
from xla_ops._backends.jax.library import call
from xla_ops._backends.jax.tuning import cell_bytes
from xla_ops._core import plans
from xla_ops._core.shapes import swapped
from xla_ops._core.types import Axes, Shape

# `Boundary` in _native/kernels/shift.h.
_WRAP, _EDGE, _CONSTANT = range(3)


def turn(plan: plans.Turn, x: Array, turns: Array) -> Array:
    """`turns` are in `0..3`, and odd unless the plane is square."""
    planes = _as_planes(x, turns.ndim, sorted(plan.axes))
    turns = (turns if plan.axes[0] < plan.axes[1] else -turns).ravel().astype(np.int32)
    shape = tuple(x.shape[axis] for axis in swapped(plan.axes, x.ndim))
    return call("turn_v1", [(shape, x.dtype)], x, turns, planes=planes)[0]


def move(plan: plans.Along, x: Array, *operands: Array) -> Array:
    """A turn, a roll, a shift or an edge shift's transpose, by operands."""
    if isinstance(plan, plans.Turn):
        return turn(plan, x, *operands)
    boundary, known, like_x = _WRAP, None, [(x.shape, x.dtype)]
    if isinstance(plan, plans.Shift):
        boundary, known = _EDGE if plan.edge else _CONSTANT, plan.known_value
    for pairs, planes in _two_at_a_time(x, plan.axes, operands):
        if isinstance(plan, plans.EdgeShiftTranspose):
            (x,) = call("pile_v1", like_x, x, pairs, planes=planes)
        else:
            value = from_bytes(known, x.dtype)
            (x,) = call("slide_v1", like_x, x, pairs, value, planes=planes, entering=boundary)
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
    """`Planes` in _native/kernels/planes.h, for two ascending axes or one named twice."""
    first, last = axes
    cuts = 0, batch_ndim, first, min(first + 1, last), last, last + 1
    lengths = (math.prod(x.shape[start:stop]) for start, stop in itertools.pairwise(cuts))
    return *lengths, cell_bytes(x, axes)
