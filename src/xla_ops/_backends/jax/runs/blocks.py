"""Scans and reduces runs block by block. No scatter of data is needed, so the order is fixed."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax.padding import in_blocks, shifted
from xla_ops._backends.jax.runs.ascending import set_at
from xla_ops._backends.jax.tuning import REDUCE_BLOCK, RUN_SCAN_BLOCK
from xla_ops._core.dtypes import identity
from xla_ops._core.shapes import resized

_OPERATIONS = {"sum": jnp.add, "max": jnp.maximum, "min": jnp.minimum}


def scanned(how: str, axis: int, terms: Array, begins: Array) -> Array:
    """Scan along `axis`, and start afresh wherever `begins`, which broadcasts to `terms`, is true.

    Each block is scanned in one fused pass, and then so are the blocks' last results.
    """
    combine, neutral = _OPERATIONS[how], identity(how, terms.dtype)
    shape, size, inner = terms.shape, terms.shape[axis], axis + 1
    terms, begins = (in_blocks(each, axis, min(size, RUN_SCAN_BLOCK)) for each in (terms, begins))
    blocks, length = terms.shape[axis : inner + 1]
    results, is_complete = terms, begins

    def including(earlier: Array) -> Array:
        return combine(results, jnp.where(is_complete, neutral, earlier))

    for distance in range(1, length):
        results = including(shifted(terms, (inner,), (distance,), neutral))
        is_complete |= shifted(begins, (inner,), (distance,))
    if blocks > 1:
        lasts = (lax.index_in_dim(each, -1, inner, False) for each in (results, is_complete))
        before = shifted(scanned(how, axis, *lasts), (axis,), (1,), neutral)
        results = including(jnp.expand_dims(before, inner))
    whole = results.reshape(resized(shape, axis, blocks * length))
    return lax.slice_in_dim(whole, 0, size, axis=axis)


def reduced(how: str, axis: int, x: Array, starts: Array, ends: Array) -> Array:
    """Reduce `x` along `axis`, between each example's `(*batch, n)` starts and ends."""
    (*batch, length), size = starts.shape, x.shape[axis]
    examples, lines = math.prod(batch), math.prod(x.shape[len(batch) : axis])
    # Examples lie end to end, since an index with a batch part keeps a gather from fusing.
    joined = x.reshape(examples, lines, size, -1).swapaxes(0, 1).reshape(lines, examples * size, -1)
    origins = lax.broadcasted_iota(np.uint32, (examples, length), 0) * size
    bounds = (each.astype(np.uint32).reshape(origins.shape) + origins for each in (starts, ends))
    results = _reduced_lines(how, joined, *(each.ravel() for each in bounds))
    parted = results.reshape(lines, examples, length, -1).swapaxes(0, 1)
    return parted.reshape(resized(x.shape, axis, length))


def _reduced_lines(how: str, x: Array, starts: Array, ends: Array) -> Array:
    """Reduce `(lines, size, row)` along its middle axis.

    A run reads the entries of the block that it ends in. All its earlier entries come as one value:
    each block reduces the run that is open at its end, and a scan carries that from block to block.
    """
    combine, neutral = _OPERATIONS[how], identity(how, x.dtype)
    blocks, last_blocks = in_blocks(x, 1, REDUCE_BLOCK), ends // REDUCE_BLOCK
    crosses = starts // REDUCE_BLOCK < last_blocks
    # Where the open run starts in each block. `REDUCE_BLOCK` means in an earlier block, and its
    # remainder of 0 then selects the whole block.
    openings = jnp.full(blocks.shape[1], REDUCE_BLOCK, starts.dtype)
    openings = set_at(openings, starts // REDUCE_BLOCK, starts % REDUCE_BLOCK, crosses)
    is_open = lax.iota(starts.dtype, REDUCE_BLOCK)[None] >= openings[:, None] % REDUCE_BLOCK
    tails = lax.reduce(jnp.where(is_open[None, ..., None], blocks, neutral), neutral, combine, [2])
    # The barriers keep XLA from computing these again for each of their many readers.
    tails = lax.optimization_barrier(tails)
    carried = scanned(how, 1, tails, (openings < REDUCE_BLOCK)[None, :, None])
    carried = lax.optimization_barrier(carried)

    def read(array: Array, places: Array, is_used: Array) -> Array:
        entries = array.at[:, places].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.where(is_used[None, :, None], entries, neutral)

    results = read(carried, jnp.maximum(last_blocks, 1) - 1, crosses)
    firsts = jnp.maximum(starts, last_blocks * REDUCE_BLOCK)
    limits = jnp.minimum(ends, x.shape[1] - 1)
    for places in (firsts + distance for distance in range(REDUCE_BLOCK - 1)):
        results = combine(results, read(x, jnp.minimum(places, limits), places < ends))
    return results
