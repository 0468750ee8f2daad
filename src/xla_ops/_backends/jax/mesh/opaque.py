"""Calls a linear function such that only lowering looks inside it.

`checkify` fails on any `shard_map` that follows a check, and differentiation would carry values
typed for an automatic mesh out to an explicit one. Neither may see what a kernel does on a mesh.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
from jax import Array

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.bits import moved_exactly
from xla_ops._backends.jax.targets import Target
from xla_ops._core import compat
from xla_ops._core.shapes import resized


@dataclass(frozen=True)
class _Linear:
    function: Callable[..., Array]
    # The result is linear in the operands at these places, taken together.
    linear: tuple[int, ...]
    # It is so only piece by piece, as a maximum is.
    piecewise: bool
    # It only moves the values of those operands, which have one dtype, and takes any such dtype.
    moves: bool


def linear_call(
    function: Callable[..., Array],
    linear: tuple[int, ...],
    *operands: Array,
    piecewise: bool = False,
    moves: bool = False,
) -> Array:
    return primitives.bind(_call_p, _Linear(jax.jit(function), linear, piecewise, moves), *operands)


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, plan: _Linear
) -> tuple[Array, Array]:
    if plan.piecewise:
        return primitives.bind(_call_p, plan, *primals), _piece(plan, primals, tangents)
    mixed = (
        compat.instantiate_zeros(tangents[place]) if place in plan.linear else primal
        for place, primal in enumerate(primals)
    )
    return primitives.bind(_call_p, plan, *primals), primitives.bind(_call_p, plan, *mixed)


def _piece(plan: _Linear, primals: Sequence[Array], tangents: Sequence[Any]) -> Array:
    """The tangent, by the linear piece that the primals lie in."""
    count = len(plan.linear)

    def derivative(*arrays: Array) -> Any:
        dots, point = arrays[:count], arrays[count:]
        of_linear = functools.partial(_with_linear, plan, point)
        return jax.jvp(of_linear, tuple(point[place] for place in plan.linear), dots)[1]

    dots = (compat.instantiate_zeros(tangents[place]) for place in plan.linear)
    return linear_call(derivative, tuple(range(count)), *dots, *primals)


def _transpose(cotangent: Any, *operands: Any, plan: _Linear) -> list[Array | None]:
    types = {
        place: compat.type_of(operand, cotangent)
        for place, operand in enumerate(operands)
        if place in plan.linear
    }

    def pull_back(place: int, cotangent: Array, *fixed: Array) -> Any:
        remaining = iter(fixed)
        point = tuple(
            compat.zeros_of(types[index]) if index in types else next(remaining)
            for index in range(len(fixed) + len(types))
        )
        return primitives.pulled_back(
            lambda a: plan.function(*resized(point, place, a)), point[place], cotangent
        )

    fixed = [operand for place, operand in enumerate(operands) if place not in types]
    return [
        linear_call(functools.partial(pull_back, place), (0,), cotangent, *fixed)
        if compat.is_undefined_primal(operand)
        else None
        for place, operand in enumerate(operands)
    ]


def _batch(
    operands: Sequence[Array], mapped: Sequence[int | None], *, plan: _Linear
) -> tuple[Array, int]:
    function = jax.jit(jax.vmap(plan.function, tuple(mapped)))
    return primitives.bind(_call_p, replace(plan, function=function), *operands), 0


def _lower(target: Target, plan: _Linear, *operands: Array) -> Array:
    if not plan.moves:
        return plan.function(*operands)
    data = (operands[place] for place in plan.linear)
    return moved_exactly(target, functools.partial(_with_linear, plan, operands), *data)


def _with_linear(plan: _Linear, operands: Sequence[Array], *linear: Array) -> Array:
    """The function's result, with `linear` in place of the operands that it is linear in."""
    given = dict(zip(plan.linear, linear, strict=True))
    return plan.function(*(given.get(*pair) for pair in enumerate(operands)))


_call_p = primitives.define(
    "linear_call",
    lambda call, *types: compat.result_type(call.function, *types),
    _lower,
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
)
