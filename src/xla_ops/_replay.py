"""Lets a repeated eager call on a JAX array skip the checks that it has passed before.

On small arrays those take several times as long as the compiled kernel. A call that came down to
one kernel on `x` is remembered by the type of `x` and the values of its other arguments, so
an op whose checks read the values of `x` must not be replayed.
"""

import contextvars
import functools
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from xla_ops._kinds import is_jax, is_numpy
from xla_ops._types import Array, Kernel

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MAX_CALLS = 1024
_MAX_ENTRIES = 64
_INT = frozenset([int])

_runs: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("runs", default=None)


class _UnkeyableError(Exception):
    pass


def observed(function: Kernel, plan: Hashable, *arrays: Array) -> Array:
    """Run a compiled kernel, and tell the call that is being remembered, if any."""
    result = function(plan, *arrays)
    runs = _runs.get()
    if runs is not None:
        runs.append((function, plan, arrays, result))
    return result


def replayable(op: Callable[_P, _R]) -> Callable[_P, _R]:
    remembered: dict[Hashable, tuple[Kernel, Hashable, tuple[Array, ...]]] = {}

    @functools.wraps(op)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        key = _call_key(args, kwargs)
        if key is None:
            return op(*args, **kwargs)
        result: _R
        if known := remembered.get(key):
            result = known[0](known[1], args[0], *known[2])
            return result
        runs: list[Any] = []
        token = _runs.set(runs)
        try:
            result = op(*args, **kwargs)
        finally:
            _runs.reset(token)
        if len(runs) == 1:
            function, plan, (x, *operands), made = runs[0]
            if x is args[0] and made is result and all(map(_is_keepable, operands)):
                if len(remembered) >= _MAX_CALLS:
                    remembered.clear()
                # Copies, because an operand may be the caller's own array.
                copies = tuple(None if a is None else np.array(a) for a in operands)
                remembered[key] = function, plan, copies
        return result

    return call


def _is_keepable(operand: Array) -> bool:
    return operand is None or is_numpy(operand)


def _call_key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    if not args or not is_jax(x := args[0]) or isinstance(x, jax.core.Tracer):
        return None
    try:
        values = (*map(_value_key, args[1:]), *map(_value_key, kwargs.values()))
    except _UnkeyableError:
        return None
    return x.shape, x.dtype, x.sharding, jax.enable_x64.value, values, *kwargs


def _value_key(value: Any) -> Any:
    """Keys that are equal only where every op treats the values alike, unlike 1, 1.0 and True."""
    kind = type(value)
    if value is None or kind is int:
        return value
    if kind is float or kind is bool:
        return repr(value)
    if kind is tuple or kind is list:
        if len(value) <= _MAX_ENTRIES and _INT.issuperset(map(type, value)):
            return tuple(value)
    elif kind is np.ndarray and value.size <= _MAX_ENTRIES and value.dtype.kind in "biu":
        return value.dtype.str, value.shape, value.tobytes()
    raise _UnkeyableError
