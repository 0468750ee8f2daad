"""Runs formulas lazily on Dask arrays. This plans the blocks, and NumPy's backend computes them."""

import functools
from collections.abc import Callable
from typing import Any

import dask.array as da

from xla_ops._backends.dask import blocks, blockwise, checks, moves, repeats, runs
from xla_ops._core import plans
from xla_ops._core.formula import Formula, Job
from xla_ops._reference import (
    filling,
    flipping,
    ragged,
    reducing,
    repeating,
    reshaping,
    rolling,
    shifting,
)


def run(job: Job, _: object, x: Any, *operands: Any) -> Any:
    """Build the job's graph. Known operands stay in NumPy, so that overrides can plan by them."""
    arrays = checks.checked(job.formula, job.check, x, *operands) if job.check else (x, *operands)
    given = x if isinstance(x, da.Array) else None  # A check may join its blocks.
    # The graph may be pickled, so it gets a bare `Job`: a `Call` can hold a jitted function.
    job, x = Job(job.formula, job.plan, job.shape, results=job.results), blocks.lazy(arrays[0])
    arrays = job.formula.with_value_cast(
        job.plan,
        (x, *arrays[1:]),
        lambda value, dtype, x: blocks.lazy(value).astype(dtype or x.dtype),
    )
    function: Callable[..., Any] = _OVERRIDES.get(job.formula) or _by_plan
    result = function(job, *arrays)
    bounded = functools.partial(blocks.within_budget, x=x if given is None else given)
    if isinstance(result, tuple):
        return tuple(map(bounded, result))
    # Dask's concatenation resets the byte order.
    return bounded(result.astype(x.dtype) if job.formula.like_x else result)


def _by_plan(job: Job, *arrays: Any) -> Any:
    """Run a formula on the smallest blocks that its plan allows."""
    if isinstance(job.plan, plans.AlongRuns) and not job.results:
        return runs.along_runs(job, *arrays)
    return blockwise.on_whole_lines(job, *arrays)


def _reshape(job: Job, x: da.Array) -> da.Array:
    return x.reshape(job.plan.shape) if x.size else blocks.empty(job.plan.shape, x.dtype)


def _empty(job: Job, x: da.Array, *awaited: da.Array) -> da.Array:
    return blocks.after(blocks.empty(job.plan.shape, x.dtype), *awaited)


# These overrides hold less in memory at once than the default, `_by_plan`.
_OVERRIDES: dict[Formula, Callable[..., Any]] = {
    filling.FILL: blockwise.fill,
    filling.FILL_DIAGONAL: blockwise.fill_diagonal,
    filling.ADD_DIAGONAL: blockwise.fill_diagonal,
    ragged.REPEAT_INDICES: repeats.repeat_indices,
    ragged.SEGMENTS: repeats.segments,
    ragged.PACK: runs.pack_or_unpack,
    ragged.UNPACK: runs.pack_or_unpack,
    **dict.fromkeys(reducing.ALL, runs.segment_reduce),
    ragged.COMPRESS: repeats.repeat_ragged,
    flipping.FLIP_HEAD: moves.flip_head,
    flipping.REORIENT: moves.reorient,
    rolling.ROLL: moves.roll,
    shifting.SHIFT: moves.shift,
    repeating.REPEAT_GRID: repeats.repeat_grid,
    ragged.REPEAT_RAGGED: repeats.repeat_ragged,
    repeating.REPEAT_UNIFORM: repeats.repeat_uniform,
    repeating.TILE: repeats.tile,
    reshaping.COPY: lambda _, x, unused=None: x.copy(),
    reshaping.EMPTY: _empty,
    reshaping.RESHAPE: _reshape,
}
