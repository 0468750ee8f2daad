"""The public functions that mirror and turn."""

from xla_ops._args import integers, results, static, values
from xla_ops._args.inputs import as_array
from xla_ops._args.wording import describe, way_to_know
from xla_ops._backends.dispatch import COPYING, Call
from xla_ops._core import plans
from xla_ops._core.libraries import is_jax
from xla_ops._core.plans import planner
from xla_ops._core.shapes import fixed, fixed_outside, is_empty
from xla_ops._core.types import Array, ArrayT, Axes, Integer, Integers, Mask, NestedIntegers, Shape
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.flipping import FLIP_HEAD, FLIP_WHERE, REORIENT, TURN


@public
def flip(
    x: ArrayT,
    axis: Integers | None = None,
    *,
    lengths: NestedIntegers | None = None,
    batch_dims: Integer = 0,
    where: Mask | None = None,
) -> ArrayT:
    """Reverse `x` along one axis or several; None means all of them.

    Parameters
    ----------
    lengths
        Reverse only this many leading elements of a single axis, and leave the rest. A traced
        length is clipped to the axis; a known one outside it raises.
    batch_dims
        The number of leading axes along which each example has its own length and `where`.
    where
        One boolean for each example, which may be traced. Where it is false, nothing is reversed.

    Examples
    --------
    >>> flip(jnp.array([[1, 2], [3, 4]]))
    Array([[4, 3],
           [2, 1]], dtype=int32)
    >>> flip(jnp.array([[1, 2, 0], [3, 4, 5]]), 1, lengths=[2, 3], batch_dims=1)
    Array([[2, 1, 0],
           [5, 4, 3]], dtype=int32)
    >>> flip(jnp.array([[1, 2], [3, 4]]), 1, where=jnp.array([False, True]), batch_dims=1)
    Array([[1, 2],
           [4, 3]], dtype=int32)
    """
    array = as_array("flip", x, axis=axis, lengths=lengths, batch_dims=batch_dims, where=where)
    shape, batch_dims = tuple(array.shape), static.integer("flip", "batch_dims", batch_dims)
    given_axes = None if axis is None else static.integers("flip", "axis", axis)
    result: ArrayT
    if lengths is None and where is None:
        result = _plan_flip(shape, given_axes, batch_dims).run(array)
        return result
    batch = static.batch_shape("flip", batch_dims, shape)
    switches = None if where is None else values.switches("flip", where, batch)
    if lengths is None:
        call = _plan_switched_flip(shape, given_axes, batch_dims)
        result = call.run(array, switches) if call.plan.axes else COPYING.run(array)
        return result
    call, length = _plan_head_flip(shape, given_axes, batch_dims)
    ends = _head_lengths(lengths, batch, length)
    if not shape or is_empty(shape):
        result = COPYING.run(array)
        return result
    if is_jax(array):
        results.check_jax_can_index("flip", "lengths", length)
    result = call.run(array, integers.clipped(ends, 0, length), switches)
    return result


@public
def fliplr(x: ArrayT) -> ArrayT:
    """Reverse axis 1 of an array of at least 2 dimensions.

    Examples
    --------
    >>> fliplr(jnp.array([[1, 2], [3, 4]]))
    Array([[2, 1],
           [4, 3]], dtype=int32)
    """
    array = as_array("fliplr", x)
    result: ArrayT = _plan_mirror(tuple(array.shape), "fliplr", 1).run(array)
    return result


@public
def flipud(x: ArrayT) -> ArrayT:
    """Reverse axis 0 of an array of at least 1 dimension.

    Examples
    --------
    >>> flipud(jnp.array([[1, 2], [3, 4]]))
    Array([[3, 4],
           [1, 2]], dtype=int32)
    """
    array = as_array("flipud", x)
    result: ArrayT = _plan_mirror(tuple(array.shape), "flipud", 0).run(array)
    return result


@public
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
    shape, batch_dims = tuple(array.shape), static.integer("rot90", "batch_dims", batch_dims)
    turns = operands.read("rot90", "k", k if type(k) is int else fixed(k), modulus=4)
    plane = static.integers("rot90", "axes", axes)
    result: ArrayT
    if isinstance(turns, int) and not batch_dims:
        result = _plan_known_turn(shape, plane, turns % 4).run(array)
        return result
    call, batch = _plan_turn(shape, plane, batch_dims)
    integers.check_one_each("rot90", "k", turns, batch)
    height, width = (shape[axis] for axis in plane)
    if height != width:
        advice = "" if batch else f" Pad the plane{way_to_know(turns)}."
        raise ValueError(
            f"rot90: a {'per-example' if batch else 'traced'} `k` needs a square plane, because "
            f"the result's shape would depend on it, got {height} by {width}.{advice}"
        )
    result = (
        call.run(array, integers.modulo(turns, 4)) if not is_empty(shape) else COPYING.run(array)
    )
    return result


@planner
def _plan_flip(shape: Shape, given_axes: Axes | None, batch_dims: int) -> Call:
    axes = _flipped_axes(shape, given_axes, batch_dims)
    return Call(REORIENT, plans.Reorient(axes if shape else (), tuple(range(len(shape)))))


@planner
def _plan_mirror(shape: Shape, op: str, axis: int) -> Call:
    if len(shape) <= axis:
        raise ValueError(f"{op}: `x` must be at least {axis + 1}-d, got shape {shape}")
    return _plan_flip(shape, (axis,), 0)


@planner
def _plan_switched_flip(shape: Shape, given_axes: Axes | None, batch_dims: int) -> Call:
    axes = _flipped_axes(shape, given_axes, batch_dims)
    return Call(FLIP_WHERE, plans.Along(axes if shape and not is_empty(shape) else ()))


@planner
def _plan_head_flip(shape: Shape, given_axes: Axes | None, batch_dims: int) -> tuple[Call, int]:
    """Return the call, and the length of the flipped axis."""
    axes = _flipped_axes(shape, given_axes, batch_dims)
    if len(axes) != 1:
        raise ValueError(f"flip: with `lengths`, `axis` must be one axis, got {given_axes}")
    return Call(FLIP_HEAD, plans.Along(axes)), shape[axes[0]] if shape else 1


@planner
def _plan_known_turn(shape: Shape, given_axes: Axes, turns: int) -> Call:
    plan = plans.quarter_turns(turns, static.plane("rot90", given_axes, len(shape)), len(shape))
    return Call(REORIENT, plan, tuple(shape[axis] for axis in plan.order))


@planner
def _plan_turn(shape: Shape, given_axes: Axes, batch_dims: int) -> tuple[Call, Shape]:
    batch = static.batch_shape("rot90", batch_dims, shape)
    return Call(TURN, plans.Along(static.plane("rot90", given_axes, len(shape), batch))), batch


def _flipped_axes(shape: Shape, given_axes: Axes | None, batch_dims: int) -> Axes:
    batch = static.batch_shape("flip", batch_dims, shape)
    return static.distinct_axes("flip", given_axes, max(len(shape), 1), batch)


def _head_lengths(lengths_arg: object, batch: Shape, length: int) -> int | Array:
    lengths = operands.read("flip", "lengths", fixed_outside(lengths_arg, 0, length))
    integers.check_one_each("flip", "lengths", lengths, batch)
    outlier = integers.first_outside(lengths, 0, length)
    if outlier is not None:
        raise ValueError(f"flip: `lengths` must be in 0..{length}, got {describe(outlier)}")
    return lengths
