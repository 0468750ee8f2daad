"""Loads the optional library of native CPU kernels, or says why it cannot."""

import ctypes
import functools
import os
import warnings
from importlib import resources
from typing import NamedTuple

# The handlers of xla.cc, without their prefix.
HANDLERS = (
    *("expand_v2", "sum_runs_v2", "max_runs_v2", "min_runs_v2", "pack_v2", "unpack_v2"),
    *("ids_v2", "positions_v2", "total_v2", "bounds_v2", "counts_between_v1", "check_v1"),
    *("cumsum_v2", "gather_sum_v2", "scatter_sum_v2", "gather_dot_v2", "group_v2"),
    *("id_positions_v2", "turn_v2", "shift_v2", "edge_shift_transpose_v2"),
)
# The functions of interface.h, likewise.
FUNCTIONS = (
    *("expand", "sum_runs", "max_runs", "min_runs", "pack", "unpack", "ids", "positions"),
    *("total", "bounds", "counts_between", "turn", "flip", "shift", "edge_shift_transpose"),
    *("cumsum", "gather_sum", "scatter_sum", "gather_dot", "group", "id_positions"),
    *("check_runs", "check_indices"),
)
SYMBOLS = tuple(f"xla_ops_{name}" for name in (*HANDLERS, *FUNCTIONS))
PATH = str(resources.files("xla_ops._native") / "libkernels.so")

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

    def warn_of_fault(self) -> None:
        if self.is_fault:
            message = f"xla_ops runs without its fast CPU kernels. {self.reason} {self.remedy}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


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
    library = opened()
    return None if isinstance(library, Obstacle) else library._name
