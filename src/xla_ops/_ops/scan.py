"""The public functions that give each entry of a run a result."""

from xla_ops._args import results, static
from xla_ops._args.inputs import as_source
from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.types import Array, ArrayT, DType, Integer, NestedIntegers
from xla_ops._ops import along_runs
from xla_ops._ops.entry import public
from xla_ops._ops.parsed_runs import ParsedRuns
from xla_ops._reference.scanning import SEGMENT_CUMSUM, SEGMENT_INTEGER_CUMSUM, SEGMENT_SOFTMAX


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

    Examples
    --------
    >>> x = jnp.array([1, 2, 3, 4, 5, 6])
    >>> segment_cumsum(x, counts=[3, 2])
    Array([1, 3, 6, 4, 9, 0], dtype=int32)
    >>> segment_cumsum(x, counts=[3, 2], exclusive=True, reverse=True)
    Array([5, 3, 0, 5, 0, 0], dtype=int32)
    """
    op = "segment_cumsum"
    array = as_source(op, x, counts=counts, offsets=offsets, axis=axis, batch_dims=batch_dims)
    dtype = along_runs.result_dtype(op, "sum", array)
    excludes, reverses = (
        static.flag(op, "exclusive", exclusive),
        static.flag(op, "reverse", reverse),
    )
    parsed, along = _read(op, array, dtype, counts, offsets, axis, check, batch_dims)
    working, final = along_runs.dtype_names(dtype)
    call = parsed.call(
        SEGMENT_INTEGER_CUMSUM if dtype_kind(dtype) == "integer" else SEGMENT_CUMSUM,
        tuple(array.shape),
        plans.Scan,
        **parsed.fields,
        axis=along,
        working=working,
        dtype=final,
        exclusive=excludes,
        reverse=reverses,
    )
    result: ArrayT = call.run(array, parsed.counts)
    return result


@public
def segment_softmax(
    x: ArrayT,
    *,
    counts: NestedIntegers | None = None,
    offsets: NestedIntegers | None = None,
    axis: Integer = 0,
    check: bool | None = None,
    batch_dims: Integer = 0,
) -> ArrayT:
    """Take the softmax of each run of floats along `axis`.

    Entries outside the runs give 0, and so does a run that is all `-inf`, with finite gradients.
    A NaN or `+inf` spoils only its own run.

    Parameters
    ----------
    counts, offsets, check, batch_dims
        As in `segment_reduce`.

    Examples
    --------
    >>> segment_softmax(jnp.array([3.0, 3.0, 99.0, -jnp.inf, jnp.nan]), counts=[2, 1, 1])
    Array([0.5, 0.5, 1. , 0. , 0. ], dtype=float32)
    """
    op = "segment_softmax"
    array = as_source(op, x, counts=counts, offsets=offsets, axis=axis, batch_dims=batch_dims)
    dtype = along_runs.result_dtype(op, "softmax", array)
    parsed, along = _read(op, array, dtype, counts, offsets, axis, check, batch_dims)
    working, final = along_runs.dtype_names(dtype)
    call = parsed.call(
        SEGMENT_SOFTMAX,
        tuple(array.shape),
        plans.AlongRuns,
        **parsed.fields,
        axis=along,
        working=working,
        dtype=final,
    )
    result: ArrayT = call.run(array, parsed.counts)
    return result


def _read(
    op: str,
    x: Array,
    dtype: DType,
    counts: object,
    offsets: object,
    axis: object,
    check: object,
    batch_dims: object,
) -> tuple[ParsedRuns, int]:
    """Return the runs and their axis, and check the size of a result in `dtype`."""
    shape = tuple(x.shape)
    batch, along = along_runs.batch_and_axis(op, shape, batch_dims, axis)
    parsed = along_runs.read_runs(op, x, counts, offsets, check, batch, along)
    results.check_size(op, "x", shape, dtype.itemsize)
    return parsed, along
