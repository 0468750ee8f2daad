"""The primitive for prefix sums of integers, which take linear time however they are sharded."""

from collections.abc import Callable
from typing import TypeAlias

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.casts import constant
from xla_ops._backends.jax.padding import in_blocks, lengthened, shifted
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.tuning import SCAN_BLOCK
from xla_ops._core.formula import Linearity
from xla_ops._core.shapes import exceeds, is_symbolic

_Add: TypeAlias = Callable[[Array, Array], Array]


def prefix_sums(vectors: Array, add: _Add = lax.add) -> Array:
    """Return cumulative sums along the last axis, using an `add` whose identity is 0."""
    return primitives.bind(_scan_p, add, vectors)


def _by_window(add: _Add, vectors: Array) -> Array:
    """Compute the sums as a window reduction, which XLA rewrites into a tree of sums.

    JAX 0.12 exports `cumsum` for CUDA as a composite whose fallback is a sequential loop.
    """
    *batch, length = vectors.shape
    if not exceeds(length, 0):  # A window may not be empty.
        return _by_window(add, lengthened(vectors, len(batch)))[..., :length]
    window, edges = (*[1] * len(batch), length), [*[(0, 0)] * len(batch), (length - 1, 0)]
    sums: Array = lax.reduce_window(vectors, constant(0, vectors.dtype), add, window, None, edges)
    return sums


def _lower(target: Target, add: _Add, vectors: Array) -> Array:
    *batch, length = vectors.shape
    if not target.is_partitioned or is_symbolic(length) or length <= SCAN_BLOCK:
        return _by_window(add, vectors)
    # XLA does not rewrite a window that it has split among devices, and then takes quadratic time.
    within = _by_window(add, in_blocks(vectors, len(batch), SCAN_BLOCK))
    before = shifted(_lower(target, add, within[..., -1]), (len(batch),), (1,))
    sums = add(jnp.broadcast_to(before[..., None], within.shape), within)
    return lax.collapse(sums, len(batch))[..., :length]


_scan_p = primitives.define("prefix_sums", Linearity.LINEAR, lambda _, vectors: vectors, _lower)
