"""Describes a check to the kernels that carry it out."""

from xla_ops._core.checks import Check
from xla_ops._core.kernels import Kernel
from xla_ops._core.types import Shape

# On JAX, one handler runs both kernels and writes the error message.
CHECK_HANDLER = "check_v1"
CHECK_RUNS = Kernel("check_runs", CHECK_HANDLER)
CHECK_INDICES = Kernel("check_indices", CHECK_HANDLER)
_NO_LIMIT = 2**63 - 1


def run_limits(check: Check) -> Shape:
    """Return the static integers of `CHECK_RUNS`."""
    capacity, longest = (
        _NO_LIMIT if limit is None else min(limit, _NO_LIMIT)
        for limit in (check.capacity, check.longest)
    )
    return check.from_offsets, capacity, longest, check.runs_per_count


def index_limits(check: Check) -> Shape:
    """Return the static integers of `CHECK_INDICES`. A large padding index wraps into int64."""
    padding = check.padding_index or 0
    return check.stop, check.padding_index is not None, padding - 2**64 * (padding > _NO_LIMIT)
