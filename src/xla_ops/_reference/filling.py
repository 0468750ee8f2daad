"""Formulas that overwrite elements."""

from collections.abc import Sequence

from xla_ops._core import plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import other_axes
from xla_ops._core.types import A, Namespace, Shape
from xla_ops._reference.reshaping import along, arange_beside, or_zero
from xla_ops._reference.steps import Steps


def fill(steps: Steps[A], _: None, x: A, value: A | None, mask: A | None) -> A:
    """Put `value` where `mask` is true, or everywhere if it is None. Both broadcast to `x`."""
    xp, value = steps.xp, or_zero(steps.xp, value, x)
    if mask is None:
        return xp.asarray(xp.broadcast_to(value, x.shape), copy=True)
    return steps.fill(mask, value, x)


def fill_diagonal(steps: Steps[A], plan: plans.Diagonal, x: A, value: A) -> A:
    """Set or add to the diagonal, which must have at least one cell."""
    places = [steps.arange(x, x.shape[axis]) for axis in plan.axes]
    return with_diagonal(steps.xp, plan, x.shape, places, x, value)


def with_diagonal(
    xp: Namespace[A], plan: plans.Diagonal, shape: Shape, places: Sequence[A], x: A, value: A
) -> A:
    """Fill the diagonal's cells in `x`, which is one block of an array of `shape`.

    `places` holds the block's positions along each of the plan's axes.
    """
    values = values_by_row(xp, plan, shape, value, places[0])
    return xp.where(on_diagonal(xp, plan, shape, places), x + values if plan.adds else values, x)


def diagonal_indices(xp: Namespace[A], plan: plans.Diagonal, x: A) -> tuple[A, ...]:
    """Return one index array for each axis of `x`. Together they select the filled cells."""
    cells = plan.cells(x.shape)
    *outer, places = (
        along(xp, arange_beside(xp, x, length), axis, len(cells))
        for axis, length in enumerate(cells)
    )
    width = x.shape[plan.axes[1]]
    rows = places + places // width if plan.wrap else places - min(plan.offset, 0)
    columns = places % width if plan.wrap else places + max(plan.offset, 0)
    indices = dict.fromkeys(plan.axes, columns) | {plan.axes[0]: rows}
    indices |= zip(other_axes(plan.axes, x.ndim), outer, strict=True)
    return tuple(indices[axis] for axis in range(x.ndim))


def on_diagonal(xp: Namespace[A], plan: plans.Diagonal, shape: Shape, places: Sequence[A]) -> A:
    """Return a mask of the diagonal, given the positions along each of the plan's axes.

    The mask broadcasts to `shape`.
    """
    rows, first, *others = (
        along(xp, vector, axis, len(shape)) for axis, vector in zip(plan.axes, places, strict=True)
    )
    columns = rows % (shape[plan.axes[1]] + 1) if plan.wrap else rows + plan.offset
    mask = columns == first
    for other in others:
        mask = mask & (columns == other)
    return mask


def values_by_row(xp: Namespace[A], plan: plans.Diagonal, shape: Shape, value: A, rows: A) -> A:
    """Arrange `value` to broadcast to `shape`, so that each of `rows` holds its cell's value."""
    if value.ndim == 0:
        return value
    order = (*other_axes(plan.axes, len(shape)), *plan.axes)
    matrices = len(shape) - len(plan.axes)
    value = xp.reshape(value, (*(1,) * (matrices + 1 - value.ndim), *value.shape))
    if value.shape[-1] != 1:
        skipped = rows // (shape[plan.axes[1]] + 1) if plan.wrap else -min(plan.offset, 0)
        value = xp.take(value, xp.clip(rows - skipped, 0, value.shape[-1] - 1), axis=matrices)
    value = xp.reshape(value, (*value.shape, *(1,) * (len(plan.axes) - 1)))
    return xp.permute_dims(value, tuple(order.index(axis) for axis in range(len(shape))))


FILL = Formula("fill", fill, Linearity.LINEAR, value_at=1, has_native_steps=False)
FILL_DIAGONAL = Formula(
    "fill_diagonal", fill_diagonal, Linearity.LINEAR, value_at=1, has_native_steps=False
)
ADD_DIAGONAL = Formula(
    "add_diagonal", fill_diagonal, Linearity.LINEAR, value_at=1, has_native_steps=False
)
