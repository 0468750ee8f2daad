"""Conversions that keep integers from wrapping, gradients from rounding and bits from changing."""

import typing
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._core.dtypes import bit_width, dtype_kind, index_dtype
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import DType, HostArray, Namespace, Shape

# `jax.numpy`, typed as the namespace that the formulas take.
XP = typing.cast(Namespace[Array], jnp)


def clipped(integers: Array, low: int, high: int, dtype: DType) -> Array:
    """Clip integers of any dtype to `low..high`, and then cast them to `dtype`."""
    if is_symbolic(low, high):
        limits = np.iinfo(index_dtype(low, high))
        signed = clipped(integers, limits.min, limits.max, limits.dtype)
        return jnp.clip(signed, low, high).astype(dtype)
    integers = at_least_32_bits(integers)
    limits = np.iinfo(integers.dtype)
    least, most = (
        constant(n, integers.dtype) for n in (max(low, limits.min), min(high, limits.max))
    )
    # Not `clip`, for which `jet` has a rule that takes only floats.
    return jnp.where(integers < least, least, jnp.where(integers > most, most, integers)).astype(
        dtype
    )


def modulo(integers: Array, length: int) -> Array:
    """Return integers of any dtype modulo `length`, in the dtype for indices."""
    integers = at_least_32_bits(integers)
    if exceeds(length, np.iinfo(integers.dtype).max) or is_symbolic(length):
        integers = integers.astype(jax.dtypes.canonicalize_dtype(f"{integers.dtype.kind}8"))
    # `%` would trace and compile a guard against a length of zero.
    divisor = constant(length, integers.dtype)
    remainders = lax.rem(integers, divisor)
    if integers.dtype.kind == "i":
        remainders = lax.select(
            lax.lt(remainders, constant(0, integers.dtype)),
            lax.add(remainders, divisor),
            remainders,
        )
    return remainders.astype(index_dtype(length))


def indices(_: Array, length: int) -> Array:
    """Implement `Steps.arange`."""
    return lax.iota(index_dtype(length), length)


def from_bytes(value: bytes | None, dtype: DType) -> Array:
    """Return a 0-d array with these bytes, or zero for None."""
    return (
        jnp.zeros((), dtype) if value is None else jnp.asarray(np.frombuffer(value, dtype)[0, ...])
    )


def constant(length: int, dtype: DType) -> Array | HostArray:
    """Convert an integer, which may be symbolic, to a 0-d array of `dtype`."""
    # JAX refuses some of NumPy's scalar types, such as `ulonglong`, but takes their arrays.
    return jnp.asarray(length).astype(dtype) if is_symbolic(length) else np.asarray(length, dtype)


def at_least_32_bits(integers: Array) -> Array:
    return integers.astype(np.int32) if integers.dtype.itemsize < 4 else integers


def unsigned(dtype: DType) -> DType:
    """Return the unsigned integer dtype of the same width."""
    return np.dtype(f"uint{8 * dtype.itemsize}")


def is_narrow_float(dtype: DType) -> bool:
    return dtype_kind(dtype) == "floating" and dtype.itemsize < 4


def accumulation_dtype(dtype: DType) -> DType:
    """Return the dtype in which gradients for `dtype` are summed."""
    return np.dtype(np.float32) if is_narrow_float(dtype) else dtype


def cast(x: Array, dtype: DType) -> Array:
    """Cast like `astype`, but also let PRNG keys through."""
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Array) -> Array:
    """Cast `x` to its accumulation dtype. Narrowing it again gives back every value exactly."""
    return cast(x, accumulation_dtype(x.dtype))


def wide_padding(padding: Array | None, x: Array) -> Array:
    """Return `padding`, or zero for None, in the accumulation dtype of `x`."""
    dtype = accumulation_dtype(x.dtype)
    return jnp.zeros((), dtype) if padding is None else cast(padding, dtype)


def moved_as_bits(move: Callable[..., Array], *data: Array) -> Array:
    """Run `move(*data)` on the bits of arrays that have one dtype.

    Only a lowering may call this, because the casts lose gradients.

    XLA's partitioner gathers and joins along a sharded axis by summing the devices' parts, with
    zeros for what each lacks. A sum of floats loses the sign of -0.0 and flushes subnormal numbers.
    """
    dtype = data[0].dtype
    if dtype_kind(dtype) == "complex":
        real, imaginary = (moved_as_bits(move, *map(part, data)) for part in (lax.real, lax.imag))
        return lax.complex(real, imaginary)
    if dtype_kind(dtype) != "floating":
        return move(*data)
    if bit_width(dtype) < 8:
        return moved_as_bits(move, *(x.astype(np.float32) for x in data)).astype(dtype)
    moved = move(*(lax.bitcast_convert_type(x, unsigned(dtype)) for x in data))
    return lax.bitcast_convert_type(moved, dtype)


def spread(value: Array, shape: Shape, dtype: DType) -> Array:
    """Broadcast and cast `value`, such that its gradient is summed in at least float32."""
    return cast(jnp.broadcast_to(widened(value), shape), dtype)


def spread_beside(value: Array, shape: Shape, x: Array, *others: Array) -> Array:
    """Broadcast `value` to `shape` in the dtype of `x`, for use with `x` and `others`.

    If a `vmap` maps one of those arrays but not `value`, it copies `value` for each example, and
    the gradient is the sum over the copies. This function makes it copy, and so sum, in float32.
    """
    return spread(
        _anchored(value, x, *others) if is_narrow_float(x.dtype) else value, shape, x.dtype
    )


def mapped_with(x: Array, other: Array) -> Array:
    """Return `x`, such that a `vmap` over `other` copies it in float32. See `spread_beside`."""
    return _anchored(x, other).astype(x.dtype) if is_narrow_float(x.dtype) else x


def _anchored(value: Array, *others: Array) -> Array:
    """Cast `value` to float32, and make it depend on `others`. The link compiles to nothing."""
    anchor = jnp.zeros((), np.float32)
    for other in others:
        first = other[(0,) * other.ndim] if other.size else other.sum(dtype=np.float32)
        if first.dtype == bool:
            anchor = jnp.where(first, anchor, anchor)
        else:
            anchor = jnp.where(True, anchor, first.real.astype(np.float32))
    return jnp.where(True, value.astype(np.float32), anchor)


def filled(mask: Array, value: Array, x: Array) -> Array:
    """Return `x` with `value` where `mask` is true. Both broadcast to `x`."""
    if not x.size:
        return x
    values = spread_beside(value, x.shape, x, mask)
    return jnp.where(mask, values, mapped_with(x, values))
