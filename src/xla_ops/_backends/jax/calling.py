"""Calls the native kernels from a lowering."""

from typing import Any

import jax
import numpy as np
from jax import Array

from xla_ops._backends.jax import library
from xla_ops._backends.jax.mesh.constraints import varying_alike
from xla_ops._backends.jax.targets import Target
from xla_ops._core.dtypes import bit_width, dtype_kind
from xla_ops._core.types import DType, Shape

# These must match the cases of `element_bytes` in _native/handlers.cc.
_WIDE_DTYPES = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)}
_WIDE_DTYPES |= {"bfloat16", "complex64", "complex128"}

library.register_early()


def serves(target: Target) -> bool:
    return target.is_one("cpu") and not target.is_exported and library.is_available()


def has_plain_bytes(dtype: DType) -> bool:
    """Whether the handlers can copy it. They take a dtype that they do not know for one byte."""
    return dtype.name in _WIDE_DTYPES or (dtype_kind(dtype) != "key" and bit_width(dtype) == 8)


def call(handler: str, shape: Shape, dtype: DType, *operands: Array, **attributes: Any) -> Array:
    function = jax.ffi.ffi_call(handler, jax.ShapeDtypeStruct(shape, dtype))
    result = function(*operands, **{name: np.int64(value) for name, value in attributes.items()})
    return varying_alike(result, *operands)[0]
