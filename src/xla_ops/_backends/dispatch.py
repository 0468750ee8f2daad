"""Sends a call to the backend that its arrays belong to."""

import functools
import importlib
import math
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
from jax.sharding import NamedSharding

from xla_ops._backends.host.checks import cleared, validate
from xla_ops._backends.jax.compile import compiled
from xla_ops._backends.jax.library import register_handlers
from xla_ops._core.dtypes import INT32_MAX
from xla_ops._core.formula import Job
from xla_ops._core.libraries import (
    JAX,
    Library,
    is_jax,
    is_on_one_device,
    is_traced,
    library_of,
    snapshot,
)
from xla_ops._core.meshes import spec_of
from xla_ops._core.types import Array
from xla_ops._reference.reshaping import COPY

__all__ = [
    "COPYING",
    "Call",
    "cleared",
    "prefers_operands",
    "register_handlers",
    "tied_to",
    "validate",
]

_BACKENDS = {
    Library.NUMPY: "numpy",
    Library.TORCH: "torch",
    Library.DASK: "dask",
    Library.CUPY: "cupy",
    Library.STRICT: "standard",
}


class Call(Job):
    """A job that is ready to run. A call that a planner caches also keeps its compiled function."""

    def run(self, x: Any, *operands: Array | int | None) -> Any:
        """Run with the library of `x`, and on its device."""
        if (library := library_of(x)) is not JAX:
            # JAX alone takes a Python integer as an operand, and takes it faster than an array.
            if int in map(type, operands):
                operands = tuple(map(_as_array, operands))
            return _backend(library).run(self, x, x, *operands)
        for operand in operands:
            if isinstance(operand, np.ndarray):
                return self._compiled(x, *map(snapshot, operands))
        return self._compiled(x, *operands)

    def run_beside(self, beside: object, *arrays: Array | int | None) -> Any:
        """Run with the library and device of `beside`, or else of the first non-NumPy array."""
        for leader in (beside, *arrays):
            library = library_of(leader)
            if library is JAX:
                return self._compiled(*map(snapshot, arrays))
            if library in _BACKENDS and library is not Library.NUMPY:
                return self._run_on(library, leader, *arrays)
        return self._run_on(Library.NUMPY, None, *arrays)

    def sharded(self, sharding: NamedSharding | None) -> "Call":
        return self if sharding is None else replace(self, sharding=sharding)

    def _run_on(self, library: Library | None, beside: object, *arrays: object) -> Any:
        return _backend(library).run(self, beside, *map(_as_array, arrays))

    @functools.cached_property
    def _compiled(self) -> Callable[..., Any]:
        return compiled(self.formula, self.plan, self.sharding, self.check)


# An op that has nothing to do runs this call.
COPYING = Call(COPY)


def prefers_operands(x: Array) -> bool:
    """Whether known integers should be operands, so that new ones cost no new compilation.

    Inside a trace the program is compiled anyway, and a static value makes it faster. On an
    automatic mesh, only a static shift lets the compiler keep to exchanges between neighbours.
    """
    if not is_jax(x):
        return False
    if is_on_one_device(x):
        return math.prod(x.shape) <= INT32_MAX
    if is_traced(x) or x.size > INT32_MAX:
        return False
    return x.is_fully_replicated or any(spec_of(x))


def tied_to(unused: object, result: Any) -> Any:
    """Return `result`, such that a fill value that it did not need gets a zero gradient.

    PyTorch would otherwise give that value no gradient at all.
    """
    if library_of(unused) is not Library.TORCH:
        return result
    return _backend(Library.TORCH).tied_to(unused, result)


def _as_array(operand: Any) -> Any:
    return np.array(operand) if type(operand) is int else operand


@functools.cache
def _backend(library: Library) -> ModuleType:
    """Return the module that runs formulas for a library other than JAX."""
    return importlib.import_module(f"xla_ops._backends.{_BACKENDS[library]}")
