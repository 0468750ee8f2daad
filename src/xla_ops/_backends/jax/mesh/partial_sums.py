"""Runs a formula on `reduced` or `unreduced` arrays inside `shard_map`.

JAX's operations refuse such arrays or drop the mark. But each device can run a linear formula on
its own term of the sum, as on any array that varies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import primitives
from xla_ops._core import compat
from xla_ops._core.compat import ManualAxes, Primitive
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import resized


@dataclass(frozen=True)
class _Cast:
    """A change of type that keeps each device's data. `lax.pcast` has only half of these casts."""

    source: ManualAxes
    target: ManualAxes


def are_among(*arrays: Array | None) -> bool:
    return bool(_axes("reduced", arrays) or _axes("unreduced", arrays))


def run(formula: Formula, function: Callable[..., Any], *arrays: Array) -> Any:
    varying = _axes("varying", arrays)
    by_terms = formula.like_x and formula.linearity is Linearity.LINEAR
    unreduced = _axes("unreduced", arrays[0]) if by_terms else frozenset()
    reduced = _axes("reduced", arrays) - varying - unreduced
    if unreduced & varying or not all(map(compat.stands_for_a_sum, jax.tree.leaves(arrays))):
        raise ValueError(
            f"{formula.op}: an unreduced array must stand for a sum, over mesh axes where no other "
            "argument varies. Reduce it first, as with `jax.lax.psum`."
        )
    terms = (
        _as_varying(arrays[0]) if unreduced else _whole(arrays[0]),
        *jax.tree.map(_whole, arrays[1:]),
    )
    if unreduced and formula.value_at and (value := terms[formula.value_at]) is not None:
        is_first = lax.axis_index(tuple(unreduced)) == 0  # The sum must hold the value only once.
        terms = resized(terms, formula.value_at, jnp.where(is_first, value, jnp.zeros_like(value)))

    def marked(result: Array) -> Array:
        missing = (varying | reduced | unreduced) - _axes("varying", result)
        target = ManualAxes(varying=varying, reduced=reduced, unreduced=unreduced)
        return _cast(compat.pcast(result, tuple(missing), to="varying"), target)

    return jax.tree.map(marked, function(*terms))


def _axes(kind: str, arrays: Any) -> frozenset[Any]:
    types = (compat.manual_axes(array) for array in jax.tree.leaves(arrays))
    return frozenset().union(*(getattr(each, kind) for each in types))


def _whole(array: Array) -> Array:
    # Under `vmap`, JAX 0.12 cannot transpose the sum of an array that is marked as unreduced.
    unreduced, terms = _axes("unreduced", array), _as_varying(array)
    return lax.psum(terms, tuple(unreduced)) if unreduced else terms


def _as_varying(array: Array) -> Array:
    axes = compat.manual_axes(array)
    return _cast(array, ManualAxes(varying=axes.varying | axes.reduced | axes.unreduced))


def _cast(array: Array, target: ManualAxes) -> Array:
    source = compat.manual_axes(array)
    return array if source == target else primitives.bind(_cast_p, _Cast(source, target), array)


def _transpose(cotangent: Any, _: Any, *, plan: _Cast) -> list[Array | None]:
    source = plan.source
    dual = ManualAxes(varying=source.varying, reduced=source.unreduced, unreduced=source.reduced)
    return [_cast(cotangent, dual)]


_cast_p: Primitive = primitives.define(
    "partial_sum_cast",
    Linearity.LINEAR,
    lambda plan, x: compat.with_manual_axes(x, plan.target),
    lambda _target, _plan, x: x,
    batch=lambda arrays, mapped, plan: (_cast(arrays[0], plan.target), mapped[0]),
    transpose=_transpose,
)
compat.lower_as_cast(_cast_p, _cast)
