"""Rows for turns, and for images that each move by their own offsets."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_ops
from benchmarks.dense import both_ways, pulled_back
from benchmarks.work import compare, torch

IMAGES = (64, 224, 224, 3)
# No image moves further, so `jax.numpy` can pad by this much and crop.
REACH = 32


def pixels(rng, shape, dtype):
    return rng.integers(0, 256, shape, np.uint8).astype(jnp.dtype(dtype))


def turned(x, k):
    return lax.switch(k % 4, [functools.partial(jnp.rot90, k=k) for k in range(4)], x)


def cropped(mode, image, steps):
    wide = jnp.pad(image, [(REACH, REACH), (REACH, REACH), (0, 0)], mode)
    return lax.dynamic_slice(wide, (*(REACH - steps), 0), image.shape)


def rot90(rng, dtype, side=None, versus=compare):
    """A square, or without a side the images."""
    shape, axes = ((side, side), (0, 1)) if side else (IMAGES, (1, 2))
    return versus(
        (pixels(rng, shape, dtype),),
        lambda x: xla_ops.rot90(x, 1, axes),
        lambda x: jnp.rot90(x, 1, axes),
        lambda xp, x: xp.ascontiguousarray(xp.rot90(x, 1, axes)),
        # PyTorch cannot read NumPy's bfloat16.
        None if dtype == "bfloat16" else lambda x: x.rot90(1, axes).contiguous(),
    )


def turned_each(rng, dtype, versus=compare):
    turns = rng.integers(0, 4, IMAGES[0], np.int32)
    return versus(
        (pixels(rng, IMAGES, dtype), turns),
        lambda x, k: xla_ops.rot90(x, k, (1, 2), batch_dims=1),
        jax.vmap(turned),
        lambda xp, x, _: xp.stack(list(map(xp.rot90, x, turns.tolist()))),
        lambda x, _: torch.stack(list(map(torch.rot90, x, turns.tolist()))),
    )


def rolled_each(rng, dtype, versus=compare):
    shifts = rng.integers(-REACH, REACH + 1, (IMAGES[0], 2), np.int32)

    def one_by_one(xp, x, _):
        return xp.stack([xp.roll(*pair, (0, 1)) for pair in zip(x, shifts.tolist(), strict=True)])

    arrays = pixels(rng, IMAGES, dtype), shifts
    work, padding = (
        versus(
            arrays,
            lambda x, shifts: xla_ops.roll(x, shifts, (1, 2), batch_dims=1),
            jax.vmap(peer),
            one_by_one,
            functools.partial(one_by_one, torch),
        )
        for peer in (functools.partial(jnp.roll, axis=(0, 1)), functools.partial(cropped, "wrap"))
    )
    work.contenders["jax.numpy, pad and crop"] = padding.contenders["jax.numpy"]
    return work


def shifted_each(rng, dtype, mode="constant", versus=compare):
    steps = rng.integers(-REACH, REACH + 1, (IMAGES[0], 2), np.int32)

    def one_by_one(xp, x, _):
        wide = xp.pad(x, [(0, 0), (REACH, REACH), (REACH, REACH), (0, 0)], mode)
        corners = zip(wide, (REACH - steps).tolist(), strict=True)
        return xp.stack([image[i:, j:][: IMAGES[1], : IMAGES[2]] for image, (i, j) in corners])

    return versus(
        (pixels(rng, IMAGES, dtype), steps),
        lambda x, steps: xla_ops.shift(x, steps, (1, 2), batch_dims=1, mode=mode),
        jax.vmap(functools.partial(cropped, mode)),
        one_by_one,
    )


# These take uint8, or float32 for their gradients.
BATCHES = {
    "rot90_images": rot90,
    "rot90_each": turned_each,
    "roll_each": rolled_each,
    "shift_each": shifted_each,
    "shift_each_edge": functools.partial(shifted_each, mode="edge"),
}
ROWS = {
    "rot90_uint8": functools.partial(rot90, side=4000, dtype="uint8"),
    **both_ways(
        {
            "rot90_bfloat16": functools.partial(rot90, side=2800, dtype="bfloat16"),
            "rot90_2000": functools.partial(rot90, side=2000, dtype="float32"),
            "rot90_2048": functools.partial(rot90, side=2048, dtype="float32"),
        }
    ),
    **{name: functools.partial(row, dtype="uint8") for name, row in BATCHES.items()},
    **{
        f"{name}_grad": functools.partial(row, dtype="float32", versus=pulled_back)
        for name, row in BATCHES.items()
    },
}
