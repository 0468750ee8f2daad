"""Dask's overrides for repeats, tile and segments, whose results outgrow their input's blocks."""

import functools
import math
from typing import Any

import dask.array as da
import numpy as np

from xla_ops._backends import numpy
from xla_ops._backends.dask import blocks
from xla_ops._backends.dask.blocks import Index, assemble, key
from xla_ops._core import plans
from xla_ops._core.formula import Job
from xla_ops._core.shapes import resized
from xla_ops._core.types import DType, HostArray
from xla_ops._reference import ragged
from xla_ops._reference.layout import holds_runs, places_beside
from xla_ops._reference.reshaping import take_per_example
from xla_ops._reference.steps import Runs

# The start and the stop of the positions that one block holds.
Span = tuple[int, int]


def repeat_uniform(job: Job, x: da.Array, padding: da.Array | None) -> da.Array:
    plan = job.plan
    x = blocks.flattened(x) if plan.flatten else x
    return _repeat_known(x, plan.axis, plan.size, min(plan.copies, plan.size), padding)


def repeat_grid(job: Job, x: da.Array) -> da.Array:
    x = x.reshape(job.plan.shape)
    for axis, copies in enumerate(job.plan.copies):
        x = _repeat_known(x, axis, x.shape[axis] * copies, copies, None)
    return x


def repeat_ragged(job: Job, x: da.Array, counts: Any, padding: da.Array | None) -> da.Array:
    plan = job.plan
    x = blocks.flattened(x) if plan.flatten else x
    axis, length = plan.axis, x.shape[plan.axis]
    if not length:
        return blocks.after(_repeat_known(x, axis, plan.size, 0, padding), counts)
    if plan.counts_validated and counts.ndim == 1:
        return _repeat_known(x, axis, plan.size, np.array(counts), padding)
    # Any element may be needed anywhere, so each task sees a whole line of the input.
    lines = blocks.whole_along(x, [axis])
    counts = blocks.chunked_like(counts, lines.chunks[: counts.ndim - 1])
    padding, bounds = blocks.chunked_like(padding, lines.chunks), _bounds(plan, counts, length)
    lengths = blocks.split(plan.size, blocks.longest_along(lines, axis, x.itemsize))
    spans = blocks.spans(lengths)

    def task(index: Index) -> tuple[Any, ...]:
        piece = functools.partial(_repeated_piece, axis, spans[index[axis]])
        bounds_key = key(bounds, (*index[: counts.ndim - 1], 0))
        return piece, key(lines, index), bounds_key, key(padding, index)

    chunks = resized(lines.chunks, axis, lengths)
    return assemble(chunks, x.dtype, task, [lines, bounds, padding], plan)


def _bounds(plan: plans.Ragged, integers: da.Array, length: int) -> da.Array:
    """Apply `Steps.bounds` lazily to `length` runs. The last axis of `integers` has one chunk."""
    function = functools.partial(_bounds_of_block, plan, length)
    chunks = (*integers.chunks[:-1], (length + 1,))
    return assemble(
        chunks,
        np.int64,
        lambda index: (function, key(integers, index)),
        [integers],
        (plan, "bounds"),
    )


def _bounds_of_block(plan: plans.Ragged, length: int, integers: HostArray) -> HostArray:
    integers = np.broadcast_to(integers, (*integers.shape[:-1], length + plan.from_offsets))
    steps = numpy.serial_steps()
    return steps.bounds(steps.runs(plan, integers))


def _counts_within(span: Span, bounds: HostArray) -> HostArray:
    return np.diff(np.clip(bounds, *span))


def _repeated_piece(
    axis: int, span: Span, x: HostArray, bounds: HostArray, padding: HostArray | None
) -> HostArray:
    size = span[1] - span[0]
    plan = plans.RaggedRepeat(
        size=size,
        from_offsets=False,
        counts_validated=True,
        is_unchecked=False,
        flatten=False,
        axis=axis,
    )
    job = Job(ragged.REPEAT_RAGGED, plan, resized(x.shape, axis, size))
    return np.asarray(numpy.run_serially(job, x, _counts_within(span, bounds), padding))


def _repeat_known(
    x: da.Array, axis: int, size: int, counts: HostArray | int, padding: da.Array | None
) -> da.Array:
    """Repeat by known counts. Each result block needs one block of `x`, so Dask can stream it."""
    limit = blocks.longest_along(x, axis, x.itemsize)
    pieces: list[tuple[int, HostArray | int, Span]] = []
    remaining = size
    for source, (start, stop) in enumerate(blocks.spans(x.chunks[axis])):
        copies = counts if isinstance(counts, int) else counts[start:stop]
        total = min(
            remaining, copies * (stop - start) if isinstance(copies, int) else int(copies.sum())
        )
        pieces += [(source, copies, span) for span in blocks.spans(blocks.split(total, limit))]
        remaining -= total

    def task(index: Index) -> tuple[Any, ...]:
        source, copies, span = pieces[index[axis]]
        return functools.partial(_known_piece, axis, span, copies), key(
            x, resized(index, axis, source)
        )

    parts = []
    if pieces:
        lengths = tuple(stop - start for _, _, (start, stop) in pieces)
        chunks = resized(x.chunks, axis, lengths)
        parts.append(assemble(chunks, x.dtype, task, [x], ("repeat", axis, counts)))
    if remaining:
        chunks = resized(x.chunks, axis, blocks.split(remaining, limit))
        parts.append(blocks.full(chunks, x.dtype, padding))
    return da.concatenate(parts, axis)


def _known_piece(axis: int, span: Span, counts: HostArray | int, x: HostArray) -> HostArray:
    bounds = np.cumulative_sum(np.broadcast_to(counts, x.shape[axis]), include_initial=True)
    return _repeated_piece(axis, span, x, bounds, None)


def tile(job: Job, x: da.Array) -> da.Array:
    plan = job.plan
    x = x[(None,) * (len(plan.shape) - x.ndim)]
    # Short axes are copied within a block, or a small `x` would make as many blocks as copies.
    growth = blocks.budget(x, x.itemsize) // math.prod(x.chunksize)
    chunks, sources = list(x.chunks), list(x.chunks)
    for axis in reversed(range(x.ndim)):
        length, reps = x.shape[axis], plan.reps[axis]
        within = min(reps, growth * x.chunksize[axis] // length)
        if reps > 1 and within > 1:
            chunks[axis], sources[axis] = blocks.split(length * reps, length * within), (length,)
            growth = growth * x.chunksize[axis] // (length * within)
        else:
            chunks[axis] *= reps
    x = x.rechunk(tuple(sources))

    def task(index: Index) -> tuple[Any, ...]:
        source = tuple(place % count for place, count in zip(index, x.numblocks, strict=True))
        reps = [chunks[axis][index[axis]] // sources[axis][source[axis]] for axis in range(x.ndim)]
        return functools.partial(np.tile, reps=reps), key(x, source)

    return assemble(tuple(chunks), x.dtype, task, [x], plan)


def repeat_indices(job: Job, counts: da.Array, padding: da.Array) -> da.Array:
    ids = segments(job, counts)[0]
    return da.where(ids < counts.shape[-1], ids, padding) if ids.size else ids


def segments(job: Job, integers: da.Array) -> tuple[da.Array, ...]:
    plan, integers = job.plan, blocks.whole_along(integers, [integers.ndim - 1])
    batch, bounds = (
        integers.chunks[:-1],
        _bounds(plan, integers, integers.shape[-1] - plan.from_offsets),
    )
    lengths = blocks.split(plan.size, blocks.longest_along(integers, len(batch), 8)) or (0,)
    spans = blocks.spans(lengths)

    def field(place: int, dtype: DType) -> da.Array:
        def task(index: Index) -> tuple[Any, ...]:
            piece = functools.partial(_field_piece, plan.dtype, place, spans[index[-1]])
            return piece, key(bounds, index)

        return assemble((*batch, lengths), dtype, task, [bounds], (plan, place))

    validate = functools.partial(_are_valid, plan)
    ok = assemble(
        batch, bool, lambda index: (validate, key(integers, (*index, 0))), [integers], plan
    )
    return field(0, plan.dtype), field(1, plan.dtype), field(2, bool), ok


def _are_valid(plan: plans.Ragged, integers: HostArray) -> HostArray:
    return np.asarray(ragged.runs_are_valid(numpy.serial_steps(), plan, integers))


def _field_piece(dtype: str, place: int, span: Span, bounds: HostArray) -> HostArray:
    """Compute one block of a field of `segments`: `place` 0 is ids, 1 positions, and 2 the mask."""
    counts = np.diff(np.clip(bounds, *span), prepend=span[0])
    runs = Runs(counts, span[1] - span[0], has_lead=True)
    mask = holds_runs(np, runs, numpy.serial_steps().total(runs))
    if place == 2:
        return mask
    ids = numpy.serial_steps().ids(runs, np.array(runs.length, dtype))
    if place == 0:
        return ids
    # The whole line's bounds are needed, since a run may have begun before the span.
    starts = take_per_example(np, bounds, ids, ids.ndim - 1) - span[0]
    return np.where(mask, places_beside(np, bounds, runs.size) - starts, 0).astype(dtype)
