"""Decides which library a call runs on, and makes `x` one of its arrays."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from xla_ops import _limits
from xla_ops._dims import is_symbolic
from xla_ops._kinds import describe, dtype_kind, is_jax, is_numpy
from xla_ops._libraries import Library, dtype_of, is_traced, library_of, obstacle, snapshot
from xla_ops._types import Array


def as_array(op: str, x: Any, /, **arguments: object) -> Array:
    """As `as_source`, for an op whose result is as large as `x`."""
    array = as_source(op, x, **arguments)
    if not is_jax(array) or is_traced(array):  # Views and lazy arrays may be of any size.
        _limits.check_result_size(op, "x", tuple(array.shape), dtype_of(array).itemsize)
    return array


def as_source(op: str, x: Any, /, **arguments: object) -> Array:
    """`x` as an array of the library that the call runs on."""
    own = library_of(x)
    if own is None and not isinstance(x, int | float | complex):
        hint = " Convert it with jnp.asarray or np.asarray." if isinstance(x, list | tuple) else ""
        raise TypeError(
            f"{op}: `x` must be a Python scalar or a plain array of JAX, NumPy, PyTorch, Dask or "
            f"CuPy, got {describe(x)}.{hint}"
        )
    library = library_for(op, "x", x, arguments)
    if own is Library.NUMPY:
        x = np.asarray(x)
    return x if library is own else _to_jax(op, x)


def library_for(op: str, name: str, leader: object, arguments: dict[str, object]) -> Library:
    """The library of the argument `name`. JAX takes over from Python, and from NumPy if present."""
    library = library_of(leader) or Library.JAX
    for argument, value in ((name, leader), *arguments.items()):
        if value is None or type(value) is int:
            continue
        for array in foreign_arrays(value):
            found = library_of(array) or Library.JAX
            if found is Library.JAX and library is Library.NUMPY:
                library = Library.JAX
            elif found is not library and argument == name:
                raise TypeError(
                    f"{op}: `{name}` is a sequence of {found.value} arrays. Stack them into one."
                )
            elif found is not library:
                raise TypeError(
                    f"{op}: `{argument}` is for {found.value}, but `{name}` makes this a "
                    f"{library.value} call. Convert one of them."
                )
            elif found is not Library.JAX and (reason := obstacle(array, leader)):
                raise TypeError(f"{op}: `{argument}` is {reason}")
    return library


def foreign_arrays(value: object) -> Iterator[Array]:
    """The arrays in `value` that are not NumPy's. Shardings and symbols count as JAX's."""
    if is_numpy(value):
        return
    if library_of(value) or isinstance(value, NamedSharding | PartitionSpec) or is_symbolic(value):
        yield value
    elif isinstance(value, list | tuple):
        # Lists of counts are long, and one entry of each type tells whether any needs a look.
        samples = dict(zip(map(type, value), value, strict=True)).values()
        if any(not isinstance(sample, int | float | np.generic) for sample in samples):
            for entry in value:
                yield from foreign_arrays(entry)


def _to_jax(op: str, x: Any) -> Array:
    """A Python scalar or NumPy array as a JAX array, unless JAX would wrap its integers."""
    dtype = np.dtype(np.int64) if type(x) is int else np.asarray(x).dtype
    if dtype_kind(dtype) == "other" or dtype.type in (np.longdouble, np.clongdouble):
        raise TypeError(f"{op}: `x` meets a JAX argument, but JAX cannot hold {describe(x)}")
    if not dtype.isnative:
        return _to_jax(op, x.astype(dtype.newbyteorder()))
    narrowed = jax.dtypes.canonicalize_dtype(dtype)
    if dtype.kind in "iu" and (narrowed != dtype or type(x) is int) and np.size(x):
        limits = np.iinfo(narrowed)
        for extreme in (int(np.min(x)), int(np.max(x))):
            if not limits.min <= extreme <= limits.max:
                hint = " Turn on `jax_enable_x64`." if narrowed != dtype else ""
                raise ValueError(
                    f"{op}: `x` holds {describe(extreme)}, which does not fit JAX's "
                    f"{narrowed}.{hint}"
                )
    return jnp.asarray(snapshot(x))
