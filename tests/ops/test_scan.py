"""`segment_cumsum`, `segment_softmax` and `compress`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import xla_ops as xo
from tests.support.helpers import assert_same, built_for, loop_cumsum, numbered
from tests.support.meshes import assert_sharded, make_mesh, put

each_lowering = pytest.mark.parametrize("lowering", ["native", "cuda"])


@pytest.mark.parametrize("width", [(), (3,)], ids=str)
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_long_runs_are_shared_between_tasks_and_stay_accurate(width, exclusive, reverse):
    counts, flags = (
        [3, 700_000, 0, 65_536, 1, 200_000],
        {"exclusive": exclusive, "reverse": reverse},
    )
    x = np.full((10**6, *width), 0.1, np.float32)
    expected = loop_cumsum(np.float64(x), counts, **flags)
    np.testing.assert_allclose(xo.segment_cumsum(x, counts=counts, **flags), expected, rtol=1e-5)


@pytest.mark.parametrize("width", range(2, 10))
@pytest.mark.parametrize("flags", [{}, {"exclusive": True, "reverse": True}], ids=str)
def test_narrow_rows_of_every_width(width, flags):
    counts = [3, 0, 40_000, 1, 17, 500]
    x = np.random.default_rng(width).integers(-9, 9, (sum(counts) + 2, width)).astype(np.float32)
    assert_same(xo.segment_cumsum(x, counts=counts, **flags), loop_cumsum(x, counts, **flags))


@each_lowering
@pytest.mark.parametrize("reverse", [False, True])
def test_no_run_depends_on_the_values_of_another(lowering, reverse):
    counts = np.random.default_rng(0).geometric(0.1, 500) - 1
    x = np.random.default_rng(1).random(counts.sum() + 9, np.float32)
    is_kept = np.append(np.repeat(np.arange(500) % 2 == 0, counts), [False] * 9)
    scan = built_for(lowering, lambda x: xo.segment_cumsum(x, counts=counts, reverse=reverse), x)
    for other in (1e30, np.nan):
        assert_same(scan(np.where(is_kept, x, np.float32(other)))[is_kept], scan(x)[is_kept])


def test_cumsum_has_the_dtype_of_a_sum(backend):
    x = backend.asarray(np.int8([100, 100, 100]))
    sums = backend.to_numpy(xo.segment_cumsum(x, counts=[3]))
    assert sums.tolist() == [100, 200, 300]
    assert sums.dtype == backend.to_numpy(xo.segment_reduce(x, counts=[3])).dtype


LOGITS = np.float32([-np.inf, -np.inf, 900, -np.inf, 900, np.nan, 0, np.inf, 0, 5, np.nan, np.inf])


@np.errstate(invalid="ignore")  # array-api-strict computes with NumPy.
def test_softmax_of_awkward_runs(backend):
    result = xo.segment_softmax(backend.asarray(LOGITS), counts=[2, 3, 0, 2, 2, 1])
    np.testing.assert_array_equal(
        backend.to_numpy(result), [0, 0, 0.5, 0, 0.5, *[np.nan] * 4, 1, 0, 0]
    )


@each_lowering
def test_softmax_has_finite_gradients_in_masked_runs_and_padding(lowering):
    x, weights = LOGITS[[0, 1, 2, 3, 4, 10, 11]], np.float32([1, 2, 8, 3, 4, 5, 6])
    gradient = jax.grad(lambda x: (xo.segment_softmax(x, counts=[2, 3]) * weights).sum())
    assert built_for(lowering, gradient, x)(x).tolist() == [0, 0, 1, 0, -1, 0, 0]


def test_softmax_matches_jaxs_with_padding_and_large_logits():
    logits, weights = np.float32([1000, 999, 990, -1000, -1002, 1000, -1000]), numbered(7)

    def by_slices(x):
        return jnp.concat([jax.nn.softmax(x[:3]), jax.nn.softmax(x[3:5]), jnp.zeros(2)])

    for transform in (lambda f: f, lambda f: jax.grad(lambda x: f(x) @ weights)):
        found = transform(lambda x: xo.segment_softmax(x, counts=[3, 0, 2]))(jnp.asarray(logits))
        np.testing.assert_allclose(found, transform(by_slices)(logits), atol=1e-6)


def test_softmax_makes_no_nan_of_padding_or_masked_runs():
    call = checkify.checkify(lambda x: xo.segment_softmax(x, counts=[2, 3]), checkify.float_checks)
    assert call(jnp.asarray(LOGITS[[0, 1, 2, 3, 4, 0, 10]]))[0].get() is None


def test_compress_matches_numpy(backend):
    x = numbered(3, 4)
    for mask, axis in [(x % 3 > 0, None), (x[0] > 1, 1), (x[:, 0] > 99, 0)]:
        result = xo.compress(backend.asarray(x), where=mask, axis=axis)
        assert_same(backend.to_numpy(result), np.compress(mask.ravel(), x, axis))


def test_a_traced_mask_needs_a_size_and_is_cut_or_padded():
    x = jnp.array([1, 2, 3])
    with pytest.raises(TypeError, match=r"compress: `where` is .*bool.* Pass `output_size=`"):
        jax.jit(lambda x: xo.compress(x, where=x > 1))(x)
    two = jax.vmap(lambda least: xo.compress(x, where=x >= least, output_size=2, check=False))
    assert two(x).tolist() == [[1, 2], [2, 3], [3, 0]]


@pytest.mark.parametrize(("size", "spec"), [(2, "a"), (3, None)])
def test_compress_stays_sharded_if_its_size_divides(size, spec):
    x, mesh = numbered(4, 2), make_mesh("Explicit", (2,))
    mask = put(np.array([True, False, True, False]), mesh, "a")
    result = xo.compress(put(x, mesh, "a"), where=mask, axis=0, output_size=size, check=False)
    assert_same(result, np.float32([[1, 2], [5, 6], [0, 0]])[:size])
    assert_sharded(result, mesh, spec)


@pytest.mark.parametrize("lowering", ["native", "cpu"])
def test_a_softmax_of_a_fused_product_is_that_of_the_rounded_one(lowering):
    def call(x):
        return xo.segment_softmax(x / 0.3, counts=[2] * 32)

    x = np.float32([7e9, 1, 1, -3e10] * 16)
    function = built_for(lowering, call, x).lower(x)
    # Only LLVM's optimiser fuses a product into a subtraction.
    optimised = function.compile({"xla_backend_optimization_level": 3})
    assert optimised(x).tolist() == [1, 0] * 32
