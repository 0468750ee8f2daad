"""Builds Dask arrays block by block, and keeps those blocks within a budget."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from xla_ops._core.shapes import resized
from xla_ops._core.types import DType, Shape

Chunks = tuple[tuple[int, ...], ...]
Index = tuple[int, ...]


def assemble(
    chunks: Chunks,
    dtype: DType,
    task: Callable[[Index], tuple[Any, ...]],
    inputs: Sequence[da.Array | None],
    identity: object,
) -> da.Array:
    """Build an array whose block at each index is the Dask task that `task(index)` returns.

    A task is `(function, *keys)`. `identity` must cover everything besides `inputs` that decides
    the values, since it goes into the array's name.

    `map_blocks` cannot do this: it aligns operands by their last axes, and ours share the first.
    """
    inputs = [array for array in inputs if array is not None]
    # Dask would give all of NumPy's extension dtypes of one size the same token, hence the `repr`.
    token = tokenize(chunks, repr(np.dtype(dtype)), identity, [array.name for array in inputs])
    name = f"xla_ops-{token}"
    indices = itertools.product(*(range(len(lengths)) for lengths in chunks))
    graph = HighLevelGraph.from_collections(
        name, {(name, *index): task(index) for index in indices}, dependencies=inputs
    )
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def key(array: da.Array | None, index: Index) -> tuple[Any, ...] | None:
    """Return the key of the block of `array` that goes with the result's block at `index`.

    `array` must share the result's leading axes, or have one block along them.
    """
    if array is None:
        return None
    counts = enumerate(array.numblocks)
    return (array.name, *(index[axis] if count > 1 else 0 for axis, count in counts))


def lazy(array: Any) -> da.Array:
    """Convert a NumPy or Dask array to a Dask array that has no needless empty chunk."""
    if array is None:
        return None
    if not isinstance(array, da.Array):
        # This copies, because the caller may change the array before the result is computed.
        return da.from_array(np.array(array), chunks=-1)
    if array.size == 0:
        return array if array.npartitions == 1 else empty(array.shape, array.dtype)
    return array.rechunk(tuple(tuple(filter(None, lengths)) for lengths in array.chunks))


def empty(shape: Shape, dtype: DType) -> da.Array:
    make = functools.partial(np.empty, shape, dtype)
    return assemble(tuple((length,) for length in shape), dtype, lambda _: (make,), [], "empty")


def after(result: da.Array, *awaited: da.Array) -> da.Array:
    """Make `result` wait for the `awaited` arrays, although it does not need their values."""
    arrays = list(map(lazy, awaited))
    keys = [key(array, index) for array in arrays for index in np.ndindex(array.numblocks)]

    def task(index: Index) -> tuple[Any, ...]:
        return operator.getitem, [key(result, index), *keys], 0

    return assemble(result.chunks, result.dtype, task, [result, *arrays], "after")


def full(chunks: Chunks, dtype: DType, value: da.Array | None) -> da.Array:
    """Return an array full of `value`, which is 0-d or has the array's rank. None means zeros."""
    value = chunked_like(value, chunks)

    def task(index: Index) -> tuple[Any, ...]:
        shape = tuple(lengths[place] for lengths, place in zip(chunks, index, strict=True))
        if value is None:
            return (functools.partial(np.zeros, shape, dtype),)
        return functools.partial(np.full, shape, dtype=dtype), key(value, index)

    return assemble(chunks, dtype, task, [value], "full")


def chunked_like(operand: Any, chunks: Chunks) -> da.Array:
    """Split the leading axes of `operand` as `chunks`. Other axes and broadcast ones stay whole."""
    operand = lazy(operand)
    if operand is None or operand.size == 0:
        return operand
    shared = (
        chunks[axis] if axis < len(chunks) and length > 1 else (length,)
        for axis, length in enumerate(operand.shape)
    )
    return operand.rechunk(tuple(shared))


def whole_along(x: da.Array, axes: Sequence[int]) -> da.Array:
    """Rechunk `x` to one chunk along `axes`, and split the other axes finer to make up for it."""
    if not x.size:
        return x
    capacity = _largest_block(x) // math.prod(x.shape[axis] for axis in axes)
    chunks: list[tuple[int, ...]] = [(length,) for length in x.shape]
    for axis in reversed(range(x.ndim)):
        if axis not in axes:
            limit = max(1, capacity)
            chunks[axis] = tuple(part for chunk in x.chunks[axis] for part in split(chunk, limit))
            capacity //= max(chunks[axis])
    return x.rechunk(tuple(chunks))


def split(length: int, limit: int) -> tuple[int, ...]:
    """Return chunk lengths of at most `limit` that add up to `length`."""
    count, rest = divmod(length, limit)
    return (limit,) * count + (rest,) * bool(rest)


def spans(lengths: Sequence[int]) -> list[tuple[int, int]]:
    """Return where each chunk starts and stops."""
    return list(itertools.pairwise(itertools.accumulate(lengths, initial=0)))


def budget(x: da.Array, itemsize: int) -> int:
    """Return the most elements that a block made from `x` may have.

    That is Dask's setting, or the size of the largest block of `x` if that is more.
    """
    allowed = parse_bytes(dask.config.get("array.chunk-size")) // max(itemsize, 1)
    return int(max(allowed, _largest_block(x), 1))


def within_budget(result: da.Array, x: da.Array) -> da.Array:
    """Split the blocks of a `result` made from `x`, along its first axes, until they fit."""
    chunks, limit = list(result.chunks), budget(x, result.itemsize)
    for axis in range(result.ndim):
        if math.prod(map(max, chunks)) > limit:
            longest = max(1, limit // math.prod(map(max, resized(tuple(chunks), axis, (1,)))))
            chunks[axis] = tuple(part for chunk in chunks[axis] for part in split(chunk, longest))
    return result.rechunk(tuple(chunks))


def longest_along(x: da.Array, axis: int, itemsize: int) -> int:
    """Return how long a block made from `x` may be along `axis`."""
    others = math.prod(resized(x.chunksize, axis, 1))
    return max(1, budget(x, itemsize) // max(others, 1))


def flattened(x: da.Array) -> da.Array:
    """Flatten `x` in C order, into blocks that are no larger than those of `x`."""
    if x.ndim == 1:
        return x
    if x.size == 0:
        return empty((0,), x.dtype)
    rows = x.rechunk(_contiguous_chunks(x))
    blocks = list(np.ndindex(rows.numblocks))
    return assemble(
        (_block_sizes(rows.chunks),),
        x.dtype,
        lambda index: (np.ravel, key(rows, blocks[index[0]])),
        [rows],
        "flattened",
    )


def unflattened(flat: da.Array, x: da.Array) -> da.Array:
    """Undo `flattened(x)`, and restore the chunks of `x`."""
    if x.ndim == 1:
        return flat.rechunk(x.chunks)
    chunks = _contiguous_chunks(x)
    flat = flat.rechunk((_block_sizes(chunks),))
    blocks = {index: place for place, index in enumerate(np.ndindex(*map(len, chunks)))}

    def task(index: Index) -> tuple[Any, ...]:
        shape = tuple(lengths[place] for lengths, place in zip(chunks, index, strict=True))
        return functools.partial(np.reshape, shape=shape), key(flat, (blocks[index],))

    return assemble(chunks, x.dtype, task, [flat], "unflattened").rechunk(x.chunks)


def _contiguous_chunks(x: da.Array) -> Chunks:
    """Return chunks under which each block is one slice of the flattened array."""
    capacity, chunks = _largest_block(x), []
    for length in reversed(x.shape):
        chunks.append(split(length, max(capacity, 1)))
        capacity //= length
    return tuple(reversed(chunks))


def _block_sizes(chunks: Chunks) -> tuple[int, ...]:
    return tuple(map(math.prod, itertools.product(*chunks)))


def _largest_block(x: da.Array) -> int:
    return math.prod(x.chunksize)
