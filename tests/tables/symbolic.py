"""Every op on arrays whose lengths are symbols, for `jax.export` and `torch.export`."""

import math

import numpy as np

import xla_ops as xo
from tests.support.helpers import (
    counts_between,
    for_each_example,
    loop_cumprod,
    loop_cumsum,
    loop_decay,
    loop_diagonal,
    loop_edge_shift,
    loop_flip_head,
    loop_gather,
    loop_group,
    loop_ids,
    loop_pack,
    loop_positions,
    loop_reduce,
    loop_repeat,
    loop_segments,
    loop_shift,
    loop_unpack,
    numbered,
)
from xla_ops._core.shapes import smaller


def as_int8(x):
    return x.astype(np.int8) if hasattr(x, "astype") else x.char()


def per_row(reference):
    return for_each_example(reference, 1)


# `x` has the symbolic shape (b, n), and `k` holds one integer for each row.
CASES = {
    "uniform": (lambda x, k: xo.repeat(x, 2, 0), lambda x, k: np.repeat(x, 2, 0)),
    "flat": (lambda x, k: xo.repeat(x, 3), lambda x, k: np.repeat(x, 3)),
    "symbolic-count": (
        lambda x, k: xo.repeat(x, x.shape[1], 0),
        lambda x, k: np.repeat(x, x.shape[1], 0),
    ),
    "uniform-padded": (
        lambda x, k: xo.repeat(x, 2, 0, output_size=7, fill_value=-1, check=False),
        lambda x, k: loop_repeat(x, 2, 7, 0, -1),
    ),
    "ragged": (
        lambda x, k: xo.repeat(x, k, 0, output_size=2 * x.shape[1] + 1, fill_value=-1, check=False),
        lambda x, k: loop_repeat(x, k, 2 * x.shape[1] + 1, 0, -1),
    ),
    "ragged-batch": (
        lambda x, k: xo.repeat(x, k, 1, output_size=6, batch_dims=1, check=False),
        per_row(lambda x, k: loop_repeat(x, k, 6)),
    ),
    "indices": (
        lambda x, k: xo.repeat_interleave(k, output_size=math.prod(x.shape), check=False),
        lambda x, k: loop_ids(k, x.size),
    ),
    "segments": (
        lambda x, k: xo.segments(k, output_size=math.prod(x.shape), check=False).positions,
        lambda x, k: loop_segments(k, x.size)[1],
    ),
    "offsets": (
        lambda x, k: xo.segments(offsets=k, output_size=math.prod(x.shape), check=False).ids,
        lambda x, k: loop_ids(counts_between(k, x.size), x.size),
    ),
    "pack": (
        lambda x, k: xo.pack(x, k, output_size=2 * x.shape[0] + 1, fill_value=-1, check=False),
        lambda x, k: loop_pack(x, k, 2 * x.shape[0] + 1, -1),
    ),
    "unpack": (
        lambda x, k: xo.unpack(x, k, max_length=x.shape[1], check=False),
        lambda x, k: loop_unpack(x, k, x.shape[1]),
    ),
    "sums": (
        lambda x, k: xo.segment_reduce(x, offsets=k, check=False),
        lambda x, k: loop_reduce(x, "sum", counts_between(k, len(x))),
    ),
    "minima": (
        lambda x, k: xo.segment_reduce(x, "min", counts=k, axis=1, fill_value=-1, check=False),
        lambda x, k: loop_reduce(x, "min", k, 1, -1),
    ),
    "gathered": (
        lambda x, k: xo.segment_reduce(x, counts=k % 2, indices=k, weights=x[:, 0], check=False),
        lambda x, k: loop_gather(x, "sum", k % 2, k, x[:, 0]),
    ),
    "gathered-maxima": (
        lambda x, k: xo.segment_reduce(x, "max", counts=k, indices=k, axis=1, check=False),
        lambda x, k: loop_gather(x, "max", k, k, axis=1),
    ),
    "cumsum": (
        lambda x, k: xo.segment_cumsum(x, counts=k, reverse=True, check=False),
        lambda x, k: loop_cumsum(x, k, reverse=True),
    ),
    "softmax": (
        lambda x, k: xo.segment_softmax(x * 999, counts=k[:1] * 0 + 2),
        lambda x, k: np.float32(np.arange(len(x)) == min(len(x) - 1, 1))[:, None] + 0 * x,
    ),
    "ids": (
        lambda x, k: xo.segment_reduce(x, segment_ids=k, num_segments=x.shape[1], check=False),
        lambda x, k: loop_gather(x, "sum", *loop_group(k, x.shape[1])[1::-1]),
    ),
    "ids-max": (
        lambda x, k: xo.segment_reduce(x, "max", segment_ids=k % 2, num_segments=3, indices=k * 0),
        lambda x, k: loop_gather(x, "max", loop_group(k % 2, 3)[1], k * 0),
    ),
    "argmax": (
        lambda x, k: xo.segment_reduce(x, "argmax", counts=k[:1] * 0 + 1, axis=1) < 1,
        lambda x, k: np.ones((len(x), 1), bool),
    ),
    "cumprod": (
        lambda x, k: xo.segment_cumprod(x, counts=k, exclusive=True, check=False),
        lambda x, k: loop_cumprod(x, k, exclusive=True),
    ),
    "decay": (
        lambda x, k: xo.segment_cumsum(x, counts=k, decay=0.5, check=False),
        lambda x, k: loop_decay(x, k, 0, np.float32(0.5)),
    ),
    "group": (
        lambda x, k: xo.group(k, x.shape[1], check=False).counts,
        lambda x, k: loop_group(k, x.shape[1])[1],
    ),
    "compress": (
        lambda x, k: xo.compress(x, where=x % 3 > 0, output_size=x.shape[1], check=False),
        lambda x, k: loop_repeat(x.ravel(), x.ravel() % 3 > 0, x.shape[1]),
    ),
    "positions": (lambda x, k: xo.segment_positions(k // 9), lambda x, k: loop_positions(k // 9)),
    "grid": (
        lambda x, k: xo.repeat(x, (2, x.shape[0]), (0, 1)),
        lambda x, k: x.repeat(2, 0).repeat(len(x), 1),
    ),
    "edge": (
        lambda x, k: xo.shift(x, (1, -3), (0, 1), mode="edge"),
        lambda x, k: loop_edge_shift(x, (1, -3), (0, 1)),
    ),
    "flip-where": (
        lambda x, k: xo.flip(x, 1, where=k > 1, batch_dims=1),
        lambda x, k: np.where(k[:, None] > 1, x[:, ::-1], x),
    ),
    "diagonal-added": (
        lambda x, k: xo.add_diagonal(x, 2, offset=1),
        lambda x, k: loop_diagonal(x, 2, 1, adds=True),
    ),
    "tile": (
        lambda x, k: xo.tile(x, (2, x.shape[0], 1)),
        lambda x, k: np.tile(x, (2, x.shape[0], 1)),
    ),
    "flip": (lambda x, k: xo.flip(x), lambda x, k: np.flip(x)),
    "flip-lengths": (
        lambda x, k: xo.flip(xo.flip(x, 0, lengths=2), 1, lengths=k, batch_dims=1),
        lambda x, k: per_row(lambda x, k: loop_flip_head(x, k, 0))(loop_flip_head(x, 2, 0), k),
    ),
    "roll": (
        lambda x, k: xo.roll(xo.roll(x, (-7, x.shape[1] // 2), (0, 1)), k[0]),
        lambda x, k: np.roll(np.roll(x, (-7, x.shape[1] // 2), (0, 1)), k[0]),
    ),
    "roll-batch": (lambda x, k: xo.roll(x, k, 1, batch_dims=1), per_row(np.roll)),
    "shift": (
        lambda x, k: xo.shift(x, 2, 0, fill_value=-1, segment_ids=k // 9),
        lambda x, k: loop_shift(x, 2, 0, -1, k // 9),
    ),
    "rot90": (lambda x, k: xo.rot90(x), lambda x, k: np.rot90(x)),
    "rot90-traced": (
        lambda x, k: xo.rot90(x @ x.T + x[:, :1], k[0]),
        lambda x, k: np.rot90(x @ x.T + x[:, :1], k[0]),
    ),
    "atleast": (lambda x, k: xo.atleast_3d(x), lambda x, k: np.atleast_3d(x)),
    "fill": (
        lambda x, k: xo.fill(xo.zero(x), x.shape[1], where=k[:, None] > 1),
        lambda x, k: np.where(k[:, None] > 1, np.full_like(x, x.shape[1]), 0),
    ),
    "diagonal-wrapped": (
        lambda x, k: xo.fill_diagonal(x, -1, wrap=True),
        lambda x, k: loop_diagonal(x, -1, wrap=True),
    ),
    "diagonal-values": (
        lambda x, k: xo.fill_diagonal(x, k[: smaller(*x.shape)]),
        lambda x, k: loop_diagonal(x, k[: min(x.shape)]),
    ),
    "quantized": (
        lambda x, k: xo.fill_quantized(as_int8(x), 1, scale=0.5, zero_point=k, axis=0),
        lambda x, k: (np.zeros(x.shape) + k[:, None] + 2).astype(np.int8),
    ),
}


def inputs(fewest_rows=2):
    for shape in [(fewest_rows, 5), (7, 2)]:
        yield numbered(*shape), np.resize(np.int32([3, 0, -1, 2, 9]), shape[0])
