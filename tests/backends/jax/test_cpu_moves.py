"""The lowerings that the CPU chooses for rolls and turns, by shape and dtype."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, compiled_text, numbered


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, jnp.bfloat16, np.complex64])
@pytest.mark.parametrize(
    ("shape", "axes", "static", "traced"),
    [
        ((3, 300), (1,), "dynamic_update_slice", "dynamic_slice"),
        ((300, 3), (0,), "concatenate", "dynamic_slice"),
        ((2, 256, 256, 16), (1, 2), "gather", "gather"),
    ],
)
def test_each_roll_lowering(shape, axes, static, traced, dtype):
    x = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    for shift in (0, 7, 150, 299):
        roll = jax.jit(lambda x, shift=shift: xo.roll(x, shift, axes))
        assert_same(roll(x), np.roll(x, shift, axes))
    roll_by = jax.jit(lambda x, shift: xo.roll(x, shift, axes))
    assert_same(roll_by(x, -7), np.roll(x, -7, axes))
    if dtype is np.float32:
        assert f"stablehlo.{static}" in roll.lower(x).as_text()
        assert f"stablehlo.{traced}" in roll_by.lower(x, 1).as_text()


def test_a_patched_roll_stays_one_pass_and_a_patch():
    text = compiled_text(lambda x: xo.roll(x, 5, 1), numbered(300, 300))
    assert "dynamic-update-slice(" in text
    assert "concatenate(" not in text


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("axes", [(1, 2), (2, 1)], ids=str)
def test_turning_rows_that_alias(k, axes):
    x = numbered(2, 513, 512)

    def turn(x):
        return xo.rot90(x, k, axes)

    result, pullback = jax.vjp(turn, x)
    assert_same(result, np.rot90(x, k, axes))
    assert_same(pullback(result)[0], x)
    assert_same(jax.vmap(turn)(x[None])[0], result)
    # The copy with spread rows must survive as a step of its own.
    assert re.search(r"= f32\[2,513,528\]\S* call\(", compiled_text(turn, x))
