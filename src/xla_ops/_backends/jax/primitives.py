"""Defines primitives whose lowering is chosen once the platform and the partitioning are known."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import jet
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from xla_ops._backends.jax import sparsity
from xla_ops._backends.jax.casts import spread
from xla_ops._backends.jax.targets import PLATFORMS, target_of
from xla_ops._core.dtypes import is_inexact


def define(
    name: str,
    result_type: Callable[..., Any],
    lower: Callable[..., Array],
    *,
    batch: Callable[..., Any],
    jvp: Callable[..., Any],
    transpose: Callable[..., Any] | None = None,
    sparse: Callable[..., Any] = lambda *_: None,
) -> Primitive:
    """A primitive with a static `plan`, computed by `lower(target, plan, *operands)`.

    It is linear in its inexact operands, at least piece by piece and but for any constant.
    """
    primitive = Primitive(f"xla_ops_{name}")
    jitted = jax.jit(primitive.bind, static_argnames=("plan", "x64"))

    def evaluate(*operands: Array, plan: Any) -> Any:
        # On finding a NaN, `jit` would evaluate the primitive again, and so come back here.
        with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
            return jitted(*operands, plan=plan, x64=jax.enable_x64.value)

    def lower_for(context: Any, *operands: Any, plan: Any, platform: str | None) -> Any:
        target = target_of(context, platform)
        lowering = mlir.lower_fun(functools.partial(lower, target, plan), multiple_results=False)
        return lowering(context, *operands)

    def batch_if_mapped(_: Any, operands: Sequence[Array], mapped: Any, *, plan: Any) -> Any:
        if all(axis is None for axis in mapped):
            return bind(primitive, plan, *operands), None
        return batch(operands, mapped, plan=plan)

    primitive.def_impl(_as_bound(evaluate))
    primitive.def_abstract_eval(_as_bound(lambda *operands, plan: result_type(plan, *operands)))
    for platform in PLATFORMS:
        lowering = functools.partial(lower_for, platform=platform)
        mlir.register_lowering(primitive, _as_bound(lowering), platform=platform)
    batching.fancy_primitive_batchers[primitive] = _as_bound(batch_if_mapped)
    ad.primitive_jvps[primitive] = _as_bound(jvp)
    jet.jet_rules[primitive] = _as_bound(functools.partial(_taylor_terms, primitive))
    sparsity.FORMS[primitive] = sparse
    if transpose:
        ad.primitive_transposes[primitive] = _as_bound(transpose)
    return primitive


def bind(primitive: Primitive, plan: object, *operands: Array) -> Array:
    result: Array = primitive.bind(*operands, plan=plan, x64=jax.enable_x64.value)
    return result


def _as_bound(rule: Callable[..., Any]) -> Callable[..., Any]:
    """`rule`, under the x64 setting of the call. It may run long after that context has ended."""

    def run(*arguments: Any, plan: object, x64: bool) -> Any:
        with jax.enable_x64(x64):
            return rule(*arguments, plan=plan)

    return run


def _taylor_terms(
    primitive: Primitive, operands: Sequence[Array], series: Sequence[Any], *, plan: object
) -> tuple[Array, list[Array]]:
    """Each term goes through the derivative. `jet.deflinear` would zero the integer operands."""
    result = bind(primitive, plan, *operands)
    if not is_inexact(result.dtype):
        return result, [jnp.zeros_like(result)] * len(series[0])
    places = [
        place for place, operand in enumerate(operands) if is_inexact(jax.typeof(operand).dtype)
    ]

    def of_inexact(*values: Array) -> Array:
        given = dict(zip(places, values, strict=True))
        return bind(primitive, plan, *(given.get(*pair) for pair in enumerate(operands)))

    point = tuple(operands[place] for place in places)
    terms = zip(*(series[place] for place in places), strict=True)
    return result, [jax.jvp(of_inexact, point, term)[1] for term in terms]


def no_tangent(result: Array) -> ad.Zero:
    """Integers that leave a `custom_vjp` carry tangents, though they hold nothing."""
    return ad.Zero(jax.typeof(result).to_tangent_aval())


def mapped_at_front(operands: Sequence[Array], mapped: Sequence[int | None]) -> list[Array]:
    """The operands of a batching rule, each with the mapped axis first."""
    pairs = list(zip(operands, mapped, strict=True))
    examples = next(operand.shape[dim] for operand, dim in pairs if dim is not None)
    return [
        spread(operand, (examples, *operand.shape), operand.dtype)
        if dim is None
        else jnp.moveaxis(operand, dim, 0)
        for operand, dim in pairs
    ]


def per_example(function: Callable[..., Array], batch_ndim: int) -> Callable[..., Array]:
    """`function` mapped over the leading axes of all its arguments."""
    for _ in range(batch_ndim):
        function = jax.vmap(function)
    return function
