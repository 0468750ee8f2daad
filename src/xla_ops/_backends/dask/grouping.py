"""Dask's kernels for `pack`, `unpack` and `segment_reduce` on whole lines of runs."""

import functools
from typing import Any

import dask.array as da

from xla_ops._backends.dask import blocks, streaming
from xla_ops._backends.dask.blocks import Index, assemble, key
from xla_ops._backends.dask.blockwise import on_block
from xla_ops._core.kernel import Job
from xla_ops._core.shapes import resized
from xla_ops._reference import ragged


def pack_or_unpack(job: Job, x: da.Array, integers: Any, padding: da.Array | None) -> da.Array:
    if job.kernel is ragged.UNPACK and streaming.can_stream(x, integers):
        return streaming.unpack(job.plan, x, integers, padding)
    plan, integers = job.plan, blocks.chunked_like(integers, ())
    runs = integers.shape[0] - plan.from_offsets
    front = (plan.size,) if job.kernel is ragged.PACK else (runs, plan.width)
    own = 3 - len(front)
    lines = blocks.whole_along(x, range(own))
    entry = lines.chunks[own:]
    if padding is not None:
        padding = blocks.chunked_like(padding[(None,) * (len(entry) - padding.ndim)], entry)
    function = functools.partial(on_block, job, x.dtype)

    def task(index: Index) -> tuple[Any, ...]:
        place = index[len(front) :]
        return function, key(lines, (0,) * own + place), key(integers, ()), key(padding, place)

    chunks = (*((length,) for length in front), *entry)
    result = assemble(chunks, x.dtype, task, [lines, integers, padding], (job.kernel.op, plan))
    return result.rechunk(dict.fromkeys(range(len(front)), "auto"))


def segment_reduce(job: Job, x: da.Array, integers: Any, value: da.Array) -> da.Array:
    plan = job.plan
    if streaming.can_stream(x, integers) and all(job.shape or ()):
        return streaming.segment_reduce(plan, x, integers, value)
    lines = blocks.whole_along(x, [plan.axis])
    integers = blocks.chunked_like(integers, lines.chunks[: integers.ndim - 1])
    if not integers.size:
        lines = lines.rechunk(-1)
    function = functools.partial(on_block, job, value.dtype)
    return assemble(
        resized(lines.chunks, plan.axis, (integers.shape[-1] - plan.from_offsets,)),
        value.dtype,
        lambda index: (function, key(lines, index), key(integers, index), key(value, ())),
        [lines, integers, value],
        plan,
    )
