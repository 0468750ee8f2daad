"""Finds faults in integers whose values are not known yet, with array operations in int64."""

import functools
import operator
from typing import Any, Generic, NamedTuple

from xla_ops._core.checks import Check, Fault
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import A, Namespace
from xla_ops._reference.layout import places_beside
from xla_ops._reference.reshaping import equals

_INT64_MAX = 2**63 - 1


class Finding(NamedTuple, Generic[A]):
    """A mask of one fault, and the values that its message shows. Both are `(*batch, k)`."""

    is_bad: A
    values: A


class Operands(NamedTuple):
    """The limits and partial results of a check, for a caller that has them in a better form."""

    # The check's limits, as numbers or as 0-d int64 arrays.
    capacity: Any
    longest: Any
    stop: Any
    # For offsets: each offset minus the one before. It is valid where both are within the capacity.
    distances: Any = None
    # For counts: their sum, which is above the capacity if any of them is bad.
    total: Any = None


def are_valid(
    xp: Namespace[A],
    check: Check,
    integers: A | None,
    indices: A | None,
    operands: Operands | None = None,
) -> A:
    """Return `(*batch, 1)` booleans, which are true for each example that has no fault."""
    by_fault = findings(xp, check, integers, indices, operands)
    masks = [] if indices is None else [by_fault.pop(Fault.OUT_OF_RANGE).is_bad]
    masks += [finding.is_bad for finding in by_fault.values()][-1:]
    return ~functools.reduce(operator.or_, (xp.any(mask, axis=-1, keepdims=True) for mask in masks))


def findings(
    xp: Namespace[A],
    check: Check,
    integers: A | None,
    indices: A | None,
    operands: Operands | None = None,
) -> dict[Fault, Finding[A]]:
    """Return a finding for each fault that the check looks for, in the order of reporting.

    The last finding about runs also marks everything that the earlier ones mark. So it alone
    decides whether the runs are valid, and a compiled program needs only one reduction.
    """
    by_fault: dict[Fault, Finding[A]] = {}
    operands = operands or Operands(check.capacity, check.longest, check.stop)
    if integers is not None and check.from_offsets:
        by_fault = _of_offsets(xp, operands, _wide(xp, integers))
    elif integers is not None:
        by_fault = _of_counts(xp, check, operands, _wide(xp, integers))
    if indices is not None:
        values = _wide(xp, indices)
        is_bad = (values < 0) | (values >= operands.stop)
        if check.padding_index is not None:
            is_bad = is_bad & ~_equal(xp, indices, check.padding_index)
        if integers is not None:  # What lies outside the runs is not checked.
            ends = by_fault[Fault.LARGE_SUM].values[..., -1:]
            places = places_beside(xp, ends, indices.shape[-1])
            is_bad = is_bad & (places < ends)
            if check.from_offsets:
                is_bad = is_bad & (places >= _wide(xp, integers[..., :1]))
        by_fault[Fault.OUT_OF_RANGE] = Finding(is_bad, indices)
    return by_fault


def _of_counts(
    xp: Namespace[A], check: Check, operands: Operands, counts: A
) -> dict[Fault, Finding[A]]:
    assert check.capacity is not None
    is_bad, capacity = counts < 0, operands.capacity
    if exceeds(check.capacity, _INT64_MAX // 2):  # Only an empty result is so long.
        capacity = _INT64_MAX // 2
    by_fault = {Fault.NEGATIVE: Finding(is_bad, counts)}
    if operands.longest is not None:
        by_fault[Fault.LONG_RUN] = Finding(counts > operands.longest, counts)
        is_bad = is_bad | (counts > operands.longest)
    terms = xp.where(is_bad | (counts > capacity), capacity + 1, counts)
    length = counts.shape[-1] * check.runs_per_count
    terms = xp.broadcast_to(terms, (*counts.shape[:-1], length))
    if operands.total is not None:
        total = xp.astype(operands.total, xp.int64)
    elif exceeds(length * (check.capacity + 1), _INT64_MAX):
        # The sum may wrap, but only after a partial sum has passed the capacity.
        total = xp.max(xp.cumulative_sum(terms, axis=-1), axis=-1, keepdims=True)
    else:
        total = xp.sum(terms, axis=-1, keepdims=True)
    is_bad = total > capacity
    if exceeds(1, check.runs_per_count):  # With no runs, the sum has not seen the count.
        is_bad = is_bad | (counts < 0)
    by_fault[Fault.LARGE_SUM] = Finding(is_bad, total)
    if check.must_fill:
        by_fault[Fault.SMALL_SUM] = Finding(is_bad | (total < capacity), total)
    return by_fault


def _of_offsets(xp: Namespace[A], operands: Operands, offsets: A) -> dict[Fault, Finding[A]]:
    if operands.distances is None:
        distances = offsets - xp.concat([offsets[..., :1], offsets[..., :-1]], axis=-1)
    else:
        is_first = places_beside(xp, offsets, offsets.shape[-1]) < 1
        distances = xp.where(is_first, 0, _wide(xp, operands.distances))
    is_bad = (offsets < 0) | (distances < 0) | (offsets > operands.capacity)
    by_fault = {
        Fault.NEGATIVE: Finding(offsets < 0, offsets),
        Fault.DECREASE: Finding(distances < 0, offsets),
    }
    if operands.longest is not None:
        by_fault[Fault.LONG_RUN] = Finding(
            distances[..., 1:] > operands.longest, distances[..., 1:]
        )
        is_bad = is_bad | (distances > operands.longest)
    by_fault[Fault.LARGE_SUM] = Finding(is_bad, xp.broadcast_to(offsets[..., -1:], offsets.shape))
    return by_fault


def _equal(xp: Namespace[A], integers: A, number: int) -> A:
    if integers.dtype == xp.uint64:  # The cast below wraps, so the number must wrap alike.
        if number < 0:
            return xp.zeros_like(integers, dtype=xp.bool)
        number -= 2**64 * (number > _INT64_MAX)
    return equals(xp.astype(integers, xp.int64), number)


def _wide(xp: Namespace[A], integers: A) -> A:
    """Cast to int64. An unsigned integer that would wrap becomes the largest int64."""
    wide = xp.astype(integers, xp.int64)
    return xp.where(wide < 0, _INT64_MAX, wide) if integers.dtype == xp.uint64 else wide
