"""Checks axes against a shape, and `batch_dims`: the leading axes that hold the examples."""

from numpy.exceptions import AxisError

from xla_ops._args.sequences import shape_of
from xla_ops._args.wording import describe
from xla_ops._core.types import Array, Axes, Shape

PER_EXAMPLE = ". Pass `batch_dims=` to give each example its own."


def batch_shape(op: str, batch_dims: int, shape: Shape) -> Shape:
    if batch_dims and not 0 < batch_dims < len(shape):
        raise ValueError(
            f"{op}: `batch_dims` must not be negative, and must leave an axis of shape "
            f"{shape} to work on, got {describe(batch_dims)}"
        )
    return shape[:batch_dims]


def from_front(op: str, name: str, axes: Axes | None, ndim: int, batch: Shape = ()) -> Axes:
    """`axes`, none of which may be a batch axis. None stands for all of them."""
    if axes is None:
        if batch:
            raise ValueError(f"{op}: with `batch_dims`, `{name}` must be given, got None")
        return tuple(range(ndim))
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise AxisError(axis, ndim, f"{op}: `{name}`")
    axes = tuple(axis % ndim for axis in axes)
    if axes and min(axes) < len(batch):
        raise ValueError(
            f"{op}: `{name}` names axis {min(axes)}, which is a batch axis with `batch_dims` "
            f"{len(batch)}. Axes are numbered on the whole of `x`."
        )
    return axes


def distinct(op: str, named: Axes | None, ndim: int, batch: Shape = ()) -> Axes:
    """As `from_front`, for an `axis` that may name none twice."""
    axes = from_front(op, "axis", named, ndim, batch)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: `axis` names an axis twice, got {named}")
    return axes


def plane(op: str, axes: Axes, ndim: int, batch: Shape = ()) -> Axes:
    """Two different axes."""
    result = from_front(op, "axes", axes, ndim, batch)
    if len(result) != 2 or result[0] == result[1]:
        raise ValueError(f"{op}: `axes` must be two different axes, got {axes}")
    return result


def check_one_each(op: str, name: str, integers: int | Array, batch: Shape) -> None:
    """Require one integer for each example."""
    if shape_of(integers) != batch:
        raise _mismatch(op, name, "a single integer", shape_of(integers), batch)


def vector_each(op: str, name: str, integers: int | Array, batch: Shape) -> int | Array:
    """One integer or several for each example, with shape `(*batch, n)` unless it is Python's."""
    shape = shape_of(integers)
    if shape[: len(batch)] != batch or len(shape) > len(batch) + 1:
        raise _mismatch(op, name, "one integer or a 1-d sequence of them", shape, batch)
    return integers if isinstance(integers, int) or shape != batch else integers[..., None]


def _mismatch(op: str, name: str, wanted: str, found: Shape, batch: Shape) -> ValueError:
    if batch:
        return ValueError(
            f"{op}: `{name}` must have the batch shape {batch}, with {wanted} for each example, "
            f"got shape {found}"
        )
    return ValueError(f"{op}: `{name}` must be {wanted}, got shape {found}{PER_EXAMPLE}")
