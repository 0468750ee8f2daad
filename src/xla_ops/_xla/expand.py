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
from jax.interpreters import ad, batching

from xla_ops._dims import exceeds, is_symbolic
from xla_ops._plans import Expand, resized
from xla_ops._types import Array, Kernel
from xla_ops._xla import expand_cpu, expand_loop_free, primitives
from xla_ops._xla.casts import cast, lengthened, varying_alike, widened
from xla_ops._xla.meshes import keeping_sharding, sharded_like


def expand(plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    """Repeat the `n` elements along `axis` by `counts`, then cut or pad that axis to `size`.

    `counts` has shape `(*batch, n)`, where `batch` leads `x.shape`, and holds signed indices in
    `0..size`. `padding` has shape `batch` and `x`'s accumulation dtype. The result is linear in `x`
    and `padding`.
    """
    return _expand_p.bind(*varying_alike(x, counts, padding), plan=plan)


def expand_ids(counts: Array, padding: Array, size: int, expand: Kernel = expand) -> Array:
    """The run that each output position belongs to, in `padding`'s dtype."""
    axis = counts.ndim - 1
    runs = keeping_sharding(counts, lax.broadcasted_iota(padding.dtype, counts.shape, axis))
    return expand(Expand(axis, size), runs, counts, jnp.broadcast_to(padding, counts.shape[:-1]))


def _source_ids(counts: Array, size: int) -> Array:
    """Run ids for a gather or scatter: padding points one past the last run."""
    return expand_ids(counts, jnp.asarray(counts.shape[-1], counts.dtype), size)


def _result_type(plan: Expand, x: Any, counts: Any, padding: Any) -> Any:
    return x.update(shape=resized(x.shape, *plan))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, plan: Expand) -> tuple[Array, Array]:
    x_dot, padding_dot = (ad.instantiate_zeros(tangents[index]) for index in (0, 2))
    return expand(plan, *primals), expand(plan, x_dot, primals[1], padding_dot)


def _transpose(
    cotangent: Any, x: Any, counts: Array, padding: Any, *, plan: Expand
) -> list[Array | None]:
    axis, size = plan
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
        sums = primitives.per_example(sum_example, batch_ndim)(widened(cotangent), ids)
        return cast(sums, operand.aval.dtype)

    return [summed(x, sum_runs), None, summed(padding, sum_padding)]


def _batch(
    operands: Sequence[Array], mapped: Sequence[int | None], *, plan: Expand
) -> tuple[Array, int]:
    axis, size = plan
    x, counts, padding = operands
    if mapped[0] is not None and mapped[1] is None and mapped[2] is None:
        # All examples share one layout, so the new axis is just more data.
        front = counts.ndim - 1
        x = jnp.moveaxis(x, mapped[0], front)
        return expand(Expand(axis + 1, size), x, counts, padding), front
    x, counts, padding = primitives.mapped_at_front(operands, mapped)
    if mapped[0] is None and x.size not in (0, counts.size):
        # Gathering from the shared rows spares the transpose one whole gradient per example.
        ids = _source_ids(counts, size)
        take = functools.partial(expand_loop_free.take_runs, widened(operands[0]), axis=axis)
        return cast(jax.vmap(take)(ids, padding), x.dtype), 0
    return expand(Expand(axis + 1, size), x, counts, padding), 0


def _lower(
    target: primitives.Target, plan: Expand, x: Array, counts: Array, padding: Array
) -> Array:
    padding = cast(padding, x.dtype)
    if not (x.size and plan.size):
        return lax.broadcast_in_dim(padding, resized(x.shape, *plan), tuple(range(padding.ndim)))
    if not exceeds(counts.shape[-1], 0):  # A gather needs an axis that is surely not empty.
        x, counts = lengthened(x, plan.axis), lengthened(counts, counts.ndim - 1)
    # Partitioning the loop across devices would put a collective into each of its steps.
    loops = target is primitives.Target.CPU and not is_symbolic(*x.shape, plan.size)
    lowering = expand_cpu.expand if loops else expand_loop_free.expand
    result = lowering(x, counts, padding, axis=plan.axis, size=plan.size)
    return sharded_like(x, result) if target is primitives.Target.PARTITIONED else result


_expand_p = primitives.define("expand", _result_type, _lower)
ad.primitive_jvps[_expand_p] = _jvp
ad.primitive_transposes[_expand_p] = _transpose
batching.primitive_batchers[_expand_p] = _batch
