"""The rows for scans, the softmax, and the reductions that neither add nor select."""

import functools
import math

import jax.numpy as jnp
import numpy as np

import xla_ops as xo
from tests.differential.gathers import draw_entries, draw_runs
from tests.differential.ops import NUMBERS, faults_at, resized, row
from tests.differential.oracle import Case, Jacobian, LinearMap
from tests.differential.values import draw_values, kind_of, widened
from tests.support.helpers import (
    for_each_example,
    loop_cumprod,
    loop_cumsum,
    loop_decay,
    loop_logsumexp,
    loop_over_runs,
    loop_softmax,
)

curved_row = functools.partial(row, is_linear=False, needs_zero=True, has_tame_derivatives=True)


def logits(draw, shape):
    return draw.data(shape)._replace(
        sample=lambda: draw_values(draw.rng, shape, draw.dtype, tame=bool(draw.derivative))
    )


def mostly(draw, shape, usual, rare):
    """Data with only a few of the `rare` values, so that no product leaves the dtype's range."""

    def sample():
        values = np.array(draw.rng.choice(usual, shape))
        if values.size:
            values.flat[draw.rng.integers(values.size, size=4)] = draw.rng.choice(rare, 4)
        with np.errstate(all="ignore"):
            return values.astype(draw.dtype)

    return draw.data(shape)._replace(sample=sample)


def multiplicands(draw, shape):
    if kind_of(draw.dtype) in ("bool", "integer"):
        return draw.data(shape)
    if kind_of(draw.dtype) == "complex":
        return mostly(draw, shape, [1, -1, 1j], [0, -1j])
    awkward = [] if draw.derivative else [np.nan, np.inf, -0.0]
    awkward = awkward if has_infinity(draw.dtype) else []
    return mostly(draw, shape, [1.0, -1.0], [0, 0, *awkward, *[0.5] * 4 * (draw.scale == "small")])


def has_infinity(dtype):
    return bool(np.isinf(np.array(np.inf).astype(dtype)))


def at_most_long(draw):
    """For a row whose reference loops over single entries."""
    draw.scale = "long" if draw.scale == "huge" else draw.scale


def reduction(draw, how, data, reduce, slopes, dtype_for, empty):
    """`reduce(rows, places)` gives a run's result, and `slopes(rows)` its derivatives."""
    at_most_long(draw)
    shape = draw.shape(1, grows=draw.chance())
    entries = draw_entries(draw, shape, has_indices=draw.chance(0.4))
    batch, axis = entries.batch, entries.axis
    result_shape, dtype = resized(shape, axis, entries.length), dtype_for(entries)

    def segments(*integers):
        """For each segment that has entries: its subscript, and theirs with their positions."""
        ids, indices = entries.ids(integers[0]), entries.indices(*integers[1:])
        for example in np.ndindex(shape[:batch]):
            is_used = (ids[example] < entries.length) & (indices[example] >= 0)
            (places,) = np.nonzero(is_used & (indices[example] < shape[axis]))
            lines = (*example, *[slice(None)] * (axis - batch))
            for number in np.unique(ids[example][places]):
                own = places[ids[example][places] == number]
                yield (*lines, number, ...), (*lines, indices[example][own]), own

    def rows_of(x, example_rows):
        example, inner = example_rows[:batch], example_rows[batch:]
        return np.moveaxis(x[example][inner], axis - batch, 0)

    def reference(x, *integers):
        result = np.full(result_shape, empty(entries), widened(np.zeros((), dtype)).dtype)
        for segment, rows, places in segments(*integers):
            # As an array, a uint64 product wraps into PyTorch's int64. A scalar would raise.
            result[segment] = np.asarray(reduce(rows_of(widened(x), rows), places))
        return result if slopes else result.astype(dtype)

    def jacobian(x, *integers):
        sources, targets = (np.arange(math.prod(s)).reshape(s) for s in (shape, result_shape))
        parts = [
            np.broadcast_arrays(
                targets[segment], rows_of(sources, rows), slopes(rows_of(wide, rows))
            )
            for wide in [widened(x)]
            for segment, rows, _ in segments(*integers)
        ]
        columns = zip([np.zeros(0, int)] * 3, *parts, strict=True)
        return Jacobian(*(np.concat(column, axis=None) for column in columns))

    return Case(
        lambda x, *integers: xo.segment_reduce(x, how, **entries.keywords(*integers)),
        reference,
        [data(draw, shape), *entries.operands],
        (axis,),
        slopes and jacobian,
        dtype,
        is_relative=True,
        least_magnitude=int(how == "logsumexp"),
        faults=entries.faults and (lambda _, *integers: entries.faults(*integers)),
    )


@curved_row("segment_reduce", kinds=("bool", "integer", "floating"))
def product(draw):
    def of_the_others(rows):
        before, after = (loop_cumprod(rows, [len(rows)], 0, True, way) for way in (False, True))
        return before * after

    return reduction(
        draw,
        "prod",
        multiplicands,
        lambda rows, _: rows.prod(0),
        of_the_others,
        lambda _: draw.sum_dtype(),
        lambda _: 1,
    )


@curved_row("segment_reduce", kinds=("floating",))
def logsumexp(draw):
    lowest = -np.inf if has_infinity(draw.dtype) else float(jnp.finfo(draw.dtype).min)
    return reduction(
        draw,
        "logsumexp",
        logits,
        lambda rows, _: loop_logsumexp(rows),
        lambda rows: np.nan_to_num(loop_softmax(rows, [len(rows)])),
        lambda _: draw.dtype,
        lambda _: lowest,
    )


@row(
    "segment_reduce", kinds=("bool", "integer", "floating"), has_derivatives=False, is_linear=False
)
def position_of_extreme(draw):
    how = draw.choice(["argmax", "argmin"])

    def dtype_for(entries):
        first = entries.operands[0]
        return draw.default_integer(None if first.form == "python" else first.sample().dtype)

    return reduction(
        draw,
        how,
        # XLA takes subnormal numbers for zeros, which would make other ties.
        lambda draw, shape: draw.data(shape, subnormal=not draw.way.flushes),
        lambda rows, places: places[getattr(np, how)(rows, 0)],
        None,
        dtype_for,
        lambda entries: entries.size,
    )


class Scan:
    """Drawn runs and flags, and plain loops along those runs."""

    def __init__(self, draw, *, may_exclude=True):
        self.shape = draw.shape(1)
        self.exclusive, self.reverse = may_exclude and draw.chance(), draw.chance()
        self.batch, self.axis, _, self.runs, options = draw_runs(draw, self.shape)
        self.options = options | {"exclusive": self.exclusive, "reverse": self.reverse}

    def keywords(self, integers):
        return self.runs.keywords(integers) | self.options

    def each(self, loop, integers, *arrays, **options):
        def one(integers, x, *others):
            return loop(x, self.runs.counts(integers), self.axis - self.batch, *others, **options)

        arrays = (np.reshape(array, self.shape) for array in arrays)
        return for_each_example(one, self.batch)(integers, *arrays)

    def earlier(self, integers, x, fill=0, *, turned=False):
        """The entry before, in the direction of the scan or else in the opposite one."""
        step = -1 if self.reverse != turned else 1

        def moved(run):
            return np.concat([np.full_like(run[:1], fill), run[::step][:-1]])[::step]

        return self.each(functools.partial(loop_over_runs, moved), integers, x)

    def solved(self, integers, x, gains):
        return self.each(loop_decay, integers, x, gains, reverse=self.reverse)

    def solved_backwards(self, integers, x, gains):
        later = self.earlier(integers, gains, turned=True)
        return self.each(loop_decay, integers, x, later, reverse=not self.reverse)


def linear_map(maps, *arrays):
    """`maps(*arrays)` gives a Jacobian and its transpose. Its bounds follow from magnitudes."""
    return LinearMap(*maps(*arrays), *maps(*(np.nan_to_num(abs(each)) for each in arrays)))


@row("segment_cumsum", kinds=("bool", *NUMBERS), needs_zero=True)
def cumsum(draw):
    scan = Scan(draw)

    def reference(x, integers, reverse=scan.reverse):
        return scan.each(loop_cumsum, integers, x, exclusive=scan.exclusive, reverse=reverse)

    def jacobian(_, integers):
        ways = scan.reverse, not scan.reverse
        return LinearMap(
            *(functools.partial(reference, integers=integers, reverse=w) for w in ways)
        )

    return Case(
        lambda x, integers: xo.segment_cumsum(x, **scan.keywords(integers)),
        reference,
        [draw.data(scan.shape), scan.runs.operand],
        (scan.axis,),
        jacobian,
        draw.sum_dtype(),
        faults=faults_at(1, scan.runs),
    )


@curved_row("segment_cumsum", kinds=("floating",))
def decayed_sum(draw):
    at_most_long(draw)
    scan = Scan(draw, may_exclude=False)
    shape, batch, axis = scan.shape, scan.batch, scan.axis
    entries = shape[axis:][: draw.choice([0, 1, 1, 2, 3])]
    decay_shape = (*shape[:batch], *entries) if entries else ()
    aligned = (*shape[:batch], *[1] * (axis - batch), *entries) if entries else ()
    aligned += (1,) * (len(shape) - len(aligned))

    def spread(decay):
        return np.broadcast_to(decay.reshape(aligned), shape)

    def reference(x, integers, decay):
        return scan.solved(integers, x, spread(decay))

    def jacobian(x, integers, decay):
        def maps(x, gains):
            before = scan.earlier(integers, scan.solved(integers, x, gains))

            def forward(vector):
                terms = vector[: x.size].reshape(shape) + spread(vector[x.size :]) * before
                return scan.solved(integers, terms, gains)

            def backward(vector):
                of_x = scan.solved_backwards(integers, vector, gains)
                shared = tuple(each for each, length in enumerate(aligned) if length == 1)
                return np.concat([of_x, (of_x * before).sum(shared)], axis=None)

            return forward, backward

        return linear_map(maps, widened(x), spread(widened(decay)))

    awkward = [] if draw.derivative else [np.nan]
    return Case(
        lambda x, integers, decay: xo.segment_cumsum(x, decay=decay, **scan.keywords(integers)),
        reference,
        [
            mostly(draw, shape, [0, 0.5, 1, -1, -2], [3, *awkward]),
            scan.runs.operand,
            mostly(draw, decay_shape, [0.5, -0.5, 1], [0, 0.5, 0.5, *awkward]),
        ],
        (axis,),
        jacobian,
        draw.dtype,
        faults=faults_at(1, scan.runs),
    )


@curved_row("segment_cumprod", kinds=("bool", "integer", "floating"))
def cumprod(draw):
    at_most_long(draw)
    scan = Scan(draw)

    def reference(x, integers, exclusive=scan.exclusive):
        return scan.each(loop_cumprod, integers, x, exclusive=exclusive, reverse=scan.reverse)

    def jacobian(x, integers):
        def maps(x):
            before = reference(x, integers, exclusive=True)

            def forward(vector):
                inclusive = scan.solved(integers, vector.reshape(x.shape) * before, x)
                return scan.earlier(integers, inclusive) if scan.exclusive else inclusive

            def backward(vector):
                vector = scan.earlier(integers, vector, turned=True) if scan.exclusive else vector
                return scan.solved_backwards(integers, vector, x) * before

            return forward, backward

        return linear_map(maps, widened(x))

    return Case(
        lambda x, integers: xo.segment_cumprod(x, **scan.keywords(integers)),
        reference,
        [multiplicands(draw, scan.shape), scan.runs.operand],
        (scan.axis,),
        jacobian,
        draw.sum_dtype(),
        is_relative=True,
        faults=faults_at(1, scan.runs),
    )


@curved_row("segment_softmax", kinds=("floating",))
def softmax(draw):
    shape, log = draw.shape(1), has_infinity(draw.dtype) and draw.chance(0.4)
    entries = draw_entries(draw, shape, has_indices=False)
    axis = entries.axis - entries.batch

    def by_segments(loop, x, integers):
        def one(x, ids):
            order, counts = entries.grouped(ids)
            return loop(x.take(order, axis), counts, axis).take(np.argsort(order), axis)

        return for_each_example(one, entries.batch)(x.reshape(shape), entries.ids(integers))

    def jacobian(x, integers):
        shares = by_segments(loop_softmax, widened(x), integers)
        total, used = (
            functools.partial(by_segments, functools.partial(loop_over_runs, f), integers=integers)
            for f in (lambda run: run.sum(0), lambda run: run)
        )

        def forward(sign, vector):
            logarithms = used(vector) + sign * total(shares * vector.reshape(shape))
            return logarithms if log else shares * logarithms

        def backward(sign, vector):
            vector = vector if log else shares * vector.reshape(shape)
            return used(vector) + sign * shares * total(vector)

        return LinearMap(*(functools.partial(f, s) for s in (-1, 1) for f in (forward, backward)))

    return Case(
        lambda x, integers: xo.segment_softmax(x, log=log, **entries.keywords(integers)),
        functools.partial(by_segments, functools.partial(loop_softmax, log=log)),
        [logits(draw, shape), *entries.operands],
        (entries.axis,),
        jacobian,
        draw.dtype,
        is_relative=True,
        least_magnitude=int(log),
        faults=entries.faults and (lambda _, integers: entries.faults(integers)),
    )
