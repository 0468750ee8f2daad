"""Moves values as unsigned integers, where the compiler might otherwise compute with them.

XLA's partitioner gathers and joins along a sharded axis by summing the devices' parts, with zeros
for what each lacks. A sum of floats loses the sign of -0.0 and flushes subnormal numbers.
"""

from collections.abc import Callable

import numpy as np
from jax import Array, lax

from xla_ops._backends.jax.casts import unsigned
from xla_ops._backends.jax.targets import Target
from xla_ops._core.dtypes import bit_width, dtype_kind


def moved_exactly(target: Target, move: Callable[..., Array], *data: Array) -> Array:
    """`move(*data)`, for arrays of one dtype. Only a lowering may call it: casts lose gradients."""
    dtype = data[0].dtype
    if not target.may_be_partitioned or dtype_kind(dtype) not in ("floating", "complex"):
        return move(*data)
    if dtype_kind(dtype) == "complex":
        real, imaginary = (
            moved_exactly(target, move, *map(part, data)) for part in (lax.real, lax.imag)
        )
        return lax.complex(real, imaginary)
    if bit_width(dtype) < 8:
        return moved_exactly(target, move, *(x.astype(np.float32) for x in data)).astype(dtype)
    moved = move(*(lax.bitcast_convert_type(x, unsigned(dtype)) for x in data))
    return lax.bitcast_convert_type(moved, dtype)
