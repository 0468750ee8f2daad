"""Each platform's lowering, run on the CPU, and the shape of the compiled programs."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    built_for,
    diagonal_filled,
    loop_ids,
    loop_repeat,
    lowered_for,
    numbered,
)
from tests.tables.samples import CORE, each
from xla_ops._backends.jax import tuning
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import ascending, portable
from xla_ops._reference.run_steps import SumStep

pytestmark = pytest.mark.sampled

each_platform = pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
each_lowering = pytest.mark.parametrize("platform", ["native", "cpu", "cuda", "tpu"])


def awkward_counts(length, size, seed):
    """Runs around each store width, gaps, bad values, and totals on both sides of `size`."""
    rng = np.random.default_rng(seed)
    menus = [[0, 1], [0] * 20 + [size // 3], [7, 8, 9], [0, 3, 8], [0, 1, 39, 40, 41, 71, 72, 73]]
    menus += [[0, 127, 128, 129, 135, 136, 137, 264, 265], [-5, 3, 2**31 - 1], [0]]
    for menu in menus:
        for _ in range(8):
            yield rng.choice(menu, length).astype(np.int32)
    for total in (size - 129, size - 128, size - 9, size - 1, size, size + 1):
        for _ in range(4):
            shares = rng.dirichlet(np.full(length, 0.3))
            yield rng.multinomial(max(total, 0), shares).astype(np.int32)


@pytest.mark.thinned("platform", keep=2)
@each_lowering
@pytest.mark.parametrize(
    ("shape", "axis", "size", "dtype"),
    [
        *(((12,), 0, size, np.float32) for size in (1, 7, 127, 128, 129, 700)),
        ((1,), 0, 300, np.float32),
        ((300,), 0, 200, np.uint8),
        ((12,), 0, 300, jnp.bfloat16),
        ((12,), 0, 300, np.float64),
        ((12,), 0, 300, np.complex128),
        ((12, 3), 0, 300, np.float32),
        ((2, 12), 1, 300, np.float32),
    ],
)
def test_ragged_repeat_matches_a_loop(platform, shape, axis, size, dtype):
    x = numbered(*shape, dtype=dtype)
    all_counts = np.stack(list(awkward_counts(shape[axis], size, seed=size)))
    expected = np.stack([loop_repeat(x, counts, size, axis, 99) for counts in all_counts])

    def repeat(x, counts):
        return xo.repeat(x, counts, axis, output_size=size, fill_value=99, check=False)

    with jax.enable_x64(x.itemsize >= 8):
        single = built_for(platform, repeat, x, all_counts[0])
        assert_same(np.stack([single(x, counts) for counts in all_counts]), expected)
        batched = built_for(platform, jax.vmap(repeat, (None, 0)), x, all_counts)
        assert_same(batched(x, all_counts), expected)


@pytest.mark.thinned("platform", keep=2)
@each_lowering
@pytest.mark.parametrize(
    ("shape", "axis", "size"),
    [*(((12,), 0, size) for size in (1, 7, 31, 33, 700)), ((300,), 0, 200), ((2, 12), 1, 300)],
)
def test_run_sums_match_a_loop(platform, shape, axis, size):
    length = shape[axis]
    all_counts = np.stack(list(awkward_counts(length, size, seed=size)))
    cotangent = numbered(*shape[:axis], size)
    expected = np.zeros((len(all_counts), *shape[:axis], length + 1), np.float32)
    for sums, counts in zip(expected, all_counts, strict=True):
        for place, run in enumerate(loop_ids(counts, size)):
            sums[..., run] += cotangent[..., place]

    def gradient(counts):
        _, pullback = jax.vjp(
            lambda x: xo.repeat(x, counts, axis, output_size=size, check=False), jnp.ones(shape)
        )
        return pullback(cotangent)[0]

    single = built_for(platform, gradient, all_counts[0])
    assert_same(np.stack([single(counts) for counts in all_counts]), expected[..., :-1])
    batched = built_for(platform, jax.vmap(gradient), all_counts)
    assert_same(batched(all_counts), expected[..., :-1])


@pytest.mark.thinned("dtype", "platform")
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    ("length", "size"),
    [(24, 5000), (25, 4096), (25, 4097), (300, 3001), (2100, 3150), (2100, 3151)],
)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_each_way_to_locate_runs(monkeypatch, platform, length, size, dtype):
    """On both sides of each threshold, and of a word of the bitmap."""
    monkeypatch.setattr(tuning, "FEW_PAIRS", 0)
    x, weights = numbered(length), numbered(size) % 64
    all_counts = np.stack(list(awkward_counts(length, size, seed=length)))[::3].astype(dtype)
    all_counts[all_counts == 2**31 - 1] = np.iinfo(dtype).max

    def everything(counts):
        repeated, pullback = jax.vjp(
            lambda x: xo.repeat(x, counts, output_size=size, check=False), x
        )
        return repeated, *pullback(weights), *xo.segments(counts, output_size=size, check=False)

    def expected(counts):
        ids = loop_ids(counts, size)
        mask, ok = ids < length, counts.min() >= 0 and sum(counts.tolist()) <= size
        positions = (np.arange(size) - np.searchsorted(ids, ids)) * mask
        sums = np.bincount(ids, weights, length + 1)[:length]
        return loop_repeat(x, counts, size), sums, ids, positions, mask, ok

    with jax.enable_x64(dtype is np.int64):
        single = built_for(platform, everything, all_counts[0])
        batch = built_for(platform, jax.vmap(everything), all_counts)(all_counts)
        for example, counts in enumerate(all_counts):
            for alone, batched, wanted in zip(single(counts), batch, expected(counts), strict=True):
                np.testing.assert_array_equal(alone, wanted)
                np.testing.assert_array_equal(batched[example], wanted)


def scatter_promises(platform, shape):
    """For each scatter of floats in the gradient, whether its indices are said to be sorted."""
    gradient = jax.grad(lambda x, counts: jnp.sum(repeat_to_4096(x, counts) ** 2))
    text = lowered_for(platform, gradient, numbered(*shape), COUNTS).mlir_module()
    pattern = r"stablehlo\.scatter(.*)\n.*tensor<f32>"
    return {"indices_are_sorted = true" in scatter for scatter in re.findall(pattern, text)}


def test_a_gpu_scatters_only_wide_rows_and_hears_of_their_order_if_they_suit_a_warp():
    assert scatter_promises("cuda", (64,)) == scatter_promises("cuda", (64, 31)) == set()
    assert scatter_promises("cuda", (64, 1025)) == scatter_promises("cuda", (64, 2**16)) == {False}
    assert scatter_promises("cuda", (64, 1024)) == {True}
    assert scatter_promises("cuda", (64, 32)) == scatter_promises("tpu", (64,)) == {True}


@pytest.mark.parametrize("size", [100, 3000])
def test_a_tpu_is_given_no_index_to_drop(monkeypatch, size):
    """It would become -1, which breaks the promise that indices are sorted."""
    monkeypatch.setattr(tuning, "FEW_PAIRS", 0)
    in_range, combined_into = [], ascending.combined_into

    def watched(target, how, sums, values, indices, axis):
        in_range.append((np.diff([0, *indices.tolist(), sums.shape[axis] - 1]) >= 0).all())
        return combined_into(target, how, sums, values, indices, axis)

    for module in (ascending, portable):
        monkeypatch.setattr(module, "combined_into", watched)
    counts = np.stack(list(awkward_counts(40, size, seed=0)))[::4]
    target, step = Target("tpu", False, False), SumStep(axis=0, size=size)
    for row in counts:
        portable.sums(target, step, jnp.ones(size), jnp.asarray(row))
    assert all(in_range)
    assert len(in_range) >= 2 * len(counts)


@pytest.mark.parametrize("length", [1, 2, 7, 8, 9])
def test_a_tpu_rolls_each_example_without_a_gather(length):
    shifts = np.arange(-length, length + 1, dtype=np.int32)
    x = numbered(len(shifts), length, 3)
    exported = lowered_for("tpu", lambda x, n: xo.roll(x, n, (1, 2), batch_dims=1), x, shifts)
    assert not re.search(r"stablehlo\.(while|gather|dynamic_slice)", exported.mlir_module())
    assert_same(
        exported.call(x, shifts), [np.roll(*pair, (0, 1)) for pair in zip(x, shifts, strict=True)]
    )


def test_an_infinite_cotangent_stays_in_its_run():
    counts, cotangent = np.int32([3, 50, 2, 0, 9]), np.ones(70, np.float32)
    cotangent[[53, 69]] = np.inf, np.nan
    _, pullback = jax.vjp(lambda x: xo.repeat(x, counts, output_size=70, check=False), jnp.ones(5))
    assert pullback(cotangent)[0].tolist() == [3, 50, np.inf, 0, 9]


@each_lowering
def test_totals_that_overflow_after_clipping(platform):
    size = 2**17
    x, counts = numbered(2**16), np.full(2**16, size, np.int32)
    counts[0] = 3
    repeat = built_for(
        platform, lambda x, c: xo.repeat(x, c, output_size=size, check=False), x, counts
    )
    assert_same(repeat(x, counts), np.float32([1] * 3 + [2] * (size - 3)))


@each_platform
def test_narrow_diagonal(platform):
    x = numbered(7, 2, dtype=jnp.float8_e4m3fn)
    exported = lowered_for(platform, lambda x: xo.fill_diagonal(x, -1, wrap=True), x)
    assert_same(exported.call(x), diagonal_filled(x, -1, wrap=True))


@pytest.mark.thinned("platform")
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@each(CORE)
def test_accelerator_lowerings_match_the_references(sample, platform):
    exported = lowered_for(platform, sample.call, *sample.arrays)
    found = set(re.findall(r"stablehlo\.(while|sort|custom_call)", exported.mlir_module()))
    assert found <= ({"sort"} if sample.op == "group" else set())
    assert_same(exported.call(*sample.arrays), sample.reference(*sample.arrays))


def repeat_to_4096(x, counts):
    return xo.repeat(x, counts, 0, output_size=4096)


X, COUNTS = numbered(64), np.ones(64, np.int32)
RAGGED_PROGRAMS = {
    "values": (repeat_to_4096, X, COUNTS),
    "rows": (repeat_to_4096, numbered(64, 5), COUNTS),
    "indices": (lambda counts: xo.repeat_interleave(counts, output_size=4096), COUNTS),
    "vmap": (jax.vmap(repeat_to_4096), numbered(3, 64), np.stack([COUNTS] * 3)),
    "grad": (jax.grad(lambda x, c: jnp.sum(repeat_to_4096(x, c) ** 2)), X, COUNTS),
    **{
        np.dtype(dtype).name: (repeat_to_4096, X.astype(dtype), COUNTS)
        for dtype in (np.bool_, np.uint8, jnp.bfloat16, jnp.float8_e5m2, np.float64, np.complex128)
    },
}
each_ragged_program = pytest.mark.parametrize("name", RAGGED_PROGRAMS)


@each_ragged_program
@each_platform
def test_exports_hold_no_loop_and_no_custom_call(name, platform):
    text = lowered_for(platform, *RAGGED_PROGRAMS[name]).mlir_module()
    assert not re.search(r"stablehlo\.(while|custom_call)", text)


@pytest.mark.parametrize("dtype", [jnp.int2, jnp.uint2])
def test_two_bit_integers_are_concatenated(dtype):
    codes = np.random.default_rng(0).integers(0, 2, (64, 2048))
    x = jnp.asarray(codes.astype(dtype))
    for call, expected in [
        (lambda x: xo.roll(x, 3, 1), np.roll(codes, 3, 1)),
        (lambda x: xo.shift(x, 3, 1), np.pad(codes[:, :-3], [(0, 0), (3, 0)])),
        (
            lambda x: xo.repeat(x, 1, 1, output_size=2051, fill_value=0),
            np.pad(codes, [(0, 0), (0, 3)]),
        ),
    ]:
        for function in (call, jax.jit(call)):
            assert_same(np.asarray(function(x)).astype(int), expected)


@each_platform
@pytest.mark.parametrize("repeats", [3, [3], np.full(64, 3)], ids=["scalar", "one", "equal"])
@pytest.mark.parametrize(
    "options", [{}, {"output_size": 192}, {"output_size": 200, "fill_value": 1}], ids=str
)
def test_uniform_counts_stay_a_broadcast(platform, repeats, options):
    text = lowered_for(platform, lambda x: xo.repeat(x, repeats, **options), X).mlir_module()
    assert "stablehlo.broadcast_in_dim" in text
    assert not re.search(r"stablehlo\.(while|gather|scatter|reduce_window)", text)


def test_gradient_of_shared_rows_is_not_built_per_example():
    def loss(x, counts):
        return jnp.sum(jax.vmap(lambda c: xo.repeat(x, c, 0, output_size=4))(counts) ** 2)

    x, counts = numbered(200, 256), np.ones((64, 200), np.int32)
    memory = jax.jit(jax.grad(loss)).lower(x, counts).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 8 * x.nbytes
