"""The two primitives behind ragged repeat: expanding runs, and its transpose, summing them.

Their CPU lowerings are `while` loops, which JAX cannot transpose and which `vmap` would turn into a
select over the whole output at every step. Primitives supply those rules themselves.
"""

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import ad, batching

from xla_ops._dims import exceeds, is_symbolic
from xla_ops._plans import Expand, resized
from xla_ops._portable.shapes import along
from xla_ops._types import Array, Kernel
from xla_ops._xla import primitives, runs_cpu, runs_loop_free
from xla_ops._xla.casts import cast, widened
from xla_ops._xla.counts import saturated_totals
from xla_ops._xla.meshes import keeping_sharding, sharded_like, varying_alike
from xla_ops._xla.padding import lengthened
from xla_ops._xla.primitives import Target


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    """Repeat the `n` elements along an axis by `counts`, then cut or pad that axis to the size.

    `counts` has shape `(*batch, n)`, where `batch` leads `x.shape`, and the index type for `n` and
    the size. A negative one is taken as 0. `padding` has shape `batch` and `x`'s accumulation
    dtype. The result is linear in `x` and `padding`.
    """
    return _expand_p.bind(*varying_alike(x, counts, padding), plan=plan)


def expand_ids(counts: Array, padding: Array, size: int, expand: Kernel = expand) -> Array:
    """The run that each output position belongs to, in `padding`'s dtype."""
    axis = counts.ndim - 1
    runs = keeping_sharding(counts, lax.broadcasted_iota(padding.dtype, counts.shape, axis))
    return expand(Expand(axis, size), runs, counts, jnp.broadcast_to(padding, counts.shape[:-1]))


def _sum_runs(plan: Expand, expanded: Array, counts: Array) -> Array:
    return _sum_runs_p.bind(*varying_alike(expanded, counts), plan=plan)


def _expand_jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Expand) -> Any:
    x_dot, padding_dot = (ad.instantiate_zeros(tangents[index]) for index in (0, 2))
    return expand(plan, *primals), expand(plan, x_dot, primals[1], padding_dot)


def _sum_runs_jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Expand) -> Any:
    return _sum_runs(plan, *primals), _sum_runs(plan, ad.instantiate_zeros(tangents[0]), primals[1])


def _expand_transpose(cotangent: Any, x: Any, counts: Array, padding: Any, *, plan: Expand) -> Any:
    gradients: list[Array | None] = [None, None, None]
    if isinstance(cotangent, ad.Zero):
        return gradients
    cotangent = widened(cotangent)
    if ad.is_undefined_primal(x):
        gradients[0] = cast(_sum_runs(plan, cotangent, counts), x.aval.dtype)
    if ad.is_undefined_primal(padding):
        used = saturated_totals(counts, plan.size).max(axis=-1, keepdims=True, initial=0)
        places = lax.broadcasted_iota(used.dtype, (*used.shape[:-1], plan.size), used.ndim - 1)
        padded = jnp.where(along(jnp, places >= used, plan.axis, cotangent.ndim), cotangent, 0)
        gradients[2] = padded.sum(axis=tuple(range(counts.ndim - 1, padded.ndim)))
    return gradients


def _sum_runs_transpose(cotangent: Any, _: Any, counts: Array, *, plan: Expand) -> Any:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    return [expand(plan, cotangent, counts, jnp.zeros(counts.shape[:-1], cotangent.dtype)), None]


def _batch(
    bind: Kernel, operands: Sequence[Array], mapped: Sequence[int | None], *, plan: Expand
) -> tuple[Array, int]:
    data, counts, *_ = operands
    plan = plan._replace(axis=plan.axis + 1)
    if mapped[0] is not None and all(dim is None for dim in mapped[1:]):
        # All examples share one layout, so the new axis is just more data.
        front = counts.ndim - 1
        return bind(plan, jnp.moveaxis(data, mapped[0], front), *operands[1:]), front
    return bind(plan, *primitives.mapped_at_front(operands, mapped)), 0


def _expand_batch(
    operands: Sequence[Array], mapped: Sequence[int | None], *, plan: Expand
) -> tuple[Array, int]:
    x, counts, padding = primitives.mapped_at_front(operands, mapped)
    if mapped[0] is not None or x.size in (0, counts.size):
        return _batch(expand, operands, mapped, plan=plan)
    # Gathering from the shared rows spares the transpose one whole gradient per example.
    ids = expand_ids(counts, jnp.asarray(counts.shape[-1]).astype(counts.dtype), plan.size)
    take = functools.partial(runs_loop_free.take_runs, widened(operands[0]), axis=plan.axis)
    return cast(jax.vmap(take)(ids, padding), x.dtype), 0


def _lowerings(target: Target, plan: Expand, data: Array, counts: Array) -> ModuleType:
    # Partitioning a loop across devices would put a collective into each of its steps.
    loops = target is Target.CPU and not is_symbolic(*data.shape, *counts.shape, plan.size)
    return runs_cpu if loops and runs_cpu.suits(plan, counts) else runs_loop_free


def _lower_expand(target: Target, plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    padding = cast(padding, x.dtype)
    if not (x.size and plan.size):
        return lax.broadcast_in_dim(padding, resized(x.shape, *plan), tuple(range(padding.ndim)))
    if not exceeds(counts.shape[-1], 0):  # A gather needs an axis that is surely not empty.
        x, counts = lengthened(x, plan.axis), lengthened(counts, counts.ndim - 1)
    result = _lowerings(target, plan, x, counts).expand(plan, x, counts, padding)
    return sharded_like(x, result) if target is Target.PARTITIONED else result


def _lower_sum_runs(target: Target, plan: Expand, expanded: Array, counts: Array) -> Array:
    if not (expanded.size and counts.size):
        return jnp.zeros(resized(expanded.shape, plan.axis, counts.shape[-1]), expanded.dtype)
    return _lowerings(target, plan, expanded, counts).sum_runs(plan, expanded, counts)


_expand_p = primitives.define(
    "expand", lambda plan, x, *_: x.update(shape=resized(x.shape, *plan)), _lower_expand
)
ad.primitive_jvps[_expand_p] = _expand_jvp
ad.primitive_transposes[_expand_p] = _expand_transpose
batching.primitive_batchers[_expand_p] = _expand_batch

_sum_runs_p = primitives.define(
    "sum_runs",
    lambda plan, x, counts: x.update(shape=resized(x.shape, plan.axis, counts.shape[-1])),
    _lower_sum_runs,
)
ad.primitive_jvps[_sum_runs_p] = _sum_runs_jvp
ad.primitive_transposes[_sum_runs_p] = _sum_runs_transpose
batching.primitive_batchers[_sum_runs_p] = functools.partial(_batch, _sum_runs)
