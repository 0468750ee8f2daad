"""Dask's kernels for moves. A known one cuts and joins blocks, and needs no whole line."""

from typing import Any

import dask.array as da

from xla_ops._backends.dask import blocks, blockwise
from xla_ops._core import plans
from xla_ops._core.kernel import Job
from xla_ops._core.libraries import is_numpy
from xla_ops._core.shapes import resized
from xla_ops._reference import filling, reordering
from xla_ops._reference.reshaping import sliced


def reorient(plan: plans.Reorient, x: da.Array) -> da.Array:
    return da.flip(x, plan.flipped).transpose(plan.order).copy()


def flip_head(plan: plans.Along, x: da.Array, lengths: Any, where: Any) -> da.Array:
    if where is not None or lengths.ndim or not is_numpy(lengths):
        return blockwise.along(plan.axes, Job(reordering.FLIP_HEAD, plan), x, lengths, where)
    (axis,), end = plan.axes, int(lengths)
    return _joined(
        x, axis, da.flip(sliced(x, axis, 0, end), axis), sliced(x, axis, end, x.shape[axis])
    )


def roll(plan: plans.Roll, x: da.Array, *shifts: Any) -> da.Array:
    rolled = blocks.flattened(x) if plan.flatten else x
    for axis, distance in zip(plan.axes, plan.shifts, strict=True):
        length = rolled.shape[axis]
        head, tail = (
            sliced(rolled, axis, 0, length - distance),
            sliced(rolled, axis, length - distance, length),
        )
        rolled = _joined(rolled, axis, tail, head)
    for axis, operand in zip(plan.operand_axes, shifts, strict=True):
        step = Job(reordering.ROLL, plans.Roll(False, operand_axes=(axis,)))
        rolled = blockwise.along((axis,), step, rolled, operand)
    return blocks.unflattened(rolled, x) if plan.flatten else rolled


def shift(
    plan: plans.Shift, x: da.Array, value: da.Array | None, ids: Any, *steps: Any
) -> da.Array:
    if ids is not None:
        ids = ids[(None,) * (plan.axes[0] + 1 - ids.ndim)]
    for place, axis in enumerate(plan.axes):
        one = plan.only(place)
        if steps:
            x = blockwise.along((axis,), Job(reordering.SHIFT, one), x, value, ids, steps[place])
        else:
            entering = reordering.edge_of(da, one, x, None) if plan.edge else value
            x = _shifted(axis, plan.steps[place], x, entering, ids)
    return x


def _shifted(axis: int, steps: int, x: da.Array, value: da.Array | None, ids: Any) -> da.Array:
    def slid(array: da.Array, value: da.Array | None) -> da.Array:
        lengths = blocks.split(abs(steps), array.chunksize[axis]) or (0,)
        entering = blocks.full(resized(array.chunks, axis, lengths), array.dtype, value)
        if steps >= 0:
            return _joined(array, axis, entering, sliced(array, axis, 0, x.shape[axis] - steps))
        return _joined(array, axis, sliced(array, axis, -steps, x.shape[axis]), entering)

    if ids is None:
        return slid(x, value)
    ids = blocks.chunked_like(ids, x.chunks)
    crossing = (slid(ids, None) != ids)[(..., *(None,) * (x.ndim - ids.ndim))]
    return blockwise.on_blocks(Job(filling.FILL), slid(x, value), value, crossing)


def _joined(x: da.Array, axis: int, *parts: da.Array) -> da.Array:
    """The concatenation of `parts`, which has the shape of `x`, in the chunks of `x`."""
    return da.concatenate([part for part in parts if part.size], axis).rechunk(x.chunks).copy()
