"""Finds the faults of integers whose values are on the host, and raises for the first."""

from typing import NamedTuple

import numpy as np

from xla_ops._core.checks import Check, Fault
from xla_ops._core.dtypes import integer_range
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import DType, HostArray, Shape

_UNSIGNED: dict[DType, DType] = {np.dtype(f"i{size}"): np.dtype(f"u{size}") for size in (4, 8)}


class Sums(NamedTuple):
    """Where the last run ends, in the example where that is first and where it is last."""

    smallest: int
    largest: int


class _FaultError(Exception):
    """Its arguments are the fault, the bad value and that value's index."""


def validate(
    check: Check, integers: HostArray | None, indices: HostArray | None = None, origin: Shape = ()
) -> Sums:
    """Raise a `ValueError` for the first fault. A symbolic limit counts only if it surely fails.

    The arrays may be a block of a larger batch, which starts at `origin`.
    """
    try:
        ends = None if integers is None else _ends(check, _with_reductions(integers))
        sums = Sums(0, 0) if ends is None else _checked_sums(check, ends)
        if indices is not None:
            _check_indices(check, _with_reductions(indices), ends)
    except _FaultError as error:
        fault, value, index = error.args
        index = (*map(sum, zip(origin, index, strict=False)), *index[len(origin) :])
        shown = index[0] if len(index) == 1 else index
        raise ValueError(check.message(fault).format(value=value, index=shown)) from None
    return sums


def _with_reductions(integers: HostArray) -> HostArray:
    """Sub-byte integers lack NumPy's reductions."""
    return integers if integers.dtype.itemsize >= 4 else integers.astype(np.int32)


def _ends(check: Check, integers: HostArray) -> HostArray:
    """Where each example's last run ends, as `(*batch, 1)`, once each entry has been checked."""
    if check.from_offsets:
        _refuse(Fault.LATE_START, integers[..., :1] != 0, integers)
        if (falls := integers[..., 1:] < integers[..., :-1]).any():
            _refuse(Fault.DECREASE, np.insert(falls, 0, False, axis=-1), integers)
        if check.longest is not None:
            _check_lengths(check, np.diff(integers))
        return integers[..., -1:]
    most = _check_lengths(check, integers)
    fits = most * integers.shape[-1] < 2**63
    ends: HostArray = integers.sum(axis=-1, dtype=np.int64 if fits else object, keepdims=True)
    return ends


def _check_lengths(check: Check, counts: HostArray) -> int:
    """Returns the largest count."""
    most = _largest(counts)
    if most is None:
        raise _first(Fault.NEGATIVE, counts < 0, counts)
    if check.longest is not None and exceeds(most, check.longest):
        bound = most - 1 if is_symbolic(check.longest) else check.longest
        raise _first(Fault.LONG_RUN, counts > bound, counts)
    return most


def _checked_sums(check: Check, ends: HostArray) -> Sums:
    if not ends.size:
        return Sums(0, 0)
    low, high = (ends.item(),) * 2 if ends.size == 1 else (ends.min(), ends.max())
    sums = Sums(int(low) * check.runs_per_count, int(high) * check.runs_per_count)
    if check.capacity is not None:
        if exceeds(sums.largest, check.capacity):
            raise _FaultError(Fault.LARGE_SUM, sums.largest, ())
        if check.must_fill and exceeds(check.capacity, sums.smallest):
            raise _FaultError(Fault.SMALL_SUM, sums.smallest, ())
    return sums


def _check_indices(check: Check, indices: HostArray, ends: HostArray | None) -> None:
    """What lies after the last run is not checked."""
    most = _largest(indices)
    if is_symbolic(check.stop) or (most is not None and most < check.stop):
        return
    is_bad = (indices < 0) | (indices >= check.stop)
    if ends is not None:
        is_bad &= np.arange(indices.shape[-1]) < ends
    _refuse(Fault.OUT_OF_RANGE, is_bad, indices)


def _largest(integers: HostArray) -> int | None:
    """None if any is negative. Read as unsigned those are the largest, so one pass finds both."""
    unsigned = _UNSIGNED.get(integers.dtype)
    if unsigned is None:
        return None if integers.min(initial=0) < 0 else int(integers.max(initial=0))
    most = int(integers.view(unsigned).max(initial=0))
    return None if most > integer_range(integers.dtype)[1] else most


def _refuse(fault: Fault, is_bad: HostArray, values: HostArray) -> None:
    if is_bad.any():
        raise _first(fault, is_bad, values)


def _first(fault: Fault, is_bad: HostArray, values: HostArray) -> _FaultError:
    index = tuple(map(int, np.unravel_index(is_bad.argmax(), is_bad.shape)))
    return _FaultError(fault, values[index], index)
