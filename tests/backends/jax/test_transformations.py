"""The op table, crossed with JAX's transformations."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.support.helpers import assert_same
from tests.support.transposes import (
    DIFFERENTIABLE,
    batches,
    float_positions,
    of_floats,
    reference_derivative,
    reference_transpose,
    variant,
    weights_for,
)
from tests.tables.samples import CORE, EDGES, each


def two_devices():
    return Mesh(np.array(jax.devices("cpu")[:2]), ("devices",))


def sharded_over_examples(function, mapped):
    def local(*arrays):
        return function(*(a[0] if flag else a for a, flag in zip(arrays, mapped, strict=True)))[
            None
        ]

    in_specs = tuple(P("devices") if flag else P() for flag in mapped)
    return jax.shard_map(local, mesh=two_devices(), in_specs=in_specs, out_specs=P("devices"))


def mapped_over_examples(function, mapped):
    return jax.vmap(function, tuple(0 if flag else None for flag in mapped))


each_mapping = pytest.mark.parametrize("mapping", [mapped_over_examples, sharded_over_examples])


@pytest.mark.thinned("mapping")
@each(CORE)
@each_mapping
def test_maps_over_any_arguments(sample, mapping):
    for mapped, stacked, examples in batches(sample):
        expected = np.stack([sample.reference(*example) for example in examples])
        assert_same(jax.jit(mapping(sample.call, mapped))(*stacked), expected)


@pytest.mark.thinned("mapping")
@each(DIFFERENTIABLE)
@each_mapping
def test_gradient_of_a_map_sums_over_shared_arguments(sample, mapping):
    weights = weights_for(sample)
    positions = float_positions(sample.arrays)
    for mapped, stacked, examples in batches(sample):
        function = mapping(sample.call, mapped)
        loss = jax.grad(lambda *a, f=function: jnp.sum(f(*a) * weights[None]), positions)
        per_example = [reference_transpose(sample, example, weights) for example in examples]
        for which, gradient in enumerate(jax.jit(loss)(*stacked)):
            expected = np.stack([gradients[which] for gradients in per_example])
            expected = expected if mapped[positions[which]] else expected.sum(0)
            np.testing.assert_array_equal(gradient, expected)


@pytest.mark.thinned("x64")
@each(CORE)
def test_nested_vmap_over_trailing_axes(sample, x64):
    stacked = [np.stack([array, variant(array)], -1) for array in sample.arrays]
    xs = np.stack([stacked[0], np.flip(stacked[0], -1)], -1)
    inner = jax.vmap(sample.call, -1)
    result = jax.vmap(inner, (-1, *[None] * len(sample.operands)))(xs, *stacked[1:])
    for i, j in np.ndindex(2, 2):
        operands = [operand[..., j] for operand in stacked[1:]]
        assert_same(result[i, j], sample.reference(xs[..., j, i], *operands))


@each(CORE)
def test_vmap_over_no_examples(sample):
    result = jax.vmap(sample.call)(*(array[None][:0] for array in sample.arrays))
    assert_same(result, np.asarray(sample.reference(*sample.arrays))[None][:0])


@pytest.mark.thinned("x64")
@each(DIFFERENTIABLE)
def test_jvp(sample, x64):
    function, floats = of_floats(sample.call, sample.arrays)
    reference, _ = of_floats(sample.reference, sample.arrays)
    tangents = tuple(map(variant, floats))
    primal, tangent = jax.jvp(function, floats, tangents)
    assert_same(primal, reference(*floats))
    assert_same(tangent, reference_derivative(sample, sample.arrays)(*tangents))


@each(DIFFERENTIABLE + EDGES)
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


@each([sample for sample in CORE if sample.x.ndim and len(sample.x) % 2 == 0])
def test_values_on_an_automatic_mesh(sample):
    x = jax.device_put(sample.x, NamedSharding(two_devices(), P("devices")))
    assert_same(jax.jit(sample.call)(x, *sample.operands), sample.reference(*sample.arrays))
