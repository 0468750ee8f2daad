"""Awkward values on meshes, in large batches and in transposes, with their right results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.differential.values import JAX_DTYPES, jax_can_run
from tests.support.helpers import (
    assert_same,
    built_for,
    compiled_text,
    loop_pack,
    loop_positions,
    lowered_for,
    numbered,
)
from tests.support.meshes import assert_sharded, make_mesh, put

pytestmark = pytest.mark.sampled

each_kind = pytest.mark.parametrize("kind", ["Auto", "Explicit"])


@each_kind
@pytest.mark.parametrize(("how", "rest"), [("max", [7, -np.inf]), ("min", [6, np.inf])])
def test_a_sharded_extreme_keeps_nan(kind, how, rest):
    x = put(np.float32([0, 1, np.nan, 3, 4, 5, 6, 7]), make_mesh(kind, (4,)), "a")
    np.testing.assert_array_equal(xo.segment_reduce(x, how, counts=[6, 2, 0]), [np.nan, *rest])


def test_an_export_keeps_nan_and_negative_zero_on_a_mesh():
    def calls(x):
        return xo.segment_reduce(x, "max", counts=[6, 2]), xo.unpack(x, [2] * 4)

    x = np.float32([-0.0, 1, np.nan, 3, -0.0, 1e-40, 6, 7])
    exported = lowered_for("cpu", calls, x)
    maxima, rows = jax.jit(exported.call)(put(x, make_mesh("Auto", (4,)), "a"))
    np.testing.assert_array_equal(maxima, [np.nan, 7])
    assert_same(rows, x.reshape(4, 2))


@each_kind
@pytest.mark.parametrize(
    "value", [np.float32(-0.0), np.float32(1e-40), np.complex64(-0.0)], ids=str
)
def test_moves_across_devices_keep_every_bit(kind, value):
    mesh = make_mesh(kind, (4,))
    x, whole = (
        put(np.full(8, value), mesh, "a"),
        {"out_sharding": P()} if kind == "Explicit" else {},
    )

    def moves(x, n):
        return (
            xo.unpack(x, [4, 4]),
            xo.pack(x[:, None], [1] + [0] * 7),
            xo.repeat(x, [0, 1, 0, 0, 0, 0, 1, 0], **whole),
            xo.repeat(x, 1, output_size=2, check=False, **whole),
            xo.repeat(x, 1, output_size=12, fill_value=value),
            xo.shift(x, n, 0, mode="edge"),
            xo.shift(xo.tile(x, (12, 1)), (3, 6), (0, 1), fill_value=value),
            xo.flip(x, lengths=n),
            xo.roll(x, n),
            xo.fill_diagonal(xo.tile(x[:, None], (1, 8)), x),
        )

    with jax.set_mesh(mesh):
        for result in jax.jit(moves)(x, 3):
            assert_same(result, np.full(result.shape, value))


@each_kind
def test_one_row_from_an_array_that_is_sharded_both_ways_keeps_every_bit(kind):
    x = np.full((1032, 4), -0.0, np.float32)
    with jax.set_mesh(mesh := make_mesh(kind, (2, 2))):
        unpack = jax.jit(lambda x, value: xo.unpack(x, [516], fill_value=value))
        assert_same(unpack(put(x, mesh, "a", "b"), 1.0), x[None, :516])


@each_kind
@pytest.mark.parametrize("spec", [("a",), (None, None, "a")], ids=str)
def test_pack_on_a_mesh_with_an_array_as_fill_value(kind, spec):
    x, value = numbered(2, 2, 2), np.float32([-1, -2])
    result = xo.pack(put(x, make_mesh(kind, (2,)), *spec), [1, 2], output_size=4, fill_value=value)
    assert_same(result, loop_pack(x, [1, 2], 4, value))


def test_rows_wider_than_32_bits_are_padded_to_their_end():
    def last_entries(x, lengths):
        return xo.unpack(x, lengths, max_length=2**31 + 8, fill_value=np.int8([7]))[0, -2:, 0]

    with jax.enable_x64(True):  # Without the native kernels, XLA computes only those entries.
        arrays = np.ones((4, 1), np.int8), np.int32([4])
        assert_same(built_for("cpu", last_entries, *arrays)(*arrays), np.int8([7, 7]))


def test_the_gradient_of_no_runs_inside_shard_map():
    def sums(x):
        return xo.segment_reduce(x, offsets=[0])

    mapped = jax.shard_map(sums, mesh=make_mesh("Auto", (2,)), in_specs=P("a"), out_specs=P("a"))
    pull_back = jax.jit(lambda x, cotangent: jax.vjp(mapped, x)[1](cotangent)[0])
    assert_same(pull_back(numbered(4), numbered(0)), np.zeros(4, np.float32))


def test_an_extreme_on_a_mesh_has_no_transpose():
    with jax.set_mesh(mesh := make_mesh("Explicit", (2,))):
        x = put(numbered(4), mesh, "a")
        maxima = jax.linear_transpose(lambda x: xo.segment_reduce(x, "max", counts=[1] * 4), x)
        with pytest.raises(NotImplementedError, match="not linear"):
            maxima(x)


def test_a_short_new_axis_keeps_a_sharding_that_divides_it():
    mesh = make_mesh("Auto", (2, 4))
    assert_sharded(xo.unpack(put(numbered(8), mesh, "a"), [4, 4]), mesh, "a")


@each_kind
@pytest.mark.parametrize("dtype", [jnp.int2, jnp.uint2])
def test_two_bit_integers_cross_devices(kind, dtype):
    codes, counts = np.arange(40_000) % 3 % 2, np.arange(40_000) % 4
    x = put(codes.astype(dtype), make_mesh(kind, (4,)), "a")
    assert_same(xo.repeat(x, counts), np.repeat(codes, counts).astype(dtype))
    counts[0] = 1  # The result's length then does not divide among the devices.
    whole = {"out_sharding": P()} if kind == "Explicit" else {}
    assert_same(xo.repeat(x, counts, **whole), np.repeat(codes, counts).astype(dtype))
    assert_same(xo.flip(x), codes[::-1].astype(dtype))
    assert_same(xo.tile(x, 2), np.tile(codes, 2).astype(dtype))


@each_kind
def test_the_second_transpose_of_a_pack_with_a_sharded_width(kind):
    mesh, lengths, values = make_mesh(kind, (2,)), [1, 2, 0, 1, 2, 2, 1, 1], numbered(8, 2)

    def twice_transposed(x):
        packed, pullback = jax.vjp(lambda x: xo.pack(x, lengths), x)
        return jax.vjp(pullback, packed)[1]((x,))[0]

    with jax.set_mesh(mesh):
        result = jax.jit(twice_transposed)(put(values, mesh, None, "a"))
    assert_same(result, loop_pack(values, lengths, 10))


def test_a_sharded_prefix_sum_has_no_long_window():
    """Each position would take a pass over such a window."""
    ids = np.arange(100_000, dtype=np.int32) // 701
    sharded = put(ids, make_mesh("Auto", (4,)), "a")
    assert "size=100000" not in compiled_text(xo.segment_positions, sharded)
    assert_same(xo.segment_positions(sharded), loop_positions(ids))


# Each uses `x[0]` as often as the number beside it says, for counts that start with that number.
SHARED = {
    "long runs": (lambda x, n: xo.repeat(x, n, 0, output_size=1000), (2, 2), (10_000,), 1000),
    "few of many runs": (lambda x, n: xo.repeat(x, n, 0, output_size=3), (4, 2), (300_000,), 3),
    "nested": (lambda x, n: xo.repeat(x, n, 0, output_size=1), (2,), (1000, 1000), 1),
    "unpack": (lambda x, n: xo.unpack(x, n, max_length=1), (2,), (1000, 1000), 1),
    "pack": (lambda x, n: xo.pack(x, n, output_size=1), (2, 1), (10**6,), 1),
}


@pytest.mark.thinned("lowering")
@pytest.mark.parametrize("lowering", ["native", "cpu"])
@pytest.mark.parametrize("name", SHARED)
def test_a_large_batch_sums_a_shared_gradient_accurately(name, lowering):
    function, shape, batch, uses = SHARED[name]
    x, counts = np.ones(shape, np.float32), np.zeros((*batch, shape[0]), np.int32)
    counts[..., 0] = uses
    for _ in batch:
        function = jax.vmap(function, (None, 0))
    gradient = built_for(lowering, jax.grad(lambda *a: (0.1 * function(*a)).sum()), x, counts)
    expected = np.zeros(shape)
    expected[0] = 0.1 * uses * np.prod(batch)
    np.testing.assert_allclose(gradient(x, counts), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: xo.fill(x, 0, where=n > 0),
        lambda x, n: xo.flip(x, 0, lengths=n),
        lambda x, n: xo.add_diagonal(x, n, offset=5),
        lambda x, n: xo.repeat(x, 1, 0, output_size=1, fill_value=n),
    ],
)
def test_a_shared_narrow_x_sums_its_gradient_in_float32(call):
    def total(x):
        return jax.vmap(call, (None, 0))(x, np.zeros(50_000, np.int32)).astype(np.float32).sum()

    x = np.ones((1, 2), jnp.bfloat16)
    assert_same(jax.grad(total)(x), np.full_like(x, 50_000))


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, jnp.int4])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: xo.shift(x, 2, 0, mode="edge"), [3, 1, 0, 0]),
        (lambda x: xo.repeat(x, [2, 0, 1]), [2, 0, 1]),
        (lambda x: xo.repeat(x, 2, output_size=3, check=False), [2, 1, 0]),
        (lambda x: xo.segment_reduce(x, counts=[1, 2]), [1, 1, 1, 0]),
    ],
)
def test_integers_are_transposed(call, expected, dtype):
    x = jnp.zeros(len(expected), dtype)
    (result,) = jax.linear_transpose(call, x)(jnp.ones_like(call(x)))
    assert_same(result, np.array(expected, dtype))


@each_kind
def test_a_result_shorter_than_the_mesh_in_two_bits(kind):
    x = put(np.array([1, -2, 0, -1] * 2, jnp.int2), make_mesh(kind, (4,)), "a")
    assert_same(xo.unpack(x, [1, 2]), np.array([[1, 0], [-2, 0]], jnp.int2))
    assert_same(xo.segment_reduce(x, "min", counts=[8]), np.array([-2], jnp.int2))


def test_empty_packs_keep_the_sharding_of_an_entry():
    mesh = make_mesh("Explicit", (2,))
    x = put(numbered(2, 3, 4), mesh, None, None, "a")
    assert str(jax.typeof(xo.pack(x, [0, 0]))) == "float32[0,4@a]"
    assert str(jax.typeof(xo.unpack(x, [0]))) == "float32[1,0,3,4@a]"


@pytest.mark.parametrize("dtype", [d for d in JAX_DTYPES if "float6_" in d.name], ids=str)
def test_empty_parts_of_six_bit_floats(dtype):
    x = np.ones(3, dtype)
    if not jax_can_run(dtype):  # Before JAX 0.12, only NumPy has kernels for them.
        assert_same(xo.shift(x, 3, 0), np.zeros(3, dtype))
        return
    assert_same(jax.jit(lambda x: xo.shift(x, 3, 0))(x), np.zeros(3, dtype))
    assert xo.tile(jnp.asarray(x), 0).shape == (0,)
