"""Helpers for the entries of runs that have indices or weights."""

from xla_ops._core.dtypes import is_widened_natively
from xla_ops._core.libraries import dtype_of
from xla_ops._core.types import A, DType, Namespace
from xla_ops._reference.layout import holds_runs
from xla_ops._reference.reshaping import along
from xla_ops._reference.steps import Runs, Steps


def signed(steps: Steps[A], integers: A, high: int) -> A:
    """Cast to int32 or int64. Values that are outside `0..high - 1` stay outside it."""
    is_ready = integers.dtype in (steps.xp.int32, steps.xp.int64)
    return integers if is_ready else steps.clip(integers, -1, high)


def readable_as(steps: Steps[A], x: A, dtype: DType) -> tuple[A, DType]:
    """Return `x` and the `dtype` field for a step that works in `dtype`.

    `x` is cast only if a kernel could not widen it as it reads.
    """
    if x.dtype != dtype and is_widened_natively(dtype_of(x)):
        return x, dtype
    return steps.cast(x, dtype), None


def is_inside(steps: Steps[A], indices: A, rows: int) -> A:
    """Test for `0..rows - 1`. This is exact for every integer dtype, however large `rows` is."""
    clipped = steps.clip(indices, -1, rows)
    return (clipped >= 0) & (clipped < rows)


def used_entries(steps: Steps[A], runs: Runs[A], indices: A, rows: int) -> A:
    """Return a mask that is false in the padding, and where an index is outside the table."""
    return holds_runs(steps.xp, runs, steps.total(runs)) & is_inside(steps, indices, rows)


def taken(steps: Steps[A], table: A, indices: A, axis: int) -> A:
    """Gather rows. An index outside the table gets the nearest row."""
    return steps.take(table, steps.clip(indices, 0, table.shape[axis] - 1), axis)


def sum_of_products(steps: Steps[A], runs: Runs[A], x: A, weights: A, axis: int) -> A:
    """Compute `Steps.weighted_sum` from other steps."""
    is_used = holds_runs(steps.xp, runs, steps.total(runs))
    terms = weighted(steps.xp, steps.cast(x, weights.dtype), weights, is_used, axis)
    return steps.reduce(runs, terms, axis, "sum")


def own_indices(steps: Steps[A], runs: Runs[A], x: A) -> A:
    """Return the `(*batch, size)` indices that gather each entry of `x` from its own position."""
    last, shape = runs.counts.ndim - 1, (*runs.counts.shape[:-1], runs.size)
    return steps.xp.broadcast_to(along(steps.xp, steps.arange(x, runs.size), last, last + 1), shape)


def weighted(xp: Namespace[A], rows: A, weights: A | None, is_used: A, axis: int) -> A:
    """Multiply rows by weights. Both are zeroed where unused, so no NaN reaches a gradient."""
    mask = along(xp, is_used, axis, rows.ndim)
    rows = xp.where(mask, rows, 0)
    if weights is None:
        return rows
    heads = weights.shape[is_used.ndim :]
    shape = (*mask.shape[: axis + 1], *heads, *mask.shape[axis + 1 + len(heads) :])
    return rows * xp.where(mask, xp.reshape(weights, shape), 0)
