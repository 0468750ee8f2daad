"""Tells which library an array belongs to, and asks it the questions that no standard covers.

A library other than JAX and NumPy is imported only once one of its arrays has turned up.
"""

import enum
import functools
import sys
from typing import Any

import array_api_compat
import jax
import jax.numpy as jnp
import numpy as np

from xla_ops._types import Array, DType


class Library(enum.Enum):
    JAX = "JAX"
    NUMPY = "NumPy"
    TORCH = "PyTorch"
    DASK = "Dask"
    CUPY = "CuPy"
    STRICT = "array-api-strict"


_BY_TYPE: dict[type, Library | None] = {}


def library_of(value: object) -> Library | None:
    """None for anything but an array of a supported library."""
    kind = type(value)
    if kind not in _BY_TYPE:
        _BY_TYPE[kind] = _identify(value)
    return _BY_TYPE[kind]


def _identify(value: object) -> Library | None:
    package = type(value).__module__.partition(".")[0]
    if isinstance(value, np.ndarray | np.generic):
        # Subclasses such as masked arrays carry a meaning that the kernels would drop. Memory maps
        # and the wrappers that JAX puts on its constants do not.
        plain = type(value) is np.ndarray or isinstance(value, np.generic | np.memmap)
        return Library.NUMPY if plain or package == "jax" else None
    tests = {
        Library.JAX: isinstance(value, jax.Array | jax.core.Tracer),
        Library.TORCH: array_api_compat.is_torch_array(value),
        Library.DASK: array_api_compat.is_dask_array(value),
        Library.CUPY: array_api_compat.is_cupy_array(value),
        Library.STRICT: package == "array_api_strict" and hasattr(value, "__array_namespace__"),
    }
    return next((library for library, matches in tests.items() if matches), None)


def is_traced(value: Any) -> bool:
    """Whether `value` is an array whose elements cannot be read now."""
    library = library_of(value)
    if library is Library.JAX:
        if isinstance(value, jax.core.Tracer):
            return True
        return not (value.is_fully_addressable or value.is_fully_replicated)  # Other processes'.
    if library is Library.TORCH:
        return _is_traced_tensor(value)
    return library is Library.DASK


def _is_traced_tensor(tensor: Array) -> bool:
    torch, fx = sys.modules["torch"], sys.modules.get("torch.fx.experimental.proxy_tensor")
    # A value read while a graph is recorded would be frozen into it.
    if tensor.is_meta or torch.jit.is_tracing() or (fx and fx.get_proxy_mode()):
        return True
    inner = torch.func.debug_unwrap(tensor, recurse=False)
    if inner is tensor:
        return False
    # `vmap` hides an axis, and the memory of a functionalized tensor is not its value.
    hidden = inner.ndim > tensor.ndim or torch._is_functional_tensor(tensor)
    return hidden or _is_traced_tensor(inner)


def dtype_of(array: Array) -> DType:
    """NumPy's name for an array's dtype, or JAX's for a PRNG key."""
    named = library_of(array) in (Library.TORCH, Library.STRICT)
    return _numpy_dtype(array.dtype) if named else array.dtype


@functools.lru_cache(maxsize=None, typed=True)
def _numpy_dtype(dtype: object) -> DType | None:
    name = str(dtype).rpartition(".")[2]
    # PyTorch has names for sub-byte integers and half-precision complex numbers, but few kernels.
    unusable = name.lstrip("u") in ("int1", "int2", "int4") or name == "complex32"
    return None if unusable or not hasattr(jnp, name) else np.dtype(getattr(jnp, name))


def to_host(array: Array) -> Array:
    """A known argument's elements as a NumPy array. The data `x` never takes this way."""
    library = library_of(array)
    if library is Library.TORCH:
        dtype = dtype_of(array)
        try:
            return (array if dtype.isbuiltin == 1 else array.float()).numpy(force=True)
        except RuntimeError:  # Under `torch.func.grad`, no tensor exposes its memory.
            return np.array(array.tolist(), dtype).reshape(array.shape)
    if library is Library.CUPY:
        return array.get()
    if library is Library.STRICT:
        host = array.__array_namespace__().__array_namespace_info__().default_device()
        return np.from_dlpack(array.to_device(host))
    return np.asarray(array)


def snapshot(array: Array) -> Array:
    """A copy of a NumPy array, for a library that may read it after the call has returned."""
    return np.array(array) if isinstance(array, np.ndarray) else array


def obstacle(array: Array, leader: object) -> str | None:
    """Why an array of a supported library still cannot be used in a call on `leader`, if so."""
    library = library_of(array)
    if library is Library.TORCH:
        if array.is_nested or str(array.layout) != "torch.strided":
            return "a sparse or nested tensor. Convert it to a dense one."
        if dtype_of(array) is None:
            return f"a tensor of {array.dtype}, which is not supported."
        if array.is_meta and not getattr(leader, "is_meta", False):
            return "a meta tensor, which has no values to give a real result."
    if library is Library.DASK:
        if type(array._meta) is not np.ndarray and not isinstance(array._meta, np.generic):
            return f"a Dask array of {type(array._meta).__name__} chunks, not of plain NumPy ones."
        if any(map(np.isnan, array.shape)):
            return "a Dask array of unknown shape. Call its `compute_chunk_sizes()`."
    return None
