"""Finds faults in integers whose values are on the host, and raises an error for the first."""

from typing import NamedTuple

import numpy as np

from xla_ops._backends.host import host_steps
from xla_ops._core.checks import CHECK_RUNS, Check, Fault
from xla_ops._core.dtypes import integer_range
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import DType, HostArray, Shape
from xla_ops._native import calling
from xla_ops._native.calling import Buffer

_UNSIGNED: dict[DType, DType] = {np.dtype(f"i{size}"): np.dtype(f"u{size}") for size in (4, 8)}
# This is `XLA_OPS_FINDING_LENGTH` in interface.h. A finding's first field is the fault.
_FINDING_LENGTH = 5


class Sums(NamedTuple):
    """The smallest and the largest end of the last run, over all examples."""

    smallest: int
    largest: int


class _Extents(NamedTuple):
    """Where each example's first run starts, and where its last ends. Both are `(*batch, 1)`."""

    # None means that every example starts at 0.
    starts: HostArray | None
    ends: HostArray


class _FaultError(Exception):
    """A fault that was found. Its arguments are the fault, the bad value and that value's index."""


def validate(
    check: Check, integers: HostArray | None, indices: HostArray | None = None, origin: Shape = ()
) -> Sums:
    """Raise a `ValueError` for the first fault. A symbolic limit counts only if it surely fails.

    The arrays may be a block of a larger batch, which starts at `origin`.
    """
    try:
        extents = None if integers is None else _extents(check, _with_reductions(integers))
        sums = Sums(0, 0) if extents is None else _checked_sums(check, extents.ends)
        if indices is not None:
            _check_indices(check, _with_reductions(indices), extents)
    except _FaultError as error:
        fault, value, index = error.args
        index = (*map(sum, zip(origin, index, strict=False)), *index[len(origin) :])
        shown = index[0] if len(index) == 1 else index
        raise ValueError(check.message(fault).format(value=value, index=shown)) from None
    return sums


def _with_reductions(integers: HostArray) -> HostArray:
    """Widen narrow integers to int32, since sub-byte dtypes lack NumPy's reductions."""
    return integers if integers.dtype.itemsize >= 4 else integers.astype(np.int32)


def _extents(check: Check, integers: HostArray) -> _Extents:
    """Check each count or offset, and return the runs' extents. The sums are checked later."""
    if native_extents := _cleared_natively(check, integers):
        return native_extents
    if not check.from_offsets:
        fits = _check_lengths(check, integers) * integers.shape[-1] < 2**63
        return _Extents(None, integers.sum(-1, np.int64 if fits else object, keepdims=True))
    falls = integers[..., 1:] < integers[..., :-1]
    if falls.any() or integers[..., :1].min(initial=0) < 0:
        _refuse(Fault.NEGATIVE, integers < 0, integers)
        _refuse(Fault.DECREASE, np.insert(falls, 0, False, axis=-1), integers)
    if check.longest is not None:
        _check_lengths(check, np.diff(integers))
    return _Extents(integers[..., :1], integers[..., -1:])


def _cleared_natively(check: Check, integers: HostArray) -> _Extents | None:
    """Check the integers in one pass of a kernel, where NumPy needs two to four passes.

    Return None if the kernel cannot be used or finds a fault. NumPy then does the check.
    """
    if integers.size < host_steps.SMALLEST_NATIVE or not integers.size or check.is_symbolic:
        return None
    is_dense = integers.flags.c_contiguous and integers.flags.aligned
    if not (is_dense and integers.dtype in _UNSIGNED and calling.is_available()):
        return None
    table = integers.reshape(-1, integers.shape[-1])
    extents, finding = np.empty((len(table), 2), np.int64), np.empty(_FINDING_LENGTH, np.int64)
    buffers = [Buffer(a, a.ctypes.data, a.shape, a.dtype) for a in (table, extents, finding)]
    limits = check._replace(runs_per_count=1).run_limits
    calling.call(CHECK_RUNS.function, buffers, limits, threads=1)
    extents = extents.reshape(*integers.shape[:-1], 2)
    return _Extents(extents[..., :1], extents[..., 1:]) if finding[0] < 0 else None


def _check_lengths(check: Check, counts: HostArray) -> int:
    """Check that no count is negative or too large, and return the largest."""
    largest = _largest(counts)
    if largest is None:
        raise _first(Fault.NEGATIVE, counts < 0, counts)
    if check.longest is not None and exceeds(largest, check.longest):
        bound = largest - 1 if is_symbolic(check.longest) else check.longest
        raise _first(Fault.LONG_RUN, counts > bound, counts)
    return largest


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


def _check_indices(check: Check, indices: HostArray, extents: _Extents | None) -> None:
    """Check the indices inside the runs. Positions that no example uses are not even read."""
    first, last = 0, indices.shape[-1]
    if extents and extents.ends.size:
        first = 0 if extents.starts is None else int(extents.starts.min())
        last = int(extents.ends.max())
    used = indices[..., first:last]
    largest = _largest(used)
    if not used.size or is_symbolic(check.stop) or (largest is not None and largest < check.stop):
        return
    is_bad = (used < 0) | (used >= check.stop)
    if check.padding_index is not None:
        is_bad &= used != check.padding_index
    if extents and indices.ndim > 1:
        places = first + np.arange(used.shape[-1])
        is_bad &= (places < extents.ends) & (
            places >= (0 if extents.starts is None else extents.starts)
        )
    if is_bad.any():
        fault, value, (*example, place) = _first(Fault.OUT_OF_RANGE, is_bad, used).args
        raise _FaultError(fault, value, (*example, first + place))


def _largest(integers: HostArray) -> int | None:
    """Return the largest integer, or None if any is negative.

    Viewed as unsigned, negative integers are the largest, so one pass answers both questions.
    """
    unsigned = _UNSIGNED.get(integers.dtype)
    if unsigned is None:
        return None if integers.min(initial=0) < 0 else int(integers.max(initial=0))
    largest = int(integers.view(unsigned).max(initial=0))
    return None if largest > integer_range(integers.dtype)[1] else largest


def _refuse(fault: Fault, is_bad: HostArray, values: HostArray) -> None:
    if is_bad.any():
        raise _first(fault, is_bad, values)


def _first(fault: Fault, is_bad: HostArray, values: HostArray) -> _FaultError:
    index = tuple(map(int, np.unravel_index(is_bad.argmax(), is_bad.shape)))
    return _FaultError(fault, values[index], index)
