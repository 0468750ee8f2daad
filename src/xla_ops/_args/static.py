"""Reads arguments that must be known, such as axes. What it returns is safe as a planner's key."""

import functools
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from xla_ops._args.inputs import SEQUENCES, is_scalar
from xla_ops._args.integers import each, read
from xla_ops._args.wording import describe, way_to_know
from xla_ops._core.libraries import is_traced
from xla_ops._core.shapes import fixed, is_symbolic
from xla_ops._core.types import Axes, Shape

_INT = frozenset([int])


def flag(op: str, name: str, value: object) -> bool:
    if type(value) is bool or isinstance(fixed(value), (bool, np.bool_)):
        return bool(value)
    if is_traced(value):
        raise _not_known(op, name, value)
    raise TypeError(f"{op}: `{name}` must be True or False, got {describe(value)}")


def choice(op: str, name: str, value: object, choices: tuple[str, ...]) -> str:
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]
    error = ValueError if isinstance(value, str) else TypeError
    raise error(
        f"{op}: `{name}` must be one of {', '.join(map(repr, choices))}, got {describe(value)}"
    )


def integer(op: str, name: str, value: object) -> int:
    if type(value) is int:
        return value
    if isinstance(value, SEQUENCES):
        raise TypeError(f"{op}: `{name}` must be a single integer, got {describe(value)}")
    result = read(op, name, fixed(value))
    if not is_scalar(value):
        raise ValueError(f"{op}: `{name}` must be a single integer, got {describe(value)}")
    if not isinstance(result, int):
        raise _not_known(op, name, result)
    return result


def integers(op: str, name: str, value: object) -> tuple[int, ...]:
    """Read one integer or several, as a tuple."""
    if type(value) is int:
        return (value,)
    if type(value) is tuple and _INT.issuperset(map(type, value)):
        return value
    value = (
        list(map(fixed, value))
        if isinstance(value, list | tuple) and is_symbolic(*value)
        else fixed(value)
    )
    entries = each(op, name, value)
    if is_traced(value):
        raise _not_known(op, name, value)
    return tuple([integer(op, name, entry) for entry in entries])


def length(op: str, name: str, value: Any) -> int:
    """Read an integer that sizes a result, and so may be symbolic."""
    return value if type(value) is int or is_symbolic(value) else integer(op, name, value)


def lengths(op: str, name: str, value: object) -> tuple[int, ...]:
    """Read one `length` or several, as a tuple."""
    entries = value if isinstance(value, SEQUENCES) else (value,)
    if _INT.issuperset(map(type, entries)):
        return tuple(entries)
    if is_symbolic(*entries):
        return tuple(length(op, name, entry) for entry in entries)
    return integers(op, name, value)


def batch_shape(op: str, batch_dims: int, shape: Shape) -> Shape:
    if batch_dims and not 0 < batch_dims < len(shape):
        raise ValueError(
            f"{op}: `batch_dims` must not be negative, and must leave an axis of shape "
            f"{shape} to work on, got {describe(batch_dims)}"
        )
    return shape[:batch_dims]


def axes_from_front(op: str, name: str, axes: Axes | None, ndim: int, batch: Shape = ()) -> Axes:
    """Return `axes` as non-negative numbers, and reject batch axes. None stands for all axes."""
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


@functools.lru_cache(maxsize=256)
def axis_from_front(op: str, axis: int, ndim: int, batch_ndim: int) -> int:
    """Call `axes_from_front` for the single `axis`."""
    return axes_from_front(op, "axis", (axis,), ndim, (0,) * batch_ndim)[0]


def distinct_axes(op: str, given_axes: Axes | None, ndim: int, batch: Shape = ()) -> Axes:
    """Call `axes_from_front`, and reject an axis that is named twice."""
    axes = axes_from_front(op, "axis", given_axes, ndim, batch)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: `axis` names an axis twice, got {given_axes}")
    return axes


def plane(op: str, axes: Axes, ndim: int, batch: Shape = ()) -> Axes:
    """Return `axes` as two different non-negative axes, or raise."""
    result = axes_from_front(op, "axes", axes, ndim, batch)
    if len(result) != 2 or result[0] == result[1]:
        raise ValueError(f"{op}: `axes` must be two different axes, got {axes}")
    return result


def _not_known(op: str, name: str, value: object) -> TypeError:
    return TypeError(
        f"{op}: `{name}` must be known when the function is traced, got {describe(value)}. "
        f"Pass a Python value{way_to_know(value)}."
    )
