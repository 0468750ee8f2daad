"""The formulas that give each entry of a run a result: cumulative sums and the softmax."""

import functools
import math
from dataclasses import replace
from typing import Self

from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.kernels import Kernel
from xla_ops._core.records import keyword_record
from xla_ops._core.shapes import exceeds, is_empty
from xla_ops._core.types import A, Namespace, Shape
from xla_ops._reference.layout import holds_runs, ids_and_positions, run_lengths
from xla_ops._reference.reshaping import along, device_of
from xla_ops._reference.run_steps import RunStep
from xla_ops._reference.steps import LinearStep, Steps

# A symbolic length may have no upper bound, but no array in memory is this long.
_LONGEST_SYMBOL = 2**40


def segment_cumsum(steps: Steps[A], plan: plans.Scan, x: A, integers: A) -> A:
    wide = steps.cast(x, getattr(steps.xp, plan.working))
    runs = steps.runs(plan, integers)
    step = CumsumStep.over(runs, plan.axis, exclusive=plan.exclusive, reverse=plan.reverse)
    sums = steps.apply(step, wide, runs.counts)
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
    # The subtraction below avoids -inf minus -inf here, since JAX's checks would see the NaN.
    is_void = tops <= lowest
    # A compiler may compute `x` again here, and fuse its last product into the subtraction. A large
    # maximum minus itself would then be far from 0. The comparison forces `x` to be rounded first.
    powers = xp.exp(xp.where(is_void | (wide > tops), tops, wide) - xp.where(is_void, 0, tops))
    sums = steps.cast(steps.reduce(runs, powers, axis, "sum"), wide.dtype)
    # Dividing once for each run spares several passes over the entries in the gradient.
    scales = steps.expand(runs, 1 / xp.where(sums <= 0, 1, sums), axis, None)
    return steps.cast(powers * scales, x.dtype)


@keyword_record
class CumsumStep(RunStep, LinearStep):
    """Sum cumulatively within each run. The padding gives 0."""

    exclusive: bool
    reverse: bool

    kernel, does_arithmetic = Kernel("cumsum", "cumsum_v2"), True

    @property
    def flags(self) -> Shape:
        return self.has_lead, self.exclusive, self.reverse

    def transposed(self) -> Self:
        return replace(self, reverse=not self.reverse)

    def run_portably(self, steps: Steps[A], x: A, counts: A) -> A:
        """Scan in passes. In each, an entry adds the sum from twice as far back as before."""
        if is_empty(x.shape):  # There may be too many positions to number.
            return steps.xp.astype(x, x.dtype, copy=True)
        sums, reach = self.terms(steps, x, counts)
        distance, longest = 1, steps.longest_run(self.runs(counts))
        while distance < _LONGEST_SYMBOL and not exceeds(distance + 1, longest):
            sums = sums + self.earlier(steps.xp, sums, reach, distance)
            distance *= 2
        return sums

    def terms(self, steps: Steps[A], x: A, counts: A) -> tuple[A, A]:
        """Return the terms to sum, and for each entry how many entries of its run come earlier."""
        xp, axis, runs = steps.xp, self.axis, self.runs(counts)
        reach = ids_and_positions(steps, runs, counts.dtype)[1]
        if self.reverse:
            lengths = xp.astype(run_lengths(steps, runs), counts.dtype)
            reach = steps.expand(runs, lengths, reach.ndim - 1, None) - 1 - reach
        reach = along(xp, reach, axis, x.ndim)
        if self.exclusive:
            return self.earlier(xp, x, reach, 1), reach
        is_used = holds_runs(xp, runs, steps.total(runs))
        return xp.where(along(xp, is_used, axis, x.ndim), x, 0), reach

    def earlier(self, xp: Namespace[A], x: A, reach: A, distance: A | int) -> A:
        """Return the entry that lies `distance` earlier in the same run, or 0 if there is none."""
        moved = xp.roll(x, -distance if self.reverse else distance, axis=self.axis)
        return xp.where(reach >= distance, moved, 0)


_along_runs = functools.partial(Formula, runs_at=1, does_arithmetic=True)
SEGMENT_CUMSUM = _along_runs("segment_cumsum", segment_cumsum, Linearity.LINEAR)
SEGMENT_INTEGER_CUMSUM = replace(SEGMENT_CUMSUM, like_x=False)
SEGMENT_SOFTMAX = _along_runs("segment_softmax", segment_softmax, Linearity.GENERAL)
