"""The public functions that overwrite elements."""

import functools
from typing import Any

import numpy as np

from xla_ops._args import quantization, static, values
from xla_ops._args.inputs import Entries, as_array
from xla_ops._args.integers import is_known
from xla_ops._args.wording import describe
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.dtypes import integer_range
from xla_ops._core.libraries import dtype_of, kind_of
from xla_ops._core.plans import planner
from xla_ops._core.types import Array, ArrayT, DType, Integer, Integers, Mask, Scalar, Shape
from xla_ops._ops import operands
from xla_ops._ops.entry import public
from xla_ops._reference.filling import FILL
from xla_ops._reference.quantizing import QUANTIZE

_FILLING = Call(FILL)


@public
def fill(x: ArrayT, value: Scalar, *, where: Mask | None = None) -> ArrayT:
    """An array like `x` that holds `value`. Under `jit`, a donated `x` lends its buffer.

    Parameters
    ----------
    value
        A scalar or a 0-d array, which may be traced. Floats truncate into integer dtypes. A Python
        or NumPy value that `x`'s dtype cannot hold is a ValueError. Another library's array is cast
        as `astype` casts.
    where
        Booleans that broadcast to `x`. Where they are false, `x` keeps its elements.

    Examples
    --------
    >>> fill(jnp.array([1, 2, 3]), 7)
    Array([7, 7, 7], dtype=int32)
    >>> fill(jnp.array([1, 2, 3]), 7, where=jnp.array([True, False, True]))
    Array([7, 2, 7], dtype=int32)
    """
    array = as_array("fill", x, value=value, where=where)
    operand = values.fill_value("fill", "value", value, dtype_of(array))
    mask = None if where is None else values.mask("fill", where, tuple(array.shape))
    result: ArrayT = _FILLING.run(array, operand, mask)
    return result


@public
def zero(x: ArrayT) -> ArrayT:
    """An array like `x` with 0 everywhere: `fill(x, 0)`.

    Examples
    --------
    >>> zero(jnp.array([1.5, jnp.nan]))
    Array([0., 0.], dtype=float32)
    """
    array = as_array("zero", x)
    result: ArrayT = _plan_zero(dtype_of(array)).run(array, None, None)
    return result


@public
def fill_quantized(
    x: ArrayT,
    value: Scalar,
    *,
    scale: Scalar | list[float] | tuple[float, ...],
    zero_point: Integers,
    axis: Integer | None = None,
) -> ArrayT:
    """Fill the integer codes `x` with the code for the real number `value`.

    The code is `round(value / scale) + zero_point`, clipped to the range of `x`'s dtype. As in
    ONNX, the division is in float32 and ties round to even. Infinities saturate. A known NaN is a
    ValueError, and a traced one gives the zero point.

    Parameters
    ----------
    scale, zero_point
        Scalars, or 1-d with one entry for each element along `axis`. Either may be traced.

    Examples
    --------
    >>> codes = jnp.zeros((2, 2), jnp.uint8)
    >>> fill_quantized(codes, 1.0, scale=[0.1, 0.001], zero_point=128, axis=1)
    Array([[138, 255],
           [138, 255]], dtype=uint8)
    """
    op = "fill_quantized"
    array = as_array(op, x, value=value, scale=scale, zero_point=zero_point, axis=axis)
    result: ArrayT = _FILLING.run(array, _codes(op, array, value, scale, zero_point, axis), None)
    return result


@functools.cache
def _plan_zero(dtype: DType) -> Call:
    values.fill_value("zero", "value", 0, dtype)  # Keys and some floats have no zero.
    return _FILLING


def _codes(
    op: str, x: Array, value: object, scale: object, zero_point: object, axis: object
) -> Any:
    """Return the codes that stand for `value`, ready to broadcast against `x`.

    They have their own formula, so that NumPy computes known codes whatever library `x` is from.
    """
    if kind_of(x) != "integer":
        raise TypeError(f"{op}: `x` must hold integer codes, got {describe(x)}")
    given_axis = None if axis is None else static.integer(op, "axis", axis)
    shape, dtype = tuple(x.shape), dtype_of(x)
    along = (
        None
        if given_axis is None
        else static.axes_from_front(op, "axis", (given_axis,), len(shape))[0]
    )
    real, scales = quantization.value(op, value), quantization.scale(op, scale)
    points = quantization.zero_point(op, zero_point, *integer_range(dtype))
    per_channel = quantization.is_per_channel(op, "scale", scale, scales, shape, along)
    per_channel |= quantization.is_per_channel(op, "zero_point", zero_point, points, shape, along)
    call = _plan_codes(shape, along if per_channel else None, dtype)
    reals = _operand(real, "float32"), _operand(scales, "float32")
    return call.run_beside(None, *reals, _operand(points, call.plan.dtype))


@planner
def _plan_codes(shape: Shape, along: int | None, dtype: DType) -> Call:
    codes_shape = tuple(length if axis == along else 1 for axis, length in enumerate(shape))
    working = dtype.name if dtype.itemsize >= 4 else "int32"
    return Call(QUANTIZE, plans.Quantize(*integer_range(dtype), working, codes_shape), codes_shape)


def _operand(parameter: int | Array | Entries, dtype: str) -> Array:
    if not isinstance(parameter, Entries):
        return np.asarray(parameter, dtype) if is_known(parameter) else parameter
    bounds = None if dtype == "float32" else integer_range(dtype)
    entries = (_operand(leaf, dtype) for leaf in parameter.leaves)
    return operands.stacked(plans.Stack(parameter.shape, dtype, bounds), entries)
