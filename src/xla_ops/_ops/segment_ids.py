"""Reads `segment_ids` and `num_segments`, for the ops that take them in place of counts."""

import contextlib

import numpy as np

from xla_ops._args import counting, results, static
from xla_ops._args.counting import Indices
from xla_ops._args.integers import is_known
from xla_ops._args.wording import describe, way_to_know
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.dtypes import can_hold, index_dtype, widest_integer
from xla_ops._core.libraries import dtype_of, is_numpy, library_of
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import Array, Shape
from xla_ops._ops import operands, runs
from xla_ops._ops.parsed_runs import ParsedRuns
from xla_ops._reference.grouping import IDS_AFTER_INDICES, USED_INDICES

NAME = "segment_ids"


def segment_count(op: str, num_segments: object) -> int:
    if exceeds(0, segments := static.length(op, "num_segments", num_segments)):
        raise ValueError(f"{op}: `num_segments` must not be negative, got {segments}")
    return segments


def request_for(ids: object, segments: int, batch: Shape | None) -> Indices:
    return Indices(NAME, ids, stop=segments + 1, batch=batch, padding_index=-1, are_ids=True)


def read(
    op: str,
    x: Array,
    ids: object,
    num_segments: object,
    check: object,
    batch: Shape,
    axis: int,
    indices: Indices | None,
) -> ParsedRuns:
    """Read one id for each entry. In the result, the ids take the place of the counts."""
    if num_segments is None:
        segments = _inferred_count(op, ids, counting.read_check(op, check))
    else:
        segments = segment_count(op, num_segments)
    results.check_size(op, NAME if num_segments is None else "num_segments", (*batch, segments), 4)
    request, library = request_for(ids, segments, batch), library_of(x)
    parsed = runs.read(op, library, check, indices=request)
    if parsed.on_jax:
        results.check_jax_can_index(op, "num_segments", segments + 1)
    entries = runs.read(op, library, False, indices=indices) if indices else None
    size = entries.size if entries else x.shape[axis]
    if parsed.size != size:
        each = "of `indices`" if entries else "along the axis"
        raise ValueError(
            f"{op}: `{NAME}` must have shape {(*batch, size)}, with one id for each entry {each}, "
            f"got {(*batch, parsed.size)}"
        )
    if indices and entries and counting.read_check(op, check) is not False:
        parsed = _after_checking(x, check, request, parsed, indices, entries)
    parsed.counts, parsed.indices = parsed.indices, entries and entries.indices
    parsed.padding_index = entries.padding_index if entries else None
    dtype = index_dtype(size, segments + 1) if parsed.on_jax else widest_integer(on_jax=False)
    parsed.length, parsed.ids = segments, plans.Ids(segments, dtype.name)
    return parsed


def _inferred_count(op: str, ids_arg: object, check: bool | None) -> int:
    ids = operands.read(op, NAME, ids_arg, from_device=check is not False)
    if not is_known(ids):
        reason = (
            f"`check=False` does not read `{NAME}`, so pass `num_segments=`"
            if check is False
            else f"`{NAME}` is {describe(ids)}, so the number of segments is unknown. "
            f"Pass `num_segments=`{way_to_know(ids)}."
        )
        raise TypeError(f"{op}: {reason}")
    return 0 if isinstance(ids, int) or not ids.size else max(int(ids.max()) + 1, 0)


def _after_checking(
    x: Array,
    check: object,
    request: Indices,
    ids: ParsedRuns,
    indices: Indices,
    entries: ParsedRuns,
) -> ParsedRuns:
    """Check the indices of the entries that have a segment, and return the ids to go on with.

    A call has one check. So if that of the indices must wait, it gets a call of its own, which
    passes the ids on. Where it cannot raise it poisons them, and then they fail their own check.
    """
    op, library = ids.op, ids.library
    with contextlib.suppress(ValueError):  # Mostly, even the padding has valid indices.
        if runs.read(op, library, check, indices=indices).pending is None:
            return ids
    shape, dtype = tuple(ids.indices.shape), widest_integer(on_jax=ids.on_jax)
    plan = plans.Entries((len(shape) - 1,), request.stop - 1, dtype.name)
    given, padding = entries.indices, entries.padding_index
    if is_numpy(given) and is_numpy(ids.indices):  # An error should show a value before narrowing.
        given, padding = operands.read(op, indices.name, indices.value), indices.padding_index
    valid = np.array(padding if can_hold(dtype_of(given), padding) else 0, dtype_of(given))
    used = Call(USED_INDICES, plan).run_beside(None, given, ids.indices, valid)
    checked = runs.read(
        op, library, check, indices=indices._replace(value=used, padding_index=padding)
    )
    if checked.pending is None:
        return ids
    call = Call(IDS_AFTER_INDICES, plan, check=checked.pending)
    passed = call.run_beside(x, ids.indices, checked.indices)
    return runs.read(op, library, check, indices=request._replace(value=passed))
