"""The flips and `rot90`, beyond the tables."""

import jax
import pytest

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    numbered,
)

M = numbered(2, 3)


@pytest.mark.parametrize("axis", [0, -1])
def test_flip_takes_an_axis_of_a_scalar(axis, xp):
    assert_same(xo.flip(xp.asarray(numbered()), axis), numbered())


def test_traced_turns_need_a_square_plane():
    with pytest.raises(ValueError, match=r"traced `k`.*square.*2 by 3.*static_argnames"):
        jax.jit(xo.rot90)(M, 1)
