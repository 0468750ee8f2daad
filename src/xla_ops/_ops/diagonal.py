"""The public functions that change diagonals."""

from typing import Any

from xla_ops._args import results, static, values
from xla_ops._args.inputs import as_array
from xla_ops._args.wording import describe
from xla_ops._backends.dispatch import COPYING, Call
from xla_ops._core import plans
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import dtype_of, is_jax, kind_of
from xla_ops._core.plans import planner
from xla_ops._core.shapes import broadcasts_to, exceeds, is_empty
from xla_ops._core.types import Array, ArrayT, Axes, Integer, Integers, Scalars, Shape
from xla_ops._ops.entry import public
from xla_ops._reference.filling import ADD_DIAGONAL, FILL_DIAGONAL


@public
def fill_diagonal(
    x: ArrayT,
    value: Scalars,
    wrap: bool = False,
    *,
    offset: Integer = 0,
    axes: Integers | None = None,
) -> ArrayT:
    """`x` with `value` on its diagonal. Under `jit`, a donated `x` lends its buffer.

    Parameters
    ----------
    x
        Without `axes`: any matrix, or an array of more dimensions that all have one length, whose
        diagonal is `x[i, i, ..., i]`.
    value
        A scalar as in `fill`, or an array that broadcasts to the filled cells: the axes outside
        the plane in their order, then the diagonal. It is never cycled or cut.
    wrap
        Restart the diagonal of a tall matrix after one skipped row.
    offset
        Fill the diagonal this far above the main one, or below it if negative.
    axes
        The rows and the columns of a plane. Every matrix in that plane is filled.

    Examples
    --------
    >>> fill_diagonal(jnp.zeros((5, 2), int), 1, wrap=True)
    Array([[1, 0],
           [0, 1],
           [0, 0],
           [1, 0],
           [0, 1]], dtype=int32)
    >>> fill_diagonal(jnp.zeros((2, 2, 3), int), [[1, 2], [3, 4]], offset=1, axes=(1, 2))[1]
    Array([[0, 3, 0],
           [0, 0, 4]], dtype=int32)
    """
    op = "fill_diagonal"
    array = as_array(op, x, value=value, offset=offset, axes=axes)
    call, cells = _read(FILL_DIAGONAL, array, axes, wrap, offset)
    result: ArrayT = _run(
        call, cells, array, values.fill_values(op, "value", value, dtype_of(array))
    )
    return result


@public
def add_diagonal(
    x: ArrayT, value: Scalars, *, offset: Integer = 0, axes: Integers | None = None
) -> ArrayT:
    """`x` with `value` added to its diagonal. Under `jit`, a donated `x` lends its buffer.

    Parameters
    ----------
    value
        As in `fill_diagonal`, and cast to the dtype of `x` first. An integer `x` takes no floats.
    offset
        Add to the diagonal this far above the main one, or below it if negative.
    axes
        The rows and the columns of a plane, for every matrix in it. Required above 2 dimensions.

    Examples
    --------
    >>> add_diagonal(jnp.ones((2, 2)), 0.5)
    Array([[1.5, 1. ],
           [1. , 1.5]], dtype=float32)
    """
    op = "add_diagonal"
    array = as_array(op, x, value=value, offset=offset, axes=axes)
    if kind_of(array) not in ("integer", "floating", "complex"):
        raise TypeError(f"{op}: `x` must hold numbers, got dtype {dtype_of(array)}")
    call, cells = _read(ADD_DIAGONAL, array, axes, False, offset)
    result: ArrayT = _run(call, cells, array, values.addend(op, value, dtype_of(array)))
    return result


def _read(
    formula: Formula, x: Array, axes: object, wrap: object, offset: object
) -> tuple[Call, Shape]:
    op = formula.op
    plane = None if axes is None else static.integers(op, "axes", axes)
    wrap, offset = static.flag(op, "wrap", wrap), static.integer(op, "offset", offset)
    return _plan(tuple(x.shape), formula, plane, wrap, offset)


def _run(call: Call, cells: Shape, x: Array, value: Array) -> Any:
    if value.ndim and not broadcasts_to(value.shape, cells):
        raise ValueError(
            f"{call.formula.op}: `value` must broadcast to {cells}, which is any other axes and "
            f"then the {cells[-1]} cells of the diagonal, got shape {tuple(value.shape)}"
        )
    if is_empty(cells):
        return COPYING.run(x, value)
    if is_jax(x):
        results.check_jax_can_index(call.formula.op, "x", *x.shape)
    return call.run(x, value)


@planner
def _plan(
    shape: Shape, formula: Formula, plane: Axes | None, wrap: bool, offset: int
) -> tuple[Call, Shape]:
    """Return the call, and the shape of the cells that it changes."""
    op, adds, needs_plane = formula.op, formula is ADD_DIAGONAL, plane is None and len(shape) > 2
    if len(shape) < 2 or (needs_plane and (adds or shape.count(shape[0]) < len(shape))):
        others = "" if adds else ", or have more dimensions that are all equal"
        hint = ". Pass `axes=` for every matrix in one plane." if len(shape) > 2 else ""
        raise ValueError(f"{op}: `x` must be a matrix{others}, got shape {shape}{hint}")
    axes = tuple(range(len(shape))) if plane is None else static.plane(op, plane, len(shape))
    if offset and wrap:
        raise ValueError(f"{op}: `wrap` excludes an `offset`, got {describe(offset)}")
    if offset and len(axes) > 2:
        raise ValueError(
            f"{op}: `offset` needs a plane, so pass `axes=` for an `x` of shape {shape}"
        )
    restarts = wrap and len(axes) == 2 and not exceeds(shape[axes[1]] + 2, shape[axes[0]])
    plan = plans.Diagonal(axes, offset, restarts, adds)
    return Call(formula, plan), plan.cells(shape)
