"""Defines primitives whose lowering is chosen once the platform and the partitioning are known."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from xla_ops._backends.jax.casts import spread
from xla_ops._backends.jax.targets import target_of


def define(name: str, result_type: Callable[..., Any], lower: Callable[..., Array]) -> Primitive:
    """A primitive with a static `plan`, computed by `lower(target, plan, *operands)`."""
    primitive = Primitive(f"xla_ops_{name}")
    jitted = jax.jit(primitive.bind, static_argnames="plan")

    def evaluate(*operands: Array, plan: Any) -> Any:
        with jax.disable_jit(False):
            return jitted(*operands, plan=plan)

    def lower_for(context: Any, *operands: Any, plan: Any, on_cpu: bool) -> Any:
        target = target_of(context, on_cpu=on_cpu)
        lowering = mlir.lower_fun(functools.partial(lower, target, plan), multiple_results=False)
        return lowering(context, *operands)

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(lambda *operands, plan: result_type(plan, *operands))
    mlir.register_lowering(primitive, functools.partial(lower_for, on_cpu=False))
    mlir.register_lowering(primitive, functools.partial(lower_for, on_cpu=True), platform="cpu")
    return primitive


def bind(primitive: Primitive, plan: object, *operands: Array) -> Array:
    result: Array = primitive.bind(*operands, plan=plan)
    return result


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
