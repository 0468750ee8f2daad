"""`batch_dims`: the leading axes of `x` along which each example has its own argument."""

from typing import Any

from xla_ops import _arguments as arguments
from xla_ops import _integers
from xla_ops._kinds import describe
from xla_ops._types import Array, Shape


def shape(op: str, batch_dims: object, x_shape: Shape) -> Shape:
    """The lengths of the batch axes."""
    count = arguments.integer(op, "batch_dims", batch_dims)
    if count and not 0 < count < len(x_shape):
        raise ValueError(
            f"{op}: `batch_dims` must not be negative, and must leave an axis of shape "
            f"{tuple(x_shape)} to work on, got {describe(count)}"
        )
    return tuple(x_shape[:count])


def check_axes(op: str, name: str, axes: tuple[int, ...] | None, batch: Shape) -> None:
    """Refuse to work along a batch axis. None stands for an argument that was left out."""
    if not batch:
        return
    if axes is None:
        raise ValueError(f"{op}: with `batch_dims`, `{name}` must be given, got None")
    if axes and min(axes) < len(batch):
        raise ValueError(
            f"{op}: `{name}` names axis {min(axes)}, which is a batch axis with `batch_dims` "
            f"{len(batch)}. Axes are numbered on the whole of `x`."
        )


def scalars(op: str, name: str, value: Any, batch: Shape, **options: Any) -> Array:
    """One integer for each example. `options` go to `_integers.read`."""
    integers = _integers.read(op, name, value, **options)
    if integers.shape != batch:
        raise _mismatch(op, name, "a single integer", integers.shape, batch)
    return integers


def vectors(op: str, name: str, value: Any, batch: Shape, **options: Any) -> Array:
    """One integer or several for each example, with shape `(*batch, n)`."""
    integers = _integers.read(op, name, value, **options)
    if integers.shape[: len(batch)] != batch or integers.ndim > len(batch) + 1:
        raise _mismatch(op, name, "one integer or a 1-d sequence of them", integers.shape, batch)
    return integers[..., None] if integers.ndim == len(batch) else integers


def _mismatch(op: str, name: str, wanted: str, found: Shape, batch: Shape) -> ValueError:
    if batch:
        return ValueError(
            f"{op}: `{name}` must have the batch shape {batch}, with {wanted} for each example, "
            f"got shape {tuple(found)}"
        )
    return ValueError(
        f"{op}: `{name}` must be {wanted}, got shape {tuple(found)}. "
        "Pass `batch_dims=` to give each example its own."
    )
