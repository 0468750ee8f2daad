"""Arithmetic on counts that stay on the device."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify

from xla_ops._kinds import is_jax
from xla_ops._types import Array
from xla_ops._xla.casts import clipped, index_dtype


def stacked(entries: Sequence[int | Array]) -> Array:
    """Python integers and 0-d arrays of mixed dtypes as one array, saturating on overflow."""
    # Unsigned would lose the sign, which `report_errors` needs.
    dtype = jax.dtypes.canonicalize_dtype(np.int64)
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return jnp.stack(
        [
            clipped(entry, low, high, dtype)
            if is_jax(entry)
            else np.asarray(min(max(entry, low), high), dtype)
            for entry in entries
        ]
    )


def prefix_sums(vector: Array) -> Array:
    """Cumulative sums, spelled as the window reduction that XLA rewrites into a tree of sums.

    JAX 0.12 exports `cumsum` for CUDA as a composite whose fallback is a sequential loop.
    """
    length = len(vector)
    if length == 0:
        return vector
    zero = vector.dtype.type(0)
    return lax.reduce_window(vector, zero, lax.add, (length,), (1,), [(length - 1, 0)])


def running_totals(counts: Array) -> Array:
    """Cumulative sums of 1-d counts, in the unsigned type of their width.

    For counts of at most `size + 1`, where `size` fits the signed type, the sums are exact up to
    and including the first that exceeds `size`. Later ones may have wrapped.
    """
    return prefix_sums(counts.astype(f"uint{8 * counts.dtype.itemsize}"))


def report_errors(
    op: str, name: str, counts: Array, length: int, size: int, *, may_pad: bool
) -> None:
    """Report through checkify what known counts would raise."""
    if counts.size:
        lowest = clipped(counts, -(2**31), 0, np.int32).min()
        checkify.check(lowest >= 0, f"{op}: `{name}` must not be negative, got {{}}", lowest)
    unsigned = np.dtype(f"uint{8 * index_dtype(size).itemsize}")
    totals = running_totals(jnp.broadcast_to(clipped(counts, 0, size + 1, unsigned), (length,)))
    total, limit = totals.max(initial=0), unsigned.type(size)
    checkify.check(total <= limit, f"{op}: `{name}` sums to more than `output_size` {size}")
    if not may_pad:
        checkify.check(
            total >= limit,
            f"{op}: `{name}` sums to {{}}, less than `output_size` {size}. "
            "Pass `fill_value=` to pad.",
            total,
        )
