"""The public function that overwrites diagonals."""

from collections.abc import Sequence
from typing import Any

import jax

from xla_ops import _arguments as arguments
from xla_ops import _limits, _portable, _scalars
from xla_ops import _plans as plans
from xla_ops._dims import exceeds
from xla_ops._dispatch import run
from xla_ops._inputs import as_array
from xla_ops._kinds import describe, is_jax
from xla_ops._libraries import dtype_of
from xla_ops._replay import replayable
from xla_ops._types import ArrayT, Integer, Integers, Scalar, Shape

_OP = "fill_diagonal"


@replayable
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
    plan = _plan(tuple(array.shape), wrap, offset, axes)
    values = _scalars.fill_values(_OP, "value", value, dtype_of(array))
    cells = plan.cells(array.shape, jax.core.min_dim, jax.core.max_dim)
    if not arguments.broadcasts_to(values.shape, cells):
        raise ValueError(
            f"{_OP}: `value` must broadcast to {cells}, which is any other axes and then the "
            f"{cells[-1]} cells of the diagonal, got shape {tuple(values.shape)}"
        )
    result: ArrayT
    if not all(cells):
        result = run(_portable.copy, None, array)
        return result
    if is_jax(array):
        _limits.check_jax_can_index(_OP, "x", *array.shape)
    result = run(_portable.fill_diagonal, plan, array, values)
    return result


def _plan(shape: Shape, wrap: object, offset: object, plane: object) -> plans.Diagonal:
    if len(shape) < 2 or (plane is None and len(shape) > 2 and len(set(shape)) > 1):
        hint = ". Pass `axes=` to fill every matrix in one plane." if len(shape) > 2 else ""
        raise ValueError(
            f"{_OP}: `x` must be a matrix, or have more dimensions that are all equal, "
            f"got shape {shape}{hint}"
        )
    axes = tuple(range(len(shape))) if plane is None else arguments.plane(_OP, plane, len(shape))
    wrap = arguments.flag(_OP, "wrap", wrap)
    offset = arguments.integer(_OP, "offset", offset)
    if offset and wrap:
        raise ValueError(f"{_OP}: `wrap` excludes an `offset`, got {describe(offset)}")
    if offset and len(axes) > 2:
        raise ValueError(
            f"{_OP}: `offset` needs a plane, so pass `axes=` for an `x` of shape {shape}"
        )
    restarts = wrap and len(axes) == 2 and not exceeds(shape[axes[1]] + 2, shape[axes[0]])
    return plans.Diagonal(axes, offset, restarts)
