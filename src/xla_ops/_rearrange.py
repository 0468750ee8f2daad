"""The public functions that move elements without duplicating them."""

import math

import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _limits, _portable
from xla_ops import _plans as plans
from xla_ops._dispatch import as_array, run
from xla_ops._kinds import describe, is_jax, is_traced
from xla_ops._types import Array, ArrayT, Integer, Integers


def flip(x: ArrayT, axis: Integers | None = None) -> ArrayT:
    """Reverse `x` along one axis or several; None means all of them.

    Examples
    --------
    >>> flip(jnp.array([[1, 2], [3, 4]]))
    Array([[4, 3],
           [2, 1]], dtype=int32)
    """
    array = as_array("flip", x, axis)
    if axis is None:
        axes = tuple(range(array.ndim))
    else:
        axes = arguments.axes("flip", "axis", axis, max(array.ndim, 1))
    if len(set(axes)) < len(axes):
        raise ValueError(f"flip: `axis` names an axis twice, got {describe(axis)}")
    result: ArrayT = _flipped(array, axes if array.ndim else ())
    return result


def fliplr(x: ArrayT) -> ArrayT:
    """Reverse axis 1 of an array of at least 2 dimensions.

    Examples
    --------
    >>> fliplr(jnp.array([[1, 2], [3, 4]]))
    Array([[2, 1],
           [4, 3]], dtype=int32)
    """
    result: ArrayT = _flipped(_with_ndim("fliplr", x, 2), (1,))
    return result


def flipud(x: ArrayT) -> ArrayT:
    """Reverse axis 0 of an array of at least 1 dimension.

    Examples
    --------
    >>> flipud(jnp.array([[1, 2], [3, 4]]))
    Array([[3, 4],
           [1, 2]], dtype=int32)
    """
    result: ArrayT = _flipped(_with_ndim("flipud", x, 1), (0,))
    return result


def roll(x: ArrayT, shift: Integers, axis: Integers | None = None) -> ArrayT:
    """Move elements along axes; what leaves at one end enters at the other.

    Parameters
    ----------
    shift
        One shift for all the axes, or one for each. Shifts may be traced.
    axis
        None rolls the flattened array and restores its shape. An axis named twice moves by the
        sum of its shifts.

    Examples
    --------
    >>> roll(jnp.array([[1, 2, 3], [4, 5, 6]]), 1, axis=(0, 1))
    Array([[6, 4, 5],
           [3, 1, 2]], dtype=int32)
    """
    array = as_array("roll", x, shift, axis)
    shifts = arguments.maybe_traced_integers("roll", "shift", shift)
    flatten = axis is None
    axes = (0,) if flatten else arguments.axes("roll", "axis", axis, array.ndim)
    if len(shifts) == 1:
        shifts *= len(axes)
    if len(shifts) != len(axes):
        raise ValueError(
            f"roll: `shift` must be one integer or one for each axis, "
            f"got {len(shifts)} shifts for `axis` {None if flatten else axes}"
        )
    result: ArrayT = _rolled(array, flatten, list(zip(axes, shifts, strict=True)))
    return result


def rot90(x: ArrayT, k: Integer = 1, axes: Integers = (0, 1)) -> ArrayT:
    """Turn `x` by `k` quarter turns, from the first of `axes` towards the second.

    Examples
    --------
    >>> rot90(jnp.array([[1, 2, 3], [4, 5, 6]]))
    Array([[3, 6],
           [2, 5],
           [1, 4]], dtype=int32)
    """
    array = as_array("rot90", x, k, axes)
    turns = arguments.integer("rot90", "k", k) % 4
    plane = arguments.axes("rot90", "axes", axes, array.ndim)
    if len(plane) != 2 or plane[0] == plane[1]:
        raise ValueError(f"rot90: `axes` must be two different axes, got {describe(axes)}")
    first, second = plane
    order = list(range(array.ndim))
    if turns % 2:
        order[first], order[second] = second, first
    flipped = ((), (second,), plane, (first,))[turns]
    result: ArrayT = run(_portable.reorient, plans.Reorient(flipped, tuple(order)), array)
    return result


def _with_ndim(op: str, x: object, ndim: int) -> Array:
    array = as_array(op, x)
    if array.ndim < ndim:
        raise ValueError(f"{op}: `x` must be at least {ndim}-d, got shape {array.shape}")
    return array


def _flipped(x: Array, axes: tuple[int, ...]) -> Array:
    return run(_portable.reorient, plans.Reorient(axes, tuple(range(x.ndim))), x)


def _rolled(x: Array, flatten: bool, moves: list[tuple[int, int | Array]]) -> Array:
    """Apply each `(axis, shift)` of `moves`."""
    shape = (math.prod(x.shape),) if flatten else x.shape
    if not moves or not all(shape):
        return run(_portable.roll, plans.Roll(flatten, ()), x)
    known: dict[int, int] = {}
    traced = []
    for axis, shift in moves:
        if is_traced(shift):
            _limits.check_jax_can_index("roll", "shift", shape[axis])
            traced.append((axis, shift))
        else:
            known[axis] = (known.get(axis, 0) + shift) % shape[axis]
    # Outside a trace, known shifts are operands too, so that they cost no new compilation.
    if is_jax(x) and not is_traced(x) and max(shape) <= _limits.INT32_MAX:
        traced += [(axis, np.int32(shift)) for axis, shift in known.items()]
    elif known:
        x = run(_portable.roll, plans.Roll(flatten, tuple(known), tuple(known.values())), x)
    if not traced:
        return x
    axes, shifts = zip(*traced, strict=True)
    return run(_portable.roll, plans.Roll(flatten, axes), x, *shifts)
