"""Reads the arguments of an op that works along runs, such as `segment_cumsum`."""

import functools

import numpy as np

from xla_ops._args import counting, static, values
from xla_ops._args.counting import Counts, Indices, Limit
from xla_ops._core.dtypes import dtype_kind, widest_integer
from xla_ops._core.libraries import JAX, Library, dtype_of, library_of
from xla_ops._core.types import Array, DType, Shape
from xla_ops._ops import runs, segment_ids
from xla_ops._ops.parsed_runs import ParsedRuns

# The kinds of dtype that each reduction takes.
_KINDS = {
    "sum": ("bool", "integer", "floating", "complex"),
    "mean": ("floating", "complex"),
    "max": ("bool", "integer", "floating"),
    "min": ("bool", "integer", "floating"),
    "prod": ("bool", "integer", "floating", "complex"),
    "logsumexp": ("floating",),
    "argmax": ("bool", "integer", "floating"),
    "argmin": ("bool", "integer", "floating"),
    "softmax": ("floating",),
    "decayed sum": ("floating",),
}
REDUCTIONS = ("sum", "mean", "max", "min", "prod", "logsumexp", "argmax", "argmin")
# The narrowest dtype that a reduction works in.
_NARROWEST = {"bool": "int32", "integer": "int32", "floating": "float32", "complex": "complex64"}


def result_dtype(op: str, how: str, x: Array) -> DType:
    kind = dtype_kind(dtype := dtype_of(x))
    if kind not in _KINDS[how]:
        hint = " Convert it to floats first." if kind in ("bool", "integer") else ""
        raise TypeError(f"{op}: `x` has no {how}, since its dtype is {dtype}.{hint}")
    if how not in ("sum", "prod") or kind not in ("bool", "integer"):
        return dtype
    library = library_of(x)
    widest = widest_integer(on_jax=library is JAX)
    is_unsigned = dtype.name.startswith("u") and library is not Library.TORCH
    return np.dtype(f"{'u' if is_unsigned else 'i'}{max(widest.itemsize, dtype.itemsize)}")


@functools.cache
def dtype_names(dtype: DType) -> tuple[str, str]:
    """Return the names of the accumulator's dtype and of the result's."""
    narrowest = np.dtype(_NARROWEST[dtype_kind(dtype)])
    return (dtype if dtype.itemsize >= narrowest.itemsize else narrowest).name, dtype.name


def batch_and_axis(op: str, shape: Shape, batch_dims: object, axis: object) -> tuple[Shape, int]:
    batch = static.batch_shape(op, static.integer(op, "batch_dims", batch_dims), shape)
    return batch, static.axis_from_front(
        op, static.integer(op, "axis", axis), len(shape), len(batch)
    )


def read_runs(
    op: str,
    x: Array,
    counts: object,
    offsets: object,
    check: object,
    batch: Shape,
    axis: int,
    indices: Indices | None = None,
) -> ParsedRuns:
    """Read the runs, which lie along the axis, or along `indices` if there are any."""
    words = "the length of `indices`, {}" if indices else "the length of the axis, {}"
    capacity = Limit(x.shape[axis], "x", words)
    request = Counts(counting.either(op, "counts", counts, offsets), capacity, batch)
    return runs.read(op, library_of(x), check, request, indices)


def read_segments(
    op: str,
    x: Array,
    given: tuple[object, object, object],
    num_segments: object,
    check: object,
    batch: Shape,
    axis: int,
    indices: Indices | None = None,
) -> ParsedRuns:
    """Read whichever one of the counts, the offsets and the ids was `given`."""
    counts, offsets, ids = given
    if (counts is None) + (offsets is None) + (ids is None) != 2:
        pairs = zip(("`counts`", "`offsets`", "`segment_ids`"), given, strict=True)
        found = " and ".join(name for name, each in pairs if each is not None) or "none"
        raise TypeError(f"{op}: pass one of `counts`, `offsets` and `segment_ids`, got {found}")
    if ids is not None:
        return segment_ids.read(op, x, ids, num_segments, check, batch, axis, indices)
    if num_segments is not None:
        raise TypeError(f"{op}: `num_segments` goes only with `segment_ids`")
    return read_runs(op, x, counts, offsets, check, batch, axis, indices)


def read_factors(
    op: str,
    name: str,
    argument: object,
    x: Array,
    entries: Shape,
    axis: int,
    *,
    may_be_scalar: bool = False,
) -> Array:
    """Read a factor for each of the `entries`. The first lengths of a row of `x` may follow."""
    working = np.dtype(dtype_names(result_dtype(op, "sum", x))[0])
    factors = values.factors(op, name, argument, dtype_of(x), working)
    shape, row = tuple(factors.shape), tuple(x.shape[axis + 1 :])
    is_right = len(shape) >= len(entries) and shape == (*entries, *row)[: len(shape)]
    if not (is_right or (may_be_scalar and not shape)):
        allowed = " or ".join(str((*entries, *row[:heads])) for heads in range(len(row) + 1))
        scalar = "be a scalar or " * may_be_scalar
        raise ValueError(f"{op}: `{name}` must {scalar}have shape {allowed}, got {shape}")
    return factors
