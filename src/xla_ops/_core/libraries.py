"""Tells which library an array belongs to, and asks it the questions that no standard covers.

A library other than JAX and NumPy is imported only once one of its arrays has turned up.
"""

import ctypes
import enum
import functools
import sys
from typing import TYPE_CHECKING, Any, TypeVar

import array_api_compat
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding

from xla_ops._core.compat import Tracer, release
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.shapes import is_torch_symbol
from xla_ops._core.types import Array, DType, HostArray

if TYPE_CHECKING:
    from typing_extensions import TypeIs

_T = TypeVar("_T")
# The bytes from some address on. A view says how many it uses, which spares a type for each size.
_Memory = ctypes.c_char * (sys.maxsize // 2)
_COMMON_INTEGERS = frozenset(map(np.dtype, (np.int32, np.int64)))
_VIEWED = _COMMON_INTEGERS | {np.dtype(bool), np.dtype(np.uint8)}


class Library(enum.Enum):
    __hash__ = object.__hash__  # `Enum.__hash__` is written in Python, and so is slow.

    JAX = "JAX"
    NUMPY = "NumPy"
    TORCH = "PyTorch"
    DASK = "Dask"
    CUPY = "CuPy"
    STRICT = "array-api-strict"


# These aliases save time: looking up an enum's member takes as long as a call.
JAX, NUMPY, TORCH = Library.JAX, Library.NUMPY, Library.TORCH
_BY_TYPE: dict[type, Library | None] = {}


def library_of(value: object) -> Library | None:
    """Return the library of an array, or None if `value` is no array of a supported library."""
    try:
        return _BY_TYPE[type(value)]
    except KeyError:
        return _BY_TYPE.setdefault(type(value), _identify(value))


def _identify(value: object) -> Library | None:
    package = type(value).__module__.partition(".")[0]
    if isinstance(value, np.ndarray | np.generic):
        # Subclasses such as masked arrays carry a meaning that the formulas would drop. Memory maps
        # and the wrappers that JAX puts on its constants do not.
        plain = type(value) is np.ndarray or isinstance(value, np.generic | np.memmap)
        return Library.NUMPY if plain or package == "jax" else None
    tests = {
        Library.JAX: isinstance(value, jax.Array | Tracer),
        Library.TORCH: array_api_compat.is_torch_array(value),
        Library.DASK: array_api_compat.is_dask_array(value),
        Library.CUPY: array_api_compat.is_cupy_array(value),
        Library.STRICT: package == "array_api_strict" and hasattr(value, "__array_namespace__"),
    }
    return next((library for library, matches in tests.items() if matches), None)


def is_array(value: object) -> "TypeIs[Array]":
    """Whether `value` is an array of a supported library."""
    return library_of(value) is not None


def is_numpy(value: object) -> "TypeIs[HostArray]":
    """Whether `value` is a NumPy scalar or a plain array."""
    return library_of(value) is NUMPY


def is_jax(value: object) -> "TypeIs[jax.Array]":
    """Whether `value` is a JAX array, traced or not."""
    return library_of(value) is JAX


def is_on_one_device(value: Any) -> bool:
    """Whether `value` is an eager JAX array that is on no mesh. This is quick to ask."""
    if library_of(value) is not JAX or isinstance(value, Tracer):
        return False
    sharding = value.sharding
    return type(sharding) is not NamedSharding and bool(sharding.num_devices == 1)


def is_on_gpu(value: Any) -> bool:
    """Whether `value` is a readable array on a GPU, which a call may move to wherever `x` lies."""
    library = library_of(value)
    if library is TORCH:
        return bool(value.is_cuda) and not is_traced(value)
    if library is JAX:
        # A committed array is left out, since `jit` would refuse it beside an `x` elsewhere.
        return jax.default_backend() == "gpu" and is_on_one_device(value) and not value.committed
    return library is Library.CUPY


def is_traced(value: Any) -> bool:
    """Whether `value` is an array whose elements cannot be read now."""
    library = library_of(value)
    if library is JAX:
        if isinstance(value, Tracer):
            return True
        # Other processes may hold some of the shards.
        return not (value.is_fully_addressable or value.is_fully_replicated)
    if library is TORCH:
        return _is_traced_tensor(value)
    return library is Library.DASK


def is_torch_recording() -> bool:
    """Whether PyTorch is recording a graph, into which any value that is read would be frozen."""
    fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(sys.modules["torch"].jit.is_tracing() or (fx and fx.get_proxy_mode()))


def _is_traced_tensor(tensor: Any) -> bool:
    if is_torch_recording():
        return True
    torch = sys.modules["torch"]
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    # `is_compiling` may be true because of another thread, so it counts only for tensor subclasses.
    # PyTorch 2.11 leaves it false in one pass of its compiler, whose tensors have their own class.
    if not is_plain and (
        torch.compiler.is_compiling() or type(tensor).__name__ == "FunctionalTensor"
    ):
        return True
    if not is_wrapped_tensor(tensor):
        # A fake tensor names a real device, but its storage does not.
        return bool(tensor.is_meta if is_plain else tensor.untyped_storage().device.type == "meta")
    try:  # `grad` and `jvp` let a tensor be read, while `vmap` and `functionalize` do not.
        tensor[(slice(1),) * tensor.ndim].tolist()
    except RuntimeError:
        return True
    return False


def is_wrapped_tensor(tensor: Any) -> bool:
    """Whether `torch.func` has wrapped a tensor, which hides its memory."""
    try:
        if type(tensor) is sys.modules["torch"].Tensor and tensor.data_ptr():
            return False
        storage = tensor.untyped_storage()
        if storage.device.type != "meta":
            storage.data_ptr()
    except RuntimeError:
        return True
    return False


def require_torch_graphs() -> None:
    """Raise if PyTorch is too old to run our ops in a graph or under `torch.func`."""
    version = sys.modules["torch"].__version__
    if release(version) < (2, 8):
        raise RuntimeError(
            f"xla_ops needs PyTorch 2.8 or newer in a graph or under `torch.func`, got {version}"
        )


def symbol_as_array(symbol: Any) -> Array:
    """Convert a symbolic number to a traced 0-d array of the same library."""
    if not is_torch_symbol(symbol):
        return jnp.asarray(symbol)
    torch = sys.modules["torch"]
    dtype = torch.int64 if isinstance(symbol, torch.SymInt) else torch.float64
    tensor: Array = torch.scalar_tensor(symbol, dtype=dtype)
    return tensor


def dtype_of(array: Array) -> DType:
    """Return an array's dtype as a NumPy dtype, or as JAX's dtype for a PRNG key."""
    dtype = array.dtype
    return dtype if isinstance(dtype, np.dtype) else numpy_dtype(dtype)


def kind_of(array: Array) -> str:
    return dtype_kind(dtype_of(array))


@functools.lru_cache(maxsize=None, typed=True)
def numpy_dtype(dtype: object) -> DType | None:
    """Convert another library's dtype. Return None if it is not supported."""
    if type(dtype).__module__.partition(".")[0] == "jax":
        return dtype
    name = str(dtype).rpartition(".")[2]
    # PyTorch has names for sub-byte integers and half-precision complex numbers, but few kernels.
    unusable = name.lstrip("u") in ("int1", "int2", "int4") or name == "complex32"
    return None if unusable or not hasattr(jnp, name) else np.dtype(getattr(jnp, name))


def to_host(array: Any) -> HostArray:
    """Convert a known argument to a NumPy array. This is never used for the data `x`."""
    library = library_of(array)
    if library is JAX or library is NUMPY:
        return np.asarray(array)
    if library is TORCH:
        if (view := _dense_view(array)) is not None:
            return view
        dtype = dtype_of(array)
        try:
            plain = (array if dtype.isbuiltin == 1 else array.float()).detach().cpu()
            # `numpy()` would keep the caller's tensor from ever being resized.
            return np.from_dlpack(plain.resolve_conj().resolve_neg())
        except (RuntimeError, BufferError):  # Under `torch.func.grad`, no memory is exposed.
            return np.array(array.tolist(), dtype).reshape(array.shape)
    if library is Library.CUPY:
        return np.asarray(array.get())
    if library is Library.STRICT:
        host = array.__array_namespace__().__array_namespace_info__().default_device()
        return np.from_dlpack(array.to_device(host))
    return np.asarray(array)


def host_integers(value: object) -> HostArray | None:
    """Return a NumPy array or an eager CPU tensor as an array of int32 or int64 with axes.

    This is how counts and indices mostly come. Return None for any other `value`.
    """
    if type(value) is not np.ndarray:
        if library_of(value) is not TORCH or is_torch_recording():
            return None
        if (value := _dense_view(value)) is None:
            return None
    return value if value.dtype in _COMMON_INTEGERS and value.ndim else None


def _dense_view(tensor: Any) -> HostArray | None:
    """View dense integers or bools on the CPU, in a quarter of the time that DLPack takes."""
    if type(tensor) is not sys.modules["torch"].Tensor or not tensor.is_cpu:
        return None
    try:
        address, dtype = tensor.data_ptr(), numpy_dtype(tensor.dtype)
    except RuntimeError:  # `torch.func` has wrapped it.
        return None
    if not (address and dtype in _VIEWED and tensor.is_contiguous()) or tensor.is_neg():
        return None
    memory: Any = _Memory.from_address(address)
    memory.owner = tensor
    return np.ndarray(tensor.shape, dtype, memory)


def snapshot(array: _T) -> _T | HostArray:
    """Copy a NumPy array, because a library may read it after the call has returned."""
    return np.array(array) if isinstance(array, np.ndarray) else array
