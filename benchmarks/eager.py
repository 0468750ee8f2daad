"""Rows for calls outside `jit`: small JAX arrays, and large NumPy and PyTorch ones."""

import functools

import jax.numpy as jnp
import numpy as np

import xla_ops
from benchmarks import dense
from benchmarks.ragged import geometric_counts
from benchmarks.work import Work, to_numpy, to_torch, torch

COUNTS = np.int32([3, 0, 1, 2, 0, 4, 1, 1])
# Our op, and the same in NumPy's namespace.
SMALL = {
    "repeat": (lambda x: xla_ops.repeat(x, 2, 0), lambda xp, x: xp.repeat(x, 2, 0)),
    "ragged": (lambda x: xla_ops.repeat(x, COUNTS, 0), lambda xp, x: xp.repeat(x, COUNTS, 0)),
    "tile": (lambda x: xla_ops.tile(x, (2, 2)), lambda xp, x: xp.tile(x, (2, 2))),
    "flip": (lambda x: xla_ops.flip(x, 1), lambda xp, x: xp.flip(x, 1)),
    "roll": (lambda x: xla_ops.roll(x, 3, 1), lambda xp, x: xp.roll(x, 3, 1)),
    "shift": (lambda x: xla_ops.shift(x, 3, 1), dense.shifted),
    "rot90": (xla_ops.rot90, lambda xp, x: xp.rot90(x)),
    "atleast_3d": (xla_ops.atleast_3d, lambda xp, x: xp.atleast_3d(x)),
    "fill": (lambda x: xla_ops.fill(x, 7), lambda xp, x: xp.full_like(x, 7)),
    "fill_diagonal": (lambda x: xla_ops.fill_diagonal(x, 7), dense.diagonal_filled),
}


def small(rng, ours, reference):
    """The copy of so small an array is the cost of calling a bare jitted function."""
    host = rng.random((8, 8), np.float32)
    x = jnp.asarray(host)
    contenders = {
        "xla_ops": functools.partial(ours, x),
        "jax.numpy": functools.partial(reference, jnp, x),
    }
    return Work(contenders, reference(np, host), host)


def large_cases(rng):
    counts = geometric_counts(rng, 2**20, 4).astype(np.int64)
    return dense.PLAIN | {
        "ragged": (
            counts.shape,
            lambda x: xla_ops.repeat(x, counts),
            lambda xp, x: xp.repeat(x, counts),
            lambda x: x.repeat_interleave(to_torch(counts)),
        ),
        "roll": (
            dense.SQUARE,
            lambda x: xla_ops.roll(x, 700, 1),
            lambda xp, x: xp.roll(x, 700, 1),
            lambda x: x.roll(700, 1),
        ),
        "rot90": (
            dense.SQUARE,
            xla_ops.rot90,
            lambda xp, x: xp.rot90(x).copy(order="K"),
            lambda x: x.rot90(),
        ),
    }


def large(rng, name, peer):
    shape, ours, reference, pytorch = large_cases(rng)[name]
    x, theirs = rng.random(shape, np.float32), functools.partial(reference, np)
    if peer == "PyTorch":
        x, theirs = to_torch(x), pytorch
    contenders = {"xla_ops": functools.partial(ours, x), peer: functools.partial(theirs, x)}
    return Work(contenders, reference(np, to_numpy(x)), None)


ROWS = {
    **{f"eager_{name}": lambda rng, case=case: small(rng, *case) for name, case in SMALL.items()},
    **{
        f"{prefix}_{name}": functools.partial(large, name=name, peer=peer)
        for prefix, peer in [("numpy", "NumPy"), *[("torch", "PyTorch")] * bool(torch)]
        for name in (*dense.PLAIN, "ragged", "roll", "rot90")
    },
}
