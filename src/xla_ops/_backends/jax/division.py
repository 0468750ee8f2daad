"""The primitive for a float32 division that is rounded correctly, which XLA's own is not."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.primitives import Target
from xla_ops._core.formula import Linearity


def divide(dividend: Array, divisor: Array) -> Array:
    """Implement `Steps.divide`."""
    operands = jnp.broadcast_arrays(lax.stop_gradient(dividend), lax.stop_gradient(divisor))
    return primitives.bind(_divide_p, None, *operands)


def _lower(target: Target, _: None, dividend: Array, divisor: Array) -> Array:
    if target.platform == "gpu":
        # A GPU divides float32 only approximately. This product is close enough to round to the
        # right float32. A quotient of float64s would do too, but LLVM narrows that to float32.
        with jax.enable_x64(True):
            reciprocal = 1 / divisor.astype(np.float64)
            return (dividend.astype(np.float64) * reciprocal).astype(np.float32)
    # XLA turns division by a constant or a broadcast into multiplication by a reciprocal, which
    # rounds ties differently. The divisor below has the same value, but is neither.
    return dividend / jnp.where(dividend == divisor, dividend, divisor)


def _jvp(primals: Sequence[Array], _: object, *, plan: None) -> tuple[Array, Array]:
    """The quotient is only ever rounded to an integer, so its derivative is taken as zero."""
    quotient = divide(*primals)
    return quotient, jnp.zeros_like(quotient)


_divide_p = primitives.define(
    "divide", Linearity.GENERAL, lambda _, *types: types[1], _lower, jvp=_jvp
)
