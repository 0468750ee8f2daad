"""The primitive for the largest or the smallest entry of each run."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import calling, primitives
from xla_ops._backends.jax.mesh.constraints import varying_alike
from xla_ops._backends.jax.runs import loop_free, native
from xla_ops._backends.jax.runs.expand import batched, expand, sum_runs
from xla_ops._backends.jax.runs.totals import Expand, Extreme
from xla_ops._backends.jax.targets import Target
from xla_ops._core import compat
from xla_ops._core.dtypes import identity
from xla_ops._core.shapes import resized


def extremes(plan: Extreme, x: Array, counts: Array) -> Array:
    """Takes what `sum_runs` takes. An empty run gives the far end of the dtype."""
    return primitives.bind(_extremes_p, plan, *varying_alike(x, counts))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Extreme) -> tuple[Array, Any]:
    (x, counts), runs = primals, Expand(plan.axis, plan.size)
    result = extremes(plan, x, counts)
    spread = expand(runs, result, counts, jnp.zeros(counts.shape[:-1], x.dtype))
    is_extreme = (x == spread) | jnp.isnan(x)
    ties = sum_runs(runs, is_extreme.astype(x.dtype), counts)
    total = sum_runs(runs, jnp.where(is_extreme, compat.instantiate_zeros(tangents[0]), 0), counts)
    return result, total / jnp.maximum(ties, 1)


def _lower(target: Target, plan: Extreme, x: Array, counts: Array) -> Array:
    if not (x.size and counts.size):
        nothing = identity("max" if plan.largest else "min", x.dtype)
        return jnp.full(resized(x.shape, plan.axis, counts.shape[-1]), nothing)
    if calling.serves(target):
        return native.extremes(plan, x, counts)
    return loop_free.extremes(target, plan, x, counts)


_extremes_p = primitives.define(
    "extremes",
    lambda plan, x, counts: compat.retyped(x, shape=resized(x.shape, plan.axis, counts.shape[-1])),
    _lower,
    batch=functools.partial(batched, extremes),
    jvp=_jvp,
)
