"""The public function that reduces runs."""

import functools

from xla_ops._args import counting, results, static, values
from xla_ops._args.counting import Indices
from xla_ops._args.inputs import as_source, is_scalar
from xla_ops._args.keywords import IDS_BY_KEYWORD
from xla_ops._args.wording import describe
from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind, identity
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import is_jax, library_of
from xla_ops._core.shapes import resized
from xla_ops._core.types import (
    Array,
    ArrayT,
    DType,
    Integer,
    NestedIntegers,
    Scalar,
    Scalars,
    Shape,
)
from xla_ops._ops import along_runs
from xla_ops._ops.entry import public
from xla_ops._reference import reducing

_OP = "segment_reduce"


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
    indices: NestedIntegers | None = None,
    weights: Scalars | None = None,
    padding_index: Integer | None = None,
    segment_ids: NestedIntegers | None = None,
    num_segments: Integer | None = None,
) -> ArrayT:
    """Reduce each run of neighbours along `axis` to one entry: the inverse of `repeat`.

    Entries outside the runs neither affect the result nor take a gradient, even if they are NaN.
    A NaN inside a run spreads to its result. Floats accumulate in at least float32.

    Parameters
    ----------
    reduce
        "sum", "mean", "max", "min", "prod", "logsumexp", "argmax" or "argmin". A sum or product of
        bools or integers has the dtype of the library's own `sum`. Ties for an extreme share its
        gradient equally. "argmax" and "argmin" give the position of the first extreme along the
        axis, or along `indices`. A NaN is the extreme.
    counts
        The length of each run, not an id for each entry. They sum to at most the length of
        the axis.
    offsets
        In place of `counts`: run `i` is `offsets[i]:offsets[i + 1]`, as in a CSR matrix. They may
        start above 0.
    segment_ids, num_segments
        In place of `counts`: an id for each entry, in any order, read as in `group`. `num_segments`
        defaults to the largest id plus one, unless the ids are traced or left unread by `check`.
    fill_value
        What an empty run gives. By default that is 0 for a sum or a mean, and 1 for "prod". It is
        the dtype's lowest value for "max" and "logsumexp", and its highest for "min", which may be
        infinite. For "argmax" and "argmin" it is the number of entries.
    check
        As in `repeat`. With False, a negative count is taken as 0, runs are cut at the end of the
        axis, and an index or id out of range is left out. A mean divides by the other entries.
    batch_dims
        The number of leading axes along which each example has its own counts.
    indices
        Of shape `x.shape[:batch_dims] + (m,)`. The runs are then those of `take(x, indices, axis)`,
        as in an embedding bag, which a native sum, mean or extreme of floats does not store. A
        negative index is out of range: it does not count from the end.
    weights
        For "sum": a factor for each entry, of shape `x.shape[:batch_dims] + (m,)`. The first
        dimensions after `axis` may follow, as in `(m, heads)` for `x` of `(n, heads, d)`.
    padding_index
        A known integer, such as -1. Entries with this index are left out of their runs, and a mean
        does not count them.

    Examples
    --------
    >>> x = jnp.array([1.0, 2.0, 3.0, 4.0, jnp.nan])
    >>> segment_reduce(x, counts=[3, 0, 1])
    Array([6., 0., 4.], dtype=float32)
    >>> segment_reduce(x, "max", offsets=[0, 3, 3, 4])
    Array([  3., -inf,   4.], dtype=float32)
    >>> segment_reduce(x, "argmax", segment_ids=[1, 0, 1, 0, -1])
    Array([3, 2], dtype=int32)
    >>> segment_reduce(x, counts=[2, 1], indices=[3, 0, 3], weights=[1, 10, 0.5])
    Array([14.,  2.], dtype=float32)
    >>> segment_reduce(x, "mean", counts=[2, 2], indices=[3, -1, 0, 1], padding_index=-1)
    Array([4. , 1.5], dtype=float32)
    """
    array = as_source(
        _OP,
        x,
        counts=counts,
        offsets=offsets,
        axis=axis,
        fill_value=fill_value,
        batch_dims=batch_dims,
        indices=indices,
        weights=weights,
        padding_index=padding_index,
        segment_ids=segment_ids,
        num_segments=num_segments,
    )
    if not (isinstance(reduce, str) or is_scalar(reduce)):
        raise TypeError(
            f"{_OP}: `reduce` names a reduction, got {describe(reduce)}. {IDS_BY_KEYWORD}"
        )
    how, shape = static.choice(_OP, "reduce", reduce, along_runs.REDUCTIONS), tuple(array.shape)
    dtype = along_runs.result_dtype(_OP, how, array)
    working, final = along_runs.dtype_names(dtype)
    batch, axis = along_runs.batch_and_axis(_OP, shape, batch_dims, axis)
    request = _indices(indices, padding_index, shape[axis], batch)
    given = counts, offsets, segment_ids
    parsed = along_runs.read_segments(_OP, array, given, num_segments, check, batch, axis, request)
    if request and is_jax(array):
        results.check_jax_can_index(_OP, "x", shape[axis])
    name = "num_segments" if parsed.ids else "counts" if offsets is None else "offsets"
    fills, empty = fill_value is not None, fill_value
    if how in ("argmax", "argmin"):
        dtype = _position_dtype(array, given, parsed.size)
        final, empty = dtype.name, fill_value if fills else parsed.size
    result_shape = resized(shape, axis, parsed.length)
    results.check_size(_OP, name, result_shape, dtype.itemsize)
    value = (
        identity(how, dtype)
        if empty is None
        else values.fill_value(_OP, "fill_value", empty, dtype)
    )
    factors = None
    if weights is not None:
        if how != "sum":
            raise ValueError(f'{_OP}: `weights` need the reduction "sum", got "{how}"')
        entry_shape = (*batch, parsed.size)
        factors = along_runs.read_factors(_OP, "weights", weights, array, entry_shape, axis)
    call = parsed.call(
        _formulas(how, dtype, factors is not None)[parsed.ids is not None],
        result_shape,
        plans.Reduce,
        **parsed.fields,
        axis=axis,
        working=working,
        dtype=final,
        ids=parsed.ids,
        how=how,
        fills=fills,
        padding_index=parsed.padding_index,
    )
    entries = () if request is None and factors is None else (parsed.indices, factors)
    result: ArrayT = call.run(array, parsed.counts, value, *entries)
    return result


@functools.cache
def _formulas(how: str, dtype: DType, is_weighted: bool) -> tuple[Formula, Formula]:
    """Return the formula for counts or offsets, and the one for ids. `dtype` is the result's."""
    if how in ("max", "min"):
        return reducing.EXTREMES
    if dtype_kind(dtype) == "integer":
        return reducing.TO_INTEGERS
    return reducing.SUMS if how in ("sum", "mean") and not is_weighted else reducing.CURVED


def _position_dtype(x: Array, given: tuple[object, object, object], size: int) -> DType:
    pairs = zip(("counts", "offsets", "segment_ids"), given, strict=True)
    name, argument = next(pair for pair in pairs if pair[1] is not None)
    library = library_of(x)
    assert library is not None
    return counting.id_dtype(_OP, name, argument, size, library)


def _indices(indices: object, padding_index: object, rows: int, batch: Shape) -> Indices | None:
    padding = None if padding_index is None else static.integer(_OP, "padding_index", padding_index)
    if indices is not None:
        return Indices("indices", indices, rows, batch, padding)
    if padding is not None:
        raise ValueError(f"{_OP}: `padding_index` needs `indices`, got {padding} without them")
    return None
