"""Binds the steps that say where runs lie, in the dtypes that JAX uses for their results.

Counts are int64, or int32 if that holds their number and the size.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax.binding import apply
from xla_ops._backends.jax.casts import clipped, unsigned
from xla_ops._core.dtypes import index_dtype
from xla_ops._reference.index_steps import (
    BoundsStep,
    CountsBetweenStep,
    IdsStep,
    PositionsStep,
    TotalStep,
)
from xla_ops._reference.steps import Runs


def runs_of(integers: Array, size: int, *, from_offsets: bool, may_decrease: bool) -> Runs[Array]:
    """Implement `Steps.runs`. Offsets that `may_decrease` are replaced by their running maximum."""
    dtype = index_dtype(integers.shape[-1], size)
    if integers.dtype not in (dtype, np.int64):
        integers = clipped(integers, 0, size, dtype)
    if not from_offsets:
        return Runs(integers, size)
    counts = apply(CountsBetweenStep(integers.dtype, size, may_decrease), integers)
    return Runs(counts, size, has_lead=True)


def ids(runs: Runs[Array], padding: Array) -> Array:
    step = IdsStep(padding.dtype, runs.size, runs.has_lead)
    return apply(step, runs.counts, jnp.broadcast_to(padding, runs.counts.shape[:-1]))


def positions(runs: Runs[Array]) -> Array:
    return apply(PositionsStep(index_dtype(runs.size), runs.size, runs.has_lead), runs.counts)


def total(runs: Runs[Array]) -> Array:
    """Implement `Steps.total`. The result is unsigned, so that it can hold `size + 1`."""
    step = TotalStep(unsigned(index_dtype(runs.size)), runs.size, has_lead=False)
    return apply(step, runs.counts)


def bounds(runs: Runs[Array]) -> Array:
    return apply(BoundsStep(index_dtype(runs.size), runs.size, runs.has_lead), runs.counts)
