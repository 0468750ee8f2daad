"""The public function that describes the layout of a ragged repeat without its data."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, overload

import jax

from xla_ops._args import counting, limits
from xla_ops._args.inputs import library_for
from xla_ops._args.integers import saturated
from xla_ops._args.sequences import shape_of
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.libraries import JAX, is_numpy
from xla_ops._core.plans import planner
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import ArrayT, DType, Integer, NestedIntegers, Shape
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.numbering import SEGMENTS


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
        False where unread counts were negative or added up to more than `output_size`, or unread
        offsets did not start at 0.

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
        In place of `counts`, the boundaries as CSR stores them: shape `(..., n + 1)`, from 0.
    output_size
        The static number of positions. It is required for traced counts, and otherwise defaults to
        the largest sum. What the segments leave free is padding.
    check
        As in `repeat`. Known counts that are negative or too many raise; traced ones clear `ok`.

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
    if (counts is None) == (offsets is None):
        found = "neither" if counts is None else "both"
        raise TypeError(f"{op}: pass either `counts` or `offsets`, got {found}")
    name, written = ("offsets", offsets) if counts is None else ("counts", counts)
    on_jax = library_for(op, name, written, output_size=output_size) is JAX
    asked = counting.request(op, name, written, output_size, check, may_pad=True)
    integers = operands.read(op, name, written, from_device=asked.reads_device)
    shape = shape_of(integers)
    if isinstance(integers, int) or not shape or exceeds(int(asked.from_offsets), shape[-1]):
        wanted = "(..., n + 1)" if asked.from_offsets else "(..., n)"
        raise ValueError(f"{op}: `{name}` must have shape {wanted}, got {shape}")
    length = shape[-1] - int(asked.from_offsets)
    if is_numpy(integers) and asked.reads_device:
        size = counting.checked_size(asked, integers, length, equal_sums=False)
    else:
        size = counting.required_size(asked, integers)

    dtype, shape = counting.id_dtype(asked, written, length, on_jax=on_jax), (*shape[:-1], size)
    limits.check_result_size(op, asked.cause, shape, dtype.itemsize)
    if on_jax:
        counting.check_jax_can_index(asked, length, size)
    if is_numpy(integers):
        integers = operands.placed(saturated(integers, on_jax=on_jax), written, on_jax=on_jax)
    else:
        integers = operands.checked_later(asked, integers, length, size)
    return Segments(*_plan(shape, dtype, asked.from_offsets).run_beside(written, integers))


@planner
def _plan(shape: Shape, dtype: DType, from_offsets: bool) -> Call:
    return Call(SEGMENTS, plans.Segments(shape[-1], dtype.name, from_offsets), shape)
