"""Building blocks that steer XLA's CPU backend."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from xla_ops._types import Array


def native(function: Callable[..., Any], *operands: Array) -> Any:
    """`function`, loops and all, compiled into one single-threaded routine.

    XLA marks only the smallest loops this way itself, and interprets the rest one operation at a
    time. The routine may hold no scatter, sort or library call.
    """
    return set_xla_metadata(
        jax.jit(function)(*operands), xla_cpu_small_call="true", inlineable="false"
    )


def materialized(function: Callable[..., Array], *operands: Array) -> Array:
    """`function`, not fused with its consumer. JAX 0.10 fuses across `optimization_barrier`."""
    return set_xla_metadata(jax.jit(function)(*operands), inlineable="false")


def element(vector: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(vector, index, keepdims=False, allow_negative_indices=False)


def store(output: Array, start: Array, value: Array, width: int = 1) -> Array:
    """`width` copies of `value`. XLA slides a store that would overhang `output` back inside it."""
    chunk = lax.broadcast(value, (width,))
    return lax.dynamic_update_slice(output, chunk, (start,), allow_negative_indices=False)
