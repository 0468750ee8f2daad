"""Three loop-free ways to find the run that each position lies in, and the choice among them."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.casts import clipped, constant, unsigned
from xla_ops._backends.jax.primitives import Target, per_example
from xla_ops._backends.jax.runs.ascending import added
from xla_ops._backends.jax.runs.prefix_sums import prefix_sums
from xla_ops._core.dtypes import INT32_MAX, index_dtype
from xla_ops._core.shapes import is_symbolic

_WORD_BITS = 32
_DROPPING: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


def saturated_totals(counts: Array, size: int) -> Array:
    """Return unsigned cumulative sums of any counts. A sum above `size` becomes `size + 1`."""
    dtype = unsigned(index_dtype(size))
    beyond = constant(size + 1, dtype)
    totals = prefix_sums(clipped(counts, 0, size + 1, dtype))
    runs = lax.broadcasted_iota(index_dtype(counts.shape[-1]), counts.shape, counts.ndim - 1)
    # The sums may wrap, but only after one of them has passed `size`.
    first_beyond = jnp.min(
        runs, axis=-1, keepdims=True, initial=np.iinfo(runs.dtype).max, where=totals >= beyond
    )
    return jnp.where(runs < first_beyond, totals, beyond)


def totals(target: Target, counts: Array, size: int) -> Array:
    """Return the values of `saturated_totals`, in a form that XLA can share with `run_ids`."""
    if not target.is_one("gpu") or is_symbolic(size, *counts.shape):
        return saturated_totals(counts, size)
    if _uses_bits(target, counts, size):
        return _totals_and_ranks(counts, size)[0]
    return _capped_sums(clipped(counts, 0, size + 1, unsigned(index_dtype(size))), size)


def run_ends(target: Target, counts: Array, size: int) -> Array:
    dtype = index_dtype(counts.shape[-1], size)
    return jnp.minimum(totals(target, counts, size), size).astype(dtype)


def run_ids(target: Target, counts: Array, size: int) -> Array:
    """Count the runs that have ended by each of `size` positions."""
    ends, batch_ndim = run_ends(target, counts, size), counts.ndim - 1
    if _compares(target, counts, size):
        places = lax.broadcasted_iota(ends.dtype, (*ends.shape, size), ends.ndim)
        return (places >= ends[..., None]).sum(axis=-2, dtype=ends.dtype)
    if _uses_bits(target, counts, size):
        vectors = ends, _totals_and_ranks(counts, size)[1].astype(ends.dtype), counts > 0
        ids = _by_bits(size, *(vector.reshape(-1, counts.shape[-1]) for vector in vectors))
        return ids.reshape(*counts.shape[:-1], size)

    def count_endings(ends: Array) -> Array:
        return added(target, jnp.ones_like(ends), ends, 0, size)

    return prefix_sums(per_example(count_endings, batch_ndim)(ends))


def _compares(target: Target, counts: Array, size: int) -> bool:
    if not (target.is_one("gpu") or target.is_one("tpu")) or is_symbolic(size, *counts.shape):
        return False
    return counts.shape[-1] <= tuning.FEW_RUNS or math.prod(counts.shape) * size <= tuning.FEW_PAIRS


def _uses_bits(target: Target, counts: Array, size: int) -> bool:
    if not target.is_one("gpu") or is_symbolic(size, *counts.shape):
        return False
    pays = tuning.BITMAP_MEAN_COUNT * counts.shape[-1] < size
    fits = math.prod(counts.shape[:-1]) * (size + _WORD_BITS) < INT32_MAX
    return pays and fits and not _compares(target, counts, size)


def _capped_sums(lengths: Array, size: int) -> Array:
    """Sum with a saturating addition, which spares the GPU kernels that would look for overflow."""
    sums = prefix_sums(lengths, lambda a, b: a + lax.min(b, ~a))
    return jnp.minimum(sums, constant(size + 1, sums.dtype))


def _totals_and_ranks(counts: Array, size: int) -> Array:
    """Return the running totals, and the running number of runs that are not empty.

    The two are stacked, so that they share their GPU kernels.
    """
    lengths = clipped(counts, 0, size + 1, np.dtype(np.uint32))
    return _capped_sums(jnp.stack([lengths, jnp.minimum(lengths, 1)]), size)


def _by_bits(size: int, ends: Array, ranks: Array, is_present: Array) -> Array:
    """Mark each run's end with a bit, so that the long prefix sum is over words, not positions.

    Empty runs would share a bit. So the bits count only the other runs, and a table maps that count
    to a run. Examples lie end to end in both the bitmap and the table, since an index with a batch
    part keeps a gather from fusing.
    """
    (examples, length), words, one = ends.shape, -(-size // _WORD_BITS), np.uint32(1)
    example, runs = (lax.broadcasted_iota(ends.dtype, ends.shape, axis) for axis in (0, 1))
    word = jnp.where(is_present & (ends < size), example * words + ends // _WORD_BITS, INT32_MAX)
    bit = one << ends.astype(np.uint32) % _WORD_BITS
    bitmap = jnp.zeros(examples * words, np.uint32).at[word].add(bit, **_DROPPING)
    # Even the dropped slots differ, or XLA's deterministic mode would sort them.
    slot = jnp.where(is_present, example * (length + 1) + ranks - 1, ~(example * length + runs))
    table = jnp.full(examples * (length + 1), length, ends.dtype)
    table = table.at[slot].set(runs, unique_indices=True, **_DROPPING)

    bitmap = bitmap.reshape(examples, words)
    first_slots = lax.broadcasted_iota(np.uint32, bitmap.shape, 0) * (length + 1)
    after_word = first_slots + prefix_sums(lax.population_count(bitmap))
    later_bits = bitmap[..., None] & (~one << lax.iota(np.uint32, _WORD_BITS))[None, None]
    slots = after_word[..., None] - lax.population_count(later_bits)
    return table.at[slots.reshape(examples, -1)[:, :size]].get(mode="promise_in_bounds")
