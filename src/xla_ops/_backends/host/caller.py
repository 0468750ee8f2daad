"""Calls any step's C++ kernel on the memory of NumPy arrays or PyTorch tensors."""

import abc
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic

import numpy as np

from xla_ops._core.kernels import Kernel, Output
from xla_ops._core.libraries import dtype_of, to_host
from xla_ops._core.types import A, Axes, DType, HostArray, Shape
from xla_ops._native import calling
from xla_ops._native.calling import Buffer
from xla_ops._reference.flipping import FlipWhereStep, TurnStep
from xla_ops._reference.steps import Step

# No kernel starts a thread for smaller buffers, so for those the array library is not asked how
# many threads it allows.
_THREADED_BYTES = 2**16
# Like the libraries' own flips and turns, these steps keep the order of the axes in memory.
KEEP_MEMORY_ORDER = (FlipWhereStep, TurnStep)


class HostCaller(abc.ABC, Generic[A]):
    """The `Caller` for NumPy and PyTorch. Data stays in its library, and integers become NumPy's.

    A subclass tells it how to reach the library's memory, and how many threads it may use.
    """

    xp = np

    @abc.abstractmethod
    def dense(self, x: A) -> A:
        """Return `x` or a copy of it, in aligned memory and in C order."""

    @abc.abstractmethod
    def address(self, x: A) -> int: ...

    @abc.abstractmethod
    def empty(self, shape: Shape, dtype: DType) -> A:
        """Allocate an array. `dtype` may be the library's own or NumPy's."""

    @abc.abstractmethod
    def full(self, shape: Shape, value: A | int | None, dtype: DType) -> A:
        """Return a dense array of `value`, which broadcasts to `shape`. None means zero."""

    @abc.abstractmethod
    def strides(self, x: A) -> Shape | None:
        """Return the strides of `x`, or None if it is in C order."""

    @abc.abstractmethod
    def permuted(self, x: A, order: Axes) -> A:
        """Return a view that the library treats as an array of its own."""

    @abc.abstractmethod
    def threads(self) -> int: ...

    def run(self, step: Step, x: A, *operands: Any) -> Any:
        """Run any step that fits its kernel."""
        if isinstance(step, KEEP_MEMORY_ORDER):
            order, c_order = self.memory_order(x, operands[0].ndim), tuple(range(x.ndim))
            if order not in (None, c_order):
                in_memory = replace(step, axes=tuple(map(order.index, step.axes)))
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

    def data(self, x: A, shape: Shape) -> Buffer:
        return self._buffer(self.dense(x), shape)

    def filled(self, value: A | int | None, shape: Shape, dtype: DType) -> Buffer:
        return self._buffer(self.full(shape, value, dtype), shape)

    def integers(self, integers: Any, shape: Shape | None = None) -> Buffer:
        values = to_host(integers)
        dense = np.asarray(values, np.int32 if values.dtype == np.int32 else np.int64, order="C")
        dense = dense if dense.flags.aligned else dense.copy()
        if shape is None:
            shape = math.prod(dense.shape[:-1]), dense.shape[-1]
        return Buffer(dense, dense.ctypes.data, shape, dense.dtype)

    def pairs(self, first: Any | None, second: Any) -> Buffer:
        table = np.empty((*second.shape, 2), np.int32)
        table[..., 0], table[..., 1] = 0 if first is None else to_host(first), to_host(second)
        return Buffer(table, table.ctypes.data, (table.size // 2, 2), table.dtype)

    def call(
        self, kernel: Kernel, inputs: Sequence[Any], outputs: Sequence[Output], integers: Shape = ()
    ) -> list[A]:
        results, buffers = [], list(inputs)
        for shape, dtype, kernel_shape in outputs:
            results.append(self.empty(shape, dtype))
            buffers.append(self._buffer(results[-1], kernel_shape))
        calling.call(kernel.function, buffers, integers, self._threads_for(buffers))
        return results

    def _buffer(self, dense: A, shape: Shape) -> Buffer:
        return Buffer(dense, self.address(dense), shape, dtype_of(dense))

    def _threads_for(self, buffers: Sequence[Buffer]) -> int:
        for buffer in buffers:
            if math.prod(buffer.shape) * buffer.dtype.itemsize >= _THREADED_BYTES:
                return self.threads()
        return 1
