"""Calls any step's C++ kernel on the memory of NumPy arrays or PyTorch tensors."""

import abc
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic

import numpy as np

from xla_ops._core.kernels import Kernel, Output
from xla_ops._core.libraries import to_host
from xla_ops._core.types import A, Axes, DType, HostArray, Shape
from xla_ops._native import calling
from xla_ops._native.calling import Buffer, buffer_of
from xla_ops._reference.steps import Step

# Most calls pad with one short row of zeros, which they can share.
_ZERO_BYTES = 4096
(_ZEROS_ADDRESS, *_), _ZEROS = buffer_of(np.zeros(_ZERO_BYTES, np.uint8), ())
_SIGNED_CODES = {calling.item_code(np.dtype(dtype)) for dtype in (np.int32, np.int64)}


class HostCaller(abc.ABC, Generic[A]):
    """The `Caller` for NumPy and PyTorch. A subclass tells it how to reach the library's memory."""

    xp = np

    @abc.abstractmethod
    def data(self, x: A, shape: Shape, /) -> Buffer:
        """Describe `x`, or a copy of it in aligned memory and in C order."""

    @abc.abstractmethod
    def call(
        self, kernel: Kernel, inputs: Sequence[Any], outputs: Sequence[Output], integers: Shape = ()
    ) -> list[A]: ...

    @abc.abstractmethod
    def item_code(self, dtype: DType, /) -> int: ...

    @abc.abstractmethod
    def full(self, shape: Shape, value: A | int, dtype: DType) -> A:
        """Return an array of `value`, which broadcasts to `shape`."""

    @abc.abstractmethod
    def strides(self, x: A) -> Shape | None:
        """Return the strides of `x`, or None if it is in C order."""

    @abc.abstractmethod
    def permuted(self, x: A, order: Axes) -> A:
        """Return a view that the library treats as an array of its own."""

    def run(self, step: Step, x: A, *operands: Any) -> Any:
        """Run any step that fits its kernel."""
        if step.keeps_memory_order:
            order, c_order = self.memory_order(x, operands[0].ndim), tuple(range(x.ndim))
            if order not in (None, c_order):
                in_memory = replace(step, axes=tuple(map(order.index, step.axes)))  # type: ignore[attr-defined,call-arg]
                moved = in_memory.run_natively(self, self.permuted(x, order), *operands)
                return self.permuted(moved, tuple(map(order.index, c_order)))
        return step.run_natively(self, x, *operands)

    def memory_order(self, x: A, batch_ndim: int) -> Axes | None:
        """Return the axes from the longest stride down, or None if the examples are interleaved."""
        strides, c_order = self.strides(x), tuple(range(x.ndim))
        if strides is None or not all(strides):
            return c_order
        order = tuple(sorted(c_order, key=lambda axis: -abs(strides[axis])))
        return order if order[:batch_ndim] == c_order[:batch_ndim] else None

    def readable(self, integers: Any) -> HostArray:
        return to_host(integers)

    def filled(self, value: A | int | None, shape: Shape, dtype: DType) -> Buffer:
        count = math.prod(shape)
        if value is None and count * dtype.itemsize <= _ZERO_BYTES:
            return (_ZEROS_ADDRESS, self.item_code(dtype), len(shape), *shape), _ZEROS
        if value is None or isinstance(value, int) or count > 1:
            value = self.full(shape, 0 if value is None else value, dtype)
        return self.data(value, shape)

    def integers(self, integers: Any, shape: Shape | None = None) -> Buffer:
        if shape is None:
            given = integers.shape
            shape = (1, given[0]) if len(given) == 1 else (math.prod(given[:-1]), given[-1])
        # `readable` gives NumPy arrays, whatever the library.
        describe: Any = buffer_of if type(integers) is np.ndarray else self.data
        buffer: Buffer = describe(integers, shape)
        if buffer[0][1] in _SIGNED_CODES:
            return buffer
        values = to_host(integers)
        return buffer_of(values.astype(np.int32 if values.itemsize < 4 else np.int64), shape)

    def pairs(self, first: Any | None, second: Any) -> Buffer:
        table = np.empty((*second.shape, 2), np.int32)
        table[..., 0], table[..., 1] = 0 if first is None else to_host(first), to_host(second)
        return buffer_of(table, (table.size // 2, 2))
