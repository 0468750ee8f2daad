"""The part of `segment_reduce` that reduces runs of weighted or gathered rows."""

from xla_ops._core import plans
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A
from xla_ops._reference.entries import is_inside, signed, taken, used_entries
from xla_ops._reference.gather_steps import GatherSumStep
from xla_ops._reference.layout import run_lengths
from xla_ops._reference.reshaping import along, equals, padded
from xla_ops._reference.steps import Runs, Steps


def reduce_entries(
    steps: Steps[A], plan: plans.Reduce, runs: Runs[A], x: A, indices: A | None, weights: A | None
) -> tuple[Runs[A], A]:
    """Return the runs of the entries that count, and their reduction in the working dtype."""
    xp, axis, working = steps.xp, plan.axis, getattr(steps.xp, plan.working)
    weights = None if weights is None else steps.cast(weights, working)
    if indices is None:
        assert weights is not None
        return runs, steps.weighted_sum(runs, x, weights, axis)
    rows = x.shape[axis]
    indices = _without_padding(steps, indices, plan.padding_index, rows)
    if not exceeds(rows, 0):  # A gather needs an axis that is surely not empty.
        indices = xp.where(is_inside(steps, indices, rows), indices, -1)
        x = padded(xp, x, axis, rows + 1, None)
    may_skip_entries = plan.is_unchecked or plan.padding_index is not None
    needs_lengths = may_skip_entries and (plan.how != "sum" or plan.fills)
    kept = _runs_of_valid_entries(steps, runs, indices, rows) if needs_lengths else runs
    # Widening or copying the gathered rows is cheaper than doing so to a table that has more rows.
    is_in_place = steps.gathers_in_place(x, working)
    gathers_first = not is_in_place and exceeds(rows, runs.size)
    if plan.is_extreme:
        # Skipped entries are removed. If they were set to the identity, they could still tie for
        # the extreme and take a share of its gradient.
        if needs_lengths:
            is_used = used_entries(steps, runs, indices, rows)
            inside = Runs(xp.astype(is_used, runs.counts.dtype), runs.size)
            indices = steps.expand(inside, indices, indices.ndim - 1, None)
        table = x if gathers_first or is_in_place else steps.cast(x, working)
        return kept, steps.reduce(kept, taken(steps, table, indices, axis), axis, plan.how, working)
    if gathers_first and exceeds(runs.size, 0):
        places = along(xp, steps.arange(x, runs.size), indices.ndim - 1, indices.ndim)
        x = taken(steps, x, indices, axis)
        indices = xp.where(is_inside(steps, indices, rows), places, -1)
    table = x if is_in_place else steps.cast(x, working)
    head_axes = 0 if weights is None else weights.ndim - indices.ndim
    step = GatherSumStep.over(runs, table, axis, head_axes, working)
    return kept, steps.apply(step, table, runs.counts, indices, weights)


def _without_padding(steps: Steps[A], indices: A, padding_index: int | None, rows: int) -> A:
    """Cast the indices to int32 or int64, and move `padding_index` outside the table."""
    wide = signed(steps, indices, rows)
    if padding_index is None or padding_index < 0 or exceeds(padding_index + 1, rows):
        return wide
    return steps.xp.where(equals(wide, padding_index), -1, wide)


def _runs_of_valid_entries(steps: Steps[A], runs: Runs[A], indices: A, rows: int) -> Runs[A]:
    """Count the runs again, without the entries whose index is outside the table."""
    xp = steps.xp
    ones = xp.astype(is_inside(steps, indices, rows), runs.counts.dtype)
    counts = steps.reduce(runs, ones, indices.ndim - 1, "sum")
    if not steps.fills_empty_runs:
        counts = xp.where(run_lengths(steps, runs) > 0, counts, 0)
    return Runs(counts, runs.size)
