"""Runs each class of step as a JAX primitive, with the rules that other modules register here."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from xla_ops._backends.jax import primitives
from xla_ops._core import compat
from xla_ops._core.compat import Primitive
from xla_ops._reference.steps import Step

_RULES: defaultdict[type, dict[str, Any]] = defaultdict(dict)


def register(kind: type[Step], **rules: Any) -> None:
    """Give a class of step some of the keywords of `primitives.define`. Call this on import.

    The class inherits every other rule from its base classes. Here `batch`, `jvp` and `transpose`
    take the step as their first argument, in place of the keyword `plan`.
    """
    _RULES[kind] |= rules


def apply(step: Step, *arrays: Array | None) -> Array:
    """Bind the step's primitive. An array that is None is an absent last operand.

    A step that is registered with `multiple_results` returns a list.
    """
    kind: type = type(step)
    return primitives.bind(_primitive_of(kind), step, *(a for a in arrays if a is not None))


@functools.cache
def _primitive_of(kind: type[Step]) -> Primitive:
    rules: dict[str, Any] = {"result_type": _result_type}
    for base in reversed(kind.__mro__):
        rules |= _RULES[base]
    for name in {"batch", "jvp", "transpose"}.intersection(rules):
        rules[name] = rules[name] and _with_step_first(rules[name])
    primitive = primitives.define(kind.name(), kind.linearity, **rules)
    primitives.register_sparse_rules()
    return primitive


def _result_type(step: Step, x: Any, *operands: Any) -> Any:
    shape, dtype = step.result_shape(x, *operands), step.result_dtype(x)
    if dtype == x.dtype:
        return compat.retyped(x, shape=shape)
    return compat.retyped(x, shape=shape, dtype=np.dtype(dtype), weak_type=False)


def _with_step_first(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, plan: rule(plan, *arguments)
