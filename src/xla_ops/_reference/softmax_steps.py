"""The steps for the softmax of each run of floats, its logarithm, and `logsumexp`."""

import math
from dataclasses import replace
from typing import Any, Self

from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.records import keyword_record
from xla_ops._core.shapes import resized
from xla_ops._core.types import A, Namespace, Shape
from xla_ops._reference.layout import entry_mask
from xla_ops._reference.reshaping import device_of, equals
from xla_ops._reference.run_steps import RunStep
from xla_ops._reference.steps import NonlinearStep, PartlyLinearStep, Point, Runs, Steps


@keyword_record
class SoftmaxStep(RunStep, NonlinearStep):
    """The padding, and a run that is all -inf, give 0, or with `log` -inf."""

    log: bool = False

    kernel, does_arithmetic, derives_from_x = Kernel("softmax", "softmax_v1"), True, False

    @property
    def flags(self) -> Shape:
        return self.has_lead, self.log

    def run_portably(self, steps: Steps[A], x: A, counts: A) -> A:
        runs = self.runs(counts)
        _, exponents, powers, sums = _powers(steps, runs, x, self.axis)
        if self.log:
            return exponents - steps.expand(runs, steps.xp.log(sums), self.axis, None)
        # Dividing once for each run spares several passes over the entries in the gradient.
        return powers * steps.expand(runs, 1 / sums, self.axis, None)

    def tangent(self, steps: Steps[A], at: Point[A], of_x: A | None, _: A | None) -> A:
        assert of_x is not None
        return steps.apply(self._derivative(), of_x, *at.integers, at.result)

    def gradient(self, steps: Steps[A], at: Point[A], gradient: A) -> A:
        return steps.apply(self._derivative().transposed(), gradient, *at.integers, at.result)

    def _derivative(self) -> "SoftmaxDerivativeStep":
        return self.partner(SoftmaxDerivativeStep, log=self.log, is_transposed=False)


@keyword_record
class SoftmaxDerivativeStep(RunStep, PartlyLinearStep):
    """Multiply `x` by the Jacobian of the `SoftmaxStep` whose result is the last array."""

    log: bool
    is_transposed: bool

    kernel, does_arithmetic = Kernel("softmax_derivative", "softmax_derivative_v1"), True

    @property
    def flags(self) -> Shape:
        return self.has_lead, self.log, self.is_transposed

    def transposed(self) -> Self:
        return replace(self, is_transposed=not self.is_transposed)

    def run_natively(self, caller: Caller[A], x: A, counts: A, y: A, *_: Any) -> A:
        rows = caller.data(y, self.as_rows(y.shape, counts))
        return self.call_kernel(caller, x, counts, caller.integers(counts), rows)

    def run_portably(self, steps: Steps[A], x: A, counts: A, y: A) -> A:
        xp, runs = steps.xp, self.runs(counts)

        def run_sums(terms: A) -> A:
            return steps.expand(runs, _sums(steps, runs, terms, self.axis), self.axis, None)

        if not self.log:
            return _times(xp, y, x - run_sums(_times(xp, y, x)))
        if self.is_transposed:
            common = _times(xp, xp.exp(y), run_sums(x))
        else:
            common = run_sums(_times(xp, xp.exp(y), x))
        return xp.where(entry_mask(steps, runs, self.axis, x.ndim), x - common, 0)


class LogsumexpStep(RunStep, NonlinearStep):
    """As with `Steps.reduce`, an empty run gives -inf only if the steps fill empty runs."""

    kernel, does_arithmetic = Kernel("logsumexp", "logsumexp_v1"), True

    def result_shape(self, x: Any, counts: Any) -> Shape:
        return resized(x.shape, self.axis, self.runs(counts).length)

    def run_portably(self, steps: Steps[A], x: A, counts: A) -> A:
        xp, (top, _, _, sums) = steps.xp, _powers(steps, self.runs(counts), x, self.axis)
        return xp.where(xp.isinf(top), top, top + xp.log(sums))

    def tangent(self, steps: Steps[A], at: Point[A], of_x: A | None, _: A | None) -> A:
        assert of_x is not None
        terms = _times(steps.xp, self._shares(steps, at), of_x)
        return _sums(steps, self.runs(*at.integers), terms, self.axis)

    def gradient(self, steps: Steps[A], at: Point[A], gradient: A) -> A:
        spread = steps.expand(self.runs(*at.integers), gradient, self.axis, None)
        return _times(steps.xp, self._shares(steps, at), spread)

    def _shares(self, steps: Steps[A], at: Point[A]) -> A:
        return steps.apply(self.partner(SoftmaxStep), at.x, *at.integers)


def _powers(steps: Steps[A], runs: Runs[A], x: A, axis: int) -> tuple[A, A, A, A]:
    """Return each run's maximum, the entries less that, their powers, and the runs' sums of those.

    A run that is empty or all -inf gets a sum of 1.
    """
    xp = steps.xp
    top = steps.cast(steps.reduce(runs, steps.constant(x), axis, "max"), x.dtype)
    # The padding is marked like a run that is all -inf, since both give 0. A mask would have to be
    # broadcast along rows, which keeps XLA from using vectors.
    lowest = xp.full((), -math.inf, dtype=x.dtype, device=device_of(xp, x))
    tops = steps.expand(runs, top, axis, lowest)
    # The subtraction below avoids -inf minus -inf here, since JAX's checks would see the NaN.
    is_void = tops <= lowest
    # A compiler may compute `x` again here, and fuse its last product into the subtraction. A large
    # maximum minus itself would then be far from 0. The comparison forces `x` to be rounded first.
    exponents = xp.where(is_void | (x > tops), tops, x) - xp.where(is_void, 0, tops)
    powers = xp.exp(exponents)
    sums = _sums(steps, runs, powers, axis)
    return top, exponents, powers, xp.where(sums <= 0, 1, sums)


def _sums(steps: Steps[A], runs: Runs[A], terms: A, axis: int) -> A:
    return steps.cast(steps.reduce(runs, terms, axis, "sum"), terms.dtype)


def _times(xp: Namespace[A], shares: A, x: A) -> A:
    """Multiply, such that a share of 0 gives 0 whatever `x` holds."""
    return shares * xp.where(equals(shares, 0), 0, x)
