"""Rows for ragged repeat. Counts are always arguments of the jitted functions, never constants."""

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops
from benchmarks.work import Work, compare, jitted, to_torch, torch


def uniform_counts(rng, shape, highest):
    return rng.integers(0, highest + 1, shape, dtype=np.int32)


def skewed_counts(rng, length):
    """90% zeros; the rest follow a Pareto tail."""
    tail = np.minimum(1 + 30 * rng.pareto(1.2, length), 2**17).astype(np.int32)
    return np.where(rng.random(length) < 0.9, 0, tail)


def jax_repeats(size, axis=0):
    return (
        lambda x, counts: xla_ops.repeat(x, counts, axis, output_size=size),
        lambda x, counts: jnp.repeat(x, counts, axis, total_repeat_length=size),
    )


def with_numpy_counts(work, repeat, counts):
    """NumPy is given counts of its own index type, so that it is not charged for a cast."""
    if "NumPy" in work.contenders:
        indices = counts.astype(np.intp)
        work.contenders["NumPy"] = lambda: repeat(indices)
    return work


def ragged(rng, counts, row_shape=()):
    x, size = rng.random((len(counts), *row_shape), np.float32), int(counts.sum())
    work = compare(
        (x, counts),
        *jax_repeats(size),
        lambda xp, x, counts: xp.repeat(x, counts, 0),
        lambda x, counts: x.repeat_interleave(counts, 0, output_size=size),
        portable=False,
    )
    return with_numpy_counts(work, lambda counts: np.repeat(x, counts, 0), counts)


def index_form(counts):
    size, ids = int(counts.sum()), np.arange(len(counts), dtype=np.int32)
    work = compare(
        (counts,),
        lambda counts: xla_ops.repeat_interleave(counts, output_size=size),
        lambda counts: jnp.repeat(jnp.arange(len(counts)), counts, total_repeat_length=size),
        lambda xp, counts: xp.repeat(ids, counts),
        lambda counts: torch.repeat_interleave(counts, output_size=size),
        portable=False,
    )
    return with_numpy_counts(work, ids.repeat, counts)


def batched(rng, by_vmap):
    # The libraries pad differently, so every example has the same total.
    counts = rng.permuted(np.tile(uniform_counts(rng, 4096, 8), (64, 1)), axis=1)
    x, size = rng.random(counts.shape, np.float32), int(counts[0].sum())
    ours, theirs = map(jax.vmap, jax_repeats(size))
    work = compare(
        (x, counts),
        ours if by_vmap else lambda x, n: xla_ops.repeat(x, n, 1, output_size=size, batch_dims=1),
        theirs,
        lambda xp, x, counts: xp.repeat(x, counts.ravel()).reshape(64, size),
        lambda x, n: x.repeat_interleave(n.ravel(), output_size=64 * size).reshape(64, size),
        portable=False,
    )
    return with_numpy_counts(work, lambda n: np.repeat(x, n.ravel()).reshape(64, size), counts)


def pulled_back(repeat):
    return lambda x, counts, cotangent: jax.vjp(lambda x: repeat(x, counts), x)[1](cotangent)[0]


def backward(rng, counts):
    x, size = rng.random(len(counts), np.float32), int(counts.sum())
    cotangent = rng.random(size, np.float32)
    contenders = {
        name: jitted(pulled_back(repeat), x, counts, cotangent)
        for name, repeat in zip(("xla_ops", "jax.numpy"), jax_repeats(size), strict=True)
    }
    if torch:
        leaf, seed = to_torch(x).requires_grad_(), to_torch(cotangent)
        result = leaf.repeat_interleave(to_torch(counts), output_size=size)
        contenders["PyTorch"] = lambda: torch.autograd.grad(result, leaf, seed, True)[0]
    expected = np.bincount(np.repeat(np.arange(len(x)), counts), cotangent, len(x))
    return Work(contenders, expected, cotangent, tolerance=1e-5)


def weighted_sum(rng, counts):
    size = int(counts.sum())
    x, weights = rng.random(len(counts), np.float32), rng.random(size, np.float32)
    ours, theirs = jax_repeats(size)
    work = compare(
        (x, counts, weights),
        lambda x, counts, weights: jnp.sum(ours(x, counts) * weights),
        lambda x, counts, weights: jnp.sum(theirs(x, counts) * weights),
        lambda xp, x, counts, weights: xp.sum(xp.repeat(x, counts) * weights),
        lambda x, counts, weights: (x.repeat_interleave(counts, output_size=size) * weights).sum(),
        portable=False,
        tolerance=1e-4,
    )
    return work._replace(copied=weights)


# Each of these takes a factor for its length.
SCALABLE = {
    "ragged_short": lambda rng, k=1: ragged(rng, uniform_counts(rng, k * 2**20, 8)),
    "ragged_long": lambda rng, k=1: ragged(rng, uniform_counts(rng, k * 2**14, 512)),
    "moe_ids": lambda rng, k=1: index_form(uniform_counts(rng, k * 256, 1024)),
    "ragged_skewed": lambda rng, k=1: ragged(rng, skewed_counts(rng, k * 2**18)),
    "ragged_rows": lambda rng, k=1: ragged(rng, uniform_counts(rng, k * 2**14, 8), (64,)),
    "ragged_grad_short": lambda rng, k=1: backward(rng, uniform_counts(rng, k * 2**20, 8)),
    "ragged_grad_long": lambda rng, k=1: backward(rng, uniform_counts(rng, k * 2**14, 512)),
}
ROWS = {
    **SCALABLE,
    "ragged_vmap": lambda rng: batched(rng, by_vmap=True),
    "ragged_batch_dims": lambda rng: batched(rng, by_vmap=False),
    "fused_repeat_sum": lambda rng: weighted_sum(rng, uniform_counts(rng, 2**20, 8)),
}
