"""The one reader of counts, lengths, offsets, indices and ids.

It checks known values at once. For the others it returns a `Check`, which the backend runs later.
"""

import jax
import numpy as np

from xla_ops._args import counting, static
from xla_ops._args.counting import Counts, Indices
from xla_ops._args.integers import is_known, saturated
from xla_ops._backends.dispatch import validate
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, can_hold, integer_range, is_x64
from xla_ops._core.libraries import (
    Library,
    dtype_of,
    is_array,
    is_numpy,
    is_on_gpu,
)
from xla_ops._core.shapes import is_symbolic
from xla_ops._ops import operands, summaries
from xla_ops._ops.parsed_runs import ParsedRuns, make_check
from xla_ops._ops.run_counts import read_counts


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
    are_counts_open = counts is not None and not read_counts(
        runs, counts, indices, flag is not False
    )
    if indices:
        if not counts and flag is not False and runs.known_indices is not None:
            validate(make_check(runs, None, indices, must_fill=False), None, runs.known_indices)
        _narrow_indices(runs, indices.value)
    if runs.on_jax and not has_x:
        _place_result(runs, counts, indices)
    if flag is False:
        runs.is_unchecked = True
    elif are_counts_open or are_indices_open or runs.has_symbols:
        is_requested = bool(flag) and (are_counts_open or are_indices_open)
        # Counts that fall short lose no data, so they are padded unless `check=True`.
        runs.pending = make_check(runs, counts, indices, is_requested, is_requested=is_requested)
        # Under `checkify` a call returns a result beside its error, so bad values need a meaning.
        runs.is_unchecked = is_requested and runs.on_jax
    return runs


def _read_indices(runs: ParsedRuns, request: Indices, is_checked: bool) -> bool:
    """Parse the indices. Return whether they are on the host, or have passed on their GPU."""
    has_passed = (
        is_checked
        and is_on_gpu(request.value)
        and summaries.can_summarize(request.value, runs.library)
        and summaries.are_in_range(request)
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
