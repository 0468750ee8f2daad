"""The flips and `rot90`, beyond the tables."""

import re

import jax
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    compiled_text,
    numbered,
)

M = numbered(2, 3)


@pytest.mark.parametrize("axis", [0, -1])
def test_flip_takes_an_axis_of_a_scalar(axis, xp):
    assert_same(xo.flip(xp.asarray(numbered()), axis), numbered())


def test_traced_turns_need_a_square_plane():
    with pytest.raises(ValueError, match=r"traced `k`.*square.*2 by 3.*static_argnames"):
        jax.jit(xo.rot90)(M, 1)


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
