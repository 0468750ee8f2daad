"""The public functions that overwrite elements."""

from xla_ops import _arguments as arguments
from xla_ops import _limits, _portable, _quantization, _scalars
from xla_ops import _plans as plans
from xla_ops._dispatch import as_array, run
from xla_ops._kinds import is_jax
from xla_ops._types import Array, ArrayT, Integer, Integers, Scalar


def fill(x: ArrayT, value: Scalar) -> ArrayT:
    """An array like `x` with `value` everywhere. Under `jit`, a donated `x` lends its buffer.

    Parameters
    ----------
    value
        A scalar or a 0-d array, which may be traced. Floats truncate into integer dtypes. A scalar
        that `x`'s dtype cannot hold is a ValueError; an array is cast as `astype` casts.

    Examples
    --------
    >>> fill(jnp.array([1, 2, 3]), 7)
    Array([7, 7, 7], dtype=int32)
    """
    result: ArrayT = _filled("fill", x, value)
    return result


def zero(x: ArrayT) -> ArrayT:
    """An array like `x` with 0 everywhere: `fill(x, 0)`.

    Examples
    --------
    >>> zero(jnp.array([1.5, jnp.nan]))
    Array([0., 0.], dtype=float32)
    """
    result: ArrayT = _filled("zero", x, 0)
    return result


def fill_diagonal(x: ArrayT, value: Scalar, wrap: bool = False) -> ArrayT:
    """`x` with `value` at every `x[i, i, ..., i]`. Under `jit`, a donated `x` lends its buffer.

    Parameters
    ----------
    x
        Any matrix, or an array of more dimensions that all have one length.
    value
        A scalar or a 0-d array, as in `fill`.
    wrap
        Restart the diagonal of a tall matrix after one skipped row.

    Examples
    --------
    >>> fill_diagonal(jnp.zeros((5, 2), int), 1, wrap=True)
    Array([[1, 0],
           [0, 1],
           [0, 0],
           [1, 0],
           [0, 1]], dtype=int32)
    """
    op = "fill_diagonal"
    array = as_array(op, x, value)
    shape = array.shape
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise ValueError(
            f"{op}: `x` must be a matrix, or have more dimensions that are all equal, "
            f"got shape {shape}"
        )
    operand = _scalars.fill_value(op, "value", value, array.dtype)
    plan = plans.Diagonal(arguments.flag(op, "wrap", wrap) and shape[0] > shape[1] + 1)
    result: ArrayT
    if not all(shape):
        result = run(_portable.empty, shape, array)
        return result
    if is_jax(array):
        _limits.check_jax_can_index(op, "x", max(shape))
    result = run(_portable.fill_diagonal, plan, array, operand)
    return result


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
    array = as_array(op, x, value, scale, zero_point, axis)
    codes = _quantization.codes(op, array, value, scale, zero_point, axis)
    result: ArrayT = run(_portable.fill, None, array, codes)
    return result


def _filled(op: str, x: object, value: object) -> Array:
    array = as_array(op, x, value)
    return run(_portable.fill, None, array, _scalars.fill_value(op, "value", value, array.dtype))
