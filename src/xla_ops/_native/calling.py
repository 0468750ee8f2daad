"""Calls the C interface that interface.h describes. Each call releases the GIL."""

import ctypes
import functools
import operator
import struct
from collections.abc import Callable, Sequence
from ctypes import addressof
from typing import Any, TypeAlias

import numpy as np

from xla_ops._core.types import DType, HostArray, Shape
from xla_ops._native.loading import Obstacle, opened

# Dense and aligned memory: its words for `xla_ops_call_packed`, and the object that keeps it alive.
# The words are the address, the `item_code`, the rank and the shape.
Buffer: TypeAlias = tuple[tuple[int, ...], Any]
# This is `XLA_OPS_HUGE_RESULT_BYTES` in interface.h.
HUGE_RESULT_BYTES = 2**22
_first_byte: Any = ctypes.c_char.from_buffer
_words_of = operator.itemgetter(0)


@functools.cache
def is_available() -> bool:
    """Whether the native library has loaded. The first call warns if a fault prevented that."""
    library = opened()
    if isinstance(library, Obstacle):
        library.warn_of_fault()
    return not isinstance(library, Obstacle)


@functools.cache
def item_code(dtype: DType) -> int:
    """Return a dtype's size and kind in one number, as `xla_ops_call_packed` takes them."""
    # In the other byte order, items can be copied but not added.
    kind = "E" if dtype.name == "bfloat16" else dtype.kind if dtype.isnative else "V"
    return int(256 * dtype.itemsize + ord(kind))


def buffer_of(array: HostArray, shape: Shape) -> Buffer:
    """Describe a NumPy array as having `shape`. Copy it if it is not dense and aligned."""
    try:  # This is three times as fast as `array.ctypes`, but needs dense and writable memory.
        if not (address := addressof(_first_byte(array))) % array.itemsize:
            return (address, item_code(array.dtype), len(shape), *shape), array
    except (TypeError, ValueError):
        pass
    array = np.require(array, requirements=("C_CONTIGUOUS", "ALIGNED"))
    return (array.ctypes.data, item_code(array.dtype), len(shape), *shape), array


def call(
    name: str, buffers: Sequence[Buffer], integers: Sequence[int], threads: int, team: int = 0
) -> None:
    """Run a kernel. `team` is the address of an `XlaOpsTeam`, or 0 for threads of its own."""
    kernel, call_packed = _functions(name)
    head = kernel, threads, team, len(buffers), len(integers), *integers
    words = sum(map(_words_of, buffers), head)
    if message := call_packed(_packer(len(words))(*words)):
        error = MemoryError if message == b"out of memory" else RuntimeError
        raise error(f"xla_ops: {name}: {message.decode()}")


def ask_for_huge_pages(address: int, size: int) -> None:
    _export("ask_for_huge_pages")(ctypes.c_void_p(address), ctypes.c_int64(size))


def address_of(function: Any) -> int:
    """Return the address of a function from a `ctypes` library."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _export(name: str) -> Any:
    return getattr(opened(), f"xla_ops_{name}")


@functools.cache
def _functions(name: str) -> tuple[int, Callable[[bytes], bytes | None]]:
    """Return a kernel's address, and the function through which it is called."""
    call_packed = _export("call_packed")
    call_packed.restype = ctypes.c_char_p
    return address_of(_export(name)), call_packed


@functools.cache
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}q").pack
