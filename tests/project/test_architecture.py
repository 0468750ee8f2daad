"""The op that docs/architecture.md adds works everywhere, and module names do not repeat."""

import re

import jax
import numpy as np
import pytest

from tests.support import backends
from tests.support.helpers import ROOT, assert_same, numbered
from tests.support.meshes import assert_sharded, make_mesh, put
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.kernel import Kernel

X = numbered(4, 6)
SWAPPED = np.roll(X, 3, 1)


@pytest.fixture(scope="module")
def swap_halves():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    imports = """
from xla_ops._args import dims, static
from xla_ops._args.inputs import as_array
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.plans import planner
from xla_ops._core.types import *
from xla_ops._ops.entry import public
from xla_ops._reference.reshaping import sliced
"""
    names = {}
    exec(imports + "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return names["swap_halves"]


def test_the_new_op_runs_on_every_backend(swap_halves, backend):
    assert_same(backend.to_numpy(swap_halves(backend.asarray(X), -1)), SWAPPED)


def test_the_new_op_composes_with_jax(swap_halves):
    assert_same(jax.jit(jax.vmap(lambda row: swap_halves(row, 0)))(X), SWAPPED)
    assert_same(jax.grad(lambda x: (swap_halves(x, 1) * SWAPPED).sum())(X), X)
    mesh = make_mesh("Explicit", (2,))
    result = swap_halves(put(X, mesh, None, "a"), 1)
    assert_same(result, SWAPPED)
    assert_sharded(result, mesh, None, "a")


def test_dask_keeps_the_other_axes_of_a_new_op_in_chunks(swap_halves):
    assert len(swap_halves(backends.to_dask(X), 1).chunks[0]) > 1


@pytest.mark.parametrize("plan", [plans.Along((1,)), None])
def test_dask_runs_a_new_kernel_that_changes_the_shape(plan):
    doubled = Kernel(lambda xp, _, x: xp.concat([x, x], axis=1))
    result = Call(doubled, plan, (4, 12)).run(backends.to_dask(X))
    assert_same(backends.from_dask(result), np.tile(X, 2))


def test_each_module_name_is_used_once():
    names = [path.name for path in (ROOT / "src").rglob("[!_]*.py")]
    assert len(names) == len(set(names)) > 0
