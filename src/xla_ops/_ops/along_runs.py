"""Reads the arguments of an op that works along runs, such as `segment_cumsum`."""

import functools

import numpy as np

from xla_ops._args import counting, static
from xla_ops._args.counting import Counts, Indices, Limit
from xla_ops._core.dtypes import dtype_kind, widest_integer
from xla_ops._core.libraries import JAX, Library, dtype_of, library_of
from xla_ops._core.types import Array, DType, Shape
from xla_ops._ops import runs
from xla_ops._ops.parsed_runs import ParsedRuns

# The kinds of dtype that each reduction takes.
_KINDS = {
    "sum": ("bool", "integer", "floating", "complex"),
    "mean": ("floating", "complex"),
    "max": ("bool", "integer", "floating"),
    "min": ("bool", "integer", "floating"),
    "softmax": ("floating",),
}
REDUCTIONS = ("sum", "mean", "max", "min")
# The narrowest dtype that a reduction works in.
_NARROWEST = {"bool": "int32", "integer": "int32", "floating": "float32", "complex": "complex64"}


def result_dtype(op: str, how: str, x: Array) -> DType:
    kind = dtype_kind(dtype := dtype_of(x))
    if kind not in _KINDS[how]:
        hint = " Convert it to floats first." if kind in ("bool", "integer") else ""
        raise TypeError(f"{op}: `x` has no {how}, since its dtype is {dtype}.{hint}")
    if how != "sum" or kind not in ("bool", "integer"):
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
