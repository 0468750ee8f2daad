"""Arithmetic on `(*batch, n)` counts and offsets that stay on the device."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify

from xla_ops._dims import exceeds
from xla_ops._limits import index_dtype
from xla_ops._types import Array
from xla_ops._xla.casts import at_least_32_bits, clipped, constant, unsigned
from xla_ops._xla.meshes import replicated
from xla_ops._xla.padding import lengthened


def prefix_sums(vectors: Array) -> Array:
    """Cumulative sums, spelled as the window reduction that XLA rewrites into a tree of sums.

    JAX 0.12 exports `cumsum` for CUDA as a composite whose fallback is a sequential loop.
    """
    *batch, length = vectors.shape
    if not exceeds(length, 0):  # A window may not be empty.
        return prefix_sums(lengthened(vectors, len(batch)))[..., :length]
    window, edges = (*[1] * len(batch), length), [*[(0, 0)] * len(batch), (length - 1, 0)]
    return lax.reduce_window(vectors, constant(0, vectors.dtype), lax.add, window, None, edges)


def saturated_totals(counts: Array, size: int) -> Array:
    """Unsigned cumulative sums of any counts, where `size + 1` stands for anything larger."""
    dtype = unsigned(index_dtype(size))
    beyond = constant(size + 1, dtype)
    totals = prefix_sums(clipped(counts, 0, size + 1, dtype))
    runs = lax.broadcasted_iota(index_dtype(counts.shape[-1]), counts.shape, counts.ndim - 1)
    # The sums may wrap, but only after one of them has passed `size`.
    first_beyond = jnp.min(
        runs, axis=-1, keepdims=True, initial=np.iinfo(runs.dtype).max, where=totals >= beyond
    )
    return jnp.where(runs < first_beyond, totals, beyond)


def distances(offsets: Array) -> Array:
    """The counts between offsets: unsigned, so that none wraps, and 0 where they decrease."""
    offsets = at_least_32_bits(offsets)
    differences = jnp.diff(offsets.astype(unsigned(offsets.dtype)), axis=-1)
    return jnp.where(offsets[..., 1:] < offsets[..., :-1], 0, differences)


def offsets_ascend(offsets: Array) -> Array:
    return (offsets[..., 1:] >= offsets[..., :-1]).all(axis=-1)


def report_errors(
    op: str, name: str, counts: Array, length: int, size: int, *, may_pad: bool
) -> None:
    """Report through checkify what known counts would raise."""
    counts = replicated(counts)
    lowest = clipped(counts, -(2**31), 0, np.int32).min(initial=0)
    checkify.check(lowest >= 0, f"{op}: `{name}` must not be negative, got {{}}", lowest)
    counts = jnp.broadcast_to(counts, (*counts.shape[:-1], length))
    totals = saturated_totals(counts, size).max(axis=-1, initial=0)
    limit = constant(size, totals.dtype)
    checkify.check(
        (totals <= limit).all(), f"{op}: `{name}` sums to more than `output_size` {size}"
    )
    if not may_pad:
        smallest = jnp.append(totals, limit).min()
        checkify.check(
            smallest >= limit,
            f"{op}: `{name}` sums to {{}}, less than `output_size` {size}. "
            "Pass `fill_value=` to pad.",
            smallest,
        )


def report_offset_errors(op: str, offsets: Array, size: int) -> None:
    """Report through checkify what known offsets would raise."""
    offsets = replicated(offsets)
    checkify.check((offsets[..., 0] == 0).all(), f"{op}: `offsets` must start at 0")
    checkify.check(offsets_ascend(offsets).all(), f"{op}: `offsets` must not decrease")
    counts = distances(offsets)
    report_errors(op, "offsets", counts, counts.shape[-1], size, may_pad=True)
