"""Finds faults in integers whose values are on the host, and raises an error for the first."""

import array
from typing import NamedTuple, TypeAlias

import numpy as np

from xla_ops._core.checks import CHECK_INDICES, CHECK_RUNS, Check, Fault, run_limits
from xla_ops._core.dtypes import integer_range
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import DType, HostArray, Shape
from xla_ops._native import calling
from xla_ops._native.calling import buffer_of

_UNSIGNED: dict[DType, DType] = {np.dtype(f"i{size}"): np.dtype(f"u{size}") for size in (4, 8)}
# This is `XLA_OPS_FINDING_LENGTH` in interface.h. A finding's first field is the fault.
_FINDING_LENGTH = 5
_NATIVE_DTYPES = {np.dtype(name) for name in ("uint8", "int32", "int64", "uint32", "uint64")}
_INT64, _ZERO = calling.item_code(np.dtype(np.int64)), array.array("q", [0])
# The smallest and the largest end of the last run, over all examples.
Sums: TypeAlias = tuple[int, int]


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
    if integers is not None and check.runs_per_count == 1 and not check.is_symbolic:
        limits = () if indices is None else check.index_limits_for(indices.dtype)
        sums = cleared(integers, check.from_offsets, check.capacity, check.longest, indices, limits)
        if sums and not (check.must_fill and sums[0] < (check.capacity or 0)):
            return sums
    try:
        extents = None if integers is None else _extents(check, _with_reductions(integers))
        sums = (0, 0) if extents is None else _checked_sums(check, extents.ends)
        if indices is not None:
            _check_indices(check, _with_reductions(indices), extents)
    except _FaultError as error:
        fault, value, index = error.args
        index = (*map(sum, zip(origin, index, strict=False)), *index[len(origin) :])
        shown = index[0] if len(index) == 1 else index
        raise ValueError(check.message(fault).format(value=value, index=shown)) from None
    return sums


def cleared(
    integers: HostArray,
    from_offsets: bool,
    capacity: int | None,
    longest: int | None,
    indices: HostArray | None = None,
    index_limits: Shape = (),
) -> Sums | None:
    """Check runs, and the indices inside them, with one pass of a kernel over each array.

    The limits are as in `Check`, but must not be symbolic. Return None if the kernels cannot be
    used or find a fault. `validate` must then decide, and words the error.
    """
    if not (integers.dtype in _NATIVE_DTYPES and integers.size and calling.is_available()):
        return None
    examples = integers.size // (length := integers.shape[-1])
    # The finding and the extents share one array, of a type whose address is quick to get.
    numbers = _ZERO * (_FINDING_LENGTH + 2 * examples)
    address = numbers.buffer_info()[0]
    finding = (address, _INT64, 1, _FINDING_LENGTH), numbers
    extents = (address + 8 * _FINDING_LENGTH, _INT64, 2, examples, 2), numbers
    buffers = buffer_of(integers, (examples, length)), extents, finding
    calling.call(CHECK_RUNS.function, buffers, run_limits(from_offsets, capacity, longest), 1)
    if indices is not None and numbers[0] < 0:
        # A copy would also read the padding.
        if not (indices.dtype in _NATIVE_DTYPES and indices.size and indices.flags.c_contiguous):
            return None
        buffers = buffer_of(indices, (examples, indices.shape[-1])), extents, finding
        calling.call(CHECK_INDICES.function, buffers, index_limits, 1)
    if numbers[0] >= 0:
        return None
    if examples == 1:
        return numbers[-1], numbers[-1]
    ends = np.frombuffer(numbers, np.int64)[_FINDING_LENGTH + 1 :: 2]
    return int(ends.min()), int(ends.max())


def _with_reductions(integers: HostArray) -> HostArray:
    """Widen narrow integers to int32, since sub-byte dtypes lack NumPy's reductions."""
    return integers if integers.dtype.itemsize >= 4 else integers.astype(np.int32)


def _extents(check: Check, integers: HostArray) -> _Extents:
    """Check each count or offset, and return the runs' extents. The sums are checked later."""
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
        return 0, 0
    low, high = (ends.item(),) * 2 if ends.size == 1 else (ends.min(), ends.max())
    smallest, largest = int(low) * check.runs_per_count, int(high) * check.runs_per_count
    if check.capacity is not None:
        if exceeds(largest, check.capacity):
            raise _FaultError(Fault.LARGE_SUM, largest, ())
        if check.must_fill and exceeds(check.capacity, smallest):
            raise _FaultError(Fault.SMALL_SUM, smallest, ())
    return smallest, largest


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
