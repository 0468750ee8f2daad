"""Rows for `segment_reduce`, `pack` and `unpack`, beside ids and a gather or a scatter."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops
from benchmarks import ragged
from benchmarks.ragged import geometric, row, segments_by_hand
from benchmarks.work import compare, jitted, torch


def ids_by_hand(counts, size):
    return jnp.repeat(jnp.arange(len(counts)), counts, total_repeat_length=size)


def reduced_by_hand(how, x, counts, ids=None):
    ids = ids_by_hand(counts, len(x)) if ids is None else ids
    scatter = getattr(jax.ops, "segment_sum" if how == "mean" else f"segment_{how}")
    result = scatter(x, ids, len(counts), indices_are_sorted=True)
    return (result.T / jnp.maximum(counts, 1).astype(x.dtype)).T if how == "mean" else result


def packed_by_hand(size, x, lengths):
    return x[segments_by_hand(size, jnp, lengths, total_repeat_length=size)]


def unpacked_by_hand(width, x, lengths):
    """A gather, which is faster than ids and a scatter."""
    places = jnp.arange(width)[None]
    inside = (places < lengths[:, None]).reshape(-1, width, *[1] * (x.ndim - 1))
    sources = (jnp.cumsum(lengths) - lengths)[:, None] + places
    return jnp.where(inside, x.at[sources].get(mode="clip"), 0)


def reduced_at(how, _, x, counts):
    ufunc, empty = (np.maximum, -np.inf) if how == "max" else (np.add, 0)
    result, present = np.full((len(counts), *x.shape[1:]), empty, x.dtype), counts > 0
    result[present] = ufunc.reduceat(x, (np.cumsum(counts) - counts)[present])
    return (result.T / np.float32(np.maximum(counts, 1))).T if how == "mean" else result


def reduced(rng, law, how, width=1, scale=1):
    sample, counts, size = ragged.draw(rng, law, width, scale)
    x = rng.random((size, *sample.shape[1:]), np.float32)
    work = compare(
        (x, counts),
        lambda x, counts: xla_ops.segment_reduce(x, how, counts=counts),
        functools.partial(reduced_by_hand, how),
        functools.partial(reduced_at, how),
        # Its mean of nothing is NaN.
        None
        if how == "mean"
        else lambda x, n: torch.segment_reduce(x, how, lengths=n, unsafe=True),
        tolerance=1e-4,
    )
    ids = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    given_ids = jitted(functools.partial(reduced_by_hand, how), x, counts, ids)
    return work._replace(contenders=work.contenders | {"jax.numpy, given ids": given_ids}, limit=x)


def padded_batch(rng, mean, entries, width):
    """Rows of four times the mean length, which cuts one in fifty, and where they hold data."""
    lengths = np.minimum(ragged.geometric_counts(rng, max(1, entries // mean), mean), 4 * mean)
    shape = (len(lengths), 4 * mean, *[width] * (width > 1))
    return rng.random(shape, np.float32), lengths


def mask_of(xp, lengths, width):
    return xp.arange(width)[None] < lengths[:, None]


def packed(rng, mean, width=1, scale=1):
    x, lengths = padded_batch(rng, mean, scale * ragged.OUTPUTS // width, width)
    size = int(lengths.sum())
    return compare(
        (x, lengths),
        lambda x, lengths: xla_ops.pack(x, lengths, output_size=size),
        functools.partial(packed_by_hand, size),
        lambda xp, x, lengths: x[mask_of(xp, lengths, x.shape[1])],
        lambda x, n: x[torch.arange(x.shape[1], device=x.device) < n[:, None]],
    )


def unpacked(rng, mean, width=1, scale=1):
    rows, lengths = padded_batch(rng, mean, scale * ragged.OUTPUTS // width // 4, width)
    longest = rows.shape[1]

    def by_mask(xp, x, lengths):
        result = xp.zeros(rows.shape, np.float32)
        result[mask_of(xp, lengths, longest)] = x
        return result

    return compare(
        (rows[mask_of(np, lengths, longest)], lengths),
        lambda x, lengths: xla_ops.unpack(x, lengths, max_length=longest),
        functools.partial(unpacked_by_hand, longest),
        by_mask,
    )


MEANS = (2, 5, 20, 100, 1000)
ROWS = {
    **{
        f"segment_{how}_{mean}": row(reduced, geometric(mean), how=how)
        for how in ("sum", "max")
        for mean in MEANS
    },
    "segment_sum_words": row(reduced, ragged.word_lengths, how="sum"),
    "segment_mean_5": row(reduced, geometric(5), how="mean"),
    **{
        f"segment_{how}_rows{n}": row(reduced, geometric(4), how=how, width=n)
        for how in ("sum", "max")
        for n in (3, 64)
    },
    **{
        f"{name}_{label}": functools.partial(function, **options)
        for name, function in [("pack", packed), ("unpack", unpacked)]
        for label, options in [
            *((mean, {"mean": mean}) for mean in MEANS),
            *((f"rows{n}", {"mean": 20, "width": n}) for n in (3, 64)),
        ]
    },
}
SCALABLE = {"segment_sum_5", "segment_max_1000", "pack_20", "unpack_20"}
