"""The one reader of counts, lengths, offsets, indices and ids.

It checks known values at once. For the others it returns a `Check`, which the backend runs later.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypedDict

import jax
import numpy as np

from xla_ops._args import counting, results
from xla_ops._args.counting import Counts, Indices, Limit
from xla_ops._args.inputs import is_scalar
from xla_ops._args.integers import first_outside, is_known, saturated
from xla_ops._args.wording import describe, way_to_know
from xla_ops._backends.dispatch import Call, validate
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import INT32_MAX, integer_range, is_x64
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import (
    JAX,
    Library,
    dtype_of,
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


class RaggedFields(TypedDict):
    """The fields that every `plans.Ragged` has."""

    size: int
    from_offsets: bool
    counts_validated: bool
    is_unchecked: bool


@dataclass(slots=True)
class ParsedRuns:
    """The result of `read`, which fills in the fields as it goes."""

    op: str
    on_jax: bool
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
        if self.on_jax and formula is not EMPTY:
            results.check_jax_can_index(self.op, self.cause, self.size)
            results.check_jax_can_index(self.op, "x", self.length)
        stop = self.pending and self.pending.stop
        has_symbols = is_symbolic(*shape, self.size, self.length, self.longest, stop)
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
    flag, runs = counting.read_check(op, check), ParsedRuns(op, library is JAX)
    is_checked = flag is not False
    # Large integers that pass their check on a GPU stay there.
    indices_passed_on_gpu = counts_passed_on_gpu = False
    if indices:
        if is_checked and _suits_summary(indices.value, library):
            indices_passed_on_gpu = summaries.are_in_range(indices)
        _parse_indices(runs, indices, from_device=is_checked and not indices_passed_on_gpu)
    if counts:
        # Indices on the host are checked together with their counts, which say what is padding.
        needs_host_counts = is_known(runs.indices)
        if is_checked and _suits_summary(counts.argument.value, library):
            counts_passed_on_gpu = not needs_host_counts and _validate_on_gpu(runs, counts)
        if not counts_passed_on_gpu:
            _parse_counts(runs, counts, from_device=is_checked)
    are_counts_known = not counts or is_known(runs.counts)
    are_indices_known = not indices or is_known(runs.indices)
    is_all_readable = (are_counts_known or counts_passed_on_gpu) and (
        are_indices_known or indices_passed_on_gpu
    )

    sums = None
    if is_checked and (are_counts_known if counts else are_indices_known):
        limits = _make_check(runs, counts, indices, must_fill=True)
        sums = validate(limits, runs.counts, runs.indices if are_indices_known else None)
    if counts and are_counts_known:
        _settle_known_counts(runs, counts, sums)
    if indices:
        _narrow_indices(runs, indices.value)
    if runs.on_jax and not has_x:
        _place_result(runs, counts, indices)

    is_requested = bool(flag) and not is_all_readable
    has_symbols = is_symbolic(runs.size, runs.length, runs.longest, indices and indices.stop)
    if is_checked and (has_symbols or not is_all_readable):
        # Counts that fall short lose no data, so they are padded unless `check=True`.
        runs.pending = _make_check(runs, counts, indices, is_requested, is_requested=is_requested)
    # Under `checkify` a call returns a result beside its error, so bad values need a meaning.
    runs.is_unchecked = not is_checked or (is_requested and runs.on_jax)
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


def _parse_indices(runs: ParsedRuns, request: Indices, *, from_device: bool) -> None:
    indices = operands.read(runs.op, request.name, request.value, from_device=from_device)
    runs.indices = counting.one_for_each_entry(runs.op, request, indices)
    runs.size, runs.cause = runs.indices.shape[-1], request.name
    runs.padding_index = request.padding_index


def _parse_counts(
    runs: ParsedRuns, request: Counts, *, from_device: bool, infers_limits: bool = False
) -> None:
    """Parse the counts or offsets into `runs.counts`, with shape `(*batch, n)`.

    With `infers_limits`, the caller finds the missing limits from counts that stay unread.
    """
    op, (name, counts_arg, runs.from_offsets) = runs.op, request.argument
    if runs.indices is None:
        runs.size = request.capacity.length
        runs.cause = name if runs.size is None else request.capacity.argument
    runs.longest = request.longest and request.longest.length
    if request.elements is not None and not is_array(counts_arg) and is_symbolic(counts_arg):
        counts_arg = _fixed_if_bad(counts_arg, request) if from_device else counts_arg
        if runs.size is None and is_symbolic(counts_arg):
            runs.size = counts_arg * request.elements
    # A limit that the caller left out must be inferred from the values of the counts.
    missing_limit = (
        request.capacity if runs.size is None else request.longest if runs.longest is None else None
    )
    missing_limit = None if infers_limits else missing_limit
    if missing_limit and not from_device and (request.is_mask or not _is_host_scalar(counts_arg)):
        raise TypeError(
            f"{op}: `check=False` does not read `{name}`, so pass `{missing_limit.argument}=`"
        )
    if request.is_mask:
        counts: int | Array = _mask_as_counts(request, from_device, runs.on_jax)
    else:
        counts = operands.read(op, name, counts_arg, from_device=from_device)
    if request.fit:
        counts = request.fit(counts)
    else:
        counts = counting.one_for_each_run(op, request.argument, counts, request.batch)
    if missing_limit and not is_known(counts):
        raise _size_is_unknown(op, name, counts_arg if request.is_mask else counts, missing_limit)
    runs.counts = np.array([counts]) if isinstance(counts, int) else counts
    given = runs.counts.shape[-1] - int(runs.from_offsets)
    runs.length = given if request.elements is None else request.elements


def _suits_summary(value: Any, library: Library | None) -> bool:
    return is_on_gpu(value) and summaries.can_summarize(value, library)


def _validate_on_gpu(runs: ParsedRuns, request: Counts) -> bool:
    """Parse and settle counts or offsets without a copy to the host, if they surely are valid.

    If they may not be, return False. The caller must then parse them again.
    """
    _parse_counts(runs, request, from_device=False, infers_limits=True)
    if is_symbolic(runs.length) or (runs.on_jax and runs.counts.dtype != np.int32 and not is_x64()):
        return False
    summary = summaries.of_valid_runs(_make_check(runs, request, None, must_fill=True), runs.counts)
    if summary is None:
        return False
    if runs.size is None and request.is_repeat and summary.smallest_sum != summary.largest_sum:
        return False
    size = summary.largest_sum if runs.size is None else runs.size
    if runs.on_jax and size > INT32_MAX:  # On the host, equal counts may still need no indices.
        return False
    runs.size = size
    if request.longest and runs.longest is None:
        runs.longest = summary.longest
    # As for counts on the host: JAX's steps gain nothing from this, and offsets are no counts.
    runs.counts_validated = not (runs.on_jax or runs.from_offsets)
    return True


def _is_host_scalar(value: object) -> bool:
    return is_scalar(value) and (is_numpy(value) or not is_array(value))


def _fixed_if_bad(count: Any, request: Counts) -> Any:
    """Replace a PyTorch symbol that is a bad count by its value, to check it like an integer."""
    if not is_torch_symbol(count):
        return count
    size, total = request.capacity.length, count * request.elements
    is_wrong_total = size is not None and (
        exceeds(total, size) or (request.must_fill and exceeds(size, total))
    )
    return fixed(count) if is_wrong_total or exceeds(0, count) else count


def _mask_as_counts(request: Counts, from_device: bool, on_jax: bool) -> Array:
    assert request.batch is not None
    assert request.elements is not None
    mask, shape = request.argument.value, (*request.batch, request.elements)
    if is_numpy(mask) or (from_device and not is_traced(mask)):
        counts: HostArray = to_host(mask).astype(np.int32 if on_jax else np.int64).reshape(shape)
        return counts
    return operands.stacked(plans.Stack(shape, "int32"), [mask])


def _size_is_unknown(op: str, name: str, unread: object, limit: Limit) -> TypeError:
    return TypeError(
        f"{op}: `{name}` is {describe(unread)}, so the result's length is unknown. "
        f"Pass `{limit.argument}=`{way_to_know(unread)}."
    )


def _settle_known_counts(runs: ParsedRuns, request: Counts, sums: tuple[int, int] | None) -> None:
    """Infer the lengths that the caller left out, and narrow the counts for the backend.

    `sums` holds the smallest and the largest sum of an example, or None if the counts went
    unchecked.
    """
    if sums is None and not request.is_repeat:
        runs.counts = saturated(runs.counts, on_jax=runs.on_jax)
        return
    smallest, largest = sums or _correct_counts(runs)
    if runs.size is None:
        if request.is_repeat and smallest != largest:
            raise ValueError(
                f"{runs.op}: `{request.argument.name}` sums to {smallest} in one example and "
                f"{largest} in another. Pass `output_size=` and `fill_value=` to pad them."
            )
        runs.size = largest
    if runs.from_offsets and not runs.counts[..., :1].any():  # The steps are faster with counts.
        runs.counts, runs.from_offsets = np.diff(runs.counts), False
    if request.longest and runs.longest is None:
        lengths = np.diff(runs.counts) if runs.from_offsets else runs.counts
        runs.longest = int(lengths.max(initial=0))
    if is_symbolic(runs.size, runs.length, runs.longest):
        runs.counts = saturated(runs.counts, on_jax=runs.on_jax)
    elif not runs.length or largest > (INT32_MAX if runs.on_jax else 2**63 - 1):
        runs.counts = saturated(runs.counts, on_jax=False)
    elif runs.on_jax:
        runs.counts = runs.counts.astype(np.int32, copy=False)
    else:
        runs.counts = runs.counts.astype(np.int64, copy=False)
        runs.counts_validated = runs.counts.shape[-1] == runs.length


def _correct_counts(runs: ParsedRuns) -> tuple[int, int]:
    """Replace bad counts by valid ones that give the same result under `check=False`.

    Valid counts make a repeat cheaper. Return a lower and an upper bound on the examples' sums.
    """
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
    if padding is not None and first_outside(padding, *integer_range(dtype_of(runs.indices))):
        runs.padding_index = None  # No index can equal it.


def _place_result(runs: ParsedRuns, counts: Counts | None, indices: Indices | None) -> None:
    if counts:
        runs.counts = operands.placed(runs.counts, counts.argument.value)
        if runs.counts is counts.argument.value:
            runs.from_offsets = counts.argument.is_offsets
    elif indices:
        runs.indices = operands.placed(runs.indices, indices.value)
