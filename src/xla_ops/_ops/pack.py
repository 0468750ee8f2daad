"""The public functions that move sequences between a padded batch and one line."""

from typing import Any

import numpy as np

from xla_ops._args import counting, results, values
from xla_ops._args.inputs import as_source
from xla_ops._backends.dispatch import Call, tied_to
from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.libraries import dtype_of, is_jax, is_numpy
from xla_ops._core.plans import Bound
from xla_ops._core.shapes import is_empty, is_symbolic
from xla_ops._core.types import Array, ArrayT, Integer, Integers, Scalars, Shape
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.ragged import PACK, UNPACK
from xla_ops._reference.reshaping import EMPTY


@public
def pack(
    x: ArrayT,
    lengths: Integers | None = None,
    *,
    offsets: Integers | None = None,
    output_size: Integer | None = None,
    fill_value: Scalars = 0,
    check: bool | None = None,
) -> ArrayT:
    """Join the first `lengths[i]` entries of each row: `(n, width, ...)` to `(output_size, ...)`.

    The other entries neither affect the result nor take a gradient, even if they are NaN.

    Parameters
    ----------
    lengths
        One for each row. Known ones outside `0..width` raise. A traced negative one is taken as 0,
        and one above `width` is made up with `fill_value`.
    offsets
        In place of `lengths`, the `n + 1` boundaries as CSR stores them, from 0.
    output_size
        The static length of the result. It is required for traced lengths, whose excess is cut, and
        otherwise defaults to their sum.
    fill_value
        What follows the last row. It broadcasts to one entry.
    check
        As in `repeat`.

    Examples
    --------
    >>> tokens = jnp.array([[1, 2, 0], [3, 0, 0], [4, 5, 6]])
    >>> pack(tokens, [2, 1, 3])
    Array([1, 2, 3, 4, 5, 6], dtype=int32)
    >>> jax.jit(lambda n: pack(tokens, n, output_size=5, fill_value=-1))(jnp.array([2, 0, 1]))
    Array([ 1,  2,  4, -1, -1], dtype=int32)
    """
    op = "pack"
    array = as_source(
        op, x, lengths=lengths, offsets=offsets, output_size=output_size, fill_value=fill_value
    )
    if array.ndim < 2:
        raise ValueError(f"{op}: `x` must have shape (n, width, ...), got {tuple(array.shape)}")
    rows, width, *entry = array.shape
    name, written = counting.either(op, "lengths", lengths, offsets)
    asked = counting.request(op, name, written, output_size, check, may_pad=True)
    asked = asked._replace(longest=Bound(width, "the width of `x`,"))
    integers = _read(asked, written)
    if integers.shape[0] != rows + int(asked.from_offsets):
        wanted = "one more entry than" if asked.from_offsets else "one entry for each of"
        raise ValueError(
            f"{op}: `{name}` must have {wanted} the {rows} rows of `x`, got {integers.shape[0]}"
        )
    size = counting.result_length(asked, integers, rows)
    # No setting lifts this limit, so it is named before the one on indices.
    shape = (size, *entry)
    results.check_size(op, asked.cause, shape, dtype_of(array).itemsize)
    runs = operands.runs(asked, integers, rows, size, on_jax=is_jax(array))
    result: ArrayT = _run(PACK, array, runs, rows, width, shape, "x", fill_value)
    return result


@public
def unpack(
    x: ArrayT,
    lengths: Integers | None = None,
    *,
    offsets: Integers | None = None,
    max_length: Integer | None = None,
    fill_value: Scalars = 0,
    check: bool | None = None,
) -> ArrayT:
    """Give each run a padded row: `(total, ...)` to `(n, max_length, ...)`. It undoes `pack`.

    Entries after the last run neither affect the result nor take a gradient, even if they are NaN.

    Parameters
    ----------
    lengths
        One for each run. Known ones raise if they are negative, above `max_length`, or sum to more
        than `total`. A traced negative one is taken as 0. A long one is cut, though the next run
        still starts after it, and what `x` lacks is `fill_value`.
    offsets
        In place of `lengths`, the `n + 1` boundaries as CSR stores them, from 0.
    max_length
        The static length of a row. It is required for traced lengths, and otherwise defaults to
        the largest.
    fill_value
        What follows each run in its row. It broadcasts to one entry.
    check
        As in `repeat`.

    Examples
    --------
    >>> unpack(jnp.array([1, 2, 3, 4, 5, 6]), [2, 1, 3], fill_value=-1)
    Array([[ 1,  2, -1],
           [ 3, -1, -1],
           [ 4,  5,  6]], dtype=int32)
    """
    op = "unpack"
    array = as_source(
        op, x, lengths=lengths, offsets=offsets, max_length=max_length, fill_value=fill_value
    )
    if not array.ndim:
        raise ValueError(f"{op}: `x` must have shape (total, ...), got ()")
    total, *entry = array.shape
    name, written = counting.either(op, "lengths", lengths, offsets)
    check = counting.read_check(op, check)
    width = counting.read_size(op, "max_length", max_length, written, check)
    advice = ". Pass `check=False` to cut long runs."
    longest = None if width is None else Bound(width, "`max_length`", advice)
    asked = counting.Request(op, name, total, True, check, "the length of `x`,", longest)
    integers = _read(asked, written)
    if width is None and not is_numpy(integers):
        raise counting.size_is_unknown(asked, integers, "max_length")
    rows = integers.shape[0] - int(asked.from_offsets)
    size = counting.result_length(asked, integers, rows)
    runs = operands.runs(asked, integers, rows, size, on_jax=is_jax(array))
    cause = name if width is None else "max_length"
    width = int(np.asarray(runs.integers).max(initial=0)) if width is None else width
    shape = (rows, width, *entry)
    results.check_size(op, cause, shape, dtype_of(array).itemsize)
    result: ArrayT = _run(UNPACK, array, runs, rows, width, shape, cause, fill_value)
    return result


def _read(asked: counting.Request, written: object) -> Array:
    integers = operands.read(asked.op, asked.name, written, from_device=asked.reads_device)
    return counting.one_for_each_run(asked, integers, ())


def _run(
    kernel: Kernel,
    x: Array,
    runs: operands.RunsOperand,
    rows: int,
    width: int,
    shape: Shape,
    cause: str,
    fill_value: object,
) -> Any:
    """`shape` is the result's. `cause` names the argument that gave `rows` and `width`."""
    entry = tuple(x.shape[2 if kernel is PACK else 1 :])
    padding = values.entry_padding(kernel.op, fill_value, dtype_of(x), entry)
    if is_empty(shape):
        return tied_to(padding, Call(EMPTY, plans.Reshape(shape), shape).run(x, runs.integers))
    if is_jax(x):
        results.check_jax_can_index(kernel.op, cause, rows * width)
    size, from_offsets, counts_validated = runs.plan_fields
    fields = size, from_offsets, counts_validated and not is_symbolic(width), width
    call = operands.ragged_call((*shape, size, width), kernel, plans.Pack, shape, fields)
    return call.run(x, runs.integers, padding)
