"""Loads the optional library of native CPU kernels, or says why it cannot."""

import ctypes
import functools
import os
import warnings
from importlib import resources
from typing import NamedTuple

from xla_ops._core.kernels import KERNELS

PATH = str(resources.files("xla_ops._native") / "libkernels.so")

_SWITCH = os.environ.get("XLA_OPS_NATIVE", "")
_REINSTALL = (
    "with `XLA_OPS_REQUIRE_NATIVE=1 pip install --no-cache-dir --force-reinstall --no-deps "
    "<its source>`, which shows the compiler's errors"
)


class Obstacle(NamedTuple):
    """Why the kernels are not in use.

    It is a fault unless it follows from the user's settings or from how they installed the package.
    """

    reason: str
    remedy: str
    is_fault: bool

    @functools.cache  # noqa: B019  A process has at most two obstacles.
    def warn_of_fault(self) -> None:
        """Warn only once, though JAX and the other libraries each ask."""
        if self.is_fault:
            message = f"xla_ops runs without its fast CPU kernels. {self.reason} {self.remedy}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def handlers() -> set[str]:
    """Return the names of the handlers in xla.cc that JAX may call."""
    return {f"xla_ops_{kernel.handler}" for kernel in KERNELS if kernel.handler}


def symbols() -> set[str]:
    """Return every name that the library must export. A library that lacks one is out of date."""
    functions = {"call_packed", "ask_for_huge_pages", *(kernel.function for kernel in KERNELS)}
    return handlers() | {f"xla_ops_{name}" for name in functions}


@functools.cache
def opened() -> ctypes.CDLL | Obstacle:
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
        for name in symbols():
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
    library = opened()
    return None if isinstance(library, Obstacle) else library._name
