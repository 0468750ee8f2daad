"""The public function that takes the softmax of each segment."""

from xla_ops._args import results, static
from xla_ops._args.inputs import as_source
from xla_ops._core import plans
from xla_ops._core.types import ArrayT, Integer, NestedIntegers
from xla_ops._ops import along_runs
from xla_ops._ops.entry import public
from xla_ops._reference.scanning import SEGMENT_SOFTMAX, SOFTMAX_BY_IDS


@public
def segment_softmax(
    x: ArrayT,
    *,
    counts: NestedIntegers | None = None,
    offsets: NestedIntegers | None = None,
    axis: Integer = 0,
    check: bool | None = None,
    batch_dims: Integer = 0,
    segment_ids: NestedIntegers | None = None,
    num_segments: Integer | None = None,
    log: bool = False,
) -> ArrayT:
    """Take the softmax of each run of floats along `axis`.

    Entries outside the runs give 0, and so does a run that is all `-inf`, with finite gradients.
    A NaN or `+inf` spoils only its own run.

    Parameters
    ----------
    counts, offsets, segment_ids, num_segments, check, batch_dims
        As in `segment_reduce`. With ids, the entries keep their order.
    log
        Give the logarithm of the softmax, without forming it. That gives `-inf` in place of 0.

    Examples
    --------
    >>> segment_softmax(jnp.array([3.0, 3.0, 99.0, -jnp.inf, jnp.nan]), counts=[2, 1, 1])
    Array([0.5, 0.5, 1. , 0. , 0. ], dtype=float32)
    >>> segment_softmax(jnp.array([0.0, 7.0, -110.0]), segment_ids=[0, 1, 0], log=True)
    Array([   0.,    0., -110.], dtype=float32)
    """
    op = "segment_softmax"
    array = as_source(
        op,
        x,
        counts=counts,
        offsets=offsets,
        axis=axis,
        batch_dims=batch_dims,
        segment_ids=segment_ids,
        num_segments=num_segments,
    )
    dtype, shape = along_runs.result_dtype(op, "softmax", array), tuple(array.shape)
    is_log, given = static.flag(op, "log", log), (counts, offsets, segment_ids)
    batch, along = along_runs.batch_and_axis(op, shape, batch_dims, axis)
    parsed = along_runs.read_segments(op, array, given, num_segments, check, batch, along)
    results.check_size(op, "x", shape, dtype.itemsize)
    working, final = along_runs.dtype_names(dtype)
    call = parsed.call(
        SOFTMAX_BY_IDS if parsed.ids else SEGMENT_SOFTMAX,
        shape,
        plans.Softmax,
        **parsed.fields,
        axis=along,
        working=working,
        dtype=final,
        ids=parsed.ids,
        log=is_log,
    )
    result: ArrayT = call.run(array, parsed.counts)
    return result
