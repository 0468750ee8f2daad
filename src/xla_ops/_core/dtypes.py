"""Facts about dtypes, under NumPy's names for them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import DType, HostArray

INT32_MAX = 2**31 - 1
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


@functools.cache
def dtype_kind(dtype: DType) -> str:
    """Return "bool", "integer", "floating", "complex", "key" or "other".

    This also classifies extension dtypes such as bfloat16 and int4.
    """
    kinds = {
        np.timedelta64: "other",  # NumPy ranks it among the integers.
        np.bool_: "bool",
        np.integer: "integer",
        np.floating: "floating",
        np.complexfloating: "complex",
        jax.dtypes.prng_key: "key",
    }
    return next((name for kind, name in kinds.items() if jnp.issubdtype(dtype, kind)), "other")


@functools.cache
def name_of(dtype: DType) -> str:
    """Return `dtype.name`, which NumPy works out in Python each time."""
    return str(dtype.name)


def is_inexact(dtype: DType) -> bool:
    return dtype_kind(dtype) in ("floating", "complex")


@functools.cache
def is_half(dtype: DType) -> bool:
    """Whether `dtype` is float16 or bfloat16, in the processor's byte order."""
    return dtype_kind(dtype) == "floating" and dtype.itemsize == 2 and bool(dtype.isnative)


@functools.cache
def is_widened_natively(dtype: DType) -> bool:
    """Whether the kernels that add or compare can read `dtype` as a wider one."""
    return is_half(dtype) or (dtype.isnative and dtype.kind in "biu" and dtype.itemsize < 8)


def can_add(dtype: DType) -> bool:
    """Whether the kernels can add or compare numbers of `dtype`, once they are wide enough."""
    return bool(dtype.isnative) and dtype.char not in "gG"  # These are NumPy's long doubles.


def bit_width(dtype: DType) -> int:
    """Return the bits per element. Unlike `itemsize`, this tells 2- and 4-bit types from bytes."""
    if dtype_kind(dtype) in ("integer", "floating"):
        return jax.dtypes.itemsize_bits(dtype)
    return int(8 * dtype.itemsize)


def working_dtype(dtype: DType) -> DType:
    """Return `dtype`, or a wider one that holds its values if XLA mishandles it on the CPU.

    XLA corrupts memory when it joins 2-bit integers or sends them between devices, and crashes on
    an empty array of 6-bit floats.
    """
    return {2: np.dtype(np.int8), 6: np.dtype(np.float32)}.get(bit_width(dtype), dtype)


def is_x64() -> bool:
    return bool(widest_integer(on_jax=True) == _INT64)


def widest_integer(*, on_jax: bool) -> DType:
    return jax.dtypes.canonicalize_dtype(_INT64) if on_jax else _INT64


def index_dtype(*lengths: int) -> DType:
    """Return int32 if it holds all of `lengths`, else int64. Symbols get JAX's widest integer."""
    if is_symbolic(*lengths):
        return widest_integer(on_jax=True)
    return _INT32 if max(lengths) <= INT32_MAX else _INT64


@functools.cache
def integer_range(dtype: DType | str) -> tuple[int, int]:
    limits = jnp.iinfo(dtype)
    return int(limits.min), int(limits.max)


def can_hold(dtype: DType, number: int | None) -> bool:
    """Whether `number` is not None, and integers of `dtype` can equal it."""
    if number is None or dtype_kind(dtype) != "integer":
        return number is not None  # NumPy holds larger integers as objects.
    lowest, highest = integer_range(dtype)
    return lowest <= number <= highest


@functools.cache
def identity(how: str, dtype: DType) -> HostArray:
    """Return a reduction's identity, which for an extreme is an end of the dtype's range."""
    if how not in ("max", "min", "logsumexp"):
        return (np.ones if how == "prod" else np.zeros)((), dtype)
    if dtype_kind(dtype) == "floating":
        limits = jnp.finfo(dtype)
        bounds = np.array([-np.inf, np.inf]).astype(dtype)
        bounds = bounds if np.isinf(bounds).all() else np.array([limits.min, limits.max], dtype)
    else:
        bounds = np.array((0, 1) if dtype_kind(dtype) == "bool" else integer_range(dtype), dtype)
    return bounds[int(how == "min"), ...]


@functools.cache
def poison(dtype: DType) -> HostArray:
    """Return what `jnp.take` gives out of bounds. A float without NaN gets its lowest value."""
    kind = dtype_kind(dtype)
    if kind == "complex":
        return np.array(complex(np.nan, np.nan), dtype)
    if kind == "floating":
        nan = np.array(np.nan).astype(dtype)
        return nan if np.isnan(nan) else identity("max", dtype)
    is_signed = kind == "integer" and integer_range(dtype)[0] < 0
    return identity("max" if is_signed else "min", dtype)
