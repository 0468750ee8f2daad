"""Rows for ragged repeat. Counts are always arguments of the jitted functions, never constants."""

import functools
import re
from pydoc_data.topics import topics

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops
from benchmarks.work import Work, compare, jitted, to_torch, torch

# About this many values in each result.
OUTPUTS = 4_000_000


def geometric_counts(rng, length, mean):
    """Zeros and a tail, which a bounded law would lack."""
    return (rng.geometric(1 / (1 + mean), length) - 1).astype(np.int32)


def geometric(mean):
    """A law takes the random generator and about how many rows the counts should sum to."""
    return lambda rng, rows: geometric_counts(rng, max(1, int(rows / mean)), mean)


def skewed(rng, rows):
    """90% zeros; the rest follow a Pareto tail."""
    length = rows // 15
    tail = np.minimum(1 + 30 * rng.pareto(1.2, length), 2**17).astype(np.int32)
    return np.where(rng.random(length) < 0.9, 0, tail)


def word_lengths(rng, rows):
    """The words of Python's language reference, shuffled so that no predictor can learn them."""
    lengths = np.int32([len(word) for word in re.findall(r"\w+", "".join(topics.values()))])
    return rng.choice(lengths, int(rows / lengths.mean()))


def jax_repeats(size, axis=0):
    return (
        lambda x, counts: xla_ops.repeat(x, counts, axis, output_size=size),
        lambda x, counts: jnp.repeat(x, counts, axis, total_repeat_length=size),
    )


def with_numpy_counts(work, repeat, counts):
    """NumPy is given counts of its own index type, so that it is not charged for a cast."""
    indices = counts.astype(np.intp)
    work.contenders["NumPy"] = lambda: repeat(indices)
    return work


def draw(rng, law, width=1, scale=1):
    """Values in rows of `width`, their counts, and the sum of those."""
    counts = law(rng, scale * OUTPUTS // width)
    x = rng.random((len(counts), width) if width > 1 else len(counts), np.float32)
    return x, counts, int(counts.sum())


def repeated(x, counts, axis):
    size = int(counts.sum())
    work = compare(
        (x, counts),
        *jax_repeats(size, axis),
        lambda xp, x, counts: xp.repeat(x, counts, axis),
        lambda x, counts: x.repeat_interleave(counts, axis, output_size=size),
    )
    return with_numpy_counts(work, lambda counts: np.repeat(x, counts, axis), counts)


def ragged(rng, law, width=1, dtype=np.float32, scale=1):
    x, counts, _ = draw(rng, law, width, scale)
    return repeated((255 * x).astype(dtype), counts, 0)


def last_axis(rng, law, lines=1000):
    """Many lines that share their counts."""
    counts = law(rng, OUTPUTS // lines)
    return repeated(rng.random((lines, len(counts)), np.float32), counts, 1)


def index_form(rng, law, scale=1):
    _, counts, size = draw(rng, law, scale=scale)
    ids = np.arange(len(counts), dtype=np.int32)
    work = compare(
        (counts,),
        lambda counts: xla_ops.repeat_interleave(counts, output_size=size),
        lambda counts: jnp.repeat(jnp.arange(len(counts)), counts, total_repeat_length=size),
        lambda xp, counts: xp.repeat(ids, counts),
        lambda counts: torch.repeat_interleave(counts, output_size=size),
    )
    return with_numpy_counts(work, ids.repeat, counts)


def segments_by_hand(size, xp, counts, **options):
    ids = xp.repeat(xp.arange(len(counts), dtype=np.int32), counts, **options)
    starts = xp.cumsum(counts, dtype=np.int32) - counts
    return ids, xp.arange(size, dtype=np.int32) - starts[ids]


def segments(rng, law, scale=1):
    _, counts, size = draw(rng, law, scale=scale)
    by_hand = functools.partial(segments_by_hand, size)
    work = compare(
        (counts,),
        lambda counts: xla_ops.segments(counts, output_size=size)[:2],
        functools.partial(by_hand, jnp, total_repeat_length=size),
        by_hand,
    )
    return work._replace(limit=np.stack(work.expected))


def batched(rng, law, by_vmap, examples=60):
    # The libraries pad differently, so every example has the same total.
    counts = rng.permuted(np.tile(law(rng, OUTPUTS // examples), (examples, 1)), axis=1)
    x, size = rng.random(counts.shape, np.float32), int(counts[0].sum())
    ours, theirs = map(jax.vmap, jax_repeats(size))
    work = compare(
        (x, counts),
        ours if by_vmap else lambda x, n: xla_ops.repeat(x, n, 1, output_size=size, batch_dims=1),
        theirs,
        lambda xp, x, counts: xp.repeat(x, counts.ravel()).reshape(-1, size),
        lambda x, n: x.repeat_interleave(n.ravel(), output_size=examples * size).reshape(-1, size),
    )
    return with_numpy_counts(work, lambda n: np.repeat(x, n.ravel()).reshape(-1, size), counts)


def pulled_back(repeat):
    return lambda x, counts, cotangent: jax.vjp(lambda x: repeat(x, counts), x)[1](cotangent)[0]


def backward(rng, law, width=1, scale=1):
    x, counts, size = draw(rng, law, width, scale)
    cotangent = rng.random((size, *x.shape[1:]), np.float32)
    contenders = {
        name: jitted(pulled_back(repeat), x, counts, cotangent)
        for name, repeat in zip(("xla_ops", "jax.numpy"), jax_repeats(size), strict=True)
    }
    if torch:
        leaf, seed = to_torch(x).requires_grad_(), to_torch(cotangent)
        result = leaf.repeat_interleave(to_torch(counts), 0, output_size=size)
        contenders["PyTorch"] = lambda: torch.autograd.grad(result, leaf, seed, True)[0]
    ids, columns = np.repeat(np.arange(len(x)), counts), cotangent.reshape(size, width).T
    expected = np.stack([np.bincount(ids, column, len(x)) for column in columns], axis=-1)
    return Work(contenders, expected.reshape(x.shape), cotangent, tolerance=1e-4)


def consumed(rng, law, width, consumer):
    """A repeat and then `consumer(repeated, weights)`, in one `jit`."""
    x, counts, size = draw(rng, law, width)
    weights = rng.random((size, *x.shape[1:]), np.float32)
    ours, theirs = jax_repeats(size)
    work = compare(
        (x, counts, weights),
        lambda x, counts, weights: consumer(ours(x, counts), weights),
        lambda x, counts, weights: consumer(theirs(x, counts), weights),
        lambda xp, x, counts, weights: consumer(xp.repeat(x, counts, 0), weights),
        lambda x, n, weights: consumer(x.repeat_interleave(n, 0, output_size=size), weights),
        tolerance=1e-4,
    )
    return work._replace(limit=weights)


def row(function, law, **options):
    return functools.partial(function, law=law, **options)


MEANS = (1, 2, 3, 5, 8, 12, 20, 32, 50, 100, 1000)
DTYPES = ("uint8", "float16", "float64", "complex128")
ROWS = {
    **{f"ragged_{mean}": row(ragged, geometric(mean)) for mean in MEANS},
    "ragged_80mb": functools.partial(row(ragged, geometric(5)), scale=5),
    "ragged_words": row(ragged, word_lengths),
    "ragged_skewed": row(ragged, skewed),
    **{f"ragged_{dtype}": row(ragged, geometric(11), dtype=dtype) for dtype in DTYPES},
    "ragged_vmap": row(batched, geometric(4), by_vmap=True),
    "ragged_batch_dims": row(batched, geometric(4), by_vmap=False),
    **{f"ragged_ids_{mean}": row(index_form, geometric(mean)) for mean in (1, 5, 1000)},
    **{f"ragged_segments_{mean}": row(segments, geometric(mean)) for mean in (1, 5, 1000)},
    **{f"ragged_rows{n}": row(ragged, geometric(4), width=n) for n in (3, 12, 24, 64)},
    **{f"ragged_last_{mean}": row(last_axis, geometric(mean)) for mean in (2, 20)},
    "ragged_fused": row(consumed, geometric(4), width=1, consumer=lambda a, b: (a * b).sum()),
    "ragged_fused_rows64": row(consumed, geometric(4), width=64, consumer=lambda a, b: a * b + b),
    **{f"ragged_grad_{mean}": row(backward, geometric(mean)) for mean in MEANS},
    **{f"ragged_grad_rows{n}": row(backward, geometric(4), width=n) for n in (3, 12, 24, 64)},
}
# These are also run with ten times the `scale`.
SCALABLE = {
    *(
        f"ragged_{name}"
        for name in (2, 12, 1000, "skewed", "ids_5", "segments_5", "rows3", "rows64")
    ),
    *(f"ragged_grad_{name}" for name in (2, 1000, "rows64")),
}
NEED_X64 = {"ragged_float64", "ragged_complex128"}
