"""The op table, crossed with the transformations that the differential test does not draw."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

from tests.support.helpers import assert_same
from tests.support.transposes import (
    DIFFERENTIABLE,
    batches,
    of_floats,
    reference_derivative,
    reference_transpose,
    weights_for,
)
from tests.tables.samples import CORE, EDGES, each

pytestmark = pytest.mark.sampled


@each(CORE)
def test_vmap_over_no_examples(sample):
    result = jax.vmap(sample.call)(*(array[None][:0] for array in sample.arrays))
    assert_same(result, np.asarray(sample.reference(*sample.arrays))[None][:0])


@each(EDGES)
def test_vjp(sample):
    function, floats = of_floats(sample.call, sample.arrays)
    weights = weights_for(sample)
    expected = reference_transpose(sample, sample.arrays, weights)
    chex.assert_trees_all_equal(jax.vjp(function, *floats)[1](weights), expected)


@pytest.mark.thinned("x64")
@each([sample for sample in DIFFERENTIABLE if sample.is_linear])
def test_linear_transpose_twice(sample, x64):
    function, floats = of_floats(sample.call, sample.arrays)
    weights = weights_for(sample)
    transposed = jax.linear_transpose(function, *floats)
    expected = reference_transpose(sample, sample.arrays, weights)
    chex.assert_trees_all_equal(transposed(weights), expected)
    (restored,) = jax.linear_transpose(transposed, weights)(floats)
    assert_same(restored, sample.reference(*sample.arrays))


@each(DIFFERENTIABLE)
def test_hessian_through_checkpoint(sample):
    def loss(x):
        return jnp.sum(jax.checkpoint(sample.call)(x, *sample.operands) ** 2) / 2

    derivative, size = reference_derivative(sample, sample.arrays), sample.x.size
    others = [np.zeros_like(array) for array in sample.operands if array.dtype == np.float32]
    units = np.eye(size, dtype=np.float32).reshape(size, *sample.x.shape)
    jacobian = np.stack([np.ravel(derivative(unit, *others)) for unit in units])
    hessian = jax.jit(jax.hessian(loss))(sample.x).reshape(size, size)
    np.testing.assert_array_equal(hessian, jacobian @ jacobian.T)


@each(CORE)
def test_scan(sample):
    *_, (_, stacked, examples) = batches(sample)
    _, results = lax.scan(lambda _, arrays: (None, sample.call(*arrays)), None, stacked)
    assert_same(results, np.stack([sample.reference(*example) for example in examples]))


@each(DIFFERENTIABLE)
def test_gradient_through_scan(sample):
    *_, (_, stacked, examples) = batches(sample)
    weights = weights_for(sample)

    def loss(*arrays):
        return lax.map(lambda example: jnp.sum(sample.call(*example) * weights), arrays).sum()

    expected = [reference_transpose(sample, example, weights)[0] for example in examples]
    np.testing.assert_array_equal(jax.grad(loss)(*stacked), expected)


@each(CORE + EDGES)
def test_eval_shape(sample):
    specs = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in sample.arrays]
    result, expected = jax.eval_shape(sample.call, *specs), sample.reference(*sample.arrays)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)


@each(CORE)
def test_export_for_every_platform(sample):
    platforms = ["cpu", "cuda", "tpu"]
    exported = jax.export.export(jax.jit(sample.call), platforms=platforms)(*sample.arrays)
    assert_same(exported.call(*sample.arrays), sample.reference(*sample.arrays))


@each(CORE)
def test_with_jit_disabled(sample):
    with jax.disable_jit():
        result = sample.call(jnp.asarray(sample.x), *sample.operands)
    assert_same(result, sample.reference(*sample.arrays))


@each(CORE)
def test_checkify_finds_no_bad_index(sample):
    error, result = checkify.checkify(jax.jit(sample.call), checkify.index_checks)(*sample.arrays)
    assert error.get() is None
    assert_same(result, sample.reference(*sample.arrays))


@each(CORE)
def test_no_effects_by_default(sample):
    assert not jax.make_jaxpr(sample.call)(*sample.arrays).effects
