"""Every op's samples, with references that do not use the library.

`call` and `reference` take `x` and then `operands`: the arguments that may be traced.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import (
    counts_between,
    diagonal_filled,
    for_each_example,
    loop_cumprod,
    loop_cumsum,
    loop_decay,
    loop_diagonal,
    loop_edge_shift,
    loop_flip_head,
    loop_gather,
    loop_group,
    loop_group_field,
    loop_ids,
    loop_pack,
    loop_positions,
    loop_reduce,
    loop_repeat,
    loop_segments,
    loop_shift,
    loop_softmax,
    loop_unpack,
    numbered,
)

VALUE = np.array(-7, np.float32)


class Sample(NamedTuple):
    op: str
    label: str
    x: np.ndarray
    call: Callable
    reference: Callable
    operands: tuple = ()
    is_linear: bool = True
    # It has second derivatives, so the exact tests of derivatives cannot take it.
    is_curved: bool = False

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


def ragged(shape, counts, axis, size, value=VALUE):
    return Sample(
        "repeat",
        f"ragged{shape}{axis}{value.shape or ''}".replace(" ", ""),
        numbered(*shape),
        lambda x, counts, value: xo.repeat(x, counts, axis, output_size=size, fill_value=value),
        lambda x, counts, value: loop_repeat(
            x.ravel() if axis is None else x, counts, size, axis or 0, value
        ),
        (counts, value),
    )


def diagonal(shape, wrap=False):
    return Sample(
        "fill_diagonal",
        f"{shape}{wrap}".replace(" ", ""),
        numbered(*shape),
        lambda x, value: xo.fill_diagonal(x, value, wrap),
        lambda x, value: diagonal_filled(x, value, wrap),
        (VALUE,),
    )


def plane_diagonal(shape, value_shape, **options):
    return Sample(
        "fill_diagonal",
        f"{shape}{value_shape}{list(options.values())}".replace(" ", ""),
        numbered(*shape),
        lambda x, value: xo.fill_diagonal(x, value, **options),
        lambda x, value: loop_diagonal(x, value, **options),
        (np.asarray(-numbered(*value_shape)),),
    )


def static_shift(shape, steps, axis, ids=None):
    return Sample(
        "shift",
        f"{shape}{steps},{axis},{np.shape(ids)}".replace(" ", ""),
        numbered(*shape),
        lambda x, value: xo.shift(x, steps, axis, fill_value=value, segment_ids=ids),
        lambda x, value: loop_shift(x, steps, axis, value, ids),
        (VALUE,),
    )


def slotted(op, shape, lengths, size, value=VALUE):
    keyword, reference = ("output_size", loop_pack) if op == "pack" else ("max_length", loop_unpack)
    return Sample(
        op,
        f"{shape}{lengths.tolist()}{size}".replace(" ", ""),
        numbered(*shape),
        lambda x, lengths, value: getattr(xo, op)(x, lengths, fill_value=value, **{keyword: size}),
        lambda x, lengths, value: reference(x, lengths, size, value),
        (lengths, value),
    )


def reduced(how, shape, counts, axis=0):
    """The counts of a mean are powers of two, so that its gradient is exact."""
    batch_dims = counts.ndim - 1
    return Sample(
        "segment_reduce",
        f"{how}{shape}{counts.shape}".replace(" ", ""),
        numbered(*shape) * 5 % 47 + 1,
        lambda x, counts, value: xo.segment_reduce(
            x, how, counts=counts, axis=axis, fill_value=value, batch_dims=batch_dims
        ),
        lambda x, counts, value: for_each_example(
            lambda x, counts: loop_reduce(x, how, counts, axis - batch_dims, value), batch_dims
        )(x, counts),
        (counts, VALUE),
        is_linear=how in ("sum", "mean"),
    )


def gathered(how, shape, counts, indices, axis=0, weights=None):
    """The weights are constants, so that the sum is linear."""
    batch_dims = counts.ndim - 1
    options = {"axis": axis, "batch_dims": batch_dims, "weights": weights}

    def reference(x, counts, indices, *weights):
        return loop_gather(x, how, counts, indices, *weights, axis=axis - batch_dims)

    constants = () if weights is None else (weights,)
    return Sample(
        "segment_reduce",
        f"gathered-{how}{shape}{indices.shape}{np.shape(weights)}".replace(" ", ""),
        numbered(*shape) * 5 % 47 + 1,
        lambda x, counts, indices: xo.segment_reduce(
            x, how, counts=counts, indices=indices, **options
        ),
        lambda *arrays: for_each_example(reference, batch_dims)(*arrays, *constants),
        (counts, indices),
        is_linear=how in ("sum", "mean"),
    )


def scanned(shape, counts, axis=0, **flags):
    batch_dims = counts.ndim - 1
    return Sample(
        "segment_cumsum",
        f"{shape}{counts.shape}{'-'.join(flags)}".replace(" ", ""),
        numbered(*shape),
        lambda x, counts: xo.segment_cumsum(
            x, counts=counts, axis=axis, batch_dims=batch_dims, **flags
        ),
        for_each_example(
            functools.partial(loop_cumsum, axis=axis - batch_dims, **flags), batch_dims
        ),
        (counts,),
    )


def softmax(x, counts):
    """The entries of a run tie, or lie so far apart that the results are exact."""
    return Sample(
        "segment_softmax",
        f"{x.shape}{counts.shape}".replace(" ", ""),
        x,
        lambda x, counts: xo.segment_softmax(x, counts=counts),
        loop_softmax,
        (counts,),
        is_linear=False,
        is_curved=True,
    )


def by_ids(how, shape, ids, segments, reference=None, **traits):
    def grouped_first(x, ids):
        order, counts, _ = loop_group(ids, segments)
        return reference(x, order, counts) if reference else loop_gather(x, how, counts, order)

    return Sample(
        "segment_reduce",
        f"ids-{how}{shape}{segments}".replace(" ", ""),
        numbered(*shape) * 5 % 47 + 1,
        lambda x, ids: xo.segment_reduce(x, how, segment_ids=ids, num_segments=segments),
        grouped_first,
        (ids,),
        **traits,
    )


def first_maxima(x, order, counts):
    return ints(*(own[x[own].argmax()] for own in np.split(order, np.cumsum(counts)[:-1])))


def curved(op, label, x, reference, *operands, **options):
    """The operands are counts, and then any decay."""

    def call(x, *operands):
        return getattr(xo, op)(
            x, **dict(zip(("counts", "decay"), operands, strict=False)), **options
        )

    return Sample(op, label, np.float32(x), call, reference, operands, False, True)


def group_field(field, ids, segments):
    return Sample(
        "group",
        f"{field}{ids.shape}{segments}".replace(" ", ""),
        ids,
        lambda ids: getattr(xo.group(ids, segments), field),
        for_each_example(lambda ids: loop_group_field(field, ids, segments), ids.ndim - 1),
    )


def compressed(shape, mask, axis, size):
    return Sample(
        "compress",
        f"{shape}{axis},{size}".replace(" ", ""),
        numbered(*shape),
        lambda x, mask, value: xo.compress(
            x, where=mask, axis=axis, output_size=size, fill_value=value
        ),
        lambda x, mask, value: loop_repeat(
            x.ravel() if axis is None else x, mask.ravel(), size, axis or 0, value
        ),
        (np.array(mask, bool), VALUE),
    )


def added_diagonal(shape, value_shape, **options):
    return plane_diagonal(shape, value_shape, **options)._replace(
        op="add_diagonal",
        call=lambda x, value: xo.add_diagonal(x, value, **options),
        reference=lambda x, value: loop_diagonal(x, value, adds=True, **options),
    )


def grid(shape, counts, axes):
    pairs = list(zip(np.broadcast_to(counts, len(axes)), axes, strict=True))
    return Sample(
        "repeat",
        f"{shape}{counts}{axes}".replace(" ", ""),
        numbered(*shape),
        lambda x: xo.repeat(x, counts, axes),
        lambda x: functools.reduce(lambda x, pair: np.repeat(x, *pair), pairs, x),
    )


def edge_shift(shape, steps, axes):
    return Sample(
        "shift",
        f"edge{shape}{steps}{axes}".replace(" ", ""),
        numbered(*shape),
        lambda x: xo.shift(x, steps, axes, mode="edge"),
        lambda x: loop_edge_shift(x, np.broadcast_to(steps, len(axes)), axes),
    )


def positions(ids, axis=-1):
    return Sample(
        "segment_positions",
        f"{ids.shape}{axis}".replace(" ", ""),
        ids,
        lambda ids: xo.segment_positions(ids, axis),
        lambda ids: loop_positions(ids, axis),
    )


def segment_field(field, counts, size):
    index = xo.Segments._fields.index(field)
    return Sample(
        "segments",
        f"{field}{counts.shape}".replace(" ", ""),
        counts,
        lambda counts: xo.segments(counts, output_size=size)[index],
        for_each_example(lambda counts: loop_segments(counts, size)[index], counts.ndim - 1),
    )


def per_example(op, shape, argument, call, reference):
    """`argument` belongs to the examples along the first axis."""
    label = f"per-example{shape}".replace(" ", "")
    return Sample(op, label, numbered(*shape), call, for_each_example(reference, 1), (argument,))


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
        (VALUE,),
    ),
    Sample(
        "repeat_interleave",
        "indices",
        ints(2, 0, 3),
        lambda counts: xo.repeat_interleave(counts, output_size=7, fill_value=3),
        lambda counts: loop_ids(counts, 7),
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
    Sample(
        "rot90",
        "operand",
        numbered(3, 3),
        xo.rot90,
        lambda x, k: np.rot90(x, int(k)),
        (np.array(-1, np.int32),),
    ),
    per_example(
        "rot90",
        (4, 2, 2, 3),
        ints(0, 5, 2, -1),
        lambda x, k: xo.rot90(x, k, (1, 2), batch_dims=1),
        np.rot90,
    ),
    per_example(
        "roll",
        (2, 3, 4),
        ints([1, -1], [5, 2]),
        lambda x, shifts: xo.roll(x, shifts, (1, 2), batch_dims=1),
        lambda x, shifts: np.roll(x, shifts, (0, 1)),
    ),
    per_example(
        "flip",
        (2, 4, 2),
        ints(3, 4),
        lambda x, lengths: xo.flip(x, 1, lengths=lengths, batch_dims=1),
        lambda x, length: loop_flip_head(x, length, 0),
    ),
    per_example(
        "repeat",
        (2, 3),
        ints([1, 0, 3], [2, 1, 1]),
        lambda x, counts: xo.repeat(x, counts, 1, output_size=4, batch_dims=1),
        np.repeat,
    ),
    static_shift((2, 4), -1, 1),
    Sample(
        "shift",
        "per-example-segments",
        numbered(2, 5, 2),
        lambda x, steps, value, ids: xo.shift(
            x, steps, 1, fill_value=value, segment_ids=ids, batch_dims=1
        ),
        lambda x, steps, value, ids: for_each_example(
            lambda x, steps, ids: loop_shift(x, steps, 0, value, ids), 1
        )(x, steps, ids),
        (ints(1, -2), VALUE, ints([0, 0, 1, 1, 1], [4, 4, 4, 4, 2])),
    ),
    segment_field("positions", ints([2, 0, 3], [1, 1, 1]), 6),
    positions(ints([4, 4, 0, 4], [4, 1, 1, 1])),
    slotted("pack", (4, 3, 2), ints(2, 0, 3, 1), 8),
    slotted("unpack", (6, 2), ints(2, 0, 1, 2), 3, -numbered(2)),
    reduced("mean", (2, 8), ints([2, 0, 4], [1, 4, 2]), 1),
    reduced("max", (6, 2), ints(3, 0, 2)),
    added_diagonal((18, 18), (17,), offset=1),
    grid((2, 3, 2), (2, 3), (2, 0)),
    ragged((2, 2), ints(1, 2), 1, 4, -numbered(2, 1)),
    edge_shift((4, 3), (1, -2), (0, 1)),
    per_example(
        "shift",
        (3, 4, 2),
        ints([1, -1], [-9, 0], [0, 7]),
        lambda x, steps: xo.shift(x, steps, (1, 2), batch_dims=1, mode="edge"),
        lambda x, steps: loop_edge_shift(x, steps, (0, 1)),
    ),
    Sample(
        "shift",
        "per-example-colour",
        numbered(2, 3, 3, 2),
        lambda x, steps, colour: xo.shift(x, steps, (1, 2), fill_value=colour, batch_dims=1),
        lambda x, steps, colour: for_each_example(
            lambda x, steps: loop_shift(loop_shift(x, steps[0], 0, colour), steps[1], 1, colour), 1
        )(x, steps),
        (ints([1, -2], [0, 1]), -numbered(2)),
    ),
    Sample(
        "flip",
        "where",
        numbered(2, 3, 2),
        lambda x, where: xo.flip(x, (1, 2), where=where, batch_dims=1),
        for_each_example(lambda x, where: np.flip(x) if where else x, 1),
        (np.array([True, False]),),
    ),
    gathered("sum", (4, 2), ints(2, 0, 3), ints(3, 0, 3, 3, 1, 2)),
    gathered("max", (4, 2), ints(2, 3), ints(3, 0, 2, 1, 0, 2)),
    Sample(
        "segment_reduce",
        "weighted",
        numbered(3, 2, 2),
        lambda x, counts, indices, weights: xo.segment_reduce(
            x, counts=counts, indices=indices, weights=weights
        ),
        lambda x, *others: loop_gather(x, "sum", *others),
        (ints(1, 2), ints(2, 0, 2, 1), numbered(4, 2) % 3),
        is_linear=False,
        is_curved=True,
    ),
    scanned((6, 2), ints(3, 0, 2)),
    softmax(np.float32([[5, 9], [5, 9], [3, 1], [7, 7]]) * 100, ints(2, 0, 1)),
    group_field("order", ints([2, 0, 3, 2], [1, 1, 0, 1]), 3),
    group_field("positions", ints([2, 0, 3, 2], [1, 1, 0, 1]), 3),
    by_ids("sum", (5, 2), ints(2, 0, -1, 2, 3), 3),
    curved("segment_cumprod", "", [[2, 1], [0, 3], [3, 2], [2, 2]], loop_cumprod, ints(3, 0)),
    curved(
        "segment_cumsum",
        "decay",
        numbered(5, 2),
        lambda x, counts, decay: loop_decay(x, counts, 0, decay[:, None]),
        *(ints(3, 1), np.float32([7, 2, 0, 7, 7])),
    ),
    compressed((4, 2), [1, 0, 1, 0], 0, 4),
    like_numpy("atleast_1d", ()),
    like_numpy("atleast_2d", (3,)),
    like_numpy("atleast_3d", (2, 3)),
    Sample("fill", "", numbered(2, 3), xo.fill, np.full_like, (VALUE,), False),
    Sample("zero", "", numbered(2, 3), xo.zero, np.zeros_like),
    Sample(
        "fill",
        "where",
        numbered(2, 3),
        lambda x, value, mask: xo.fill(x, value, where=mask),
        lambda x, value, mask: np.where(mask, value, x),
        (VALUE, np.array([True, False, False])),
    ),
    diagonal((3, 4)),
    plane_diagonal((4, 2, 3), (2, 3), offset=1, axes=(2, 0)),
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
    *(plane_diagonal((3, 4), (), offset=offset) for offset in (-3, -2, 3, 2**70)),
    plane_diagonal((4, 3), (2,), offset=-2),
    plane_diagonal((2, 2, 2), (2, 1), axes=(1, 2)),
    plane_diagonal((2, 2, 2), (2,), axes=(-1, -2)),
    plane_diagonal((2, 3, 7), (3, 5), axes=(2, 0), wrap=True),
    plane_diagonal((18, 2, 19), (2, 17), offset=1, axes=(2, 0)),
    plane_diagonal((0, 2, 2), (2,), axes=(1, 2)),
    Sample(
        "fill_diagonal",
        "cube-values",
        numbered(2, 2, 2),
        xo.fill_diagonal,
        diagonal_filled,
        (-numbered(2),),
    ),
    *(static_shift((4, 2), steps, 0) for steps in (0, 3, 4, -4, 2**70)),
    static_shift((0, 2), 1, 1),
    static_shift((2, 4), 1, 1, [0, 0, 1, 1]),
    static_shift((2, 4), -2, 1, [[0, 1, 0, 2], [5, 5, 5, 2**32 + 5]]),
    *(
        Sample(
            "flip",
            f"head-{length}",
            numbered(2, 3),
            lambda x, length: xo.flip(x, -1, lengths=length),
            lambda x, length: loop_flip_head(x, length, 1),
            (np.array(length, np.int32),),
        )
        for length in (0, 2, 3)
    ),
    *(segment_field(field, ints(0, 2, 1), 4) for field in ("ids", "mask", "ok")),
    segment_field("positions", ints(), 2),
    segment_field("ids", ints(0), 0),
    positions(ints([1, 2], [1, 3], [0, 3]), 0),
    positions(ints(5)),
    positions(ints([], [])),
    slotted("pack", (2, 3), ints(3, 3), 6),
    slotted("pack", (2, 2, 2), ints(1, 0), 3, -numbered(2)),
    slotted("pack", (2, 0), ints(0, 0), 2),
    slotted("pack", (0, 2), ints(), 2),
    slotted("pack", (2, 2, 0), ints(1, 2), 3),
    slotted("pack", (1, 2), ints(0), 0),
    slotted("unpack", (5,), ints(1, 3), 4),
    slotted("unpack", (0,), ints(0, 0), 2),
    slotted("unpack", (2,), ints(), 2),
    slotted("unpack", (2, 2), ints(0), 0),
    *(
        Sample(
            op,
            "offsets",
            numbered(*shape),
            lambda x, offsets, op=op, size=size: getattr(xo, op)(x, offsets=offsets, **size),
            lambda x, offsets, loop=loop: loop(x, counts_between(offsets, 4), 4),
            (ints(1, 3, 3, 4),),
        )
        for op, shape, size, loop in [
            ("pack", (3, 2), {"output_size": 4}, loop_pack),
            ("unpack", (4,), {"max_length": 4}, loop_unpack),
        ]
    ),
    reduced("sum", (5,), ints(0, 3, 1, 0)),
    reduced("min", (2, 3, 5), ints([3, 2], [0, 1]), 2),
    reduced("sum", (2, 4, 2), ints(1, 3), 1),
    reduced("mean", (0,), ints(0, 0)),
    reduced("max", (3,), ints()),
    reduced("max", (3, 0), ints(1, 2)),
    reduced("sum", (0, 3), ints().reshape(0, 2), 1)._replace(reference=lambda *_: numbered(0, 2)),
    Sample(
        "segment_reduce",
        "offsets",
        numbered(5),
        lambda x, offsets: xo.segment_reduce(x, offsets=offsets),
        lambda x, offsets: loop_reduce(x, "sum", counts_between(offsets, 5)),
        (ints(1, 3, 3, 4),),
    ),
    gathered("mean", (2, 2, 3), ints([2, 1], [0, 2]), ints([2, 0, 1], [1, 1, 0]), 2),
    gathered("sum", (2, 3, 2, 2), ints(1, 1), ints(2, 1), 1, ints([1, 2], [3, 1])),
    gathered("sum", (3,), ints(0, 0), ints()),
    gathered("sum", (0, 2), ints(0), ints(5)),
    gathered("sum", (3, 0), ints(1), ints(2)),
    gathered("max", (3,), ints(), ints(1)),
    Sample(
        "segment_reduce",
        "weights-alone",
        numbered(4, 2),
        lambda x, offsets: xo.segment_reduce(x, offsets=offsets, weights=[2, 1, 3, 1]),
        lambda x, offsets: loop_gather(
            x, "sum", counts_between(offsets, 4), np.arange(4), ints(2, 1, 3, 1)
        ),
        (ints(0, 2, 3),),
    ),
    scanned((2, 2, 11), ints([9, 1], [0, 11]), 2, reverse=True),
    scanned((5,), ints(3, 1), exclusive=True),
    scanned((5,), ints(3, 1), exclusive=True, reverse=True),
    scanned((0, 2), ints(0)),
    scanned((3,), ints()),
    softmax(numbered(0, 2), ints(0)),
    softmax(numbered(2), ints()),
    *(group_field(field, ints(1, 2, 1), 2) for field in ("counts", "ok")),
    group_field("counts", ints(), 2),
    *(group_field(field, ints(), 2) for field in ("inverse", "positions")),
    group_field("inverse", ints([2, 0, -1, 2], [1, 1, 0, 1]), 3),
    by_ids("mean", (5,), ints(2, 0, -1, 2, 3), 3),
    by_ids("max", (4, 2), ints(1, 0, 1, 0), 2, is_linear=False),
    by_ids("sum", (0, 2), ints(), 2),
    by_ids("sum", (2,), ints(0, -1), 0),
    by_ids("argmax", (3,), ints(1, 0, 1), 2, first_maxima)._replace(x=ints(4, 9, 5)),
    reduced("prod", (4, 2), ints(2, 0, 1))._replace(is_curved=True),
    curved(
        "segment_reduce",
        "logsumexp",
        [3, 200],
        lambda x, _: x.copy(),
        ints(1, 1),
        reduce="logsumexp",
    ),
    curved(
        "segment_softmax",
        "log",
        [5, -110, 7],
        functools.partial(loop_softmax, log=True),
        ints(1, 1, 1),
        log=True,
    ),
    curved("segment_cumprod", "empty", numbered(0, 2), loop_cumprod, ints(0)),
    curved(
        "segment_cumprod",
        "exclusive-reverse",
        numbered(5),
        functools.partial(loop_cumprod, exclusive=True, reverse=True),
        ints(3, 1),
        exclusive=True,
        reverse=True,
    ),
    group_field("order", ints(0, 0), 0),
    compressed((2, 2), [[1, 0], [1, 1]], None, 3),
    compressed((2, 3), [0, 0, 0], 1, 0),
    compressed((0,), [], 0, 2),
    compressed((), True, None, 2),
    added_diagonal((3, 2), ()),
    added_diagonal((2, 2), (), offset=2),
    added_diagonal((3, 2, 3), (2, 1), offset=-1, axes=(2, 0)),
    grid((2, 3), 2, [0, -1]),
    grid((2, 3), (1, 1), (0, 1)),
    grid((2, 3), (0, 2), (0, 1)),
    grid((2, 3), 2, ()),
    grid((), 2, (0,)),
    ragged((3, 2), ints(1, 0, 2), 0, 5, -numbered(2)),
    ragged((0, 2), ints(), 0, 2, -numbered(2)),
    Sample(
        "repeat",
        "uniform-profile",
        numbered(2, 3),
        lambda x, value: xo.repeat(x, 2, 1, output_size=8, fill_value=value),
        lambda x, value: loop_repeat(x, 2, 8, 1, value),
        (-numbered(2),),
    ),
    Sample(
        "repeat_interleave",
        "indices-padded-each",
        ints([1, 1], [0, 1]),
        lambda counts, value: xo.repeat_interleave(
            counts, output_size=3, fill_value=value, batch_dims=1
        ),
        lambda counts, value: for_each_example(lambda n, v: loop_repeat(ints(0, 1), n, 3, 0, v), 1)(
            counts, value
        ),
        (ints(-1, -2),),
    ),
    *(edge_shift((3, 2), steps, (0,)) for steps in (0, 2, -5)),
    edge_shift((1, 3), 1, (1, 0)),
    edge_shift((2, 1, 2, 2, 3), (1, 1, 0, -1, 1), range(5)),
    edge_shift((2, 3), 1, ()),
    Sample(
        "shift",
        "two-axes",
        numbered(3, 4),
        lambda x: xo.shift(x, (-1, 2), (1, 0)),
        lambda x: loop_shift(loop_shift(x, -1, 1), 2, 0),
    ),
    Sample(
        "shift",
        "profile",
        numbered(3, 4),
        lambda x, value: xo.shift(x, 2, 1, fill_value=value, segment_ids=[[0, 1, 0, 0]]),
        lambda x, value: loop_shift(x, 2, 1, value[:, None], [0, 1, 0, 0]),
        (-numbered(3),),
    ),
    Sample(
        "flip",
        "where-lengths",
        numbered(2, 3),
        lambda x, n, where: xo.flip(x, 1, lengths=n, where=where, batch_dims=1),
        for_each_example(lambda x, n, where: loop_flip_head(x, n * where, 0), 1),
        (ints(3, 2), np.array([False, True])),
    ),
    *(
        Sample(
            "flip",
            f"{shape}{where}".replace(" ", ""),
            numbered(*shape),
            lambda x, where: xo.flip(x, where=where),
            lambda x, where: np.flip(x) if where else x,
            (np.array(where),),
        )
        for shape, where in [((2, 3), True), ((3,), False), ((), True), ((0, 2), True)]
    ),
]


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda s: f"{s.op}-{s.label}")
