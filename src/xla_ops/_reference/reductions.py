"""Each reduction that `segment_reduce` offers, for entries that lie side by side in runs."""

from xla_ops._core import plans
from xla_ops._core.types import A
from xla_ops._reference.entries import own_indices, taken
from xla_ops._reference.extreme_steps import first_extremes
from xla_ops._reference.reshaping import gatherable
from xla_ops._reference.scan_steps import CumprodStep
from xla_ops._reference.softmax_steps import LogsumexpStep
from xla_ops._reference.steps import Runs, Steps


def reduce_runs(
    steps: Steps[A], plan: plans.Reduce, runs: Runs[A], x: A, places: A | None = None
) -> A:
    """Reduce in the working dtype. What an empty run gives is left to `finish_reduction`.

    `places` are the entries' original positions, if they have moved. They ascend within each run.
    """
    axis, working = plan.axis, getattr(steps.xp, plan.working)
    if plan.is_position:
        wide = steps.cast(steps.constant(x), working)
        places = own_indices(steps, runs, x) if places is None else places
        return first_extremes(steps, runs, wide, axis, plan.reduction, places)
    if plan.how == "prod":
        return _products(steps, runs, steps.cast(x, working), axis)
    if plan.how == "logsumexp":
        return steps.apply(LogsumexpStep.over(runs, axis), steps.cast(x, working), runs.counts)
    return steps.reduce(runs, x, axis, plan.reduction, working)


def _products(steps: Steps[A], runs: Runs[A], x: A, axis: int) -> A:
    """Take each run's last cumulative product."""
    step = CumprodStep.over(runs, axis, exclusive=False, reverse=False)
    products = gatherable(steps.xp, steps.apply(step, x, runs.counts), axis)
    return taken(steps, products, steps.bounds(runs)[..., 1:] - 1, axis)
