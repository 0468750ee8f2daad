"""`atleast_1d`, `atleast_2d` and `atleast_3d`, beyond the tables."""

import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, numbered


@pytest.mark.parametrize("op", ["atleast_1d", "atleast_2d", "atleast_3d"])
def test_atleast_gives_a_tuple_for_several_arrays(op, xp):
    function = getattr(xo, op)
    arrays = [xp.asarray(numbered(*shape)) for shape in [(), (2,)]]
    for results in (function(*arrays), function(arrays), function(tuple(arrays))):
        assert type(results) is tuple
        for result, array in zip(results, arrays, strict=True):
            assert_same(result, getattr(np, op)(array))
    assert type(function(arrays[:1])) is tuple
    assert function() == function([]) == ()
