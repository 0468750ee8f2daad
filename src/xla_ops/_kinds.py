"""Predicates that tell what kind of value or dtype an argument has."""

import functools
import reprlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xla_ops._libraries import Library, dtype_of, is_traced, library_of
from xla_ops._types import Array, DType


def is_jax(value: object) -> bool:
    """Whether `value` is a JAX array, traced or not."""
    return library_of(value) is Library.JAX


def is_numpy(value: object) -> bool:
    """Whether `value` is a NumPy scalar or a plain array."""
    return library_of(value) is Library.NUMPY


def is_array(value: object) -> bool:
    """Whether `value` is an array of a supported library."""
    return library_of(value) is not None


def kind_of(array: Array) -> str:
    return dtype_kind(dtype_of(array))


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


def describe(value: Any) -> str:
    """A short rendering of an offending value, for an error message."""
    if isinstance(value, np.ndarray) and not is_array(value):
        return f"a {value.dtype} {type(value).__name__} of shape {value.shape}"
    if is_array(value) and not isinstance(value, np.generic):
        traced = "traced " if is_traced(value) else ""
        return f"a {traced}{dtype_of(value)} array of shape {tuple(value.shape)}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return f"{reprlib.repr(value)} ({type(value).__name__})"
