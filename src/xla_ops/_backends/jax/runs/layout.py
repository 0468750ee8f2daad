"""Primitives for what counts say by themselves. On the CPU they spare XLA's slow prefix sums.

`counts` has shape `(*batch, n)` and is as `rules.run_step` takes it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import library, primitives
from xla_ops._backends.jax.casts import unsigned
from xla_ops._backends.jax.mesh.constraints import sharded_like
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import native, portable
from xla_ops._core import compat
from xla_ops._core.compat import Primitive
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.kernel import Linearity
from xla_ops._core.shapes import resized
from xla_ops._core.types import DType


def ids(size: int, counts: Array, padding: Array) -> Array:
    """The run that each of `size` positions belongs to, in `padding`'s dtype."""
    padding = jnp.broadcast_to(padding, counts.shape[:-1])
    return primitives.bind(_ids_p, size, counts, padding)


def positions(size: int, counts: Array) -> Array:
    """The index of each of `size` positions within its run, and 0 in the padding."""
    return primitives.bind(_positions_p, size, counts)


def total(size: int, counts: Array) -> Array:
    """The unsigned `(*batch, 1)` sums, where `size + 1` stands for anything larger."""
    return primitives.bind(_total_p, size, counts)


def bounds(size: int, counts: Array) -> Array:
    """Where each run starts, and then where the last ends, all at most `size`."""
    return primitives.bind(_bounds_p, size, counts)


def _define(name: str, last_axis: Callable[..., tuple[int, DType]], **rules: Any) -> Primitive:
    """Both modules of lowerings have a function `name`. `last_axis` is given its arguments."""

    def result_type(size: int, counts: Any, *others: Any) -> Any:
        length, dtype = last_axis(size, counts, *others)
        shape = resized(counts.shape, counts.ndim - 1, length)
        return compat.retyped(counts, shape=shape, dtype=dtype, weak_type=False)

    def lower(target: Target, size: int, counts: Array, *others: Array) -> Array:
        if library.serves(target) and counts.size and size:
            result: Array = getattr(native, name)(size, counts, *others)
        else:
            result = getattr(portable, name)(target, size, counts, *others)
        follows_counts = target.is_partitioned and name in ("ids", "positions")
        return sharded_like(counts, result) if follows_counts else result

    return primitives.define(name, Linearity.LINEAR, result_type, lower, **rules)


def _batch_ids(operands: Sequence[Array], mapped: Any, *, plan: int) -> tuple[Array, int]:
    if mapped[0] is not None:
        return ids(plan, *primitives.mapped_at_front(operands, mapped)), 0
    # Only the padding differs, so the counts are not copied.
    counts, padding = operands[0], jnp.moveaxis(operands[1], mapped[1], 0)
    shared = ids(plan, counts, jnp.asarray(counts.shape[-1]).astype(counts.dtype))[None]
    return jnp.where(shared < counts.shape[-1], shared.astype(padding.dtype), padding[..., None]), 0


_ids_p = _define("ids", lambda size, _, padding: (size, padding.dtype), batch=_batch_ids)
_positions_p = _define("positions", lambda size, _: (size, index_dtype(size)))
_total_p = _define("total", lambda size, _: (1, unsigned(index_dtype(size))))
_bounds_p = _define("bounds", lambda size, counts: (counts.shape[-1] + 1, index_dtype(size)))
