"""The public function that sorts unsorted ids into runs."""

import functools
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, overload

import jax
import numpy as np

from xla_ops._args import counting, indexing, results, static
from xla_ops._args.inputs import library_for
from xla_ops._backends import dispatch
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.libraries import JAX, is_numpy
from xla_ops._core.plans import planner
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import ArrayT, DType, Integer, NestedIntegers, Shape
from xla_ops._ops import operands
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
        For each example: false where an unread id was negative or above `num_segments`.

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
        Leading axes are a batch. An id equal to `num_segments` is padding, which sorts last and is
        not counted. Any other id out of range raises if it is known. If it is traced, it is padding
        too, and makes `ok` false.
    num_segments
        The static number of segments.
    check
        As in `repeat`.

    Examples
    --------
    >>> groups = group(jnp.array([2, 0, 3, 2, 0]), 3)
    >>> groups.order
    Array([1, 4, 0, 3, 2], dtype=int32)
    >>> groups.counts
    Array([2, 0, 2], dtype=int32)
    """
    op, name = "group", "segment_ids"
    on_jax = library_for(op, name, segment_ids, num_segments=num_segments) is JAX
    segments, check = (
        static.length(op, "num_segments", num_segments),
        counting.read_check(op, check),
    )
    if exceeds(0, segments):
        raise ValueError(f"{op}: `num_segments` must not be negative, got {segments}")
    found = operands.read(op, name, segment_ids, from_device=check is not False)
    if isinstance(found, int) or not found.ndim:
        raise ValueError(f"{op}: `{name}` must have at least one axis, got shape ()")
    shape, asked = tuple(found.shape), counting.Request(op, name, None, True, None)
    if on_jax:
        results.check_jax_can_index(op, name, shape[-1])
    dtype = counting.id_dtype(asked, segment_ids, shape[-1], on_jax=on_jax)
    results.check_size(op, name, shape, dtype.itemsize)
    results.check_size(op, "num_segments", (*shape[:-1], segments), dtype.itemsize)
    if on_jax:
        results.check_jax_can_index(op, "num_segments", segments + 1)
    advice = f". Mark padding with {segments}, or pass `check=False` to drop all other ids too."
    in_range = plans.RangeCheck(segments, f"{op}: `{name}` must be in 0..{segments}", advice)
    validate = functools.partial(indexing.check_range, in_range)
    ids, validated = operands.indices(segment_ids, found, segments + 1, on_jax=on_jax), False
    if is_numpy(found) and check is not False and not is_symbolic(segments):
        validate(found)
        validated = True
    elif check:
        ids = dispatch.checked(in_range, validate, operands.placed(ids, segment_ids, on_jax=on_jax))
    call = _plan((*shape, segments), dtype, validated)
    return Groups(*call.run_beside(segment_ids, operands.placed(ids, segment_ids, on_jax=on_jax)))


@planner
def _plan(lengths: Shape, dtype: DType, validated: bool) -> Call:
    """`lengths` are the shape of the ids, and then the number of segments."""
    *batch, size, segments = lengths
    fields = ((*batch, size), dtype), ((*batch, segments), dtype), (tuple(batch), np.dtype(bool))
    return Call(GROUP, plans.Group(segments, dtype.name, validated), results=fields)
