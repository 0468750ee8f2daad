"""The rows for sums and extremes with indices, weights or ids, and for `group` and `compress`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import xla_ops as xo
from tests.differential.drawing import Operand
from tests.differential.ops import NUMBERS, by_example, far_end, filling, resized, row
from tests.differential.oracle import Case, Jacobian
from tests.differential.values import kind_of, widened
from tests.support.helpers import (
    for_each_example,
    loop_gather,
    loop_group_field,
    loop_ids,
    loop_repeat,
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


class Entries(NamedTuple):
    """How a call names its `length` segments of `size` entries, and the rows that those take."""

    batch: int
    axis: int
    length: int
    size: int
    # The counts, offsets or ids, and then any indices. The functions below take their values.
    operands: list
    keywords: Callable
    faults: Callable | None
    # Each entry's segment, from the first operand. The padding gets `length`.
    ids: Callable
    # Each entry's row, from the others. Padding gets -1, and a bad index the number of rows.
    indices: Callable

    def grouped(self, ids):
        """One example's stable order, and the counts of its segments."""
        return np.argsort(ids, stable=True), np.bincount(ids, minlength=self.length + 1)[:-1]


def draw_entries(draw, shape, *, has_indices, by_ids=False):
    """Ids are drawn now and then, or with `by_ids` always."""
    row_size = math.prod(shape[1:] if draw.scale == "wide" else shape)
    size = min(draw.size(), 400_000 // max(row_size, 1)) if has_indices else None
    batch, axis, length, runs, options = draw_runs(draw, shape, size)
    size, rows = shape[axis] if size is None else size, shape[axis]
    if has_indices and not rows:
        options["check"] = False
    entries, is_wild = (*shape[:batch], size), "check" in options
    by_ids = by_ids or draw.chance(0.35)
    operands, padding = [runs.operand], None
    if by_ids:
        ids = draw.integers(entries, range(-1 - is_wild, length + 1 + is_wild), extremes=is_wild)
        operands, options["num_segments"] = [draw.spoiled(ids, [-2, length + 1])], length
    if has_indices:
        usual = [*range(min(rows, 100)), *[-1, rows] * is_wild]
        indices = draw.integers(entries, usual, extremes=is_wild)
        if draw.chance(0.4):
            limits = np.iinfo(indices.sample().dtype)
            menu = [-1, -1, 0, rows // 2, rows, int(limits.max), int(limits.min), 2**70]
            options["padding_index"] = padding = draw.choice(menu)
            if limits.min <= padding <= limits.max:
                unpadded, marker = indices.sample, limits.dtype.type(padding)
                indices = indices._replace(
                    sample=lambda: np.where(draw.rng.random(entries) < 0.3, marker, unpadded())
                )
        operands.append(draw.spoiled(indices, [-1, -2, rows]))

    def keywords(integers, *indices):
        named = {"segment_ids": integers} if by_ids else runs.keywords(integers)
        return named | options | ({"indices": indices[0]} if indices else {})

    def ids_of(integers):
        if by_ids:
            return np.where((integers >= 0) & (integers < length), integers.astype(int), length)
        return for_each_example(lambda n: loop_ids(runs.counts(n), size), batch)(integers)

    def rows_of(indices=None):
        if indices is None:
            return np.broadcast_to(np.arange(size), entries)
        indices = indices.astype(object)
        inside = np.where(indices < 0, rows, np.minimum(indices, rows))
        return np.where(indices == padding, -1, inside).astype(int)

    def faults(integers, *indices):
        is_outside = ((rows_of(*indices) == rows) & (ids_of(integers) < length)).any(-1)
        if by_ids:
            return np.array(is_outside | ((integers < -1) | (integers > length)).any(-1))
        return runs.faults(integers) | is_outside

    checks = None if is_wild else faults
    return Entries(batch, axis, length, size, operands, keywords, checks, ids_of, rows_of)


def factors(draw, shape, form):
    """Exact in any dtype, and never so large that a product overflows."""
    is_inexact = kind_of(draw.dtype) in ("floating", "complex")
    menu = np.float32([1, -1, 0.5, 0.25, -0.5, 0]) if is_inexact else np.int32([0, 1, 2, 3])
    return Operand(lambda: draw.rng.choice(menu, shape), form)


def gathering(draw, how, varied="x", *, only_ids=False):
    """`varied` names the factor that takes awkward values and a derivative."""
    shape = draw.shape(1, grows=draw.scale != "wide" and not only_ids)
    if draw.scale == "wide":  # Rows of several vectors, and tables larger than their use.
        shape = (draw.choice([3, 100]), *shape[: draw.choice([1, 2])])
    has_weights = how == "sum" and (varied == "weights" or draw.chance(0.3 if only_ids else 0.6))
    has_indices = not (only_ids or (has_weights and draw.chance(0.2)))
    drawn = draw_entries(draw, shape, has_indices=has_indices, by_ids=only_ids)
    batch, axis, length, size = drawn[:4]
    entries, rows, selects = (*shape[:batch], size), shape[axis], how in ("max", "min")
    heads = shape[axis + 1 :][: draw.choice([0, 0, 1, 2])]
    dtype = draw.dtype if selects else draw.sum_dtype()
    value = draw.optional_value() if dtype == draw.dtype else []
    has_other_ties = selects and draw.derivative and draw.way.flushes
    x = draw.data(shape, subnormal=draw.sums_subnormals and not has_other_ties)
    weights = factors(draw, (*entries, *heads), draw.form)
    if varied == "weights":
        table, weights = factors(draw, shape, "own"), draw.data((*entries, *heads))
        x = table._replace(sample=lambda: table.sample().astype(draw.dtype))
    operands = [x, *drawn.operands, *[weights] * has_weights, *value]

    def named(others):
        names = ["weights"] * has_weights + ["fill_value"] * bool(value)
        return dict(zip(names, others[has_indices:], strict=True))

    def unpacked(others):
        given = named(others)
        indices = drawn.indices(*others[:has_indices])
        return indices, given.get("weights", np.ones(entries, int)), given

    def faults(x, integers, *others):
        return drawn.faults(integers, *others[:has_indices])

    def reference(x, integers, *others):
        indices, weights, given = unpacked(others)
        empty = given.get("fill_value", far_end(how, dtype) if selects else 0)

        def reduce(x, ids, indices, weights):
            order, counts = drawn.grouped(ids)
            weights = weights[order] if has_weights else None
            return loop_gather(x, how, counts, indices[order], weights, axis - batch, empty)

        return for_each_example(reduce, batch)(widened(x), drawn.ids(integers), indices, weights)

    def jacobian(x, integers, *others):
        indices, weights, _ = unpacked(others)
        reduced_shape, taken_shape = resized(shape, axis, length), resized(shape, axis, size)
        ids = drawn.ids(integers)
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
        keywords = drawn.keywords(integers, *others[:has_indices])
        return xo.segment_reduce(x, how, **keywords, **named(others))

    checked = {"faults": faults} if drawn.faults else {}
    return Case(call, reference, operands, (axis,), jacobian, dtype, selects=selects, **checked)


@row("segment_reduce", kinds=("bool", *NUMBERS), needs_zero=True)
def gathered_sum(draw):
    has_mean = kind_of(draw.dtype) in ("floating", "complex")
    return gathering(draw, "mean" if has_mean and draw.chance(0.25) else "sum")


@row("segment_reduce", kinds=("bool", *NUMBERS), needs_zero=True)
def sum_by_ids(draw):
    has_mean = kind_of(draw.dtype) in ("floating", "complex")
    return gathering(draw, "mean" if has_mean and draw.chance(0.4) else "sum", only_ids=True)


@row("segment_reduce", kinds=("floating",), is_linear=False, needs_zero=True)
def gathered_weights(draw):
    return gathering(draw, "sum", varied="weights")


@row("segment_reduce", kinds=("bool", "integer", "floating"), is_linear=False, needs_zero=True)
def gathered_extreme(draw):
    return gathering(draw, draw.choice(["max", "min"]), only_ids=draw.chance(0.2))


@row("group", kinds=("integer",), is_linear=False)
def group(draw):
    shape, name = draw.shape(1), draw.choice([*xo.Groups._fields, "inverse", "positions"])
    *batch, size = shape if math.prod(shape[:-1]) < 400 else sorted(shape)
    shape = (*(max(length, 1) for length in batch), size)
    segments, wild = draw.choice([draw.length(), 100]), draw.chance()
    ids = draw.integers(shape, range(-1 - wild, segments + 1 + wild), extremes=wild, form="own")
    ids = draw.spoiled(ids, [-2, segments + 1])

    def one_example(ids):
        return loop_group_field(name, ids, segments).astype(
            bool if name == "ok" else draw.default_integer(ids.dtype)
        )

    return Case(
        lambda ids: getattr(xo.group(ids, segments, check=False if wild else None), name),
        for_each_example(one_example, len(shape) - 1),
        [ids],
        (len(shape) - 1,),
        faults=None if wild else lambda ids: np.array(((ids < -1) | (ids > segments)).any(-1)),
        is_verdict=name == "ok",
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
