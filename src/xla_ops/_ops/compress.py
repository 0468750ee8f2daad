"""The public function that keeps the entries that a mask selects."""

import math

from xla_ops._args import counting, results, static, values
from xla_ops._args.counting import Argument, Counts
from xla_ops._args.inputs import as_source
from xla_ops._backends.dispatch import tied_to
from xla_ops._core import plans
from xla_ops._core.libraries import dtype_of, library_of
from xla_ops._core.shapes import is_empty, resized
from xla_ops._core.types import ArrayT, Integer, Mask, Scalars
from xla_ops._ops import runs
from xla_ops._ops.entry import public
from xla_ops._reference.ragged import COMPRESS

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
        The static length of the result along `axis`, required when `where` is traced. More true
        entries than that are an error, unless `check=False` drops them.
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
    given_axes = None if axis is None else (static.integer(_OP, "axis", axis),)
    axes = static.axes_from_front(_OP, "axis", given_axes, len(shape), batch)
    line, along = ((math.prod(shape),), 0) if flatten else (shape, axes[0])
    mask, expected = values.booleans_in(_OP, where), shape if flatten else (*batch, line[along])
    if tuple(mask.shape) != expected:
        hint = ". To select along one axis, pass `axis=`." if flatten and mask.ndim == 1 else ""
        raise ValueError(
            f"{_OP}: `where` must have shape {expected}, got {tuple(mask.shape)}{hint}"
        )
    padding = None if fill_value is None else values.padding(_OP, fill_value, dtype, shape, axes)
    request = Counts(
        Argument("where", mask),
        counting.size_limit(_OP, "output_size", output_size),
        batch=batch,
        is_repeat=True,
        elements=line[along],
        must_fill=padding is None,
        is_mask=True,
    )
    parsed = runs.read(_OP, library_of(array), check, request)
    shape = resized(line, along, parsed.size)
    results.check_size(_OP, parsed.cause, shape, dtype.itemsize)
    result: ArrayT
    if is_empty(shape):
        result = tied_to(padding, parsed.empty_call(shape).run(array, parsed.counts))
        return result
    call = parsed.call(
        COMPRESS, shape, plans.RaggedRepeat, **parsed.fields, flatten=flatten, axis=along
    )
    result = call.run(array, parsed.counts, padding)
    return result
