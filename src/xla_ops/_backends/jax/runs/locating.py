"""Loop-free ways to find the run that each position lies in, and the choice among them."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.casts import clipped, constant, unsigned
from xla_ops._backends.jax.padding import shifted
from xla_ops._backends.jax.primitives import Target, per_example
from xla_ops._backends.jax.runs.ascending import added, set_at
from xla_ops._backends.jax.runs.prefix_sums import prefix_sums
from xla_ops._core.dtypes import INT32_MAX, index_dtype
from xla_ops._core.shapes import is_symbolic

_WORD_BITS = 32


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
    # A saturating addition spares the GPU the kernels that would look for overflow.
    lengths = clipped(counts, 0, size + 1, unsigned(index_dtype(size)))
    sums = prefix_sums(lengths, _saturating_add)
    return jnp.minimum(sums, constant(size + 1, sums.dtype))


def _saturating_add(a: Array, b: Array) -> Array:
    return a + lax.min(b, ~a)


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
        return _by_bits(ends.reshape(-1, counts.shape[-1]), size).reshape(*ends.shape[:-1], size)
    if not target.is_one("gpu") or is_symbolic(size, *counts.shape):
        return prefix_sums(_endings(target, ends, size))

    # On a GPU, the additions for a stretch of empty runs would queue up at one address. So only
    # the last run that ends at a position writes there.
    def mark(ends: Array, counts: Array) -> Array:
        is_last = shifted(counts, (0,), (-1,), constant(1, counts.dtype)) > 0
        numbers, marks = lax.iota(ends.dtype, len(ends)) + 1, jnp.zeros(size, ends.dtype)
        # Not `set_at`: its mask would read `ends` again, and XLA would then store them.
        places = jnp.where(is_last, ends, size)
        return marks.at[places].set(numbers, mode="drop", wrap_negative_indices=False)

    return prefix_sums(per_example(mark, batch_ndim)(ends, counts), lax.max)


def run_begins(target: Target, counts: Array, size: int) -> Array:
    """Mark each position but the first at which a run or the padding begins."""
    ends = run_ends(target, counts, size)
    if not _fits_bits(target, counts, size):
        return _endings(target, ends, size) > 0
    words = _bitmap(ends.reshape(-1, counts.shape[-1]), size)
    bits = words[..., None] >> lax.iota(np.uint32, _WORD_BITS)[None, None] & 1
    return bits.reshape(*ends.shape[:-1], -1)[..., :size] > 0


def _endings(target: Target, ends: Array, size: int) -> Array:
    """Count the runs that end at each position."""

    def count(ends: Array) -> Array:
        return added(target, jnp.ones_like(ends), ends, 0, size)

    return per_example(count, ends.ndim - 1)(ends)


def _compares(target: Target, counts: Array, size: int) -> bool:
    if not (target.is_one("gpu") or target.is_one("tpu")) or is_symbolic(size, *counts.shape):
        return False
    return counts.shape[-1] <= tuning.FEW_RUNS or math.prod(counts.shape) * size <= tuning.FEW_PAIRS


def _fits_bits(target: Target, counts: Array, size: int) -> bool:
    if not target.is_one("gpu") or is_symbolic(size, *counts.shape):
        return False
    return 0 < math.prod(counts.shape[:-1]) * (size + 2 * _WORD_BITS) < INT32_MAX


def _uses_bits(target: Target, counts: Array, size: int) -> bool:
    return _fits_bits(target, counts, size) and tuning.BITMAP_MEAN_COUNT * counts.shape[-1] < size


def _has_entries(ends: Array) -> Array:
    return ends > shifted(ends, (1,), (1,))


def _bitmap(ends: Array, size: int) -> Array:
    """Return `(examples, words)`, with a bit at the end of each run that is not empty.

    Examples lie end to end, since an index with a batch part keeps a scatter or gather from fusing.
    """
    examples, words = len(ends), -(-size // _WORD_BITS)
    places = lax.broadcasted_iota(ends.dtype, ends.shape, 0) * words + ends // _WORD_BITS
    places = jnp.where(_has_entries(ends) & (ends < size), places, INT32_MAX)
    bits = np.uint32(1) << ends.astype(np.uint32) % _WORD_BITS
    bitmap = jnp.zeros(examples * words, np.uint32)
    bitmap = bitmap.at[places].add(bits, mode="drop", wrap_negative_indices=False)
    return bitmap.reshape(examples, words)


def _by_bits(ends: Array, size: int) -> Array:
    """Find the runs in a bitmap, so that the long prefix sum is over words, not positions.

    Empty runs would share a bit. So the bits count only the other runs, and a table maps that count
    to a run.
    """
    (examples, length), bitmap = ends.shape, _bitmap(ends, size)
    # The padding needs a slot too. Rounding up lets XLA fill the table with vector stores.
    slots = (length // _WORD_BITS + 1) * _WORD_BITS
    first_slots = lax.broadcasted_iota(np.uint32, bitmap.shape, 0) * slots
    after_word = lax.optimization_barrier(first_slots + prefix_sums(lax.population_count(bitmap)))

    def slot_at(bit: Array, word: Array, after_word: Array) -> Array:
        return after_word - lax.population_count(word & (~np.uint32(1) << bit))

    example, runs = (lax.broadcasted_iota(np.uint32, ends.shape, axis) for axis in (0, 1))
    lasts = jnp.maximum(ends, 1).astype(np.uint32) - 1
    last_words = example * bitmap.shape[1] + lasts // _WORD_BITS
    own_slots = slot_at(
        lasts % _WORD_BITS, *(_at(a.ravel(), last_words) for a in (bitmap, after_word))
    )
    table = jnp.full(examples * slots, length, ends.dtype)
    table = set_at(table, own_slots, runs.astype(ends.dtype), _has_entries(ends))
    bits = lax.iota(np.uint32, _WORD_BITS)[None, None]
    every_slot = slot_at(bits, bitmap[..., None], after_word[..., None])
    return _at(table, every_slot.reshape(examples, -1)[:, :size])


def _at(vector: Array, places: Array) -> Array:
    return vector.at[places].get(mode="promise_in_bounds")
