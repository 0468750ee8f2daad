"""Calls a linear function such that only lowering looks inside it.

`checkify` fails on any `shard_map` that follows a check, and differentiation would carry values
typed for an automatic mesh out to an explicit one. Neither may see what a kernel does on a mesh.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array
from jax.interpreters import ad

from xla_ops._backends.jax import primitives
from xla_ops._core.shapes import resized


@dataclass(frozen=True)
class _Linear:
    function: Callable[..., Array]
    # The result is linear in the operands at these places, taken together.
    linear: tuple[int, ...]
    # It is so only piece by piece, as a maximum is.
    piecewise: bool


def linear_call(
    function: Callable[..., Array],
    linear: tuple[int, ...],
    *operands: Array,
    piecewise: bool = False,
) -> Array:
    return primitives.bind(_call_p, _Linear(jax.jit(function), linear, piecewise), *operands)


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, plan: _Linear
) -> tuple[Array, Array]:
    if plan.piecewise:
        return primitives.bind(_call_p, plan, *primals), _piece(plan, primals, tangents)
    mixed = (
        ad.instantiate_zeros(tangents[place]) if place in plan.linear else primal
        for place, primal in enumerate(primals)
    )
    return primitives.bind(_call_p, plan, *primals), primitives.bind(_call_p, plan, *mixed)


def _piece(plan: _Linear, primals: Sequence[Array], tangents: Sequence[Any]) -> Array:
    """The tangent, by the linear piece that the primals lie in."""
    count = len(plan.linear)

    def derivative(*arrays: Array) -> Any:
        dots, point = arrays[:count], arrays[count:]

        def of_linear(*values: Array) -> Array:
            given = dict(zip(plan.linear, values, strict=True))
            return plan.function(*(given.get(*pair) for pair in enumerate(point)))

        return jax.jvp(of_linear, tuple(point[place] for place in plan.linear), dots)[1]

    dots = (ad.instantiate_zeros(tangents[place]) for place in plan.linear)
    return linear_call(derivative, tuple(range(count)), *dots, *primals)


def _transpose(cotangent: Any, *operands: Any, plan: _Linear) -> list[Array | None]:
    if isinstance(cotangent, ad.Zero):
        return [None] * len(operands)
    types = {
        place: operand.aval if ad.is_undefined_primal(operand) else jax.typeof(operand)
        for place, operand in enumerate(operands)
        if place in plan.linear
    }

    def pull_back(place: int, cotangent: Array, *fixed: Array) -> Any:
        remaining = iter(fixed)
        point = tuple(
            ad.instantiate_zeros(ad.Zero(types[index])) if index in types else next(remaining)
            for index in range(len(fixed) + len(types))
        )
        # `linear_transpose` would refuse the `stop_gradient` that `vmap` puts into a `cond`.
        _, pullback = jax.vjp(lambda a: plan.function(*resized(point, place, a)), point[place])
        return pullback(cotangent)[0]

    fixed = [operand for place, operand in enumerate(operands) if place not in types]
    return [
        linear_call(functools.partial(pull_back, place), (0,), cotangent, *fixed)
        if ad.is_undefined_primal(operand)
        else None
        for place, operand in enumerate(operands)
    ]


def _batch(
    operands: Sequence[Array], mapped: Sequence[int | None], *, plan: _Linear
) -> tuple[Array, int]:
    function = jax.vmap(plan.function, tuple(mapped))
    return linear_call(function, plan.linear, *operands, piecewise=plan.piecewise), 0


_call_p = primitives.define(
    "linear_call",
    lambda call, *types: jax.make_jaxpr(call.function)(*types).out_avals[0],
    lambda _, call, *operands: call.function(*operands),
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
)
