"""JAX's lowering of each `ScanStep`. Without the kernel, it scans in blocks that XLA can fuse."""

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import binding
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.default_rules import batch_in_front, widening_or
from xla_ops._backends.jax.library import native_or
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.padding import shifted
from xla_ops._backends.jax.primitives import Target, varying_alike
from xla_ops._backends.jax.runs import blocks, locating
from xla_ops._core.dtypes import identity, index_dtype
from xla_ops._core.shapes import is_symbolic, resized
from xla_ops._reference.reshaping import along
from xla_ops._reference.scan_steps import CumsumStep, RecurrenceStep, ScanStep


def _lower(target: Target, step: ScanStep, x: Array, counts: Array, *factors: Array) -> Array:
    axis = step.axis
    if not x.size or step.runs(counts).is_empty:
        return jnp.zeros(x.shape, x.dtype)
    if is_symbolic(step.size):
        return _scanned_in_a_loop(step, x, counts, *factors)
    # The lead and the padding are scanned like runs, and then set to zero.
    begins = along(XP, locating.run_begins(target, counts, step.size), axis, x.ndim)
    gains = [jnp.broadcast_to(each, resized(each.shape, axis, step.size)) for each in factors]
    if step.reverse:
        begins = shifted(begins, (axis,), (-1,))
        x, begins, *gains = (jnp.flip(each, axis) for each in (x, begins, *gains))
    begins |= lax.broadcasted_iota(index_dtype(step.size), begins.shape, axis) == 0
    if step.exclusive and gains:
        gains = [shifted(each, (axis,), (1,)) for each in gains]
    elif step.exclusive:
        x = jnp.where(begins, identity(step.how, x.dtype), shifted(x, (axis,), (1,)))
    results = blocks.scanned(step.how, axis, x, begins, *gains)
    results = jnp.flip(results, axis) if step.reverse else results
    return step.without_padding(LocalSteps(), results, counts)


def _scanned_in_a_loop(step: ScanStep, x: Array, counts: Array, *factors: Array) -> Array:
    """Scan a symbolic length, for which the number of levels of blocks is not known."""
    reach = step.reach(LocalSteps(), x, counts)
    longest, state = reach.max(), step.start(LocalSteps(), reach, x, counts, *factors)

    def double(carry: list[Array]) -> list[Array]:
        # The last distance may wrap to below zero, which ends the loop too.
        return [2 * carry[0], *step.doubled(XP, reach, *carry)]

    *first, _ = varying_alike(jnp.ones_like(longest), *state, reach)
    last = lax.while_loop(lambda carry: (carry[0] > 0) & (carry[0] <= longest), double, first)
    return last[1]


binding.register(ScanStep, lower=native_or(_lower))
binding.register(CumsumStep, lower=widening_or(native_or(_lower)))
binding.register(RecurrenceStep, batch=batch_in_front)
