"""The public function that keeps the entries that a mask selects."""

import math

import numpy as np

from xla_ops._args import counting, results, static, values
from xla_ops._args.inputs import as_source
from xla_ops._backends.dispatch import Call, tied_to
from xla_ops._core import plans
from xla_ops._core.libraries import dtype_of, is_jax, is_numpy, is_traced, to_host
from xla_ops._core.shapes import is_empty, resized
from xla_ops._core.types import Array, ArrayT, HostArray, Integer, Mask, Scalars, Shape
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.ragged import COMPRESS
from xla_ops._reference.reshaping import EMPTY

_OP = "compress"


@public
def compress(
    x: ArrayT,
    *,
    where: Mask,
    axis: Integer | None = None,
    output_size: Integer | None = None,
    fill_value: Scalars | None = None,
    check: bool | None = None,
    batch_dims: Integer = 0,
) -> ArrayT:
    """Keep, in order, the entries where a mask is true. It is `repeat` by counts of 0 and 1.

    Parameters
    ----------
    where
        Booleans, which never broadcast. They have the shape of `x` if `axis` is None, and else
        `x.shape[:batch_dims] + (x.shape[axis],)`.
    axis
        None flattens `x` first.
    output_size
        The static length of the result along `axis`, required when `where` is traced. Any excess is
        then dropped; a known `where` raises instead.
    fill_value, check, batch_dims
        As in `repeat`.

    Examples
    --------
    >>> x = jnp.array([3, -1, 4, -1, 5])
    >>> compress(x, where=x > 0)
    Array([3, 4, 5], dtype=int32)
    >>> jax.jit(lambda x: compress(x, where=x > 3, output_size=3, fill_value=-1))(x)
    Array([ 4,  5, -1], dtype=int32)
    """
    array = as_source(
        _OP,
        x,
        where=where,
        axis=axis,
        output_size=output_size,
        fill_value=fill_value,
        batch_dims=batch_dims,
    )
    shape, dtype, flatten = tuple(array.shape), dtype_of(array), axis is None
    batch = static.batch_shape(_OP, static.integer(_OP, "batch_dims", batch_dims), shape)
    named = None if axis is None else (static.integer(_OP, "axis", axis),)
    axes = static.axes_from_front(_OP, "axis", named, len(shape), batch)
    line, along = ((math.prod(shape),), 0) if flatten else (shape, axes[0])
    mask, wanted = values.booleans_in(_OP, where), shape if flatten else (*batch, line[along])
    if tuple(mask.shape) != wanted:
        hint = ". To select along one axis, pass `axis=`." if flatten and mask.ndim == 1 else ""
        raise ValueError(f"{_OP}: `where` must have shape {wanted}, got {tuple(mask.shape)}{hint}")
    padding = None if fill_value is None else values.padding(_OP, fill_value, dtype, shape, axes)
    if counting.read_check(_OP, check) is False and output_size is None:
        raise TypeError(f"{_OP}: `check=False` does not read `where`, so pass `output_size=`")
    asked = counting.request(_OP, "where", where, output_size, check, may_pad=padding is not None)
    counts = _as_counts(mask, (*batch, line[along]), asked.reads_device, on_jax=is_jax(array))
    if asked.size is None and not is_numpy(counts):
        raise counting.size_is_unknown(asked, mask, "output_size")
    size = counting.result_length(asked, counts, line[along], equal_sums=True)
    shape = resized(line, along, size)
    results.check_size(_OP, asked.cause, shape, dtype.itemsize)
    runs = operands.runs(asked, counts, line[along], size, on_jax=is_jax(array))
    result: ArrayT
    if is_empty(shape):
        result = tied_to(
            padding, Call(EMPTY, plans.Reshape(shape), shape).run(array, runs.integers)
        )
        return result
    fields = *runs.plan_fields, flatten, along
    call = operands.ragged_call(shape, COMPRESS, plans.RaggedRepeat, shape, fields)
    result = call.run(array, runs.integers, padding)
    return result


def _as_counts(mask: Array, shape: Shape, reads_device: bool, *, on_jax: bool) -> Array:
    if is_numpy(mask) or (reads_device and not is_traced(mask)):
        counts: HostArray = to_host(mask).astype(np.int32 if on_jax else np.int64).reshape(shape)
        return counts
    return operands.stacked(plans.Stack(shape, "int32"), [mask])
