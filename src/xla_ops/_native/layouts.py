"""Describes a step to its kernel in integers, for any library."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.shapes import merged
from xla_ops._core.types import Axes, Shape

_T = TypeVar("_T")
_WRAP, _EDGE, _CONSTANT = range(3)
_NO_LIMIT = 2**63 - 1


def flags_of(plan: plans.RunStep) -> Shape:
    """The integers of the kernel for a step along runs. `unpack` takes bounds, and has none."""
    if plan.name == "cumsum":
        return plan.has_lead, plan.exclusive, plan.reverse
    return () if plan.name == "unpack" else (plan.has_lead,)


def boundary(plan: plans.Along) -> int:
    """`Boundary` in kernels/shift.h."""
    if isinstance(plan, plans.Shift):
        return _EDGE if plan.edge else _CONSTANT
    return _WRAP


def as_planes(shape: Shape, itemsize: int, batch_ndim: int, axes: Sequence[int]) -> Shape:
    """`Planes` in kernels/planes.h, for two axes or one named twice."""
    first, last = sorted(axes)
    *lengths, cell = merged(shape, batch_ndim, first, min(first + 1, last), last, last + 1)
    return *lengths, cell * itemsize


def two_at_a_time(axes: Axes, offsets: Sequence[_T]) -> Iterator[tuple[Axes, _T | None, _T]]:
    """Each call's axes, and its offsets along rows and columns. The innermost axes go together."""
    left = sorted(zip(axes, offsets, strict=True), key=lambda move: move[0])
    while left:
        axis, across = left.pop()
        # A roll may name an axis twice.
        outer, down = left.pop() if left and left[-1][0] != axis else (axis, None)
        yield (outer, axis), down, across


def run_limits(check: Check) -> Shape:
    """The integers of `check_runs`."""
    capacity, longest = (
        _NO_LIMIT if limit is None else min(limit, _NO_LIMIT)
        for limit in (check.capacity, check.longest)
    )
    return check.from_offsets, capacity, longest, check.runs_per_count


def index_limits(check: Check) -> Shape:
    """The integers of `check_indices`. The padding index goes as the int64 with its bits."""
    padding = check.padding_index or 0
    return check.stop, check.padding_index is not None, padding - 2**64 * (padding > _NO_LIMIT)
