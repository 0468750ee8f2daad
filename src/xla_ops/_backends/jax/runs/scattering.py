"""Adds terms to the rows of a table, accurately even for a row that gets very many terms."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import layout
from xla_ops._backends.jax.casts import constant
from xla_ops._backends.jax.constraints import for_scatter
from xla_ops._backends.jax.padding import padded
from xla_ops._backends.jax.primitives import Target, per_example
from xla_ops._backends.jax.tuning import SUM_BLOCK
from xla_ops._core.dtypes import index_dtype, is_inexact
from xla_ops._core.shapes import exceeds, on_axis, resized
from xla_ops._reference.steps import Runs

# 2**32 over the golden ratio. Its multiples spread evenly, whatever their stride.
_SPREADER = np.uint32(2654435769)


def scattered(target: Target, axis: int, length: int, terms: Array, rows: Array) -> Array:
    """Return `length` rows, each the sum of its `terms`. Terms for row `length` are left out."""
    table = jnp.zeros(resized(terms.shape, axis, length), terms.dtype)
    add = functools.partial(_added_accurately, target, axis - rows.ndim + 1, 2)
    return per_example(add, rows.ndim - 1)(table, terms, rows)


def clipped_take(x: Array, indices: Array, axis: int = 0) -> Array:
    return x.at[on_axis(indices, axis)].get(mode="clip", wrap_negative_indices=False)


def _added(target: Target, axis: int, table: Array, terms: Array, rows: Array) -> Array:
    terms = for_scatter(target.devices, terms, axis)
    rows = for_scatter(target.devices, rows, 0, table.shape[axis])
    return table.at[on_axis(rows, axis)].add(terms, mode="drop", wrap_negative_indices=False)


def _added_accurately(
    target: Target, axis: int, levels: int, table: Array, terms: Array, rows: Array
) -> Array:
    """Scatter terms, and give a much-used row one spare row for every `SUM_BLOCK` of its terms.

    A scatter adds term by term, which is inaccurate for long sums. A hash of each term's position
    deals the terms out among the spare rows, which needs no sort. The spare rows are then added to
    their row in the same way.
    """
    length, size = table.shape[axis], rows.shape[0]
    if not levels or exceeds(SUM_BLOCK + 1, size) or not is_inexact(table.dtype):
        return _added(target, axis, table, terms, rows)
    # This makes one more spare row than needed: on a mesh, JAX 0.10 can miscompile a scatter of a
    # single row.
    spares = size // SUM_BLOCK + 1
    dtype = index_dtype(length + spares, size)
    rows, end = rows.astype(dtype), constant(length, dtype)
    extra = _added(target, 0, jnp.zeros(length, dtype), jnp.ones_like(rows), rows) // SUM_BLOCK
    hashes = (lax.iota(np.uint32, size) * _SPREADER >> 8).astype(dtype)
    choices = hashes % (clipped_take(extra, rows) + 1)
    firsts = clipped_take(layout.bounds(Runs(extra, spares)).astype(dtype), rows)
    places = jnp.where(choices > 0, end + firsts + choices - 1, rows)
    places = jnp.where(rows < end, places, constant(length + spares, dtype))
    edges = resized(((0, 0),) * table.ndim, axis, (0, spares))
    sums = _added(target, axis, padded(table, edges), terms, places)
    table, rest = lax.split(sums, (length, spares), axis)
    return _added_accurately(
        target, axis, levels - 1, table, rest, layout.ids(Runs(extra, spares), jnp.asarray(end))
    )
