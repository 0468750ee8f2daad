"""The workloads. Counts are always arguments of the jitted functions, never constants."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops

torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None


class Work(NamedTuple):
    """Calls that must each produce `expected`, and the array whose copy is the speed limit."""

    contenders: dict[str, Callable[[], object]]
    expected: np.ndarray
    copied: np.ndarray
    tolerance: float = 0.0


def jitted(function, *arrays):
    return functools.partial(jax.jit(function), *map(jnp.asarray, arrays))


def uniform_counts(rng, shape, highest):
    return rng.integers(0, highest + 1, shape, dtype=np.int32)


def skewed_counts(rng, length):
    """90% zeros; the rest follow a Pareto tail."""
    tail = np.minimum(1 + 30 * rng.pareto(1.2, length), 2**17).astype(np.int32)
    return np.where(rng.random(length) < 0.9, 0, tail)


def jax_repeats(size):
    return {
        "xla_ops": lambda x, counts: xla_ops.repeat(x, counts, 0, output_size=size),
        "jax.numpy": lambda x, counts: jnp.repeat(x, counts, 0, total_repeat_length=size),
    }


def ragged(rng, counts, row_shape=()):
    x = rng.random((len(counts), *row_shape), np.float32)
    size = int(counts.sum())
    contenders = {name: jitted(repeat, x, counts) for name, repeat in jax_repeats(size).items()}
    contenders["NumPy"] = functools.partial(np.repeat, x, counts.astype(np.intp), 0)
    if torch:
        tensors = torch.from_numpy(x), torch.from_numpy(counts)
        contenders["PyTorch"] = lambda: torch.repeat_interleave(*tensors, 0, output_size=size)
    expected = np.repeat(x, counts, 0)
    return Work(contenders, expected, expected)


def index_form(counts):
    size, ids = int(counts.sum()), np.arange(len(counts), dtype=np.int32)
    contenders = {
        "xla_ops": jitted(lambda c: xla_ops.repeat_interleave(c, output_size=size), counts),
        "jax.numpy": jitted(
            lambda c: jnp.repeat(jnp.arange(len(c)), c, total_repeat_length=size), counts
        ),
        "NumPy": functools.partial(np.repeat, ids, counts.astype(np.intp)),
    }
    if torch:
        tensor = torch.from_numpy(counts)
        contenders["PyTorch"] = lambda: torch.repeat_interleave(tensor, output_size=size)
    expected = np.repeat(ids, counts)
    return Work(contenders, expected, expected)


def batched(rng, examples, length, highest):
    # The libraries pad differently, so every example has the same total.
    counts = rng.permuted(np.tile(uniform_counts(rng, length, highest), (examples, 1)), axis=1)
    x = rng.random(counts.shape, np.float32)
    size = int(counts[0].sum())
    contenders = {
        name: jitted(jax.vmap(repeat), x, counts) for name, repeat in jax_repeats(size).items()
    }
    flat_counts = counts.ravel().astype(np.intp)
    contenders["NumPy"] = lambda: np.repeat(x, flat_counts).reshape(examples, size)
    if torch:
        tensors = torch.from_numpy(x), torch.from_numpy(counts.ravel())
        contenders["PyTorch"] = lambda: torch.repeat_interleave(
            *tensors, output_size=examples * size
        ).reshape(examples, size)
    expected = np.stack([np.repeat(*example) for example in zip(x, counts, strict=True)])
    return Work(contenders, expected, expected)


def backward(rng, counts):
    x = rng.random(len(counts), np.float32)
    size = int(counts.sum())
    cotangent = rng.random(size, np.float32)

    def pulled_back(repeat):
        return lambda x, counts, cotangent: jax.vjp(lambda x: repeat(x, counts), x)[1](cotangent)[0]

    contenders = {
        name: jitted(pulled_back(repeat), x, counts, cotangent)
        for name, repeat in jax_repeats(size).items()
    }
    if torch:
        leaf, seed = torch.from_numpy(x).requires_grad_(), torch.from_numpy(cotangent)
        result = torch.repeat_interleave(leaf, torch.from_numpy(counts), output_size=size)
        contenders["PyTorch"] = lambda: torch.autograd.grad(result, leaf, seed, retain_graph=True)[
            0
        ]
    expected = np.bincount(np.repeat(np.arange(len(x)), counts), cotangent, len(x))
    return Work(contenders, expected, cotangent, tolerance=1e-5)


ROWS = {
    "ragged_short": lambda rng: ragged(rng, uniform_counts(rng, 2**20, 8)),
    "ragged_long": lambda rng: ragged(rng, uniform_counts(rng, 2**14, 512)),
    "moe_ids": lambda rng: index_form(uniform_counts(rng, 256, 1024)),
    "ragged_skewed": lambda rng: ragged(rng, skewed_counts(rng, 2**18)),
    "ragged_rows": lambda rng: ragged(rng, uniform_counts(rng, 2**14, 8), (64,)),
    "ragged_batched": lambda rng: batched(rng, 64, 4096, 8),
    "ragged_grad_short": lambda rng: backward(rng, uniform_counts(rng, 2**20, 8)),
    "ragged_grad_long": lambda rng: backward(rng, uniform_counts(rng, 2**14, 512)),
}
