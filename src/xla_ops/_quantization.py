"""Reads `fill_quantized`'s parameters, and turns them into integer codes."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._dispatch import run
from xla_ops._kinds import describe, dtype_kind, is_array, is_traced
from xla_ops._types import Array
from xla_ops._xla.casts import clipped


def codes(op: str, x: Array, value: Any, scale: Any, zero_point: Any, axis: Any) -> Array:
    """The codes that stand for `value`, in `x`'s dtype and ready to broadcast against it."""
    if dtype_kind(x.dtype) != "integer":
        raise TypeError(f"{op}: `x` must hold integer codes, got {describe(x)}")
    axis = None if axis is None else arguments.axis(op, axis, x.ndim)
    limits = jnp.iinfo(x.dtype)
    working_dtype = x.dtype.name if limits.bits >= 32 else "int32"
    plan = plans.Quantize(int(limits.min), int(limits.max), working_dtype)
    values, scales = _value(op, value), _scale(op, scale)
    zero_points = _zero_point(op, zero_point, plan)
    for name, written, operand in ("scale", scale, scales), ("zero_point", zero_point, zero_points):
        if arguments.is_scalar(written):
            continue
        if axis is None:
            raise ValueError(f"{op}: a 1-d `{name}` needs `axis`, got {describe(written)}")
        if len(operand) != x.shape[axis]:
            raise ValueError(
                f"{op}: `{name}` must have one entry for each of the {x.shape[axis]} elements "
                f"along axis {axis}, got {len(operand)}"
            )
    with np.errstate(over="ignore", under="ignore"):  # An infinite quotient saturates.
        result = run(_portable.quantize, plan, values, scales, zero_points)
    ones = (1,) * x.ndim
    shape = ones if axis is None else plans.resized(ones, axis, len(result))
    return result.astype(x.dtype).reshape(shape)


def _value(op: str, value: Any) -> Array:
    if not arguments.is_scalar(value):
        raise ValueError(f"{op}: `value` must be a scalar or a 0-d array, got {describe(value)}")
    result = _float32_vector(op, "value", value)
    if not is_traced(result) and np.isnan(result).any():
        raise ValueError(f"{op}: `value` has no code, got nan")
    return result


def _scale(op: str, scale: Any) -> Array:
    result = _float32_vector(op, "scale", scale)
    if not is_traced(result):
        invalid = result[~(np.isfinite(result) & (result > 0))]
        if invalid.size:
            raise ValueError(
                f"{op}: `scale` must be positive and finite in float32, got {invalid[0]}"
            )
    return result


def _zero_point(op: str, zero_point: Any, plan: plans.Quantize) -> Array:
    limits = np.iinfo(plan.dtype)
    if is_traced(zero_point):
        array = arguments.integer_array(op, "zero_point", zero_point, max_ndim=1)
        return clipped(array.reshape(-1), limits.min, limits.max, plan.dtype)
    entries = arguments.maybe_traced_integers(op, "zero_point", zero_point)
    for entry in entries:
        if not is_traced(entry) and not plan.low <= entry <= plan.high:
            raise ValueError(
                f"{op}: `zero_point` must be in {plan.low}..{plan.high}, got {describe(entry)}"
            )
    if any(map(is_traced, entries)):
        return jnp.concat([_zero_point(op, entry, plan) for entry in entries])
    return np.array(entries, plan.dtype)


def _float32_vector(op: str, name: str, value: Any) -> Array:
    """One real number or several as a 1-d float32 array: NumPy's unless something is traced."""
    if isinstance(value, arguments.SEQUENCES) and all(isinstance(v, float) for v in value):
        value = np.array(value, np.float64)  # Far faster than one entry at a time.
    if isinstance(value, arguments.SEQUENCES) and all(map(arguments.is_scalar, value)):
        parts = [_float32_vector(op, name, entry) for entry in value]
        xp: Any = jnp if any(map(is_traced, parts)) else np
        return xp.concat(parts)
    if isinstance(value, arguments.SEQUENCES) or (is_array(value) and value.ndim > 1):
        raise ValueError(f"{op}: `{name}` must be a scalar or 1-d, got {describe(value)}")
    if isinstance(value, int):
        value = float(value) if abs(value) < 2**128 else math.inf if value > 0 else -math.inf
    if not isinstance(value, float) and not (
        is_array(value) and dtype_kind(value.dtype) in ("bool", "integer", "floating")
    ):
        raise TypeError(f"{op}: `{name}` takes real numbers, got {describe(value)}")
    array: Array = value if is_traced(value) else np.asarray(value)
    with np.errstate(over="ignore", under="ignore"):
        return array.astype(np.float32).reshape(-1)
