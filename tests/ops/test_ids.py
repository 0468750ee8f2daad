"""`segment_ids=` in `segment_reduce` and `segment_softmax`, and the properties of `Groups`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental import checkify

import xla_ops as xo
from tests.support.helpers import assert_same, built_for, lowered_for

each_lowering = pytest.mark.parametrize("lowering", ["native", "cuda"])
RNG = np.random.default_rng(0)
IDS = RNG.choice(np.int32([-1, 0, 1, 3, 4, 5]), 40)


@each_lowering
@pytest.mark.parametrize("row", [(), (3,)], ids=str)
@pytest.mark.parametrize("how", ["sum", "max", "min"])
def test_values_and_gradients_match_jax_ops(how, row, lowering):
    x, cotangent = (np.random.default_rng(1).normal(size=(n, *row)).astype("f4") for n in (40, 5))

    def both(function):
        result, pullback = jax.vjp(function, x)
        return result, *pullback(cotangent)

    def ours(ids):
        return both(lambda x: xo.segment_reduce(x, how, segment_ids=ids, num_segments=5))

    expected = both(lambda x: getattr(jax.ops, f"segment_{how}")(x, IDS, 5))
    for pair in zip(built_for(lowering, ours, IDS)(IDS), expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)


@pytest.mark.parametrize("row", [(), (3,)], ids=str)
def test_a_coo_product_matches_scipy(backend, row):
    matrix = scipy.sparse.random_array((7, 5), density=0.5, dtype=np.float32, rng=0)
    x = np.random.default_rng(1).random((5, *row), np.float32)
    ids, indices, weights = map(backend.asarray, (matrix.row, matrix.col, matrix.data))
    options = {"segment_ids": ids, "num_segments": 7, "indices": indices, "weights": weights}
    product = xo.segment_reduce(backend.asarray(x), **options)
    np.testing.assert_allclose(backend.to_numpy(product), matrix @ x, rtol=1e-5)


@each_lowering
@pytest.mark.parametrize("row", [(), (2,)], ids=str)
def test_a_popular_id_is_summed_accurately(lowering, row):
    x, ids = np.full((2_000_000, *row), 0.1, np.float32), np.zeros(2_000_000, np.int32)

    def mean(x, ids):
        return xo.segment_reduce(x, "mean", segment_ids=ids, num_segments=400_000)[0]

    np.testing.assert_allclose(built_for(lowering, mean, x, ids)(x, ids), x[0], rtol=2e-5)


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_a_sum_or_mean_needs_no_sort(how):
    def reduce(x, ids):
        return xo.segment_reduce(x, how, segment_ids=ids, num_segments=5)

    x = np.ones((40, 3), np.float32)
    assert "stablehlo.sort" not in lowered_for("cuda", reduce, x, IDS).mlir_module()
    assert "xla_ops_group" not in jax.jit(reduce).lower(x, IDS).as_text()


def test_num_segments_defaults_to_the_largest_known_id_plus_one(backend):
    x = backend.asarray(np.float32([1, 2, 4]))
    for ids, expected in [([2, -1, 0], [4, 0, 1]), (np.uint8([1, 1, 1]), [0, 7]), ([-1] * 3, [])]:
        assert backend.to_numpy(xo.segment_reduce(x, segment_ids=ids)).tolist() == expected


def test_ids_that_are_not_read_need_num_segments():
    x, ids = jnp.ones(3), jnp.zeros(3, int)
    with pytest.raises(TypeError, match=r"traced.*Pass `num_segments=`"):
        jax.jit(lambda ids: xo.segment_softmax(x, segment_ids=ids))(ids)
    with pytest.raises(TypeError, match="does not read `segment_ids`, so pass `num_segments=`"):
        xo.segment_reduce(x, segment_ids=ids, check=False)


def edges(ids, indices, **options):
    table = jnp.array([[1.0], [10.0]])
    return xo.segment_reduce(table, segment_ids=ids, num_segments=2, indices=indices, **options)


@each_lowering
def test_the_index_of_an_entry_that_is_padding_is_not_checked(lowering):
    arrays = np.int32([1, -1, 2, 1]), np.int32([0, -1, 99, 1])
    for run in (edges, built_for(lowering, edges, *arrays)):
        assert run(*arrays).tolist() == [[0], [11]]


@pytest.mark.parametrize(
    ("ids", "indices", "message"),
    [([0, 7], [0, 1], "`segment_ids`.*got 7 at index 1"), ([0, 1], [5, 1], "`indices`.*got 5")],
)
def test_ids_and_indices_are_both_checked(ids, indices, message):
    arrays = np.int32(ids), np.int32(indices)
    with pytest.raises(ValueError, match=message):
        edges(*arrays)
    assert np.isnan(built_for("cuda", edges, *arrays)(*arrays)).all()
    error, _ = jax.jit(checkify.checkify(lambda *each: edges(*each, check=True)))(*arrays)
    with pytest.raises(checkify.JaxRuntimeError, match=message):
        error.throw()


def test_the_properties_of_groups(backend):
    groups = xo.group(backend.asarray(np.int32([2, 0, -1, 2, 3, 0, 2])), 3)
    assert_same(backend.to_numpy(groups.inverse), np.int32([2, 0, 5, 3, 6, 1, 4]))
    assert_same(backend.to_numpy(groups.positions), np.int32([0, 0, 0, 1, 0, 1, 2]))


def test_groups_keep_their_properties_across_a_transformation():
    groups = jax.jit(jax.vmap(lambda ids: xo.group(ids, 2)))(np.int32([[1, 0, 1], [0, 0, 0]]))
    assert groups.positions.tolist() == [[0, 0, 1], [0, 1, 2]]


def test_padding_needs_no_row_of_the_table(backend):
    options = {"segment_ids": [-1, 0], "indices": [7, -1], "padding_index": -1}
    sums = xo.segment_reduce(backend.asarray(np.ones(0, np.float32)), **options)
    assert backend.to_numpy(sums).tolist() == [0]


@pytest.mark.parametrize("width", [2, 3, 17, 70])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
@pytest.mark.parametrize("asarray", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
def test_rows_of_integers_are_summed_exactly(asarray, dtype, width):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, (3000, width), dtype)
    ids = rng.integers(-1, 3, len(x), np.int32)
    found = np.asarray(xo.segment_reduce(asarray(x), segment_ids=ids))
    expected = np.stack([x[ids == each].sum(0) for each in range(3)])
    assert_same(found, expected.astype(found.dtype))
