"""Conversions that keep integers from wrapping and gradients from rounding."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xla_ops._dims import exceeds, is_symbolic
from xla_ops._kinds import dtype_kind
from xla_ops._limits import index_dtype
from xla_ops._types import Array, DType, Shape


def clipped(integers: Array, low: int, high: int, dtype: DType) -> Array:
    """Integers of any dtype, clipped to `low..high` before they are cast to `dtype`."""
    if is_symbolic(low, high):
        limits = np.iinfo(index_dtype(low, high))
        signed = clipped(integers, limits.min, limits.max, limits.dtype)
        return jnp.clip(signed, low, high).astype(dtype)
    integers = at_least_32_bits(integers)
    limits = np.iinfo(integers.dtype)
    scalar = integers.dtype.type
    bounded = jnp.clip(integers, scalar(max(low, limits.min)), scalar(min(high, limits.max)))
    return bounded.astype(dtype)


def modulo(integers: Array, length: int) -> Array:
    """Integers of any dtype modulo `length`, as indices."""
    integers = at_least_32_bits(integers)
    if exceeds(length, np.iinfo(integers.dtype).max) or is_symbolic(length):
        integers = integers.astype(jax.dtypes.canonicalize_dtype(f"{integers.dtype.kind}8"))
    return (integers % constant(length, integers.dtype)).astype(index_dtype(length))


def constant(length: int, dtype: DType) -> Array:
    """A length, which may be symbolic, as a scalar of `dtype`."""
    return jnp.asarray(length).astype(dtype) if is_symbolic(length) else dtype.type(length)


def at_least_32_bits(integers: Array) -> Array:
    return integers.astype(np.int32) if integers.dtype.itemsize < 4 else integers


def unsigned(dtype: DType) -> DType:
    """The unsigned integer type of the same width."""
    return np.dtype(f"uint{8 * dtype.itemsize}")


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


def spread_into(x: Array, value: Array, shape: Shape) -> Array:
    """`value` broadcast to `shape` in the dtype of `x`, which is not empty."""
    if is_narrow_float(x.dtype):
        # Tied to `x`, a shared value is mapped with it while still wide, and so summed wide.
        anchor = widened(x[(0,) * x.ndim])
        value = jnp.where(True, value.astype(anchor.dtype), anchor)
    return spread(value, shape, x.dtype)


def padded(x: Array, edges: Sequence[tuple[int, int]], value: Array | None = None) -> Array:
    """`x` with `value` or zeros before and after each axis, or cut where an edge is negative."""
    if dtype_kind(x.dtype) == "key":  # `lax.pad` takes none.
        data = padded(jax.random.key_data(x), [*edges, (0, 0)])
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(x))
    # On JAX 0.12, partitioning a negative padding of a replicated array gives wrong values.
    starts = [jax.core.max_dim(-low, 0) for low, _ in edges]
    stops = [
        length - jax.core.max_dim(-high, 0)
        for length, (_, high) in zip(x.shape, edges, strict=True)
    ]
    growth = [(jax.core.max_dim(low, 0), jax.core.max_dim(high, 0), 0) for low, high in edges]
    value = jnp.zeros((), x.dtype) if value is None else value
    return lax.pad(lax.slice(x, starts, stops), value, growth)


def lengthened(x: Array, axis: int) -> Array:
    """`x` with one more zero along `axis`."""
    return padded(x, [(0, int(other == axis)) for other in range(x.ndim)])


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside `shard_map`, mark each array as varying over every mesh axis that any does."""
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    union = frozenset().union(*varying)
    # JAX then sums the gradient of a replicated array across devices, in the dtype that it meets.
    return [
        cast(lax.pcast(widened(array), tuple(sorted(union - own)), to="varying"), array.dtype)
        if union - own
        else array
        for array, own in zip(arrays, varying, strict=True)
    ]
