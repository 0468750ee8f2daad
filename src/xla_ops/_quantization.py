"""Reads `fill_quantized`'s parameters, and turns them into integer codes."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _integers, _portable
from xla_ops import _plans as plans
from xla_ops._dispatch import run
from xla_ops._kinds import describe, is_array, is_numpy, kind_of
from xla_ops._libraries import dtype_of, is_traced, to_host
from xla_ops._types import Array


def codes(op: str, x: Array, value: Any, scale: Any, zero_point: Any, axis: Any) -> Array:
    """The codes that stand for `value`, ready to broadcast against `x`."""
    if kind_of(x) != "integer":
        raise TypeError(f"{op}: `x` must hold integer codes, got {describe(x)}")
    axis = None if axis is None else arguments.axis(op, axis, x.ndim)
    limits = jnp.iinfo(dtype_of(x))
    bounds = plans.Bounds(
        int(limits.min), int(limits.max), dtype_of(x).name if limits.bits >= 32 else "int32"
    )
    values, scales = _value(op, value), _scale(op, scale)
    zero_points = _zero_point(op, zero_point, bounds)
    shape = (1,) * x.ndim
    for name, written, operand in ("scale", scale, scales), ("zero_point", zero_point, zero_points):
        if not operand.ndim:
            continue
        if operand.ndim > 1:
            raise ValueError(f"{op}: `{name}` must be a scalar or 1-d, got {describe(written)}")
        if axis is None:
            raise ValueError(f"{op}: a 1-d `{name}` needs `axis`, got {describe(written)}")
        if operand.shape[0] != x.shape[axis]:
            raise ValueError(
                f"{op}: `{name}` must have one entry for each of the {x.shape[axis]} elements "
                f"along axis {axis}, got {operand.shape[0]}"
            )
        shape = plans.resized(shape, axis, x.shape[axis])
    return run(_portable.quantize, plans.Quantize(*bounds, shape), values, scales, zero_points)


def _value(op: str, value: Any) -> Array:
    if not arguments.is_scalar(value):
        raise ValueError(f"{op}: `value` must be a scalar or a 0-d array, got {describe(value)}")
    result = _reals(op, "value", value)
    if is_numpy(result) and np.isnan(result):
        raise ValueError(f"{op}: `value` has no code, got nan")
    return result


def _scale(op: str, scale: Any) -> Array:
    result = _reals(op, "scale", scale)
    if is_numpy(result):
        invalid = result[~(np.isfinite(result) & (result > 0))]
        if invalid.size:
            raise ValueError(
                f"{op}: `scale` must be positive and finite in float32, got {invalid[0]}"
            )
    return result


def _zero_point(op: str, zero_point: Any, bounds: plans.Bounds) -> Array:
    def narrow(points: Array) -> Array:
        if not is_numpy(points):
            limits = np.iinfo(bounds.dtype)
            return run(_portable.clipped, bounds._replace(low=limits.min, high=limits.max), points)
        outside = points[(points < bounds.low) | (points > bounds.high)]
        if outside.size:
            raise ValueError(
                f"{op}: `zero_point` must be in {bounds.low}..{bounds.high}, "
                f"got {describe(int(outside[0]))}"
            )
        return points.astype(bounds.dtype)

    return narrow(_integers.read(op, "zero_point", zero_point, narrow=narrow))


def _reals(op: str, name: str, value: Any) -> Array:
    """Real numbers as an array: NumPy's, in float32, unless something is traced."""
    if isinstance(value, arguments.SEQUENCES):
        if not all(isinstance(entry, float) for entry in value):
            rows = [_reals(op, name, entry) for entry in value]
            arguments.require_equal_shapes(op, name, rows)
            return run(_portable.stack, "float32", *rows)
        value = np.array(value, np.float64)  # Far faster than one entry at a time.
    if isinstance(value, int):
        value = float(value) if abs(value) < 2**128 else math.inf if value > 0 else -math.inf
    if not isinstance(value, float) and not (
        is_array(value) and kind_of(value) in ("bool", "integer", "floating")
    ):
        raise TypeError(f"{op}: `{name}` takes real numbers, got {describe(value)}")
    if is_traced(value):
        return value
    with np.errstate(over="ignore", under="ignore"):
        return to_host(value).astype(np.float32)
