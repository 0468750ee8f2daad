"""The part of `runs.read` that parses counts or offsets, and checks and narrows known ones."""

from typing import Any

import numpy as np

from xla_ops._args import counting
from xla_ops._args.counting import Counts, Indices, Limit
from xla_ops._args.inputs import is_scalar
from xla_ops._args.integers import is_known, saturated
from xla_ops._args.wording import describe, way_to_know
from xla_ops._backends.dispatch import cleared, validate
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import INT32_MAX, is_x64
from xla_ops._core.libraries import (
    Library,
    dtype_of,
    host_integers,
    is_array,
    is_numpy,
    is_on_gpu,
    is_traced,
    to_host,
)
from xla_ops._core.shapes import exceeds, fixed, is_symbolic, is_torch_symbol
from xla_ops._core.types import Array, HostArray
from xla_ops._ops import operands, summaries
from xla_ops._ops.parsed_runs import ParsedRuns, make_check, runs_per_count

# The steps of these libraries read counts in any of these dtypes.
_HOSTS = (Library.NUMPY, Library.TORCH)
_HOST_DTYPES = frozenset(map(np.dtype, (np.uint8, np.int32, np.int64)))


def read_counts(
    runs: ParsedRuns, request: Counts, indices: Indices | None, is_checked: bool
) -> bool:
    """Parse the counts, and check them if they can be read. Return whether they could."""
    name, counts, runs.from_offsets = request.argument
    if indices is None:
        runs.size, argument, _ = request.capacity
        runs.cause = name if runs.size is None else argument
    if request.longest:
        runs.longest = request.longest.length
    if is_checked and (array := host_integers(counts)) is not None:
        counts = array
    elif is_checked and _settle_on_gpu(runs, request):
        return True
    else:
        counts = _parsed_counts(runs, request, from_device=is_checked)
    _set_counts(runs, request, counts)
    if not is_known(runs.counts):
        _require_limits(runs, request)
        return False
    if not is_checked and not request.is_repeat:
        runs.counts = saturated(runs.counts, on_jax=runs.on_jax)
        return True
    sums = _checked_sums(runs, request, indices) if is_checked else _correct_counts(runs)
    _settle_known_counts(runs, request, *sums)
    return True


def _parsed_counts(runs: ParsedRuns, request: Counts, *, from_device: bool) -> int | Array:
    """Parse counts or offsets in any form."""
    name, counts, _ = request.argument
    if request.elements is not None and not is_array(counts) and is_symbolic(counts):
        counts = _fixed_if_bad(counts, request) if from_device else counts
        if runs.size is None and is_symbolic(counts):
            runs.size = counts * request.elements
    if (
        not from_device
        and (limit := _missing_limit(runs, request))
        and not _is_host_scalar(request)
    ):
        raise TypeError(
            f"{runs.op}: `check=False` does not read `{name}`, so pass `{limit.argument}=`"
        )
    if request.is_mask:
        return _mask_as_counts(runs, request, from_device=from_device)
    # A byte for each count is all that a repeat's kernel needs.
    if request.is_repeat and runs.library in _HOSTS and _is_readable_bytes(counts, from_device):
        return to_host(counts)
    return operands.read(runs.op, name, counts, from_device=from_device)


def _set_counts(runs: ParsedRuns, request: Counts, counts: int | Array) -> None:
    """Check the shape of parsed counts, and keep them as `(*batch, n)`."""
    if request.fit:
        counts = request.fit(counts)
    else:
        counts = counting.one_for_each_run(runs.op, request.argument, counts, request.batch)
    runs.counts = np.array([counts]) if isinstance(counts, int) else counts
    elements = request.elements
    runs.length = runs.counts.shape[-1] - int(runs.from_offsets) if elements is None else elements
    runs.has_symbols |= is_symbolic(runs.size, runs.length, runs.longest)


def _missing_limit(runs: ParsedRuns, request: Counts) -> Limit | None:
    """Return a limit that the caller left out, which only the values of the counts can give."""
    if runs.size is None:
        return request.capacity
    return request.longest if runs.longest is None else None


def _require_limits(runs: ParsedRuns, request: Counts) -> None:
    if limit := _missing_limit(runs, request):
        unread = request.argument.value if request.is_mask else runs.counts
        raise TypeError(
            f"{runs.op}: `{request.argument.name}` is {describe(unread)}, so the result's length "
            f"is unknown. Pass `{limit.argument}=`{way_to_know(unread)}."
        )


def _checked_sums(runs: ParsedRuns, request: Counts, indices: Indices | None) -> tuple[int, int]:
    """Check known counts, and any known indices. Return the smallest and the largest sum."""
    counts, size = runs.counts, runs.size
    # Mostly a kernel clears the counts, and then no `Check` has to be made.
    if not (indices or runs.has_symbols) and counts.shape[-1] == runs.length + int(
        runs.from_offsets
    ):
        sums = cleared(counts, runs.from_offsets, size, runs.longest)
        if sums and (size is None or sums[0] == size or not request.must_fill):
            return sums
    check = make_check(runs, request, indices, must_fill=True)
    return validate(check, counts, runs.known_indices)


def _settle_on_gpu(runs: ParsedRuns, request: Counts) -> bool:
    """Parse and settle large counts on a GPU without a copy to the host, if they surely are valid.

    If they may not be, return False. The caller must then parse them again.
    """
    counts = request.argument.value
    # Indices on the host are checked together with their counts, which say what is padding.
    if is_known(runs.indices) or not (
        is_on_gpu(counts) and summaries.can_summarize(counts, runs.library)
    ):
        return False
    if request.is_mask:
        counts = _mask_as_counts(runs, request, from_device=False)
    else:
        counts = operands.read(runs.op, request.argument.name, counts, from_device=False)
    _set_counts(runs, request, counts)
    if runs.has_symbols or (runs.on_jax and runs.counts.dtype != np.int32 and not is_x64()):
        return False
    summary = summaries.of_valid_runs(make_check(runs, request, None, must_fill=True), runs.counts)
    if summary is None:
        return False
    # So long a repeat works only if its counts are equal, which the host can see.
    if runs.on_jax and (summary.largest_sum if runs.size is None else runs.size) > INT32_MAX:
        return False
    _infer_size(runs, request, summary.smallest_sum, summary.largest_sum)
    if request.longest and runs.longest is None:
        runs.longest = summary.longest
    # JAX's steps gain nothing from this flag, and it promises counts in place of offsets.
    runs.counts_validated = not (runs.on_jax or runs.from_offsets)
    return True


def _is_readable_bytes(counts: object, from_device: bool) -> bool:
    if not (is_array(counts) and counts.ndim and dtype_of(counts) == np.uint8):
        return False
    return is_numpy(counts) or (from_device and not is_traced(counts))


def _is_host_scalar(request: Counts) -> bool:
    value = request.argument.value
    return not request.is_mask and is_scalar(value) and (is_numpy(value) or not is_array(value))


def _fixed_if_bad(count: Any, request: Counts) -> Any:
    """Replace a PyTorch symbol that is a bad count by its value, to check it like an integer."""
    if not is_torch_symbol(count):
        return count
    size, total = request.capacity.length, count * request.elements
    is_wrong_total = size is not None and (
        exceeds(total, size) or (request.must_fill and exceeds(size, total))
    )
    return fixed(count) if is_wrong_total or exceeds(0, count) else count


def _mask_as_counts(runs: ParsedRuns, request: Counts, *, from_device: bool) -> Array:
    assert request.batch is not None
    assert request.elements is not None
    mask, shape = request.argument.value, (*request.batch, request.elements)
    if not (is_numpy(mask) or (from_device and not is_traced(mask))):
        dtype = "uint8" if getattr(mask, "is_cpu", False) else "int32"
        return operands.stacked(plans.Stack(shape, dtype), [mask])
    booleans = to_host(mask).reshape(shape)
    if runs.library not in _HOSTS:
        return booleans.astype(np.int32 if runs.on_jax else np.int64)
    # Some libraries write 255 for true.
    counts: HostArray = booleans.view(np.uint8)
    return counts if counts.max(initial=0) <= 1 else np.minimum(counts, 1)


def _infer_size(runs: ParsedRuns, request: Counts, smallest: int, largest: int) -> None:
    """Take a size that the caller left out from the smallest and the largest sum of an example."""
    if runs.size is None:
        if request.is_repeat and smallest != largest:
            raise ValueError(
                f"{runs.op}: `{request.argument.name}` sums to {smallest} in one example and "
                f"{largest} in another. Pass `output_size=` and `fill_value=` to pad them."
            )
        runs.size = largest
        runs.has_symbols |= type(largest) is not int


def _settle_known_counts(runs: ParsedRuns, request: Counts, smallest: int, largest: int) -> None:
    """Infer the lengths that the caller left out, and narrow valid counts for the backend."""
    _infer_size(runs, request, smallest, largest)
    counts = runs.counts
    # The steps are faster with counts.
    if runs.from_offsets and not (counts.item(0) if counts.ndim == 1 else counts[..., 0].any()):
        counts, runs.from_offsets = counts[..., 1:] - counts[..., :-1], False
    if request.longest and runs.longest is None:
        lengths = np.diff(counts) if runs.from_offsets else counts
        runs.longest = lengths.item(lengths.argmax()) if lengths.size else 0
    if runs.has_symbols:
        runs.counts = saturated(counts, on_jax=runs.on_jax)
    elif not runs.length or largest > (INT32_MAX if runs.on_jax else 2**63 - 1):
        runs.counts = saturated(counts, on_jax=False)
    elif runs.on_jax:
        runs.counts = counts.astype(np.int32, copy=False)
    else:
        is_read_as_is = counts.dtype in _HOST_DTYPES and runs.library in _HOSTS
        runs.counts = counts if is_read_as_is else counts.astype(np.int64, copy=False)
        runs.counts_validated = counts.shape[-1] == runs.length


def _correct_counts(runs: ParsedRuns) -> tuple[int, int]:
    """Replace bad counts by valid ones that give the same result under `check=False`.

    Valid counts make a repeat cheaper. Return a lower and an upper bound on the examples' sums.
    """
    is_plain = not runs.has_symbols and runs.counts.shape[-1] == runs.length
    if is_plain and (sums := cleared(runs.counts, False, runs.size, None)):
        return sums
    runs.counts = np.maximum(runs.counts, 0)
    smallest, largest = validate(Check(runs.op, runs_per_count=runs_per_count(runs)), runs.counts)
    if runs.size is None or is_symbolic(largest, runs.size) or largest <= runs.size:
        return smallest, largest
    ends = np.cumsum(runs.counts, axis=-1, dtype=np.int64 if largest < 2**63 else object)
    runs.counts = np.diff(np.minimum(ends, min(runs.size, int(ends.max()))), prepend=0)
    return 0, runs.size
