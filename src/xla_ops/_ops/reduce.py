"""The public function that reduces runs."""

import functools

import numpy as np

from xla_ops._args import counting, indexing, results, static, values
from xla_ops._args.inputs import as_source, is_scalar, shape_of
from xla_ops._args.keywords import NO_IDS
from xla_ops._args.wording import describe
from xla_ops._backends import dispatch
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind, identity
from xla_ops._core.kernel import Kernel
from xla_ops._core.libraries import dtype_of, is_jax, is_numpy
from xla_ops._core.shapes import is_symbolic, resized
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
from xla_ops._ops import operands, summing
from xla_ops._ops.entry import public
from xla_ops._ops.operands import RunsOperand
from xla_ops._reference import ragged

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
    indices
        Of shape `x.shape[:batch_dims] + (m,)`. The runs are then those of `take(x, indices, axis)`,
        as in an embedding bag, which a native sum of floats does not store. An index that is
        negative or too large raises if it and the counts are known. Otherwise its entry is left
        out of its run.
    weights
        For "sum": a factor for each entry, of shape `x.shape[:batch_dims] + (m,)`. The first
        dimensions after `axis` may follow, as in `(m, heads)` for `x` of `(n, heads, d)`.

    Examples
    --------
    >>> x = jnp.array([1.0, 2.0, 3.0, 4.0, jnp.nan])
    >>> segment_reduce(x, counts=[3, 0, 1])
    Array([6., 0., 4.], dtype=float32)
    >>> segment_reduce(x, "max", offsets=[0, 3, 3, 4])
    Array([  3., -inf,   4.], dtype=float32)
    >>> segment_reduce(x, counts=[2, 1], indices=[3, 0, 3], weights=[1, 10, 0.5])
    Array([14.,  2.], dtype=float32)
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
    )
    if not is_scalar(reduce):
        raise TypeError(f"{_OP}: `reduce` names a reduction, got {describe(reduce)}. {NO_IDS}")
    how, shape = static.choice(_OP, "reduce", reduce, summing.REDUCTIONS), tuple(array.shape)
    dtype = summing.result_dtype(_OP, how, array)
    working, final = summing.dtype_names(dtype)
    batch, axis = summing.batch_and_axis(_OP, shape, batch_dims, axis)
    check = counting.read_check(_OP, check)
    found = None if indices is None else _read_indices(indices, batch, check, on_jax=is_jax(array))
    size = shape[axis] if found is None else found.shape[-1]
    room = "the length of the axis," if found is None else "the length of `indices`,"
    runs, length = summing.read_runs(_OP, array, counts, offsets, batch, size, room, check)
    result_shape, fills = resized(shape, axis, length), fill_value is not None
    name = "counts" if offsets is None else "offsets"
    results.check_size(_OP, name, result_shape, dtype.itemsize)
    value = (
        values.fill_value(_OP, "fill_value", fill_value, dtype) if fills else identity(how, dtype)
    )
    factors, validated = None, False
    if weights is not None:
        factors = _read_weights(weights, how, array, working, (*batch, size), axis)
    if found is not None:
        found, validated = _checked_indices(indices, found, array, axis, runs, check)
    entries = () if found is None and factors is None else (found, factors)
    kernel = _kernel(how, dtype, factors is not None)
    fields = *runs.plan_fields, axis, working, final, how, fills, validated
    call = operands.ragged_call((*result_shape, size), kernel, plans.Reduce, result_shape, fields)
    result: ArrayT = call.run(array, runs.integers, value, *entries)
    return result


def _kernel(how: str, dtype: DType, is_weighted: bool) -> Kernel:
    if how in ("max", "min"):
        return ragged.SEGMENT_EXTREME
    if dtype_kind(dtype) == "integer":
        return ragged.SEGMENT_INTEGER_SUM
    return ragged.WEIGHTED_SUM if is_weighted else ragged.SEGMENT_SUM


def _read_indices(written: object, batch: Shape, check: bool | None, *, on_jax: bool) -> Array:
    found = operands.read(_OP, "indices", written, from_device=check is not False)
    if isinstance(found, int) or not found.ndim or tuple(found.shape[:-1]) != batch:
        wanted = ", ".join([*map(str, batch), "m"]) + "," * (not batch)
        raise ValueError(f"{_OP}: `indices` must have shape ({wanted}), got {shape_of(found)}")
    if on_jax:
        results.check_jax_can_index(_OP, "indices", found.shape[-1])
    return found


def _checked_indices(
    written: object, found: Array, x: Array, axis: int, runs: RunsOperand, check: bool | None
) -> tuple[Array, bool]:
    """The operand, and whether it was checked. That needs the counts, which say what is padding."""
    rows, on_jax = x.shape[axis], is_jax(x)
    if on_jax:
        results.check_jax_can_index(_OP, "x", rows)
    message = f"{_OP}: `indices` must be at least 0 and less than the length of the axis, {rows}"
    in_range = plans.RangeCheck(
        rows - 1, message, ". Pass `check=False` to leave such entries out."
    )
    indices = operands.indices(written, found, rows, on_jax=on_jax)
    if check is False:
        return indices, False
    if is_numpy(found) and is_numpy(runs.integers) and not is_symbolic(rows):
        indexing.check_range(in_range, found, runs.integers)
        return indices, True
    if check:
        call = Call(ragged.INDICES_IN_RUNS, plans.Ragged(*runs.plan_fields))
        if type(rows) is int and not rows:  # The padding becomes 0, and any other index is wrong.
            in_range, indices = plans.RangeCheck(0, message), np.full(found.shape, -1, np.int32)
        validate = functools.partial(indexing.check_range, in_range)
        indices = dispatch.checked(in_range, validate, call.run_beside(x, indices, runs.integers))
    return indices, False


def _read_weights(
    written: object, how: str, x: Array, working: str, entries: Shape, axis: int
) -> Array:
    if how != "sum":
        raise ValueError(f'{_OP}: `weights` need the reduction "sum", got "{how}"')
    weights = values.weights(_OP, written, dtype_of(x), np.dtype(working))
    shape, row = tuple(weights.shape), tuple(x.shape[axis + 1 :])
    if len(shape) < len(entries) or shape != (*entries, *row)[: len(shape)]:
        allowed = " or ".join(str((*entries, *row[:heads])) for heads in range(len(row) + 1))
        raise ValueError(f"{_OP}: `weights` must have shape {allowed}, got {shape}")
    return weights
