"""The one parser of integer arguments, and the arithmetic that narrows known ones.

A known scalar becomes a Python integer. Several known integers become a NumPy array, of objects if
they exceed 64 bits. Any other array is "unread": it is traced or left on its device, so its values
are not checked.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from xla_ops._args.inputs import SEQUENCES, Entries, is_scalar, joined, shape_of
from xla_ops._args.wording import describe
from xla_ops._core.dtypes import INT32_MAX, index_dtype, integer_range, widest_integer
from xla_ops._core.libraries import (
    host_integers,
    is_array,
    is_jax,
    is_numpy,
    is_traced,
    kind_of,
    symbol_as_array,
    to_host,
)
from xla_ops._core.shapes import exceeds, fixed, is_symbolic, is_torch_symbol
from xla_ops._core.types import Array, DType, HostArray, Shape

if TYPE_CHECKING:
    from typing_extensions import TypeIs

PER_EXAMPLE = ". Pass `batch_dims=` to give each example its own."
Known: TypeAlias = int | HostArray
_INTEGER_TYPES = frozenset([int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])])


def read(op: str, name: str, value: Any, *, from_device: bool = True) -> int | Array | Entries:
    """Parse an integer, an array or nested sequences. Sequences with unread parts give `Entries`.

    Without `from_device`, only values that are already on the host are read.
    """
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    if from_device and (array := host_integers(value)) is not None:
        return array
    if isinstance(value, SEQUENCES):
        if _INTEGER_TYPES.issuperset(map(type, value)):
            return _from_python(list(map(int, value)))
        # `torch.compile` turns integers that vary into symbols. Take their values, since the op may
        # need their sum.
        rows = [read(op, name, fixed(entry), from_device=from_device) for entry in value]
        entries = joined(op, name, rows)
        known = [np.asarray(row).tolist() for row in rows if is_known(row)]
        return _from_python(known) if len(known) == len(rows) else entries
    if not is_array(value):
        if is_symbolic(value):
            return read(op, name, symbol_as_array(value), from_device=False)
        raise wrong_kind(op, name, value)
    if kind_of(value) != "integer":
        # NumPy holds integers beyond 64 bits as objects.
        if is_numpy(value) and value.dtype == object:
            return read(op, name, value.tolist())
        raise wrong_kind(op, name, value)
    if not is_numpy(value) and (not from_device or is_traced(value)):
        return value
    array = to_host(value)
    if not array.ndim:
        return int(array)
    # Sub-byte integers lack NumPy's reductions.
    return array if array.dtype.itemsize >= 4 else array.astype(np.int32)


def each(op: str, name: str, value: Any, hint: str = "") -> tuple[int | Array, ...]:
    """Parse one integer or several into a tuple of Python integers and traced 0-d arrays."""
    if type(value) is int:
        return (value,)
    if isinstance(value, SEQUENCES) and _INTEGER_TYPES.issuperset(map(type, value)):
        return tuple(map(int, value))
    if isinstance(value, SEQUENCES) and is_symbolic(*value):
        value = [symbol_as_array(entry) if is_symbolic(entry) else entry for entry in value]
    is_nested = isinstance(value, SEQUENCES) and not all(map(is_scalar, value))
    integers = 0 if is_nested else read(op, name, value)
    if is_nested or len(shape_of(integers)) > 1:
        raise ValueError(
            f"{op}: `{name}` must be one integer or a 1-d sequence of them, got {describe(value)}"
            + hint
        )
    if isinstance(integers, Entries):
        return integers.leaves
    if isinstance(integers, int) or not integers.ndim:
        return (integers,)
    if is_numpy(integers):
        return tuple(integers.tolist())
    if is_symbolic(*integers.shape) and is_jax(integers):
        raise ValueError(f"{op}: `{name}` must have a fixed length, got {describe(value)}")
    return tuple(integers[index] for index in range(integers.shape[0]))


def check_one_each(op: str, name: str, integers: int | Array, batch: Shape) -> None:
    """Require one integer for each example."""
    if shape_of(integers) != batch:
        raise _mismatch(op, name, "a single integer", shape_of(integers), batch)


def vector_each(op: str, name: str, integers: int | Array, batch: Shape) -> int | Array:
    """Require one integer or several for each example, and return shape `(*batch, n)`.

    A Python integer is returned unchanged.
    """
    shape = shape_of(integers)
    if shape[: len(batch)] != batch or len(shape) > len(batch) + 1:
        raise _mismatch(op, name, "one integer or a 1-d sequence of them", shape, batch)
    return integers if isinstance(integers, int) or shape != batch else integers[..., None]


def _mismatch(op: str, name: str, expected: str, shape: Shape, batch: Shape) -> ValueError:
    if batch:
        return ValueError(
            f"{op}: `{name}` must have the batch shape {batch}, with {expected} for each example, "
            f"got shape {shape}"
        )
    return ValueError(f"{op}: `{name}` must be {expected}, got shape {shape}{PER_EXAMPLE}")


def read_ids(op: str, ids_arg: object) -> int | Array:
    """Parse segment ids, which are only compared for equality. An array stays on its device."""
    ids = read(op, "segment_ids", ids_arg, from_device=not is_array(ids_arg))
    if isinstance(ids, Entries):
        raise TypeError(
            f"{op}: `segment_ids` must be one array or hold no traced entry, got "
            f"{describe(ids_arg)}. Stack its entries into one array."
        )
    if not is_numpy(ids):
        return ids
    if ids.dtype != np.int32 and ids.size and max(-int(ids.min()), int(ids.max())) > INT32_MAX:
        # These ids would wrap around in int32, so replace them by their ranks.
        ranks: HostArray = np.unique(ids, return_inverse=True)[1].astype(index_dtype(ids.size))
        return ranks.reshape(ids.shape)
    return ids.astype(np.int32, copy=False)


def wrong_kind(op: str, name: str, value: object) -> TypeError:
    return TypeError(f"{op}: `{name}` takes integers, got {describe(value)}")


def is_known(integers: object) -> "TypeIs[Known]":
    return isinstance(integers, (int, np.ndarray))


def first_outside(integers: int | Array, low: int, high: int) -> int | None:
    """Return the minimum, or else the maximum, if it is known and lies outside `low..high`."""
    if isinstance(integers, int):
        return integers if integers < low or exceeds(integers, high) else None
    if not is_numpy(integers) or not integers.size:
        return None
    extremes = (first_outside(int(n), low, high) for n in (integers.min(), integers.max()))
    return next((extreme for extreme in extremes if extreme is not None), None)


def clipped(integers: int | Array, low: int, high: int) -> int | Array:
    """Narrow known integers for a formula that clips them to `low..high`, which includes 0."""
    if type(integers) is type(low) is type(high) is int:
        return min(max(integers, low), high)
    if not is_known(integers) or _every_backend_takes(integers):
        return integers
    if is_symbolic(low, high):
        return saturated(integers, on_jax=not is_torch_symbol(high))
    return _clipped(integers, low, high, index_dtype(-low - 1, high))


def saturated(integers: Known, *, on_jax: bool) -> HostArray:
    """Clip the integers to the backend's widest signed type."""
    dtype = widest_integer(on_jax=on_jax)
    if not isinstance(integers, int) and integers.dtype == dtype:
        return integers
    return _clipped(integers, *integer_range(dtype), dtype)


def modulo(integers: int | Array, length: int) -> int | Array:
    """Narrow known integers for a formula that takes them modulo `length`."""
    if type(integers) is type(length) is int:
        return integers % length
    if not is_known(integers) or _every_backend_takes(integers):
        return integers
    if is_symbolic(length):  # Only a roll has such a modulus.
        narrowed = saturated(integers, on_jax=not is_torch_symbol(length))
        if (narrowed != integers).any():
            raise ValueError(
                f"roll: on an axis of symbolic length, `shift` must fit {narrowed.dtype}"
            )
        return narrowed
    if is_numpy(integers) and integers.dtype.itemsize < 8:
        integers = integers.astype(np.int64)
    remainders: HostArray = np.asarray(integers % length, index_dtype(length))
    return remainders


def _every_backend_takes(integers: Known) -> bool:
    return not isinstance(integers, int) and integers.dtype == np.int32


def _clipped(integers: Known, low: int, high: int, dtype: DType) -> HostArray:
    if isinstance(integers, int):
        return np.array(min(max(integers, low), high), dtype)
    if integers.dtype == np.int64 and -(2**63) <= low <= high < 2**63:  # This is much faster.
        return np.asarray(np.minimum(np.maximum(integers, low), high), dtype)
    return np.asarray(integers.clip(low, high), dtype)


def _from_python(integers: list[Any]) -> HostArray:
    try:
        return np.array(integers, np.int64)
    except OverflowError:
        return np.array(integers, object)
