"""Checks large integers on their GPU, and reads back only a summary.

A summary can only show that its integers are valid. If it does not, they are copied to the host
like any others, where the check finds the fault and words its error.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from xla_ops._args.counting import Indices
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import can_hold
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import (
    Library,
    dtype_of,
    is_array,
    is_traced,
    library_of,
    to_host,
)
from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import Array
from xla_ops._reference.summarizing import INDICES_SUMMARY, RUNS_SUMMARY

# On an H100, copying this many integers to the host and back takes about as long as a summary.
SMALLEST_SUMMARIZED = 2**16
_DTYPES = tuple(map(np.dtype, (np.int32, np.int64, bool)))


class RunsSummary(NamedTuple):
    # For offsets, this is the lowest of the offsets and of their differences.
    lowest: int
    longest: int
    # The range of the last run's end over the examples.
    smallest_sum: int
    largest_sum: int


def can_summarize(array: Any, library: Library | None) -> bool:
    """Whether an argument on a GPU is better checked there, in a call on `library`."""
    is_large = math.prod(array.shape) >= SMALLEST_SUMMARIZED
    return is_large and library_of(array) is library and dtype_of(array) in _DTYPES


def of_valid_runs(check: Check, integers: Array) -> RunsSummary | None:
    """Return the summary of counts or offsets, but only if they surely pass `check`."""
    length = integers.shape[-1] - int(check.from_offsets)
    if check.is_symbolic or check.runs_per_count != 1 or not length:
        return None
    if not (numbers := _read(RUNS_SUMMARY, plans.Summary(check.from_offsets), integers)):
        return None
    summary = RunsSummary(*numbers)
    limits = (summary.longest, check.longest), (summary.largest_sum, check.capacity)
    is_bad = (
        summary.lowest < 0
        or summary.longest * length >= 2**63  # The sums may have wrapped.
        or any(limit is not None and found > limit for found, limit in limits)
        or (check.must_fill and summary.smallest_sum < (check.capacity or 0))
    )
    return None if is_bad else summary


def are_in_range(request: Indices) -> bool:
    """Whether all indices are surely valid, even those that lie outside the runs."""
    indices, padding = request.value, request.padding_index
    assert is_array(indices)
    if dtype_of(indices).kind != "i" or is_symbolic(request.stop):
        return False
    padding = padding if can_hold(dtype_of(indices), padding) else None
    numbers = _read(INDICES_SUMMARY, plans.Summary(padding_index=padding), indices)
    return bool(numbers) and numbers[0] >= 0 and numbers[1] < request.stop


def _read(formula: Formula, plan: plans.Summary, integers: Array) -> list[int]:
    """Compute a summary and wait for it. Inside a trace it has no values, and so is empty."""
    with jax.enable_x64(True):
        summary = _call(formula, plan).run(integers)
    return [] if is_traced(summary) else list(to_host(summary).tolist())


@functools.lru_cache(maxsize=64)
def _call(formula: Formula, plan: plans.Summary) -> Call:
    return Call(formula, plan)
