"""Runs a kernel on the backend that its arrays belong to."""

import functools
import importlib
from collections.abc import Callable, Hashable
from types import ModuleType

from jax.sharding import NamedSharding

from xla_ops import _limits
from xla_ops._kinds import is_jax
from xla_ops._libraries import Library, is_traced, library_of, snapshot
from xla_ops._replay import observed
from xla_ops._types import Array, Kernel
from xla_ops._xla.kernels import compiled
from xla_ops._xla.meshes import on_mesh, spec_of

_BACKENDS = {
    Library.NUMPY: "numpy",
    Library.TORCH: "torch",
    Library.DASK: "dask",
    Library.CUPY: "standard",
    Library.STRICT: "standard",
}


def prefers_operands(x: Array) -> bool:
    """Whether known integers should be operands, so that new ones cost no new compilation.

    Inside a trace the program is compiled anyway, and a static value makes it faster. On an
    automatic mesh, only a static shift lets the compiler keep to exchanges between neighbours.
    """
    if not is_jax(x) or is_traced(x) or x.size > _limits.INT32_MAX:
        return False
    return bool(x.sharding.num_devices == 1 or x.is_fully_replicated or any(spec_of(x)))


def run(
    kernel: Kernel,
    plan: Hashable,
    *arrays: Array,
    beside: Array | None = None,
    sharding: NamedSharding | None = None,
) -> Array:
    """Run a kernel where `beside` lies: by default, the first of `arrays` that is not NumPy's."""
    if sharding is not None:
        arrays = tuple(on_mesh(sharding.mesh, snapshot(array)) for array in arrays)
    library = Library.NUMPY
    for array in (beside, *arrays):
        found = library_of(array)
        if found is Library.JAX:
            return observed(compiled(kernel, sharding), plan, *map(snapshot, arrays))
        if found and found is not library:
            library, beside = found, array
            break
    return _backend(library).run(kernel, plan, beside, *arrays)


def checked_later(validate: Callable[[Array], object], traced: Array) -> Array:
    """A traced array other than JAX's, which `validate` sees as NumPy's once it has values."""
    return _backend(library_of(traced)).checked(validate, traced)


@functools.cache
def _backend(library: Library) -> ModuleType:
    """The module that runs kernels for a library other than JAX."""
    return importlib.import_module(f"xla_ops._backends.{_BACKENDS[library]}")
