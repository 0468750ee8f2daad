"""Registers the native library's handlers with XLA, and calls them."""

import ctypes
import functools
import sys
from types import ModuleType

import jax
import numpy as np
from jax import Array

from xla_ops._backends.jax.primitives import Target, varying_alike
from xla_ops._core import compat
from xla_ops._core.dtypes import bit_width, dtype_kind
from xla_ops._core.types import DType, Shape
from xla_ops._native.loading import HANDLERS, Obstacle, opened

# These must match the cases of `described` in _native/xla.cc.
_WIDE_DTYPES = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)}
_WIDE_DTYPES |= {"bfloat16", "complex64", "complex128"}

# The newest jaxlib series that the tests have seen accept handlers built for the oldest.
NEWEST_TESTED = (0, 12)


def _built_for(library: ctypes.CDLL) -> str:
    return str(library.xla_ops_jaxlib_version().decode())


def _register(library: ctypes.CDLL) -> None:
    # XLA refuses a second handler of one name, and that can break its whole CPU backend. A name
    # has one meaning, so all copies of the package in a process use the first handler to claim it.
    claimed = vars(sys.modules.setdefault("_xla_ops_handlers", ModuleType("_xla_ops_handlers")))
    for name in (f"xla_ops_{handler}" for handler in HANDLERS):
        handler = claimed.setdefault(name, getattr(library, name))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), "cpu")


def _register_early() -> None:
    """Let a deserialised executable, which is never lowered, find the handlers.

    JAX holds a registration back until its CPU backend starts, and a refusal then would break that
    backend. So this is only for the jaxlibs that are known to accept them.
    """
    library, running = opened(), compat.release(compat.JAXLIB_VERSION)
    if isinstance(library, Obstacle):
        return
    if compat.release(_built_for(library)) <= running and running[:2] <= NEWEST_TESTED:
        _register(library)


@functools.cache
def obstacle() -> Obstacle | None:
    """None once XLA has accepted the handlers. This starts the CPU backend."""
    library = opened()
    if isinstance(library, Obstacle):
        return library
    try:
        jax.devices("cpu")
    except RuntimeError:
        return Obstacle("JAX has no CPU backend.", "Add cpu to JAX_PLATFORMS.", is_fault=False)
    try:
        _register(library)
    except RuntimeError as error:
        return Obstacle(
            f"jaxlib {compat.JAXLIB_VERSION} refused the native library, which was built for "
            f"jaxlib {_built_for(library)}: {error}",
            "Upgrade both xla_ops and JAX, or rebuild xla_ops against this jaxlib with "
            "`pip install scikit-build-core` and `pip install --no-build-isolation <its source>`.",
            is_fault=True,
        )
    return None


@functools.cache
def is_available() -> bool:
    """Whether a lowering may call the handlers. The first call warns of a fault."""
    if found := obstacle():
        found.warn_of_fault()
    return found is None


def serves(target: Target) -> bool:
    return target.is_one("cpu") and not target.is_exported and is_available()


def can_raise(target: Target) -> bool:
    """Whether a handler may fail. A device that fails would leave the others waiting for it."""
    return not target.is_in_shard_map and serves(target)


def has_plain_bytes(dtype: DType) -> bool:
    """Whether the handlers can copy it. They take a dtype that they do not know for one byte."""
    return dtype.name in _WIDE_DTYPES or (dtype_kind(dtype) != "key" and bit_width(dtype) == 8)


def call(
    handler: str, results: list[tuple[Shape, DType]], *operands: Array, integers: Shape = ()
) -> list[Array]:
    """Call a handler from a lowering, given each result's shape and dtype."""
    types = [jax.ShapeDtypeStruct(*result) for result in results]
    function = jax.ffi.ffi_call(f"xla_ops_{handler}", types)
    found = function(*operands, integers=np.array(integers, np.int64))
    return varying_alike(*found, *operands)[: len(types)]


_register_early()
