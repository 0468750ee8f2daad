"""`roll` and `shift`, beyond the tables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, numbered

M, X = numbered(2, 3), numbered(64)


def test_one_shift_serves_several_axes(xp):
    assert xo.roll(xp.asarray(M), 1, (0, 1)).tolist() == [[6, 4, 5], [3, 1, 2]]


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.bool_, jnp.int4, np.complex64])
def test_a_known_fill_value_is_the_padding_of_a_static_shift(dtype):
    shift, x = jax.jit(lambda x: xo.shift(x, -2, 0, fill_value=1)), np.zeros(3, dtype)
    assert_same(shift(x), np.array([0, 1, 1], dtype))
    assert "select" not in shift.lower(x).as_text()


def test_a_known_fill_value_has_no_tangent():
    _, tangent = jax.jvp(lambda x: xo.shift(x, 1, 0, fill_value=7), (X[:3],), (X[:3],))
    assert tangent.tolist() == [0, 1, 2]
