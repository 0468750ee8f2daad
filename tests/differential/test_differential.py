"""Every op, on drawn arguments, dtypes and awkward values, in every way of running it.

A case's name and `--seed` decide all that it draws. `--cases 20` makes a deep run.
"""

import pytest

import xla_ops as xo
from tests.differential import gathers, segment_family  # noqa: F401  They add their rows.
from tests.differential.ops import ROWS
from tests.differential.trial import check_case
from tests.differential.ways import WAYS
from tests.support.backends import marks_for

# PyTorch's compiler warns of its own deprecations, and that it is slow for complex numbers.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:Torchinductor")


def marks_of(way):
    compiles = WAYS[way].library == "jax" or way.startswith(("torch_compile", "torch_func"))
    marks = [pytest.mark.sampled] * compiles + [pytest.mark.cpu_only] * (not WAYS[way].is_on_gpu)
    return [*marks_for(WAYS[way].library), *marks]


def pytest_generate_tests(metafunc):
    if "way" in metafunc.fixturenames:
        cases = [
            pytest.param(way, row, number, marks=marks_of(way))
            for way in WAYS
            for row in ROWS
            if ROWS[row].is_linear or way != "transpose"
            for number in range(int(WAYS[way].share * metafunc.config.option.cases + 0.5))
        ]
        metafunc.parametrize(("way", "row", "number"), cases)


def test_matches_a_plain_loop(way, row, number, pytestconfig, record_property):
    record_property("way", way)
    check_case(ROWS[row], WAYS[way], pytestconfig.option.seed, f"{way} {row} {number}")


def test_every_op_has_a_row():
    assert {op for row in ROWS.values() for op in row.ops} == set(xo.__all__) - {
        "Groups",
        "Segments",
    }
