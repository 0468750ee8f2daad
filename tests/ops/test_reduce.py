"""`segment_reduce`, beyond the tables."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.experimental import checkify
from jax.test_util import check_grads

import xla_ops as xo
from tests.differential.values import JAX_DTYPES, jax_can_run
from tests.support import backends
from tests.support.helpers import assert_same, built_for, loop_reduce, numbered

each_reduction = pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
COUNTS = np.int32([3, 0, 2])


def test_wild_counts_have_their_stated_results(backend):
    x = backend.asarray(numbered(5))
    means = xo.segment_reduce(x, "mean", counts=[2, -7, 2**70, 1], check=False)
    assert backend.to_numpy(means).tolist() == [1.5, 0, 4, 0]


@each_reduction
def test_nan_spreads_in_its_run_alone(how, backend):
    x = np.float32([1, 2, np.nan, 3, np.inf, 4, 5, np.nan, -np.inf, np.inf])
    result = xo.segment_reduce(backend.asarray(x), how, counts=[1, 3, 0, 1, 2])
    np.testing.assert_array_equal(backend.to_numpy(result), loop_reduce(x, how, [1, 3, 0, 1, 2]))


@pytest.mark.parametrize(
    ("dtype", "lowest", "highest"),
    [
        (np.bool_, False, True),
        (jnp.int4, -8, 7),
        (np.int8, -128, 127),
        (np.uint16, 0, 2**16 - 1),
        (np.uint32, 0, 2**32 - 1),
        (np.int64, -(2**63), 2**63 - 1),
        (np.uint64, 0, 2**64 - 1),
        (jnp.float8_e4m3fn, -448, 448),
        (jnp.bfloat16, -np.inf, np.inf),
        (np.float64, -np.inf, np.inf),
    ],
)
def test_extremes_span_each_dtype(dtype, lowest, highest):
    x = np.array([1, highest, lowest, 1, 1], dtype)
    for backend in backends.ALL.values():
        if not backend.lacks(dtype):
            with jax.enable_x64(True):
                top, bottom = (
                    xo.segment_reduce(backend.asarray(x), how, counts=COUNTS)
                    for how in ("max", "min")
                )
            assert_same(backend.to_numpy(top), np.array([highest, lowest, 1], dtype))
            assert_same(backend.to_numpy(bottom), np.array([lowest, highest, 1], dtype))


@pytest.mark.thinned("x64")
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.int32, np.uint32])
def test_integers_sum_as_their_library_does(dtype, backend, x64):
    x = backend.asarray(np.array([100, 100, 100, 1, 0], dtype))
    result = xo.segment_reduce(x, counts=COUNTS, fill_value=1000)
    own = x.sum() if backend.name != "strict" else backend.asarray(np.ones(1, dtype).sum())
    assert result.dtype == own.dtype
    assert backend.to_numpy(result).tolist() == [3 if dtype is np.bool_ else 300, 1000, 1]


def test_narrow_floats_accumulate_in_float32(backend):
    dtype = np.float32 if backend.lacks(np.float16) else np.float16
    x = backend.asarray(np.full(3000, 32, dtype))
    assert backend.to_numpy(xo.segment_reduce(x, "mean", counts=[3000])).tolist() == [32]


@pytest.mark.parametrize(
    "name", [name for name in ("jax", "numpy", "torch") if name in backends.ALL]
)
def test_a_long_run_is_summed_accurately(name):
    x = backends.ALL[name].asarray(np.full(10**6, 0.1, np.float32))
    np.testing.assert_allclose(xo.segment_reduce(x, "mean", counts=[10**6]), 0.1, rtol=2e-5)


@pytest.mark.thinned("platform")
@pytest.mark.parametrize("platform", ["native", "cpu", "cuda", "tpu"])
@pytest.mark.parametrize(
    ("how", "row", "dtype"),
    [
        *((how, (), np.float32) for how in ("sum", "mean", "max", "min")),
        ("max", (3,), np.float32),
        ("min", (40,), np.float32),
        ("sum", (2,), np.int32),
        ("max", (), np.uint32),
        ("mean", (), np.complex64),
    ],
)
@pytest.mark.sampled
def test_every_lowering_matches_a_loop(platform, how, row, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(-99, 99, (3, 5000, *row)).astype(dtype)
    batch = np.int32([rng.integers(-1, top, 900) for top in (2, 11, 30)])
    batch[1, 5], batch[2, 300:] = 2100, 2**31 - 1

    def reduce(x, counts, **options):
        return xo.segment_reduce(x, how, counts=counts, fill_value=7, check=False, **options)

    expected = [loop_reduce(rows, how, counts, 0, 7) for rows, counts in zip(x, batch, strict=True)]
    single = built_for(platform, reduce, x[0], batch[0])
    together = built_for(platform, lambda x, n: reduce(x, n, axis=1, batch_dims=1), x, batch)
    for result in (list(map(single, x, batch)), together(x, batch)):
        np.testing.assert_allclose(result, expected, rtol=1e-6)


@each_reduction
@pytest.mark.sampled
def test_gradients_ignore_nan_in_the_padding(how):
    x = np.float32([[1, 9], [5, 2], [3, 4], [8, 0], [7, 6], [np.nan, np.inf]]) / 4

    def call(x, value):
        return jnp.sin(xo.segment_reduce(x, how, counts=COUNTS, fill_value=value))

    check_grads(call, (x, np.float32(0.5)), order=2, eps=1e-2)
    assert jax.grad(lambda x: call(x, 0).sum())(x)[-1].tolist() == [0, 0]


TIED, SHARES = np.float32([0, 0, -1, -np.inf, -np.inf, np.nan]), [0.5, 0.5, 0, 1.5, 1.5, 0]
SPOILT, SPOILT_SHARES = np.float32([np.nan, 1, np.nan, 2, 3, 4]), [0.5, 0, 0.5, 0, 3, 0]


each_tie = pytest.mark.parametrize(("x", "shares"), [(TIED, SHARES), (SPOILT, SPOILT_SHARES)])


@each_tie
def test_ties_and_nans_share_the_gradient(x, shares):
    _, pullback = jax.vjp(lambda x: xo.segment_reduce(x, "max", counts=COUNTS), x)
    assert pullback(jnp.float32([1, 2, 3]))[0].tolist() == shares


def test_check_reports_traced_counts():
    reduce = jax.jit(checkify.checkify(lambda n: xo.segment_reduce(TIED, offsets=n, check=True)))
    assert reduce(np.int32([0, 2, 6]))[0].get() is None
    assert "more than the length of the axis, 6" in reduce(np.int32([0, 2, 7]))[0].get()


@pytest.mark.parametrize("dtype", [d for d in JAX_DTYPES if "complex" in d.name], ids=str)
def test_every_complex_dtype_is_summed_in_at_least_float32(dtype):
    x = np.full(3000, 32 + 1j).astype(dtype)
    assert_same(xo.segment_reduce(x, "mean", counts=[3000]), x[:1])


def test_an_empty_array_may_have_an_axis_of_any_length():
    with jax.enable_x64(True), jax.disable_jit():
        x = jnp.zeros((2**55, 0), np.float32)
        assert xo.segment_reduce(x, "mean", counts=[1, 2], fill_value=1).shape == (2, 0)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float6_e3m2fn"])
def test_an_empty_run_gives_the_end_of_a_narrow_range(backend, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    if backend.lacks(dtype) or (backend.name == "jax" and not jax_can_run(dtype)):
        dtype = np.dtype(np.int8)
    limits = (np.iinfo if dtype == np.int8 else ml_dtypes.finfo)(dtype)
    x = backend.asarray(np.ones(2, dtype))
    for how, end in [("max", limits.min), ("min", limits.max)]:
        assert backend.to_numpy(xo.segment_reduce(x, how, counts=[0, 2])).tolist() == [end, 1]


def test_the_minimum_of_no_integers_is_their_highest(backend):
    nothing = backend.asarray(np.ones(0, np.int32))
    minima = xo.segment_reduce(nothing, "min", counts=[0])
    assert_same(backend.to_numpy(minima), np.int32([2**31 - 1]))
