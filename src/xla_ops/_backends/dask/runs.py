"""Dask's overrides that pack, unpack, reduce or scan whole lines of runs."""

import functools
from typing import Any

import dask.array as da
import numpy as np

from xla_ops._backends.dask import blocks, streaming
from xla_ops._backends.dask.blocks import Index, assemble, key
from xla_ops._backends.dask.blockwise import on_block
from xla_ops._core.formula import Job
from xla_ops._core.shapes import resized
from xla_ops._reference import ragged


def pack_or_unpack(job: Job, x: da.Array, integers: Any, padding: da.Array | None) -> da.Array:
    if job.formula is ragged.UNPACK and streaming.can_stream(x, integers):
        return streaming.unpack(job.plan, x, integers, padding)
    plan, integers = job.plan, blocks.chunked_like(integers, ())
    runs = integers.shape[0] - plan.from_offsets
    front = (plan.size,) if job.formula is ragged.PACK else (runs, plan.width)
    run_axes = 3 - len(front)
    lines = blocks.whole_along(x, range(run_axes))
    entry = lines.chunks[run_axes:]
    if padding is not None:
        padding = blocks.chunked_like(padding[(None,) * (len(entry) - padding.ndim)], entry)
    function = functools.partial(on_block, job, x.dtype)

    def task(index: Index) -> tuple[Any, ...]:
        place = index[len(front) :]
        return function, key(lines, (0,) * run_axes + place), key(integers, ()), key(padding, place)

    chunks = (*((length,) for length in front), *entry)
    result = assemble(chunks, x.dtype, task, [lines, integers, padding], (job.formula.op, plan))
    return result.rechunk(dict.fromkeys(range(len(front)), "auto"))


def segment_reduce(
    job: Job, x: da.Array, integers: Any, value: da.Array, *entries: Any
) -> da.Array:
    plan = job.plan
    has_partial_results = plan.how in ("sum", "mean", "max", "min") and plan.ids is None
    if (
        has_partial_results
        and not entries
        and streaming.can_stream(x, integers)
        and all(job.shape or ())
    ):
        return streaming.segment_reduce(plan, x, integers, value)
    return along_runs(job, x, integers, value, *entries)


def along_runs(job: Job, x: da.Array, integers: Any, *others: Any) -> da.Array:
    """Run the job on whole lines. `others` may be a fill value, indices and weights."""
    plan, batch_ndim, shape = job.plan, integers.ndim - 1, job.shape or x.shape
    lines = blocks.whole_along(x, [plan.axis])
    if not all(each.size for each in (x, integers, *others) if each is not None):
        # An empty array has one block, whatever its batch.
        lines = lines.rechunk(-1)
    # Each operand shares the batch axes, is whole along the next, and may then have heads.
    shared = [*range(batch_ndim), plan.axis, *range(plan.axis + 1, x.ndim)]
    batch, row = lines.chunks[:batch_ndim], lines.chunks[plan.axis + 1 :]

    def chunked(operand: Any) -> da.Array:
        return blocks.chunked_like(operand, (*batch, operand.shape[batch_ndim:][:1], *row))

    operands = [None if each is None else chunked(each) for each in (integers, *others)]
    dtype = x.dtype if job.formula.like_x else np.dtype(plan.dtype)
    function = functools.partial(on_block, job, dtype)

    def task(index: Index) -> tuple[Any, ...]:
        place = tuple(index[axis] for axis in shared)
        return function, key(lines, index), *(key(each, place) for each in operands)

    chunks = resized(lines.chunks, plan.axis, (shape[plan.axis],))
    identity = job.formula.op, plan, [each is None for each in operands]
    result = assemble(chunks, dtype, task, [lines, *operands], identity)
    return result.rechunk(x.chunks) if result.shape == x.shape else result
