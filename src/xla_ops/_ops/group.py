"""The public function that sorts unsorted ids into runs."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, overload

import jax
import numpy as np

from xla_ops._args import counting, results
from xla_ops._args.inputs import library_for
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.libraries import JAX
from xla_ops._core.plans import planner
from xla_ops._core.types import ArrayT, DType, Integer, NestedIntegers, Shape
from xla_ops._ops import runs
from xla_ops._ops.entry import public
from xla_ops._ops.segment_ids import request_for, segment_count
from xla_ops._reference.grouping import GROUP, GROUP_INVERSE, GROUP_POSITIONS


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

    @property
    def inverse(self) -> ArrayT:
        """The inverse of `order`: where each id lies once they are sorted.

        This and `positions` are computed each time that they are read.
        """
        result: ArrayT = _derived(self.order, self.counts, gives_positions=False)
        return result

    @property
    def positions(self) -> ArrayT:
        """For each id in the original order, how many equal ones precede it. Padding gets 0."""
        result: ArrayT = _derived(self.order, self.counts, gives_positions=True)
        return result


@public
def _derived(order: Any, counts: Any, *, gives_positions: bool) -> Any:
    plan = plans.Ragged(
        size=order.shape[-1], from_offsets=False, counts_validated=False, is_unchecked=False
    )
    return Call(GROUP_POSITIONS if gives_positions else GROUP_INVERSE, plan).run(order, counts)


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
    """Sort ids along their last axis, and count them.

    With `g = group(ids, n)`, `segment_reduce(x, counts=g.counts, indices=g.order)` sums `x` by id.
    That pays for ids that are used again. Otherwise pass them as `segment_ids=`.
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
    >>> groups.inverse.tolist(), groups.positions.tolist()
    ([2, 0, 4, 3, 1], [0, 0, 0, 1, 1])
    """
    op, name = "group", "segment_ids"
    library = library_for(op, name, segment_ids, num_segments=num_segments)
    segments = segment_count(op, num_segments)
    request = request_for(segment_ids, segments, batch=None)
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
