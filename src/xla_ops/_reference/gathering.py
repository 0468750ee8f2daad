"""The part of `segment_reduce` that reduces runs of weighted or gathered rows."""

from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A
from xla_ops._reference.entries import is_inside, own_indices, signed, taken, used_entries
from xla_ops._reference.extreme_steps import GATHERED_EXTREMES, GatherArgExtremeStep
from xla_ops._reference.gather_steps import GatherSumStep
from xla_ops._reference.layout import run_lengths
from xla_ops._reference.reductions import reduce_runs
from xla_ops._reference.reshaping import equals, gatherable
from xla_ops._reference.steps import Runs, Steps


def reduce_entries(
    steps: Steps[A],
    plan: plans.Reduce,
    runs: Runs[A],
    x: A,
    indices: A | None,
    weights: A | None,
    places: A | None = None,
) -> tuple[Runs[A], A]:
    """Return the runs of the entries that count, and their reduction as `reduce_runs` gives it."""
    xp, axis, working = steps.xp, plan.axis, getattr(steps.xp, plan.working)
    weights = None if weights is None else steps.cast(weights, working)
    if indices is None:
        assert weights is not None
        return runs, steps.weighted_sum(runs, x, weights, axis)
    x, indices = table_and_indices(steps, plan, x, indices)
    rows, is_integer = x.shape[axis], dtype_kind(plan.working) == "integer"
    may_skip_entries = plan.is_unchecked or plan.padding_index is not None
    if plan.reduction != "sum" or (is_integer and weights is None):
        return _reduce_rows(steps, plan, runs, x, indices, places, may_skip_entries)
    needs_lengths = may_skip_entries and (plan.how != "sum" or plan.fills)
    kept = _runs_of_valid_entries(steps, runs, indices, rows) if needs_lengths else runs
    if not (is_integer or steps.gathers_in_place(x, working)):
        # Widening or copying the gathered rows is cheaper than doing so to a larger table.
        if exceeds(rows, runs.size) and exceeds(runs.size, 0):
            x = taken(steps, x, indices, axis)
            indices = xp.where(is_inside(steps, indices, rows), own_indices(steps, runs, x), -1)
        x = steps.cast(x, working)
    head_axes = 0 if weights is None else weights.ndim - indices.ndim
    step = GatherSumStep.over(runs, x, axis, working, head_axes=head_axes)
    return kept, steps.apply(step, x, runs.counts, indices, weights)


def table_and_indices(steps: Steps[A], plan: plans.Reduce, x: A, indices: A) -> tuple[A, A]:
    """Return a table that has a row, and signed indices that lie outside it if they are skipped."""
    xp, rows = steps.xp, x.shape[plan.axis]
    indices = _without_padding(steps, indices, plan.padding_index, rows)
    if not exceeds(rows, 0):  # No index may name the row that is added.
        indices = xp.where(is_inside(steps, indices, rows), indices, -1)
    return gatherable(xp, x, plan.axis), indices


def _reduce_rows(
    steps: Steps[A],
    plan: plans.Reduce,
    runs: Runs[A],
    x: A,
    indices: A,
    places: A | None,
    may_skip_entries: bool,
) -> tuple[Runs[A], A]:
    xp, axis, last = steps.xp, plan.axis, indices.ndim - 1
    rows, working = x.shape[axis], getattr(xp, plan.working)
    if plan.is_position:
        x, places = steps.constant(x), own_indices(steps, runs, x) if places is None else places
    # Skipped entries are removed. If they were set to the identity, they could still tie for an
    # extreme and take a share of its gradient.
    if may_skip_entries:
        is_used = used_entries(steps, runs, indices, rows)
        inside = Runs(xp.astype(is_used, runs.counts.dtype), runs.size)
        if plan.is_position and places is not None:
            places = steps.expand(inside, places, last, None)
        runs = _runs_of_valid_entries(steps, runs, indices, rows)
        indices = steps.expand(inside, indices, last, None)
    # Single values are gathered first. They take no more room than their indices.
    has_rows = x.ndim > indices.ndim and dtype_kind(plan.working) == "floating"
    if plan.reduction in ("max", "min") and has_rows:
        is_in_place = steps.gathers_in_place(x, working)
        if is_in_place or not exceeds(rows, runs.size):
            table = x if is_in_place else steps.cast(x, working)
            return runs, _extremes(steps, plan, runs, table, indices, places)
    return runs, reduce_runs(steps, plan, runs, taken(steps, x, indices, axis), places)


def _extremes(
    steps: Steps[A], plan: plans.Reduce, runs: Runs[A], table: A, indices: A, places: A | None
) -> A:
    if places is not None and plan.is_position:
        is_largest = plan.how == "argmax"
        search = GatherArgExtremeStep.over(
            runs, table, plan.axis, places.dtype, is_largest=is_largest
        )
        return steps.apply(search, table, runs.counts, indices, places)
    step = GATHERED_EXTREMES[plan.how].over(runs, table, plan.axis, getattr(steps.xp, plan.working))
    return steps.apply(step, table, runs.counts, indices)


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
