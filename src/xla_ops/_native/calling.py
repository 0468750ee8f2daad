"""Calls the C interface that interface.h describes. Each call releases the GIL."""

import array
import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from xla_ops._core.types import DType, Shape
from xla_ops._native.loading import Obstacle, opened

# The layouts of `XlaOpsBuffer` and `XlaOpsCall`. Packing bytes is faster than filling in ctypes
# structures.
_BUFFER, _CALL = struct.Struct("PPqqb0q"), struct.Struct("PqPqqPP")
_OUT_OF_MEMORY = 2


class Buffer(NamedTuple):
    """Dense and aligned memory, which `owner` keeps alive."""

    owner: object
    address: int
    shape: Shape
    dtype: DType


class _Status(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("message", ctypes.c_char_p))


@functools.cache
def is_available() -> bool:
    """Whether the native library has loaded. The first call warns if a fault prevented that."""
    library = opened()
    if isinstance(library, Obstacle):
        library.warn_of_fault()
    return not isinstance(library, Obstacle)


@functools.cache
def _function(name: str) -> Any:
    function = getattr(opened(), f"xla_ops_{name}")
    function.restype = _Status
    return function


def call(name: str, buffers: Sequence[Buffer], integers: Sequence[int], threads: int) -> None:
    numbers = array.array("q", integers)  # The buffers' shapes follow the static integers.
    for buffer in buffers:
        numbers.extend(buffer.shape)
    base, headers = numbers.buffer_info()[0], array.array("q")
    shape_at = base + 8 * len(integers)
    for _, address, shape, dtype in buffers:
        # In the other byte order, items can be copied but not added.
        kind = ord(dtype.kind if dtype.isnative else "V")
        headers.frombytes(_BUFFER.pack(address, shape_at, len(shape), dtype.itemsize, kind))
        shape_at += 8 * len(shape)
    pool = threads, 0, 0  # With no function to schedule work, a kernel starts its own threads.
    arguments = _CALL.pack(headers.buffer_info()[0], len(buffers), base, len(integers), *pool)
    status = _function(name)(arguments)
    if status.code:
        error = MemoryError if status.code == _OUT_OF_MEMORY else RuntimeError
        raise error(f"xla_ops: {name}: {status.message.decode()}")
