"""Calls a function such that only lowering looks inside it.

`checkify` fails on any `shard_map` that follows a check. Differentiation would carry values that
are typed for an automatic mesh out to an explicit one. So neither may see what a formula does on a
mesh.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
from jax import Array

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.casts import moved_as_bits
from xla_ops._backends.jax.primitives import Target, call_replacing, inexact_places
from xla_ops._core import compat
from xla_ops._core.formula import Linearity


@dataclass(frozen=True)
class _Call:
    # The function returns a list of arrays.
    function: Callable[..., list[Array]]
    # The results are linear in the operands at these places, taken together.
    linear: tuple[int, ...]
    # If this is LINEAR, the derivative in any other operand is zero.
    linearity: Linearity
    # Whether the function only moves the values of the linear operands. Those must then share one
    # dtype, and the function must accept any dtype.
    moves: bool = False


def linear_call(
    function: Callable[..., Array], linear: tuple[int, ...], *operands: Array, moves: bool = False
) -> Array:
    """Call a function whose one result is linear in the operands at the places `linear`."""
    call = _Call(jax.jit(lambda *arrays: [function(*arrays)]), linear, Linearity.LINEAR, moves)
    return _bind(call, *operands)[0]


def opaque_call(function: Callable[..., Any], linearity: Linearity, *operands: Array) -> Any:
    """Call a function that returns one array, or a pytree of arrays."""
    structures = []

    def flat(*arrays: Array) -> list[Array]:
        results, structure = jax.tree.flatten(function(*arrays))
        structures.append(structure)
        return results

    linear = inexact_places(operands) if linearity is Linearity.LINEAR else ()
    results = _bind(_Call(jax.jit(flat), linear, linearity), *operands)
    return jax.tree.unflatten(structures[0], results)


def _bind(call: _Call, *operands: Array) -> list[Array]:
    return list(primitives.bind_any(_PRIMITIVES[call.linearity], call, *operands))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: _Call) -> Any:
    results = _bind(plan, *primals)
    if plan.linearity is Linearity.LINEAR:
        dots = [compat.instantiate_zeros(tangents[place]) for place in plan.linear]
        return results, call_replacing(functools.partial(_bind, plan), primals, plan.linear, *dots)
    places = [place for place in inexact_places(primals) if not compat.is_zero(tangents[place])]
    inexact = inexact_places(results)

    def derivative(*arrays: Array) -> list[Array]:
        dots, point = arrays[: len(places)], arrays[len(places) :]
        function = functools.partial(call_replacing, plan.function, point, places)
        out_dots = jax.jvp(function, tuple(point[place] for place in places), dots)[1]
        return [out_dots[place] for place in inexact]

    # A piecewise linear function has a derivative that is constant near the primals.
    linearity = Linearity.LINEAR if plan.linearity is Linearity.PIECEWISE else Linearity.GENERAL
    call = _Call(jax.jit(derivative), tuple(range(len(places))), linearity)
    out_dots = _bind(call, *(tangents[place] for place in places), *primals) if places else []
    by_place = dict(zip(inexact, out_dots, strict=False))
    return results, [by_place.get(i, compat.no_tangent(each)) for i, each in enumerate(results)]


def _transpose(cotangents: Sequence[Any], *operands: Any, plan: _Call) -> list[Array | None]:
    wanted = [place for place, each in enumerate(operands) if compat.is_undefined_primal(each)]
    is_declared = set(wanted) <= set(plan.linear)
    if not is_declared:  # A product is still linear in one factor, which JAX then has to prove.
        if plan.linear or plan.linearity is not Linearity.GENERAL:
            raise NotImplementedError("xla_ops: this op is not linear, so it has no transpose")
        plan = replace(plan, linear=tuple(wanted))
    nonzero = [place for place, each in enumerate(cotangents) if not compat.is_zero(each)]
    cotangents = [cotangents[place] for place in nonzero]
    types = [compat.type_of(operands[place], cotangents[0]) for place in plan.linear]
    fixed = [place for place in range(len(operands)) if place not in plan.linear]

    def pull_back(place: int, *arrays: Array) -> list[Array]:
        point = dict(zip(plan.linear, map(compat.zeros_of, types), strict=True))
        point |= zip(fixed, arrays[len(nonzero) :], strict=True)

        def function(places: Sequence[int], *values: Array) -> list[Array]:
            outs = call_replacing(plan.function, [*map(point.get, sorted(point))], places, *values)
            return [outs[index] for index in nonzero]

        seeds = list(arrays[: len(nonzero)])
        if is_declared:
            return [
                primitives.pulled_back(functools.partial(function, [place]), point[place], seeds)
            ]
        jointly = jax.linear_transpose(functools.partial(function, wanted), *map(point.get, wanted))
        return [jointly(seeds)[wanted.index(place)]]

    def gradient(place: int) -> Array:
        function = jax.jit(functools.partial(pull_back, place))
        call = _Call(function, tuple(range(len(nonzero))), plan.linearity)
        return _bind(call, *cotangents, *(operands[index] for index in fixed))[0]

    return [gradient(place) if place in wanted else None for place in range(len(operands))]


def _batch(operands: Sequence[Array], mapped: Sequence[int | None], *, plan: _Call) -> Any:
    function = jax.jit(jax.vmap(plan.function, tuple(mapped)))
    results = _bind(replace(plan, function=function), *operands)
    return results, [0] * len(results)


def _lower(target: Target, plan: _Call, *operands: Array) -> list[Array]:
    if not (plan.moves and target.may_be_partitioned):
        return plan.function(*operands)
    move = functools.partial(call_replacing, lambda *a: plan.function(*a)[0], operands, plan.linear)
    return [moved_as_bits(move, *(operands[place] for place in plan.linear))]


_PRIMITIVES = {
    linearity: primitives.define(
        f"{linearity.name.lower()}_call",
        linearity,
        lambda call, *types: compat.result_types(call.function, *types),
        _lower,
        multiple_results=True,
        batch=_batch,
        jvp=_jvp,
        transpose=_transpose,
    )
    for linearity in Linearity
}
