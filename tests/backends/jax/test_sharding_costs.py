"""The formulas in docs/sharding.md, against programs compiled for 2, 4 and 8 devices."""

import math
import re

import jax
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import ROOT
from tests.support.meshes import collectives, make_mesh, put

pytestmark = pytest.mark.sampled

ROWS, WIDTH = 512, 64
N = ROWS * WIDTH
# Each result that grows has three times as many elements as the input.
M = 3 * N
CALLS = {
    "any op along unsharded axes": lambda x, n: xo.roll(xo.flip(x, 1, lengths=n), n, 1),
    "`fill`, `zero`, `fill_diagonal`": lambda x, n: xo.fill_diagonal(xo.fill(x, n, where=x > 0), 1),
    "uniform `repeat`": lambda x, n: xo.repeat(x, 3, 0),
    "`flip`, `rot90`": lambda x, n: xo.rot90(x, -1),
    "known `roll`, `shift`": lambda x, n: xo.roll(x, 256, 0),
    "traced `roll`, `shift`": lambda x, n: xo.shift(x, n, 0),
    "`flip` with `lengths`": lambda x, n: xo.flip(x, 0, lengths=n),
    "ragged `repeat`": lambda x, n: xo.repeat(x, n, 0, output_size=3 * ROWS),
    "`tile`": lambda x, n: xo.tile(x, (3, 1)),
}


def documented():
    page = (ROOT / "docs" / "sharding.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+?) \| (\S+) \| `(.+?)` \| `(.+?)` \|$", page, re.MULTILINE)
    return {name: rest for name, *rest in rows}


def test_every_documented_row_is_checked():
    assert set(documented()) == set(CALLS)


@pytest.mark.parametrize("devices", [2, 4, 8])
@pytest.mark.parametrize("name", CALLS)
def test_documented_costs(name, devices):
    kind, *formulas = documented()[name]
    symbols = {"N": N, "M": M, "D": devices, "log2": math.log2}
    received, temporary = (eval(formula, symbols) for formula in formulas)
    x = put(np.zeros((ROWS, WIDTH), np.float32), make_mesh("Explicit", (devices,)), "a")
    program = jax.jit(CALLS[name]).lower(x, 1).compile()
    found = collectives(program)
    assert {own for own, _ in found} == {kind} - {"none"}
    assert sum(size for _, size in found) == received
    # The slack is for indices, which are few beside these rows.
    assert program.memory_analysis().temp_size_in_bytes <= 4 * (temporary + 8 * ROWS)
