"""The two primitives behind ragged repeat: expanding runs, and its transpose, summing them.

On the CPU they are calls of native kernels, which JAX can neither differentiate nor batch.
Primitives supply those rules themselves.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import calling, primitives
from xla_ops._backends.jax.bits import moved_exactly
from xla_ops._backends.jax.casts import XP, at_least_32_bits, cast, widened
from xla_ops._backends.jax.mesh.constraints import sharded_like, varying_alike
from xla_ops._backends.jax.padding import lengthened
from xla_ops._backends.jax.runs import layout, loop_free, native
from xla_ops._backends.jax.runs.sharing import take_shared
from xla_ops._backends.jax.runs.totals import Expand
from xla_ops._backends.jax.targets import Target
from xla_ops._core import compat
from xla_ops._core.shapes import exceeds, resized
from xla_ops._reference.reshaping import along, leading


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    """Repeat the `n` elements along an axis by `counts`, then cut or pad that axis to the size.

    `counts` has shape `(*batch, n)`, where `batch` leads `x.shape`. It is int64, or int32 if that
    holds `n` and the size. A negative one is taken as 0. `padding` has shape `batch` and `x`'s
    accumulation dtype. The result is linear in `x` and `padding`.
    """
    return primitives.bind(_expand_p, plan, *varying_alike(x, counts, padding))


def sum_runs(plan: Expand, expanded: Array, counts: Array) -> Array:
    """The transpose of `expand`, for integers, and floats of at least 32 bits."""
    return primitives.bind(_sum_runs_p, plan, *varying_alike(expanded, counts))


def _expand_jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Expand) -> Any:
    x_dot, padding_dot = (compat.instantiate_zeros(tangents[index]) for index in (0, 2))
    return expand(plan, *primals), expand(plan, x_dot, primals[1], padding_dot)


def _sum_runs_jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Expand) -> Any:
    x_dot = compat.instantiate_zeros(tangents[0])
    return sum_runs(plan, *primals), sum_runs(plan, x_dot, primals[1])


def _expand_transpose(cotangent: Any, x: Any, counts: Array, padding: Any, *, plan: Expand) -> Any:
    gradients: list[Array | None] = [None, None, None]
    cotangent = widened(cotangent)
    if compat.is_undefined_primal(x):
        gradients[0] = cast(sum_runs(plan, cotangent, counts), compat.type_of(x, cotangent).dtype)
    if compat.is_undefined_primal(padding):
        padded = jnp.where(padding_mask(plan, counts, cotangent.ndim), cotangent, 0)
        gradients[2] = padded.sum(
            axis=tuple(range(counts.ndim - 1, padded.ndim)), dtype=padded.dtype
        )
    return gradients


def padding_mask(plan: Expand, counts: Array, ndim: int) -> Array:
    used = layout.total(plan.size, counts)
    places = lax.broadcasted_iota(used.dtype, (*used.shape[:-1], plan.size), used.ndim - 1)
    return along(XP, places >= used, plan.axis, ndim)


def _sum_runs_transpose(cotangent: Any, _: Any, counts: Array, *, plan: Expand) -> Any:
    return [expand(plan, cotangent, counts, jnp.zeros(counts.shape[:-1], cotangent.dtype)), None]


def batched(
    bind: Callable[..., Array],
    operands: Sequence[Array],
    mapped: Sequence[int | None],
    *,
    plan: Expand,
) -> tuple[Array, int]:
    """The batching rule of a primitive that takes data and then counts."""
    data, counts, *_ = operands
    plan = replace(plan, axis=plan.axis + 1)
    if mapped[0] is not None and all(dim is None for dim in mapped[1:]):
        # All examples share one layout, so the new axis is just more data.
        front = counts.ndim - 1
        return bind(plan, jnp.moveaxis(data, mapped[0], front), *operands[1:]), front
    return bind(plan, *primitives.mapped_at_front(operands, mapped)), 0


def _expand_batch(
    operands: Sequence[Array], mapped: Sequence[Any], *, plan: Expand
) -> tuple[Array, int]:
    if mapped[0] is None and mapped[1] is None:
        return _with_each_padding(
            plan, operands[0], operands[1], jnp.moveaxis(operands[2], mapped[2], 0)
        ), 0
    x, counts, padding = primitives.mapped_at_front(operands, mapped)
    length = counts.shape[-1]
    if mapped[0] is not None or x.size in (0, counts.size) or not exceeds(length, plan.size):
        return batched(expand, operands, mapped, plan=plan)
    # Copies of the shared `x` would outgrow the result. So each example takes the runs that it
    # keeps, and expands them from the places where they begin.
    ids = layout.ids(plan.size, counts, jnp.asarray(length).astype(counts.dtype))
    begins = (layout.positions(plan.size, counts) == 0) & (ids < length)
    lengths = take_shared(counts.ndim - 1, counts, ids[None])[0]
    kept = take_shared(plan.axis, widened(operands[0]), ids)
    expanded = expand(
        Expand(plan.axis + 1, plan.size), kept, jnp.where(begins, lengths, 0), padding
    )
    return primitives.with_weak_type_of(operands[0], cast(expanded, x.dtype)), 0


def _with_each_padding(plan: Expand, x: Array, counts: Array, paddings: Array) -> Array:
    """Expands once, since a copy of `x` for each padding may far outgrow the result."""
    shared = expand(plan, widened(x), counts, jnp.zeros_like(paddings, shape=paddings.shape[1:]))
    is_padding = padding_mask(plan, counts, x.ndim)[None]
    results = jnp.where(is_padding, leading(XP, paddings, x.ndim + 1), shared[None])
    return primitives.with_weak_type_of(x, cast(results, x.dtype))


def _lower_expand(target: Target, plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    padding = cast(padding, x.dtype)
    if not (x.size and plan.size):
        return lax.broadcast_in_dim(
            padding, resized(x.shape, plan.axis, plan.size), tuple(range(padding.ndim))
        )
    if not exceeds(counts.shape[-1], 0):  # A gather needs an axis that is surely not empty.
        x, counts = lengthened(x, plan.axis), lengthened(counts, counts.ndim - 1)
    if calling.serves(target):
        return native.expand(plan, x, counts, padding)
    result = moved_exactly(
        target, lambda x, padding: loop_free.expand(target, plan, x, counts, padding), x, padding
    )
    return sharded_like(x, result) if target.is_partitioned else result


def _lower_sum_runs(target: Target, plan: Expand, expanded: Array, counts: Array) -> Array:
    if not (expanded.size and counts.size):
        return jnp.zeros(resized(expanded.shape, plan.axis, counts.shape[-1]), expanded.dtype)
    wide = at_least_32_bits(expanded)
    if calling.serves(target):
        return cast(native.sum_runs(plan, wide, counts), expanded.dtype)
    return cast(loop_free.sum_runs(target, plan, wide, counts), expanded.dtype)


_expand_p = primitives.define(
    "expand",
    lambda plan, x, *_: compat.retyped(x, shape=resized(x.shape, plan.axis, plan.size)),
    _lower_expand,
    batch=_expand_batch,
    jvp=_expand_jvp,
    transpose=_expand_transpose,
)
_sum_runs_p = primitives.define(
    "sum_runs",
    lambda plan, x, counts: compat.retyped(x, shape=resized(x.shape, plan.axis, counts.shape[-1])),
    _lower_sum_runs,
    batch=functools.partial(batched, sum_runs),
    jvp=_sum_runs_jvp,
    transpose=_sum_runs_transpose,
)
