"""Rows for sums of gathered rows and the ops around them. Plain JAX gets sorted ids for nothing."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax
from jax.experimental.sparse import BCSR

import xla_ops as xo
from benchmarks import ragged
from benchmarks.work import Work, jitted, to_torch, torch

MEAN_DEGREE = 16


def power_law(rng, nodes, edges):
    """A node for each edge. Degrees have a Pareto tail, and hubs lie anywhere."""
    shares = 1 + rng.pareto(2, nodes)
    return rng.choice(nodes, edges, p=shares / shares.sum()).astype(np.int32)


def graph(rng, scale=1):
    """Senders, sorted receivers and in-degrees: 20,000 nodes and 320,000 edges."""
    nodes = scale * ragged.OUTPUTS // 200
    senders, receivers = (power_law(rng, nodes, MEAN_DEGREE * nodes) for _ in range(2))
    return senders, np.sort(receivers), np.bincount(receivers, minlength=nodes).astype(np.int32)


def summed_by_ids(terms, ids, count):
    return jax.ops.segment_sum(terms, ids, count, indices_are_sorted=True)


def gathered(x, weights, senders, _, degrees):
    return xo.segment_reduce(x, counts=degrees, indices=senders, weights=weights)


def gathered_by_hand(x, weights, senders, receivers, degrees):
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - weights.ndim))
    return summed_by_ids(x[senders] * weights, receivers, len(degrees))


def operands(rng, width, scale):
    senders, receivers, degrees = graph(rng, scale)
    x = rng.random((len(degrees), width) if width > 1 else len(degrees), np.float32)
    weights = rng.random(len(senders), np.float32)
    offsets = np.cumulative_sum(degrees, dtype=np.int32, include_initial=True)
    matrix = scipy.sparse.csr_array((weights, senders, offsets), (len(x), len(x)))
    return (x, weights, senders, receivers, degrees), offsets, matrix


def bags(x, weights, senders, offsets):
    options = {"mode": "sum", "per_sample_weights": weights, "include_last_offset": True}
    sums = torch.nn.functional.embedding_bag(senders, x.reshape(len(x), -1), offsets, **options)
    return sums.reshape(x.shape)


def gather(rng, width, scale=1):
    arrays, offsets, matrix = operands(rng, width, scale)
    x, weights, senders, *_ = arrays

    def by_bcsr(x, *parts):
        return BCSR(parts, shape=matrix.shape) @ x

    contenders = {
        "xla_ops": jitted(gathered, *arrays),
        "jax.numpy": jitted(gathered_by_hand, *arrays),
    }
    contenders["BCSR"] = jitted(by_bcsr, x, weights, senders, offsets)
    contenders["SciPy"] = lambda: matrix @ x
    if torch:
        contenders["PyTorch"] = functools.partial(
            bags, *map(to_torch, (x, weights, senders, offsets))
        )
    return Work(contenders, matrix @ x, None, 1e-4)


def gather_grad(rng, width, scale=1):
    """The backward pass, for `x` and the weights."""
    arrays, _, matrix = operands(rng, width, scale)
    x, _, senders, receivers, _ = arrays
    cotangent = rng.random(x.shape, np.float32)

    def pull_back(function, cotangent, x, weights, *edges):
        return jax.vjp(lambda *data: function(*data, *edges), x, weights)[1](cotangent)

    contenders = {
        name: jitted(functools.partial(pull_back, function), cotangent, *arrays)
        for name, function in [("xla_ops", gathered), ("jax.numpy", gathered_by_hand)]
    }
    dots = (x[senders] * cotangent[receivers]).reshape(len(senders), -1).sum(1)
    return Work(contenders, np.concat([matrix.T @ cotangent, dots], axis=None), None, 1e-4)


def tensor_gather(rng, width):
    (x, weights, senders, _, degrees), offsets, matrix = operands(rng, width, 1)
    tensors = list(map(to_torch, (x, weights, senders)))
    contenders = {
        "xla_ops": functools.partial(gathered, *tensors, None, to_torch(degrees)),
        "PyTorch": functools.partial(bags, *tensors, to_torch(offsets)),
    }
    return Work(contenders, matrix @ x, None, 1e-4)


def grouped(rng, segments, scale=1):
    ids = power_law(rng, segments, scale * ragged.OUTPUTS // 4)

    def by_hand(xp, ids, **length):
        return xp.argsort(ids, stable=True), xp.bincount(ids, **length)

    contenders = {
        "xla_ops": jitted(lambda ids: xo.group(ids, segments)[:2], ids),
        "jax.numpy": jitted(functools.partial(by_hand, jnp, length=segments), ids),
        "NumPy": functools.partial(by_hand, np, ids, minlength=segments),
    }
    return Work(contenders, np.concat(contenders["NumPy"]()), None)


def sorted_ids(rng, mean, scale, width=1):
    counts = ragged.geometric(mean)(rng, scale * ragged.OUTPUTS // width)
    ids = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return rng.random((len(ids), width) if width > 1 else len(ids), np.float32), counts, ids


def scanned(x, begins):
    def step(total, entry):
        total = jnp.where(entry[1], 0, total) + entry[0]
        return total, total

    return lax.scan(step, jnp.zeros_like(x[0]), (x, begins))[1]


def scanned_as_a_tree(x, begins):
    def add(first, second):
        return jnp.where(second[1], 0, first[0]) + second[0], first[1] | second[1]

    return lax.associative_scan(add, (x, begins.reshape(-1, *[1] * (x.ndim - 1))))[0]


def cumsum(rng, mean, width=1, scale=1):
    x, counts, ids = sorted_ids(rng, mean, scale, width)
    begins, sums = (
        np.diff(ids, prepend=-1) > 0,
        np.cumulative_sum(x, axis=0, dtype=float, include_initial=True),
    )
    contenders = {
        "xla_ops": jitted(lambda x, counts: xo.segment_cumsum(x, counts=counts), x, counts),
        "jax.numpy": jitted(scanned, x, begins),
        "jax.numpy, as a tree": jitted(scanned_as_a_tree, x, begins),
    }
    expected = sums[1:] - sums[np.cumsum(counts) - counts][ids]
    return Work(contenders, expected, x, 1e-3, 1e-6)


def softmax_by_ids(logits, ids, count):
    top = jax.ops.segment_max(lax.stop_gradient(logits), ids, count, indices_are_sorted=True)
    powers = jnp.exp(logits - top[ids])
    return powers / summed_by_ids(powers, ids, count)[ids]


def softmax(rng, mean, width=1, scale=1):
    x, counts, ids = sorted_ids(rng, mean, scale, width)
    contenders = {
        "xla_ops": jitted(lambda x, counts: xo.segment_softmax(x, counts=counts), x, counts),
        "jax.numpy": jitted(functools.partial(softmax_by_ids, count=len(counts)), x, ids),
    }
    powers, sums = np.exp(x.astype(float)), np.zeros((len(counts), *x.shape[1:]))
    np.add.at(sums, ids, powers)
    return Work(contenders, powers / sums[ids], x, 1e-4)


def positions(rng, mean, scale=1):
    _, counts, ids = sorted_ids(rng, mean, scale)

    def by_cummax(ids):
        places = jnp.arange(len(ids))
        return places - lax.cummax(jnp.where(ids != jnp.roll(ids, 1), places, 0))

    contenders = {"xla_ops": jitted(xo.segment_positions, ids), "jax.numpy": jitted(by_cummax, ids)}
    return Work(contenders, np.arange(len(ids)) - (np.cumsum(counts) - counts)[ids], ids)


def compressed(rng, percent, scale=1):
    x = rng.random(scale * ragged.OUTPUTS, np.float32)
    mask = rng.random(len(x)) < percent / 100
    size = int(mask.sum())
    contenders = {
        "xla_ops": jitted(lambda x, mask: xo.compress(x, where=mask, output_size=size), x, mask),
        "jax.numpy": jitted(lambda x, mask: x[jnp.nonzero(mask, size=size)], x, mask),
        "NumPy": lambda: np.compress(mask, x),
    }
    return Work(contenders, x[mask], x)


WIDTHS = (1, 16, 50, 128)
ROWS = {
    **{f"gather_{n}": functools.partial(gather, width=n) for n in WIDTHS},
    **{f"gather_grad_{n}": functools.partial(gather_grad, width=n) for n in WIDTHS},
    **{f"torch_gather_{n}": functools.partial(tensor_gather, width=n) for n in (16, 128) if torch},
    **{f"group_{n}": functools.partial(grouped, segments=n) for n in (50, 2000, 100_000)},
    **{f"cumsum_{n}": functools.partial(cumsum, mean=n) for n in (2, 20, 1000, 1_000_000)},
    **{f"cumsum_rows{n}": functools.partial(cumsum, mean=20, width=n) for n in (2, 3, 6, 16)},
    **{f"softmax_{n}": functools.partial(softmax, mean=n) for n in (5, 100)},
    "softmax_rows4": functools.partial(softmax, mean=16, width=4),
    **{f"positions_{n}": functools.partial(positions, mean=n) for n in (2, 20, 1_000_000)},
    **{f"compress_{n}": functools.partial(compressed, percent=n) for n in (5, 50, 95)},
}
SCALABLE = {"gather_50", "gather_grad_50", "group_2000", "cumsum_20", "softmax_5", "positions_20"}
SCALABLE |= {"compress_50"}
