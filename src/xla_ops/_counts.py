"""Reads a repeat's counts, and settles them against `output_size`."""

from typing import Any, NamedTuple

import numpy as np

from xla_ops import _arguments as arguments
from xla_ops._dispatch import holds_jax
from xla_ops._kinds import describe, is_array, is_jax, is_traced
from xla_ops._types import Array
from xla_ops._xla import counts as device_counts


class Runs(NamedTuple):
    """The counts and the length that they fill.

    `counts` is 1-d and has one entry per element, or one for all of them. A NumPy array has no
    negative entry and, with one entry per element, sums to at most `size`. A JAX array has not
    been read, and may hold anything.
    """

    counts: Array
    size: int


def read(op: str, name: str, value: Any, check: bool | None) -> Array:
    """Counts as a 1-d array: NumPy's where they may be read, JAX's where they may not."""
    if is_array(value) and value.dtype != object:
        counts = arguments.integer_array(op, name, value, max_ndim=1)
        if not is_traced(counts) and not (check is False and is_jax(counts)):
            counts = np.asarray(counts)
        return counts if counts.ndim else counts.reshape(1)
    if check is False and holds_jax(value):
        return device_counts.stacked(
            [
                arguments.integer_array(op, name, entry, max_ndim=0)
                if is_jax(entry)
                else arguments.integer(op, name, entry)
                for entry in value
            ]
        )
    entries = arguments.maybe_traced_integers(op, name, value)
    if not set(map(type, entries)) <= {int}:
        return device_counts.stacked(entries)
    try:
        return np.array(entries, np.int64)
    except OverflowError:
        return np.array(entries, object)


def requested_size(op: str, value: object, counts: object, check: bool | None) -> int | None:
    """`output_size`, given the counts as the caller wrote them."""
    if value is None:
        if check is False and (is_jax(counts) or not arguments.is_scalar(counts)):
            raise TypeError(f"{op}: `check=False` does not read counts, so pass `output_size=`")
        return None
    size = arguments.integer(op, "output_size", value)
    if size < 0:
        raise ValueError(f"{op}: `output_size` must not be negative, got {size}")
    return size


def settle(
    op: str,
    name: str,
    counts: Array,
    length: int,
    size: int | None,
    *,
    may_pad: bool,
    check: bool | None,
) -> Runs:
    """Check the counts of `length` elements where that is possible and wanted."""
    if len(counts) not in (1, length):
        raise ValueError(
            f"{op}: `{name}` must have one count, or one for each of the {length} elements "
            f"along the axis, got {len(counts)}"
        )
    if is_jax(counts):
        if size is None:
            raise TypeError(
                f"{op}: `{name}` is {describe(counts)}, so the result's length is unknown. Pass "
                "`output_size=`, or list the argument in jax.jit's `static_argnames`."
            )
        return Runs(counts, size)
    if counts.dtype != object and counts.dtype.itemsize < 4:
        counts = counts.astype(np.int32)  # Sub-byte integers lack NumPy's reductions.
    if check is False:
        counts = np.maximum(counts, 0)
    elif counts.size and counts.min() < 0:
        position = int(counts.argmin())
        raise ValueError(
            f"{op}: `{name}` must not be negative, got {counts[position]} at index {position}"
        )
    total = _exact_sum(counts) if len(counts) == length else int(counts[0]) * length
    if size is None or total == size:
        return Runs(counts, total)
    if check is False:
        return Runs(_cut(counts, size) if total > size else counts, size)
    if total > size:
        raise ValueError(f"{op}: `{name}` sums to {total}, more than `output_size` {size}")
    if not may_pad:
        raise ValueError(
            f"{op}: `{name}` sums to {total}, less than `output_size` {size}. "
            "Pass `fill_value=` to pad."
        )
    return Runs(counts, size)


def _exact_sum(counts: Array) -> int:
    return int(counts.sum(dtype=_summing_dtype(counts)))


def _cut(counts: Array, size: int) -> Array:
    """Drop whatever lies past the first `size` copies."""
    ends = np.cumsum(counts, dtype=_summing_dtype(counts))
    return np.diff(np.minimum(ends, min(size, int(ends[-1]))), prepend=0)


def _summing_dtype(counts: Array) -> Any:
    return np.int64 if int(counts.max(initial=0)) * len(counts) < 2**63 else object
