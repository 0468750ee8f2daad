"""Padding, checks, the index form and gradient precision."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    loop_ids,
    loop_repeat,
)

V = np.int32([10, 20, 30])
UNCHECKED = [[1, 2, 0], [2, -1, 2], [4, 4, 4], [0, 0, 0], [2**31 - 1] * 3, [1], [2], [-3]]


@pytest.mark.thinned("x64")
@pytest.mark.parametrize("counts", UNCHECKED, ids=str)
@pytest.mark.parametrize("fill_value", [None, 7])
def test_unread_counts_are_clipped_cut_and_padded(counts, fill_value, x64):
    expected = loop_repeat(V, counts, 5, padding=fill_value or 0)
    options = {"output_size": 5, "fill_value": fill_value, "check": False}
    assert_same(jax.jit(lambda c: xo.repeat(V, c, **options))(np.int32(counts)), expected)
    for x in (V, jnp.asarray(V)):
        for written in (counts, jnp.asarray(counts), list(jnp.asarray(counts))):
            assert_same(xo.repeat(x, written, **options), expected)


def test_unchecked_python_counts_may_be_huge(xp):
    x = xp.asarray(V)
    assert xo.repeat(x, [1, -(2**70), 2**70], output_size=3, check=False).tolist() == [10, 30, 30]
    assert xo.repeat(x, 2**70, output_size=2, check=False).tolist() == [10, 10]
    assert xo.repeat(x, -1, check=False).shape == (0,)


def test_unchecked_counts_are_never_read(monkeypatch):
    x, counts = jnp.asarray(V), jnp.asarray([1, 2, 0])
    as_array = np.asarray

    def refuse_jax(value, *args, **kwargs):
        assert value is not counts
        return as_array(value, *args, **kwargs)

    monkeypatch.setattr(np, "asarray", refuse_jax)
    assert xo.repeat(x, counts, output_size=4, check=False).tolist() == [10, 20, 20, 0]
    assert xo.repeat_interleave(counts, output_size=4, check=False).tolist() == [0, 1, 1, 3]
    with pytest.raises(AssertionError):
        xo.repeat(x, counts)


def test_counts_closed_over_are_known():
    counts = jnp.asarray([1, 0, 2])
    assert jax.jit(lambda x: xo.repeat(x, counts))(V).tolist() == [10, 30, 30]


def test_empty_array_is_all_padding(xp):
    assert xo.repeat(xp.zeros(0), 2, output_size=4, fill_value=7).tolist() == [7, 7, 7, 7]


def test_padding_sends_no_gradient_to_x():
    def total(x, counts):
        return xo.repeat(x, counts, output_size=5).sum()

    assert jax.jit(jax.grad(total))(np.float32(V), np.int32([1, 2, 0])).tolist() == [1, 2, 0]


@pytest.mark.parametrize("counts", [*UNCHECKED, []], ids=str)
def test_index_form_pads_with_the_number_of_counts(counts):
    result = jax.jit(lambda c: xo.repeat_interleave(c, output_size=5, check=False))(
        np.int32(counts)
    )
    assert_same(result, loop_ids(counts, 5))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint32, np.int64])
def test_index_form_dtype(dtype, xp, x64):
    counts = xp.asarray(np.array([2, 0, 1], dtype))
    expected = np.int32 if dtype is np.int32 or (xp is jnp and not x64) else np.int64
    result = xo.repeat_interleave(counts)
    assert isinstance(result, xp.ndarray)
    assert_same(result, np.array([0, 0, 2], expected))


def test_index_form_takes_sequences():
    assert isinstance(xo.repeat_interleave([2, 1]), jax.Array)
    assert xo.repeat_interleave([2, 1]).tolist() == [0, 0, 1]
    assert xo.repeat_interleave([]).shape == (0,)
    assert xo.repeat_interleave([2], output_size=3, fill_value=jnp.asarray(-1))[2] == -1


@pytest.mark.thinned("data", "x64", keep=2)
@pytest.mark.parametrize(
    ("counts", "fill_value", "message"),
    [
        ([1, 2, 2], None, None),
        ([1, 2, 0], 0, None),
        ([3, -1, 2], 0, "negative, got -1"),
        ([1, 2, 3], 0, "more than `output_size` 5"),
        ([6, 0, 0], 0, "more than `output_size` 5"),
        ([2**31 - 1, 2**31 - 1, 7], None, "more than `output_size` 5"),
        ([1, 2, 0], None, "sums to 3, less than `output_size` 5"),
    ],
)
@pytest.mark.parametrize("data", [(V,), (np.zeros((3, 0)),), ()], ids=["x", "empty", "indices"])
@pytest.mark.sampled
def test_check_reports_traced_errors(counts, fill_value, message, data, x64):
    def call(counts):
        options = {"axis": 0, "output_size": 5, "fill_value": fill_value, "check": True}
        return xo.repeat_interleave(*data, counts, **options)

    batch = np.int32([[1, 2, 2], counts])
    for function, argument in ((jax.jit(call), batch[1]), (jax.vmap(call), batch)):
        error, _ = checkify.checkify(function)(argument)
        assert error.get() is None if message is None else message in error.get()


def test_check_cannot_be_ignored_by_accident():
    with pytest.raises(ValueError, match="checkify"):
        jax.jit(lambda c: xo.repeat(V, c, output_size=3, check=True))(np.int32([1, 1, 1]))


def test_bfloat16_gradient_counts_past_256():
    gradient = jax.grad(lambda x: xo.repeat(x, [1000, 1]).sum())(jnp.ones(2, jnp.bfloat16))
    assert_same(gradient, np.array([1000, 1], jnp.bfloat16))


def padded_batch(x):
    counts = jnp.tile(jnp.array([1, 0]), (448, 1))
    return jax.vmap(lambda c: xo.repeat(x, c, 0, output_size=1))(counts)


@pytest.mark.thinned("dtype")
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float8_e4m3fn, jnp.float8_e5m2])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: xo.repeat(x, 448),
        lambda x: xo.repeat(x, [448, 1]),
        lambda x: xo.repeat(x[None], [448], 0, output_size=448, check=False),
        lambda x: xo.repeat(jnp.stack([x, x]), jnp.array([448, 0]), 0, output_size=448),
        lambda x: xo.repeat(x[1:], 1, output_size=449, fill_value=x[0]),
        lambda x: xo.repeat(jnp.ones(2, x.dtype), [0, 1], output_size=449, fill_value=x[0]),
        lambda x: xo.tile(x, 448),
        lambda x: xo.fill(jnp.ones(448, x.dtype), x[0]),
        lambda x: xo.fill_diagonal(jnp.ones((448, 448), x.dtype), x[0]),
        lambda x: xo.fill(jnp.ones(448, x.dtype), x[0], where=np.ones(448, bool)),
        lambda x: xo.fill_diagonal(jnp.ones((448, 2, 2), x.dtype), x, axes=(1, 2)),
        lambda x: xo.shift(jnp.ones(449, x.dtype), 448, 0, fill_value=x[0]),
        lambda x: jax.vmap(lambda steps: xo.shift(x, steps, 0))(jnp.zeros(448, int)),
        lambda x: jax.vmap(lambda length: xo.flip(x, lengths=length))(jnp.arange(448)),
        lambda x: xo.repeat(
            jnp.ones((448, 1), x.dtype), [0] * 448, 1, output_size=1, fill_value=x[0], batch_dims=1
        ),
        padded_batch,
        lambda x: padded_batch(x[:, None] * jnp.ones((1, 2), x.dtype))[..., 0],
        lambda x: jax.vmap(lambda shift: xo.roll(x, shift))(jnp.arange(448)),
    ],
)
@pytest.mark.sampled
def test_narrow_gradients_accumulate_in_float32(call, dtype):
    result, pullback = jax.vjp(call, jnp.ones(2, dtype))
    (gradient,) = pullback(jnp.ones_like(result))
    assert gradient.dtype == dtype
    assert float(gradient[0]) == 448


def test_new_traced_values_do_not_retrace():
    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(n=1)
    def decode(counts, value):
        return xo.repeat(V, counts, output_size=4, fill_value=value)

    assert decode(np.int32([1, 2, 0]), 5).tolist() == [10, 20, 20, 5]
    assert decode(np.int32([0, 0, 2]), 6).tolist() == [30, 30, 6, 6]


@pytest.mark.thinned("dtype")
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn])
@pytest.mark.parametrize(
    "call",
    [
        xo.fill,
        xo.fill_diagonal,
        lambda x, value: xo.shift(x, 1, 0, fill_value=value),
        lambda x, value: xo.repeat(x, 0, output_size=1, fill_value=value),
        lambda x, value: xo.repeat(x, jnp.array([0]), output_size=1, fill_value=value, check=False),
    ],
)
def test_a_value_shared_by_a_narrow_batch_gets_a_float32_gradient(call, dtype):
    def total(value):
        results = jax.vmap(call, (0, None))(jnp.ones((70001, 1, 1), dtype), value)
        return results.astype(np.float32).sum()

    assert jax.grad(total)(1.0) == 70001


def test_counts_given_as_x_are_read_at_every_call():
    assert xo.repeat_interleave(jnp.array([1, 1, 1])).tolist() == [0, 1, 2]
    assert xo.repeat_interleave(jnp.array([3, 2, 2])).tolist() == [0, 0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="negative"):
        xo.repeat_interleave(jnp.array([3, -1, 1]))
    assert xo.repeat_interleave(jnp.array([1, 2]), output_size=3).tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="more than `output_size`"):
        xo.repeat_interleave(jnp.array([2, 2]), output_size=3)
