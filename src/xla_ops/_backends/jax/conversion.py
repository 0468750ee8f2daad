"""Runs a formula in wider dtypes, through casts that `linear_transpose` can follow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.casts import cast
from xla_ops._backends.jax.constraints import whole_where_uneven
from xla_ops._backends.jax.primitives import Target
from xla_ops._core import compat
from xla_ops._core.dtypes import bit_width, dtype_kind, working_dtype
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.types import DType


class _Conversion(NamedTuple):
    source: DType
    target: DType


def in_working_dtypes(
    formula: Formula, plan: object, function: Callable[..., Any], *arrays: Array
) -> Any:
    """Call `function(*arrays)`, after widening every dtype that XLA mishandles."""
    x = arrays[0]
    is_widened = formula.like_x and working_dtype(x.dtype) != x.dtype
    if is_widened:
        arrays = formula.with_value_cast(plan, arrays, lambda a, *_: converted(a, x.dtype))
    result = function(*jax.tree.map(lambda a: converted(a, working_dtype(a.dtype)), arrays))
    if not is_widened:
        return result
    if not result.size:  # `converted` would make new zeros, and JAX would then drop the check.
        return primitives.bind(_convert_p, _Conversion(result.dtype, x.dtype), result)
    # XLA would otherwise gather an uneven result after it is narrow again.
    return converted(result if result.shape == x.shape else whole_where_uneven(result), x.dtype)


def converted(x: Array, dtype: DType) -> Array:
    """Cast like `astype`, but such that `linear_transpose` can follow integer casts too."""
    if x.dtype == dtype:
        return x
    if not x.size:
        return jnp.zeros_like(x, dtype)
    if {dtype_kind(x.dtype), dtype_kind(dtype)} != {"integer"}:
        return cast(x, dtype)
    return primitives.bind(_convert_p, _Conversion(x.dtype, dtype), x)


def narrowed_like(operand: Any, cotangent: Array) -> Array:
    """Cast a cotangent to the dtype of the operand that a step has widened."""
    return converted(cotangent, compat.type_of(operand, cotangent).dtype)


def with_dtype_marked(integers: Array) -> Array:
    """Make `linear_transpose` cast back to this dtype, which a step's own rule cannot see."""
    return primitives.bind(_convert_p, _Conversion(integers.dtype, integers.dtype), integers)


def _lower(target: Target, plan: _Conversion, x: Array) -> Array:
    if plan.source == plan.target:
        return x
    result = x.astype(plan.target) if x.size else jnp.zeros_like(x, plan.target)
    if target.platform == "gpu" and bit_width(plan.source) == 2:
        # Fused into a sum, XLA's GPU code can read the wrong 2-bit integers.
        result = lax.optimization_barrier(result)
    return result


_convert_p = primitives.define(
    "convert",
    Linearity.LINEAR,
    lambda plan, x: compat.retyped(x, dtype=plan.target, weak_type=False),
    _lower,
    transpose=lambda cotangent, _, plan: [converted(cotangent, plan.source)],
    sparse=lambda plan, _: lambda x: x.astype(plan.target),
)
