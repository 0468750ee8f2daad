"""Rows for the ops whose result has a fixed layout, under `jit`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_ops
from benchmarks.work import compare, torch

SQUARE = (2048, 2048)


def roll(rng, shape, shift, axis):
    return compare(
        (rng.random(shape, np.float32),),
        lambda x: xla_ops.roll(x, shift, axis),
        lambda x: jnp.roll(x, shift, axis),
        lambda xp, x: xp.roll(x, shift, axis),
        lambda x: x.roll(shift, axis),
    )


def traced_roll(rng, shift):
    return compare(
        (rng.random(SQUARE, np.float32), np.array(shift, np.int32)),
        lambda x, shift: xla_ops.roll(x, shift, 1),
        lambda x, shift: jnp.roll(x, shift, 1),
        lambda xp, x, _: xp.roll(x, shift, 1),
        lambda x, _: x.roll(shift, 1),
    )


def rot90(rng, side):
    return compare(
        (rng.random((side, side), np.float32),),
        xla_ops.rot90,
        jnp.rot90,
        lambda xp, x: xp.ascontiguousarray(xp.rot90(x)),
        lambda x: x.rot90().contiguous(),
    )


def batched_rot90(rng):
    images = rng.integers(0, 256, (64, 224, 224, 3), np.uint8)
    turns = rng.integers(0, 4, 64, np.int32)
    branches = [functools.partial(jnp.rot90, k=k) for k in range(4)]
    return compare(
        (images, turns),
        lambda x, k: xla_ops.rot90(x, k, (1, 2), batch_dims=1),
        jax.vmap(lambda x, k: lax.switch(k, branches, x)),
        lambda xp, x, _: xp.stack(list(map(xp.rot90, x, turns.tolist()))),
        lambda x, _: torch.stack(list(map(torch.rot90, x, turns.tolist()))),
    )


def stencil(rng):
    def laplacian(roll, x):
        return sum(roll(x, shift, axis) for shift in (1, -1) for axis in (0, 1)) + 4 * x

    return compare(
        (rng.random(SQUARE, np.float32),),
        functools.partial(laplacian, xla_ops.roll),
        functools.partial(laplacian, jnp.roll),
        lambda xp, x: laplacian(xp.roll, x),
        lambda x: laplacian(torch.roll, x),
        tolerance=1e-5,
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


ROWS = {
    "roll_last": lambda rng: roll(rng, SQUARE, 5, 1),
    "roll_last_far": lambda rng: roll(rng, SQUARE, 700, 1),
    "roll_traced": lambda rng: traced_roll(rng, 5),
    "roll_traced_far": lambda rng: traced_roll(rng, 700),
    "roll_swin": lambda rng: roll(rng, (16, 56, 56, 96), (-3, -3), (1, 2)),
    "rot90_2000": lambda rng: rot90(rng, 2000),
    "rot90_2048": lambda rng: rot90(rng, 2048),
    "rot90_batched": batched_rot90,
    "fused_stencil": stencil,
    **{name: lambda rng, case=case: plain(rng, *case) for name, case in PLAIN.items()},
}
