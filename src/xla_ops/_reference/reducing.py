"""The formulas of `segment_reduce`."""

from dataclasses import replace

from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import is_empty
from xla_ops._core.types import A, DType
from xla_ops._reference.entries import is_inside, readable_as, signed, taken, weighted
from xla_ops._reference.gathering import reduce_entries, table_and_indices
from xla_ops._reference.grouping import grouped, permuted
from xla_ops._reference.layout import run_lengths
from xla_ops._reference.reductions import reduce_runs
from xla_ops._reference.reshaping import along, device_of
from xla_ops._reference.row_steps import SumByIdStep
from xla_ops._reference.steps import Runs, Steps


def segment_reduce(
    steps: Steps[A],
    plan: plans.Reduce,
    x: A,
    integers: A,
    value: A,
    indices: A | None = None,
    weights: A | None = None,
) -> A:
    runs: Runs[A] | None
    if plan.ids is not None:
        runs, reduced = _reduce_by_ids(steps, plan, plan.ids, x, integers, indices, weights)
    elif indices is None and weights is None:
        runs = steps.runs(plan, integers)
        reduced = reduce_runs(steps, plan, runs, x)
    else:
        runs, reduced = reduce_entries(steps, plan, steps.runs(plan, integers), x, indices, weights)
    return finish_reduction(steps, plan, runs, steps.sharded_like(x, reduced), x.dtype, value)


def _reduce_by_ids(
    steps: Steps[A],
    plan: plans.Reduce,
    form: plans.Ids,
    x: A,
    ids: A,
    indices: A | None,
    weights: A | None,
) -> tuple[Runs[A] | None, A]:
    """Return the runs that grouping would give, if a later step needs them, and the reduction."""
    last = ids.ndim - 1
    if indices is not None:
        x, indices = table_and_indices(steps, plan, x, indices)
    # A scatter would have to store gathered rows. For single values, that is cheaper than sorting.
    if plan.reduction == "sum" and (indices is None or x.ndim == ids.ndim):
        return _sum_by_ids(
            steps, plan, form, x, signed(steps, ids, form.segments), indices, weights
        )
    runs, order = grouped(steps, form, ids)
    if indices is None:
        return reduce_entries(steps, replace(plan, is_unchecked=False), runs, x, order, None, order)
    if weights is not None:
        weights = permuted(steps, steps.cast(weights, getattr(steps.xp, plan.working)), order, last)
    indices = permuted(steps, indices, order, last)
    return reduce_entries(steps, plan, runs, x, indices, weights, order)


def _sum_by_ids(
    steps: Steps[A],
    plan: plans.Reduce,
    form: plans.Ids,
    x: A,
    ids: A,
    indices: A | None,
    weights: A | None,
) -> tuple[Runs[A] | None, A]:
    xp, axis, working = steps.xp, plan.axis, getattr(steps.xp, plan.working)
    if indices is not None:
        ids = xp.where(is_inside(steps, indices, x.shape[axis]), ids, -1)
        x = taken(steps, x, indices, axis)
    if weights is not None:
        x, weights = steps.cast(x, working), steps.cast(weights, working)
        x = weighted(xp, x, weights, is_inside(steps, ids, form.segments), axis)
    terms, dtype = readable_as(steps, x, working)
    sums = steps.apply(SumByIdStep(axis, form.segments, dtype=dtype), terms, ids)
    if plan.how == "sum" and not plan.fills:
        return None, sums
    ones, dtype = readable_as(steps, xp.ones_like(ids, dtype=xp.bool), getattr(xp, form.dtype))
    counts = steps.apply(SumByIdStep(ids.ndim - 1, form.segments, dtype=dtype), ones, ids)
    return Runs(counts, plan.size), sums


def finish_reduction(
    steps: Steps[A], plan: plans.Reduce, runs: Runs[A] | None, reduced: A, dtype: DType, value: A
) -> A:
    """Divide a mean, fill the empty runs and narrow the result. `dtype` is that of `x`.

    `runs` is None for a sum that needs no filling.
    """
    is_filled = runs is None or steps.fills_empty_runs
    # A narrow dtype's lowest and highest values are not those of the working dtype.
    gives_lowest_or_highest = plan.is_extreme or plan.how == "logsumexp"
    has_identity = (
        plan.working == plan.dtype if gives_lowest_or_highest else plan.reduction == "sum"
    )
    fills = plan.fills or not (is_filled and has_identity)
    if plan.how != "mean" and not fills and reduced.dtype == dtype:
        return reduced if is_empty(reduced.shape) else steps.evenly_sharded(reduced, plan.axis)
    xp, axis = steps.xp, plan.axis
    if plan.is_position or (not plan.is_extreme and dtype_kind(plan.working) == "integer"):
        dtype = getattr(xp, plan.dtype)
    # An empty result's other axes may be of any length, so this computes nothing along them.
    if is_filled and is_empty(reduced.shape):
        reduced = steps.cast(reduced, dtype)
        # Using the value gives it a gradient of zero instead of none.
        return (
            steps.fill(xp.zeros((), dtype=xp.bool, device=device_of(xp, reduced)), value, reduced)
            if plan.fills
            else reduced
        )
    if runs is None:
        return steps.evenly_sharded(steps.cast(reduced, dtype), axis)
    if fills or plan.how == "mean":
        lengths = along(xp, run_lengths(steps, runs), axis, reduced.ndim)
    if plan.how == "mean":
        # Not `maximum`, for which JAX's `jet` has a rule that takes only floats.
        reduced = reduced / xp.astype(xp.where(lengths > 0, lengths, 1), reduced.dtype)
    reduced = steps.cast(reduced, dtype)
    return steps.evenly_sharded(steps.fill(lengths < 1, value, reduced) if fills else reduced, axis)


def _reducing(linearity: Linearity, *, like_x: bool = True) -> tuple[Formula, Formula]:
    """Return the formula for counts or offsets, and the one for ids."""
    of_runs = Formula(
        "segment_reduce",
        segment_reduce,
        linearity,
        like_x=like_x,
        value_at=2,
        runs_at=1,
        indices_at=3,
        does_arithmetic=True,
    )
    return of_runs, replace(of_runs, runs_at=None, indices_at=1)


SUMS = _reducing(Linearity.LINEAR)
EXTREMES = _reducing(Linearity.PIECEWISE)
# These give integers: the sums and products of bools and integers, and the positions of extremes.
TO_INTEGERS = _reducing(Linearity.LINEAR, like_x=False)
# These serve weighted sums, products and `logsumexp`.
CURVED = _reducing(Linearity.GENERAL)
ALL = (*SUMS, *EXTREMES, *TO_INTEGERS, *CURVED)
