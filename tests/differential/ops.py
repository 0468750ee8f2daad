"""One row for each family of calls. A row draws a `Case`: a call, and a plain loop that does it."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import xla_ops as xo
from tests.differential.drawing import DISTANCES, Operand
from tests.differential.oracle import Case, Jacobian
from tests.differential.values import draw_values, kind_of, widened
from tests.support.helpers import (
    are_bad,
    diagonal_filled,
    for_each_example,
    loop_diagonal,
    loop_edge_shift,
    loop_flip_head,
    loop_ids,
    loop_pack,
    loop_positions,
    loop_reduce,
    loop_repeat,
    loop_segments,
    loop_shift,
    loop_unpack,
)

NUMBERS = ("integer", "floating", "complex")


class Row(NamedTuple):
    draw: Callable
    # The public functions that it calls, and the kinds of dtype that they take.
    ops: tuple
    kinds: tuple
    is_linear: bool
    needs_zero: bool = False
    # Where a derivative is not finite depends on how it is computed, so its seeds are ordinary.
    has_tame_derivatives: bool = False
    has_derivatives: bool = True


ROWS = {}


def row(*ops, kinds=("bool", *NUMBERS, "key"), is_linear=True, **traits):
    def register(draw):
        ROWS[draw.__name__] = Row(draw, ops, kinds, is_linear, **traits)
        return draw

    return register


def filling(value):
    """The keyword for the operands from `Draw.optional_value`."""
    return {"fill_value": value[0]} if value else {}


def by_example(reference, batch_dims, x, *arguments, value=()):
    """`reference(x, *arguments, value)` for each example. A fill value is 0-d or like `x`."""
    value = np.asarray(value[0]) if value else np.zeros((), x.dtype)
    value = np.broadcast_to(value, x.shape[:batch_dims] + value.shape[batch_dims:])
    return for_each_example(reference, batch_dims)(x, *arguments, value)


def faults_at(place, runs):
    """`Case.faults`, for counts or offsets at that place among the operands."""
    return runs.faults and (lambda *arrays: runs.faults(arrays[place]))


def resized(shape, axis, length):
    return (*shape[:axis], length, *shape[axis + 1 :])


@row("repeat", "repeat_interleave")
def ragged_repeat(draw):
    op, shape = draw.choice([xo.repeat, xo.repeat_interleave]), draw.shape(1, grows=True)
    batch = draw.batch_dims(shape)
    flatten, wild = not batch and draw.chance(0.15), draw.chance()
    axes = tuple(range(len(shape))) if flatten else draw.axes(shape, 1, batch)
    if draw.scale == "huge" and draw.chance(0.7):
        shape = resized(shape, axes[0], 40_000)
    axis = None if flatten else draw.written(axes, shape)[0]
    length, size = math.prod(shape[axis] for axis in axes), draw.size()
    value = draw.optional_value(draw.padding_shape(shape, axes))
    wild = wild or not (value or length)
    options = {"output_size": size, "batch_dims": batch}
    if not (wild or value) and draw.is_known and draw.chance():
        del options["output_size"]
    counts_shape = (*shape[:batch], 1 if wild and draw.chance(0.2) else length)
    runs = draw.runs("repeats", counts_shape, size, exact=not value, wild=wild)
    faults = faults_at(1, runs) if "output_size" in options else None

    def call(x, counts, *value, **others):
        return op(x, axis=axis, **runs.keywords(counts), **filling(value), **options, **others)

    def reference(x, counts, *value):
        if flatten:
            return loop_repeat(x.ravel(), counts, size, 0, value[0].ravel() if value else 0)
        return by_example(
            lambda x, counts, value: loop_repeat(x, counts, size, axes[0] - batch, value),
            *(batch, x, counts),
            value=value,
        )

    return Case(call, reference, [draw.data(shape), runs.operand, *value], axes, faults=faults)


@row("repeat")
def uniform_repeat(draw):
    shape = draw.shape(1, grows=True)
    (axis,) = axes = draw.axes(shape, 1)
    count = draw.choice([0, 1, 2, 3, draw.size() // max(shape[axis], 1)])
    value, size = draw.optional_value(draw.padding_shape(shape, axes)), count * shape[axis]
    options = {}
    if value:
        size = draw.choice([size + draw.size(), size + 4, size, size // 2])
        options = {"output_size": size} | ({"check": False} if size < count * shape[axis] else {})

    def call(x, *value, **others):
        return xo.repeat(x, count, axis, **filling(value), **options, **others)

    def reference(x, *value):
        return loop_repeat(x, count, size, axis, *value)

    return Case(call, reference, [draw.data(shape), *value], axes)


@row("repeat")
def repeat_along_axes(draw):
    shape = draw.shape(grows=True)
    axes = draw.axes(shape, draw.choice([1, 2, 2, 3]))
    most = int(draw.size() ** (1 / max(len(axes), 1))) // 4
    counts = [draw.choice([0, 1, 1, 2, 2, 3, 3, most, most]) for _ in axes]
    written = draw.written(axes, shape)
    return Case(
        lambda x, **others: xo.repeat(x, counts, written, **others),
        lambda x: functools.reduce(
            lambda x, pair: np.repeat(x, *pair), zip(counts, axes, strict=True), x
        ),
        [draw.data(shape)],
        axes,
    )


@row("tile")
def tile(draw):
    shape = draw.shape(grows=True)
    reps = [draw.choice([0, 1, 1, 1, 2, 2, 3, 3]) for _ in range(draw.choice([0, 1, 1, 2, 2, 3]))]
    if reps and draw.scale != "small":
        reps[draw.rng.integers(len(reps))] = draw.size() // 8
    return Case(
        lambda x, **others: xo.tile(x, reps, **others),
        lambda x: np.tile(x, reps),
        [draw.data(shape)],
        tuple(range(len(shape))),
    )


def draw_layout(draw, name):
    """Counts or offsets in the place of `x`, and the size that they are laid out in."""
    shape = draw.choice([(), (), (2,), (2, 3)]) + draw.shape(1, grows=True)[-1:]
    size = min(draw.size(), 20_000)
    return shape, size, draw.runs(name, shape, size, wild=draw.chance(), form="own")


@row("repeat_interleave", kinds=("integer",), is_linear=False)
def repeat_indices(draw):
    shape, size, runs = draw_layout(draw, "x")
    batch, padding = len(shape) - 1, draw.choice([-1, 2**31 - 1, shape[-1]])
    options = {"output_size": size, "batch_dims": batch, "fill_value": padding}

    def reference(counts):
        ids = for_each_example(lambda counts: loop_ids(counts, size), batch)(counts)
        return np.where(ids < shape[-1], ids, padding).astype(draw.default_integer(counts.dtype))

    return Case(
        lambda counts, **others: xo.repeat_interleave(**runs.keywords(counts), **options, **others),
        reference,
        [runs.operand],
        (batch,),
        faults=runs.faults,
    )


@row("segments", kinds=("integer",), is_linear=False)
def segments(draw):
    name, field = draw.choice(["counts", "offsets"]), draw.choice(xo.Segments._fields)
    shape, size, runs = draw_layout(draw, name)

    def one_example(integers):
        layout = xo.Segments(*loop_segments(runs.counts(integers), size))
        if field == "ok":
            return np.array(not are_bad(integers, size, is_offsets=name == "offsets"))
        dtype = bool if field == "mask" else draw.default_integer(integers.dtype)
        return getattr(layout, field).astype(dtype)

    return Case(
        lambda integers: getattr(xo.segments(**runs.keywords(integers), output_size=size), field),
        for_each_example(one_example, len(shape) - 1),
        [runs.operand],
        (len(shape) - 1,),
        faults=runs.faults,
        is_verdict=field == "ok",
    )


@row("segment_positions", kinds=("integer",), is_linear=False)
def segment_positions(draw):
    shape = draw.shape(1)
    (axis,) = draw.axes(shape, 1)
    return Case(
        lambda ids: xo.segment_positions(ids, axis),
        lambda ids: loop_positions(ids, axis).astype(draw.default_integer(ids.dtype)),
        [draw.integers(shape, (0, 0, 0, 0, 1, 2**24, 2**24 + 1, 2**32), form="own")],
        (axis,),
    )


@row("pack")
def pack(draw):
    shape, name = draw.shape(2), draw.choice(["lengths", "offsets"])
    size = draw.size() if math.prod(shape[2:]) < 20 else 2 * draw.length()
    value, wild = draw.optional_value(draw.broadcast_shape(shape[2:])), draw.chance()
    runs = draw.runs(name, shape[:1], size, longest=shape[1], wild=wild)
    return Case(
        lambda x, n, *value: xo.pack(x, **runs.keywords(n), output_size=size, **filling(value)),
        lambda x, n, *value: loop_pack(x, runs.counts(n), size, *value),
        [draw.data(shape), runs.operand, *value],
        (0, 1),
        faults=faults_at(1, runs),
    )


@row("unpack")
def unpack(draw):
    shape, name = draw.shape(1), draw.choice(["lengths", "offsets"])
    rows, width = draw.length(), draw.choice([draw.length(), shape[0] // 2, shape[0]])
    value, wild = draw.optional_value(draw.broadcast_shape(shape[1:])), draw.chance()
    runs = draw.runs(name, (rows,), shape[0], longest=width, wild=wild)
    return Case(
        lambda x, n, *value: xo.unpack(x, **runs.keywords(n), max_length=width, **filling(value)),
        lambda x, n, *value: loop_unpack(x, runs.counts(n), width, *value),
        [draw.data(shape), runs.operand, *value],
        (0,),
        faults=faults_at(1, runs),
    )


def reduction(draw, how):
    shape, name = draw.shape(1), draw.choice(["counts", "offsets"])
    batch, selects = draw.batch_dims(shape), how in ("max", "min")
    (axis,) = draw.axes(shape, 1, batch)
    length = draw.choice([draw.length(), draw.length(), min(shape[axis] // 2, 300)])
    runs = draw.runs(name, (*shape[:batch], length), shape[axis], wild=draw.chance(0.4))
    dtype = draw.dtype if selects else draw.sum_dtype()
    value = draw.optional_value() if dtype == draw.dtype else []
    options = {"axis": draw.written((axis,), shape)[0], "batch_dims": batch}

    def reference(x, integers, *value):
        def reduce(x, integers):
            empty = value[0] if value else far_end(how, dtype) if selects else 0
            return loop_reduce(x, how, runs.counts(integers), axis - batch, empty)

        return for_each_example(reduce, batch)(x, integers)

    def jacobian(x, integers, *value):
        def spread(reduced, integers):
            return loop_repeat(reduced, runs.counts(integers), shape[axis], axis - batch, -1)

        x, reduced_shape = widened(x), resized(shape, axis, length)
        size = math.prod(reduced_shape)
        owners = for_each_example(spread, batch)(np.arange(size).reshape(reduced_shape), integers)
        (inputs,) = np.nonzero(owners.ravel() >= 0)
        outputs = owners.ravel()[inputs]
        if selects:
            entries, extremes = x.ravel()[inputs], reference(x, integers).ravel()[outputs]
            is_tied = (entries == extremes) | np.isnan(entries)
            inputs, outputs = inputs[is_tied], outputs[is_tied]
        terms = np.bincount(outputs, minlength=size)
        weights = np.ones(len(inputs)) if how == "sum" else 1 / terms[outputs]
        (empty,) = np.nonzero((terms == 0) & bool(value))
        return Jacobian(
            np.concat([outputs, empty]),
            np.concat([inputs, np.full(len(empty), x.size)]),
            np.concat([weights, np.ones(len(empty))]),
        )

    def call(x, integers, *value):
        return xo.segment_reduce(x, how, **runs.keywords(integers), **filling(value), **options)

    # XLA takes subnormal numbers for zeros, which would make other ties.
    has_other_ties = selects and draw.derivative and draw.way.flushes
    x = draw.data(shape, subnormal=draw.sums_subnormals and not has_other_ties)
    operands = [x, runs.operand, *value]
    return Case(
        call,
        reference,
        operands,
        (axis,),
        jacobian,
        dtype,
        selects=selects,
        faults=faults_at(1, runs),
    )


def far_end(how, dtype):
    """What an empty run gives as its maximum or minimum."""
    if kind_of(dtype) == "bool":
        return how == "min"
    if kind_of(dtype) == "floating" and np.isinf(np.array(np.inf).astype(dtype)):
        return np.inf if how == "min" else -np.inf
    limits = (jnp.iinfo if kind_of(dtype) == "integer" else jnp.finfo)(dtype)
    return widened(np.array(limits.max if how == "min" else limits.min, dtype))


@row("segment_reduce", kinds=("bool", *NUMBERS))
def segment_sum(draw):
    has_mean = kind_of(draw.dtype) in ("floating", "complex")
    return reduction(draw, "mean" if has_mean and draw.chance() else "sum")


@row("segment_reduce", kinds=("bool", "integer", "floating"), is_linear=False)
def segment_extreme(draw):
    return reduction(draw, draw.choice(["max", "min"]))


@row("flip", "fliplr", "flipud", "atleast_1d", "atleast_2d", "atleast_3d")
def like_numpy(draw):
    op = draw.choice(["flip", "flip", *ROWS["like_numpy"].ops])
    shape = draw.shape({"fliplr": 2, "flipud": 1}.get(op, 0))
    axes = draw.axes(shape, draw.choice([0, 1, 1, 2, 3]))
    arguments = [draw.written(axes, shape)] if op == "flip" and draw.chance(0.8) else []
    return Case(
        lambda x: getattr(xo, op)(x, *arguments),
        lambda x: getattr(np, op)(x, *arguments),
        [draw.data(shape)],
        axes,
    )


@row("flip")
def partial_flip(draw):
    shape, names = draw.shape(1), draw.choice([["lengths"], ["where"], ["lengths", "where"]])
    batch = draw.batch_dims(shape)
    axes = draw.axes(shape, 1 if "lengths" in names else 2, batch)
    written, inner = draw.written(axes, shape), [axis - batch for axis in axes]
    usual = range(-1, shape[axes[0]] + 3) if draw.is_traced else range(shape[axes[0]] + 1)
    operands = {
        "lengths": draw.integers(shape[:batch], usual, extremes=draw.is_traced),
        "where": draw.mask(shape[:batch]),
    }

    def one_example(x, *arguments):
        given = dict(zip(names, arguments, strict=True))
        if not given.get("where", True):
            return x
        if "lengths" in given:
            return loop_flip_head(x, given["lengths"], inner[0])
        return np.flip(x, inner)

    def call(x, *arguments):
        return xo.flip(x, written, batch_dims=batch, **dict(zip(names, arguments, strict=True)))

    operands = [draw.data(shape), *(operands[name] for name in names)]
    return Case(call, for_each_example(one_example, batch), operands, axes)


@row("rot90")
def rot90(draw):
    shape = draw.shape(2)
    batch = draw.batch_dims(shape, needed=2)
    plane = draw.axes(shape, 2, batch)
    if batch or not draw.is_known:
        side = min(max(shape[axis] for axis in plane), 100)
        shape = tuple(side if axis in plane else length for axis, length in enumerate(shape))
    written, inner = draw.written(plane, shape), [axis - batch for axis in plane]
    return Case(
        lambda x, k: xo.rot90(x, k, written, batch_dims=batch),
        for_each_example(lambda x, k: np.rot90(x, int(k), inner), batch),
        [draw.data(shape), draw.integers(shape[:batch], range(-4, 5))],
        plane,
    )


@row("roll")
def roll(draw):
    shape = draw.shape(1)
    if draw.chance(0.2):
        return Case(
            xo.roll,
            lambda x, shift: np.roll(x, int(shift) % max(x.size, 1)),
            [draw.data(shape), draw.integers((), DISTANCES)],
            (0,),
        )
    batch = draw.batch_dims(shape)
    axes = draw.axes(shape, draw.choice([1, 1, 2, 3]), batch)
    axes += axes[:1] * draw.chance(0.1)
    written = draw.written(axes, shape)

    def one_example(x, shifts):
        for axis, shift in zip(axes, shifts.tolist(), strict=True):
            x = np.roll(x, shift % max(shape[axis], 1), axis - batch)
        return x

    return Case(
        lambda x, shifts: xo.roll(x, shifts, written, batch_dims=batch),
        for_each_example(one_example, batch),
        [draw.data(shape), draw.integers((*shape[:batch], len(axes)), DISTANCES)],
        axes,
    )


def draw_shift(draw, most_axes):
    shape = draw.shape(1)
    batch = draw.batch_dims(shape)
    axes = draw.axes(shape, min(draw.choice([1, 1, 2, 3]), most_axes), batch)
    steps = draw.integers((*shape[:batch], len(axes)), (*DISTANCES, *[-2, -1, 1, 2] * 4))
    return shape, batch, axes, steps


@row("shift")
def shift(draw):
    has_ids = draw.chance(0.3)
    shape, batch, axes, steps = draw_shift(draw, 1 if has_ids else 3)
    value, written = draw.optional_value(draw.padding_shape(shape, axes)), draw.written(axes, shape)
    ids_shape = shape[draw.choice([0, axes[0]]) : axes[0] + 1]
    ids = [draw.integers(ids_shape, (0, 0, 0, 0, 1, 2**32))] if has_ids else []

    def call(x, steps, *others):
        ids, *value = others if has_ids else (None, *others)
        return xo.shift(x, steps, written, segment_ids=ids, batch_dims=batch, **filling(value))

    def one_example(x, steps, ids, value):
        for axis, distance in zip(axes, steps, strict=True):
            x = loop_shift(x, distance, axis - batch, value, ids if has_ids else None)
        return x

    def reference(x, steps, *others):
        ids, *value = others if has_ids else (0, *others)
        ids = np.broadcast_to(ids, shape[: axes[0] + 1])
        return by_example(one_example, batch, x, steps, ids, value=value)

    return Case(call, reference, [draw.data(shape), steps, *ids, *value], axes)


@row("shift")
def edge_shift(draw):
    shape, batch, axes, steps = draw_shift(draw, 3)
    written, inner = draw.written(axes, shape), [axis - batch for axis in axes]
    return Case(
        lambda x, steps: xo.shift(x, steps, written, batch_dims=batch, mode="edge"),
        for_each_example(lambda x, steps: loop_edge_shift(x, steps, inner) if x.size else x, batch),
        [draw.data(shape), steps],
        axes,
    )


@row("fill", "zero")
def fill(draw):
    shape = draw.shape()
    x, value, axes = draw.data(shape), draw.optional_value(), tuple(range(len(shape)))
    if not value:
        return Case(xo.zero, np.zeros_like, [x], axes)
    if draw.chance(0.3):
        return Case(xo.fill, np.full_like, [x, *value], axes)
    return Case(
        lambda x, value, mask: xo.fill(x, value, where=mask),
        lambda x, value, mask: np.where(mask, value, x),
        [x, *value, draw.mask(draw.broadcast_shape(shape))],
        axes,
    )


def draw_diagonal(draw, choices, subnormal=True):
    """A shape, the keywords that choose a diagonal in it, and operands for `x` and the value."""
    shape = draw.shape(2)
    options = {"axes": draw.axes(shape, 2)} | draw.choice(choices)
    plane = tuple(shape[axis] for axis in options["axes"])
    length = loop_diagonal(np.zeros(plane, int), 1, **options | {"axes": (0, 1)}).sum()
    cells = (*(n for axis, n in enumerate(shape) if axis not in options["axes"]), int(length))
    value = draw.value(draw.broadcast_shape(cells), subnormal=subnormal)
    return shape, options, [draw.data(shape, subnormal=subnormal), value]


OFFSETS = [{"offset": offset} for offset in (-40, -2, -1, 0, 0, 0, 1, 3, 9)]


@row("fill_diagonal")
def fill_diagonal(draw):
    if draw.chance(0.1):
        side = draw.length()
        value = draw.value(draw.broadcast_shape((side,)))
        return Case(xo.fill_diagonal, diagonal_filled, [draw.data((side,) * 3), value], (0, 1, 2))
    _, options, operands = draw_diagonal(draw, [*OFFSETS, *[{"wrap": True}] * 3])
    return Case(
        functools.partial(xo.fill_diagonal, **options),
        functools.partial(loop_diagonal, **options),
        operands,
        options["axes"],
    )


@row("add_diagonal", kinds=NUMBERS)
def add_diagonal(draw):
    shape, options, operands = draw_diagonal(draw, OFFSETS, draw.sums_subnormals)

    def jacobian(x, value):
        numbers = 1 + np.arange(value.size).reshape(value.shape)
        added = loop_diagonal(np.zeros(shape, int), numbers, **options).ravel()
        (cells,), kept = np.nonzero(added), np.arange(x.size)
        inputs = np.concat([kept, x.size + added[cells] - 1])
        return Jacobian(np.concat([kept, cells]), inputs, np.ones(len(inputs)))

    return Case(
        functools.partial(xo.add_diagonal, **options),
        functools.partial(loop_diagonal, adds=True, **options),
        operands,
        options["axes"],
        jacobian,
        draw.dtype,
        computed=loop_diagonal(np.zeros(shape, bool), True, **options),
    )


@row("fill_quantized", kinds=("integer",), is_linear=False)
def fill_quantized(draw):
    shape, limits = draw.shape(1), jnp.iinfo(draw.dtype)
    (axis,) = draw.axes(shape, 1)
    reals = [0.25, -0.75, 1.25, 99.1, -0.0, -(2.0**31), 2.0**62, 2.0**63, -3e38, np.inf, -np.inf]
    reals += [np.nan] * draw.is_traced

    def floats(options, shape):
        return Operand(lambda: np.asarray(draw.rng.choice(options, shape), np.float32), draw.form)

    def parameter_shape():
        return draw.choice([(), shape[axis : axis + 1]])

    def reference(x, value, scale, zero_point):
        steps = np.nan_to_num(np.round(value / scale).astype(float))
        codes = [
            min(max(int(step) + int(point), int(limits.min)), int(limits.max))
            for step, point in np.broadcast(steps, widened(zero_point))
        ]
        result = np.zeros_like(x)
        np.moveaxis(result, axis, -1)[...] = np.array(codes, x.dtype)
        return result

    points_shape = parameter_shape()
    return Case(
        lambda x, value, scale, zero_point: xo.fill_quantized(
            x, value, scale=scale, zero_point=zero_point, axis=axis
        ),
        reference,
        [
            draw.data(shape),
            floats(reals, ()),
            floats([0.5, 0.1, 3], parameter_shape()),
            Operand(lambda: draw_values(draw.rng, points_shape, draw.dtype), draw.form),
        ],
        (axis,),
    )
