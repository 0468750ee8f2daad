"""Settles a repeat's counts against `output_size`."""

import functools
from typing import Any, NamedTuple

import numpy as np

from xla_ops import _arguments as arguments
from xla_ops._dims import exceeds, is_symbolic
from xla_ops._dispatch import checked_later
from xla_ops._integers import first_where, saturated
from xla_ops._kinds import describe, is_array, is_jax, is_numpy
from xla_ops._limits import index_dtype
from xla_ops._types import Array
from xla_ops._xla import counts as device_counts


class Request(NamedTuple):
    """What the caller asked of the counts in the argument `name`. `size` is `output_size`."""

    op: str
    name: str
    size: int | None
    may_pad: bool
    check: bool | None

    @property
    def cause(self) -> str:
        """The argument that decides the result's length."""
        return self.name if self.size is None else "output_size"

    @property
    def reads_device(self) -> bool:
        return self.check is not False


def request(
    op: str, name: str, counts: object, output_size: object, check: object, *, may_pad: bool
) -> Request:
    """Read `output_size` and `check`, given the counts as the caller wrote them."""
    check = None if check is None else arguments.flag(op, "check", check)
    if output_size is None:
        on_device = is_array(counts) and not is_numpy(counts)
        if check is False and (on_device or not arguments.is_scalar(counts)):
            raise TypeError(f"{op}: `check=False` does not read counts, so pass `output_size=`")
        return Request(op, name, None, may_pad, check)
    size = arguments.length(op, "output_size", output_size)
    if exceeds(0, size):
        raise ValueError(f"{op}: `output_size` must not be negative, got {size}")
    return Request(op, name, size, may_pad, check)


def settle(asked: Request, counts: Array, length: int) -> tuple[Array, int]:
    """The `(*batch, length)` or `(*batch, 1)` counts to use, and the result's length.

    NumPy counts come back without a negative entry, and add up to at most that length along their
    last axis. Other counts have not been read, and may hold anything.
    """
    if counts.shape[-1] not in (1, length):
        raise ValueError(
            f"{asked.op}: `{asked.name}` must have one count, or one for each of the {length} "
            f"elements along the axis, got {counts.shape[-1]}"
        )
    if not is_numpy(counts):
        return counts, required_size(asked, counts)
    if asked.check is not False:
        return counts, checked_size(asked, counts, length)
    counts = np.maximum(counts, 0)
    largest = _extreme_totals(counts, length)[1]
    if asked.size is None:
        return counts, largest
    too_many = not is_symbolic(largest, asked.size) and largest > asked.size
    return _cut(counts, asked.size) if too_many else counts, asked.size


def required_size(asked: Request, unread: Array) -> int:
    if asked.size is None:
        raise TypeError(
            f"{asked.op}: `{asked.name}` is {describe(unread)}, so the result's length is unknown. "
            f"Pass `output_size=`{arguments.way_to_know(unread)}."
        )
    return asked.size


def checked_size(asked: Request, counts: Array, length: int, *, equal_sums: bool = True) -> int:
    """The result's length for NumPy counts, unless they are in error."""
    op, name, size = asked[:3]
    if counts.size and counts.min() < 0:
        index = first_where(counts == counts.min())
        raise ValueError(
            f"{op}: `{name}` must not be negative, got {counts[index]} at index {index}"
        )
    smallest, largest = _extreme_totals(counts, length)
    if size is None:
        if equal_sums and smallest != largest:
            raise ValueError(
                f"{op}: `{name}` sums to {smallest} in one example and {largest} in another. "
                "Pass `output_size=` and `fill_value=` to pad them."
            )
        return largest
    if exceeds(largest, size):
        raise ValueError(f"{op}: `{name}` sums to {largest}, more than `output_size` {size}")
    if exceeds(size, smallest) and not asked.may_pad and all(counts.shape[:-1]):
        raise ValueError(
            f"{op}: `{name}` sums to {smallest}, less than `output_size` {size}. "
            "Pass `fill_value=` to pad."
        )
    return size


def with_deferred_check(asked: Request, counts: Array, length: int, size: int) -> Array:
    """`counts`, having arranged for unread ones to report their errors if that was asked for."""
    if not asked.check or is_numpy(counts):
        return counts
    if not is_jax(counts):
        return checked_later(functools.partial(checked_size, asked, length=length), counts)
    device_counts.report_errors(asked.op, asked.name, counts, length, size, may_pad=asked.may_pad)
    return counts


def as_operand(counts: Array, size: int, length: int, *, on_jax: bool) -> tuple[Array, bool]:
    """Counts in a dtype that the backend takes without wrapping, and a plan's `settled`."""
    if not is_numpy(counts):
        return counts, False
    if is_symbolic(size, length):
        return saturated(counts, on_jax=True), False
    dtype = index_dtype(size) if on_jax else np.int64
    return counts.astype(dtype, copy=False), not on_jax and counts.shape == (length,)


def _extreme_totals(counts: Array, length: int) -> tuple[int, int]:
    """The smallest and the largest sum among the examples, exactly."""
    if not counts.size:
        return 0, 0
    totals = counts.sum(axis=-1, dtype=_summing_dtype(counts), keepdims=True)
    shared_by = length // counts.shape[-1]
    return int(totals.min()) * shared_by, int(totals.max()) * shared_by


def _cut(counts: Array, size: int) -> Array:
    """Drop whatever lies past the first `size` copies."""
    ends = np.cumsum(counts, axis=-1, dtype=_summing_dtype(counts))
    return np.diff(np.minimum(ends, min(size, int(ends.max()))), prepend=0)


def _summing_dtype(counts: Array) -> Any:
    return np.int64 if int(counts.max()) * counts.shape[-1] < 2**63 else object
