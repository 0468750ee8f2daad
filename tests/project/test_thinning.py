"""A thinned cross still runs every case, and every combination of the thinned parameters."""

import itertools
from types import SimpleNamespace

import pytest

from tests.support.thinning import halved, thinned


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


def test_two_halves_share_only_what_is_quick_or_single():
    def cases(function, folder, count, *fixtures):
        points = [Point(None) for _ in range(count)]
        for point in points:
            point.function, point.nodeid, point.fixturenames = function, folder, fixtures
        return points

    slow = cases("vjp", "tests/backends/jax/", 5) + cases("vmap", "tests/backends/jax/", 3)
    shared = cases("single", "tests/backends/jax/", 1) + cases("quick", "tests/ops/", 4)
    shared += cases("libraries", "tests/backends/jax/", 4, "backend")
    first, second = (set(halved(slow + shared, half)) for half in (0, 1))
    assert (first & second, first ^ second) == (set(shared), set(slow))
    assert len(first) == len(second)
