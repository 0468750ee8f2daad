"""The public functions that mirror and turn."""

import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _batches, _integers, _limits, _portable
from xla_ops import _plans as plans
from xla_ops._dims import is_symbolic
from xla_ops._dispatch import run
from xla_ops._inputs import as_array
from xla_ops._kinds import describe, is_jax, is_numpy
from xla_ops._replay import replayable
from xla_ops._types import Array, ArrayT, Integer, Integers, NestedIntegers, Shape


@replayable
def flip(
    x: ArrayT,
    axis: Integers | None = None,
    *,
    lengths: NestedIntegers | None = None,
    batch_dims: Integer = 0,
) -> ArrayT:
    """Reverse `x` along one axis or several; None means all of them.

    Parameters
    ----------
    lengths
        Reverse only this many leading elements of a single axis, and leave the rest. A traced
        length is clipped to the axis; a known one outside it raises.
    batch_dims
        The number of leading axes along which each example has its own length.

    Examples
    --------
    >>> flip(jnp.array([[1, 2], [3, 4]]))
    Array([[4, 3],
           [2, 1]], dtype=int32)
    >>> flip(jnp.array([[1, 2, 0], [3, 4, 5]]), 1, lengths=[2, 3], batch_dims=1)
    Array([[2, 1, 0],
           [5, 4, 3]], dtype=int32)
    """
    array = as_array("flip", x, axis=axis, lengths=lengths, batch_dims=batch_dims)
    batch = _batches.shape("flip", batch_dims, array.shape)
    ndim = max(array.ndim, 1)
    named = None if axis is None else arguments.axes("flip", "axis", axis, ndim)
    _batches.check_axes("flip", "axis", named, batch)
    axes = tuple(range(ndim)) if named is None else named
    if len(set(axes)) < len(axes):
        raise ValueError(f"flip: `axis` names an axis twice, got {describe(axis)}")
    result: ArrayT
    if lengths is None:
        result = _flipped(array, axes if array.ndim else ())
    elif len(axes) == 1:
        result = _head_flipped(array, axes[0], lengths, batch)
    else:
        raise ValueError(f"flip: with `lengths`, `axis` must be one axis, got {describe(axis)}")
    return result


@replayable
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


@replayable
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


@replayable
def rot90(
    x: ArrayT, k: NestedIntegers = 1, axes: Integers = (0, 1), *, batch_dims: Integer = 0
) -> ArrayT:
    """Turn `x` by `k` quarter turns, from the first of `axes` towards the second.

    Parameters
    ----------
    k
        Any integer. If it is traced or differs by example, the plane must be square.
    batch_dims
        The number of leading axes along which each example has its own `k`.

    Examples
    --------
    >>> rot90(jnp.array([[1, 2, 3], [4, 5, 6]]))
    Array([[3, 6],
           [2, 5],
           [1, 4]], dtype=int32)
    >>> jax.jit(rot90)(jnp.array([[1, 2], [3, 4]]), -1)
    Array([[3, 1],
           [4, 2]], dtype=int32)
    """
    array = as_array("rot90", x, k=k, axes=axes, batch_dims=batch_dims)
    batch = _batches.shape("rot90", batch_dims, array.shape)
    turns = _quarters(_batches.scalars("rot90", "k", k, batch, narrow=_quarters))
    plane = arguments.plane("rot90", axes, array.ndim)
    _batches.check_axes("rot90", "axes", plane, batch)
    result: ArrayT
    if is_numpy(turns) and not batch:
        result = run(_portable.reorient, plans.quarter_turns(int(turns), plane, array.ndim), array)
        return result
    height, width = (array.shape[axis] for axis in plane)
    if height != width:
        way_out = "" if batch else f" Pad the plane{arguments.way_to_know(turns)}."
        raise ValueError(
            f"rot90: a {'per-example' if batch else 'traced'} `k` needs a square plane, because "
            f"the result's shape would depend on it, got {height} by {width}.{way_out}"
        )
    if all(array.shape):
        result = run(_portable.turn, plans.Turn(plane), array, turns)
    else:
        result = run(_portable.copy, None, array)
    return result


def _quarters(k: Array) -> Array:
    return _integers.modulo(k, 4)


def _with_ndim(op: str, x: object, ndim: int) -> Array:
    array = as_array(op, x)
    if array.ndim < ndim:
        raise ValueError(f"{op}: `x` must be at least {ndim}-d, got shape {tuple(array.shape)}")
    return array


def _flipped(x: Array, axes: tuple[int, ...]) -> Array:
    return run(_portable.reorient, plans.Reorient(axes, tuple(range(x.ndim))), x)


def _head_flipped(x: Array, axis: int, written: object, batch: Shape) -> Array:
    lengths = _batches.scalars("flip", "lengths", written, batch)
    length = x.shape[axis] if x.ndim else 1
    if is_numpy(lengths):
        outside = lengths[(lengths < 0) | (lengths > (np.inf if is_symbolic(length) else length))]
        if outside.size:
            raise ValueError(
                f"flip: `lengths` must be in 0..{length}, got {describe(int(outside[0]))}"
            )
    if length == 1 or not all(x.shape):
        return run(_portable.copy, None, x)
    if is_jax(x):
        _limits.check_jax_can_index("flip", "lengths", length)
    lengths = _integers.clipped(lengths, 0, length)
    return run(_portable.flip_head, plans.FlipHead((axis,)), x, lengths)
