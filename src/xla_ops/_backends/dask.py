"""Runs kernels on Dask arrays, lazily: most apply NumPy's kernel to each block."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._backends import dask_blocks as blocks
from xla_ops._backends import dask_runs
from xla_ops._backends import numpy as numpy_backend
from xla_ops._backends.dask_blocks import Index, assemble, key
from xla_ops._kinds import is_numpy
from xla_ops._portable.filling import on_diagonal, values_by_row
from xla_ops._portable.shapes import sliced
from xla_ops._types import Array, DType, Kernel

# These kernels stream if the operand after `x` is known, so it reaches them as a NumPy array.
_READ_SECOND_OPERAND = (_portable.flip_head, _portable.repeat_ragged)


def run(kernel: Kernel, plan: Hashable, _: object, *arrays: Array) -> Array:
    kept = 1 if kernel in _READ_SECOND_OPERAND and is_numpy(arrays[1]) else None
    arrays = tuple(a if place == kept else blocks.lazy(a) for place, a in enumerate(arrays))
    arrays = _portable.with_value_cast(
        kernel, plan, arrays, lambda value, dtype, x: value.astype(dtype or x.dtype)
    )
    result = _LOWERINGS[kernel](plan, *arrays)
    # Dask's concatenation resets the byte order.
    return result if kernel in _portable.INDEX_KERNELS else result.astype(arrays[0].dtype)


def checked(validate: Callable[[Array], object], integers: Array) -> Array:
    """`integers`, which pass through `validate` when they are computed."""
    whole = blocks.lazy(integers).rechunk(-1)
    return whole.map_blocks(functools.partial(_validated, validate), meta=whole._meta)


def _validated(validate: Callable[[Array], object], integers: Array) -> Array:
    validate(integers)
    return integers


def _on_block(kernel: Kernel, plan: Hashable, *arrays: Array) -> Array:
    arrays = tuple(None if array is None else np.asarray(array) for array in arrays)
    return numpy_backend.run(kernel, plan, None, *arrays)


def _blockwise(
    kernel: Kernel, plan: Hashable, x: Array, *operands: Array, dtype: DType | None = None
) -> Array:
    """`kernel` on each block of `x`. Operands lead its shape, or broadcast along some of it."""
    operands = tuple(blocks.chunked_like(operand, x.chunks) for operand in operands)
    function = functools.partial(_on_block, kernel, plan)
    return assemble(
        x.chunks,
        x.dtype if dtype is None else dtype,
        lambda index: (function, *(key(array, index) for array in (x, *operands))),
        [x, *operands],
        (kernel.__name__, plan, [operand is None for operand in operands]),
    )


def _linewise(
    kernel: Kernel, axes: Sequence[int], plan: Hashable, x: Array, *operands: Array
) -> Array:
    """`kernel` on blocks that are whole along `axes`, for moves that the graph cannot foresee."""
    return _blockwise(kernel, plan, blocks.whole_along(x, axes), *operands).rechunk(x.chunks)


def _reshape(shape: tuple[int, ...], x: Array) -> Array:
    return x.reshape(shape) if x.size else blocks.empty(shape, x.dtype)


def _reorient(plan: plans.Reorient, x: Array) -> Array:
    return da.flip(x, plan.flipped).transpose(plan.order).copy()


def _flip_head(plan: plans.FlipHead, x: Array, lengths: Array) -> Array:
    if lengths.ndim or not is_numpy(lengths):
        return _linewise(_portable.flip_head, plan.axes, plan, x, blocks.lazy(lengths))
    (axis,), end = plan.axes, int(lengths)
    return _joined(
        x, axis, da.flip(sliced(x, axis, 0, end), axis), sliced(x, axis, end, x.shape[axis])
    )


def _turn(plan: plans.Turn, x: Array, turns: Array) -> Array:
    return _linewise(_portable.turn, plan.axes, plan, x, turns)


def _roll(plan: plans.Roll, x: Array, *shifts: Array) -> Array:
    rolled = blocks.flattened(x) if plan.flatten else x
    for place, axis in enumerate(plan.axes):
        if shifts:
            step = plans.Roll(False, (axis,))
            rolled = _linewise(_portable.roll, [axis], step, rolled, shifts[place])
        else:
            length = rolled.shape[axis]
            cut = length - plan.shifts[place]
            rolled = _joined(
                rolled, axis, sliced(rolled, axis, cut, length), sliced(rolled, axis, 0, cut)
            )
    return blocks.unflattened(rolled, x) if plan.flatten else rolled


def _shift(
    plan: plans.Shift, x: Array, value: Array, steps: Array | None, ids: Array | None
) -> Array:
    axis, length = plan.axis, x.shape[plan.axis]
    if ids is not None:
        ids = ids[(None,) * (axis + 1 - ids.ndim)]
    if steps is not None:
        return _linewise(_portable.shift, [axis], plan, x, value, steps, ids)

    def slid(array: Array, value: Array | None) -> Array:
        lengths = blocks.split(abs(plan.steps), array.chunksize[axis]) or (0,)
        entering = blocks.full(plans.resized(array.chunks, axis, lengths), array.dtype, value)
        if plan.steps >= 0:
            return _joined(array, axis, entering, sliced(array, axis, 0, length - plan.steps))
        return _joined(array, axis, sliced(array, axis, -plan.steps, length), entering)

    if ids is None:
        return slid(x, value)
    ids = blocks.chunked_like(ids, x.chunks)
    return _blockwise(
        _portable.fill, None, slid(x, value), value, _padded_axes(slid(ids, None) != ids, x)
    )


def _padded_axes(leading: Array, x: Array) -> Array:
    return leading[(..., *(None,) * (x.ndim - leading.ndim))]


def _joined(x: Array, axis: int, *parts: Array) -> Array:
    """The concatenation of `parts`, which has the shape of `x`, in the chunks of `x`."""
    return da.concatenate([part for part in parts if part.size], axis).rechunk(x.chunks).copy()


def _fill(_: None, x: Array, value: Array, mask: Array | None) -> Array:
    if mask is None and not value.ndim:
        return blocks.full(x.chunks, x.dtype, value)
    mask = None if mask is None else mask[(None,) * (x.ndim - mask.ndim)]
    return _blockwise(_portable.fill, None, x, value, mask)


def _fill_diagonal(plan: plans.Diagonal, x: Array, value: Array) -> Array:
    others = plans.other_axes(plan.axes, x.ndim)
    value = value[(None,) * (len(others) + 1 - value.ndim)]
    value = blocks.chunked_like(value, tuple(x.chunks[axis] for axis in others))
    spans = [blocks.spans(lengths) for lengths in x.chunks]

    def task(index: Index) -> tuple[Any, ...]:
        own = [spans[axis][index[axis]] for axis in plan.axes]
        function = functools.partial(_fill_diagonal_block, plan, x.shape, own)
        return function, key(x, index), key(value, (*(index[axis] for axis in others), 0))

    return assemble(x.chunks, x.dtype, task, [x, value], plan)


def _fill_diagonal_block(
    plan: plans.Diagonal,
    shape: tuple[int, ...],
    spans: Sequence[tuple[int, int]],
    block: Array,
    value: Array,
) -> Array:
    places = [np.arange(*span) for span in spans]
    values = values_by_row(np, plan, shape, value, places[0])
    return _on_block(_portable.fill, None, block, values, on_diagonal(np, plan, shape, places))


def _quantize(plan: plans.Quantize, *parameters: Array) -> Array:
    parameters = tuple(array.rechunk(-1) for array in parameters)
    function = functools.partial(_on_block, _portable.quantize, plan)
    keys = [key(array, (0,)) for array in parameters]
    chunks = tuple((length,) for length in plan.shape)
    return assemble(chunks, plan.dtype, lambda _: (function, *keys), parameters, plan)


def _elementwise(kernel: Kernel) -> Kernel:
    return lambda plan, integers: _blockwise(kernel, plan, integers, dtype=plan.dtype)


_LOWERINGS: dict[Kernel, Kernel] = {
    _portable.clipped: _elementwise(_portable.clipped),
    _portable.copy: lambda _, x: x.copy(),
    _portable.empty: lambda shape, x, *rest: blocks.after(blocks.empty(shape, x.dtype), *rest),
    _portable.fill: _fill,
    _portable.fill_diagonal: _fill_diagonal,
    _portable.flip_head: _flip_head,
    _portable.modulo: _elementwise(_portable.modulo),
    _portable.quantize: _quantize,
    _portable.reorient: _reorient,
    _portable.repeat_indices: dask_runs.repeat_indices,
    _portable.repeat_ragged: dask_runs.repeat_ragged,
    _portable.repeat_uniform: dask_runs.repeat_uniform,
    _portable.reshape: _reshape,
    _portable.roll: _roll,
    _portable.segments: dask_runs.segments,
    _portable.shift: _shift,
    _portable.stack: lambda dtype, *rows: da.stack([row.astype(dtype) for row in rows]),
    _portable.tile: dask_runs.tile,
    _portable.turn: _turn,
}
