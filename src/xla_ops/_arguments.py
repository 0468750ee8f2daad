"""Readers for integer, axis and flag arguments. `op` names the caller in error messages."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.exceptions import AxisError

from xla_ops._dims import is_symbolic
from xla_ops._kinds import describe, is_array, is_jax, is_numpy, kind_of
from xla_ops._libraries import is_traced, to_host
from xla_ops._types import Array, Shape

SEQUENCES = (list, tuple, range)
PLAIN_INTEGERS = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}


def flag(op: str, name: str, value: object) -> bool:
    """A static boolean."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    require_known(op, name, value)
    raise TypeError(f"{op}: `{name}` must be True or False, got {describe(value)}")


def require_known(op: str, name: str, value: object) -> None:
    """Refuse a traced value where a static one is needed."""
    if is_traced(value):
        raise TypeError(
            f"{op}: `{name}` must be known when the function is traced, got {describe(value)}. "
            f"Pass a Python value{way_to_know(value)}."
        )


def way_to_know(traced: Array) -> str:
    """The end of a hint, where the array's library has a way to make it known."""
    return ", or list the argument in jax.jit's `static_argnames`" if is_jax(traced) else ""


def integer_array(op: str, name: str, value: Any, max_ndim: int | None = None) -> Array:
    """`value` itself, if it is an integer array of at most `max_ndim` dimensions."""
    if not is_array(value) or kind_of(value) != "integer":
        raise TypeError(f"{op}: `{name}` takes integers, got {describe(value)}")
    if max_ndim is not None and value.ndim > max_ndim:
        wanted = "one integer or a 1-d sequence of them" if max_ndim else "a single integer"
        raise ValueError(f"{op}: `{name}` must be {wanted}, got {describe(value)}")
    return value


def maybe_traced_integer(op: str, name: str, value: object) -> int | Array:
    """A Python integer, or a traced 0-d integer array."""
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    if is_symbolic(value):
        return jnp.asarray(value)
    array = integer_array(op, name, value, max_ndim=0)
    return array if is_traced(array) else int(to_host(array))


def maybe_traced_integers(op: str, name: str, value: Any) -> tuple[int | Array, ...]:
    """One integer or several, each as `maybe_traced_integer` gives it."""
    if is_array(value):
        if is_numpy(value) and value.dtype == object:  # How NumPy holds integers beyond 64 bits.
            return maybe_traced_integers(op, name, value.tolist())
        array = integer_array(op, name, value, max_ndim=1)
        if is_traced(array):
            return (
                tuple(array[index] for index in range(array.shape[0])) if array.ndim else (array,)
            )
        return tuple(to_host(array).reshape(-1).tolist())
    if not isinstance(value, SEQUENCES):
        return (maybe_traced_integer(op, name, value),)
    if set(map(type, value)) <= PLAIN_INTEGERS:
        return tuple(map(int, value))
    if any(isinstance(entry, SEQUENCES) for entry in value):
        raise ValueError(
            f"{op}: `{name}` must be one integer or a 1-d sequence of them, got {describe(value)}"
        )
    return tuple(maybe_traced_integer(op, name, entry) for entry in value)


def integer(op: str, name: str, value: object) -> int:
    """A static integer."""
    result = maybe_traced_integer(op, name, value)
    require_known(op, name, result)
    return result


def integers(op: str, name: str, value: object) -> tuple[int, ...]:
    """One static integer or several."""
    result = maybe_traced_integers(op, name, value)
    for entry in result:
        require_known(op, name, entry)
    return result


def length(op: str, name: str, value: Any) -> int:
    """A static integer that sizes a result, and so may be symbolic."""
    return value if is_symbolic(value) else integer(op, name, value)


def lengths(op: str, name: str, value: Any) -> tuple[int, ...]:
    """One `length` or several."""
    entries = value if isinstance(value, SEQUENCES) else (value,)
    if is_symbolic(*entries):
        return tuple(length(op, name, entry) for entry in entries)
    return integers(op, name, value)


def is_scalar(value: object) -> bool:
    """Whether `value` is written as one number, not as a sequence of any length."""
    return not isinstance(value, SEQUENCES) and getattr(value, "ndim", 0) == 0


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(own in (1, full) for own, full in pairs)


def require_equal_shapes(op: str, name: str, rows: Sequence[Array]) -> None:
    """Refuse nested sequences that form no array."""
    for row in rows:
        if row.shape != rows[0].shape:
            raise ValueError(
                f"{op}: the entries of `{name}` must have one shape, "
                f"got {tuple(rows[0].shape)} and {tuple(row.shape)}"
            )


def axis(op: str, value: object, ndim: int) -> int:
    """One axis, counted from the front."""
    return _from_front(op, "axis", integer(op, "axis", value), ndim)


def axes(op: str, name: str, value: object, ndim: int) -> tuple[int, ...]:
    """One axis or several, counted from the front."""
    return tuple(_from_front(op, name, entry, ndim) for entry in integers(op, name, value))


def plane(op: str, value: object, ndim: int) -> tuple[int, ...]:
    """Two different axes, counted from the front."""
    result = axes(op, "axes", value, ndim)
    if len(result) != 2 or result[0] == result[1]:
        raise ValueError(f"{op}: `axes` must be two different axes, got {describe(value)}")
    return result


def _from_front(op: str, name: str, index: int, ndim: int) -> int:
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim, f"{op}: `{name}`")
    return index % ndim
