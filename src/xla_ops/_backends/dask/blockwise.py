"""Runs a formula on each block of a Dask array."""

import functools
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from xla_ops._backends import numpy
from xla_ops._backends.dask import blocks
from xla_ops._backends.dask.blocks import Index, assemble, key
from xla_ops._core import plans
from xla_ops._core.formula import Job
from xla_ops._core.shapes import other_axes
from xla_ops._core.types import DType, HostArray, Shape
from xla_ops._reference import filling


def on_whole_lines(job: Job, x: da.Array, *operands: Any) -> Any:
    """Run any formula, on blocks that are whole along the axes of an `Along` plan.

    With any other plan, or with several results, the formula runs once on the whole arrays.
    """
    if job.results:
        results = dask.delayed(numpy.run_serially, pure=True)(job, x, *map(blocks.lazy, operands))
        return tuple(
            da.from_delayed(results[place], *each) for place, each in enumerate(job.results)
        )
    # Counts do not lie along the first axes of `x`, so they must not be cut like those.
    if not isinstance(job.plan, plans.Along) or job.formula.runs_at is not None:
        return _on_whole_arrays(job, x, *operands)
    result = on_blocks(job, blocks.whole_along(x, job.plan.axes), *operands)
    return result.rechunk(x.chunks) if result.shape == x.shape else result


def on_blocks(job: Job, x: da.Array, *operands: Any) -> da.Array:
    """Run the job on each block of `x`.

    Each operand's axes match the first axes of `x`, or broadcast along them. An axis whose length
    the job changes must have one chunk.
    """
    operands = tuple(blocks.chunked_like(operand, x.chunks) for operand in operands)
    lengths = zip(x.chunks, job.shape or x.shape, strict=True)
    chunks = tuple(parts if len(parts) > 1 else (length,) for parts, length in lengths)
    return _assembled(job, chunks, x, *operands)


def _on_whole_arrays(job: Job, x: da.Array, *operands: Any) -> da.Array:
    wholes = (blocks.chunked_like(array, ()) for array in (x, *operands))
    shape = x.shape if job.shape is None else job.shape
    return _assembled(job, tuple((length,) for length in shape), *wholes)


def _assembled(job: Job, chunks: blocks.Chunks, *arrays: da.Array) -> da.Array:
    dtype = arrays[0].dtype if job.formula.like_x else job.plan.dtype
    function = functools.partial(on_block, job, dtype)
    return assemble(
        chunks,
        dtype,
        lambda index: (function, *(key(array, index) for array in arrays)),
        arrays,
        (job.formula.op, job.plan, [array is None for array in arrays]),
    )


def on_block(job: Job, dtype: DType, *arrays: Any) -> HostArray:
    arrays = tuple(None if array is None else np.asarray(array) for array in arrays)
    result = numpy.run_serially(job, *arrays)
    assert not isinstance(result, tuple), "a formula with several results needs `Job.results`"
    return np.asarray(result, dtype)


def fill(job: Job, x: da.Array, value: da.Array | None, mask: da.Array | None) -> da.Array:
    if mask is None and (value is None or not value.ndim):
        return blocks.full(x.chunks, x.dtype, value)
    mask = None if mask is None else mask[(None,) * (x.ndim - mask.ndim)]
    return on_blocks(job, x, value, mask)


def fill_diagonal(job: Job, x: da.Array, value: da.Array) -> da.Array:
    plan = job.plan
    others = other_axes(plan.axes, x.ndim)
    value = value[(None,) * (len(others) + 1 - value.ndim)]
    value = blocks.chunked_like(value, tuple(x.chunks[axis] for axis in others))
    spans = [blocks.spans(lengths) for lengths in x.chunks]

    def task(index: Index) -> tuple[Any, ...]:
        block_spans = [spans[axis][index[axis]] for axis in plan.axes]
        function = functools.partial(_fill_diagonal_block, plan, x.shape, block_spans)
        return function, key(x, index), key(value, (*(index[axis] for axis in others), 0))

    return assemble(x.chunks, x.dtype, task, [x, value], plan)


def _fill_diagonal_block(
    plan: plans.Diagonal,
    shape: Shape,
    spans: Sequence[tuple[int, int]],
    block: HostArray,
    value: HostArray,
) -> HostArray:
    places: list[HostArray] = [np.arange(*span) for span in spans]
    with np.errstate(all="ignore"):  # Sums off the diagonal are not used.
        return np.asarray(filling.with_diagonal(np, plan, shape, places, block, value), block.dtype)
