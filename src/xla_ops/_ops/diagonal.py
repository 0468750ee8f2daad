"""The public function that overwrites diagonals."""

from collections.abc import Sequence
from typing import Any

from xla_ops._args import dims, limits, static, values
from xla_ops._args.inputs import as_array
from xla_ops._args.wording import describe
from xla_ops._backends.dispatch import COPYING, Call
from xla_ops._core import plans
from xla_ops._core.libraries import dtype_of, is_jax
from xla_ops._core.plans import planner
from xla_ops._core.shapes import broadcasts_to, exceeds, is_empty
from xla_ops._core.types import ArrayT, Axes, Integer, Integers, Scalar, Shape
from xla_ops._ops.entry import public
from xla_ops._reference.filling import FILL_DIAGONAL

_OP = "fill_diagonal"


@public
def fill_diagonal(
    x: ArrayT,
    value: Scalar | Sequence[Any],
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
    array = as_array(_OP, x, value=value, offset=offset, axes=axes)
    shape, plane = tuple(array.shape), None if axes is None else static.integers(_OP, "axes", axes)
    call, cells = _plan(
        shape, plane, static.flag(_OP, "wrap", wrap), static.integer(_OP, "offset", offset)
    )
    operand = values.fill_values(_OP, "value", value, dtype_of(array))
    if operand.ndim and not broadcasts_to(operand.shape, cells):
        raise ValueError(
            f"{_OP}: `value` must broadcast to {cells}, which is any other axes and then the "
            f"{cells[-1]} cells of the diagonal, got shape {tuple(operand.shape)}"
        )
    if is_jax(array) and not is_empty(cells):
        limits.check_jax_can_index(_OP, "x", *shape)
    result: ArrayT = call.run(array, operand) if not is_empty(cells) else COPYING.run(array)
    return result


@planner
def _plan(shape: Shape, plane: Axes | None, wrap: bool, offset: int) -> tuple[Call, Shape]:
    """The call, and the shape of the cells that it fills."""
    if len(shape) < 2 or (plane is None and len(shape) > 2 and shape.count(shape[0]) < len(shape)):
        hint = ". Pass `axes=` to fill every matrix in one plane." if len(shape) > 2 else ""
        raise ValueError(
            f"{_OP}: `x` must be a matrix, or have more dimensions that are all equal, "
            f"got shape {shape}{hint}"
        )
    axes = tuple(range(len(shape))) if plane is None else dims.plane(_OP, plane, len(shape))
    if offset and wrap:
        raise ValueError(f"{_OP}: `wrap` excludes an `offset`, got {describe(offset)}")
    if offset and len(axes) > 2:
        raise ValueError(
            f"{_OP}: `offset` needs a plane, so pass `axes=` for an `x` of shape {shape}"
        )
    restarts = wrap and len(axes) == 2 and not exceeds(shape[axes[1]] + 2, shape[axes[0]])
    plan = plans.Diagonal(axes, offset, restarts)
    return Call(FILL_DIAGONAL, plan), plan.cells(shape)
