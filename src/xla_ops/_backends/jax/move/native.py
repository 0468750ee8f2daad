"""Turns, rolls and shifts with the C++ kernels, for one CPU device."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax.casts import from_bytes
from xla_ops._backends.jax.library import call
from xla_ops._core import plans
from xla_ops._core.shapes import swapped
from xla_ops._native.layouts import as_planes, boundary, two_at_a_time


def turn(plan: plans.Turn, x: Array, turns: Array) -> Array:
    """`turns` are in `0..3`, and odd unless the plane is square."""
    planes = as_planes(x.shape, x.dtype.itemsize, turns.ndim, plan.axes)
    turns = (turns if plan.axes[0] < plan.axes[1] else -turns).ravel().astype(np.int32)
    shape = tuple(x.shape[axis] for axis in swapped(plan.axes, x.ndim))
    return call("turn_v2", [(shape, x.dtype)], x, turns, integers=planes)[0]


def move(plan: plans.Along, x: Array, *operands: Array) -> Array:
    """A turn, a roll, a shift or an edge shift's transpose, by operands."""
    if isinstance(plan, plans.Turn):
        return turn(plan, x, *operands)
    known = plan.known_value if isinstance(plan, plans.Shift) else None
    like_x, entering = [(x.shape, x.dtype)], boundary(plan)
    for axes, down, across in two_at_a_time(plan.axes, operands):
        pairs = jnp.stack([0 * across if down is None else down, across], -1)
        pairs = pairs.reshape(-1, 2).astype(np.int32)
        planes = as_planes(x.shape, x.dtype.itemsize, across.ndim, axes)
        if isinstance(plan, plans.EdgeShiftTranspose):
            (x,) = call("edge_shift_transpose_v2", like_x, x, pairs, integers=planes)
        else:
            value = from_bytes(known, x.dtype)
            (x,) = call("shift_v2", like_x, x, pairs, value, integers=(*planes, entering))
    return x
