"""Runs kernels on Dask arrays, lazily: it plans the blocks, and the NumPy backend computes them."""

from collections.abc import Callable
from typing import Any

import dask.array as da

from xla_ops._backends.dask import blocks, blockwise, checks, grouping, growing, splicing
from xla_ops._core.kernel import Job, Kernel
from xla_ops._reference import (
    filling,
    moving,
    ragged,
    repeating,
    reshaping,
    scanning,
)


def run(job: Job, _: object, x: Any, *operands: Any) -> Any:
    """Known operands stay NumPy's, so that an override can plan its graph by their values."""
    arrays = checks.checked(job.kernel, job.check, x, *operands) if job.check else (x, *operands)
    # The graph may be pickled, so it gets a bare job: a `Call` can hold a function of JAX's.
    job, x = Job(job.kernel, job.plan, job.shape, results=job.results), blocks.lazy(arrays[0])
    arrays = job.kernel.with_value_cast(
        job.plan,
        (x, *arrays[1:]),
        lambda value, dtype, x: blocks.lazy(value).astype(dtype or x.dtype),
    )
    function: Callable[..., Any] = _OVERRIDES.get(job.kernel) or blockwise.on_whole_lines
    result = function(job, *arrays)
    # Dask's concatenation resets the byte order.
    return result.astype(x.dtype) if job.kernel.like_x else result


def _reshape(job: Job, x: da.Array) -> da.Array:
    return x.reshape(job.plan.shape) if x.size else blocks.empty(job.plan.shape, x.dtype)


def _empty(job: Job, x: da.Array, *awaited: da.Array) -> da.Array:
    return blocks.after(blocks.empty(job.plan.shape, x.dtype), *awaited)


# These need less in memory at once than what any other kernel gets.
_OVERRIDES: dict[Kernel, Callable[..., Any]] = {
    filling.FILL: blockwise.fill,
    filling.FILL_DIAGONAL: blockwise.fill_diagonal,
    filling.ADD_DIAGONAL: blockwise.fill_diagonal,
    ragged.REPEAT_INDICES: growing.repeat_indices,
    ragged.SEGMENTS: growing.segments,
    ragged.PACK: grouping.pack_or_unpack,
    ragged.UNPACK: grouping.pack_or_unpack,
    ragged.SEGMENT_EXTREME: grouping.segment_reduce,
    ragged.SEGMENT_INTEGER_SUM: grouping.segment_reduce,
    ragged.SEGMENT_SUM: grouping.segment_reduce,
    ragged.WEIGHTED_SUM: grouping.segment_reduce,
    scanning.SEGMENT_CUMSUM: grouping.along_runs,
    scanning.SEGMENT_INTEGER_CUMSUM: grouping.along_runs,
    scanning.SEGMENT_SOFTMAX: grouping.along_runs,
    ragged.COMPRESS: growing.repeat_ragged,
    moving.FLIP_HEAD: splicing.flip_head,
    moving.REORIENT: splicing.reorient,
    moving.ROLL: splicing.roll,
    moving.SHIFT: splicing.shift,
    repeating.REPEAT_GRID: growing.repeat_grid,
    ragged.REPEAT_RAGGED: growing.repeat_ragged,
    repeating.REPEAT_UNIFORM: growing.repeat_uniform,
    repeating.TILE: growing.tile,
    reshaping.COPY: lambda _, x, unused=None: x.copy(),
    reshaping.EMPTY: _empty,
    reshaping.RESHAPE: _reshape,
}
