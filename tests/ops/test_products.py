"""Products, decayed sums and logarithms, beside JAX, SciPy and PyTorch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
import scipy.special

import xla_ops as xo
from tests.support import backends
from tests.support.helpers import assert_same, built_for

each_lowering = pytest.mark.parametrize("lowering", ["native", "cuda"])
COUNTS = np.int32([3, 1, 4, 2])
IDS, ENDS = np.repeat(np.arange(4), COUNTS), np.cumsum(COUNTS)[:-1]
# One run has a zero, and another has two.
X = np.float32([2, 0, -3, 5, 0, 1.5, 0, 4, -1, 0.5])
SEED = np.random.default_rng(0).normal(size=10).astype(np.float32)


def with_gradient(function, x):
    result, pullback = jax.vjp(function, x)
    return result, *pullback(SEED[: len(result)])


@each_lowering
def test_a_product_matches_jax(lowering):
    def ours(x):
        return with_gradient(lambda x: xo.segment_reduce(x, "prod", counts=COUNTS), x)

    result, gradient = built_for(lowering, ours, X)(X)
    assert_same(result, jax.ops.segment_prod(X, IDS))
    # JAX has no gradient for `segment_prod`.
    by_runs = with_gradient(lambda x: jnp.stack([run.prod() for run in jnp.split(x, ENDS)]), X)
    np.testing.assert_allclose(gradient, by_runs[1], rtol=1e-6)


def test_a_zero_keeps_a_gradient_from_overflowing():
    x = np.float32([0, 0, *[10] * 60])
    assert not jax.grad(lambda x: xo.segment_reduce(x, "prod", counts=[62])[0])(x).any()
    hessian = jax.hessian(lambda x: xo.segment_reduce(x, "prod", counts=[3])[0])(x[:3])
    assert hessian.tolist() == [[0, 10, 0], [10, 0, 0], [0, 0, 0]]


def lopsided_factors(dtype):
    """Every prefix's product is in range, but those of many stretches in between are not."""
    huge = np.finfo(dtype).max ** 0.8
    runs = [[0, 0, *[huge**0.05] * 60], [huge, 1 / huge, 1 / huge, huge], [1 / huge, huge, -huge]]
    prefixes = huge ** np.random.default_rng(0).uniform(-0.5, 0.5, 20)
    runs += [
        np.repeat(prefixes[1:] / prefixes[:-1], 2) ** 0.5,
        [1 / huge, huge, huge, 1 / huge] * 40,
    ]
    return [np.array(run, dtype) for run in runs]


def check_lopsided_scans(run, dtype):
    runs = lopsided_factors(dtype)
    x, counts = np.concat(runs), [len(each) for each in runs]
    products = np.concat([np.cumprod(each) for each in runs])
    found = run(lambda x: xo.segment_cumprod(x, counts=counts), x)
    np.testing.assert_allclose(found, products, rtol=1e-5)
    found = run(lambda x: xo.segment_reduce(x, "prod", counts=counts), x)
    np.testing.assert_allclose(found, products[np.cumsum(counts) - 1], rtol=1e-5)
    if np.isrealobj(x):  # A single term decays by the same products.
        terms = np.concat([[each[0], *0 * each[1:]] for each in runs])
        found = run(lambda x, decay: xo.segment_cumsum(x, counts=counts, decay=decay), terms, x)
        np.testing.assert_allclose(found, products, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_only_the_products_of_prefixes_must_be_in_range(backend, dtype):
    with jax.enable_x64(dtype is np.float64):
        check_lopsided_scans(lambda f, *x: backend.to_numpy(f(*map(backend.asarray, x))), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_the_products_of_prefixes_must_be_in_range_without_kernels(dtype):
    with jax.enable_x64(dtype is np.float64):
        check_lopsided_scans(lambda f, *x: built_for("cuda", f, *x)(*x), dtype)


@each_lowering
def test_an_infinite_factor_is_not_taken_for_an_overflow(lowering):
    x = np.float32([2, np.inf, -1, 0, 3])

    def both(x):
        return xo.segment_cumprod(x, counts=[5]), xo.segment_cumsum(
            x + 2, counts=[2, 3], decay=x[1]
        )

    products, sums = built_for(lowering, both, x)(x)
    np.testing.assert_array_equal(products, [2, np.inf, -np.inf, np.nan, np.nan])
    np.testing.assert_array_equal(sums, [4, np.inf, 1, np.inf, np.inf])


@pytest.mark.parametrize("lowering", ["cpu", "cuda"])
def test_tiny_numbers_survive_without_kernels(lowering):
    def scans(x, factors):
        sums = (xo.segment_cumsum(x, counts=[3], decay=each) for each in factors[:2])
        return jnp.stack([xo.segment_cumprod(factors, counts=[3]), *sums])

    arrays = np.float32([2e-38, 0, 0]), np.float32([2, 1e-40, 3])
    products, growing, vanishing = built_for(lowering, scans, *arrays)(*arrays)
    np.testing.assert_allclose(products, [2, 2e-40, 6e-40], atol=1e-39)
    assert_same(growing, arrays[0][0] * np.float32([1, 2, 4]))
    assert_same(vanishing, arrays[0])


@np.errstate(over="ignore")
def test_a_complex_factor_may_be_too_large_to_have_a_size(backend):
    x = np.complex64([3e38 + 3e38j, 0.2])
    found = backend.to_numpy(xo.segment_cumprod(backend.asarray(x), counts=[2]))
    np.testing.assert_allclose(np.complex128(found), np.cumprod(np.complex128(x)), rtol=1e-6)


def test_a_complex_product(backend):
    x = backend.asarray(np.complex64([1j, 2 + 1j, 3, 1j]))
    assert backend.to_numpy(xo.segment_cumprod(x, counts=[2, 1])).tolist() == [1j, 2j - 1, 3, 0]
    assert backend.to_numpy(xo.segment_reduce(x, "prod", counts=[2, 0])).tolist() == [2j - 1, 1]


@each_lowering
def test_logsumexp_matches_scipy(lowering):
    x = np.float32([1e4, 1e4, -np.inf, -np.inf, np.inf, 3, -200, 1, -1e30, -1e30])

    def ours(x):
        return with_gradient(lambda x: xo.segment_reduce(x, "logsumexp", counts=COUNTS), x)

    result, gradient = built_for(lowering, ours, x)(x)
    runs = np.split(np.float64(x), ENDS)
    np.testing.assert_allclose(result, list(map(scipy.special.logsumexp, runs)), rtol=1e-6)
    expected = np.float32([0.5, 0.5, 0, 0, *[np.nan] * 4, 0.5, 0.5]) * SEED[IDS]
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


@each_lowering
def test_the_logarithm_of_a_void_run_has_finite_gradients(lowering):
    x = np.float32([0, -110, -np.inf, -np.inf, np.nan])

    def ours(x):
        return with_gradient(lambda x: xo.segment_softmax(x, counts=[2, 2], log=True), x)

    result, gradient = built_for(lowering, ours, x)(x)
    assert result.tolist() == [0, -110, *[-np.inf] * 3]
    assert np.isfinite(gradient).all()
    assert gradient[-1] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exponential_is_accurate_down_to_the_subnormal_numbers(dtype):
    limits = np.finfo(dtype)
    exponents = np.linspace(np.log(limits.smallest_subnormal) - 3, -40, 20_001, dtype=dtype)
    shares = xo.segment_softmax(np.stack([0 * exponents, exponents]), counts=[2])[1]
    exact = np.exp(exponents.astype(np.longdouble))
    np.testing.assert_allclose(shares, exact, 2 * limits.eps, limits.smallest_subnormal)


@pytest.mark.parametrize("row", [(), (3,)], ids=str)
def test_a_softmax_over_a_very_long_run(row):
    counts = [5, 700_000, 0, 9]
    x = np.random.default_rng(0).normal(size=(sum(counts), *row)).astype(np.float32)
    runs = np.split(np.float64(x), np.cumsum(counts)[:-1])
    expected = np.concat([scipy.special.softmax(run, 0) for run in runs if len(run)])
    np.testing.assert_allclose(xo.segment_softmax(x, counts=counts), expected, rtol=1e-5)


@each_lowering
def test_a_million_decayed_entries_match_a_linear_filter(lowering):
    x, decays = np.random.default_rng(0).random(1_000_010, np.float32), np.float32([0.5, 0.99, 1])

    def both(x, decay):
        def scan(x):
            return xo.segment_cumsum(x, counts=[10, 1_000_000], decay=decay)

        result, pullback = jax.vjp(scan, x)
        return result, *pullback(x)

    def filtered(decay, step):
        runs = (run[::step] for run in np.split(np.float64(x), [10]))
        return np.concat([scipy.signal.lfilter([1], [1, -decay], run)[::step] for run in runs])

    program = built_for(lowering, both, x, decays[0])
    for decay in decays:
        for found, step in zip(program(x, decay), (1, -1), strict=True):
            np.testing.assert_allclose(found, filtered(decay, step), rtol=2e-5)


@np.errstate(over="ignore")  # array-api-strict computes with NumPy.
def test_zeros_stay_zeros_under_a_growing_factor(backend):
    x = np.zeros(1000, np.float32)
    x[-2:] = 1
    sums = xo.segment_cumsum(backend.asarray(x), counts=[1000], decay=4)
    assert backend.to_numpy(sums).tolist() == [0] * 998 + [1, 5]


@each_lowering
def test_an_infinity_outlasts_any_decay(lowering):
    x = np.zeros((2000, 2), np.float32)
    x[0] = -np.inf, 1e30
    scan = built_for(lowering, lambda x: xo.segment_cumsum(x, counts=[2000], decay=-0.5), x)
    assert scan(x)[-2:].tolist() == [[-np.inf, 0], [np.inf, 0]]


@each_lowering
@pytest.mark.parametrize("reverse", [False, True])
def test_the_factor_where_a_scan_begins_is_never_used(lowering, reverse):
    step = -1 if reverse else 1
    x, decay = np.float32([1, 2, 3, 4]), np.float32([np.nan, 0.5, np.inf, 0.5][::step])

    def both(x, decay):
        def scan(x, decay):
            return xo.segment_cumsum(x, counts=[2, 2], decay=decay, reverse=reverse)

        result, pullback = jax.vjp(scan, x, decay)
        return jnp.stack([result, *pullback(jnp.ones(4))])

    forward = [[1, 2.5, 3, 5.5], [1.5, 1, 1.5, 1], [0, 1, 0, 3]]
    backward = [[2, 2, 5, 4], [1, 1.5, 1, 1.5], [2, 0, 4, 0]]
    assert built_for(lowering, both, x, decay)(x, decay).tolist() == (forward, backward)[reverse]


def test_a_decayed_sum_is_linear_in_x():
    def scan(x):
        return xo.segment_cumsum(x, counts=[3], decay=0.5)

    assert jax.linear_transpose(scan, X[:3])(jnp.ones(3))[0].tolist() == [1.75, 1.5, 1]


@np.errstate(invalid="ignore")
@pytest.mark.parametrize("row", [(), (2,)], ids=str)
def test_the_first_extreme_is_found(backend, row):
    x = np.broadcast_to(np.float32([5, 7, 7, np.nan, 1, np.nan]), (*row, 6)).T
    for options, expected in [
        ({"counts": [3, 0, 3]}, [1, 6, 3]),
        ({"counts": [3, 0, 3], "fill_value": -1}, [1, -1, 3]),
        ({"segment_ids": [1, -1, 1, 2, 0, 2]}, [4, 2, 3]),
        ({"counts": [3, 1], "indices": [-1, 2, 1, -1], "padding_index": -1}, [1, 4]),
    ]:
        found = backend.to_numpy(xo.segment_reduce(backend.asarray(x), "argmax", **options))
        assert (expected == found.T).all()


if "torch" in backends.ALL:
    torch = backends.torch

    def by_runs(function):
        return lambda x: torch.cat([function(run, 0) for run in x.split(COUNTS.tolist())])

    def scatter_reduce(how):
        ids = torch.tensor(IDS[::-1].copy())
        return (
            lambda x: xo.segment_reduce(x, how.removeprefix("a"), segment_ids=ids),
            lambda x: torch.full((4, 2), torch.nan).scatter_reduce(
                0, ids[:, None].expand(x.shape), x, how, include_self=False
            ),
        )

    PEERS = {
        **{how: scatter_reduce(how) for how in ("sum", "mean", "prod", "amax", "amin")},
        "cumprod": (lambda x: xo.segment_cumprod(x, counts=COUNTS), by_runs(torch.cumprod)),
        "log_softmax": (
            lambda x: xo.segment_softmax(x, counts=COUNTS, log=True),
            by_runs(torch.log_softmax),
        ),
    }

    @pytest.mark.independent_of_jax
    @pytest.mark.parametrize("name", PEERS)
    def test_values_and_gradients_match_pytorch(name):
        x, found = torch.tensor(np.stack([X, SEED], 1), requires_grad=True), []
        for function in PEERS[name]:
            result = function(x)
            found.append([result, *torch.autograd.grad(result, x, x.detach()[-len(result) :] + 1)])
        torch.testing.assert_close(*found)
