"""Adds terms to the rows of a table, accurately even for a row that gets very many terms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import layout
from xla_ops._backends.jax.casts import constant
from xla_ops._backends.jax.constraints import for_scatter
from xla_ops._backends.jax.primitives import Target, per_example
from xla_ops._backends.jax.tuning import SUM_BLOCK
from xla_ops._core.dtypes import index_dtype, is_inexact
from xla_ops._core.shapes import exceeds, on_axis, resized
from xla_ops._reference.steps import Runs

# 2**32 over the golden ratio. Its multiples spread evenly, whatever their stride.
_SPREADER = np.uint32(2654435769)
# Two levels of spare rows keep every sum short, up to `SUM_BLOCK**3` terms for one row.
_LEVELS = 2


def scattered(target: Target, axis: int, length: int, terms: Array, rows: Array) -> Array:
    """Return `length` rows, each the sum of its `terms`. Terms for row `length` are left out."""
    are_float32_scalars = terms.ndim == rows.ndim and terms.dtype == np.float32
    method = (
        _added_in_float64 if target.is_one("gpu") and are_float32_scalars else _added_accurately
    )
    add = functools.partial(method, target, axis - rows.ndim + 1, length)
    return per_example(add, rows.ndim - 1)(terms, rows)


def clipped_take(x: Array, indices: Array, axis: int = 0) -> Array:
    return x.at[on_axis(indices, axis)].get(mode="clip", wrap_negative_indices=False)


def _added(target: Target, axis: int, table: Array, terms: Array, rows: Array) -> Array:
    terms = for_scatter(target.devices, terms, axis)
    rows = for_scatter(target.devices, rows, 0, table.shape[axis])
    return table.at[on_axis(rows, axis)].add(terms, mode="drop", wrap_negative_indices=False)


def _added_in_float64(target: Target, axis: int, length: int, terms: Array, rows: Array) -> Array:
    """For scalars on a GPU, this is three times as fast as spare rows. For wider rows it loses."""
    with jax.enable_x64(True):
        table = jnp.zeros(length, np.float64)
        return _added(target, axis, table, terms.astype(np.float64), rows).astype(terms.dtype)


def _added_accurately(target: Target, axis: int, length: int, terms: Array, rows: Array) -> Array:
    """Scatter terms, and give a much-used row one spare row for every `SUM_BLOCK` of its terms.

    A scatter adds term by term, which is inaccurate for long sums. The spare rows follow the table,
    and are added to their row in the same way.
    """
    # The number of terms, and then that of the spare rows at each level.
    sizes, levels = [rows.shape[0]], _LEVELS if is_inexact(terms.dtype) else 0
    while len(sizes) <= levels and not exceeds(SUM_BLOCK + 1, sizes[-1]):
        # This makes one more spare row than needed: on a mesh, JAX 0.10 can miscompile a scatter of
        # a single row.
        sizes.append(sizes[-1] // SUM_BLOCK + 1)
    first, total = length, length + sum(sizes[1:])
    table = jnp.zeros(resized(terms.shape, axis, total), terms.dtype)
    dtype = index_dtype(total, sizes[0])
    rows, end, dropped = rows.astype(dtype), constant(length, dtype), constant(total, dtype)
    for spares in sizes[1:]:
        places, owners = _dealt_out(target, length, rows, first, spares)
        table = _added(target, axis, table, terms, jnp.where(rows < end, places, dropped))
        # A scatter that read its own table could not be in place.
        terms = lax.optimization_barrier(lax.slice_in_dim(table, first, first + spares, axis=axis))
        rows, first = owners, first + spares
    table = _added(target, axis, table, terms, jnp.where(rows < end, rows, dropped))
    # XLA would cut the table before that scatter, where the copy cannot fuse with what follows.
    return lax.slice_in_dim(lax.optimization_barrier(table), 0, length, axis=axis)


def _dealt_out(
    target: Target, length: int, rows: Array, first: int, spares: int
) -> tuple[Array, Array]:
    """Return the row or spare row for each term, and the row that owns each spare row.

    A hash of each term's position chooses among its row's spare rows, which needs no sort.
    """
    dtype = rows.dtype
    extra = _added(target, 0, jnp.zeros(length, dtype), jnp.ones_like(rows), rows) // SUM_BLOCK
    hashes = (lax.iota(np.uint32, rows.shape[0]) * _SPREADER >> 8).astype(dtype)
    choices = hashes % (clipped_take(extra, rows) + 1)
    firsts = clipped_take(layout.bounds(Runs(extra, spares)).astype(dtype), rows)
    places = jnp.where(choices > 0, constant(first, dtype) + firsts + choices - 1, rows)
    return places, layout.ids(Runs(extra, spares), jnp.asarray(constant(length, dtype)))
