"""An op's requirements for its counts, offsets, indices or ids, and the checks of their shapes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xla_ops._args import static
from xla_ops._args.inputs import shape_of
from xla_ops._core.dtypes import integer_range, widest_integer
from xla_ops._core.libraries import JAX, Library, dtype_of, is_array
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import Array, DType, Shape


class Limit(NamedTuple):
    """A length that the runs must fit. If `length` is None, it is inferred from known counts."""

    length: int | None
    # `argument` names the argument that sets the limit. `words` names the limit in messages, with
    # `{}` for its number.
    argument: str
    words: str


class Argument(NamedTuple):
    """Counts or offsets as the caller wrote them."""

    name: str
    value: Any
    is_offsets: bool = False


class Counts(NamedTuple):
    """An op's requirements for its counts or offsets."""

    argument: Argument
    # The limit on the runs' total length. With indices, the number of indices is the limit.
    capacity: Limit
    # The shape before the axis of the runs. None allows any shape.
    batch: Shape | None = ()
    # This replaces the check against `batch`. It returns the parsed counts with shape `(*batch,
    # n)`, or raises.
    fit: Callable[[int | Array], int | Array] | None = None
    longest: Limit | None = None
    # Without a capacity, a repeat's examples must have equal sums.
    is_repeat: bool = False
    # The number of elements that are repeated. A single count may apply to all of them.
    elements: int | None = None
    # Whether known counts are bad if they fall short of the capacity.
    must_fill: bool = False
    # The argument is a mask, whose entries in C order are the counts of the repeated elements.
    is_mask: bool = False


class Indices(NamedTuple):
    """An op's requirements for its indices or ids, which must lie in `0..stop - 1`."""

    name: str
    value: object
    stop: int
    # The shape before the last axis. None allows any shape.
    batch: Shape | None
    # An index that marks padding, and is never bad.
    padding_index: int | None = None
    are_ids: bool = False


def either(op: str, name: str, counts: object, offsets: object) -> Argument:
    """Return whichever of `counts` and `offsets` was given. Raise unless exactly one was."""
    if (counts is None) == (offsets is None):
        given = "neither" if counts is None else "both"
        raise TypeError(f"{op}: pass either `{name}` or `offsets`, got {given}")
    return Argument("offsets", offsets, True) if counts is None else Argument(name, counts)


def size_limit(op: str, name: str, size_arg: object) -> Limit:
    """Read a limit from an optional argument such as `output_size`."""
    if size_arg is None:
        return _no_limit(name)
    if exceeds(0, size := static.length(op, name, size_arg)):
        raise ValueError(f"{op}: `{name}` must not be negative, got {size}")
    return Limit(size, name, _no_limit(name).words)


@functools.cache
def _no_limit(name: str) -> Limit:
    return Limit(None, name, f"`{name}` {{}}")


def read_check(op: str, check: object) -> bool | None:
    return None if check is None else static.flag(op, "check", check)


def one_for_each_run(
    op: str, argument: Argument, integers: int | Array, batch: Shape | None
) -> Array:
    """Require counts or offsets with one axis after `batch`. A `batch` of None matches any."""
    is_offsets = argument.is_offsets
    if (
        isinstance(integers, int)
        or not _fits_batch(batch, shape := integers.shape)
        or (is_offsets and exceeds(1, shape[-1]))
    ):
        raise _wrong_shape(
            op, argument.name, batch, "n + 1" if is_offsets else "n", shape_of(integers)
        )
    return integers


def one_for_each_entry(op: str, request: Indices, integers: int | Array) -> Array:
    """Require indices or ids with one axis after the batch axes."""
    shape = shape_of(integers)
    if isinstance(integers, int) or not _fits_batch(request.batch, shape):
        raise _wrong_shape(op, request.name, request.batch, "m", shape)
    return integers


def _fits_batch(batch: Shape | None, shape: Shape) -> bool:
    return bool(shape) and (batch is None or shape[:-1] == batch)


def _wrong_shape(op: str, name: str, batch: Shape | None, last: str, shape: Shape) -> ValueError:
    lengths = [*(["..."] if batch is None else map(str, batch)), last]
    expected = f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"
    return ValueError(f"{op}: `{name}` must have shape {expected}, got {shape}")


def id_dtype(op: str, name: str, argument: object, length: int, library: Library) -> DType:
    """Return the dtype for `length` ids: int32 if `argument` is int32, else the widest integer."""
    is_int32 = is_array(argument) and dtype_of(argument) == np.int32
    dtype = np.dtype(np.int32) if is_int32 else widest_integer(on_jax=library is JAX)
    if exceeds(length, integer_range(dtype)[1]):
        raise ValueError(
            f"{op}: the {length} indices of `{name}` do not fit in {dtype}. Pass it as "
            "int64, which on JAX needs `jax_enable_x64`."
        )
    return dtype
