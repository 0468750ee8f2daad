"""Dask's overrides for moves. A known move cuts and joins blocks, and needs no whole line."""

from typing import Any

import dask.array as da

from xla_ops._backends.dask import blocks, blockwise
from xla_ops._core import plans
from xla_ops._core.formula import Job
from xla_ops._core.libraries import is_numpy
from xla_ops._core.shapes import resized
from xla_ops._reference import filling, rolling, shifting
from xla_ops._reference.reshaping import sliced


def reorient(job: Job, x: da.Array) -> da.Array:
    return da.flip(x, job.plan.flipped).transpose(job.plan.order).copy()


def flip_head(job: Job, x: da.Array, lengths: Any, where: Any) -> da.Array:
    if where is not None or lengths.ndim or not is_numpy(lengths):
        return blockwise.on_whole_lines(job, x, lengths, where)
    (axis,), end = job.plan.axes, int(lengths)
    return _joined(
        x, axis, da.flip(sliced(x, axis, 0, end), axis), sliced(x, axis, end, x.shape[axis])
    )


def roll(job: Job, x: da.Array, *shifts: Any) -> da.Array:
    plan = job.plan
    rolled = blocks.flattened(x) if plan.flatten else x
    for axis, distance in zip(plan.axes, plan.shifts, strict=False):
        length = rolled.shape[axis]
        head, tail = (
            sliced(rolled, axis, 0, length - distance),
            sliced(rolled, axis, length - distance, length),
        )
        rolled = _joined(rolled, axis, tail, head)
    for axis, operand in zip(plan.axes[len(plan.shifts) :], shifts, strict=True):
        rolled = blockwise.on_whole_lines(Job(rolling.ROLL, plans.Roll((axis,))), rolled, operand)
    return blocks.unflattened(rolled, x) if plan.flatten else rolled


def shift(job: Job, x: da.Array, value: da.Array | None, ids: Any, *distances: Any) -> da.Array:
    plan = job.plan
    if ids is not None:
        ids = ids[(None,) * (plan.axes[0] + 1 - ids.ndim)]
    for place, axis in enumerate(plan.axes):
        if distances:
            axis_job = Job(shifting.SHIFT, plan.only(place))
            x = blockwise.on_whole_lines(axis_job, x, value, ids, distances[place])
        else:
            distance = plan.distances[place]
            entering = shifting.edge_of(da, x, axis, distance) if plan.edge else value
            x = _shifted(axis, distance, x, entering, ids)
    return x


def _shifted(axis: int, distance: int, x: da.Array, value: da.Array | None, ids: Any) -> da.Array:
    def moved(array: da.Array, value: da.Array | None) -> da.Array:
        lengths = blocks.split(abs(distance), array.chunksize[axis]) or (0,)
        entering = blocks.full(resized(array.chunks, axis, lengths), array.dtype, value)
        if distance >= 0:
            return _joined(array, axis, entering, sliced(array, axis, 0, x.shape[axis] - distance))
        return _joined(array, axis, sliced(array, axis, -distance, x.shape[axis]), entering)

    if ids is None:
        return moved(x, value)
    ids = blocks.chunked_like(ids, x.chunks)
    crossing = (moved(ids, None) != ids)[(..., *(None,) * (x.ndim - ids.ndim))]
    return blockwise.on_blocks(Job(filling.FILL), moved(x, value), value, crossing)


def _joined(x: da.Array, axis: int, *parts: da.Array) -> da.Array:
    """Concatenate `parts` into an array with the shape and the chunks of `x`."""
    return da.concatenate([part for part in parts if part.size], axis).rechunk(x.chunks).copy()
