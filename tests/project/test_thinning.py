"""A thinned cross still runs every case, and every combination of the thinned parameters."""

import itertools
from types import SimpleNamespace

import pytest

from tests.support.thinning import thinned


class Point:
    function, name = "test", "test"

    def __init__(self, mark, **parameters):
        self.callspec = SimpleNamespace(params=parameters)
        self.get_closest_marker = lambda _: mark


@pytest.mark.parametrize(
    ("cases", "keep", "kept"), [(12, 1, 12), (12, 2, 24), (2, 1, 6), (1, 1, 6)]
)
def test_every_value_is_kept(cases, keep, kept):
    mark = pytest.mark.thinned("dtype", "x64", keep=keep).mark
    cross = itertools.product(range(cases), "abc", [False, True])
    points = [Point(mark, case=case, dtype=dtype, x64=x64) for case, dtype, x64 in cross]
    left = [point.callspec.params for point in thinned(points)]
    assert len(left) == kept
    assert {point["case"] for point in left} == set(range(cases))
    assert len({(point["dtype"], point["x64"]) for point in left}) == 6


def test_unmarked_tests_are_whole():
    points = [Point(None, case=case) for case in range(5)]
    assert thinned(points) == points
