"""The steps that scan each run: cumulative sums and products, and the recurrence behind both."""

import abc
import math
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

from xla_ops._core.dtypes import is_inexact
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of
from xla_ops._core.records import keyword_record
from xla_ops._core.shapes import exceeds, is_empty
from xla_ops._core.types import A, Namespace, Shape
from xla_ops._reference.extended import Extended, applied, extended, product
from xla_ops._reference.layout import entry_mask, ids_and_positions, run_lengths
from xla_ops._reference.reshaping import along, equals
from xla_ops._reference.run_steps import RunStep
from xla_ops._reference.steps import (
    LinearStep,
    NonlinearStep,
    PartlyLinearStep,
    Point,
    Steps,
    WideningStep,
)

# A symbolic length may have no upper bound, but no array in memory is this long.
_LONGEST_SYMBOL = 2**40
# For each entry, what a scan knows about a stretch of entries that ends there.
State: TypeAlias = tuple[A, ...]


@keyword_record
class ScanStep(RunStep, abc.ABC):
    """Give each entry a result from those before it in its run. The padding gives 0.

    An entry's `reach` is the number of entries of its run that come earlier in the scan.
    """

    exclusive: bool
    reverse: bool

    does_arithmetic = True
    # The state of a stretch with no entries.
    neutral: ClassVar[tuple[int, ...]]

    @abc.abstractmethod
    def state_of(self, steps: Steps[A], x: A, *gains: A) -> State[A]:
        """Return the state in which each entry covers only itself."""

    @abc.abstractmethod
    def joined(self, steps: Steps[A], earlier: State[A], later: State[A]) -> State[A]:
        """Return the state of two stretches that follow each other."""

    def results(self, steps: Steps[A], state: State[A]) -> A:
        return state[0]

    def start(self, steps: Steps[A], reach: A, x: A, counts: A, *_: A) -> State[A]:
        if self.exclusive:
            x = self.earlier(steps.xp, x, reach, fill=self.neutral[0])
        return self.state_of(steps, self.without_padding(steps, x, counts))

    def doubled(self, steps: Steps[A], reach: A, distance: A | int, state: State[A]) -> State[A]:
        """From a state in which each entry covers `distance` entries, make one for twice that."""
        pairs = zip(state, self.neutral, strict=False)
        earlier = tuple(self.earlier(steps.xp, each, reach, distance, fill) for each, fill in pairs)
        return self.joined(steps, earlier, state)

    @property
    def flags(self) -> Shape:
        return self.has_lead, self.exclusive, self.reverse

    def run_portably(self, steps: Steps[A], x: A, counts: A, *others: A) -> A:
        if is_empty(x.shape):  # There may be too many positions to number.
            # Using the other arrays gives them a gradient of zero instead of none.
            return math.prod(others, start=steps.xp.astype(x, self.result_dtype(x), copy=True))
        reach = self.reach(steps, x, counts)
        state = self.start(steps, reach, x, counts, *others)
        distance, longest = 1, steps.longest_run(self.runs(counts))
        # There is always one pass, so that every array gets a gradient.
        while distance == 1 or (distance < _LONGEST_SYMBOL and not exceeds(distance + 1, longest)):
            state = self.doubled(steps, reach, distance, state)
            distance *= 2
        return self.results(steps, state)

    def reach(self, steps: Steps[A], x: A, counts: A) -> A:
        """Return each entry's reach, with the rank of `x`. In the padding it is below 1."""
        xp, runs = steps.xp, self.runs(counts)
        reach = ids_and_positions(steps, runs, counts.dtype)[1]
        if self.reverse:
            lengths = xp.astype(run_lengths(steps, runs), counts.dtype)
            reach = steps.expand(runs, lengths, reach.ndim - 1, None) - 1 - reach
        return along(xp, reach, self.axis, x.ndim)

    def moved(self, xp: Namespace[A], x: A, distance: A | int) -> A:
        return xp.roll(x, -distance if self.reverse else distance, axis=self.axis)

    def earlier(self, xp: Namespace[A], x: A, reach: A, distance: A | int = 1, fill: int = 0) -> A:
        """Return the entry that lies `distance` earlier in the same run, or else `fill`."""
        return xp.where(reach >= distance, self.moved(xp, x, distance), fill)

    def without_padding(self, steps: Steps[A], x: A, counts: A) -> A:
        return steps.xp.where(entry_mask(steps, self.runs(counts), self.axis, x.ndim), x, 0)


@keyword_record
class CumsumStep(ScanStep, WideningStep, LinearStep):
    kernel, neutral = Kernel("cumsum", "cumsum_v3"), (0,)

    def transposed(self) -> Self:
        return replace(self, reverse=not self.reverse, dtype=None)

    def state_of(self, steps: Steps[A], x: A, *_: A) -> State[A]:
        return (steps.cast(x, self.result_dtype(x)),)

    def joined(self, _: Steps[A], earlier: State[A], later: State[A]) -> State[A]:
        return (later[0] + earlier[0],)


class RecurrenceStep(ScanStep, NonlinearStep, PartlyLinearStep):
    """Solve `y[i] = x[i] + factors[i] * y[i - 1]`, or with `exclusive` use `factors[i - 1]`.

    The factors are the last array, and have the rank of `x`. They may broadcast along all its
    lines, along `axis`, and along its last axes.
    """

    kernel, derives_from_x = Kernel("recurrence", "recurrence_v1"), False
    # A state is the sum, and then the product of the gains as an `Extended`.
    neutral = 0, 1, 0

    def transposed(self) -> Self:
        return replace(self, reverse=not self.reverse, exclusive=not self.exclusive)

    def fits_kernel(self, x: Any, counts: Any, *others: Any) -> bool:
        return dtype_of(x).kind == "f" and super().fits_kernel(x, counts)

    def run_natively(self, caller: Caller[A], x: A, counts: A, factors: A, *_: Any) -> A:
        rows = caller.data(factors, self.as_rows(factors.shape, counts))
        return self.call_kernel(caller, x, counts, caller.integers(counts), rows)

    def state_of(self, steps: Steps[A], x: A, *gains: A) -> State[A]:
        return x, *extended(steps, *gains)

    def joined(self, steps: Steps[A], earlier: State[A], later: State[A]) -> State[A]:
        gains = Extended(*later[1:])
        sums = later[0] + applied(steps, gains, earlier[0])
        return sums, *product(steps, Extended(*earlier[1:]), gains)

    def start(self, steps: Steps[A], reach: A, x: A, counts: A, *others: A) -> State[A]:
        gains = self.gains(steps.xp, others[0], reach)
        return self.state_of(steps, self.without_padding(steps, x, counts), gains)

    def doubled(self, steps: Steps[A], reach: A, distance: A | int, state: State[A]) -> State[A]:
        sums, *gains = super().doubled(steps, reach, distance, state)
        # An infinite gain would turn the neutral sum into NaN.
        return steps.xp.where(reach >= distance, sums, state[0]), *gains

    def gains(self, xp: Namespace[A], factors: A, reach: A) -> A:
        """Return what each entry multiplies the result before it by, or 0 if there is none."""
        return xp.where(reach >= 1, self.moved(xp, factors, 1) if self.exclusive else factors, 0)

    def tangent(self, steps: Steps[A], at: Point[A], of_x: A | None, of_second: A | None) -> A:
        if of_second is not None:
            xp, reach = steps.xp, self.reach(steps, at.result, *at.integers)
            terms = self.gains(xp, of_second, reach) * self.earlier(xp, at.result, reach)
            of_x = terms if of_x is None else of_x + terms
        assert of_x is not None
        return steps.apply(self, of_x, *at.integers, at.second)

    def gradient(self, steps: Steps[A], at: Point[A], gradient: A) -> A:
        return steps.apply(self.transposed(), gradient, *at.integers, at.second)

    def second_gradient(self, steps: Steps[A], at: Point[A], of_x: A) -> A:
        assert at.second is not None
        xp, reach = steps.xp, self.reach(steps, at.result, *at.integers)
        terms = xp.where(reach >= 1, of_x, 0) * self.earlier(xp, at.result, reach)
        terms = self.moved(xp, terms, -1) if self.exclusive else terms
        shared = tuple(axis for axis, length in enumerate(at.second.shape) if length == 1)
        return xp.sum(terms, axis=shared, keepdims=True) if shared else terms


class CumprodStep(ScanStep, NonlinearStep):
    """Its derivatives are recurrences with `x` as their factors. So they need no division."""

    kernel = Kernel("cumprod", "cumprod_v1")
    # A state is an `Extended`, or for integers only the product.
    neutral = 1, 0

    def fits_kernel(self, x: Any, counts: Any, *others: Any) -> bool:
        return dtype_of(x).kind != "c" and super().fits_kernel(x, counts)

    def state_of(self, steps: Steps[A], x: A, *_: A) -> State[A]:
        return extended(steps, x) if is_inexact(dtype_of(x)) else (x,)

    def joined(self, steps: Steps[A], earlier: State[A], later: State[A]) -> State[A]:
        if len(later) == 1:
            return (later[0] * earlier[0],)
        return product(steps, Extended(*earlier), Extended(*later))

    def results(self, steps: Steps[A], state: State[A]) -> A:
        return state[0] if len(state) == 1 else applied(steps, Extended(*state))

    def tangent(self, steps: Steps[A], at: Point[A], of_x: A | None, _: A | None) -> A:
        assert of_x is not None
        reach, before = self._products_before(steps, at)
        of_factors = self.earlier(steps.xp, of_x, reach) if self.exclusive else of_x
        terms = steps.apply(TimesStep(), of_factors, before)
        return steps.apply(self._recurrence(), terms, *at.integers, at.x)

    def gradient(self, steps: Steps[A], at: Point[A], gradient: A) -> A:
        xp, (reach, before) = steps.xp, self._products_before(steps, at)
        after = steps.apply(self._recurrence().transposed(), gradient, *at.integers, at.x)
        terms = times(xp, after, before)
        return self.moved(xp, xp.where(reach >= 1, terms, 0), -1) if self.exclusive else terms

    def _products_before(self, steps: Steps[A], at: Point[A]) -> tuple[A, A]:
        reach = self.reach(steps, at.result, *at.integers)
        return reach, self.earlier(steps.xp, at.result, reach, fill=1)

    def _recurrence(self) -> RecurrenceStep:
        return self.partner(RecurrenceStep, exclusive=self.exclusive, reverse=self.reverse)


class TimesStep(PartlyLinearStep):
    """Multiply two arrays like `times`. As a step, it is guarded in its transpose too."""

    def transposed(self) -> Self:
        return self

    def run_portably(self, steps: Steps[A], x: A, factors: A) -> A:
        return times(steps.xp, x, factors)


def times(xp: Namespace[A], first: A, second: A) -> A:
    """Multiply two partial products. One that has overflowed must still leave a 0 as it is."""
    return _unless_overflowed(xp, first, second) * _unless_overflowed(xp, second, first)


def _unless_overflowed(xp: Namespace[A], factor: A, other: A) -> A:
    return xp.where(xp.isinf(factor) & equals(other, 0), 0, factor)
