"""The primitives that read segment ids, along their last axis. Their plans end in a dtype."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax import library, primitives
from xla_ops._backends.jax.casts import clipped
from xla_ops._backends.jax.constraints import for_scatter
from xla_ops._backends.jax.padding import shifted
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs.prefix_sums import prefix_sums
from xla_ops._core import compat
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.formula import Linearity
from xla_ops._core.types import DType


def group(ids: Array, segments: int, dtype: DType) -> tuple[Array, Array]:
    order, counts = primitives.bind_any(_group_p, (segments, dtype), ids)
    return order, counts


def _group_types(plan: tuple[int, DType], ids: Any) -> list[Any]:
    shapes = ids.shape, (*ids.shape[:-1], plan[0])
    return [compat.retyped(ids, shape=shape, dtype=plan[1], weak_type=False) for shape in shapes]


def _lower_group(target: Target, plan: tuple[int, DType], ids: Array) -> list[Array]:
    (segments, dtype), (*batch, size) = plan, ids.shape
    if library.serves(target) and ids.size and segments:
        lines = ids.reshape(-1, size)
        results = [(lines.shape, dtype), ((lines.shape[0], segments), dtype)]
        order, counts = library.call("group_v2", results, lines)
        return [order.reshape(ids.shape), counts.reshape(*batch, segments)]
    keys = clipped(ids, -1, segments, index_dtype(segments))
    keys = jnp.where(keys < 0, segments, keys)
    order = lax.sort_key_val(keys, lax.broadcasted_iota(dtype, ids.shape, len(batch)))[1]

    def count(keys: Array) -> Array:
        keys = for_scatter(target.devices, keys, 0, segments)
        return jnp.zeros(segments, dtype).at[keys].add(1, mode="drop", wrap_negative_indices=False)

    return [order, primitives.per_example(count, len(batch))(keys)]


def id_positions(ids: Array, dtype: DType) -> Array:
    return primitives.bind(_positions_p, dtype, ids)


def _lower_positions(target: Target, dtype: DType, ids: Array) -> Array:
    if library.serves(target) and ids.size:
        lines = ids.reshape(-1, ids.shape[-1])
        return library.call("id_positions_v2", [(lines.shape, dtype)], lines)[0].reshape(ids.shape)
    places = lax.broadcasted_iota(index_dtype(ids.shape[-1]), ids.shape, ids.ndim - 1)
    begins = ids != shifted(ids, (ids.ndim - 1,), (1,))
    return (places - prefix_sums(jnp.where(begins, places, 0), lax.max)).astype(dtype)


_group_p = primitives.define(
    "group", Linearity.LINEAR, _group_types, _lower_group, multiple_results=True
)
_positions_p = primitives.define(
    "id_positions",
    Linearity.LINEAR,
    lambda dtype, ids: compat.retyped(ids, dtype=dtype, weak_type=False),
    _lower_positions,
)
