"""The plain lowerings that the CPU chooses for rolls, by shape and dtype."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, built_for, compiled_text, numbered

pytestmark = pytest.mark.sampled


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, jnp.bfloat16, np.complex64])
@pytest.mark.parametrize(
    ("shape", "axes", "static", "traced"),
    [
        ((256, 300), (1,), "dynamic_update_slice", "dynamic_slice"),
        ((300, 3), (0,), "concatenate", "dynamic_slice"),
        ((2, 256, 256, 16), (1, 2), "gather", "gather"),
    ],
)
def test_each_roll_lowering(shape, axes, static, traced, dtype):
    x = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    for shift in (0, 7, 150, 299):
        roll = jax.jit(lambda x, shift=shift: xo.roll(x, shift, axes))
        assert_same(roll(x), np.roll(x, shift, axes))
    roll_by = built_for("cpu", lambda x, shift: xo.roll(x, shift, axes), x, 1)
    assert_same(roll_by(x, -7), np.roll(x, -7, axes))
    if dtype is np.float32:
        assert f"stablehlo.{static}" in roll.lower(x).as_text()
        assert f"stablehlo.{traced}" in roll_by.lower(x, 1).as_text()


def test_a_patched_roll_stays_one_pass_and_a_patch():
    text = compiled_text(lambda x: xo.roll(x, 5, 1), numbered(300, 300))
    assert "dynamic-update-slice(" in text
    assert "concatenate(" not in text


@pytest.mark.parametrize("shift", [3, 60_000, 100_000])
def test_a_roll_of_few_long_lines_keeps_every_bit(shift):
    x = np.random.default_rng(0).choice(np.float32([-0.0, 0, 1e-40, 1, -2, np.inf]), (4, 140_000))
    result, pullback = jax.vjp(jax.jit(lambda x: xo.roll(x, shift, 1)), x)
    assert_same(result, np.roll(x, shift, 1))
    cotangent = np.where(abs(x) < 1, 3, x)
    assert_same(pullback(cotangent)[0], np.roll(cotangent, -shift, 1))
