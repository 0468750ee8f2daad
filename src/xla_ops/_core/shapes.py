"""Arithmetic on shapes, whose lengths are symbolic under a shape-polymorphic `jax.export`."""

from typing import Any, TypeVar

import jax

from xla_ops._core.types import Axes, Shape

_T = TypeVar("_T")
_PLAIN = frozenset([int])


def is_symbolic(*values: Any) -> bool:
    return not _PLAIN.issuperset(map(type, values)) and any(map(jax.export.is_symbolic_dim, values))


def exceeds(first: Any, second: Any) -> bool:
    """Whether `first > second` for every value of the symbols in them."""
    try:
        return bool(first > second)
    except jax.errors.InconclusiveDimensionOperation:
        return False


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    if shape == target[len(target) - len(shape) :]:
        return True
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(own in (1, full) for own, full in pairs)


def resized(shape: tuple[_T, ...], axis: int, length: _T) -> tuple[_T, ...]:
    """`shape` with another length along `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def on_axis(index: object, axis: int) -> tuple[Any, ...]:
    """The key that applies `index` to one axis of an array."""
    return (*(slice(None),) * axis, index, ...)


def other_axes(axes: Axes, ndim: int) -> Axes:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def swapped(plane: Axes, ndim: int) -> Axes:
    """The order of `ndim` axes once the two of `plane` have changed places."""
    partner = dict(zip(plane, reversed(plane), strict=True))
    return tuple(partner.get(axis, axis) for axis in range(ndim))
