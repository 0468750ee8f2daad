"""JAX's lowering of `CumsumStep`. Without the kernel, it scans in blocks that XLA can fuse."""

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import binding
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.library import native_or
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.padding import padded, shifted
from xla_ops._backends.jax.primitives import Target, varying_alike
from xla_ops._backends.jax.tuning import CUMSUM_BLOCK
from xla_ops._core.shapes import is_symbolic, resized
from xla_ops._reference.scanning import CumsumStep


def _lower(_: Target, step: CumsumStep, x: Array, counts: Array) -> Array:
    if not x.size or step.runs(counts).is_empty:
        return jnp.zeros(x.shape, x.dtype)
    terms, reach = step.terms(LocalSteps(), x, counts)
    if is_symbolic(step.size):
        return _scanned_in_a_loop(step, terms, reach)
    if not step.reverse:
        return _scanned_in_blocks(step.axis, terms, reach)
    flipped = (jnp.flip(each, step.axis) for each in (terms, reach))
    return jnp.flip(_scanned_in_blocks(step.axis, *flipped), step.axis)


def _scanned_in_blocks(axis: int, terms: Array, reach: Array) -> Array:
    """Scan each block in one fused pass, and then scan the blocks' last sums."""
    size, inner = terms.shape[axis], axis + 1
    blocks, length = -(-size // CUMSUM_BLOCK), min(size, CUMSUM_BLOCK)

    def in_blocks(array: Array) -> Array:
        filled = padded(array, resized(((0, 0),) * array.ndim, axis, (0, blocks * length - size)))
        return filled.reshape(*array.shape[:axis], blocks, length, *array.shape[inner:])

    shape, terms, reach = terms.shape, in_blocks(terms), in_blocks(reach)
    sums = terms
    for distance in range(1, length):
        sums += jnp.where(reach >= distance, shifted(terms, (inner,), (distance,)), 0)
    if blocks > 1:
        last_sums, last_reach = (lax.index_in_dim(a, -1, inner, False) for a in (sums, reach))
        totals = _scanned_in_blocks(axis, last_sums, last_reach // length)
        before = jnp.expand_dims(shifted(totals, (axis,), (1,)), inner)
        sums += jnp.where(reach > lax.broadcasted_iota(reach.dtype, reach.shape, inner), before, 0)
    return lax.slice_in_dim(sums.reshape(resized(shape, axis, blocks * length)), 0, size, axis=axis)


def _scanned_in_a_loop(step: CumsumStep, terms: Array, reach: Array) -> Array:
    """Scan a symbolic length, for which the number of levels of blocks is not known."""
    longest = reach.max()

    def double(state: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, distance = state
        # The last distance may wrap to below zero, which ends the loop too.
        return sums + step.earlier(XP, sums, reach, distance), 2 * distance

    terms, one, _ = varying_alike(terms, jnp.ones_like(longest), reach)
    sums: Array = lax.while_loop(
        lambda state: (state[1] > 0) & (state[1] <= longest), double, (terms, one)
    )[0]
    return sums


binding.register(CumsumStep, lower=native_or(_lower))
