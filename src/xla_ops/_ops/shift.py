"""The public function that moves elements out of an array."""

import functools
from dataclasses import replace
from typing import Any

from xla_ops._args import integers, results, static, values
from xla_ops._args.inputs import as_array, shape_of
from xla_ops._args.wording import describe
from xla_ops._backends.dispatch import COPYING, Call, prefers_operands
from xla_ops._core import plans
from xla_ops._core.libraries import dtype_of, is_jax, is_numpy, is_traced
from xla_ops._core.plans import planner
from xla_ops._core.shapes import broadcasts_to, is_empty, is_symbolic
from xla_ops._core.types import (
    Array,
    ArrayT,
    Axes,
    Integer,
    Integers,
    NestedIntegers,
    Scalars,
    Shape,
)
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.shifting import SHIFT

_OP = "shift"


@public
def shift(
    x: ArrayT,
    steps: NestedIntegers,
    axis: Integers,
    *,
    fill_value: Scalars = 0,
    segment_ids: NestedIntegers | None = None,
    batch_dims: Integer = 0,
    mode: str = "constant",
) -> ArrayT:
    """Move elements along axes; what leaves is lost, and `fill_value` enters.

    Parameters
    ----------
    steps
        How far to move, towards higher indices if positive: one number for all the axes, or one for
        each. Steps may be traced, and may exceed an axis's length.
    fill_value
        A scalar, or an array such as a colour or a boundary profile. With the rank of `x` it has
        length 1 along `axis`. With a lower rank it broadcasts to the other axes.
    segment_ids
        For one axis: integers of shape `(x.shape[axis],)` or `x.shape[: axis + 1]`, where leading
        lengths may be 1. An element whose source has another id is filled too, so nothing crosses
        between the documents of a packed sequence.
    batch_dims
        The number of leading axes along which each example has its own `steps`, as in `roll`.
    mode
        "edge" lets the nearest element enter, in place of `fill_value`.

    Examples
    --------
    >>> tokens = jnp.array([11, 12, 13, 21, 22])
    >>> shift(tokens, 2, 0)
    Array([ 0,  0, 11, 12, 13], dtype=int32)
    >>> shift(tokens, -1, 0, fill_value=-100, segment_ids=[0, 0, 0, 1, 1])
    Array([  12,   13, -100,   22, -100], dtype=int32)
    >>> shift(jnp.array([[1, 2, 3], [4, 5, 6]]), (1, -1), (0, 1), mode="edge")
    Array([[2, 3, 3],
           [2, 3, 3]], dtype=int32)
    """
    array = as_array(
        _OP,
        x,
        steps=steps,
        axis=axis,
        fill_value=fill_value,
        segment_ids=segment_ids,
        batch_dims=batch_dims,
    )
    shape, batch_dims = tuple(array.shape), static.integer(_OP, "batch_dims", batch_dims)
    edge = static.choice(_OP, "mode", mode, ("constant", "edge")) == "edge"
    call, batch = _plan(shape, static.integers(_OP, "axis", axis), batch_dims, edge)
    axes = call.plan.axes
    distances = operands.one_for_each_axis(_OP, "steps", steps, axes, batch)
    if edge and not values.is_default(fill_value):
        raise ValueError(f'{_OP}: `mode="edge"` takes no `fill_value`, got {describe(fill_value)}')
    value = None if edge else values.padding(_OP, fill_value, dtype_of(array), shape, axes)
    ids = None if segment_ids is None else _segment_ids(segment_ids, shape, call.plan)
    moves_nothing = not axes or is_empty(shape)
    result: ArrayT = (
        COPYING.run(array, value) if moves_nothing else _run(call, array, value, ids, distances)
    )
    return result


@planner
def _plan(shape: Shape, given_axes: Axes, batch_dims: int, edge: bool) -> tuple[Call, Shape]:
    """Return the call that takes the steps as operands, and the batch shape."""
    batch = static.batch_shape(_OP, batch_dims, shape)
    return Call(
        SHIFT, plans.Shift(static.distinct_axes(_OP, given_axes, len(shape), batch), edge=edge)
    ), batch


def _run(
    call: Call, x: Array, value: Array | None, ids: Array | None, distances: tuple[int | Array, ...]
) -> Any:
    lengths = [x.shape[axis] for axis in call.plan.axes]
    if is_jax(x):
        results.check_jax_can_index(_OP, "x", *lengths)
    pairs = list(zip(distances, lengths, strict=True))
    known = tuple(
        min(max(steps, -length), length)
        for steps, length in pairs
        if isinstance(steps, int) and not is_symbolic(length)
    )
    if is_jax(x) and is_traced(x) and is_numpy(value) and not value.ndim:
        call = Call(SHIFT, replace(call.plan, known_value=value.tobytes()))
    if len(known) < len(pairs) or prefers_operands(x):
        return call.run(x, value, ids, *(integers.clipped(steps, -n, n) for steps, n in pairs))
    return _by_known_distances(call.plan, known).run(x, value, ids)


@functools.lru_cache(maxsize=1024)
def _by_known_distances(plan: plans.Shift, distances: tuple[int, ...]) -> Call:
    return Call(SHIFT, replace(plan, distances=distances))


def _segment_ids(ids_arg: object, shape: Shape, plan: plans.Shift) -> Array:
    if len(plan.axes) != 1 or plan.edge:
        given = '`mode="edge"`' if plan.edge else f"`axis` {plan.axes}"
        raise ValueError(f'{_OP}: `segment_ids` needs one axis and `mode="constant"`, got {given}')
    ids, shape = integers.read_ids(_OP, ids_arg), shape[: plan.axes[0] + 1]
    ids_shape = shape_of(ids)
    fits = (
        len(ids_shape) in (1, len(shape))
        and ids_shape[-1] == shape[-1]
        and broadcasts_to(ids_shape, shape)
    )
    if isinstance(ids, int) or not fits:
        expected = f"{shape[-1:]} or, but for leading ones, {shape}" if shape[1:] else shape
        raise ValueError(f"{_OP}: `segment_ids` must have shape {expected}, got {ids_shape}")
    return ids
