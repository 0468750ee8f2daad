"""`roll` and `shift`, beyond the tables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, compiled_text, numbered

M, X = numbered(2, 3), numbered(64)


def test_one_shift_serves_several_axes(xp):
    assert xo.roll(xp.asarray(M), 1, (0, 1)).tolist() == [[6, 4, 5], [3, 1, 2]]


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


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.bool_, jnp.int4, np.complex64])
def test_a_known_fill_value_is_the_padding_of_a_static_shift(dtype):
    shift, x = jax.jit(lambda x: xo.shift(x, -2, 0, fill_value=1)), np.zeros(3, dtype)
    assert_same(shift(x), np.array([0, 1, 1], dtype))
    assert "select" not in shift.lower(x).as_text()


def test_a_known_fill_value_has_no_tangent():
    _, tangent = jax.jvp(lambda x: xo.shift(x, 1, 0, fill_value=7), (X[:3],), (X[:3],))
    assert tangent.tolist() == [0, 1, 2]
