"""The op table, crossed with backends, devices and weak types."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same
from tests.tables.samples import CORE, EDGES, each


def test_the_table_covers_every_op():
    assert {sample.op for sample in CORE} == set(xo.__all__) - {"Groups", "Segments"}


@pytest.mark.thinned("x64")
@each(CORE + EDGES)
def test_matches_reference(sample, xp, x64):
    result = sample.call(*map(xp.asarray, sample.arrays))
    assert isinstance(result, xp.ndarray)
    assert_same(result, sample.reference(*sample.arrays))


@pytest.mark.thinned("x64")
@each(CORE + EDGES)
def test_matches_reference_under_jit(sample, x64):
    assert_same(jax.jit(sample.call)(*sample.arrays), sample.reference(*sample.arrays))


@each(CORE + EDGES)
def test_other_libraries_match_the_reference(sample, other_backend):
    expected, x = sample.reference(*sample.arrays), other_backend.asarray(sample.x)
    for operands in (sample.operands, map(other_backend.asarray, sample.operands)):
        assert_same(other_backend.to_numpy(sample.call(x, *operands)), expected)
    assert_same(other_backend.to_numpy(x), sample.x)


@each([sample for sample in CORE if sample.operands])
def test_numpy_x_joins_jax_operands(sample):
    result = sample.call(sample.x, *map(jnp.asarray, sample.operands))
    assert isinstance(result, jax.Array)
    assert_same(result, sample.reference(*sample.arrays))


@each(CORE + [sample for sample in EDGES if not np.size(sample.reference(*sample.arrays))])
@pytest.mark.sampled
@pytest.mark.cpu_only
def test_result_stays_on_the_device_of_x(sample):
    device = jax.devices("cpu")[1]
    assert sample.call(jax.device_put(sample.x, device), *sample.operands).devices() == {device}


@each([sample for sample in CORE if sample.x.dtype == np.float32])
@pytest.mark.sampled
def test_weak_type_follows_x(sample):
    strong_operands = list(map(jnp.asarray, sample.operands))
    weak_operands = [
        jnp.asarray(operand.item()) if operand.ndim == 0 else operand for operand in sample.operands
    ]
    weak_x = jnp.full(sample.x.shape, 1.0).at[...].set(sample.x)
    result = sample.call(weak_x, *strong_operands)
    assert result.weak_type
    assert_same(result, sample.reference(*sample.arrays))
    assert not sample.call(jnp.asarray(sample.x), *weak_operands).weak_type


def test_prng_keys_are_padded():
    keys = jax.random.split(jax.random.key(0), 3)
    data = np.asarray(jax.random.key_data(keys))
    with_key = xo.repeat(keys[:2], [0, 2], output_size=3, fill_value=keys[2])
    assert_same(jax.random.key_data(with_key), data[[1, 1, 2]])
    shifted = jax.jit(lambda keys: xo.shift(keys[:2], 1, 0, fill_value=keys[2]))(keys)
    assert_same(jax.random.key_data(shifted), data[[2, 0]])
    with_zeros = xo.repeat(keys[:2], [0, 1], output_size=2, check=False)
    assert jax.random.key_data(with_zeros).tolist() == [data[1].tolist(), [0, 0]]


def test_python_scalars_become_weak_jax_arrays():
    result = xo.repeat(1.5, 2)
    assert result.weak_type
    assert_same(result, np.float32([1.5, 1.5]))
    assert_same(xo.tile(True, 2), [True, True])
