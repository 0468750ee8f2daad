"""Pads and cuts arrays of any dtype, safely under partitioning."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.shapes import larger, resized
from xla_ops._core.types import Axes


def padded(x: Array, edges: Sequence[tuple[int, int]], value: ArrayLike | None = None) -> Array:
    """Pad each axis at both ends with `value` or zeros. A negative edge cuts the axis instead."""
    if dtype_kind(x.dtype) == "key":  # `lax.pad` takes no PRNG keys.
        data = padded(jax.random.key_data(x), [*edges, (0, 0)])
        keys: Array = jax.random.wrap_key_data(data, impl=jax.random.key_impl(x))
        return keys
    # On JAX 0.12, partitioning a negative padding of a replicated array gives wrong values.
    starts = [larger(-low, 0) for low, _ in edges]
    stops = [length - larger(-high, 0) for length, (_, high) in zip(x.shape, edges, strict=True)]
    growth = [(larger(low, 0), larger(high, 0), 0) for low, high in edges]
    value = jnp.zeros((), x.dtype) if value is None else value
    return lax.pad(lax.slice(x, starts, stops), value, growth)


def lengthened(x: Array, axis: int) -> Array:
    """Append one zero to `x` along `axis`."""
    return padded(x, [(0, int(other == axis)) for other in range(x.ndim)])


def shifted(
    x: Array, axes: Axes, distances: Sequence[int], value: ArrayLike | None = None
) -> Array:
    """Shift `x` along `axes`, and fill the gaps with `value` or zeros."""
    moves = dict(zip(axes, distances, strict=True))
    return padded(x, [(moves.get(axis, 0), -moves.get(axis, 0)) for axis in range(x.ndim)], value)


def in_blocks(array: Array, axis: int, length: int) -> Array:
    """Split `axis` into blocks of `length` entries. The last block is filled up with zeros."""
    blocks = -(-array.shape[axis] // length)
    edges = resized(((0, 0),) * array.ndim, axis, (0, blocks * length - array.shape[axis]))
    return padded(array, edges).reshape(
        *array.shape[:axis], blocks, length, *array.shape[axis + 1 :]
    )
