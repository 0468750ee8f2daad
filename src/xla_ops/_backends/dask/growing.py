"""Dask's kernels for the repeats, tile and segments, whose results outgrow their input's blocks."""

import functools
import math
from typing import Any

import dask.array as da
import numpy as np

from xla_ops._backends.dask import blocks
from xla_ops._backends.dask.blocks import Index, assemble, key
from xla_ops._core import plans
from xla_ops._core.shapes import resized
from xla_ops._core.types import HostArray
from xla_ops._reference import numbering
from xla_ops._reference.reshaping import along, take_per_example


def repeat_uniform(plan: plans.UniformRepeat, x: da.Array, padding: da.Array | None) -> da.Array:
    x = blocks.flattened(x) if plan.flatten else x
    return _repeat_known(x, plan.axis, plan.size, min(plan.copies, plan.size), padding)


def repeat_grid(plan: plans.GridRepeat, x: da.Array) -> da.Array:
    x = x.reshape(plan.shape)
    for axis, copies in enumerate(plan.copies):
        x = _repeat_known(x, axis, x.shape[axis] * copies, copies, None)
    return x


def repeat_ragged(
    plan: plans.RaggedRepeat, x: da.Array, counts: Any, padding: da.Array | None
) -> da.Array:
    x = blocks.flattened(x) if plan.flatten else x
    axis, length = plan.axis, x.shape[plan.axis]
    if not length:
        return blocks.after(_repeat_known(x, axis, plan.size, 0, padding), counts)
    if plan.settled:
        return _repeat_known(x, axis, plan.size, np.array(counts), padding)
    # Any element may be needed anywhere, so each task sees a whole line of the input.
    lines = blocks.whole_along(x, [axis])
    counts = blocks.chunked_like(counts, lines.chunks[: counts.ndim - 1])
    padding = blocks.chunked_like(padding, lines.chunks)
    bounds = _bounds(counts, length, plan.size)
    lengths = blocks.split(plan.size, blocks.longest_along(lines, axis, x.itemsize))
    spans = blocks.spans(lengths)

    def task(index: Index) -> tuple[Any, ...]:
        piece = functools.partial(_gathered_piece, plan, spans[index[axis]])
        return (
            piece,
            key(lines, index),
            key(bounds, (*index[: counts.ndim - 1], 0)),
            key(padding, index),
        )

    chunks = resized(lines.chunks, axis, lengths)
    return assemble(chunks, x.dtype, task, [lines, bounds, padding], plan)


def _gathered_piece(
    plan: plans.RaggedRepeat,
    span: tuple[int, int],
    x: HostArray,
    bounds: HostArray,
    padding: HostArray | None,
) -> HostArray:
    ids, length = numbering.run_ids(np, bounds, plan.size, span), x.shape[plan.axis]
    taken = take_per_example(np, x, np.minimum(ids, length - 1), plan.axis)
    value = np.zeros((), x.dtype) if padding is None else padding
    np.copyto(taken, value, where=along(np, ids == length, plan.axis, x.ndim))
    return taken


def _repeat_known(
    x: da.Array, axis: int, size: int, counts: HostArray | int, padding: da.Array | None
) -> da.Array:
    """Each block of the result comes from one block of `x`, so that the whole can be streamed."""
    limit = blocks.longest_along(x, axis, x.itemsize)
    pieces: list[tuple[int, HostArray | int, tuple[int, int]]] = []
    room = size
    for source, (start, stop) in enumerate(blocks.spans(x.chunks[axis])):
        own = counts if isinstance(counts, int) else counts[start:stop]
        total = min(room, own * (stop - start) if isinstance(own, int) else int(own.sum()))
        pieces += [(source, own, span) for span in blocks.spans(blocks.split(total, limit))]
        room -= total

    def task(index: Index) -> tuple[Any, ...]:
        source, own, span = pieces[index[axis]]
        return functools.partial(_repeated_piece, axis, own, span), key(
            x, resized(index, axis, source)
        )

    parts = []
    if pieces:
        lengths = tuple(stop - start for _, _, (start, stop) in pieces)
        chunks = resized(x.chunks, axis, lengths)
        parts.append(assemble(chunks, x.dtype, task, [x], ("repeat", axis, counts)))
    if room:
        chunks = resized(x.chunks, axis, blocks.split(room, limit))
        parts.append(blocks.full(chunks, x.dtype, padding))
    return da.concatenate(parts, axis)


def _repeated_piece(
    axis: int, counts: HostArray | int, span: tuple[int, int], x: HostArray
) -> HostArray:
    ends = np.cumsum(np.broadcast_to(counts, x.shape[axis]))
    return np.repeat(x, np.diff(np.clip(ends, *span), prepend=span[0]), axis)


def tile(plan: plans.Tile, x: da.Array) -> da.Array:
    x = x[(None,) * (len(plan.shape) - x.ndim)]
    # Short axes are copied within a block, or a small `x` would make as many blocks as copies.
    room = blocks.budget(x, x.itemsize) // math.prod(x.chunksize)
    chunks, sources = list(x.chunks), list(x.chunks)
    for axis in reversed(range(x.ndim)):
        length, reps = x.shape[axis], plan.reps[axis]
        within = min(reps, room * x.chunksize[axis] // length)
        if reps > 1 and within > 1:
            chunks[axis], sources[axis] = blocks.split(length * reps, length * within), (length,)
            room = room * x.chunksize[axis] // (length * within)
        else:
            chunks[axis] *= reps
    x = x.rechunk(tuple(sources))

    def task(index: Index) -> tuple[Any, ...]:
        source = tuple(place % count for place, count in zip(index, x.numblocks, strict=True))
        reps = [chunks[axis][index[axis]] // sources[axis][source[axis]] for axis in range(x.ndim)]
        return functools.partial(np.tile, reps=reps), key(x, source)

    return assemble(tuple(chunks), x.dtype, task, [x], plan)


def repeat_indices(plan: plans.IndexRepeat, counts: da.Array, padding: da.Array) -> da.Array:
    ids = segments(plans.Segments(plan.size, plan.dtype, False), counts)[0]
    return da.where(ids < counts.shape[-1], ids, padding) if ids.size else ids


def segments(plan: plans.Segments, integers: da.Array) -> tuple[da.Array, ...]:
    if integers.size:
        integers = blocks.whole_along(integers, [integers.ndim - 1])
    batch = integers.chunks[:-1]

    def per_line(part: int, chunks: blocks.Chunks, dtype: Any) -> da.Array:
        function = functools.partial(_layout_part, plan, part)
        return assemble(
            chunks,
            dtype,
            lambda index: (function, key(integers, (*index, 0))),
            [integers],
            (plan, part),
        )

    bounds = per_line(0, (*batch, (integers.shape[-1] - plan.from_offsets + 1,)), np.int64)
    lengths = blocks.split(plan.size, blocks.longest_along(integers, len(batch), 8)) or (0,)
    spans = blocks.spans(lengths)

    def field(place: int, dtype: Any) -> da.Array:
        def task(index: Index) -> tuple[Any, ...]:
            return functools.partial(_field_piece, plan, place, spans[index[-1]]), key(
                bounds, index
            )

        return assemble((*batch, lengths), dtype, task, [bounds], (plan, place))

    return field(0, plan.dtype), field(1, plan.dtype), field(2, bool), per_line(1, batch, bool)


def _layout_part(plan: plans.Segments, part: int, integers: HostArray) -> HostArray:
    return np.asarray(numbering.layout(np, plan, integers)[part])


def _field_piece(
    plan: plans.Segments, place: int, span: tuple[int, int], bounds: HostArray
) -> HostArray:
    return numbering.segment_fields(np, plan, bounds, span)[place]


def _bounds(counts: da.Array, length: int, size: int) -> da.Array:
    function = functools.partial(_line_bounds, length, size)
    chunks = (*counts.chunks[:-1], (length + 1,))
    return assemble(
        chunks, np.int64, lambda index: (function, key(counts, index)), [counts], ("bounds", size)
    )


def _line_bounds(length: int, size: int, counts: HostArray) -> HostArray:
    return numbering.run_bounds(np, np.broadcast_to(counts, (*counts.shape[:-1], length)), size)
