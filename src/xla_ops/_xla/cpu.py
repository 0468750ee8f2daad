"""Steers XLA's CPU backend."""

from collections.abc import Callable

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from xla_ops._types import Array


def materialized(function: Callable[..., Array], *operands: Array) -> Array:
    """`function`, not fused with its consumer. JAX 0.10 fuses across `optimization_barrier`."""
    return set_xla_metadata(jax.jit(function)(*operands), inlineable="false")
