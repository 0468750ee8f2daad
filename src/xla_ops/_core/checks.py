"""The faults that counts, offsets, indices or ids can have, and the message for each.

Every backend reports from this list, whether it has the values at the call or only later.
"""

import enum
from typing import NamedTuple

from xla_ops._core.dtypes import can_hold
from xla_ops._core.kernels import Kernel
from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import DType, Shape

# On JAX, one handler runs both kernels and writes the error message.
CHECK_HANDLER = "check_v1"
CHECK_RUNS = Kernel("check_runs", CHECK_HANDLER)
CHECK_INDICES = Kernel("check_indices", CHECK_HANDLER)
_INT64_MAX = 2**63 - 1


class Fault(enum.IntEnum):
    """A check reports the first fault in this order. kernels/check.h uses the same numbers."""

    NEGATIVE = 0
    DECREASE = 1
    LONG_RUN = 2
    LARGE_SUM = 3
    OUT_OF_RANGE = 4
    SMALL_SUM = 5


class _Message(NamedTuple):
    # `rule` has a placeholder for `found`, which is left out when the bad value cannot be shown.
    rule: str
    found: str
    advice: str


_AT_INDEX = ", got {value} at index {index}"
_CUT = "Pass `check=False` to cut what does not fit."
_FOR_RUNS = {
    Fault.NEGATIVE: _Message(
        "must not be negative{found}", _AT_INDEX, "Pass `check=False` to take it as 0."
    ),
    Fault.LONG_RUN: _Message(
        "gives {found}more than {longest}",
        "run {index} a length of {value}, ",
        "Pass `check=False` to cut a long run in `unpack`, or to pad its row in `pack`.",
    ),
    Fault.LARGE_SUM: _Message("sums to {found}more than {capacity}", "{value}, ", _CUT),
    Fault.SMALL_SUM: _Message(
        "sums to {found}less than {capacity}. Pass `fill_value=` to pad.", "{value}, ", ""
    ),
    Fault.OUT_OF_RANGE: _Message(
        "must be at least 0 and less than the length of the axis, {stop}{found}",
        _AT_INDEX,
        "Name padding with `padding_index=`, or pass `check=False` to leave such entries out.",
    ),
}
_FOR_OFFSETS = _FOR_RUNS | {
    Fault.DECREASE: _Message(
        "must not decrease{found}",
        ", but falls to {value} at index {index}",
        "Pass `check=False` to take their running maximum.",
    ),
    Fault.LARGE_SUM: _Message("ends at {found}more than {capacity}", "{value}, ", _CUT),
}
_FOR_IDS = {
    Fault.OUT_OF_RANGE: _Message(
        "must be in -1..{last}{found}",
        _AT_INDEX,
        "Mark padding with -1 or {last}, or pass `check=False` to drop all other ids too.",
    )
}


def run_limits(
    from_offsets: bool, capacity: int | None, longest: int | None, runs_per_count: int = 1
) -> Shape:
    """Return the static integers of `CHECK_RUNS`, for which the largest int64 means no limit."""
    capacity = _INT64_MAX if capacity is None or capacity > _INT64_MAX else capacity
    longest = _INT64_MAX if longest is None or longest > _INT64_MAX else longest
    return from_offsets, capacity, longest, runs_per_count


class Check(NamedTuple):
    """The limits on one call's runs and indices, or on its ids.

    It holds only strings, flags and lengths, so that a compiled graph can keep it.
    """

    op: str
    # The name of the argument that holds the counts or offsets. None if there are no runs.
    runs_name: str | None = None
    from_offsets: bool = False
    # The counts come from a mask, so each is 0 or 1.
    from_mask: bool = False
    # `capacity` limits the runs' total length, and `longest` the length of each. None means no
    # limit. The `_words` fields name a limit in messages, with `{}` for its number.
    capacity: int | None = None
    capacity_words: str = ""
    longest: int | None = None
    longest_words: str = ""
    # If this is above 1, a single count is broadcast to that many runs.
    runs_per_count: int = 1
    # Whether runs that fall short of the capacity are bad too.
    must_fill: bool = False
    # The name of the argument that holds the indices or ids, if they are checked. Each must lie in
    # `0..stop - 1` or equal `padding_index`, which always fits their dtype.
    indices_name: str | None = None
    stop: int = 0
    padding_index: int | None = None
    are_ids: bool = False
    # The caller passed `check=True`, and so wants an error on every platform.
    is_requested: bool = False

    @property
    def is_symbolic(self) -> bool:
        return is_symbolic(self.capacity, self.longest, self.runs_per_count, self.stop)

    @property
    def faults(self) -> list[Fault]:
        """The faults that this check looks for."""
        applies = {
            Fault.NEGATIVE: self.runs_name,
            Fault.DECREASE: self.from_offsets,
            Fault.LONG_RUN: self.longest is not None,
            Fault.LARGE_SUM: self.runs_name,
            Fault.OUT_OF_RANGE: self.indices_name,
            Fault.SMALL_SUM: self.must_fill,
        }
        return [fault for fault in Fault if applies[fault]]

    @property
    def run_limits(self) -> Shape:
        return run_limits(self.from_offsets, self.capacity, self.longest, self.runs_per_count)

    @property
    def index_limits(self) -> Shape:
        """The static integers of `CHECK_INDICES`. A large padding index wraps into int64."""
        padding = self.padding_index or 0
        stop = min(self.stop, _INT64_MAX)
        return stop, self.padding_index is not None, padding - 2**64 * (padding > _INT64_MAX)

    def index_limits_for(self, dtype: DType) -> Shape:
        """Return `index_limits` for indices that may be too narrow to equal the padding."""
        if self.padding_index is None or can_hold(dtype, self.padding_index):
            return self.index_limits
        return self._replace(padding_index=None).index_limits

    def message(self, fault: Fault, *, shows_value: bool = True, advises: bool = True) -> str:
        """Return the message. With `shows_value`, the caller fills in `{value}` and `{index}`."""
        table = _FOR_OFFSETS if self.from_offsets else _FOR_IDS if self.are_ids else _FOR_RUNS
        rule, found, advice = table[fault]
        name = self.indices_name if fault is Fault.OUT_OF_RANGE else self.runs_name
        text = f"{self.op}: `{name}` {rule}" + (f". {advice}" if advice and advises else "")
        return text.format(
            found=found if shows_value else "a run " * (fault is Fault.LONG_RUN),
            capacity=self.capacity_words.format(self.capacity),
            longest=self.longest_words.format(self.longest),
            stop=self.stop,
            last=self.stop - 1,
        )
