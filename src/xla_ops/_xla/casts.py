"""Conversions that keep integers from wrapping and gradients from rounding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xla_ops._kinds import dtype_kind
from xla_ops._limits import INT32_MAX
from xla_ops._types import Array, DType, Shape


def index_dtype(*lengths: int) -> DType:
    """The narrowest signed type that holds all of `lengths`."""
    return np.dtype(np.int32 if max(lengths) <= INT32_MAX else np.int64)


def clipped(integers: Array, low: int, high: int, dtype: DType) -> Array:
    """Integers of any dtype, clipped to `low..high` before they are cast to `dtype`."""
    integers = _at_least_32_bits(integers)
    limits = np.iinfo(integers.dtype)
    scalar = integers.dtype.type
    bounded = jnp.clip(integers, scalar(max(low, limits.min)), scalar(min(high, limits.max)))
    return bounded.astype(dtype)


def modulo(integers: Array, length: int) -> Array:
    """Integers of any dtype modulo `length`, as indices."""
    integers = _at_least_32_bits(integers)
    if length > np.iinfo(integers.dtype).max:
        integers = integers.astype(np.int64)
    return (integers % integers.dtype.type(length)).astype(index_dtype(length))


def _at_least_32_bits(integers: Array) -> Array:
    return integers.astype(np.int32) if integers.dtype.itemsize < 4 else integers


def is_narrow_float(dtype: DType) -> bool:
    return dtype_kind(dtype) == "floating" and dtype.itemsize < 4


def accumulation_dtype(dtype: DType) -> DType:
    """The dtype in which gradients for `dtype` are summed."""
    return np.dtype(np.float32) if is_narrow_float(dtype) else dtype


def cast(x: Array, dtype: DType) -> Array:
    """`astype` that also lets PRNG keys through."""
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Array) -> Array:
    """`x` in its accumulation dtype. Narrowing it again gives back every value exactly."""
    return cast(x, accumulation_dtype(x.dtype))


def spread(value: Array, shape: Shape, dtype: DType) -> Array:
    """Broadcast and cast `value`, such that its gradient is summed in at least float32."""
    return cast(jnp.broadcast_to(widened(value), shape), dtype)


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside `shard_map`, mark each array as varying over every mesh axis that any does."""
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    union = frozenset().union(*varying)
    return [
        lax.pcast(array, tuple(sorted(union - own)), to="varying") if union - own else array
        for array, own in zip(arrays, varying, strict=True)
    ]
