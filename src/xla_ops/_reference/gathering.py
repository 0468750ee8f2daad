"""Reduces runs of weighted or gathered rows, and has the portable forms that the steps build on."""

from xla_ops._core import plans
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A, Namespace
from xla_ops._reference.layout import holds_runs, run_lengths
from xla_ops._reference.reshaping import along, equals, padded
from xla_ops._reference.steps import Runs, Steps


def reduce_entries(
    steps: Steps[A], plan: plans.Reduce, runs: Runs[A], x: A, indices: A | None, weights: A | None
) -> tuple[Runs[A], A]:
    """The runs without the entries that are left out, and their reduction in the working dtype."""
    xp, axis, working = steps.xp, plan.axis, getattr(steps.xp, plan.working)
    weights = None if weights is None else steps.cast(weights, working)
    if indices is None:
        is_used = holds_runs(xp, runs, steps.total(runs))
        terms = weighted(xp, steps.cast(x, working), weights, is_used, axis)
        return runs, steps.reduce(runs, terms, axis, "sum")
    rows = x.shape[axis]
    indices = _without_padding(steps, indices, plan.padding_index, rows)
    if not exceeds(rows, 0):  # A gather needs an axis that is surely not empty.
        indices = xp.where(is_inside(steps, indices, rows), indices, -1)
        x = padded(xp, x, axis, rows + 1, None)
    has_strays = plan.is_unchecked or plan.padding_index is not None
    needs_lengths = has_strays and (plan.how != "sum" or plan.fills)
    kept = _without_strays(steps, runs, indices, rows) if needs_lengths else runs
    is_few = x.dtype != working and exceeds(rows, runs.size)  # Then the table is not cast whole.
    if plan.step != "sum":
        if needs_lengths:  # An entry that only held the identity could still tie for a gradient.
            is_used = used_entries(steps, runs, indices, rows)
            inside = Runs(xp.astype(is_used, runs.counts.dtype), runs.size)
            indices = steps.expand(inside, indices, indices.ndim - 1, None)
        taken = _taken(steps, x if is_few else steps.cast(x, working), indices, axis)
        return kept, steps.reduce(kept, steps.cast(taken, working), axis, plan.step)
    if is_few and exceeds(runs.size, 0):
        places = along(xp, steps.arange(x, runs.size), indices.ndim - 1, indices.ndim)
        x = _taken(steps, x, indices, axis)
        indices = xp.where(is_inside(steps, indices, rows), places, -1)
    return kept, steps.gather_sum(runs, steps.cast(x, working), indices, weights, axis)


def _without_padding(steps: Steps[A], indices: A, padding_index: int | None, rows: int) -> A:
    """The indices as int32 or int64, with those that are padding outside the table."""
    wide = signed(steps, indices, rows)
    if padding_index is None or padding_index < 0 or exceeds(padding_index + 1, rows):
        return wide
    return steps.xp.where(equals(wide, padding_index), -1, wide)


def signed(steps: Steps[A], integers: A, high: int) -> A:
    """As int32 or int64. Those that are negative or at least `high` remain so."""
    is_ready = integers.dtype in (steps.xp.int32, steps.xp.int64)
    return integers if is_ready else steps.clip(integers, -1, high)


def is_inside(steps: Steps[A], indices: A, rows: int) -> A:
    """Exact for every integer dtype, and for any `rows`."""
    clipped = steps.clip(indices, -1, rows)
    return (clipped >= 0) & (clipped < rows)


def _taken(steps: Steps[A], x: A, indices: A, axis: int) -> A:
    return steps.take(x, steps.clip(indices, 0, x.shape[axis] - 1), axis)


def _without_strays(steps: Steps[A], runs: Runs[A], indices: A, rows: int) -> Runs[A]:
    """The runs, once the entries whose index is outside the table have been removed."""
    xp = steps.xp
    ones = xp.astype(is_inside(steps, indices, rows), runs.counts.dtype)
    counts = steps.reduce(runs, ones, indices.ndim - 1, "sum")
    if not steps.fills_empty_runs:
        counts = xp.where(run_lengths(steps, runs) > 0, counts, 0)
    return Runs(counts, runs.size)


def weighted(xp: Namespace[A], rows: A, weights: A | None, is_used: A, axis: int) -> A:
    """Both factors are zeroed where they are not used, so that no NaN there reaches a gradient."""
    mask = along(xp, is_used, axis, rows.ndim)
    rows = xp.where(mask, rows, 0)
    if weights is None:
        return rows
    heads = weights.shape[is_used.ndim :]
    shape = (*mask.shape[: axis + 1], *heads, *mask.shape[axis + 1 + len(heads) :])
    return rows * xp.where(mask, xp.reshape(weights, shape), 0)


def used_entries(steps: Steps[A], runs: Runs[A], indices: A, rows: int) -> A:
    """False in the padding, and where an index is outside the table."""
    return holds_runs(steps.xp, runs, steps.total(runs)) & is_inside(steps, indices, rows)


def gather_sum(steps: Steps[A], runs: Runs[A], x: A, indices: A, weights: A | None, axis: int) -> A:
    is_used = used_entries(steps, runs, indices, x.shape[axis])
    terms = weighted(steps.xp, _taken(steps, x, indices, axis), weights, is_used, axis)
    return steps.reduce(runs, terms, axis, "sum")


def scatter_terms(
    steps: Steps[A], plan: plans.GatherStep, runs: Runs[A], sums: A, indices: A, weights: A | None
) -> tuple[A, A]:
    """What `scatter_sum` adds for each entry, and to which row. That is `plan.rows` for none."""
    xp, is_used = steps.xp, used_entries(steps, runs, indices, plan.rows)
    terms = weighted(xp, steps.expand(runs, sums, plan.axis, None), weights, is_used, plan.axis)
    return terms, xp.where(is_used, steps.clip(indices, 0, plan.rows), plan.rows)


def gather_dot(
    steps: Steps[A], plan: plans.GatherStep, runs: Runs[A], x: A, indices: A, sums: A
) -> A:
    xp, axis, is_used = steps.xp, plan.axis, used_entries(steps, runs, indices, plan.rows)
    rows, spread = _taken(steps, x, indices, axis), steps.expand(runs, sums, axis, None)
    first, second = (weighted(xp, each, None, is_used, axis) for each in (rows, spread))
    summed = (*range(indices.ndim - 1, axis), *range(axis + 1 + plan.head_axes, x.ndim))
    return xp.sum(first * second, axis=summed, dtype=x.dtype) if summed else first * second
