"""Helpers that use the steps to find where runs lie."""

from xla_ops._core.shapes import is_empty
from xla_ops._core.types import A, Namespace
from xla_ops._reference.reshaping import along, arange_beside, device_of
from xla_ops._reference.steps import Runs, Steps


def run_lengths(steps: Steps[A], runs: Runs[A]) -> A:
    """Return each run's length, after the runs have been cut at `runs.size`."""
    bounds = steps.bounds(runs)
    return bounds[..., 1:] - bounds[..., :-1]


def ids_and_positions(steps: Steps[A], runs: Runs[A], dtype: object) -> tuple[A, A]:
    xp, counts = steps.xp, runs.counts
    ids = steps.ids(runs, xp.full((), runs.length, dtype=dtype, device=device_of(xp, counts)))
    return ids, xp.astype(steps.positions(runs, ids), dtype, copy=False)


def places_beside(xp: Namespace[A], vectors: A, size: int) -> A:
    """Return `0..size - 1` in the dtype and rank of `vectors`, which are `(*batch, n)`."""
    if is_empty(vectors.shape[:-1]):  # With no examples, `size` may be too large to count up to.
        return xp.broadcast_to(vectors[..., :1], (*vectors.shape[:-1], size))
    return along(
        xp, arange_beside(xp, vectors, size, vectors.dtype), vectors.ndim - 1, vectors.ndim
    )


def all_valid(xp: Namespace[A], vectors: A) -> A:
    """Return the `ok` field for `(*batch, n)` integers that have passed their check."""
    return xp.ones(vectors.shape[:-1], dtype=xp.bool, device=device_of(xp, vectors))


def entry_mask(steps: Steps[A], runs: Runs[A], axis: int, ndim: int) -> A:
    """Return `holds_runs` for an array of `ndim` axes, in which the runs lie along `axis`."""
    return along(steps.xp, holds_runs(steps.xp, runs, steps.total(runs)), axis, ndim)


def holds_runs(xp: Namespace[A], runs: Runs[A], total: A) -> A:
    """Return a mask of the positions that is false in the padding. `total` is `Steps.total`."""
    places = places_beside(xp, total, runs.size)
    if not runs.has_lead:
        return places < total
    return (places < total) & (places >= xp.astype(runs.counts[..., :1], total.dtype))
