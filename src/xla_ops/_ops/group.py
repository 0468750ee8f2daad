"""The public function that sorts unsorted ids into runs."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, overload

import jax
import numpy as np

from xla_ops._args import counting, results, static
from xla_ops._args.counting import Indices
from xla_ops._args.inputs import library_for
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.libraries import JAX
from xla_ops._core.plans import planner
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import ArrayT, DType, Integer, NestedIntegers, Shape
from xla_ops._ops import runs
from xla_ops._ops.entry import public
from xla_ops._reference.ragged import GROUP


class Groups(NamedTuple, Generic[ArrayT]):
    """What `group` returns.

    Attributes
    ----------
    order
        The stable argsort of the ids, with the padding last.
    counts
        How many ids each segment has, of shape `(..., num_segments)`.
    ok
        False for an example with an id out of range, if that did not raise: with `check=False`,
        or where the other fields are poisoned.

    Examples
    --------
    >>> Groups._fields
    ('order', 'counts', 'ok')
    """

    order: ArrayT
    counts: ArrayT
    ok: ArrayT


@overload
def group(
    segment_ids: ArrayT, num_segments: Integer, *, check: bool | None = None
) -> Groups[ArrayT]: ...
@overload
def group(
    segment_ids: Sequence[NestedIntegers], num_segments: Integer, *, check: bool | None = None
) -> Groups[jax.Array]: ...
@public
def group(segment_ids: Any, num_segments: Integer, *, check: bool | None = None) -> Groups[Any]:
    """Sort ids along their last axis, and count them: the way in for unsorted ids.

    With `g = group(ids, n)`, `segment_reduce(x, counts=g.counts, indices=g.order)` sums `x` by id.
    The results are int32 if the ids are, and else have the default integer dtype.

    Parameters
    ----------
    segment_ids
        Leading axes are a batch. An id of -1 or `num_segments` is padding, which sorts last and is
        not counted.
    num_segments
        The static number of segments.
    check
        As in `repeat`. With False, any other id out of range is padding too, and makes `ok` false.

    Examples
    --------
    >>> groups = group(jnp.array([2, 0, 3, 2, 0]), 3)
    >>> groups.order
    Array([1, 4, 0, 3, 2], dtype=int32)
    >>> groups.counts
    Array([2, 0, 2], dtype=int32)
    """
    op, name = "group", "segment_ids"
    library = library_for(op, name, segment_ids, num_segments=num_segments)
    segments = static.length(op, "num_segments", num_segments)
    if exceeds(0, segments):
        raise ValueError(f"{op}: `num_segments` must not be negative, got {segments}")
    request = Indices(name, segment_ids, stop=segments + 1, batch=None, padding_index=-1)
    parsed = runs.read(op, library, check, indices=request, has_x=False)
    shape, batch = tuple(parsed.indices.shape), tuple(parsed.indices.shape[:-1])
    dtype = counting.id_dtype(op, name, segment_ids, parsed.size, library)
    results.check_size(op, name, shape, dtype.itemsize)
    results.check_size(op, "num_segments", (*batch, segments), dtype.itemsize)
    if library is JAX:
        results.check_jax_can_index(op, "num_segments", segments + 1)
        results.check_jax_can_index(op, name, parsed.size)
    call = _plan((*shape, segments), dtype, parsed.is_unchecked, parsed.pending)
    return Groups(*call.run_beside(segment_ids, parsed.indices))


@planner
def _plan(lengths: Shape, dtype: DType, is_unchecked: bool, check: Check | None) -> Call:
    """Plan the call. `lengths` holds the shape of the ids, and then the number of segments."""
    *batch, size, segments = lengths
    plan = plans.Group(segments=segments, dtype=dtype.name, is_unchecked=is_unchecked)
    fields = ((*batch, size), dtype), ((*batch, segments), dtype), (tuple(batch), np.dtype(bool))
    return Call(GROUP, plan, results=fields, check=check)
