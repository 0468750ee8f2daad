"""The one reader of counts, lengths, offsets, indices and ids.

It checks known values at once. For the others it returns a `Check`, which the backend runs later.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypedDict

import jax
import numpy as np

from xla_ops._args import counting, results, static
from xla_ops._args.counting import Counts, Indices, Limit
from xla_ops._args.inputs import is_scalar
from xla_ops._args.integers import is_known, saturated
from xla_ops._args.wording import describe, way_to_know
from xla_ops._backends.dispatch import Call, cleared, validate
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import INT32_MAX, can_hold, integer_range, is_x64
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import (
    JAX,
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
from xla_ops._core.types import Array, HostArray, Shape
from xla_ops._ops import operands, summaries
from xla_ops._reference.reshaping import EMPTY

_P = ParamSpec("_P")
# The steps of these libraries read counts in any of these dtypes.
_HOSTS = (Library.NUMPY, Library.TORCH)
_HOST_DTYPES = frozenset(map(np.dtype, (np.uint8, np.int32, np.int64)))


class RaggedFields(TypedDict):
    """The fields that every `plans.Ragged` has."""

    size: int
    from_offsets: bool
    counts_validated: bool
    is_unchecked: bool


class ParsedRuns:
    """The result of `read`, which fills in the fields as it goes."""

    def __init__(self, op: str, library: Library | None) -> None:
        self.op, self.library, self.on_jax = op, library, library is JAX

    # The operands: counts or offsets, and indices or ids. Each is None if the op does not take it.
    counts: Any = None
    indices: Any = None
    # `length` is the number of runs, and `size` the number of positions that they lie in. `cause`
    # names the argument that decides `size`.
    length: int = 0
    size: Any = None
    cause: str = ""
    # The maximum length of one run, if the op limits that.
    longest: Any = None
    # The value that marks padding in the operand `indices`. Narrowing may have changed it.
    padding_index: int | None = None
    # These three are as in `plans.Ragged`.
    from_offsets: bool = False
    counts_validated: bool = False
    is_unchecked: bool = False
    # Whether a length or a limit is a symbol.
    has_symbols: bool = False
    # The check that remains to be run once the operands have values.
    pending: Check | None = None

    @property
    def fields(self) -> RaggedFields:
        return {
            "size": self.size,
            "from_offsets": self.from_offsets,
            "counts_validated": self.counts_validated,
            "is_unchecked": self.is_unchecked,
        }

    def call(
        self,
        formula: Formula,
        shape: Shape,
        plan: Callable[_P, object],
        /,
        *arguments: _P.args,
        **fields: _P.kwargs,
    ) -> Call:
        """Return a call that takes these operands, runs the pending check, and gives `shape`."""
        if not self.on_jax:  # The cache is there for a call to keep its compiled function.
            return Call(formula, plan(*arguments, **fields), shape, None, (), self.pending)
        if formula is not EMPTY:
            results.check_jax_can_index(self.op, self.cause, self.size)
            results.check_jax_can_index(self.op, "x", self.length)
        has_symbols = self.has_symbols or is_symbolic(*shape)
        make: Callable[..., Call] = _make_call if has_symbols else _cached_call
        return make(formula, shape, self.pending, plan, *arguments, **fields)

    def empty_call(self, shape: Shape) -> Call:
        """Return the call for a result with no elements. It takes `x` and the counts."""
        return self.call(EMPTY, shape, plans.Reshape, shape)


def _make_call(
    formula: Formula,
    shape: Shape,
    check: Check | None,
    plan: Any,
    /,
    *arguments: Any,
    **fields: Any,
) -> Call:
    return Call(formula, plan(*arguments, **fields), shape, check=check)


_cached_call = functools.lru_cache(maxsize=1024)(_make_call)


def read(
    op: str,
    library: Library | None,
    check: object,
    counts: Counts | None = None,
    indices: Indices | None = None,
    *,
    has_x: bool = True,
) -> ParsedRuns:
    """Parse and check an op's counts and indices, for a call on `library`.

    `check` is the caller's unparsed argument. With `has_x=False`, the op has no data array, so its
    result goes on the device of these integers.
    """
    runs = ParsedRuns(op, library)
    flag = None if check is None else static.flag(op, "check", check)
    # An argument is "open" if it is traced or left unread, so that its check is still to do.
    are_indices_open = indices is not None and not _read_indices(runs, indices, flag is not False)
    are_counts_open = counts is not None and not _read_counts(
        runs, counts, indices, flag is not False
    )
    if indices:
        if not counts and flag is not False and is_known(runs.indices):
            validate(_make_check(runs, None, indices, must_fill=False), None, runs.indices)
        _narrow_indices(runs, indices.value)
    if runs.on_jax and not has_x:
        _place_result(runs, counts, indices)
    if flag is False:
        runs.is_unchecked = True
    elif are_counts_open or are_indices_open or runs.has_symbols:
        is_requested = bool(flag) and (are_counts_open or are_indices_open)
        # Counts that fall short lose no data, so they are padded unless `check=True`.
        runs.pending = _make_check(runs, counts, indices, is_requested, is_requested=is_requested)
        # Under `checkify` a call returns a result beside its error, so bad values need a meaning.
        runs.is_unchecked = is_requested and runs.on_jax
    return runs


def _make_check(
    runs: ParsedRuns,
    counts: Counts | None,
    indices: Indices | None,
    must_fill: bool,
    *,
    is_requested: bool = False,
) -> Check:
    """Return the `Check` for the operands in their current form."""
    name, stop = (indices.name, indices.stop) if indices else (None, 0)
    if not counts:
        return Check(
            runs.op,
            indices_name=name,
            stop=stop,
            padding_index=runs.padding_index,
            is_requested=is_requested,
        )
    return Check(
        runs.op,
        runs_name=counts.argument.name,
        from_offsets=runs.from_offsets,
        from_mask=counts.is_mask,
        capacity=runs.size,
        capacity_words=counts.capacity.words,
        longest=runs.longest,
        longest_words=counts.longest.words if counts.longest else "",
        runs_per_count=_runs_per_count(runs),
        must_fill=must_fill and counts.must_fill,
        indices_name=name,
        stop=stop,
        padding_index=runs.padding_index,
        is_requested=is_requested,
    )


def _runs_per_count(runs: ParsedRuns) -> int:
    return 1 if runs.from_offsets or runs.counts.shape[-1] == runs.length else runs.length


def _read_indices(runs: ParsedRuns, request: Indices, is_checked: bool) -> bool:
    """Parse the indices. Return whether they are on the host, or have passed on their GPU."""
    has_passed = (
        is_checked and _suits_summary(request.value, runs) and summaries.are_in_range(request)
    )
    indices = operands.read(
        runs.op, request.name, request.value, from_device=is_checked and not has_passed
    )
    runs.indices = counting.one_for_each_entry(runs.op, request, indices)
    runs.size, runs.cause = runs.indices.shape[-1], request.name
    runs.padding_index, runs.has_symbols = (
        request.padding_index,
        is_symbolic(runs.size, request.stop),
    )
    return has_passed or is_known(runs.indices)


def _read_counts(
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
    # Indices on the host are checked together with their counts, which say what is padding.
    elif is_checked and not is_known(runs.indices) and _passes_on_gpu(runs, request):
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
    runs.length = runs.counts.shape[-1] - runs.from_offsets if elements is None else elements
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
    if not (indices or runs.has_symbols) and counts.shape[-1] == runs.length + runs.from_offsets:
        sums = cleared(counts, runs.from_offsets, size, runs.longest)
        if sums and (size is None or sums[0] == size or not request.must_fill):
            return sums
    check = _make_check(runs, request, indices, must_fill=True)
    return validate(check, counts, runs.indices if is_known(runs.indices) else None)


def _suits_summary(value: Any, runs: ParsedRuns) -> bool:
    return is_on_gpu(value) and summaries.can_summarize(value, runs.library)


def _passes_on_gpu(runs: ParsedRuns, request: Counts) -> bool:
    """Parse and settle large counts on a GPU without a copy to the host, if they surely are valid.

    If they may not be, return False. The caller must then parse them again.
    """
    counts = request.argument.value
    if not _suits_summary(counts, runs):
        return False
    if request.is_mask:
        counts = _mask_as_counts(runs, request, from_device=False)
    else:
        counts = operands.read(runs.op, request.argument.name, counts, from_device=False)
    _set_counts(runs, request, counts)
    if runs.has_symbols or (runs.on_jax and runs.counts.dtype != np.int32 and not is_x64()):
        return False
    summary = summaries.of_valid_runs(_make_check(runs, request, None, must_fill=True), runs.counts)
    if summary is None:
        return False
    # On the host, equal counts may need no indices even so.
    if runs.on_jax and (summary.largest_sum if runs.size is None else runs.size) > INT32_MAX:
        return False
    _infer_size(runs, request, summary.smallest_sum, summary.largest_sum)
    if request.longest and runs.longest is None:
        runs.longest = summary.longest
    # As for counts on the host: JAX's steps gain nothing from this, and offsets are no counts.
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
    smallest, largest = validate(Check(runs.op, runs_per_count=_runs_per_count(runs)), runs.counts)
    if runs.size is None or is_symbolic(largest, runs.size) or largest <= runs.size:
        return smallest, largest
    ends = np.cumsum(runs.counts, axis=-1, dtype=np.int64 if largest < 2**63 else object)
    runs.counts = np.diff(np.minimum(ends, min(runs.size, int(ends.max()))), prepend=0)
    return 0, runs.size


def _narrow_indices(runs: ParsedRuns, indices_arg: object) -> None:
    """Narrow the indices to the backend's dtype. Out-of-range values stay out of range."""
    indices, padding = runs.indices, runs.padding_index
    if is_known(indices) and (is_numpy(indices_arg) or not is_array(indices_arg)):
        narrowed = (
            indices if runs.indices.dtype == np.int32 else saturated(indices, on_jax=runs.on_jax)
        )
        runs.indices = narrowed
        lowest, highest = integer_range(runs.indices.dtype)
        if padding is not None and narrowed is not indices and not lowest < padding < highest:
            # Narrowing may have made other indices equal `padding_index`, so mark padding with a
            # new value.
            others = np.maximum(narrowed, lowest + 1)
            runs.indices, runs.padding_index = np.where(indices == padding, lowest, others), lowest
            return
    else:
        runs.indices = indices_arg if is_known(indices) else indices
        if runs.on_jax and runs.indices.dtype.itemsize == 8 and not is_x64():
            with jax.enable_x64(True):  # The array was made with x64 on, and would now wrap around.
                narrowing = plans.Stack(runs.indices.shape, "int32", (-INT32_MAX - 1, INT32_MAX))
                runs.indices = operands.stacked(narrowing, [runs.indices])
    if not can_hold(dtype_of(runs.indices), padding):
        runs.padding_index = None  # No index can equal it.


def _place_result(runs: ParsedRuns, counts: Counts | None, indices: Indices | None) -> None:
    if counts:
        runs.counts = operands.placed(runs.counts, counts.argument.value)
        if runs.counts is counts.argument.value:
            runs.from_offsets = counts.argument.is_offsets
    elif indices:
        runs.indices = operands.placed(runs.indices, indices.value)
