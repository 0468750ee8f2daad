"""What a case must give, and how close a result must come to that."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from tests.differential.values import has_nan, kind_of, widened

# The manual's accuracy of a sum, as a share of the sum of its terms' magnitudes.
SUM_ACCURACY = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-9}


class Case(NamedTuple):
    """One call. Its three functions take a value for each of `operands`, of which `x` is first."""

    call: Callable
    reference: Callable
    operands: list
    # The axes of `x` that the op works along.
    axes: tuple = ()
    # For an op that does more than move values: its `Jacobian`. The reference then runs in 64 bits.
    jacobian: Callable | None = None
    # The dtype of such an op's result, and a mask of the entries that it computes.
    dtype: np.dtype | None = None
    computed: object = True
    # What is computed is one of the terms, and so is not rounded.
    selects: bool = False
    # Its errors are relative to each result, and not to a sum of terms.
    is_relative: bool = False
    # A logarithm near 0 has the absolute error of one that is this large.
    least_magnitude: int = 0
    # For a call that checks its integers: whether each of its own examples has a fault.
    faults: Callable | None = None
    # The result is the field `ok`, which says that and is never poisoned.
    is_verdict: bool = False


class Jacobian(NamedTuple):
    """A sparse matrix from the data operands, laid end to end, to the flat result."""

    outputs: np.ndarray
    inputs: np.ndarray
    weights: np.ndarray

    @property
    def transposed(self):
        return Jacobian(self.inputs, self.outputs, self.weights)

    def times(self, vector, shape):
        terms = vector[self.inputs]
        if terms.dtype.kind in "iu":
            return Sums(self._added(terms * self.weights.astype(terms.dtype), shape), 0, 0, 0)
        # A complex product would turn the other part of an infinite term into NaN.
        parts = terms.view(np.float64).reshape(len(terms), terms.itemsize // 8)
        weighted = (parts * self.weights[:, None]).view(terms.dtype).ravel()
        magnitudes = np.abs(np.where(np.isfinite(parts), parts, 0)).sum(1)
        columns = weighted, magnitudes * abs(self.weights), magnitudes, np.ones(len(terms))
        return Sums(*(self._added(column, shape) for column in columns))

    def _added(self, terms, shape):
        sums = np.zeros(math.prod(shape), terms.dtype)
        np.add.at(sums, self.outputs, terms)
        return sums.reshape(shape)


class LinearMap(NamedTuple):
    """A Jacobian that is too dense to list. Each function takes and gives flat vectors."""

    forward: Callable
    backward: Callable
    # The same two, with every weight's magnitude. None if no weight is negative.
    bound: Callable | None = None
    backward_bound: Callable | None = None

    @property
    def transposed(self):
        return LinearMap(self.backward, self.forward, self.backward_bound, self.bound)

    def times(self, vector, shape):
        values, bound = self.forward(vector).reshape(shape), self.bound or self.forward
        if vector.dtype.kind in "iu":
            return Sums(values, 0, 0, 0)
        magnitudes = sum(np.abs(np.where(np.isfinite(part), part, 0)) for part in _parts(vector))
        peaks, terms = (bound(each).reshape(shape) for each in (magnitudes, np.ones(len(vector))))
        return Sums(values, peaks, peaks, terms + 4 * bool(self.bound))


class Sums(NamedTuple):
    """Exact results, and what bounds the error of each."""

    values: np.ndarray
    # The magnitudes of the finite terms, added up with and without their weights.
    magnitudes: np.ndarray
    peaks: np.ndarray
    terms: np.ndarray


def data_of(case, arrays):
    return [array for array, operand in zip(arrays, case.operands, strict=True) if operand.is_data]


def end_to_end(arrays):
    return np.concat([widened(array).ravel() for array in arrays])


def jacobian(case, arrays):
    """For an op that only moves, numbering its data shows where each entry comes from."""
    if case.jacobian:
        return case.jacobian(*arrays)
    numbered, first = [], 1
    for array, operand in zip(arrays, case.operands, strict=True):
        if operand.is_data:
            array, first = first + np.arange(array.size).reshape(array.shape), first + array.size
        numbered.append(array)
    sources = np.ravel(case.reference(*numbered))
    (outputs,) = np.nonzero(sources)
    return Jacobian(outputs, sources[outputs] - 1, np.ones(len(outputs)))


def result(case, arrays):
    """An array for an op that only moves values, and else `Sums`."""
    if not case.jacobian:
        return np.asarray(case.reference(*arrays))
    pairs = zip(arrays, case.operands, strict=True)
    values = case.reference(*(widened(a) if operand.is_data else a for a, operand in pairs))
    if case.is_relative:
        return Sums(values, np.abs(values) + case.least_magnitude, 0, 1)
    bounds = case.jacobian(*arrays).times(end_to_end(data_of(case, arrays)), values.shape)
    return Sums(values, 0, 0, 1) if case.selects else bounds._replace(values=values)


def assert_moved(actual, expected, where=True):
    """Equal in shape, dtype and every bit, except that any NaN is as good as another."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    for ours, theirs in zip(_parts(actual), _parts(expected), strict=True):
        same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs))
        _assert_all(same | (np.isnan(ours) & np.isnan(theirs)), where, actual, expected)


def assert_summed(actual, sums, dtype, *, flushes, rounds_terms=False, where=True):
    """Integers are exact, and floats are within the stated accuracy before their last rounding.

    With `flushes`, subnormal numbers may become zero. With `rounds_terms`, partial sums may be
    rounded to `dtype`, as a gradient is between two ops.
    """
    assert (actual.shape, actual.dtype) == (sums.values.shape, dtype)
    if kind_of(dtype) in ("bool", "integer"):
        return assert_moved(actual, sums.values.astype(dtype), where)
    own = jnp.finfo(dtype)
    working = np.finfo(own.dtype if own.bits >= 32 else np.float32)
    accuracy, step, largest = SUM_ACCURACY[working.dtype], working.smallest_subnormal, working.max
    if rounds_terms:
        accuracy, step, largest = max(accuracy, float(own.eps)), own.smallest_subnormal, own.max
    step = max(float(step), float(working.tiny) * flushes)
    slack = accuracy * sums.magnitudes + step * sums.terms
    # Whether a sum overflows on its way depends on the order of its terms.
    may_overflow = (sums.terms > 1) & (sums.peaks > float(largest))
    for ours, exact in zip(_parts(actual), _parts(sums.values), strict=True):
        low, high = (
            widened(np.clip(exact + sign * slack, float(own.min), float(own.max)).astype(own.dtype))
            for sign in (-1, 1)
        )
        # Libraries differ in whether a narrow float saturates. Some have no negative numbers.
        is_outside = (exact + slack > float(own.max)) | (exact - slack < float(own.min))
        is_close = ((low <= ours) & (ours <= high)) | is_outside
        is_same = (ours == exact) | (np.isnan(ours) & np.isnan(exact))
        if kind_of(dtype) == "complex":  # Division spreads a part that is not finite to the other.
            is_same, exact = ~np.isfinite(widened(actual)), sums.values
            is_close |= sums.peaks > float(largest) / 2
        is_right = np.where(np.isfinite(exact), is_close, is_same) | may_overflow
        _assert_all(is_right, where, actual, sums.values)
    return None


def assert_poisoned(actual, where):
    """As `jnp.take` out of bounds. A float that has no NaN has its lowest value."""
    kind, wide = kind_of(actual.dtype), widened(actual)
    if kind == "floating" and not has_nan(actual.dtype):
        is_poison = wide == float(jnp.finfo(actual.dtype).min)
    elif kind in ("floating", "complex"):
        is_poison = np.isnan(wide.real)
    elif kind == "bool":
        is_poison = actual
    else:
        limits = jnp.iinfo(actual.dtype)
        is_poison = wide == int(limits.min or limits.max)
    assert (is_poison | ~where).all(), f"not poisoned: {actual[~is_poison & where]}"


def _parts(array):
    wide = widened(array)
    return (wide.real, wide.imag) if wide.dtype.kind == "c" else (wide,)


def _assert_all(is_right, where, actual, expected):
    wrong = np.argwhere(~is_right & where)
    if len(wrong):
        index = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{len(wrong)} of {actual.size} entries are wrong. At {index}, got "
            f"{widened(actual)[index].item()!r} for {widened(expected)[index].item()!r}"
        )
