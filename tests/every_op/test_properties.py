"""Seeded random shapes, dtypes and arguments, against NumPy or a plain loop, on every backend."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    for_each_example,
    loop_diagonal,
    loop_edge_shift,
    loop_flip_head,
    loop_pack,
    loop_reduce,
    loop_repeat,
    loop_segments,
    loop_shift,
    loop_unpack,
)

INTEGER_DTYPES = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [
    *INTEGER_DTYPES,
    *map(np.dtype, (bool, np.float16, np.float32, np.float64, np.complex64, np.complex128)),
    *map(np.dtype, (jnp.bfloat16, jnp.float8_e4m3fn, jnp.int4)),
]
# Around the widths of the stores, and large enough for sums to overflow any dtype.
COUNTS = st.sampled_from([0, 0, 0, 1, 2, 3, 7, 8, 9, 31, 33, 127, 128, 129, 137, 265])
EXTREMES = st.sampled_from([-(2**63), -(2**31), -1, 127, 2**31 - 1, 2**32 - 1, 2**63 - 1])
DISTANCES = st.integers(-7, 7) | EXTREMES


class Case:
    """Draws one call's inputs. An operand is an integer argument that may be traced."""

    def __init__(self, data, backend, dtypes=DTYPES):
        self.draw, self.backend = data.draw, backend
        self.dtypes = [dtype for dtype in dtypes if not backend.lacks(dtype)]
        self.form = self.choice(["python", "numpy", "own", "traced"])
        # Counts that are not read may be negative or overflow.
        self.unread = self.form == "traced" or (self.form == "own" and backend.name == "dask")

    def choice(self, options):
        return self.draw(st.sampled_from(options))

    def array(self, min_ndim=0, shape=None):
        if shape is None:
            lengths = st.sampled_from([2, 3, 5, 1, 4, 0])
            shape = self.draw(st.lists(lengths, min_size=min_ndim, max_size=max(3, min_ndim)))
        rng = np.random.default_rng(self.draw(st.integers(0, 99)))
        return np.asarray(rng.integers(0, 100, shape)).astype(self.choice(self.dtypes))

    def axis(self, x, batch_dims=0):
        """From the front, and as the call writes it."""
        axis = self.draw(st.integers(batch_dims, x.ndim - 1))
        return axis, axis - self.choice([0, x.ndim])

    def batch_dims(self, x, needed=1):
        return self.draw(st.integers(0, x.ndim - needed)) if x.size else 0

    def integers(self, elements, shape):
        size = int(np.prod(shape))
        values = self.draw(st.lists(elements, min_size=size, max_size=size))
        fitting = [
            dtype
            for dtype in INTEGER_DTYPES
            if all(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max for value in values)
        ]
        return np.array(values, self.choice(fitting)).reshape(shape)

    def run(self, function, x, *operands):
        """`function` on this backend, with its result as NumPy arrays."""
        if self.form == "python":
            operands = [array.tolist() if array.size else array for array in operands]
        elif self.form != "numpy":
            operands = map(self.backend.asarray, operands)
        if self.form == "traced" and self.backend.name == "jax":
            function = jax.jit(function)
        result = function(self.backend.asarray(x), *operands)
        if isinstance(result, tuple):
            return tuple(map(self.backend.to_numpy, result))
        return self.backend.to_numpy(result)


def repeat(case):
    x = case.array(1)
    batch = case.batch_dims(x)
    axis, written = case.axis(x, batch)
    shape = (*x.shape[:batch], case.choice([x.shape[axis], 1]))
    counts = case.integers(COUNTS | EXTREMES if case.unread else COUNTS, shape)
    size, options = case.draw(COUNTS), {"check": False}
    if not case.unread:
        sums = np.broadcast_to(counts, (*shape[:-1], x.shape[axis])).sum(-1)
        size, options = case.choice([0, size]) + int(sums.max()), {}
    result = case.run(
        lambda x, n: xo.repeat(
            x, n, written, output_size=size, fill_value=1, batch_dims=batch, **options
        ),
        x,
        counts,
    )
    reference = for_each_example(lambda x, n: loop_repeat(x, n, size, axis - batch, 1), batch)
    assert_same(result, reference(x, counts))


def repeat_flat(case):
    x = case.array()
    counts = case.integers(st.integers(0, 3), case.choice([(), (x.size,)]))
    expected = np.repeat(x, counts.astype(int))
    options = {"output_size": expected.size} if case.unread else {}
    assert_same(case.run(lambda x, n: xo.repeat_interleave(x, n, **options), x, counts), expected)


def segments(case):
    shape = case.choice([(0,), (1,), (40,), (2, 3), (2, 1, 5)])
    counts, size = case.integers(COUNTS | st.just(0) | EXTREMES, shape), case.draw(COUNTS)

    def call(counts):
        ids = xo.repeat_interleave(counts, output_size=size, check=False, batch_dims=len(shape) - 1)
        return ids, *xo.segments(counts, output_size=size, check=False)

    for result, field in zip(case.run(call, counts), (0, 0, 1, 2, 3), strict=True):
        reference = for_each_example(lambda n, i=field: loop_segments(n, size)[i], len(shape) - 1)
        assert result.tolist() == reference(counts).tolist()


def wild_lengths(case, shape):
    return case.integers(st.integers(-1, 6) | st.integers(0, 2) | EXTREMES, shape)


def pack(case):
    x, size = case.array(2), case.draw(st.integers(0, 12))
    lengths, value = wild_lengths(case, x.shape[:1]), np.ones(x.shape[2:], x.dtype)
    options = {"output_size": size, "fill_value": value, "check": False}
    result = case.run(lambda x, n: xo.pack(x, n, **options), x, lengths)
    assert_same(result, loop_pack(x, lengths, size, value))


def unpack(case):
    x, width = case.array(1), case.draw(st.integers(0, 4))
    lengths = wild_lengths(case, (case.draw(st.integers(0, 4)),))
    result = case.run(lambda x, n: xo.unpack(x, n, max_length=width, check=False), x, lengths)
    assert_same(result, loop_unpack(x, lengths, width))


def segment_reduce(case):
    x = case.array(1)
    how = case.choice(
        ["sum"] if x.dtype.kind == "c" else ["max", "min", *["sum"] * (x.dtype == "f")]
    )
    batch = case.batch_dims(x)
    axis, written = case.axis(x, batch)
    counts = wild_lengths(case, (*x.shape[:batch], case.draw(st.integers(0, 4))))
    options = {"axis": written, "fill_value": 1, "check": False, "batch_dims": batch}
    result = case.run(lambda x, n: xo.segment_reduce(x, how, counts=n, **options), x, counts)
    reference = for_each_example(lambda x, n: loop_reduce(x, how, n, axis - batch, 1), batch)
    assert_same(result, reference(x, counts))


def tile(case):
    x, reps = case.array(), case.draw(st.lists(st.sampled_from([1, 2, 3, 0]), max_size=4))
    assert_same(case.run(lambda x: xo.tile(x, reps), x), np.tile(x, reps))


def flip(case):
    x = case.array()
    axes = case.draw(st.permutations(range(x.ndim)))[: case.draw(st.integers(0, 3))]
    once, twice = case.run(lambda x: (xo.flip(x, axes), xo.flip(xo.flip(x, axes), axes)), x)
    assert_same(once, np.flip(x, axes))
    assert_same(twice, x)


def flip_lengths(case):
    x = case.array(1)
    batch = case.batch_dims(x)
    axis, written = case.axis(x, batch)
    traced = case.unread and case.backend.name in ("jax", "dask")
    lengths = case.integers(DISTANCES if traced else st.integers(0, x.shape[axis]), x.shape[:batch])

    def call(x, n):
        once = xo.flip(x, written, lengths=n, batch_dims=batch)
        return once, xo.flip(once, written, lengths=n, batch_dims=batch)

    once, twice = case.run(call, x, lengths)
    reference = for_each_example(lambda x, n: loop_flip_head(x, n, axis - batch), batch)
    assert_same(once, reference(x, lengths))
    assert_same(twice, x)


def roll(case):
    x = case.array(1)
    batch = case.batch_dims(x)
    axes, written = zip(*(case.axis(x, batch) for _ in range(case.choice([1, 2, 3]))), strict=True)
    shifts = case.integers(DISTANCES, (*x.shape[:batch], len(axes)))

    def reference(x, shifts):
        for axis, distance in zip(axes, shifts.tolist(), strict=True):
            x = np.roll(x, distance % (x.shape[axis - batch] or 1), axis - batch)
        return x

    result = case.run(lambda x, n: xo.roll(x, n, written, batch_dims=batch), x, shifts)
    assert_same(result, for_each_example(reference, batch)(x, shifts))


def roll_flat(case):
    x, distance = case.array(), case.integers(DISTANCES, ())

    def call(x, n):
        return xo.roll(x, n), xo.roll(xo.roll(x, n), -int(distance))

    rolled, restored = case.run(call, x, distance)
    assert_same(rolled, np.roll(x, int(distance) % (x.size or 1)))
    assert_same(restored, x)


def shift(case):
    x = case.array(1)
    batch = case.batch_dims(x)
    axis, written = case.axis(x, batch)
    steps = case.integers(st.integers(-2, 2) | DISTANCES, x.shape[:batch])
    ids_shape = x.shape[case.choice([0, axis]) : axis + 1]
    ids = case.integers(st.sampled_from([0, 0, 1, 2**32]), ids_shape)
    segmented = case.choice([True, False])
    result = case.run(
        lambda x, n, ids: xo.shift(
            x, n, written, fill_value=1, segment_ids=ids if segmented else None, batch_dims=batch
        ),
        x,
        steps,
        ids,
    )
    reference = for_each_example(lambda x, n, ids: loop_shift(x, n, axis - batch, 1, ids), batch)
    assert_same(result, reference(x, steps, np.broadcast_to(ids * segmented, x.shape[: axis + 1])))


def shift_axes(case):
    x, mode = case.array(1), case.choice(["constant", "edge"])
    batch = case.batch_dims(x)
    axes = case.draw(st.permutations(range(batch, x.ndim)))[: case.choice([1, 2, 3])]
    steps = case.integers(st.integers(-2, 2) | DISTANCES, (*x.shape[:batch], len(axes)))
    options = {"mode": mode} if mode == "edge" else {"fill_value": 1}

    def reference(x, steps):
        inner = [axis - batch for axis in axes]
        if mode == "edge":
            return loop_edge_shift(x, steps, inner) if x.size else x
        for distance, axis in zip(steps, inner, strict=True):
            x = loop_shift(x, distance, axis, 1)
        return x

    result = case.run(lambda x, n: xo.shift(x, n, axes, batch_dims=batch, **options), x, steps)
    assert_same(result, for_each_example(reference, batch)(x, steps))


def rot90(case):
    x = case.array(2)
    batch = case.batch_dims(x, needed=2)
    plane = case.draw(st.permutations(range(batch, x.ndim)))[:2]
    if batch or case.unread:
        x = case.array(shape=[3 if axis in plane else n for axis, n in enumerate(x.shape)])
    k = case.integers(DISTANCES, x.shape[:batch])

    def call(x, k):
        turned = xo.rot90(x, k, plane, batch_dims=batch)
        return turned, xo.rot90(turned, k, plane[::-1], batch_dims=batch)

    turned, restored = case.run(call, x, k)
    inner = [axis - batch for axis in plane]
    assert_same(turned, for_each_example(lambda x, k: np.rot90(x, int(k), inner), batch)(x, k))
    assert_same(restored, x)


def reshapes(case):
    x, op = case.array(2), case.choice(["fliplr", "flipud"])
    assert_same(case.run(getattr(xo, op), x), getattr(np, op)(x))
    x, op = case.array(), case.choice(["atleast_1d", "atleast_2d", "atleast_3d"])
    assert_same(case.run(getattr(xo, op), x), getattr(np, op)(x))


def fill(case):
    x, value = case.array(), case.integers(st.integers(0, 1), ())
    mask_shape = [case.choice([n, 1]) for n in x.shape[case.draw(st.integers(0, x.ndim)) :]]
    mask = np.asarray(case.integers(st.integers(0, 1), mask_shape) > 0)
    results = case.run(
        lambda x, value, mask: (xo.fill(x, value, where=mask), xo.fill(x, value), xo.zero(x)),
        *(x, value, mask),
    )
    filled = np.full_like(x, value)
    assert_same(results, (np.where(mask, filled, x), filled, np.zeros_like(x)))


def fill_diagonal(case):
    x = case.array(2)
    options = case.choice([{"wrap": True}, *({"offset": offset} for offset in range(-3, 4))])
    options["axes"] = case.draw(st.permutations(range(x.ndim)))[:2]
    marked = loop_diagonal(np.zeros(x.shape, int), 1, **options)
    outer = [n for axis, n in enumerate(x.shape) if axis not in options["axes"]]
    cells = [*outer, int(marked.sum() // np.prod(outer)) if marked.size else 1]
    shape = [case.choice([n, 1]) for n in cells[case.draw(st.integers(0, len(cells))) :]]
    value = case.integers(st.integers(0, 1), shape)
    result = case.run(lambda x, value: xo.fill_diagonal(x, value, **options), x, value)
    assert_same(result, loop_diagonal(x, value, **options))


def fill_quantized(case):
    case.dtypes = INTEGER_DTYPES
    x = case.array(1)
    axis, written = case.axis(x)
    limits = np.iinfo(x.dtype)
    points = st.sampled_from([int(limits.min), 0, 1, int(limits.max)])
    zero_points = case.integers(points, (x.shape[axis],))
    value = case.choice([0.25, -0.75, 1.25, 99.0, -(2.0**31), 2.0**62, 2.0**63, -3e38])
    result = case.run(
        lambda x, points: xo.fill_quantized(x, value, scale=0.5, zero_point=points, axis=written),
        x,
        zero_points,
    )
    codes = [min(max(round(2 * value) + p, limits.min), limits.max) for p in zero_points.tolist()]
    expected = np.zeros_like(x)
    np.moveaxis(expected, axis, -1)[...] = np.array(codes, x.dtype)
    assert_same(result, expected)


PROPERTIES = [
    *(repeat, repeat_flat, segments, tile, flip, flip_lengths, roll, roll_flat),
    *(shift, shift_axes, rot90, reshapes, fill, fill_diagonal, fill_quantized),
    *(pack, unpack, segment_reduce),
]


def holds(check, backend, scale):
    # Each new shape costs JAX a compilation.
    @settings(max_examples=scale // 2 if backend.name == "jax" else scale)
    @given(st.data())
    def run(data):
        with jax.enable_x64(True):
            check(Case(data, backend))

    run()


@pytest.mark.parametrize("check", PROPERTIES, ids=lambda check: check.__name__)
def test_matches_an_independent_reference(check, backend, pytestconfig):
    holds(check, backend, pytestconfig.option.examples)


@pytest.mark.parametrize(
    "op",
    [
        lambda x, n: xo.repeat(x, n, 1, output_size=150, batch_dims=1),
        lambda x, n: xo.repeat(x[:, :, 0], n, 1, output_size=150, batch_dims=1),
        lambda x, n: xo.repeat(x[0, 0], n[0], output_size=150),
        lambda x, n: xo.roll(x, n[:, :2], (1, 2), batch_dims=1),
        lambda x, n: xo.shift(x, n[:, 0] % 5 - 2, 1, segment_ids=n // 9, batch_dims=1),
        lambda x, n: xo.rot90(x, n[:, 0], (2, 1), batch_dims=1),
        lambda x, n: xo.flip(x, 2, lengths=n[:, 0], batch_dims=1),
    ],
)
def test_the_backward_pass_is_the_transpose(op):
    @jax.jit
    def inner_products(x, n, key):
        result, pullback = jax.vjp(lambda x: op(x, n), x)
        cotangent = jax.random.randint(key, result.shape, -9, 9).astype(np.float32)
        return jnp.vdot(result, cotangent), jnp.vdot(x, pullback(cotangent)[0])

    @given(st.lists(COUNTS | st.integers(-3, 3), min_size=12, max_size=12), st.integers(0, 99))
    def run(integers, seed):
        x = np.random.default_rng(seed).integers(-9, 9, (2, 6, 6)).astype(np.float32)
        forward, backward = inner_products(
            x, np.int32(integers).reshape(2, 6), jax.random.key(seed)
        )
        assert forward == backward

    run()
