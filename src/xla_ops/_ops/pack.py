"""The public functions that move sequences between a padded batch and one line."""

import functools
from typing import Any

from xla_ops._args import counting, results, values
from xla_ops._args.counting import Argument, Counts, Limit
from xla_ops._args.inputs import as_source
from xla_ops._backends.dispatch import tied_to
from xla_ops._core import plans
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import dtype_of, is_jax, library_of
from xla_ops._core.shapes import is_empty
from xla_ops._core.types import Array, ArrayT, Integer, Integers, Scalars, Shape
from xla_ops._ops import runs
from xla_ops._ops.entry import public
from xla_ops._ops.parsed_runs import ParsedRuns
from xla_ops._reference.ragged import PACK, UNPACK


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
        One for each row, in `0..width`.
    offsets
        In place of `lengths`: row `i` goes to `offsets[i]:offsets[i + 1]` of the result.
    output_size
        The static length of the result, which must hold all rows. It is required for traced
        lengths, and otherwise defaults to where the last row ends.
    fill_value
        What lies outside the rows. It broadcasts to one entry.
    check
        As in `repeat`. With False, a negative length is taken as 0, one above `width` is made up
        with `fill_value`, and what exceeds `output_size` is cut.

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
    argument = counting.either(op, "lengths", lengths, offsets)
    request = Counts(
        argument,
        counting.size_limit(op, "output_size", output_size),
        fit=functools.partial(_one_for_each_row, argument, rows),
        longest=Limit(width, "x", "the width of `x`, {}"),
    )
    parsed = runs.read(op, library_of(array), check, request)
    shape = (parsed.size, *entry)
    results.check_size(op, parsed.cause, shape, dtype_of(array).itemsize)
    result: ArrayT = _run(PACK, array, parsed, width, shape, "x", fill_value)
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

    Entries outside the runs neither affect the result nor take a gradient, even if they are NaN.

    Parameters
    ----------
    lengths
        One for each run, in `0..max_length`. They sum to at most `total`.
    offsets
        In place of `lengths`: run `i` is `x[offsets[i]:offsets[i + 1]]`.
    max_length
        The static length of a row. It is required for traced lengths, and otherwise defaults to
        the largest.
    fill_value
        What follows each run in its row. It broadcasts to one entry.
    check
        As in `repeat`. With False, a negative length is taken as 0. A long run is cut, though the
        next still starts after it, and what `x` lacks is `fill_value`.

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
    argument = counting.either(op, "lengths", lengths, offsets)
    longest = counting.size_limit(op, "max_length", max_length)
    request = Counts(argument, Limit(total, "x", "the length of `x`, {}"), longest=longest)
    parsed = runs.read(op, library_of(array), check, request)
    width, cause = parsed.longest, argument.name if max_length is None else "max_length"
    shape = (parsed.length, width, *entry)
    results.check_size(op, cause, shape, dtype_of(array).itemsize)
    result: ArrayT = _run(UNPACK, array, parsed, width, shape, cause, fill_value)
    return result


def _one_for_each_row(argument: Argument, rows: int, lengths: int | Array) -> Array:
    integers = counting.one_for_each_run("pack", argument, lengths, ())
    if integers.shape[0] != rows + int(argument.is_offsets):
        wanted = "one more entry than" if argument.is_offsets else "one entry for each of"
        raise ValueError(
            f"pack: `{argument.name}` must have {wanted} the {rows} rows of `x`, "
            f"got {integers.shape[0]}"
        )
    return integers


def _run(
    formula: Formula,
    x: Array,
    parsed: ParsedRuns,
    width: int,
    shape: Shape,
    cause: str,
    fill_value: object,
) -> Any:
    """Run `pack` or `unpack`, for a result of `shape`.

    `cause` names the argument that decided the number of rows and their `width`.
    """
    entry = tuple(x.shape[2 if formula is PACK else 1 :])
    padding = values.entry_padding(formula.op, fill_value, dtype_of(x), entry)
    if is_empty(shape):
        return tied_to(padding, parsed.empty_call(shape).run(x, parsed.counts))
    call = parsed.call(formula, shape, plans.Pack, **parsed.fields, width=width)
    if is_jax(x):
        results.check_jax_can_index(formula.op, cause, parsed.length * width)
    return call.run(x, parsed.counts, padding)
