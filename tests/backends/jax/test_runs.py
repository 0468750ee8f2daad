"""Native kernels, loop-free lowerings and plain loops agree, on wild counts and awkward sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, built_for, loop_ids, loop_repeat, numbered
from tests.support.meshes import assert_sharded, make_mesh, put

pytestmark = pytest.mark.sampled

# An export for the CPU has the loop-free lowering.
LOWERINGS = ("native", "cpu")
each_lowering = pytest.mark.parametrize("lowering", LOWERINGS)

# As in tuning.h and tuning.py: vectors, stores, heads, chunks, blocks, and a task.
BOUNDARIES = (4, 8, 16, 32, 64, 256, 512, 1024, 2048)
TASK_BYTES = 2**18
# Every kind of row that the kernels tell apart, and a neighbour of each.
ROWS = [
    *((np.uint8, width) for width in (1, 2, 3, 15, 16, 17, 32, 33, 64, 65)),
    *((np.float32, width) for width in (1, 1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 300)),
    *((np.float64, width) for width in (1, 1, 2, 3, 5, 9)),
    *((dtype, 1) for dtype in (bool, jnp.int4, jnp.bfloat16, np.complex64, np.complex128)),
]


def near(rng, sizes):
    return max(int(rng.choice(sizes) + rng.integers(-1, 2)), 1)


def wild_counts(rng, length, size, dtype):
    """Counts that fill `size` exactly, fall short or pass it, with absurd ones strewn in."""
    total = max(int(rng.choice([size - 1, size, size, size + 1, size // 2, 2 * size])), 0)
    shares = rng.dirichlet(np.full(length, rng.choice([0.02, 1, 100])))
    counts = rng.multinomial(total, shares).astype(dtype)
    limits = np.iinfo(dtype)
    strange = [
        [near(rng, BOUNDARIES) for _ in range(9)],
        [-1, limits.min, 0],
        [limits.max, limits.max // 256, limits.max // 2 + 1, size],
    ][rng.integers(3)]
    places = rng.integers(0, length, rng.choice([0, 0, 1, 5, length]))
    counts[places] = rng.choice(np.array(strange, dtype), len(places))
    return counts


def draw_shape(rng, row_bytes, is_large):
    """Examples, lines for each, runs in a line, and the output size."""
    task = TASK_BYTES // row_bytes
    if is_large:
        examples, lines = [(1, 1), (1, 1), (2, 1), (1, 2)][rng.integers(4)]
        size = near(rng, [task, 2 * task, 4 * task] if row_bytes > 2 else [task])
        return examples, lines, near(rng, [3, 256, 512, size // 20, size // 3, size]), size
    examples, lines = rng.choice([1, 3, 33]), rng.choice([1, 3])
    return (
        examples,
        lines,
        near(rng, BOUNDARIES[:6]),
        near(rng, BOUNDARIES[: 6 if lines > 1 else 9]),
    )


@pytest.mark.thinned("is_large")
@pytest.mark.parametrize("is_large", [False, True], ids=["vectors", "tasks"])
@pytest.mark.parametrize("seed", range(len(ROWS)))
def test_repeat_and_its_gradient(seed, is_large):
    rng, (dtype, width) = np.random.default_rng([seed, is_large]), ROWS[seed]
    itemsize = np.dtype(dtype).itemsize
    examples, lines, length, size = draw_shape(rng, itemsize * width, is_large)
    index = np.int64 if itemsize >= 8 or seed % 3 == 0 else np.int32
    has_sums = np.issubdtype(dtype, np.inexact)
    x = rng.integers(0, 7, (examples, lines, length, width)).astype(dtype)
    # Small integers, so that sums are exact in any order.
    cotangent = rng.integers(0, 4, (examples, lines, size, width)).astype(dtype)

    def both_ways(x, counts, cotangent):
        def repeat(x):
            return xo.repeat(
                x, counts, 2, output_size=size, fill_value=1, batch_dims=1, check=False
            )

        return (repeat(x), *(jax.vjp(repeat, x)[1](cotangent) if has_sums else ()))

    with jax.enable_x64(index is np.int64):
        shapes = x, np.zeros((examples, length), index), cotangent
        programs = [built_for(lowering, both_ways, *shapes) for lowering in LOWERINGS]
        for _ in range(4):
            counts = np.stack([wild_counts(rng, length, size, index) for _ in range(examples)])
            expected = [
                np.stack([loop_repeat(*pair, size, 1, 1) for pair in zip(x, counts, strict=True)])
            ]
            if has_sums:
                sums = np.zeros((examples, lines, length + 1, width), dtype)
                for example in range(examples):
                    ids = loop_ids(counts[example], size)
                    np.add.at(sums[example], (slice(None), ids), cotangent[example])
                expected.append(sums[:, :, :-1])
            for program in programs:
                for pair in zip(program(x, counts, cotangent), expected, strict=True):
                    assert_same(*pair)


@pytest.mark.thinned("index")
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("seed", range(8))
def test_segments_and_the_index_form(seed, index):
    rng = np.random.default_rng([seed, np.dtype(index).itemsize])
    examples, _, length, size = draw_shape(rng, np.dtype(index).itemsize, is_large=seed % 2)

    def lay_out(counts):
        indices = xo.repeat_interleave(
            counts, output_size=size, fill_value=-1, batch_dims=1, check=False
        )
        return (*xo.segments(counts, output_size=size, check=False), indices)

    def by_loop(counts):
        ids = loop_ids(counts, size).astype(index)
        mask = ids < length
        positions = (np.arange(size) - np.searchsorted(ids, ids)) * mask
        ok = counts.min() >= 0 and sum(counts.tolist()) <= size
        return ids, positions.astype(index), mask, ok, np.where(mask, ids, -1)

    with jax.enable_x64(index is np.int64):
        zeros = np.zeros((examples, length), index)
        programs = [built_for(lowering, lay_out, zeros) for lowering in LOWERINGS]
        for _ in range(6):
            counts = np.stack([wild_counts(rng, length, size, index) for _ in range(examples)])
            expected = [np.stack(field) for field in zip(*map(by_loop, counts), strict=True)]
            for program in programs:
                for pair in zip(program(counts), expected, strict=True):
                    assert_same(*pair)


@each_lowering
@pytest.mark.parametrize("shape", [(2,), (2, 2)], ids=str)
def test_gradient_of_a_long_run_is_accurate(lowering, shape):
    counts, x = np.array([10**7, 1]), np.ones(shape, np.float32)
    gradient = built_for(lowering, jax.grad(lambda x: (0.1 * xo.repeat(x, counts, 0)).sum()), x)
    np.testing.assert_allclose(gradient(x).reshape(2, -1)[:, -1], [1e6, 0.1], rtol=1e-4)


LONG = 2 * 10**6
LONG_SUMS = {
    "wide rows": (
        lambda x, n: xo.repeat(x, n // 10, 0, output_size=LONG // 10),
        (2, 20),
        LONG // 10,
    ),
    "uniform": (lambda x, _: xo.repeat(x, LONG, 0), (2, 2), LONG),
    "tile": (lambda x, _: xo.tile(x, (LONG, 1)), (2, 2), LONG),
    "padding": (
        lambda x, n: xo.repeat(x[1:], n[1:], output_size=LONG, fill_value=x[0]),
        (2,),
        LONG,
    ),
    "shared by a map": (
        lambda x, n: jax.vmap(lambda n: xo.repeat(x, n, 0, output_size=LONG))(jnp.stack([n, n])),
        (2, 2),
        2 * LONG,
    ),
    "shared by a map, mostly unused": (
        lambda x, n: jax.vmap(lambda n: xo.repeat(x, n, 0, output_size=LONG // 10, check=False))(
            jnp.pad(n, (0, LONG // 5 - 2))[None]
        ),
        (LONG // 5, 2),
        LONG // 10,
    ),
}


@each_lowering
@pytest.mark.parametrize("name", LONG_SUMS)
def test_other_long_sums_are_accurate(lowering, name):
    function, shape, terms = LONG_SUMS[name]
    arguments = np.ones(shape, np.float32), np.int32([LONG, 0])
    gradient = built_for(lowering, jax.grad(lambda *a: (0.1 * function(*a)).sum()), *arguments)
    np.testing.assert_allclose(gradient(*arguments).ravel()[0], 0.1 * terms, rtol=1e-4)


@pytest.mark.parametrize("length", [5, 2501, 70_000])
def test_counts_may_be_constants(length):
    counts, x = np.arange(length) % 4, numbered(length)
    size, ids = int(counts.sum()), np.repeat(np.arange(length, dtype=np.int32), counts)

    def calls(x):
        gradient = jax.grad(lambda x: xo.repeat(x, counts).sum())(x)
        on_device = jnp.asarray(counts)
        layout = xo.segments(on_device, output_size=size)
        return xo.repeat(x, counts), gradient, xo.repeat(jnp.arange(length), counts), layout.ids

    expected = x[ids], counts.astype(np.float32), ids, ids
    for pair in zip(jax.jit(calls)(x), expected, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        (lambda n: xo.repeat_interleave(n, output_size=6), [0, 2, 4, 6]),
        (lambda n: xo.repeat(jnp.arange(4), n, output_size=6), [0, 2, 4, 6]),
        (lambda n: xo.segments(n, output_size=6).positions, [6, 4, 2, 0]),
        (lambda n: xo.segments(n, output_size=7).mask.astype(np.int32), [2, 12, 0, 0]),
    ],
)
def test_counts_may_come_from_a_custom_vjp(indices, expected):
    @jax.custom_vjp
    def route(x):
        return 2 * x, x.astype(np.int32)

    route.defvjp(lambda x: (route(x), None), lambda _, cotangents: (2 * cotangents[0],))

    def loss(x):
        values, counts = route(x)
        return values[indices(counts)].sum()

    assert jax.grad(loss)(jnp.arange(4.0)).tolist() == expected


@pytest.mark.parametrize("size", [lambda n: n // 2, lambda n: n - 1])
def test_gradient_for_a_symbolic_size_that_may_be_zero(size):
    def total(x, counts):
        return xo.repeat(x, counts, output_size=size(x.shape[0]), check=False).sum()

    shapes = [jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)]
    shapes.append(jax.ShapeDtypeStruct(shapes[0].shape, np.int32))
    gradient = built_for("cpu", jax.grad(total), *shapes)
    for length in (1, 5, 3000):
        counts = np.full(length, 2, np.int32)
        sums = np.bincount(loop_ids(counts, size(length)), minlength=length)
        assert_same(gradient(numbered(length), counts), sums.astype(np.float32))


@pytest.mark.parametrize("lay_out", [xo.repeat_interleave, xo.segments])
def test_a_symbolic_batch_can_be_lowered(lay_out):
    counts = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), np.int32)
    lowered = jax.jit(jax.vmap(lambda n: lay_out(n, output_size=8))).lower(counts)
    assert "tensor<?x8xi32>" in lowered.as_text()


def test_a_symbolic_limit_can_be_lowered():
    counts = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    lowered = jax.jit(lambda n: xo.segment_reduce(n, counts=n)).lower(counts)
    assert "tensor<?xi32>" in lowered.as_text()


@pytest.mark.parametrize(("shape", "spec"), [((8,), ("a",)), ((2, 8), ("a", "b"))])
@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_every_field_follows_automatically_sharded_counts(shape, spec, wrap):
    mesh = make_mesh("Auto", (2, 2))
    counts = put(np.ones(shape, np.int32), mesh, *spec)
    for field in wrap(lambda n: xo.segments(n, output_size=16))(counts)[:3]:
        assert_sharded(field, mesh, *spec)


def counted_gradient(how, n):
    """Of the table's rows, where every entry is a run of its own."""

    def total(table):
        return xo.segment_reduce(table, how, counts=jnp.ones_like(n), indices=n).sum()

    return jax.grad(total)(jnp.ones(3))


def gradient_of_shared_rows(n):
    def unpacked(x):
        return jax.vmap(lambda length: xo.unpack(x, length[None], max_length=2))(n).sum()

    return jax.grad(unpacked)(jnp.ones(3))


@pytest.mark.parametrize(
    ("call", "of_three", "of_five"),
    [
        (
            lambda n: xo.repeat_interleave(n, output_size=8),
            [0, 1, 1, 2, 3, 3, 3, 3],
            [0, 1, 1, 2, 3, 3, 4, 5],
        ),
        (lambda n: xo.group(n, 3).counts, [0, 2, 1], [0, 3, 2]),
        (lambda n: xo.segment_reduce(jnp.ones_like(n), counts=n[:2]), [1, 2], [1, 2]),
        (lambda n: xo.segment_reduce(-n, "max", counts=n[:2]), [-1, -1], [-1, -1]),
        (lambda n: counted_gradient("sum", n), [0, 2, 1], [0, 3, 2]),
        (lambda n: counted_gradient("max", n), [0, 2, 1], [0, 3, 2]),
        (gradient_of_shared_rows, [3, 1, 0], [5, 2, 0]),
    ],
)
def test_scatters_ignore_the_padding_of_uneven_shards(call, of_three, of_five):
    mesh = make_mesh("Auto", (2, 2))
    for length, expected in ((3, of_three), (5, of_five)):
        # Two devices share these, and the last entry then stays behind as padding.
        integers = put(np.int32([1, 2, 1, 2, 1, 1][: length + 1]), mesh, "a")
        assert jax.jit(lambda n: call(n[:-1]))(integers).tolist() == expected
