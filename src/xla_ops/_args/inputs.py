"""Tells what arguments are: scalars, sequences or arrays, and of which library."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from xla_ops._args import results
from xla_ops._args.wording import describe
from xla_ops._core.compat import REFS, Tracer
from xla_ops._core.dtypes import INT32_MAX, dtype_kind, integer_range
from xla_ops._core.forks import jax_would_hang
from xla_ops._core.libraries import (
    JAX,
    NUMPY,
    TORCH,
    Library,
    dtype_of,
    is_array,
    is_numpy,
    library_of,
    numpy_dtype,
    snapshot,
)
from xla_ops._core.shapes import is_symbolic, is_torch_symbol
from xla_ops._core.types import Array, Shape

SEQUENCES = (list, tuple, range)
_HOST = frozenset([type(None), bool, int, float, np.ndarray])
_CONTAINERS = (tuple, list)
_LONG_RANGE, _EXTRA_RUNS = 2**20, 2**27
_HINTS = [
    (
        (list, tuple),
        " Convert it with jnp.asarray or np.asarray, or join its arrays with `concat`.",
    ),
    ((jax.ShapeDtypeStruct,), " For the result's shape alone, call the op in `jax.eval_shape`."),
    (REFS, " Read a Ref with `[...]`."),
]


@dataclass(frozen=True)
class Entries:
    """Nested sequences, flattened into their shape and their leaves in order."""

    shape: Shape
    leaves: tuple[int | Array, ...]


def is_scalar(value: object) -> bool:
    """Whether `value` is written as one number, not as a sequence of any length."""
    return not isinstance(value, SEQUENCES) and getattr(value, "ndim", 0) == 0


def shape_of(value: int | Array | Entries) -> Shape:
    return () if isinstance(value, int) else tuple(value.shape)


def leaves_of(value: int | Array | Entries) -> tuple[int | Array, ...]:
    return value.leaves if isinstance(value, Entries) else (value,)


def joined(op: str, name: str, rows: Sequence[int | Array | Entries]) -> Entries:
    """Join `rows` along a new first axis. Raise if their shapes differ."""
    first, *others = list(map(shape_of, rows)) or [()]
    for shape in others:
        if shape != first:
            raise ValueError(
                f"{op}: the entries of `{name}` must have one shape, got {first} and {shape}"
            )
    return Entries((len(rows), *first), tuple(leaf for row in rows for leaf in leaves_of(row)))


class WrappedArrayError(TypeError):
    """An argument wraps an array. `@public` catches this, unwraps the arguments and retries."""


def unwrapped(value: Any) -> Any:
    """Return `value` with each wrapper of an array replaced by that array."""
    if isinstance(value, list | tuple) and not isinstance(value, PartitionSpec):
        return (list if isinstance(value, list) else tuple)(map(unwrapped, value))
    if not _wraps_array(value):
        return value
    return jnp.asarray(value) if hasattr(value, "__jax_array__") else np.asarray(value)


def _wraps_array(value: object) -> bool:
    """Whether `value` wraps an array, as a Flax parameter or a pandas Series does."""
    kind = type(value)
    is_column = hasattr(kind, "to_numpy") and hasattr(kind, "__array__")
    is_wrapper = hasattr(kind, "__jax_array__") and not is_symbolic(value)
    return library_of(value) is None and (is_wrapper or is_column)


def as_array(op: str, x: Any, /, **arguments: Any) -> Array:
    """Call `as_source`, and check the size too, for an op whose result is as large as `x`."""
    library = _library_of_plain_call(x, arguments)
    array: Array = x if library else as_source(op, x, **arguments)
    if library is not JAX:  # Views and lazy arrays may be of any size.
        results.check_size(op, "x", tuple(array.shape), dtype_of(array).itemsize)
    return array


def as_source(op: str, x: Any, /, **arguments: Any) -> Array:
    """Return `x` as an array of the call's library, which the other arguments help to decide."""
    array: Array = x
    if _library_of_plain_call(x, arguments):
        return array
    x_library = library_of(x)
    if x_library is None or (x_library is JAX and isinstance(x, REFS)):
        _check_scalar(op, x)
    library = library_for(op, "x", x, **arguments)
    if x_library is Library.NUMPY:
        array = np.asarray(x)
    return array if library is x_library else _to_jax(op, array)


def _check_scalar(op: str, x: object) -> None:
    if isinstance(x, int | float | complex):
        return
    for entry in x if isinstance(x, list | tuple) else [x]:
        if hasattr(entry, "__jax_array__") and _wraps_array(entry):
            raise WrappedArrayError
    hint = next((hint for kinds, hint in _HINTS if isinstance(x, kinds)), "")
    raise TypeError(
        f"{op}: `x` must be a Python scalar or a plain array of JAX, NumPy, PyTorch, Dask or "
        f"CuPy, got {describe(x)}.{hint}"
    )


def _library_of_plain_call(x: object, arguments: dict[str, Any]) -> Library | None:
    """Return the library of `x` if it is eager and no argument needs converting or checking.

    This is the fast path. None means that the caller must take the slow one.
    """
    library = library_of(x)
    if library is JAX:
        if isinstance(x, Tracer):
            return None
    elif type(x) is not np.ndarray and (library is not TORCH or _tensor_obstacle(x, x)):
        return None
    values = arguments.values()
    if _HOST.issuperset(map(type, values)):
        return library
    for value in values:
        if value is None or (kind := type(value)) in _HOST:
            continue
        if kind in _CONTAINERS:
            if not _HOST.issuperset(map(type, value)):
                return None
        elif (value_library := library_of(value)) is not NUMPY and (
            value_library is not library or (value_library is TORCH and _tensor_obstacle(value, x))
        ):
            return None
    return library


def library_for(op: str, name: str, leader: object, /, **arguments: object) -> Library:
    """Return the library that the call runs on, and reject arguments that do not suit it.

    That is the library of `leader`, the argument called `name`. A Python value makes it JAX, and so
    does a NumPy array if another argument is JAX's.
    """
    if plain := _library_of_plain_call(leader, arguments):
        return plain
    library = library_of(leader) or JAX
    if not is_array(leader) and jax_would_hang():
        raise TypeError(
            f"{op}: `{name}` is {describe(leader)}, which would become a JAX array, and JAX hangs "
            "in a process that was forked after it started. Pass a NumPy array or a tensor."
        )
    for argument, value in ((name, leader), *arguments.items()):
        if type(value) in _HOST:
            continue
        for array in foreign_arrays(value):
            if isinstance(array, range):
                _check_range_length(op, argument, array, leader)
                continue
            owner = library_of(array) or (Library.TORCH if is_torch_symbol(array) else JAX)
            if owner is JAX and isinstance(array, REFS):
                raise TypeError(f"{op}: `{argument}` is a Ref. Read it with `[...]`.")
            if owner is Library.JAX and library is Library.NUMPY:
                library = Library.JAX
            elif owner is not library and argument == name:
                raise TypeError(
                    f"{op}: `{name}` is a sequence of {owner.value} arrays. Stack them into one."
                )
            elif owner is not library:
                raise TypeError(
                    f"{op}: `{argument}` is for {owner.value}, but `{name}` makes this a "
                    f"{library.value} call. Convert one of them."
                )
            elif owner is not Library.JAX and (reason := _obstacle(array, leader)):
                raise TypeError(f"{op}: `{argument}` is {reason}")
    return library


def foreign_arrays(value: object) -> Iterator[object]:
    """Yield the arrays in `value` that are not NumPy's. Shardings and symbols count as JAX's.

    It also yields ranges that are too long to read without a check.
    """
    if is_numpy(value):
        return
    if is_array(value):
        yield value
        return
    if _wraps_array(value):
        raise WrappedArrayError
    if (
        isinstance(value, (NamedSharding, PartitionSpec, *REFS))
        or is_symbolic(value)
        or (isinstance(value, range) and value[_LONG_RANGE:])
    ):
        yield value
    elif isinstance(value, list | tuple):
        # Lists of counts are long, so test one entry of each type before visiting them all.
        samples = dict(zip(map(type, value), value, strict=True)).values()
        if any(not isinstance(sample, int | float | np.generic) for sample in samples):
            for entry in value:
                yield from foreign_arrays(entry)


def _check_range_length(op: str, name: str, numbers: range, leader: object) -> None:
    """Reject a range that is far too long. It costs nothing to write, but hours to read."""
    max_length = math.prod(filter(None, leader.shape)) + 1 if is_array(leader) else INT32_MAX
    # Runs may be empty or cut, so there can be more of them than `x` has elements.
    extra_runs = _EXTRA_RUNS if name in ("counts", "lengths", "offsets") else 0
    if not is_symbolic(max_length) and numbers[max_length + extra_runs :]:
        raise ValueError(
            f"{op}: `{name}` has far too many entries, got {describe(numbers)}. "
            "If they are meant, pass an array."
        )


def _obstacle(array: Any, leader: object) -> str | None:
    """Return why an array of a supported library cannot be used with `leader`, or None."""
    library = library_of(array)
    if library is TORCH:
        return _tensor_obstacle(array, leader)
    if library is Library.DASK:
        if hasattr(array, "expr"):
            return "a Dask array under `array.query-planning`, which is not supported. Turn it off."
        if type(array._meta) is not np.ndarray and not isinstance(array._meta, np.generic):
            return f"a Dask array of {type(array._meta).__name__} chunks, not of plain NumPy ones."
        if any(map(np.isnan, array.shape)):
            return "a Dask array of unknown shape. Call its `compute_chunk_sizes()`."
    return None


def _tensor_obstacle(tensor: Any, leader: object) -> str | None:
    if tensor.is_nested or tensor.layout != sys.modules["torch"].strided:
        return "a sparse or nested tensor. Convert it to a dense one."
    if numpy_dtype(tensor.dtype) is None:
        return f"a tensor of {tensor.dtype}, which is not supported."
    if tensor.is_meta and not getattr(leader, "is_meta", False):
        return "a meta tensor, which has no values to give a real result."
    return None


def _to_jax(op: str, x: Any) -> Array:
    """Convert a Python scalar or NumPy array to JAX. Raise if its integers would wrap around."""
    dtype = np.dtype(np.int64) if type(x) is int else np.asarray(x).dtype
    if dtype_kind(dtype) == "other" or dtype.type in (np.longdouble, np.clongdouble):
        raise TypeError(f"{op}: `x` meets a JAX argument, but JAX cannot hold {describe(x)}")
    if not dtype.isnative:
        return _to_jax(op, x.astype(dtype.newbyteorder()))
    narrowed = jax.dtypes.canonicalize_dtype(dtype)
    if dtype.kind in "iu" and (narrowed != dtype or type(x) is int) and np.size(x):
        low, high = integer_range(narrowed)
        for extreme in (int(np.min(x)), int(np.max(x))):
            if not low <= extreme <= high:
                hint = " Turn on `jax_enable_x64`." if narrowed != dtype else ""
                raise ValueError(
                    f"{op}: `x` holds {describe(extreme)}, which does not fit JAX's "
                    f"{narrowed}.{hint}"
                )
    return jnp.asarray(snapshot(x))
