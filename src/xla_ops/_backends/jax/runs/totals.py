"""How runs lie, and arithmetic on `(*batch, n)` counts and offsets that stay on the device."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax.casts import at_least_32_bits, clipped, constant, unsigned
from xla_ops._backends.jax.runs.scanning import prefix_sums
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.types import Shape


@dataclass(frozen=True)
class Expand:
    """Runs lie along `axis`, and are cut or padded to `size`."""

    axis: int
    size: int


@dataclass(frozen=True)
class Extreme(Expand):
    largest: bool


@dataclass(frozen=True)
class Slots(Expand):
    """In its other form, each run has `width` entries on a further axis."""

    width: int
    unpacks: bool

    def result_shape(self, shape: Shape, runs: int) -> Shape:
        middle = (runs, self.width) if self.unpacks else (self.size,)
        return (*shape[: self.axis], *middle, *shape[self.axis + 3 - len(middle) :])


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


def run_lengths(counts: Array, length: int, size: int) -> Array:
    """Any `length` counts, or one for all, in a dtype that the primitives take."""
    dtype = index_dtype(length, size)
    if counts.dtype not in (dtype, np.int64):
        counts = clipped(counts, 0, size, dtype)
    return jnp.broadcast_to(counts, (*counts.shape[:-1], length))


def offsets_ascend(offsets: Array) -> Array:
    return (offsets[..., 1:] >= offsets[..., :-1]).all(axis=-1)
