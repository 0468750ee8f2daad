"""Predicates that tell what kind of value or dtype an argument has."""

import functools
import reprlib

import jax
import jax.numpy as jnp
import numpy as np

from xla_ops._types import DType


def is_traced(value: object) -> bool:
    """Whether `value` is an array whose elements cannot be read now."""
    return isinstance(value, jax.core.Tracer)


def is_jax(value: object) -> bool:
    """Whether `value` is a JAX array, traced or not."""
    return isinstance(value, jax.Array)


def is_numpy(value: object) -> bool:
    """Whether `value` is a NumPy scalar or a plain array.

    Subclasses such as masked arrays carry a meaning that the kernels would drop. Memory maps and
    the wrappers that JAX puts on its constants do not.
    """
    kind = type(value)
    if kind is np.ndarray or isinstance(value, np.generic | np.memmap):
        return True
    return isinstance(value, np.ndarray) and kind.__module__.startswith("jax.")


def is_array(value: object) -> bool:
    """Whether `value` is an array of a supported library."""
    return is_numpy(value) or is_jax(value)


@functools.cache
def dtype_kind(dtype: DType) -> str:
    """One of bool, integer, floating, complex, key or other; it knows bfloat16, int4 and kin."""
    kinds = {
        np.timedelta64: "other",  # NumPy ranks it among the integers.
        np.bool_: "bool",
        np.integer: "integer",
        np.floating: "floating",
        np.complexfloating: "complex",
        jax.dtypes.prng_key: "key",
    }
    return next((name for kind, name in kinds.items() if jnp.issubdtype(dtype, kind)), "other")


def bit_width(dtype: DType) -> int:
    """Unlike `itemsize`, this tells the packed 2- and 4-bit types from a byte."""
    if dtype_kind(dtype) in ("integer", "floating"):
        return jax.dtypes.itemsize_bits(dtype)
    return int(8 * dtype.itemsize)


def describe(value: object) -> str:
    """A short rendering of an offending value, for an error message."""
    if isinstance(value, jax.Array | np.ndarray):
        if is_traced(value):
            return f"a traced {value.dtype} array of shape {value.shape}"
        name = "array" if is_array(value) else type(value).__name__
        return f"a {value.dtype} {name} of shape {value.shape}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return f"{reprlib.repr(value)} ({type(value).__name__})"
