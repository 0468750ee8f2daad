"""The public functions that describe the layout of runs without their data."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, overload

import jax

from xla_ops._args import counting, results, static
from xla_ops._args.counting import Counts
from xla_ops._args.inputs import library_for
from xla_ops._args.integers import read_ids
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.dtypes import name_of
from xla_ops._core.libraries import JAX
from xla_ops._core.plans import planner
from xla_ops._core.types import ArrayT, Axes, DType, Integer, NestedIntegers, Shape
from xla_ops._ops import operands, runs
from xla_ops._ops.entry import public
from xla_ops._reference.ragged import SEGMENT_POSITIONS, SEGMENTS


class Segments(NamedTuple, Generic[ArrayT]):
    """What `segments` returns. `ok` has the batch shape; the others add an axis of `output_size`.

    Attributes
    ----------
    ids
        The segment that each position belongs to. Padding has the number of segments.
    positions
        The index within that segment. Padding has 0.
    mask
        False for padding.
    ok
        False for an example whose counts or offsets were bad, if they did not raise: with
        `check=False`, or where the other fields are poisoned.

    Examples
    --------
    >>> Segments._fields
    ('ids', 'positions', 'mask', 'ok')
    """

    ids: ArrayT
    positions: ArrayT
    mask: ArrayT
    ok: ArrayT


@overload
def segments(
    counts: ArrayT, *, output_size: Integer | None = None, check: bool | None = None
) -> Segments[ArrayT]: ...
@overload
def segments(
    *, offsets: ArrayT, output_size: Integer | None = None, check: bool | None = None
) -> Segments[ArrayT]: ...
@overload
def segments(
    counts: Sequence[NestedIntegers] | None = None,
    *,
    offsets: Sequence[NestedIntegers] | None = None,
    output_size: Integer | None = None,
    check: bool | None = None,
) -> Segments[jax.Array]: ...
@public
def segments(
    counts: Any = None,
    *,
    offsets: Any = None,
    output_size: Integer | None = None,
    check: bool | None = None,
) -> Segments[Any]:
    """Describe consecutive segments position by position. Under `jit`, unused fields cost nothing.

    Parameters
    ----------
    counts
        The segments' lengths, of shape `(..., n)`. Leading axes are a batch.
    offsets
        In place of `counts`, of shape `(..., n + 1)`: segment `i` is `offsets[i]:offsets[i + 1]`.
    output_size
        The static number of positions. It is required for traced counts, and otherwise defaults to
        the largest sum or last offset. What the segments leave free is padding.
    check
        As in `repeat`. To test `ok` in place of getting an error, pass False.

    Examples
    --------
    >>> layout = jax.jit(lambda counts: segments(counts, output_size=6))(jnp.array([2, 0, 3]))
    >>> layout.ids
    Array([0, 0, 2, 2, 2, 3], dtype=int32)
    >>> layout.positions
    Array([0, 1, 0, 1, 2, 0], dtype=int32)
    >>> int(layout.mask.sum()), bool(layout.ok)
    (5, True)
    """
    op = "segments"
    name, counts_arg, _ = argument = counting.either(op, "counts", counts, offsets)
    library = library_for(op, name, counts_arg, output_size=output_size)
    capacity = counting.size_limit(op, "output_size", output_size)
    parsed = runs.read(op, library, check, Counts(argument, capacity, batch=None), has_x=False)
    dtype = counting.id_dtype(op, name, counts_arg, parsed.length, library)
    shape = (*parsed.counts.shape[:-1], parsed.size)
    results.check_size(op, parsed.cause, shape, dtype.itemsize)
    call = parsed.call(SEGMENTS, shape, plans.Numbering, **parsed.fields, dtype=name_of(dtype))
    return Segments(*call.run_beside(counts_arg, parsed.counts))


@overload
def segment_positions(segment_ids: ArrayT, axis: Integer = -1) -> ArrayT: ...
@overload
def segment_positions(segment_ids: Sequence[NestedIntegers], axis: Integer = -1) -> jax.Array: ...
@public
def segment_positions(segment_ids: Any, axis: Integer = -1) -> Any:
    """Number the entries of each run of equal neighbouring ids from 0.

    The ids need not be sorted, and padding is a run like any other. The result is int32 if the ids
    are, and else has the default integer dtype.

    Examples
    --------
    >>> segment_positions(jnp.array([[7, 7, 7, 3, 3, 0], [1, 2, 2, 1, 1, 1]]))
    Array([[0, 1, 2, 0, 1, 0],
           [0, 0, 1, 0, 1, 2]], dtype=int32)
    """
    op, name = "segment_positions", "segment_ids"
    library = library_for(op, name, segment_ids, axis=axis)
    ids = read_ids(op, segment_ids)
    if isinstance(ids, int) or not ids.ndim:
        raise ValueError(f"{op}: `{name}` must have at least one axis, got shape ()")
    shape = tuple(ids.shape)
    axes = static.axes_from_front(op, "axis", (static.integer(op, "axis", axis),), len(shape))
    dtype = counting.id_dtype(op, name, segment_ids, shape[axes[0]], library)
    results.check_size(op, name, shape, dtype.itemsize)
    operand = operands.placed(ids, segment_ids) if library is JAX else ids
    return _plan_positions(shape, axes, dtype).run(operand)


@planner
def _plan_positions(shape: Shape, axes: Axes, dtype: DType) -> Call:
    return Call(SEGMENT_POSITIONS, plans.Positions(axes, dtype.name))
