"""The native turns, rolls and shifts: which calls take them, and their values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import xla_ops as xo
from tests.differential.ops import ROWS
from tests.differential.trial import check_case
from tests.differential.ways import WAYS
from tests.support.helpers import (
    assert_same,
    built_for,
    compiled_text,
    for_each_example,
    kernels_called,
    loop_edge_shift,
)
from tests.support.meshes import make_mesh, put
from xla_ops._backends.jax import tuning

pytestmark = pytest.mark.sampled

THRESHOLDS = [
    *("NATIVE_TURN_BYTES", "LARGE_PLANE_BYTES", "SHORTEST_TURNED_SIDE"),
    *("SHORTEST_SHIFTED_ROW_BYTES", "SHORTEST_IMAGE_ROW_BYTES"),
]


def pixels(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 200, shape, np.uint8).astype(dtype)


class TestAtAnySize:
    @pytest.fixture(autouse=True, scope="class")
    @staticmethod
    def _no_thresholds():
        with pytest.MonkeyPatch.context() as patch:
            for name in THRESHOLDS:
                patch.setattr(tuning, name, 1)
            jax.clear_caches()
            assert kernels_called(xo.rot90, pixels((2, 3))) == ["turn"]
            assert kernels_called(xo.roll, pixels(2), 1) == ["shift"]
            yield
        jax.clear_caches()

    @pytest.mark.parametrize("way", ["eager", "jit", "vmap"])
    @pytest.mark.parametrize("row", ["roll", "shift", "edge_shift", "rot90"])
    def test_drawn_cases(self, row, way, pytestconfig):
        for number in range(2 * pytestconfig.option.cases):
            check_case(
                ROWS[row], WAYS[way], pytestconfig.option.seed, f"native {way} {row} {number}"
            )


@pytest.mark.parametrize(
    ("shape", "axes", "dtype", "is_native"),
    [
        ((100, 131), (0, 1), np.uint8, True),
        ((100, 131), (1, 0), np.bool_, True),
        ((3, 67, 45, 3), (1, 2), np.uint8, True),
        ((40, 3, 90), (2, 0), np.int8, True),
        ((700, 801), (0, 1), jnp.bfloat16, True),
        ((2, 513, 512), (2, 1), np.float32, True),
        ((515, 256), (0, 1), np.complex64, False),
        ((300, 300), (0, 1), np.float32, False),
        ((400, 400, 3), (0, 1), np.float32, False),
        ((1000, 8, 8), (1, 2), np.uint8, False),
        ((40, 40), (0, 1), np.uint8, False),
        ((100, 131), (0, 1), jnp.int4, False),
    ],
    ids=str,
)
def test_known_turns(shape, axes, dtype, is_native):
    x = pixels(shape, dtype)
    for k in (1, 3):
        turn = functools.partial(xo.rot90, k=k, axes=axes)
        assert_same(turn(jnp.asarray(x)), np.rot90(x, k, axes))
    assert kernels_called(turn, x) == ["turn"] * is_native
    assert_same(built_for("cpu", turn, x)(x), np.rot90(x, 3, axes))
    if dtype is np.float32:
        result, pullback = jax.vjp(turn, x)
        assert_same(pullback(result)[0], x)


def test_a_turn_is_one_call_and_no_copy():
    text = compiled_text(lambda x: xo.rot90(x, 1, (1, 2)), pixels((2, 99, 80, 1)))
    assert text.count("custom-call(") == 1
    assert " copy(" not in text


def test_shifts_of_one_axis_add_up():
    x, roll = pixels((300, 300)), jax.jit(lambda x, shifts: xo.roll(x, shifts, (1, 0, 1)))
    assert_same(roll(x, np.int32([200, 5, 170])), np.roll(x, (5, 70), (0, 1)))


def augment(images, turns, steps):
    turned = xo.rot90(images, turns, (2, 1), batch_dims=1)
    rolled = xo.roll(turned, steps, (1, 2), batch_dims=1)
    shifted = xo.shift(rolled, steps // 2, (2, 1), batch_dims=1, fill_value=7)
    return xo.shift(shifted, steps // 4, (1, 2), batch_dims=1, mode="edge")


def augmented(image, turns, steps):
    rolled = np.roll(np.rot90(image, turns, (1, 0)), steps, (0, 1))
    (across, down), (side, *_) = steps // 2, image.shape
    wide = np.pad(rolled, [(side, side), (side, side), (0, 0)], constant_values=7)
    return loop_edge_shift(wide[side - down :, side - across :][:side, :side], steps // 4, (0, 1))


@pytest.mark.parametrize("kind", [None, "Auto", "Explicit", "Manual"])
@pytest.mark.parametrize("channels", [1, 3])
def test_each_image_is_augmented(channels, kind):
    rng, images = np.random.default_rng(0), pixels((8, 301, 301, channels))
    arguments = images, np.arange(-3, 5, dtype=np.int32), rng.integers(-400, 400, (8, 2), np.int32)
    expected, function = for_each_example(augmented, 1)(*arguments), augment
    if kind:
        mesh = make_mesh("Auto" if kind == "Manual" else kind, (2,))
        arguments = [put(array, mesh, "a") for array in arguments]
    if kind == "Manual":
        function = jax.shard_map(augment, mesh=mesh, in_specs=P("a"), out_specs=P("a"))
    assert_same(jax.jit(function)(*arguments), expected)
    is_partitioned = kind in ("Auto", "Explicit")
    assert kernels_called(function, *arguments) == ["turn", *["shift"] * 3] * (not is_partitioned)


def edge_shift_gradient(weights, steps, axes):
    shift = functools.partial(xo.shift, steps=steps, axis=axes, batch_dims=1, mode="edge")
    return jax.vjp(shift, weights)[1](weights)[0]


@pytest.mark.thinned("dtype", keep=2)
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32, np.float64, np.complex64])
@pytest.mark.parametrize(
    ("axes", "channels", "kernels"),
    [
        ((1, 2), 3, ["edge_shift_transpose"]),
        ((3, 1), 16, ["edge_shift_transpose"]),
        ((2,), 3, ["edge_shift_transpose"]),
        ((3, 1, 2), 16, ["edge_shift_transpose", "edge_shift_transpose"]),
        # Narrow rows are left to rolls and sums, and the roll of the other axis is native.
        ((3, 1), 3, ["shift"]),
    ],
    ids=str,
)
def test_the_gradient_of_an_edge_shift(axes, channels, kernels, dtype):
    rng, shape = np.random.default_rng(0), (6, 9, 40, channels)
    steps = rng.integers(-4, 5, (6, len(axes)), np.int32)
    steps[:2] = [[np.iinfo(np.int32).min], [np.iinfo(np.int32).max]]
    weights = rng.integers(-9, 10, shape) * (1 + 2j if dtype is np.complex64 else 1)
    expected, places = np.zeros_like(weights), np.arange(weights[0].size).reshape(shape[1:])
    for sums, example, step in zip(expected, weights, steps.tolist(), strict=True):
        sources = loop_edge_shift(places, step, [axis - 1 for axis in axes])
        np.add.at(sums.reshape(-1), sources, example)

    gradient = jax.jit(functools.partial(edge_shift_gradient, axes=axes))
    with jax.enable_x64(dtype is np.float64):
        assert kernels_called(gradient, weights.astype(dtype), steps) == kernels
        assert_same(gradient(weights.astype(dtype), steps), expected.astype(dtype))


def test_a_corner_sums_a_whole_plane_accurately():
    weights = np.full((1, 1000, 1000), 0.1, np.float32)
    gradient = jax.jit(edge_shift_gradient, static_argnums=2)
    corner = gradient(weights, np.int32([[1000, -1000]]), (1, 2))[0, 0, -1]
    np.testing.assert_allclose(corner, 100_000, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "dtype", "shift", "is_native"),
    [
        ((1100, 2000), np.uint8, 700, True),
        ((1100, 2000), np.uint8, 1, True),
        ((300, 2000), np.float32, 700, True),
        ((300, 2000, 4), np.uint8, 700, True),
        ((2, 300_000), np.float32, 700, True),
        ((1, 600_000), np.float32, 700, False),
        ((300, 700, 3), np.float32, 300, False),
        ((300, 60), np.float32, 30, False),
    ],
    ids=str,
)
def test_which_rolls_by_one_shift_are_native(shape, dtype, shift, is_native):
    x, roll = pixels(shape, dtype), functools.partial(xo.roll, axis=1)
    assert kernels_called(roll, x, shift) == ["shift"] * is_native
    assert_same(jax.jit(roll)(x, shift), np.roll(x, shift, 1))
    assert_same(jax.jit(lambda x: roll(x, shift))(x), np.roll(x, shift, 1))
