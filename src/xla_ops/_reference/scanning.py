"""The formulas that give each entry of a run a result: cumulative sums and the softmax."""

import math
from dataclasses import replace

from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import is_empty
from xla_ops._core.types import A, Namespace
from xla_ops._reference.layout import holds_runs, ids_and_positions, run_lengths
from xla_ops._reference.reshaping import along, device_of
from xla_ops._reference.steps import Runs, Steps


def segment_cumsum(steps: Steps[A], plan: plans.Scan, x: A, integers: A) -> A:
    wide = steps.cast(x, getattr(steps.xp, plan.working))
    runs = steps.runs(plan, integers)
    step = replace(runs.step("cumsum", plan.axis), exclusive=plan.exclusive, reverse=plan.reverse)
    sums = steps.cumsum(runs, wide, step)
    return steps.cast(sums, wide.dtype if dtype_kind(plan.working) == "integer" else x.dtype)


def segment_softmax(steps: Steps[A], plan: plans.AlongRuns, x: A, integers: A) -> A:
    if is_empty(x.shape):
        return steps.xp.astype(x, x.dtype, copy=True)
    xp, axis, runs = steps.xp, plan.axis, steps.runs(plan, integers)
    wide = steps.cast(x, getattr(xp, plan.working))
    top = steps.cast(steps.reduce(runs, steps.constant(wide), axis, "max"), wide.dtype)
    # The padding is marked like a run that is all -inf, since both give 0. A mask would have to be
    # broadcast along rows, which keeps XLA from using vectors.
    lowest = xp.full((), -math.inf, dtype=wide.dtype, device=device_of(xp, x))
    tops = steps.expand(runs, top, axis, lowest)
    is_void = tops <= lowest  # Neither side is used there, since JAX's checks would see a NaN.
    # A compiler may compute `x` again here, and fuse its last product into the subtraction. That
    # would leave a large maximum far from itself, so the comparison makes it round first.
    powers = xp.exp(xp.where(is_void | (wide > tops), tops, wide) - xp.where(is_void, 0, tops))
    sums = steps.cast(steps.reduce(runs, powers, axis, "sum"), wide.dtype)
    # Dividing once for each run spares several passes over the entries in the gradient.
    scales = steps.expand(runs, 1 / xp.where(sums <= 0, 1, sums), axis, None)
    return steps.cast(powers * scales, x.dtype)


# A portable scan takes passes, in each of which an entry adds the sum that lies twice as far back.


def scan_terms(steps: Steps[A], runs: Runs[A], x: A, step: plans.RunStep) -> tuple[A, A]:
    """What the passes start from, and how far back each entry's run reaches."""
    xp, axis, dtype = steps.xp, step.axis, runs.counts.dtype
    reach = ids_and_positions(steps, runs, dtype)[1]
    if step.reverse:
        lengths = xp.astype(run_lengths(steps, runs), dtype)
        reach = steps.expand(runs, lengths, reach.ndim - 1, None) - 1 - reach
    reach = along(xp, reach, axis, x.ndim)
    if step.exclusive:
        return earlier(xp, step, x, reach, 1), reach
    is_used = holds_runs(xp, runs, steps.total(runs))
    return xp.where(along(xp, is_used, axis, x.ndim), x, 0), reach


def earlier(xp: Namespace[A], step: plans.RunStep, x: A, reach: A, distance: A | int) -> A:
    """The entry `distance` back in the same run, or 0."""
    moved = xp.roll(x, -distance if step.reverse else distance, axis=step.axis)
    return xp.where(reach >= distance, moved, 0)


_CUMSUM = "segment_cumsum"
SEGMENT_CUMSUM = Formula(_CUMSUM, segment_cumsum, Linearity.LINEAR, runs_at=1)
SEGMENT_INTEGER_CUMSUM = Formula(_CUMSUM, segment_cumsum, Linearity.LINEAR, like_x=False, runs_at=1)
SEGMENT_SOFTMAX = Formula("segment_softmax", segment_softmax, Linearity.GENERAL, runs_at=1)
