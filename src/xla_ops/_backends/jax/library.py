"""Loads the optional library of native CPU kernels, and registers and calls its handlers."""

import ctypes
import functools
import os
import sys
import warnings
from importlib import resources
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from xla_ops._backends.jax.primitives import Target, varying_alike
from xla_ops._core import compat
from xla_ops._core.dtypes import bit_width, dtype_kind
from xla_ops._core.types import DType, Shape

# Those of _native/xla.cc, without their prefix. "slide" is the C interface's shift, and "pile" is
# its edge shift's transpose: stored programs call them by these names.
HANDLERS = (
    *("expand_v1", "sum_runs_v1", "max_runs_v1", "min_runs_v1", "pack_v1", "unpack_v1"),
    *("ids_v1", "positions_v1", "total_v1", "bounds_v1", "turn_v1", "slide_v1", "pile_v1"),
)
SYMBOLS = tuple(f"xla_ops_{handler}" for handler in HANDLERS)
# These must match the cases of `described` in _native/xla.cc.
_WIDE_DTYPES = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)}
_WIDE_DTYPES |= {"bfloat16", "complex64", "complex128"}

PATH = str(resources.files("xla_ops._native") / "libkernels.so")
# The newest jaxlib series that the tests have seen accept handlers built for the oldest.
NEWEST_TESTED = (0, 12)

_SWITCH = os.environ.get("XLA_OPS_NATIVE", "")
_REINSTALL = (
    "with `XLA_OPS_REQUIRE_NATIVE=1 pip install --no-cache-dir --force-reinstall --no-deps "
    "<its source>`, which shows the compiler's errors"
)


class Obstacle(NamedTuple):
    """Why the kernels are not in use. A fault is one that the user neither chose nor installed."""

    reason: str
    remedy: str
    is_fault: bool


@functools.cache
def _opened() -> ctypes.CDLL | Obstacle:
    if _SWITCH.strip().lower() in ("0", "false", "no", "off"):
        return Obstacle(f"XLA_OPS_NATIVE is {_SWITCH}.", "Unset XLA_OPS_NATIVE.", is_fault=False)
    if not os.path.exists(PATH):
        return Obstacle(
            "The native library was not built: the install found no C++ compiler that worked.",
            f"Install GCC or Clang, then reinstall xla_ops {_REINSTALL}.",
            is_fault=False,
        )
    try:
        library = ctypes.CDLL(PATH)
        if library.xla_ops_prefers_avx2():
            library = ctypes.CDLL(PATH.removesuffix(".so") + "_avx2.so")
        for name in SYMBOLS:
            getattr(library, name)
        library.xla_ops_jaxlib_version.restype = ctypes.c_char_p
    except (OSError, AttributeError) as error:
        return Obstacle(
            f"The native library did not load: {error}.",
            f"Rebuild xla_ops on this machine {_REINSTALL}.",
            is_fault=True,
        )
    return library


def path_in_use() -> str | None:
    library = _opened()
    return None if isinstance(library, Obstacle) else library._name


def _built_for(library: ctypes.CDLL) -> str:
    return str(library.xla_ops_jaxlib_version().decode())


def _register(library: ctypes.CDLL) -> None:
    # XLA refuses a second handler of one name, and that can break its whole CPU backend. A name
    # has one meaning, so all copies of the package in a process use the first handler to claim it.
    claimed = vars(sys.modules.setdefault("_xla_ops_handlers", ModuleType("_xla_ops_handlers")))
    for name in SYMBOLS:
        handler = claimed.setdefault(name, getattr(library, name))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), "cpu")


def _register_early() -> None:
    """Let a deserialised executable, which is never lowered, find the handlers.

    JAX holds a registration back until its CPU backend starts, and a refusal then would break that
    backend. So this is only for the jaxlibs that are known to accept them.
    """
    library, running = _opened(), compat.release(compat.JAXLIB_VERSION)
    if isinstance(library, Obstacle):
        return
    if compat.release(_built_for(library)) <= running and running[:2] <= NEWEST_TESTED:
        _register(library)


@functools.cache
def obstacle() -> Obstacle | None:
    """None once XLA has accepted the handlers. This starts the CPU backend."""
    library = _opened()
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
    found = obstacle()
    if found and found.is_fault:
        message = f"xla_ops runs without its fast CPU kernels. {found.reason} {found.remedy}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return found is None


def serves(target: Target) -> bool:
    return target.is_one("cpu") and not target.is_exported and is_available()


def has_plain_bytes(dtype: DType) -> bool:
    """Whether the handlers can copy it. They take a dtype that they do not know for one byte."""
    return dtype.name in _WIDE_DTYPES or (dtype_kind(dtype) != "key" and bit_width(dtype) == 8)


def call(
    handler: str, results: list[tuple[Shape, DType]], *operands: Array, **integers: Any
) -> list[Array]:
    """Call a handler from a lowering, given each result's shape and dtype."""
    types = [jax.ShapeDtypeStruct(*result) for result in results]
    attributes = {name: np.int64(value) for name, value in integers.items()}
    found = jax.ffi.ffi_call(f"xla_ops_{handler}", types)(*operands, **attributes)
    return varying_alike(*found, *operands)[: len(types)]


_register_early()
