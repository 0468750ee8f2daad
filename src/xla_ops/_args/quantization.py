"""Readers for the parameters of `fill_quantized`."""

import math
from typing import Any

import numpy as np

from xla_ops._args import integers
from xla_ops._args.inputs import SEQUENCES, Entries, is_scalar, joined, leaves_of, shape_of
from xla_ops._args.wording import describe
from xla_ops._core.libraries import is_array, is_numpy, is_traced, kind_of, symbol_as_array, to_host
from xla_ops._core.shapes import fixed_outside, is_symbolic
from xla_ops._core.types import Array, HostArray, Shape


def value(op: str, value_arg: object) -> Array | Entries:
    if not is_scalar(value_arg):
        raise ValueError(
            f"{op}: `value` must be a scalar or a 0-d array, got {describe(value_arg)}"
        )
    result = _reals(op, "value", value_arg)
    if is_numpy(result) and math.isnan(result):
        raise ValueError(f"{op}: `value` has no code, got nan")
    return result


def scale(op: str, scale_arg: object) -> Array | Entries:
    result = _reals(op, "scale", fixed_outside(scale_arg, 1e-37, 1e38))
    if is_numpy(result) and (result.ndim or not 0 < float(result) < math.inf):
        invalid = result[~(np.isfinite(result) & (result > 0))]
        if invalid.size:
            raise ValueError(
                f"{op}: `scale` must be positive and finite in float32, got {invalid[0]}"
            )
    return result


def zero_point(op: str, zero_point_arg: object, low: int, high: int) -> int | Array | Entries:
    result = integers.read(op, "zero_point", fixed_outside(zero_point_arg, low, high))
    for points in leaves_of(result):
        if (outlier := integers.first_outside(points, low, high)) is not None:
            raise ValueError(
                f"{op}: `zero_point` must be in {low}..{high}, got {describe(outlier)}"
            )
    return result


def is_per_channel(
    op: str,
    name: str,
    argument: object,
    parsed: int | Array | Entries,
    shape: Shape,
    axis: int | None,
) -> bool:
    """Whether a parameter has an entry for each element along `axis`, rather than one for all."""
    parsed_shape = shape_of(parsed)
    if len(parsed_shape) > 1:
        raise ValueError(f"{op}: `{name}` must be a scalar or 1-d, got {describe(argument)}")
    if not parsed_shape:
        return False
    if axis is None:
        raise ValueError(f"{op}: a 1-d `{name}` needs `axis`, got {describe(argument)}")
    if parsed_shape[0] != shape[axis]:
        raise ValueError(
            f"{op}: `{name}` must have one entry for each of the {shape[axis]} elements "
            f"along axis {axis}, got {parsed_shape[0]}"
        )
    return True


def _reals(op: str, name: str, value: Any) -> Array | Entries:
    """Parse real numbers into a float32 NumPy array, unless some of them are traced."""
    # Such a float neither overflows nor underflows in float32.
    if type(value) is float and 1e-37 < abs(value) < 1e38:
        single: HostArray = np.array(value, np.float32)
        return single
    if isinstance(value, SEQUENCES):
        if not all(isinstance(entry, float) for entry in value):
            rows = [_reals(op, name, entry) for entry in value]
            entries = joined(op, name, rows)
            return np.array(rows) if all(map(is_numpy, rows)) else entries
        value = np.array(value, np.float64)  # This is far faster than one entry at a time.
    if is_symbolic(value):
        value = symbol_as_array(value)
    if isinstance(value, int):
        value = float(value) if abs(value) < 2**128 else math.inf if value > 0 else -math.inf
    if not isinstance(value, float):
        if not is_array(value) or kind_of(value) not in ("bool", "integer", "floating"):
            raise TypeError(f"{op}: `{name}` takes real numbers, got {describe(value)}")
        if is_traced(value):
            return value
    with np.errstate(over="ignore", under="ignore"):
        return to_host(value).astype(np.float32)
