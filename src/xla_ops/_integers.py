"""Reads integer arguments of any rank, and brings them into a range without wrapping.

What has been read is a NumPy array, of objects if 64 bits are too few. Any other array is unread.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from xla_ops import _arguments as arguments
from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._dims import is_symbolic
from xla_ops._dispatch import run
from xla_ops._kinds import is_array, is_jax, is_numpy
from xla_ops._libraries import dtype_of, is_traced, to_host
from xla_ops._limits import index_dtype
from xla_ops._types import Array


def read(
    op: str,
    name: str,
    value: Any,
    *,
    from_device: bool = True,
    narrow: Callable[[Array], Array] | None = None,
) -> Array:
    """An integer, an array or nested sequences of them, as one array.

    Without `from_device`, only what is on the host already is read. A sequence with an unread entry
    needs one dtype for all: `narrow` brings each into it, by default saturating.
    """
    if is_array(value):
        if is_numpy(value) and value.dtype == object:
            return read(op, name, value.tolist())
        array = arguments.integer_array(op, name, value)
        if is_traced(array) or not (from_device or is_numpy(array)):
            return array
        array = to_host(array)
        # Sub-byte integers lack NumPy's reductions.
        return array if array.dtype.itemsize >= 4 else array.astype(np.int32)
    if not isinstance(value, arguments.SEQUENCES):
        integer = arguments.maybe_traced_integer(op, name, value)
        return _from_python(integer) if isinstance(integer, int) else integer
    if set(map(type, value)) <= arguments.PLAIN_INTEGERS:
        return _from_python(list(map(int, value)))
    rows = [read(op, name, entry, from_device=from_device, narrow=narrow) for entry in value]
    arguments.require_equal_shapes(op, name, rows)
    if all(map(is_numpy, rows)):
        return _from_python([row.tolist() for row in rows])
    narrow = narrow or functools.partial(saturated, on_jax=any(map(is_jax, rows)))
    rows = list(map(narrow, rows))
    return run(_portable.stack, dtype_of(rows[0]).name, *rows)


def _from_python(integers: Any) -> Array:
    try:
        return np.array(integers, np.int64)
    except OverflowError:
        return np.array(integers, object)


def clipped(integers: Array, low: int, high: int) -> Array:
    """Signed integers in `low..high`, a range that includes 0."""
    dtype = index_dtype(-low - 1, high)
    if is_numpy(integers) and is_symbolic(low, high):
        integers = jax.numpy.asarray(saturated(integers, on_jax=True))
    if not is_numpy(integers):
        return run(_portable.clipped, plans.Bounds(low, high, dtype.name), integers)
    if not integers.ndim:
        return np.array(min(max(int(integers), low), high), dtype)
    return np.clip(integers, low, high).astype(dtype)


def saturated(integers: Array, *, on_jax: bool) -> Array:
    """Integers clipped to the backend's widest signed type."""
    limits = np.iinfo(jax.dtypes.canonicalize_dtype(np.int64) if on_jax else np.int64)
    return clipped(integers, int(limits.min), int(limits.max))


def modulo(integers: Array, length: int) -> Array:
    """Signed integers in `0..length - 1`."""
    if is_numpy(integers) and is_symbolic(length):
        held = saturated(integers, on_jax=True)
        if (held != integers).any():
            raise ValueError(f"roll: on an axis of symbolic length, `shift` must fit {held.dtype}")
        integers = jax.numpy.asarray(held)
    if not is_numpy(integers):
        return run(_portable.modulo, plans.Modulo(length, index_dtype(length).name), integers)
    wide = integers.astype(np.int64) if integers.dtype.itemsize < 8 else integers
    return np.asarray(wide % length).astype(index_dtype(length))


def first_where(condition: Array) -> Any:
    """The index of the first true entry, as one would write it."""
    index = tuple(np.argwhere(condition)[0].tolist())
    return index[0] if len(index) == 1 else index
