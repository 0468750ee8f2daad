"""Offsets are positions, so a slice of them selects runs. Padding may be named."""

import jax
import numpy as np
import pytest
import scipy.sparse

import xla_ops as xo
from tests.support.helpers import assert_same, numbered

V, OFFSETS = np.float32([np.nan, np.nan, 4, 8, 16, 32]), np.int32([2, 3, 6])
CALLS = {
    "sum": (lambda x, o: xo.segment_reduce(x, offsets=o), [4, 56]),
    "max": (lambda x, o: xo.segment_reduce(x, "max", offsets=o), [4, 32]),
    "cumsum": (lambda x, o: xo.segment_cumsum(x, offsets=o), [0, 0, 4, 8, 24, 56]),
    "softmax": (lambda x, o: xo.segment_softmax(x * 99, offsets=o), [0, 0, 1, 0, 0, 1]),
    "unpack": (lambda x, o: xo.unpack(x, offsets=o, max_length=3), [[4, 0, 0], [8, 16, 32]]),
    "pack": (
        lambda x, o: xo.pack(x[None, 3:][[0, 0], :], offsets=o, output_size=7, fill_value=-1),
        [-1, -1, 8, 8, 16, 32, -1],
    ),
    "ids": (lambda x, o: xo.segments(offsets=o, output_size=7).ids, [2, 2, 0, 1, 1, 1, 2]),
}


@pytest.mark.parametrize("name", CALLS)
def test_runs_start_at_the_first_offset(name):
    call, expected = CALLS[name]
    assert call(V, OFFSETS).tolist() == jax.jit(call)(V, OFFSETS).tolist() == expected


def test_the_default_size_is_the_last_offset(xp):
    offsets = xp.asarray(OFFSETS)
    assert xo.segments(offsets=offsets).mask.tolist() == [0, 0, 1, 1, 1, 1]
    assert xo.pack(xp.ones((2, 3)), offsets=offsets).tolist() == [0, 0, 1, 1, 1, 1]
    assert xo.unpack(xp.asarray(V), offsets=offsets).shape == (2, 3)


MATRIX = scipy.sparse.random_array((3000, 50), density=0.5, rng=np.random.default_rng(0)).tocsr()
MATRIX.data = np.float32(MATRIX.data * 8 // 1)


def product(x, indptr, indices, data):
    return xo.segment_reduce(x, offsets=indptr, indices=indices, weights=data)


@pytest.mark.parametrize("rows", [slice(1500, 1510), slice(7, 2900), slice(3000, 3000)], ids=str)
def test_a_slice_of_indptr_selects_rows_of_a_matrix(rows, backend):
    arrays = numbered(50, 2), MATRIX.indptr[rows.start : rows.stop + 1], MATRIX.indices, MATRIX.data
    if backend.name == "dask":  # The tests' chunks would be far too many.
        result = product(backend.asarray(arrays[0]), *arrays[1:])
    else:
        result = (jax.jit(product) if backend.name == "jax" else product)(
            *map(backend.asarray, arrays)
        )
    assert_same(backend.to_numpy(result), MATRIX[rows] @ arrays[0])


def test_a_slice_has_the_gradients_of_its_rows():
    x, indptr = numbered(50), MATRIX.indptr[1500:1511]
    gradient = jax.grad(lambda x, data, o: product(x, o, MATRIX.indices, data).sum(), (0, 1))
    of_x, of_data = jax.jit(gradient)(x, MATRIX.data, indptr)
    places = np.arange(MATRIX.nnz)
    assert_same(of_x, MATRIX[1500:1510].sum(0))
    assert_same(of_data, x[MATRIX.indices] * ((places >= indptr[0]) & (places < indptr[-1])))


@pytest.mark.parametrize("padding", [-1, 1, 3, 2**31 - 1, 2**40, 2**70], ids=str)
def test_padding_is_left_out_with_checks_on(padding):
    def mean(x, counts):
        indices = [padding, 2, 0, padding]
        return xo.segment_reduce(x, "mean", counts=counts, indices=indices, padding_index=padding)

    x, counts = np.float32([2, np.nan, 6]), np.int32([3, 1])
    assert mean(x, counts).tolist() == jax.jit(mean)(x, counts).tolist() == [4, 0]
    assert jax.grad(lambda x: mean(x, counts).sum())(x).tolist() == [0.5, 0, 0.5]


def test_an_index_that_is_narrowed_does_not_become_padding():
    def call(counts):
        return xo.segment_reduce(V, counts=counts, indices=[2**31], padding_index=2**31 - 1)

    assert np.isnan(jax.export.export(jax.jit(call))(np.int32([1])).call(np.int32([1]))).all()


def test_minus_one_is_padding_in_group(xp):
    for groups in (xo.group(xp.asarray([-1, 1, 2, 0]), 2), xo.group([-1, 1, 2, 0], 2, check=False)):
        assert [field.tolist() for field in groups] == [[3, 1, 0, 2], [1, 1], True]
