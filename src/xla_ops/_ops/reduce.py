"""The public function that reduces runs."""

import functools

import numpy as np

from xla_ops._args import counting, results, static, values
from xla_ops._args.inputs import as_source, is_scalar
from xla_ops._args.keywords import NO_IDS
from xla_ops._args.wording import describe
from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind, identity, widest_integer
from xla_ops._core.kernel import Kernel
from xla_ops._core.libraries import JAX, Library, dtype_of, is_jax, library_of
from xla_ops._core.shapes import resized
from xla_ops._core.types import (
    Array,
    ArrayT,
    DType,
    Integer,
    NestedIntegers,
    Scalar,
)
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.ragged import SEGMENT_EXTREME, SEGMENT_INTEGER_SUM, SEGMENT_SUM

_OP = "segment_reduce"
# The kinds of dtype that each reduction takes.
_KINDS = {
    "sum": ("bool", "integer", "floating", "complex"),
    "mean": ("floating", "complex"),
    "max": ("bool", "integer", "floating"),
    "min": ("bool", "integer", "floating"),
}
# The narrowest dtype that a reduction works in.
_NARROWEST = {"bool": "int32", "integer": "int32", "floating": "float32", "complex": "complex64"}


@public
def segment_reduce(
    x: ArrayT,
    reduce: str = "sum",
    *,
    counts: NestedIntegers | None = None,
    offsets: NestedIntegers | None = None,
    axis: Integer = 0,
    fill_value: Scalar | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
) -> ArrayT:
    """Reduce each run of neighbours along `axis` to one entry: the inverse of `repeat`.

    Entries after the last run neither affect the result nor take a gradient, even if they are NaN.
    A NaN inside a run spreads to its result. Floats accumulate in at least float32.

    Parameters
    ----------
    reduce
        "sum", "mean", "max" or "min". A sum of bools or integers has the dtype of the library's own
        `sum`. Ties for an extreme share its gradient equally.
    counts
        The length of each run, not an id for each entry. Known counts raise if they are negative or
        sum to more than the axis holds. A traced negative one is taken as 0, runs are cut at the
        end of the axis, and a mean divides by the entries that are there.
    offsets
        In place of `counts`, the `n + 1` boundaries as CSR stores them, from 0.
    fill_value
        What an empty run gives. By default that is 0 for a sum or a mean, the dtype's lowest value
        for "max" and its highest for "min", which are infinite where it has infinities.
    check
        As in `repeat`.
    batch_dims
        The number of leading axes along which each example has its own counts.

    Examples
    --------
    >>> x = jnp.array([1.0, 2.0, 3.0, 4.0, jnp.nan])
    >>> segment_reduce(x, counts=[3, 0, 1])
    Array([6., 0., 4.], dtype=float32)
    >>> segment_reduce(x, "max", offsets=[0, 3, 3, 4])
    Array([  3., -inf,   4.], dtype=float32)
    """
    array = as_source(
        _OP,
        x,
        counts=counts,
        offsets=offsets,
        axis=axis,
        fill_value=fill_value,
        batch_dims=batch_dims,
    )
    if not is_scalar(reduce):
        raise TypeError(f"{_OP}: `reduce` names a reduction, got {describe(reduce)}. {NO_IDS}")
    how, shape = static.choice(_OP, "reduce", reduce, tuple(_KINDS)), tuple(array.shape)
    dtype = _result_dtype(how, array)
    batch = static.batch_shape(_OP, static.integer(_OP, "batch_dims", batch_dims), shape)
    (axis,) = static.axes_from_front(
        _OP, "axis", (static.integer(_OP, "axis", axis),), len(shape), batch
    )
    name, written = counting.either(_OP, "counts", counts, offsets)
    check = counting.read_check(_OP, check)
    asked = counting.Request(_OP, name, shape[axis], True, check, "the length of the axis,")
    integers = operands.read(_OP, name, written, from_device=asked.reads_device)
    integers = counting.one_for_each_run(asked, integers, batch)
    length = integers.shape[-1] - int(asked.from_offsets)
    size = counting.result_length(asked, integers, length)
    runs = operands.runs(asked, integers, length, size, on_jax=is_jax(array))
    shape, fills = resized(shape, axis, length), fill_value is not None
    results.check_size(_OP, name, shape, dtype.itemsize)
    value = (
        values.fill_value(_OP, "fill_value", fill_value, dtype) if fills else identity(how, dtype)
    )
    kernel, working, final = _kernel_and_dtypes(how, dtype)
    fields = *runs.plan_fields, how, axis, working, final, fills
    call = operands.ragged_call((*shape, size), kernel, plans.Reduce, shape, fields)
    result: ArrayT = call.run(array, runs.integers, value)
    return result


def _result_dtype(how: str, x: Array) -> DType:
    dtype, library = dtype_of(x), library_of(x)
    kind = dtype_kind(dtype)
    if kind not in _KINDS[how]:
        hint = " Convert it to floats first." if kind in ("bool", "integer") else ""
        raise TypeError(f"{_OP}: `x` has no {how}, since its dtype is {dtype}.{hint}")
    if how != "sum" or kind not in ("bool", "integer"):
        return dtype
    widest = widest_integer(on_jax=library is JAX)
    is_unsigned = dtype.name.startswith("u") and library is not Library.TORCH
    return np.dtype(f"{'u' if is_unsigned else 'i'}{max(widest.itemsize, dtype.itemsize)}")


@functools.cache
def _kernel_and_dtypes(how: str, dtype: DType) -> tuple[Kernel, str, str]:
    """The kernel, and the names of the working dtype and of the result's `dtype`."""
    narrowest = np.dtype(_NARROWEST[dtype_kind(dtype)])
    working = dtype if dtype.itemsize >= narrowest.itemsize else narrowest
    summing = SEGMENT_INTEGER_SUM if dtype_kind(dtype) == "integer" else SEGMENT_SUM
    return SEGMENT_EXTREME if how in ("max", "min") else summing, working.name, dtype.name
