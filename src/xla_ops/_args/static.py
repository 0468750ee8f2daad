"""Readers for arguments that must be known. What they return is safe as a planner's key."""

from typing import Any

import numpy as np

from xla_ops._args.integers import each, read
from xla_ops._args.sequences import SEQUENCES, is_scalar
from xla_ops._args.wording import describe, way_to_know
from xla_ops._core.libraries import is_traced
from xla_ops._core.shapes import fixed, is_symbolic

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
    """One integer or several."""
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
    """An integer that sizes a result, and so may be symbolic."""
    return value if type(value) is int or is_symbolic(value) else integer(op, name, value)


def lengths(op: str, name: str, value: object) -> tuple[int, ...]:
    """One `length` or several."""
    entries = value if isinstance(value, SEQUENCES) else (value,)
    if _INT.issuperset(map(type, entries)):
        return tuple(entries)
    if is_symbolic(*entries):
        return tuple(length(op, name, entry) for entry in entries)
    return integers(op, name, value)


def _not_known(op: str, name: str, value: object) -> TypeError:
    return TypeError(
        f"{op}: `{name}` must be known when the function is traced, got {describe(value)}. "
        f"Pass a Python value{way_to_know(value)}."
    )
