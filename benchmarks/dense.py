"""Rows for the ops whose result has a fixed layout, under `jit`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops
from benchmarks.work import Work, compare, jitted, torch

SQUARE = (2048, 2048)


def pulled_back(arrays, ours, theirs, reference, _=None, *, tolerance=0.0):
    """The backward pass of what `compare` takes: a move, or given a tolerance a stencil."""
    x, *operands = arrays
    result = reference(np, x, *operands)
    cotangent = np.random.default_rng(1).random(result.shape, np.float32).astype(x.dtype)

    def gradient(function):
        return lambda cotangent, *operands: jax.vjp(
            lambda x: function(x, *operands), jnp.zeros(x.shape, x.dtype)
        )[1](cotangent)[0]

    if tolerance:  # The stencils are their own transposes.
        expected = reference(np, cotangent, *operands)
    else:
        numbers = np.arange(1, x.size + 1).reshape(x.shape)
        sources = reference(np, numbers, *operands) - reference(np, 0 * numbers, *operands)
        sums = np.bincount(sources.ravel(), cotangent.ravel().astype(float), x.size + 1)
        expected = sums[1:].reshape(x.shape).astype(x.dtype)
    functions = {"xla_ops": gradient(ours), "jax.numpy": gradient(theirs)}
    contenders = {name: jitted(f, cotangent, *operands) for name, f in functions.items()}
    return Work(contenders, expected, expected, 1e-5)


def roll(rng, shape, shift, axis, versus=compare):
    return versus(
        (rng.random(shape, np.float32),),
        lambda x: xla_ops.roll(x, shift, axis),
        lambda x: jnp.roll(x, shift, axis),
        lambda xp, x: xp.roll(x, shift, axis),
        lambda x: x.roll(shift, axis),
    )


def traced_roll(rng, shift, versus=compare):
    return versus(
        (rng.random(SQUARE, np.float32), np.array(shift, np.int32)),
        lambda x, shift: xla_ops.roll(x, shift, 1),
        lambda x, shift: jnp.roll(x, shift, 1),
        lambda xp, x, _: xp.roll(x, shift, 1),
        lambda x, _: x.roll(shift, 1),
    )


def laplacian(move, x):
    return sum(move(x, steps, axis) for steps in (1, -1) for axis in (0, 1)) + 4 * x


def stencil_of_rolls(rng, versus=compare):
    return versus(
        (rng.random(SQUARE, np.float32),),
        functools.partial(laplacian, xla_ops.roll),
        functools.partial(laplacian, jnp.roll),
        lambda xp, x: laplacian(xp.roll, x),
        lambda x: laplacian(torch.roll, x),
        tolerance=1e-5,
    )


def stencil_of_shifts(rng, versus=compare):
    def by_slices(xp, x):
        wide = xp.pad(x, 1)
        return wide[:-2, 1:-1] + wide[1:-1, :-2] + wide[2:, 1:-1] + wide[1:-1, 2:] + 4 * x

    return versus(
        (rng.random(SQUARE, np.float32),),
        functools.partial(laplacian, xla_ops.shift),
        functools.partial(by_slices, jnp),
        by_slices,
        tolerance=1e-5,
    )


def small_diagonals(rng, versus=compare):
    def by_mask(xp, x):
        return xp.where(xp.eye(12, dtype=bool)[None], 7, x)

    return versus(
        (rng.random((28_000, 12, 12), np.float32),),
        lambda x: xla_ops.fill_diagonal(x, 7, axes=(1, 2)),
        functools.partial(by_mask, jnp),
        by_mask,
    )


def shifted(xp, x, steps=3, value=0):
    return xp.pad(x[:, :-steps], ((0, 0), (steps, 0)), constant_values=value)


def diagonal_filled(xp, x, value=7):
    if xp is jnp:
        return jnp.fill_diagonal(x, value, inplace=False)
    result = x.copy()
    xp.fill_diagonal(result, value)
    return result


# The input's shape, which gives a result of 16 MiB, then our op, NumPy's and PyTorch's.
PLAIN = {
    "flip": (
        SQUARE,
        lambda x: xla_ops.flip(x, 1),
        lambda xp, x: xp.flip(x, 1).copy(),
        lambda x: x.flip(1),
    ),
    "tile": (
        (1024, 1024),
        lambda x: xla_ops.tile(x, (2, 2)),
        lambda xp, x: xp.tile(x, (2, 2)),
        lambda x: x.tile(2, 2),
    ),
    "repeat": (
        (2048, 512),
        lambda x: xla_ops.repeat(x, 4, 1),
        lambda xp, x: xp.repeat(x, 4, 1),
        lambda x: x.repeat_interleave(4, 1),
    ),
    "repeat_sized": (
        (512, 2048),
        lambda x: xla_ops.repeat(x, 4, 0, output_size=2048),
        lambda xp, x: xp.repeat(x, 4, 0),
        lambda x: x.repeat_interleave(4, 0, output_size=2048),
    ),
    "fill": (
        SQUARE,
        lambda x: xla_ops.fill(x, 7),
        lambda xp, x: xp.full_like(x, 7),
        lambda x: torch.full_like(x, 7),
    ),
    "zero": (SQUARE, xla_ops.zero, lambda xp, x: xp.zeros_like(x), lambda x: torch.zeros_like(x)),
    "fill_diagonal": (
        SQUARE,
        lambda x: xla_ops.fill_diagonal(x, 7),
        diagonal_filled,
        lambda x: x.clone().fill_diagonal_(7),
    ),
    "shift": (
        SQUARE,
        lambda x: xla_ops.shift(x, 3, 1),
        shifted,
        lambda x: torch.nn.functional.pad(x[:, :-3], (3, 0)),
    ),
}


def plain(rng, shape, ours, reference, pytorch):
    x = rng.random(shape, np.float32)
    return compare((x,), ours, functools.partial(reference, jnp), reference, pytorch)


def both_ways(rows):
    return rows | {
        f"{name}_grad": functools.partial(row, versus=pulled_back) for name, row in rows.items()
    }


ROWS = both_ways(
    {
        "roll_last": functools.partial(roll, shape=SQUARE, shift=5, axis=1),
        "roll_last_far": functools.partial(roll, shape=SQUARE, shift=700, axis=1),
        "roll_traced": functools.partial(traced_roll, shift=5),
        "roll_traced_far": functools.partial(traced_roll, shift=700),
        "roll_swin": functools.partial(roll, shape=(16, 56, 56, 96), shift=(-3, -3), axis=(1, 2)),
        "stencil_rolls": stencil_of_rolls,
        "stencil_shifts": stencil_of_shifts,
        "diagonals_small": small_diagonals,
    }
) | {name: lambda rng, case=case: plain(rng, *case) for name, case in PLAIN.items()}
