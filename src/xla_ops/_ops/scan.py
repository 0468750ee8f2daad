"""The public functions that scan each run."""

from xla_ops._args import results, static
from xla_ops._args.inputs import as_source
from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.types import ArrayT, Integer, NestedIntegers, Scalars
from xla_ops._ops import along_runs
from xla_ops._ops.entry import public
from xla_ops._reference import scanning


@public
def segment_cumsum(
    x: ArrayT,
    *,
    counts: NestedIntegers | None = None,
    offsets: NestedIntegers | None = None,
    axis: Integer = 0,
    exclusive: bool = False,
    reverse: bool = False,
    check: bool | None = None,
    batch_dims: Integer = 0,
    decay: Scalars | None = None,
) -> ArrayT:
    """Sum cumulatively along `axis`, starting again with each run.

    The dtype and accuracy are those of `segment_reduce`'s "sum". No run's values affect another's
    sums, not even by rounding. Entries outside the runs give 0, and take no gradient.

    Parameters
    ----------
    counts, offsets, check, batch_dims
        As in `segment_reduce`.
    exclusive
        Leave out the entry itself.
    reverse
        Sum from the end of the run.
    decay
        For floats, without `exclusive`: compute `y[i] = x[i] + decay[i] * y[i - 1]`, or with
        `y[i + 1]` if `reverse`. It is a scalar, or shaped like the `weights` of `segment_reduce`.
        The factor of the entry where a run's scan begins is not used.

    Examples
    --------
    >>> x = jnp.array([1, 2, 3, 4, 5, 6])
    >>> segment_cumsum(x, counts=[3, 2])
    Array([1, 3, 6, 4, 9, 0], dtype=int32)
    >>> segment_cumsum(x, counts=[3, 2], exclusive=True, reverse=True)
    Array([5, 3, 0, 5, 0, 0], dtype=int32)
    >>> segment_cumsum(x.astype(float), counts=[3, 2], decay=0.5, reverse=True)
    Array([2.75, 3.5 , 3.  , 6.5 , 5.  , 0.  ], dtype=float32)
    """
    return _scan("sum", x, counts, offsets, axis, exclusive, reverse, check, batch_dims, decay)


@public
def segment_cumprod(
    x: ArrayT,
    *,
    counts: NestedIntegers | None = None,
    offsets: NestedIntegers | None = None,
    axis: Integer = 0,
    exclusive: bool = False,
    reverse: bool = False,
    check: bool | None = None,
    batch_dims: Integer = 0,
) -> ArrayT:
    """Multiply cumulatively along `axis`, starting again with each run.

    The dtype is that of `segment_reduce`'s "prod". Gradients are right at zeros too. Entries
    outside the runs give 0, and take no gradient.

    Parameters
    ----------
    counts, offsets, check, batch_dims
        As in `segment_reduce`.
    exclusive
        Leave out the entry itself, so that each run starts with 1.
    reverse
        Multiply from the end of the run.

    Examples
    --------
    >>> x = jnp.array([2, 3, 4, 5, 6, 7])
    >>> segment_cumprod(x, counts=[3, 2])
    Array([ 2,  6, 24,  5, 30,  0], dtype=int32)
    >>> segment_cumprod(x, counts=[3, 2], exclusive=True)
    Array([1, 2, 6, 1, 5, 0], dtype=int32)
    """
    return _scan("prod", x, counts, offsets, axis, exclusive, reverse, check, batch_dims, None)


# For each kind of scan, the formula for floats and the one for integers.
_SCANS = {
    "sum": (scanning.SEGMENT_CUMSUM, scanning.SEGMENT_INTEGER_CUMSUM),
    "prod": (scanning.SEGMENT_CUMPROD, scanning.SEGMENT_INTEGER_CUMPROD),
}


def _scan(
    how: str,
    x: ArrayT,
    counts: object,
    offsets: object,
    axis: object,
    exclusive: object,
    reverse: object,
    check: object,
    batch_dims: object,
    decay: object,
) -> ArrayT:
    op = f"segment_cum{how}"
    array = as_source(
        op, x, counts=counts, offsets=offsets, axis=axis, batch_dims=batch_dims, decay=decay
    )
    dtype = along_runs.result_dtype(op, how if decay is None else "decayed sum", array)
    excludes, shape = static.flag(op, "exclusive", exclusive), tuple(array.shape)
    reverses = static.flag(op, "reverse", reverse)
    batch, along = along_runs.batch_and_axis(op, shape, batch_dims, axis)
    parsed = along_runs.read_runs(op, array, counts, offsets, check, batch, along)
    results.check_size(op, "x", shape, dtype.itemsize)
    formula, factors = _SCANS[how][dtype_kind(dtype) == "integer"], []
    if decay is not None:
        if excludes:
            raise ValueError(f"{op}: `decay` does not go with `exclusive=True`")
        formula, entries = scanning.DECAYED_SUMS, (*batch, parsed.size)
        factors.append(
            along_runs.read_factors(op, "decay", decay, array, entries, along, may_be_scalar=True)
        )
    working, final = along_runs.dtype_names(dtype)
    call = parsed.call(
        formula,
        shape,
        plans.Scan,
        **parsed.fields,
        axis=along,
        working=working,
        dtype=final,
        how=how,
        exclusive=excludes,
        reverse=reverses,
    )
    result: ArrayT = call.run(array, parsed.counts, *factors)
    return result
