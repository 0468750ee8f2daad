"""Every op's samples, with references that do not use the library.

`call` and `reference` take `x` and then `operands`: the arguments that may be traced.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import xla_ops as xo
from tests.helpers import diagonal_filled, loop_ids, loop_repeat, numbered


class Sample(NamedTuple):
    op: str
    label: str
    x: np.ndarray
    call: Callable
    reference: Callable
    operands: tuple = ()
    only_moves: bool = True

    @property
    def arrays(self):
        return (self.x, *self.operands)


def ints(*values):
    return np.array(values, np.int32)


def like_numpy(op, shape, *args, **kwargs):
    return Sample(
        op,
        f"{shape}{args}{kwargs or ''}".replace(" ", ""),
        numbered(*shape),
        lambda x: getattr(xo, op)(x, *args, **kwargs),
        lambda x: getattr(np, op.removesuffix("_interleave"))(x, *args, **kwargs),
    )


def ragged(shape, counts, axis, size):
    return Sample(
        "repeat",
        f"ragged{shape}{axis}".replace(" ", ""),
        numbered(*shape),
        lambda x, counts, value: xo.repeat(x, counts, axis, output_size=size, fill_value=value),
        lambda x, counts, value: loop_repeat(
            x.ravel() if axis is None else x, counts, size, axis or 0, value
        ),
        (counts, np.array(-7, np.float32)),
        only_moves=False,
    )


def diagonal(shape, wrap=False):
    return Sample(
        "fill_diagonal",
        f"{shape}{wrap}".replace(" ", ""),
        numbered(*shape),
        lambda x, value: xo.fill_diagonal(x, value, wrap),
        lambda x, value: diagonal_filled(x, value, wrap),
        (np.array(-7, np.float32),),
        only_moves=False,
    )


# One sample for each code path; these also run under every transformation and dtype.
CORE = [
    like_numpy("repeat", (2, 3), 2, axis=1),
    like_numpy("repeat_interleave", (3, 2), [2, 0, 3], axis=0),
    like_numpy("repeat_interleave", (4,), [2, 0, 130, 9]),
    ragged((4,), ints(2, 0, 131, 9), 0, 150),
    ragged((2, 3, 2), ints(1, 3, 0), 1, 6),
    Sample(
        "repeat",
        "uniform-padded",
        numbered(3),
        lambda x, value: xo.repeat(x, 2, output_size=8, fill_value=value),
        lambda x, value: loop_repeat(x, [2, 2, 2], 8, padding=value),
        (np.array(-7, np.float32),),
        only_moves=False,
    ),
    Sample(
        "repeat_interleave",
        "indices",
        ints(2, 0, 3),
        lambda counts: xo.repeat_interleave(counts, output_size=7, fill_value=3),
        lambda counts: loop_ids(counts, 7),
        only_moves=False,
    ),
    like_numpy("tile", (2, 3), (2, 1, 2)),
    like_numpy("flip", (2, 3, 2), (0, -1)),
    like_numpy("fliplr", (2, 3)),
    like_numpy("flipud", (3, 2)),
    like_numpy("roll", (3, 4), (1, -1), (0, 1)),
    Sample(
        "roll",
        "operand",
        numbered(3, 4),
        lambda x, shifts: xo.roll(x, shifts, (1, 0)),
        lambda x, shifts: np.roll(x, shifts, (1, 0)),
        (ints(5, -1),),
    ),
    like_numpy("rot90", (2, 3)),
    like_numpy("atleast_1d", ()),
    like_numpy("atleast_2d", (3,)),
    like_numpy("atleast_3d", (2, 3)),
    Sample("fill", "", numbered(2, 3), xo.fill, np.full_like, (np.array(-7, np.float32),), False),
    Sample("zero", "", numbered(2, 3), xo.zero, np.zeros_like, only_moves=False),
    diagonal((3, 4)),
    diagonal((7, 2), wrap=True),
    Sample(
        "fill_quantized",
        "per-channel",
        numbered(2, 3, dtype=np.int8),
        lambda x, value, scale, zero_point: xo.fill_quantized(
            x, value, scale=scale, zero_point=zero_point, axis=1
        ),
        lambda x, value, scale, zero_point: np.full_like(
            x, np.clip(np.round(value / scale) + zero_point, -128, 127)
        ),
        (np.array(2.5, np.float32), np.array([1, 0.01, 0.3], np.float32), ints(0, 3, -100)),
        only_moves=False,
    ),
]

EDGES = [
    like_numpy("repeat", (), 3),
    like_numpy("repeat", (), [3], axis=-1),
    like_numpy("repeat", (2, 3), 1),
    like_numpy("repeat", (2, 3), 0, axis=0),
    like_numpy("repeat", (2, 3), [2], axis=-1),
    like_numpy("repeat", (2, 3), [2, 2, 2], axis=-1),
    like_numpy("repeat", (2, 2), [1, 0, 2, 3]),
    like_numpy("repeat", (2,), [0, 0]),
    like_numpy("repeat", (0, 3), 4, axis=0),
    like_numpy("repeat", (0, 3), [1, 2, 3], axis=1),
    like_numpy("repeat", (3, 1), [1, 2, 3], axis=0),
    like_numpy("repeat", (0,), []),
    ragged((2, 2), ints(1, 0, 2, 3), None, 8),
    ragged((3, 2), ints(2), 0, 7),
    ragged((0, 2), ints(), 0, 3),
    ragged((2, 0), ints(1, 2), 0, 3),
    ragged((2,), ints(0, 0), 0, 0),
    ragged((), ints(2), None, 3),
    like_numpy("tile", (), ()),
    like_numpy("tile", (), 3),
    like_numpy("tile", (2, 3), 2),
    like_numpy("tile", (2, 3), ()),
    like_numpy("tile", (2, 3), (1, 1)),
    like_numpy("tile", (2, 3), (0, 2)),
    like_numpy("tile", (0, 3), (2, 2, 2)),
    like_numpy("flip", ()),
    like_numpy("flip", (2, 3)),
    like_numpy("flip", (2, 3), ()),
    like_numpy("flip", (0, 3), 1),
    like_numpy("roll", (), 2),
    like_numpy("roll", (2, 3), 4),
    like_numpy("roll", (2, 3), 0, 1),
    like_numpy("roll", (2, 3), [1], (0, 1)),
    like_numpy("roll", (2, 5), (1, 2), (1, -1)),
    like_numpy("roll", (2, 3), 1, ()),
    like_numpy("roll", (0, 3), 1, 0),
    like_numpy("roll", (0, 3), 1),
    *(like_numpy("rot90", (2, 3, 4), k, (2, 0)) for k in (-1, 0, 1, 2, 7)),
    like_numpy("rot90", (0, 3)),
    *(
        like_numpy(f"atleast_{ndim}d", shape)
        for ndim in (1, 2, 3)
        for shape in [(), (0,), (2, 1), (1, 2, 3, 1)]
    ),
    Sample("zero", "0-d", numbered(), xo.zero, np.zeros_like),
    Sample("zero", "empty", numbered(0, 2), xo.zero, np.zeros_like),
    *(diagonal(shape) for shape in [(1, 1), (5, 2), (0, 3), (3, 3, 3), (2, 2, 2, 2)]),
    *(
        diagonal(shape, wrap=True)
        for shape in [(3, 2), (4, 2), (6, 2), (5, 1), (2, 5), (4, 0), (3, 3, 3)]
    ),
]


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda s: f"{s.op}-{s.label}")
