"""Finds the faults of integers that have no values yet, with whole-array operations in int64."""

from typing import Generic, NamedTuple

from xla_ops._core.checks import Check, Fault
from xla_ops._core.shapes import exceeds, smaller
from xla_ops._core.types import A, Namespace
from xla_ops._reference.layout import places_beside

_INT64_MAX = 2**63 - 1


class Finding(NamedTuple, Generic[A]):
    """Where a fault lies, and the values that its message shows. Both are `(*batch, k)`."""

    is_bad: A
    values: A


def are_valid(xp: Namespace[A], check: Check, integers: A | None, indices: A | None) -> A:
    """For each example, whether it has no fault. The result is `(*batch, 1)`."""
    found = findings(xp, check, integers, indices)
    of_indices = [found.pop(Fault.OUT_OF_RANGE)] if Fault.OUT_OF_RANGE in found else []
    first, *other = (
        ~xp.any(finding.is_bad, axis=-1, keepdims=True)
        for finding in [*found.values()][-1:] + of_indices
    )
    return first & other[0] if other else first


def findings(
    xp: Namespace[A], check: Check, integers: A | None, indices: A | None
) -> dict[Fault, Finding[A]]:
    """Each fault that the check looks for, in the order in which they are reported.

    A finding about runs also marks what the earlier ones mark. So the last of them decides alone,
    and a compiled program needs only one reduction.
    """
    found: dict[Fault, Finding[A]] = {}
    if integers is not None:
        found = (_of_offsets if check.from_offsets else _of_counts)(xp, check, _wide(xp, integers))
    if indices is not None:
        values = _wide(xp, indices)
        is_bad = (values < 0) | (values >= check.stop)
        if integers is not None:
            ends = found[Fault.LARGE_SUM].values[..., -1:]
            is_bad = is_bad & (places_beside(xp, ends, indices.shape[-1]) < ends)
        found[Fault.OUT_OF_RANGE] = Finding(is_bad, indices)
    return found


def _of_counts(xp: Namespace[A], check: Check, counts: A) -> dict[Fault, Finding[A]]:
    assert check.capacity is not None
    is_bad, capacity = counts < 0, smaller(check.capacity, _INT64_MAX // 2)
    found = {Fault.NEGATIVE: Finding(is_bad, counts)}
    if check.longest is not None:
        is_bad = is_bad | (counts > check.longest)
        found[Fault.LONG_RUN] = Finding(is_bad, counts)
    terms = xp.where(is_bad | (counts > capacity), capacity + 1, counts)
    length = counts.shape[-1] * check.runs_per_count
    terms = xp.broadcast_to(terms, (*counts.shape[:-1], length))
    if exceeds(length * (capacity + 1), _INT64_MAX):
        # The sum may wrap, but only after a partial sum has passed the capacity.
        total = xp.max(xp.cumulative_sum(terms, axis=-1), axis=-1, keepdims=True)
    else:
        total = xp.sum(terms, axis=-1, keepdims=True)
    is_bad = total > capacity
    if exceeds(1, check.runs_per_count):  # With no runs, the sum has not seen the count.
        is_bad = is_bad | (counts < 0)
    found[Fault.LARGE_SUM] = Finding(is_bad, total)
    if check.must_fill:
        found[Fault.SMALL_SUM] = Finding(is_bad | (total < capacity), total)
    return found


def _of_offsets(xp: Namespace[A], check: Check, offsets: A) -> dict[Fault, Finding[A]]:
    is_bad = xp.broadcast_to(xp.astype(offsets[..., :1], xp.bool), offsets.shape)
    found = {Fault.LATE_START: Finding(is_bad, offsets)}
    is_bad = is_bad | (offsets < xp.concat([offsets[..., :1], offsets[..., :-1]], axis=-1))
    found[Fault.DECREASE] = Finding(is_bad, offsets)
    if check.longest is not None:
        lengths = xp.concat([offsets[..., 1:], offsets[..., -1:]], axis=-1) - offsets
        is_bad = is_bad | (lengths > check.longest)
        found[Fault.LONG_RUN] = Finding(is_bad, lengths)
    ends = xp.broadcast_to(offsets[..., -1:], offsets.shape)
    found[Fault.LARGE_SUM] = Finding(is_bad | (offsets > check.capacity), ends)
    return found


def _wide(xp: Namespace[A], integers: A) -> A:
    """As int64. Unsigned integers that would wrap become the largest."""
    wide = xp.astype(integers, xp.int64)
    return xp.where(wide < 0, _INT64_MAX, wide) if integers.dtype == xp.uint64 else wide
