"""Loads the optional library of native CPU kernels, and registers its handlers with XLA."""

import ctypes
import functools
import os
import sys
import warnings
from importlib import resources
from types import ModuleType
from typing import NamedTuple

import jax

from xla_ops._core import compat

EXPAND = "xla_ops_expand_v1"
SUM_RUNS = "xla_ops_sum_runs_v1"
IDS = "xla_ops_ids_v1"
POSITIONS = "xla_ops_positions_v1"
TOTAL = "xla_ops_total_v1"
BOUNDS = "xla_ops_bounds_v1"
MAX_RUNS = "xla_ops_max_runs_v1"
MIN_RUNS = "xla_ops_min_runs_v1"
PACK = "xla_ops_pack_v1"
UNPACK = "xla_ops_unpack_v1"
TURN = "xla_ops_turn_v1"
SLIDE = "xla_ops_slide_v1"
PILE = "xla_ops_pile_v1"
_RAGGED = (EXPAND, SUM_RUNS, IDS, POSITIONS, TOTAL, BOUNDS, MAX_RUNS, MIN_RUNS, PACK, UNPACK)
HANDLERS = (*_RAGGED, TURN, SLIDE, PILE)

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
        for name in HANDLERS:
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
    for name in HANDLERS:
        handler = claimed.setdefault(name, getattr(library, name))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), "cpu")


def register_early() -> None:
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
