"""The formulas that give each entry of a run a result: scans and the softmax."""

import functools
from dataclasses import replace

from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import is_empty
from xla_ops._core.types import A
from xla_ops._reference.entries import readable_as
from xla_ops._reference.grouping import grouped, inverse, permuted
from xla_ops._reference.scan_steps import CumprodStep, CumsumStep, RecurrenceStep, ScanStep
from xla_ops._reference.softmax_steps import SoftmaxStep
from xla_ops._reference.steps import Runs, Steps


def segment_scan(steps: Steps[A], plan: plans.Scan, x: A, integers: A) -> A:
    runs, working = steps.runs(plan, integers), getattr(steps.xp, plan.working)
    flags = {"exclusive": plan.exclusive, "reverse": plan.reverse}
    step: ScanStep
    if plan.how == "prod":
        terms, step = steps.cast(x, working), CumprodStep.over(runs, plan.axis, **flags)
    else:
        terms, dtype = readable_as(steps, x, working)
        step = CumsumStep.over(runs, plan.axis, dtype=dtype, **flags)
    scanned = steps.apply(step, terms, runs.counts)
    return scanned if dtype_kind(plan.working) == "integer" else steps.cast(scanned, x.dtype)


def decayed_sums(steps: Steps[A], plan: plans.Scan, x: A, integers: A, decay: A) -> A:
    """`decay` is 0-d, or `(*batch, size, *heads)`."""
    xp, working, batch = steps.xp, getattr(steps.xp, plan.working), integers.shape[:-1]
    entries = decay.shape[len(batch) :] if decay.ndim else (1,)
    shape = (*batch, *(1,) * (plan.axis - len(batch)), *entries)
    shape += (1,) * (x.ndim - len(shape))
    factors = (xp.reshape if decay.ndim else xp.broadcast_to)(steps.cast(decay, working), shape)
    runs = steps.runs(plan, integers)
    step = RecurrenceStep.over(runs, plan.axis, exclusive=False, reverse=plan.reverse)
    return steps.cast(steps.apply(step, steps.cast(x, working), runs.counts, factors), x.dtype)


def segment_softmax(steps: Steps[A], plan: plans.Softmax, x: A, integers: A) -> A:
    if is_empty(x.shape):
        return steps.xp.astype(x, x.dtype, copy=True)

    def softmax(runs: Runs[A], entries: A) -> A:
        wide = steps.cast(entries, getattr(steps.xp, plan.working))
        return steps.apply(SoftmaxStep.over(runs, plan.axis, log=plan.log), wide, runs.counts)

    if plan.ids is None:
        return steps.cast(softmax(steps.runs(plan, integers), x), x.dtype)
    runs, order = grouped(steps, plan.ids, integers)
    shares = softmax(runs, permuted(steps, x, order, plan.axis))
    return steps.cast(permuted(steps, shares, inverse(steps, order), plan.axis), x.dtype)


_along_runs = functools.partial(Formula, runs_at=1, does_arithmetic=True)
SEGMENT_CUMSUM = _along_runs("segment_cumsum", segment_scan, Linearity.LINEAR)
SEGMENT_CUMPROD = _along_runs("segment_cumprod", segment_scan, Linearity.GENERAL)
SEGMENT_INTEGER_CUMSUM = replace(SEGMENT_CUMSUM, like_x=False)
SEGMENT_INTEGER_CUMPROD = replace(SEGMENT_INTEGER_CUMSUM, op="segment_cumprod")
DECAYED_SUMS = _along_runs("segment_cumsum", decayed_sums, Linearity.GENERAL)
SEGMENT_SOFTMAX = _along_runs("segment_softmax", segment_softmax, Linearity.GENERAL)
SOFTMAX_BY_IDS = replace(SEGMENT_SOFTMAX, runs_at=None, indices_at=1)
