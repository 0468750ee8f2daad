"""The rows for gathered and weighted reductions, scans, `group` and `compress`."""

import functools
import math

import numpy as np

import xla_ops as xo
from tests.differential.drawing import Operand
from tests.differential.ops import NUMBERS, by_example, far_end, faults_at, filling, resized, row
from tests.differential.oracle import Case, Jacobian, LinearMap
from tests.differential.values import draw_values, kind_of, widened
from tests.support.helpers import (
    for_each_example,
    loop_cumsum,
    loop_gather,
    loop_group,
    loop_ids,
    loop_over_runs,
    loop_repeat,
    loop_softmax,
)


def draw_runs(draw, shape, size=None):
    """Runs along an axis of `shape`, or among `size` entries, with the keywords for the call."""
    batch = draw.batch_dims(shape)
    (axis,) = draw.axes(shape, 1, batch)
    size, wild = shape[axis] if size is None else size, draw.chance(0.4)
    length = draw.choice([draw.length(), draw.length(), min(size // 2, 300)])
    runs = draw.runs(draw.choice(["counts", "offsets"]), (*shape[:batch], length), size, wild=wild)
    options = {"axis": draw.written((axis,), shape)[0], "batch_dims": batch}
    return batch, axis, length, runs, options | ({"check": False} if wild else {})


def factors(draw, shape, form):
    """Exact in any dtype, and never so large that a product overflows."""
    is_inexact = kind_of(draw.dtype) in ("floating", "complex")
    menu = np.float32([1, -1, 0.5, 0.25, -0.5, 0]) if is_inexact else np.int32([0, 1, 2, 3])
    return Operand(lambda: draw.rng.choice(menu, shape), form)


def gathering(draw, how, varied="x"):
    """`varied` names the factor that takes awkward values and a derivative."""
    shape = draw.shape(1, grows=draw.scale != "wide")
    if draw.scale == "wide":  # Rows of several vectors, and tables larger than their use.
        shape = (draw.choice([3, 100]), *shape[: draw.choice([1, 2])])
    has_weights = how == "sum" and (varied == "weights" or draw.chance(0.6))
    size = min(
        draw.size(), 400_000 // max(math.prod(shape[1:] if draw.scale == "wide" else shape), 1)
    )
    has_indices = not (has_weights and draw.chance(0.2))
    batch, axis, length, runs, options = draw_runs(draw, shape, size if has_indices else None)
    size, rows, selects = size if has_indices else shape[axis], shape[axis], how in ("max", "min")
    if not rows:
        options["check"] = False
    entries = (*shape[:batch], size)
    strays = [-1, rows] if "check" in options else []
    indices = draw.integers(entries, [*range(min(rows, 100)), *strays], extremes=bool(strays))
    padding = None
    if has_indices and draw.chance(0.4):
        limits = np.iinfo(indices.sample().dtype)
        padding = draw.choice([-1, -1, 0, rows // 2, rows, int(limits.max), int(limits.min), 2**70])
        options["padding_index"], unpadded = padding, indices.sample
        if limits.min <= padding <= limits.max:
            indices = indices._replace(
                sample=lambda: np.where(
                    draw.rng.random(entries) < 0.3, limits.dtype.type(padding), unpadded()
                )
            )
    indices = draw.spoiled(indices, [-1, -2, rows])
    heads = shape[axis + 1 :][: draw.choice([0, 0, 1, 2])]
    dtype = draw.dtype if selects else draw.sum_dtype()
    value = draw.optional_value() if dtype == draw.dtype else []
    has_other_ties = selects and draw.derivative and draw.way.flushes
    x = draw.data(shape, subnormal=draw.sums_subnormals and not has_other_ties)
    weights = factors(draw, (*entries, *heads), draw.form)
    if varied == "weights":
        table, weights = factors(draw, shape, "own"), draw.data((*entries, *heads))
        x = table._replace(sample=lambda: table.sample().astype(draw.dtype))
    operands = [x, runs.operand, *[indices] * has_indices, *[weights] * has_weights, *value]

    def named(others):
        names = ["indices"] * has_indices + ["weights"] * has_weights + ["fill_value"] * bool(value)
        return dict(zip(names, others, strict=True))

    def unpacked(others):
        given = named(others)
        every = np.broadcast_to(np.arange(size), entries)
        indices = given.get("indices", every).astype(object)
        # Padding becomes -1, and any other index outside the table becomes `rows`.
        indices = np.where(
            indices == padding, -1, np.where(indices < 0, rows, np.minimum(indices, rows))
        )
        return indices.astype(int), given.get("weights", np.ones(entries, int)), given

    def faults(x, integers, *others):
        ids = for_each_example(lambda n: loop_ids(runs.counts(n), size), batch)(integers)
        return runs.faults(integers) | ((unpacked(others)[0] == rows) & (ids < length)).any(-1)

    def reference(x, integers, *others):
        indices, weights, given = unpacked(others)
        empty = given.get("fill_value", far_end(how, dtype) if selects else 0)

        def reduce(x, integers, indices, weights):
            weights = weights if has_weights else None
            return loop_gather(x, how, runs.counts(integers), indices, weights, axis - batch, empty)

        return for_each_example(reduce, batch)(widened(x), integers, indices, weights)

    def jacobian(x, integers, *others):
        indices, weights, _ = unpacked(others)
        reduced_shape, taken_shape = resized(shape, axis, length), resized(shape, axis, size)
        ids = for_each_example(lambda n: loop_ids(runs.counts(n), size), batch)(integers)
        place = list(np.indices(taken_shape).reshape(len(shape), -1))
        entry = (*place[:batch], place[axis])
        is_used = (ids[entry] < length) & (indices[entry] >= 0) & (indices[entry] < rows)
        place, entry = [each[is_used] for each in place], tuple(each[is_used] for each in entry)
        source = tuple(resized(place, axis, indices[entry].astype(int)))
        factor = (*entry, *place[axis + 1 :][: weights.ndim - len(entries)])
        outputs = np.ravel_multi_index(resized(place, axis, ids[entry]), reduced_shape)
        data, where, others_data = (
            (weights, factor, x[source]) if varied == "weights" else (x, source, weights[factor])
        )
        inputs, slopes = (
            np.ravel_multi_index(where, data.shape),
            widened(others_data).real.astype(float),
        )
        if selects:
            candidates, extremes = (
                widened(x)[source],
                reference(x, integers, *others).ravel()[outputs],
            )
            is_tied = (candidates == extremes) | np.isnan(candidates)
            inputs, outputs, slopes = inputs[is_tied], outputs[is_tied], slopes[is_tied]
        terms = np.bincount(outputs, minlength=math.prod(reduced_shape))
        (empty,) = np.nonzero((terms == 0) & bool(value))
        return Jacobian(
            np.concat([outputs, empty]),
            np.concat([inputs, np.full(len(empty), data.size)]),
            np.concat([slopes if how == "sum" else 1 / terms[outputs], np.ones(len(empty))]),
        )

    def call(x, integers, *others):
        return xo.segment_reduce(x, how, **runs.keywords(integers) | options, **named(others))

    checked = {} if "check" in options else {"faults": faults}
    return Case(call, reference, operands, (axis,), jacobian, dtype, selects=selects, **checked)


@row("segment_reduce", kinds=("bool", *NUMBERS), needs_zero=True)
def gathered_sum(draw):
    has_mean = kind_of(draw.dtype) in ("floating", "complex")
    return gathering(draw, "mean" if has_mean and draw.chance(0.25) else "sum")


@row("segment_reduce", kinds=("floating",), is_linear=False, needs_zero=True)
def gathered_weights(draw):
    return gathering(draw, "sum", varied="weights")


@row("segment_reduce", kinds=("bool", "integer", "floating"), is_linear=False, needs_zero=True)
def gathered_extreme(draw):
    return gathering(draw, draw.choice(["max", "min"]))


@row("segment_cumsum", kinds=("bool", *NUMBERS), needs_zero=True)
def cumsum(draw):
    shape, exclusive, reverse = draw.shape(1), draw.chance(), draw.chance()
    batch, axis, _, runs, options = draw_runs(draw, shape)
    options |= {"exclusive": exclusive, "reverse": reverse}

    def reference(x, integers, reverse=reverse):
        def scan(x, integers):
            return loop_cumsum(x, runs.counts(integers), axis - batch, exclusive, reverse)

        return for_each_example(scan, batch)(x.reshape(shape), integers)

    def jacobian(_, integers):
        scans = (
            functools.partial(reference, integers=integers, reverse=way)
            for way in (reverse, not reverse)
        )
        return LinearMap(*scans)

    return Case(
        lambda x, integers: xo.segment_cumsum(x, **runs.keywords(integers) | options),
        reference,
        [draw.data(shape), runs.operand],
        (axis,),
        jacobian,
        draw.sum_dtype(),
        faults=faults_at(1, runs),
    )


@row(
    "segment_softmax",
    kinds=("floating",),
    is_linear=False,
    needs_zero=True,
    has_tame_derivatives=True,
)
def softmax(draw):
    shape = draw.shape(1)
    batch, axis, _, runs, options = draw_runs(draw, shape)

    def by_runs(loop, x, integers):
        return for_each_example(lambda x, n: loop(x, runs.counts(n), axis - batch), batch)(
            x, integers
        )

    def jacobian(x, integers):
        shares, totals = (
            by_runs(loop_softmax, widened(x), integers),
            functools.partial(loop_over_runs, lambda run: run.sum(0)),
        )

        def product(sign, vector):
            terms = shares * vector.reshape(shape)
            return terms + sign * shares * by_runs(totals, terms, integers)

        return LinearMap(*(functools.partial(product, sign) for sign in (-1, -1, 1)))

    x = draw.data(shape)._replace(
        sample=lambda: draw_values(draw.rng, shape, draw.dtype, tame=bool(draw.derivative))
    )
    return Case(
        lambda x, integers: xo.segment_softmax(x, **runs.keywords(integers) | options),
        functools.partial(by_runs, loop_softmax),
        [x, runs.operand],
        (axis,),
        jacobian,
        draw.dtype,
        is_relative=True,
        faults=faults_at(1, runs),
    )


@row("group", kinds=("integer",), is_linear=False)
def group(draw):
    shape, place = draw.shape(1), draw.choice([0, 0, 1, 1, 2])
    *batch, size = shape if math.prod(shape[:-1]) < 400 else sorted(shape)
    shape = (*(max(length, 1) for length in batch), size)
    segments, wild = draw.choice([draw.length(), 100]), draw.chance()
    ids = draw.integers(shape, range(-1 - wild, segments + 1 + wild), extremes=wild, form="own")
    ids = draw.spoiled(ids, [-2, segments + 1])

    def one_example(ids):
        field = loop_group(ids, segments)[place]
        return field.astype(bool if place == 2 else draw.default_integer(ids.dtype))

    return Case(
        lambda ids: xo.group(ids, segments, check=False if wild else None)[place],
        for_each_example(one_example, len(shape) - 1),
        [ids],
        (len(shape) - 1,),
        faults=None if wild else lambda ids: np.array(((ids < -1) | (ids > segments)).any(-1)),
        is_verdict=place == 2,
    )


@row("compress")
def compress(draw):
    shape = draw.shape(1)
    batch = draw.batch_dims(shape)
    flatten = not batch and draw.chance(0.3)
    axes = tuple(range(len(shape))) if flatten else draw.axes(shape, 1, batch)
    length = math.prod(shape[axis] for axis in axes)
    value = draw.optional_value(draw.padding_shape(shape, axes))
    size = draw.choice([length, length + 2, length // 2])
    options = {"output_size": size, "batch_dims": batch}
    may_overflow = draw.chance() and (draw.form == "own" or draw.way.words_known_faults)
    is_checked = (value or draw.is_traced) and (size >= length or may_overflow)
    options |= {} if is_checked else {"check": False}
    options |= {} if flatten else {"axis": draw.written(axes, shape)[0]}

    def reference(x, mask, *value):
        if flatten:
            return loop_repeat(x.ravel(), mask.ravel(), size, 0, value[0].ravel() if value else 0)
        return by_example(
            lambda x, mask, value: loop_repeat(x, mask, size, axes[0] - batch, value),
            *(batch, x, mask),
            value=value,
        )

    def faults(x, mask, *value):
        return np.array(mask.sum(None if flatten else -1) > size)

    return Case(
        lambda x, mask, *value: xo.compress(x, where=mask, **filling(value), **options),
        reference,
        [draw.data(shape), draw.mask(shape if flatten else (*shape[:batch], length)), *value],
        axes,
        faults=faults if is_checked else None,
    )
