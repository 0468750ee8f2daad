"""The programs that are compiled for accelerators: every op, beside the same job in `jax.numpy`.

They have shapes but no data. Counts and shifts are arguments, and most results hold 16 MB.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_ops as xo
from benchmarks import checks, graphs
from benchmarks.dense import SQUARE, diagonal_filled, shifted
from benchmarks.images import turned
from benchmarks.ragged import OUTPUTS, jax_repeats, segments_by_hand
from benchmarks.regrouping import ids_by_hand, packed_by_hand, reduced_by_hand, unpacked_by_hand


class Program(NamedTuple):
    ours: Callable
    theirs: Callable
    arguments: tuple[jax.ShapeDtypeStruct, ...]

    def backward(self):
        """The gradient of the first argument, given a cotangent as the last."""

        def pulled_back(function):
            def gradient(x, *rest):
                return jax.vjp(lambda x: function(x, *rest[:-1]), x)[1](rest[-1])[0]

            return gradient

        cotangent = jax.eval_shape(self.ours, *self.arguments)
        return Program(
            pulled_back(self.ours), pulled_back(self.theirs), (*self.arguments, cotangent)
        )


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def ints(*shape):
    return jax.ShapeDtypeStruct(shape, np.int32)


MATRIX, IMAGES, SEQUENCES = floats(*SQUARE), floats(28, 224, 224, 3), floats(32, 2048, 64)
# Features, weights, senders, receivers and degrees.
GRAPH = floats(62_500, 64), floats(10**6), ints(10**6), ints(10**6), ints(62_500)


def like_numpy(name, x, *static):
    return Program(
        lambda x: getattr(xo, name)(x, *static), lambda x: getattr(jnp, name)(x, *static), (x,)
    )


def ragged(runs, *row):
    return Program(*jax_repeats(OUTPUTS // int(np.prod(row))), (floats(runs, *row), ints(runs)))


def indices(runs, size=OUTPUTS):
    return Program(
        lambda counts: xo.repeat_interleave(counts, output_size=size),
        lambda counts: jnp.repeat(jnp.arange(runs), counts, total_repeat_length=size),
        (ints(runs),),
    )


def reduced(how, runs, *row):
    return Program(
        lambda x, counts: xo.segment_reduce(x, how, counts=counts),
        functools.partial(reduced_by_hand, how),
        (floats(OUTPUTS // int(np.prod(row)), *row), ints(runs)),
    )


def positions(ids):
    places = jnp.arange(ids.shape[1])[None]
    return places - lax.cummax(jnp.where(ids != jnp.roll(ids, 1, 1), places, 0), 1)


def cumsum_by_differences(x, counts):
    """It is far less accurate, but `associative_scan` takes long to compile."""
    sums = jnp.cumulative_sum(x, include_initial=True)
    return sums[1:] - jnp.repeat(
        sums[jnp.cumsum(counts) - counts], counts, total_repeat_length=len(x)
    )


def flipped_head(x, length):
    places = jnp.arange(len(x))
    return x[jnp.where(places < length, length - 1 - places, places)]


def shifted_by(x, steps):
    sources = jnp.arange(x.shape[1]) - steps
    return jnp.where(((sources >= 0) & (sources < x.shape[1]))[None], jnp.roll(x, steps, 1), 0)


def shifted_within(x, ids):
    return jnp.where((shifted(jnp, ids, 1, -1) == ids)[..., None], jnp.roll(x, 1, 1), 0)


PROGRAMS = {
    **{f"ragged_{mean}": ragged(OUTPUTS // mean) for mean in (1, 5, 1000)},
    "ragged_few": ragged(8),
    **{f"ragged_rows{width}": ragged(OUTPUTS // width // 4, width) for width in (3, 64)},
    "ragged_vmap": Program(
        *map(jax.vmap, jax_repeats(OUTPUTS // 60)), (floats(60, 16_000), ints(60, 16_000))
    ),
    "ragged_ids_5": indices(OUTPUTS // 5),
    "ragged_ids_experts": indices(8, 16_384),
    "ragged_segments_5": Program(
        lambda counts: xo.segments(counts, output_size=OUTPUTS)[:2],
        functools.partial(segments_by_hand, OUTPUTS, jnp, total_repeat_length=OUTPUTS),
        (ints(OUTPUTS // 5),),
    ),
    **{f"segment_{how}": reduced(how, OUTPUTS // 5) for how in ("sum", "mean", "max")},
    "segment_sum_rows64": reduced("sum", OUTPUTS // 64 // 4, 64),
    "gather": Program(graphs.gathered, graphs.gathered_by_hand, GRAPH),
    "gather_weights": Program(
        *(
            lambda w, x, *rest, f=f: f(x, w, *rest)
            for f in (graphs.gathered, graphs.gathered_by_hand)
        ),
        (GRAPH[1], GRAPH[0], *GRAPH[2:]),
    ),
    "cumsum": Program(
        lambda x, counts: xo.segment_cumsum(x, counts=counts),
        cumsum_by_differences,
        (floats(OUTPUTS), ints(OUTPUTS // 5)),
    ),
    "softmax": Program(
        lambda x, counts: xo.segment_softmax(x, counts=counts),
        lambda x, counts: graphs.softmax_by_ids(x, ids_by_hand(counts, len(x)), len(counts)),
        (floats(OUTPUTS), ints(OUTPUTS // 5)),
    ),
    "group": Program(
        lambda ids: xo.group(ids, 2000)[:2],
        lambda ids: (jnp.argsort(ids), jnp.bincount(ids, length=2000)),
        (ints(OUTPUTS),),
    ),
    "compress": Program(
        lambda x, ids: xo.compress(x, where=ids > 0, output_size=OUTPUTS // 2),
        lambda x, ids: x[jnp.nonzero(ids > 0, size=OUTPUTS // 2)],
        (floats(OUTPUTS), ints(OUTPUTS)),
    ),
    "segment_positions": Program(
        lambda ids: xo.segment_positions(ids), positions, (ints(512, 8192),)
    ),
    "pack": Program(
        lambda x, lengths: xo.pack(x, lengths, output_size=OUTPUTS),
        functools.partial(packed_by_hand, OUTPUTS),
        (floats(OUTPUTS // 20, 80), ints(OUTPUTS // 20)),
    ),
    "unpack": Program(
        lambda x, lengths: xo.unpack(x, lengths, max_length=80),
        functools.partial(unpacked_by_hand, 80),
        (floats(OUTPUTS // 4), ints(OUTPUTS // 80)),
    ),
    "repeat_axes": Program(
        lambda x: xo.repeat(x, 2, (0, 1)),
        lambda x: jnp.repeat(jnp.repeat(x, 2, 0), 2, 1),
        (floats(1024, 1024),),
    ),
    "repeat": like_numpy("repeat", floats(2048, 512), 4, 1),
    "tile": like_numpy("tile", floats(1024, 1024), (2, 2)),
    "flip": like_numpy("flip", MATRIX),
    "fliplr": like_numpy("fliplr", MATRIX),
    "flipud": like_numpy("flipud", MATRIX),
    "flip_lengths": Program(
        lambda x, lengths: xo.flip(x, 1, lengths=lengths, batch_dims=1),
        jax.vmap(flipped_head),
        (SEQUENCES, ints(32)),
    ),
    "flip_where": Program(
        lambda x, ids: xo.flip(x, 2, where=ids > 0, batch_dims=1),
        lambda x, ids: jnp.where(ids[:, None, None, None] > 0, jnp.flip(x, 2), x),
        (IMAGES, ints(28)),
    ),
    "roll_last": like_numpy("roll", MATRIX, 5, 1),
    "roll_swin": like_numpy("roll", floats(16, 56, 56, 96), (-3, -3), (1, 2)),
    "roll_traced": Program(
        lambda x, shift: xo.roll(x, shift, 1),
        lambda x, shift: jnp.roll(x, shift, 1),
        (MATRIX, ints()),
    ),
    "roll_batched": Program(
        lambda x, shifts: xo.roll(x, shifts, (1, 2), batch_dims=1),
        jax.vmap(lambda x, shifts: jnp.roll(x, shifts, (0, 1))),
        (IMAGES, ints(28, 2)),
    ),
    "shift": Program(lambda x: xo.shift(x, 3, 1), functools.partial(shifted, jnp), (MATRIX,)),
    "shift_traced": Program(lambda x, steps: xo.shift(x, steps, 1), shifted_by, (MATRIX, ints())),
    "shift_segments": Program(
        lambda x, ids: xo.shift(x, 1, 1, segment_ids=ids),
        shifted_within,
        (SEQUENCES, ints(32, 2048)),
    ),
    "shift_edge": Program(
        lambda x: xo.shift(x, 3, (0, 1), mode="edge"),
        lambda x: jnp.pad(x[:-3, :-3], (3, 0), "edge"),
        (MATRIX,),
    ),
    "rot90": like_numpy("rot90", MATRIX),
    "rot90_traced": Program(lambda x, k: xo.rot90(x, k), turned, (MATRIX, ints())),
    "rot90_batched": Program(
        lambda x, k: xo.rot90(x, k, (1, 2), batch_dims=1), jax.vmap(turned), (IMAGES, ints(28))
    ),
    **{f"atleast_{n}d": like_numpy(f"atleast_{n}d", floats(OUTPUTS)) for n in (1, 2, 3)},
    "fill": Program(lambda x, value: xo.fill(x, value), jnp.full_like, (MATRIX, floats())),
    "fill_where": Program(
        lambda x, ids: xo.fill(x, 7, where=ids > 0),
        lambda x, ids: jnp.where(ids > 0, 7, x),
        (MATRIX, ints(2048, 1)),
    ),
    "zero": Program(lambda x: xo.zero(x), jnp.zeros_like, (MATRIX,)),
    "fill_diagonal": Program(
        lambda x: xo.fill_diagonal(x, 7), functools.partial(diagonal_filled, jnp), (MATRIX,)
    ),
    "fill_diagonal_small": Program(
        lambda x: xo.fill_diagonal(x, 7, axes=(1, 2)),
        lambda x: jnp.where(jnp.eye(12, dtype=bool)[None], 7, x),
        (floats(28_000, 12, 12),),
    ),
    "add_diagonal": Program(
        lambda x: xo.add_diagonal(x, 7), lambda x: x.at[jnp.diag_indices(len(x))].add(7), (MATRIX,)
    ),
    "fill_quantized": Program(
        lambda x, scale: xo.fill_quantized(x, 1.5, scale=scale, zero_point=3),
        lambda x, scale: jnp.full_like(x, jnp.clip(jnp.round(1.5 / scale) + 3, -128, 127)),
        (jax.ShapeDtypeStruct((4096, 4096), np.int8), floats()),
    ),
}
PROGRAMS |= {
    f"{name}_grad": program.backward()
    for name, program in PROGRAMS.items()
    if program.arguments[0].dtype == np.float32
}


def checked_programs():
    """The rows of `benchmarks.checks`, each beside the same call with `check=False`."""
    rows = {name: row(np.random.default_rng(0)) for name, row in checks.LARGE.items()}
    return {
        name: Program(functools.partial(call, None), functools.partial(call, False), arrays)
        for name, (call, arrays) in rows.items()
    }
