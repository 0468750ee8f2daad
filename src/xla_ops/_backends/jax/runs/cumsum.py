"""JAX's lowering of `CumsumStep`. Without the kernel, it scans in blocks that XLA can fuse."""

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import binding, layout
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.library import native_or
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.padding import shifted
from xla_ops._backends.jax.primitives import Target, varying_alike
from xla_ops._backends.jax.runs import blocks, locating
from xla_ops._core.shapes import is_symbolic
from xla_ops._reference.layout import holds_runs
from xla_ops._reference.reshaping import along
from xla_ops._reference.scanning import CumsumStep


def _lower(target: Target, step: CumsumStep, x: Array, counts: Array) -> Array:
    axis, runs = step.axis, step.runs(counts)
    if not x.size or runs.is_empty:
        return jnp.zeros(x.shape, x.dtype)
    if is_symbolic(step.size):
        return _scanned_in_a_loop(step, *step.terms(LocalSteps(), x, counts))
    # The lead and the padding are scanned like runs, and then set to zero.
    begins = along(XP, locating.run_begins(target, counts, step.size), axis, x.ndim)
    if step.reverse:
        x, begins = jnp.flip(x, axis), jnp.flip(shifted(begins, (axis,), (-1,)), axis)
    terms = jnp.where(begins, 0, shifted(x, (axis,), (1,))) if step.exclusive else x
    sums = blocks.scanned("sum", axis, terms, begins)
    is_used = along(XP, holds_runs(XP, runs, layout.total(runs)), axis, x.ndim)
    return jnp.where(is_used, jnp.flip(sums, axis) if step.reverse else sums, 0)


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
