"""The public functions that duplicate elements."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from types import NoneType
from typing import Any, NamedTuple, TypeAlias, overload

import jax
import numpy as np

from xla_ops._args import counting, integers, results, static, values
from xla_ops._args.counting import Argument, Counts
from xla_ops._args.inputs import as_source, is_scalar, library_for, shape_of
from xla_ops._args.integers import is_known
from xla_ops._args.wording import describe
from xla_ops._backends.dispatch import COPYING, Call, prefers_operands, tied_to
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, name_of
from xla_ops._core.libraries import dtype_of, library_of
from xla_ops._core.plans import planner
from xla_ops._core.shapes import (
    exceeds,
    is_empty,
    is_symbolic,
    resized,
)
from xla_ops._core.types import (
    Array,
    ArrayT,
    Axes,
    DType,
    Integer,
    Integers,
    NestedIntegers,
    OutSharding,
    Scalars,
    Shape,
)
from xla_ops._ops import runs
from xla_ops._ops.entry import public
from xla_ops._reference.ragged import REPEAT_INDICES, REPEAT_RAGGED
from xla_ops._reference.repeating import REPEAT_GRID, REPEAT_UNIFORM
from xla_ops._reference.reshaping import EMPTY


@overload
def repeat_interleave(
    x: ArrayT,
    repeats: NestedIntegers | None = None,
    axis: Integers | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalars | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> ArrayT: ...
@overload
def repeat_interleave(
    x: complex | Sequence[NestedIntegers],
    repeats: NestedIntegers | None = None,
    axis: Integers | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalars | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> jax.Array: ...
@public
def repeat_interleave(
    x: Any,
    repeats: NestedIntegers | None = None,
    axis: Integers | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalars | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> Any:
    """Repeat each element of `x`, or with one argument, each index by the count found there.

    With `repeats` this is `repeat`, which describes every argument. Without it, `x` holds 1-d
    counts, and the result has index `i` `x[i]` times. Its dtype is that of the counts if they are
    int32 or int64, and the default integer otherwise. Traced counts that fall short of
    `output_size` are padded with `len(x)`, which is no element's index.

    Examples
    --------
    >>> repeat_interleave(jnp.array([10, 20, 30]), jnp.array([2, 0, 1]))
    Array([10, 10, 30], dtype=int32)
    >>> expert_ids = jax.jit(lambda counts: repeat_interleave(counts, output_size=6))
    >>> expert_ids(jnp.array([2, 0, 3]))
    Array([0, 0, 2, 2, 2, 3], dtype=int32)
    """
    options = axis, output_size, fill_value, check, batch_dims, out_sharding
    if repeats is None:
        return _repeat_indices("repeat_interleave", x, *options)
    return _repeat("repeat_interleave", x, repeats, *options)


@public
def repeat(
    x: ArrayT,
    repeats: NestedIntegers,
    axis: Integers | None = None,
    *,
    output_size: Integer | None = None,
    fill_value: Scalars | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
    out_sharding: OutSharding | None = None,
) -> ArrayT:
    """Repeat each element of `x` along an axis.

    Parameters
    ----------
    repeats
        One count for all elements, or one for each element along `axis`.
    axis
        None flattens `x` first. Several axes take one known count for all, or one for each axis,
        and neither `output_size` nor `batch_dims`.
    output_size
        The static length of the result along `axis`, required when counts are traced.
    fill_value
        What pads the result when the counts fall short of `output_size`. Without it, traced
        counts are padded with zeros and known counts raise. It may be an array, as in `shift`.
    check
        By default a negative count, or a sum above `output_size`, is an error, also under `jit`.
        Where a running program cannot raise safely, as on a mesh, a GPU or a TPU, the whole result
        and its gradients are NaN instead, or an extreme of the dtype. True gives an error there
        too, and needs `jax.experimental.checkify` under `jit`. False reads and checks nothing: a
        negative count is taken as 0, any excess is dropped, and a short sum is padded.
    batch_dims
        The number of leading axes along which each example has its own counts. `repeats` gains
        their shape, and sums that differ need `output_size`.
    out_sharding
        The result's `NamedSharding` or `PartitionSpec` on an explicit mesh. By default it is that
        of `x`, which must then suit the result.

    Examples
    --------
    >>> repeat(jnp.array([[1, 2], [3, 4]]), 2, axis=1)
    Array([[1, 1, 2, 2],
           [3, 3, 4, 4]], dtype=int32)
    >>> repeat(jnp.array([[1, 2]]), (2, 3), axis=(0, 1))
    Array([[1, 1, 1, 2, 2, 2],
           [1, 1, 1, 2, 2, 2]], dtype=int32)
    >>> decode = jax.jit(lambda x, counts: repeat(x, counts, output_size=5, fill_value=-1))
    >>> decode(jnp.array([10, 20, 30]), jnp.array([1, 2, 0]))
    Array([10, 20, 20, -1, -1], dtype=int32)
    """
    result: ArrayT = _repeat(
        "repeat", x, repeats, axis, output_size, fill_value, check, batch_dims, out_sharding
    )
    return result


class _Line(NamedTuple):
    """The axis that is repeated. `shape` is the shape of `x`, after flattening if `flatten`."""

    batch: Shape
    shape: Shape
    axis: int
    length: int
    flatten: bool


# The call, the result's shape, and the operands after `x`.
_Planned: TypeAlias = tuple[Call, Shape, tuple[Array | None, ...]]


def _repeat(
    op: str,
    x: Any,
    repeats: Any,
    axis: object,
    output_size: object,
    fill_value: object,
    check: object,
    batch_dims: object,
    out_sharding: object,
) -> Any:
    array = as_source(
        op,
        x,
        repeats=repeats,
        axis=axis,
        output_size=output_size,
        fill_value=fill_value,
        batch_dims=batch_dims,
        out_sharding=out_sharding,
    )
    batch_dims = static.integer(op, "batch_dims", batch_dims)
    if axis is not None and type(axis) is not int and not is_scalar(axis):
        options = output_size, fill_value, check, batch_dims, out_sharding
        return _repeat_grid(op, array, repeats, static.integers(op, "axis", axis), *options)
    given_axis = None if axis is None else static.integer(op, "axis", axis)
    shape, dtype = tuple(array.shape), dtype_of(array)
    size = None if output_size is None else static.length(op, "output_size", output_size)
    planned = None
    if type(repeats) is int and fill_value is check is None and type(size) in (int, NoneType):
        planned = _plan_whole_copies(shape, op, given_axis, batch_dims, repeats, size, dtype)
    if planned is None:
        line = _plan_line(shape, op, given_axis, batch_dims)
        planned = _by_counts(op, array, line, repeats, size, fill_value, check)
    call, shape, arrays = planned
    if sharding := results.sharding(op, out_sharding, array, shape, flatten=given_axis is None):
        call = call.sharded(sharding)
    result = call.run(array, *arrays)
    return tied_to(fill_value, result) if call.formula is EMPTY else result


def _repeat_grid(
    op: str,
    x: Array,
    repeats: object,
    given_axes: Axes,
    output_size: object,
    fill_value: object,
    check: object,
    batch_dims: int,
    out_sharding: object,
) -> Any:
    """Repeat along a sequence of axes."""
    if output_size is not None or batch_dims:
        name, value = ("batch_dims", batch_dims) if batch_dims else ("output_size", output_size)
        raise ValueError(f"{op}: a sequence as `axis` takes no `{name}`, got {describe(value)}")
    shape, dtype = tuple(x.shape) or (1,) * bool(given_axes), dtype_of(x)
    axes, counts = (
        static.distinct_axes(op, given_axes, len(shape)),
        static.lengths(op, "repeats", repeats),
    )
    if len(counts) not in (1, len(axes)):
        raise ValueError(
            f"{op}: with a sequence as `axis`, `repeats` must be one count or one for each of its "
            f"{len(axes)} axes, got {len(counts)}. Counts by element need an integer `axis`."
        )
    if any(exceeds(0, count) for count in counts):
        raise ValueError(f"{op}: `repeats` must not be negative, got {describe(repeats)}")
    counting.read_check(op, check)
    if fill_value is not None:
        values.padding(op, fill_value, dtype, shape, axes)
    by_axis = dict(zip(axes, itertools.cycle(counts)))
    copies = tuple(by_axis.get(axis, 1) for axis in range(len(shape)))
    call = _plan_grid((*shape, *copies), op, dtype)
    sharding = results.sharding(op, out_sharding, x, call.shape or ())
    return tied_to(fill_value, call.sharded(sharding).run(x))


def _by_counts(
    op: str, x: Array, line: _Line, repeats: Any, size: int | None, value: object, check: object
) -> _Planned:
    """Read the counts, and choose the cheapest formula for them."""
    dtype, padding = dtype_of(x), None
    if value is not None:
        axes = tuple(range(x.ndim)) if line.flatten else (line.axis,)
        padding = values.padding(op, value, dtype, tuple(x.shape), axes)
    request = Counts(
        Argument("repeats", repeats),
        counting.size_limit(op, "output_size", size),
        fit=functools.partial(_one_for_each_element, op, x, line),
        is_repeat=True,
        elements=line.length,
        must_fill=padding is None,
    )
    parsed = runs.read(op, library_of(x), check, request)
    shape = resized(line.shape, line.axis, parsed.size)
    results.check_size(op, parsed.cause, shape, dtype.itemsize)
    if is_empty(shape):
        return parsed.empty_call(shape), shape, (parsed.counts,)
    if (copies := _uniform_count(x, parsed.counts, line.length, parsed.size)) is not None:
        return _plan_uniform(shape, line.flatten, line.axis, copies), shape, (padding,)
    call = parsed.call(
        REPEAT_RAGGED,
        shape,
        plans.RaggedRepeat,
        **parsed.fields,
        flatten=line.flatten,
        axis=line.axis,
    )
    return call, shape, (parsed.counts, padding)


def _check_meant_to_flatten(op: str, shape: Shape, counts_shape: Shape) -> None:
    """Raise with a hint if the counts match an axis of `x` or its rank, but not its size."""
    if len(counts_shape) != 1 or (given := counts_shape[0]) in (1, math.prod(shape)):
        return
    hints = (
        [f"To repeat along one axis, pass `axis={shape.index(given)}`."] if given in shape else []
    )
    if given == len(shape):
        hints.append("For PyTorch's `Tensor.repeat`, with a count for each axis, use `tile`.")
    if hints:
        raise ValueError(
            f"{op}: `repeats` must have one count, or one for each of the {math.prod(shape)} "
            f"elements, got {given}. {' '.join(hints)}"
        )


def _repeat_indices(
    op: str,
    x: object,
    axis: object,
    output_size: object,
    fill_value: object,
    check: object,
    batch_dims: object,
    out_sharding: object,
) -> Any:
    """Repeat each index `i` `x[i]` times."""
    others = {"axis": axis, "output_size": output_size, "fill_value": fill_value}
    others |= {"batch_dims": batch_dims, "out_sharding": out_sharding}
    library = library_for(op, "x", x, **others)
    given_axis = -1 if axis is None else static.integer(op, "axis", axis)
    batch_ndim = static.integer(op, "batch_dims", batch_dims)

    def fit(counts: int | Array) -> int | Array:
        _plan_index_line(shape_of(counts), op, given_axis, batch_ndim)
        return counts

    request = Counts(
        Argument("x", x),
        counting.size_limit(op, "output_size", output_size),
        fit=fit,
        is_repeat=True,
        must_fill=fill_value is None,
    )
    parsed = runs.read(op, library, check, request, has_x=False)
    line = _plan_index_line(tuple(parsed.counts.shape), op, given_axis, batch_ndim)
    dtype = counting.id_dtype(op, "x", x, line.length, library)
    shape = resized(line.shape, line.axis, parsed.size)
    results.check_size(op, parsed.cause, shape, dtype.itemsize)
    call = parsed.call(
        REPEAT_INDICES, shape, plans.Numbering, **parsed.fields, dtype=name_of(dtype)
    )
    value = line.length if fill_value is None else fill_value
    padding = values.padding(op, value, dtype, line.shape, (line.axis,))
    sharding = results.sharding(op, out_sharding, parsed.counts, shape)
    return call.sharded(sharding).run_beside(x, parsed.counts, padding)


def _one_for_each_element(op: str, x: Array, line: _Line, repeats: int | Array) -> int | Array:
    if isinstance(repeats, np.ndarray) and repeats.shape == (*line.batch, line.length):
        return repeats
    if line.flatten and x.ndim > 1:
        _check_meant_to_flatten(op, tuple(x.shape), shape_of(repeats))
    counts = integers.vector_each(op, "repeats", repeats, line.batch)
    if not isinstance(counts, int) and counts.shape[-1] not in (1, line.length):
        raise ValueError(
            f"{op}: `repeats` must have one count, or one for each of the "
            f"{line.length} elements along the axis, got {counts.shape[-1]}"
        )
    return counts


def _uniform_count(x: Array, counts: Array, length: int, size: int) -> int | None:
    """Return the count that all elements are known to share, if the call should broadcast."""
    if not is_known(counts):
        return None
    if not length:
        return 0
    copies: int = counts.item(0)
    # A count that follows from the shapes needs no comparison and no new compilation.
    if counts.size == 1 and copies * length == size:
        return copies
    # Unequal counts mostly differ in these places, so test those before a full pass.
    if counts.item(-1) != copies or counts.item(counts.size // 2) != copies:
        return None
    if (prefers_operands(x) and not exceeds(size, INT32_MAX)) or is_symbolic(length, size):
        return None
    return copies if counts.min() == counts.max() else None


@planner
def _plan_line(shape: Shape, op: str, given_axis: int | None, batch_dims: int) -> _Line:
    batch = static.batch_shape(op, batch_dims, shape)
    flatten = given_axis is None or not shape
    shape = (math.prod(shape),) if flatten else shape
    (axis,) = static.axes_from_front(
        op, "axis", None if given_axis is None else (given_axis,), len(shape), batch
    )
    return _Line(batch, shape, axis, shape[axis], flatten)


@planner
def _plan_index_line(shape: Shape, op: str, given_axis: int, batch_dims: int) -> _Line:
    if len(shape) != len(static.batch_shape(op, batch_dims, shape)) + 1:
        raise ValueError(
            f"{op}: without `repeats`, `x` must be 1-d counts after its {batch_dims} "
            f"`batch_dims`, got shape {shape}"
        )
    return _plan_line(shape, op, given_axis, batch_dims)


@planner
def _plan_whole_copies(
    shape: Shape,
    op: str,
    given_axis: int | None,
    batch_dims: int,
    count: int,
    size: int | None,
    dtype: DType,
) -> _Planned | None:
    """Plan a repeat by one count without padding, or return None if the call needs more.

    The count decides the result's shape, and so is static.
    """
    if count <= 0 or is_empty(shape):
        return None
    line = _plan_line(shape, op, given_axis, batch_dims)
    total = count * line.length
    if line.batch or (size is not None and size != total):
        return None
    shape = resized(line.shape, line.axis, total)
    results.check_size(op, "repeats" if size is None else "output_size", shape, dtype.itemsize)
    return _plan_uniform(shape, line.flatten, line.axis, count), shape, (None,)


@planner
def _plan_uniform(shape: Shape, flatten: bool, axis: int, copies: int) -> Call:
    return Call(REPEAT_UNIFORM, plans.UniformRepeat(flatten, axis, shape[axis], copies), shape)


@planner
def _plan_grid(lengths: Shape, op: str, dtype: DType) -> Call:
    """Plan a repeat along several axes.

    `lengths` holds the shape of `x` and then the copies along each axis. Any may be symbolic.
    """
    plan = plans.GridRepeat(lengths[: len(lengths) // 2], lengths[len(lengths) // 2 :])
    shape = tuple(map(operator.mul, plan.shape, plan.copies))
    results.check_size(op, "repeats", shape, dtype.itemsize)
    if is_empty(shape):
        return Call(EMPTY, plans.Reshape(shape), shape)
    return Call(REPEAT_GRID, plan, shape) if shape else COPYING
