"""The primitive behind ragged repeat, with its transformation rules.

The CPU lowering is a `while` loop, which JAX cannot transpose and which `vmap` would turn into a
select over the whole output at every step. A primitive supplies those rules itself, and picks a
lowering only once the platform is known.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from xla_ops._plans import resized
from xla_ops._types import Array
from xla_ops._xla import expand_cpu, expand_loop_free
from xla_ops._xla.casts import cast, spread, varying_alike, widened

_expand_p = Primitive("xla_ops_expand")


def expand(x: Array, counts: Array, padding: Array, *, axis: int, size: int) -> Array:
    """Repeat the `n` elements along `axis` by `counts`, then cut or pad that axis to `size`.

    `counts` has shape `(*batch, n)`, where `batch` leads `x.shape`, and holds signed indices in
    `0..size`. `padding` has shape `batch` and `x`'s accumulation dtype. The result is linear in `x`
    and `padding`.
    """
    # Made explicit here, `shard_map` sums the gradient of a replicated operand across devices.
    return _expand_p.bind(*varying_alike(x, counts, padding), axis=axis, size=size)


def expand_ids(counts: Array, padding: Array, size: int) -> Array:
    """The run that each output position belongs to, in `padding`'s dtype."""
    axis = counts.ndim - 1
    runs = lax.broadcasted_iota(padding.dtype, counts.shape, axis)
    return expand(runs, counts, jnp.broadcast_to(padding, counts.shape[:-1]), axis=axis, size=size)


def _source_ids(counts: Array, size: int) -> Array:
    """Run ids for a gather or scatter: padding points one past the last run."""
    return expand_ids(counts, jnp.asarray(counts.shape[-1], counts.dtype), size)


def _abstract_eval(x: Any, counts: Any, padding: Any, *, axis: int, size: int) -> Any:
    return x.update(shape=resized(x.shape, axis, size))


_expand_jitted = jax.jit(_expand_p.bind, static_argnames=("axis", "size"))


def _evaluate(*operands: Array, **params: int) -> Array:
    with jax.disable_jit(False):
        return _expand_jitted(*operands, **params)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: int) -> tuple[Array, Array]:
    x_dot, padding_dot = (ad.instantiate_zeros(tangents[index]) for index in (0, 2))
    return expand(*primals, **params), expand(x_dot, primals[1], padding_dot, **params)


def _transpose(
    cotangent: Any, x: Any, counts: Array, padding: Any, *, axis: int, size: int
) -> list[Array | None]:
    if isinstance(cotangent, ad.Zero):
        return [None, None, None]
    batch_ndim, length = counts.ndim - 1, counts.shape[-1]
    inner_axis = axis - batch_ndim
    ids = _source_ids(counts, size)

    def sum_runs(cotangent: Array, ids: Array) -> Array:
        sums = jnp.zeros(resized(cotangent.shape, inner_axis, length + 1), cotangent.dtype)
        sums = sums.at[(*(slice(None),) * inner_axis, ids)].add(
            cotangent,
            mode="promise_in_bounds",
            indices_are_sorted=True,
            wrap_negative_indices=False,
        )
        return lax.slice_in_dim(sums, 0, length, axis=inner_axis)

    def sum_padding(cotangent: Array, ids: Array) -> Array:
        padded = (ids == length).reshape(resized((1,) * cotangent.ndim, inner_axis, size))
        return jnp.where(padded, cotangent, 0).sum()

    def summed(operand: Any, sum_example: Callable[[Array, Array], Array]) -> Array | None:
        if not ad.is_undefined_primal(operand):
            return None
        sums = expand_loop_free.per_example(sum_example, batch_ndim)(widened(cotangent), ids)
        return cast(sums, operand.aval.dtype)

    return [summed(x, sum_runs), None, summed(padding, sum_padding)]


def _batch(
    operands: Sequence[Array], mapped: Sequence[int | None], *, axis: int, size: int
) -> tuple[Array, int]:
    x, counts, padding = operands
    if mapped[0] is not None and mapped[1] is None and mapped[2] is None:
        # All examples share one layout, so the new axis is just more data.
        front = counts.ndim - 1
        x = jnp.moveaxis(x, mapped[0], front)
        return expand(x, counts, padding, axis=axis + 1, size=size), front
    pairs = list(zip(operands, mapped, strict=True))
    examples = next(operand.shape[dim] for operand, dim in pairs if dim is not None)
    x, counts, padding = (
        spread(operand, (examples, *operand.shape), operand.dtype)
        if dim is None
        else jnp.moveaxis(operand, dim, 0)
        for operand, dim in pairs
    )
    if mapped[0] is None and x.size > counts.size:
        # Gathering from the shared rows spares the transpose one whole gradient per example.
        ids = _source_ids(counts, size)
        take = functools.partial(expand_loop_free.take_runs, widened(operands[0]), axis=axis)
        return cast(jax.vmap(take)(ids, padding), x.dtype), 0
    return expand(x, counts, padding, axis=axis + 1, size=size), 0


def _lower(lowering: Callable[..., Array], context: Any, *operands: Any, **params: int) -> Any:
    def lowered(x: Array, counts: Array, padding: Array, *, axis: int, size: int) -> Array:
        padding = cast(padding, x.dtype)
        shape = resized(x.shape, axis, size)
        if x.size and size:
            return lowering(x, counts, padding, axis=axis, size=size)
        return lax.broadcast_in_dim(padding, shape, tuple(range(padding.ndim)))

    return mlir.lower_fun(lowered, multiple_results=False)(context, *operands, **params)


def _lower_for_cpu(context: Any, *operands: Any, **params: int) -> Any:
    # Partitioning the loop across devices would put a collective into each of its steps.
    lowering = expand_loop_free if _is_partitioned(context) else expand_cpu
    return _lower(lowering.expand, context, *operands, **params)


def _is_partitioned(context: Any) -> bool:
    devices = context.module_context.axis_context
    if hasattr(devices, "manual_axes"):  # Inside `shard_map`.
        sizes = devices.mesh.shape
        return any(sizes[name] > 1 for name in sizes if name not in devices.manual_axes)
    return bool(getattr(devices, "num_devices", 1) > 1)


_expand_p.def_abstract_eval(_abstract_eval)
_expand_p.def_impl(_evaluate)
ad.primitive_jvps[_expand_p] = _jvp
ad.primitive_transposes[_expand_p] = _transpose
batching.primitive_batchers[_expand_p] = _batch
mlir.register_lowering(_expand_p, functools.partial(_lower, expand_loop_free.expand))
mlir.register_lowering(_expand_p, _lower_for_cpu, platform="cpu")
