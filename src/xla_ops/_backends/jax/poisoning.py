"""Runs a formula whose integers are checked only when the program runs.

Where the check cannot raise, a bad example gets a poisoned result and poisoned gradients. Which of
the two happens is decided at lowering, so the traced program holds both.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import checks, library, primitives
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.primitives import Target
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import dtype_kind, poison
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.types import DType
from xla_ops._reference.reshaping import leading


class _Poison(NamedTuple):
    # Whether the values are poisoned. If not, they pass unchanged, and their gradient is poisoned.
    is_forward: bool
    # The dtype that the array will be narrowed to, if it is wider for now.
    final_dtype: DType
    may_raise: bool


def guarded(
    formula: Formula,
    check: Check,
    final_dtype: DType,
    function: Callable[..., Any],
    steps: object,
    plan: object,
    *arrays: Any,
) -> Any:
    """Call `function(steps, plan, *arrays)`, and carry out `check`."""
    may_raise = not check.is_symbolic  # The handler takes its limits as numbers.
    ok = checks.are_valid(check, *formula.checked_arrays(check, arrays), may_raise=may_raise)[
        ..., 0
    ]
    marked = list(arrays)
    if formula.runs_at is not None and not check.from_offsets:
        marked[formula.runs_at] = checks.flagged(check, arrays[formula.runs_at])
    for place in formula.data_places(arrays):
        marked[place] = _bind(_Poison(False, final_dtype, may_raise), arrays[place], ok)
    result, plan = function(steps, plan, *marked), _Poison(True, final_dtype, may_raise)
    if formula.gives_verdict:
        return *(_bind(plan, field, ok) for field in result[:-1]), ok
    return _bind(plan, result, ok)


def _bind(plan: _Poison, array: Array, ok: Array) -> Array:
    """Bind the primitive that poisons `array` where `ok` is false.

    `ok` has the batch's shape. `array` starts with those axes, but may lack or broadcast some.
    """
    return primitives.bind(_poison_p, plan, array, ok)


def _lower(target: Target, plan: _Poison, array: Array, ok: Array) -> Array:
    if not plan.is_forward or (plan.may_raise and library.can_raise(target)):
        return array
    # A value that several examples share is poisoned if any of them is bad.
    shared = [axis for axis in range(ok.ndim) if axis >= array.ndim or array.shape[axis] == 1]
    ok = ok.all(shared, keepdims=True)
    ok = leading(XP, ok.reshape(ok.shape[: array.ndim]), array.ndim)
    if dtype_kind(array.dtype) != "key":
        dtype = array.dtype if plan.final_dtype is None else plan.final_dtype
        return jnp.where(ok, array, poison(dtype).astype(array.dtype))
    words = jax.random.key_data(array)
    words = jnp.where(leading(XP, ok, words.ndim), words, poison(words.dtype))
    keys: Array = jax.random.wrap_key_data(words, impl=jax.random.key_impl(array))
    return keys


def _batch(operands: Sequence[Array], mapped: Sequence[Any], *, plan: _Poison) -> Any:
    if mapped[0] is None and not plan.is_forward:  # A shared input is not copied.
        faults = jnp.where(operands[1], 0, 1).sum(mapped[1])  # `jet` has no rule for `all`.
        return _bind(plan, operands[0], faults == 0), None
    return _bind(plan, *primitives.mapped_at_front(operands, mapped)), 0


def _transpose(cotangent: Array, _: Any, ok: Array, *, plan: _Poison) -> list[Array | None]:
    return [_bind(plan._replace(is_forward=not plan.is_forward), cotangent, ok), None]


_poison_p = primitives.define(
    "poison",
    Linearity.LINEAR,
    lambda _, array, ok: array,
    _lower,
    batch=_batch,
    transpose=_transpose,
)
