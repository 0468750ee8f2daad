"""Formulas that boil a large array of integers down to the few numbers that decide its check."""

from xla_ops._core import plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.types import A, Namespace
from xla_ops._reference.reshaping import equals
from xla_ops._reference.steps import Steps


def summarize_runs(steps: Steps[A], plan: plans.Summary, integers: A) -> A:
    """Return the lowest value or length, the longest run, and the range of the examples' ends."""
    xp = steps.xp
    if not plan.from_offsets:
        ends = xp.sum(integers, axis=-1, dtype=xp.int64)
        return _stacked(xp, xp.min(integers), xp.max(integers), xp.min(ends), xp.max(ends))
    # A difference can wrap only beside a negative offset, which is a fault anyway.
    lengths, ends = integers[..., 1:] - integers[..., :-1], integers[..., -1]
    lowest = xp.minimum(xp.min(integers), xp.min(lengths))
    return _stacked(xp, lowest, xp.max(lengths), xp.min(ends), xp.max(ends))


def summarize_indices(steps: Steps[A], plan: plans.Summary, indices: A) -> A:
    """Return the lowest and the highest index. Padding counts as 0."""
    xp = steps.xp
    if plan.padding_index is not None:
        indices = xp.where(equals(indices, plan.padding_index), 0, indices)
    return _stacked(xp, xp.min(indices), xp.max(indices))


def _stacked(xp: Namespace[A], *numbers: A) -> A:
    return xp.stack([xp.astype(number, xp.int64, copy=False) for number in numbers])


RUNS_SUMMARY, INDICES_SUMMARY = (
    Formula("summary", function, Linearity.LINEAR, like_x=False, has_native_steps=False)
    for function in (summarize_runs, summarize_indices)
)
