"""Dask's `segment_reduce` and `unpack` for known counts. A task reads only the chunks it needs.

Each block of a result holds runs that start in one chunk of `x`. Only its last run can reach into
later chunks.
"""

import functools
import itertools
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from xla_ops._backends import numpy
from xla_ops._backends.dask import blocks
from xla_ops._backends.dask.blocks import Index, assemble, key
from xla_ops._backends.dask.blockwise import on_block
from xla_ops._core import plans
from xla_ops._core.formula import Job
from xla_ops._core.libraries import is_numpy
from xla_ops._core.shapes import on_axis, resized
from xla_ops._core.types import HostArray
from xla_ops._reference import ragged, reducing
from xla_ops._reference.steps import Runs


def can_stream(x: da.Array, integers: Any) -> bool:
    """Whether the runs can be streamed. In a batch, each example's would start in other chunks."""
    return is_numpy(integers) and integers.ndim == 1 and x.size > 0


class _Layout:
    """Where the runs and the chunks lie along one axis."""

    def __init__(self, plan: plans.Ragged, integers: HostArray, chunks: tuple[int, ...]) -> None:
        steps = numpy.serial_steps()
        self.bounds = steps.bounds(steps.runs(plan, integers))
        self.edges = np.cumulative_sum(np.array(chunks), include_initial=True)

    def groups(self, limit: int) -> list[HostArray]:
        """Return the bounds of each result block's runs. A block has at most `limit` runs."""
        firsts = np.searchsorted(self.bounds[:-1], self.edges[:-1]).tolist()
        return [
            self.bounds[first : min(first + limit, stop) + 1]
            for start, stop in itertools.pairwise([*firsts, len(self.bounds) - 1])
            for first in range(start, stop, limit)
        ]

    def pieces(self, start: int, stop: int) -> list[tuple[int, slice]]:
        """Return each chunk that holds part of `start:stop`, with that part.

        The list is never empty.
        """
        first = min(int(np.searchsorted(self.edges, start, "right")), len(self.edges) - 1) - 1
        last = max(int(np.searchsorted(self.edges, stop)), first + 1)
        edges = enumerate(self.edges[first:last].tolist(), first)
        return [(chunk, slice(max(start - edge, 0), stop - edge)) for chunk, edge in edges]


def segment_reduce(plan: plans.Reduce, x: da.Array, integers: HostArray, value: da.Array) -> Any:
    axis, layout = plan.axis, _Layout(plan, integers, x.chunks[plan.axis])
    groups = layout.groups(blocks.longest_along(x, axis, value.itemsize))
    pieces = [layout.pieces(int(bounds[0]), int(bounds[-1])) for bounds in groups]
    # A run may be larger than memory, so each chunk that it reaches into is first reduced alone.
    parts = dict(piece for each in pieces for piece in each[1:])

    def carry(index: Index) -> tuple[Any, ...]:
        part = parts.get(index[axis], slice(0))
        return functools.partial(_reduced_part, plan, part, None), key(x, index)

    chunks = resized(x.chunks, axis, (1,) * x.numblocks[axis])
    carries = assemble(chunks, plan.working, carry, [x], (plan, "carries", layout.bounds))

    def task(index: Index) -> tuple[Any, ...]:
        (first, part), *later = pieces[index[axis]]
        function = functools.partial(_reduced_block, plan, part, groups[index[axis]])
        carried = [key(carries, resized(index, axis, chunk)) for chunk, _ in later]
        return function, key(x, resized(index, axis, first)), key(value, ()), carried

    chunks = resized(x.chunks, axis, tuple(len(bounds) - 1 for bounds in groups))
    return assemble(chunks, value.dtype, task, [x, value, carries], plan)


def _reduced_part(
    plan: plans.Reduce, part: slice, counts: HostArray | None, x: HostArray
) -> HostArray:
    """Reduce the runs in `part` of a chunk, in the working dtype.

    A `counts` of None means a single run. Runs that reach past the part are cut.
    """
    entries = np.asarray(x)[on_axis(part, plan.axis)]
    size, working = entries.shape[plan.axis], np.dtype(plan.working)
    runs = Runs(np.array([size]) if counts is None else counts, size)
    with np.errstate(all="ignore"):
        return numpy.serial_steps().reduce(runs, entries, plan.axis, plan.reduction, working)


def _reduced_block(
    plan: plans.Reduce,
    part: slice,
    bounds: HostArray,
    x: HostArray,
    value: HostArray,
    carries: list[HostArray],
) -> HostArray:
    counts, value = np.diff(bounds), np.asarray(value)
    reduced, last = _reduced_part(plan, part, counts, x), on_axis(slice(-1, None), plan.axis)
    if carries:
        reduced = np.array(reduced)
        terms = np.concat([reduced[last], *carries], axis=plan.axis)
        reduced[last] = _reduced_part(plan, slice(None), None, terms)
    runs = Runs(counts, int(bounds[-1] - bounds[0]), counts_validated=True)
    with np.errstate(all="ignore"):
        steps = numpy.serial_steps()
        result = reducing.finish_reduction(steps, plan, runs, reduced, value.dtype, value)
    return np.asarray(result, value.dtype)


def unpack(plan: plans.Pack, x: da.Array, integers: HostArray, padding: da.Array | None) -> Any:
    layout, entry = _Layout(plan, integers, x.chunks[0]), x.chunks[1:]
    limit = blocks.longest_along(x, 0, x.itemsize)
    # A row that is too long for one block is split, and then each block has only that row.
    groups, widths = layout.groups(max(limit // plan.width, 1)), blocks.split(plan.width, limit)
    spans = blocks.spans(widths)
    if padding is not None:
        padding = blocks.chunked_like(padding[(None,) * (len(entry) - padding.ndim)], entry)

    def task(index: Index) -> tuple[Any, ...]:
        bounds, (skipped, reach) = groups[index[0]], spans[index[1]]
        start, stop = (int(min(n, bounds[-1])) for n in (bounds[0] + skipped, bounds[-2] + reach))
        chunks, parts = zip(*layout.pieces(start, stop), strict=True)
        block_plan = replace(plan, size=stop - start, width=reach - skipped, from_offsets=False)
        function = functools.partial(
            _unpacked_block, block_plan, parts, np.clip(bounds, start, stop)
        )
        return function, [key(x, (chunk, *index[2:])) for chunk in chunks], key(padding, index[2:])

    chunks = (tuple(len(bounds) - 1 for bounds in groups), widths, *entry)
    return assemble(chunks, x.dtype, task, [x, padding], (plan, layout.bounds))


def _unpacked_block(
    plan: plans.Pack,
    parts: tuple[slice, ...],
    bounds: HostArray,
    chunks: list[HostArray],
    padding: HostArray | None,
) -> HostArray:
    pieces = [np.asarray(chunk)[part] for chunk, part in zip(chunks, parts, strict=True)]
    x = np.concat(pieces, dtype=pieces[0].dtype) if pieces[1:] else pieces[0]
    job = Job(ragged.UNPACK, plan, (len(bounds) - 1, plan.width, *x.shape[1:]))
    return on_block(job, x.dtype, x, np.diff(bounds), padding)
