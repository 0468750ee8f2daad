"""Lays arrays out as each C++ kernel takes them, and calls it.

Data stays in its own library. Counts, turns and offsets are NumPy arrays. Nothing is empty.
"""

import abc
import math
from typing import Generic

import numpy as np

from xla_ops._core import plans
from xla_ops._core.libraries import dtype_of
from xla_ops._core.plans import GatherStep, RunStep
from xla_ops._core.shapes import merged
from xla_ops._core.types import A, Axes, DType, HostArray, Shape
from xla_ops._native import calling
from xla_ops._native.calling import Buffer
from xla_ops._native.layouts import as_planes, boundary, flags_of, two_at_a_time

# No kernel starts a thread for less, so the library is not asked how many it allows.
_THREADED_BYTES = 2**16


class Kernels(abc.ABC, Generic[A]):
    """A library supplies its memory, and its limit on threads."""

    @abc.abstractmethod
    def dense(self, x: A) -> A:
        """`x` or a copy, whose aligned memory holds its values in C order."""

    @abc.abstractmethod
    def address(self, x: A) -> int: ...

    @abc.abstractmethod
    def empty(self, shape: Shape, dtype: DType) -> A:
        """`dtype` is the library's own."""

    @abc.abstractmethod
    def full(self, shape: Shape, value: A | int | None, dtype: DType) -> A:
        """`value` broadcasts to `shape`. None means zero."""

    @abc.abstractmethod
    def strides(self, x: A) -> Shape | None:
        """None for an array in C order."""

    @abc.abstractmethod
    def permuted(self, x: A, order: Axes) -> A:
        """A view, which its library treats as an array of its own."""

    @abc.abstractmethod
    def threads(self) -> int: ...

    def run(self, plan: RunStep | plans.Along, x: A, value: A | None, *integers: HostArray) -> A:
        """A step along runs, or a move by operands. `value` is 0-d, or None for zero."""
        if isinstance(plan, RunStep):
            return self._along_runs(plan, x, value, *integers)
        if isinstance(plan, plans.Turn | plans.FlipWhere):
            order, plain = self.memory_order(x, integers[0].ndim), tuple(range(x.ndim))
            if order is None or order == plain:
                return self._reoriented(plan, x, *integers)
            in_memory = type(plan)(tuple(map(order.index, plan.axes)))
            moved = self._reoriented(in_memory, self.permuted(x, order), *integers)
            return self.permuted(moved, tuple(map(order.index, plain)))
        for axes, down, across in two_at_a_time(plan.axes, integers):
            planes = as_planes(x.shape, dtype_of(x).itemsize, across.ndim, axes)
            pairs = np.empty((*across.shape, 2), np.int32)
            pairs[..., 0], pairs[..., 1] = 0 if down is None else down, across
            if isinstance(plan, plans.EdgeShiftTranspose):
                x = self._on_planes("edge_shift_transpose", planes, x, pairs)
            else:
                entering = self._filled((1,), value, x)
                x = self._on_planes("shift", (*planes, boundary(plan)), x, pairs, entering)
        return x

    def memory_order(self, x: A, batch_ndim: int) -> Axes | None:
        """The axes from the longest stride down, or None if the examples do not lie one by one.

        A turn or a flip keeps this order.
        """
        strides, plain = self.strides(x), tuple(range(x.ndim))
        if strides is None or not all(strides):
            return plain
        order = tuple(sorted(plain, key=lambda axis: -abs(strides[axis])))
        return order if order[:batch_ndim] == plain[:batch_ndim] else None

    def from_counts(
        self, name: str, counts: HostArray, length: int, dtype: DType, *integers: int
    ) -> A:
        """The positions, the total or the bounds: `length` of them for each example."""
        table, result = _by_example(counts), self.empty((*counts.shape[:-1], length), dtype)
        shape = table.shape[:1] if name == "total" else (table.shape[0], length)
        return self._call(name, [table], result, shape, integers)

    def ids(self, counts: HostArray, size: int, has_lead: bool, padding: A) -> A:
        batch, table = counts.shape[:-1], _by_example(counts)
        paddings = self._filled(batch, padding, padding)._replace(shape=table.shape[:1])
        result = self.empty((*batch, size), padding.dtype)
        return self._call("ids", [table, paddings], result, (table.shape[0], size), (has_lead,))

    def gather_step(
        self, plan: GatherStep, first: A, second: A | None, counts: HostArray, indices: HostArray
    ) -> A:
        first_shape, second_shape, shape = plan.as_heads(first.shape, counts.shape, indices.shape)
        inputs = [
            self._buffer(self.dense(first), first_shape),
            self._filled((), 1, first)
            if second is None
            else self._buffer(self.dense(second), second_shape),
            _by_example(counts),
            _by_example(indices),
        ]
        result = self.empty(
            plan.result_shape(first.shape, counts.shape, indices.shape), first.dtype
        )
        return self._call(plan.name, inputs, result, shape, (plan.has_lead,))

    def group(self, ids: HostArray, segments: int, dtype: DType) -> tuple[A, A]:
        lines, order = _by_example(ids), self.empty(ids.shape, dtype)
        counts = self.empty((*ids.shape[:-1], segments), dtype)
        buffers = [lines, self._buffer(order, lines.shape)]
        return order, self._call("group", buffers, counts, (lines.shape[0], segments))

    def id_positions(self, ids: HostArray, dtype: DType) -> A:
        lines = _by_example(ids)
        return self._call("id_positions", [lines], self.empty(ids.shape, dtype), lines.shape)

    def _along_runs(self, plan: RunStep, x: A, padding: A | None, counts: HostArray) -> A:
        name, batch_ndim, table = plan.name, counts.ndim - 1, _by_example(counts)
        shape = plan.result_shape(x.shape, counts.shape)
        rows = plan.as_rows(x.shape, batch_ndim, padded=name == "pack")
        if name == "unpack":
            bounds = _integers(np.empty((rows[0], shape[plan.axis] + 1), np.int64), np.int64)
            integers = plan.has_lead, plan.size
            calling.call("bounds", [table, bounds], integers, self._threads_for(bounds))
            table = bounds
        inputs = [self._buffer(self.dense(x), rows), table]
        if name in ("sum", "max", "min"):
            name = f"{name}_runs"
        elif name != "cumsum":
            inputs.append(self._filled(rows[::3] if name == "expand" else rows[:1], padding, x))
        result_rows = plan.as_rows(shape, batch_ndim, padded=name == "unpack")
        return self._call(name, inputs, self.empty(shape, x.dtype), result_rows, flags_of(plan))

    def _reoriented(self, plan: plans.Along, x: A, operand: HostArray) -> A:
        left, itemsize = sorted(plan.axes), dtype_of(x).itemsize
        if isinstance(plan, plans.Turn):
            turns = operand if plan.axes[0] < plan.axes[1] else -operand
            return self._on_planes("turn", as_planes(x.shape, itemsize, turns.ndim, left), x, turns)
        while left:
            last = left.pop()
            if left:
                planes, bits = as_planes(x.shape, itemsize, operand.ndim, (left.pop(), last)), 3
            else:  # The other lines are the rows of one plane, and keep their order.
                examples, lines, length, cell = merged(x.shape, operand.ndim, last, last + 1)
                planes, bits = (examples, 1, lines, 1, length, cell * itemsize), 1
            x = self._on_planes("flip", planes, x, np.where(operand, bits, 0))
        return x

    def _on_planes(
        self, name: str, integers: Shape, x: A, operand: HostArray, *others: Buffer
    ) -> A:
        flat = (math.prod(x.shape),)
        inputs = [self._buffer(self.dense(x), flat), _integers(operand, np.int32), *others]
        return self._call(name, inputs, self.empty(x.shape, x.dtype), flat, integers)

    def _filled(self, shape: Shape, value: A | int | None, like: A) -> Buffer:
        return self._buffer(self.full(shape, value, like.dtype), shape)

    def _buffer(self, dense: A, shape: Shape) -> Buffer:
        return Buffer(dense, self.address(dense), shape, dtype_of(dense))

    def _call(
        self, name: str, inputs: list[Buffer], result: A, shape: Shape, integers: Shape = ()
    ) -> A:
        """Fills `result`, which the kernel sees in `shape`."""
        buffers = [*inputs, self._buffer(result, shape)]
        calling.call(name, buffers, integers, self._threads_for(*buffers))
        return result

    def _threads_for(self, *buffers: Buffer) -> int:
        for buffer in buffers:
            if math.prod(buffer.shape) * buffer.dtype.itemsize >= _THREADED_BYTES:
                return self.threads()
        return 1


def _integers(array: HostArray, dtype: DType) -> Buffer:
    dense = np.asarray(array, dtype, order="C")
    dense = dense if dense.flags.aligned else dense.copy()
    return Buffer(dense, dense.ctypes.data, dense.shape, dense.dtype)


def _by_example(counts: HostArray) -> Buffer:
    dtype = np.int32 if counts.dtype == np.int32 else np.int64
    return _integers(counts.reshape(-1, counts.shape[-1]), dtype)
