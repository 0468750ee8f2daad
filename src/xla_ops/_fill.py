"""The public functions that overwrite elements."""

from typing import Any

import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _portable, _quantization, _scalars
from xla_ops._dispatch import run
from xla_ops._inputs import as_array, foreign_arrays
from xla_ops._kinds import describe, is_array, kind_of
from xla_ops._libraries import dtype_of
from xla_ops._replay import replayable
from xla_ops._types import Array, ArrayT, Integer, Integers, Mask, Scalar, Shape


@replayable
def fill(x: ArrayT, value: Scalar, *, where: Mask | None = None) -> ArrayT:
    """An array like `x` that holds `value`. Under `jit`, a donated `x` lends its buffer.

    Parameters
    ----------
    value
        A scalar or a 0-d array, which may be traced. Floats truncate into integer dtypes. A scalar
        that `x`'s dtype cannot hold is a ValueError; an array is cast as `astype` casts.
    where
        Booleans that broadcast to `x`. Where they are false, `x` keeps its elements.

    Examples
    --------
    >>> fill(jnp.array([1, 2, 3]), 7)
    Array([7, 7, 7], dtype=int32)
    >>> fill(jnp.array([1, 2, 3]), 7, where=jnp.array([True, False, True]))
    Array([7, 2, 7], dtype=int32)
    """
    result: ArrayT = _filled("fill", x, value, where)
    return result


@replayable
def zero(x: ArrayT) -> ArrayT:
    """An array like `x` with 0 everywhere: `fill(x, 0)`.

    Examples
    --------
    >>> zero(jnp.array([1.5, jnp.nan]))
    Array([0., 0.], dtype=float32)
    """
    result: ArrayT = _filled("zero", x, 0, None)
    return result


@replayable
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
    codes = _quantization.codes(op, array, value, scale, zero_point, axis)
    result: ArrayT = run(_portable.fill, None, array, codes, None)
    return result


def _filled(op: str, x: object, value: object, where: object) -> Array:
    array = as_array(op, x, value=value, where=where)
    operand = _scalars.fill_value(op, "value", value, dtype_of(array))
    mask = None if where is None else _mask(where, tuple(array.shape))
    return run(_portable.fill, None, array, operand, mask)


def _mask(where: Any, shape: Shape) -> Array:
    mask = _from_python(where) if isinstance(where, bool | list | tuple) else where
    if not is_array(mask) or kind_of(mask) != "bool":
        raise TypeError(
            f"fill: `where` must be one boolean array or Python booleans, got {describe(where)}"
        )
    if not arguments.broadcasts_to(mask.shape, shape):
        raise ValueError(
            f"fill: `where` must broadcast to the shape {shape} of `x`, "
            f"got shape {tuple(mask.shape)}"
        )
    return mask


def _from_python(booleans: Any) -> Any:
    """None unless these are rows of equal length that hold no other library's array."""
    if next(foreign_arrays(booleans), None) is not None:
        return None
    try:
        mask = np.array(booleans)
    except ValueError:
        return None
    return mask if mask.size else mask.astype(bool)
