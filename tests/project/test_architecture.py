"""The op that docs/new-ops.md adds works everywhere, and one call can be followed in a sitting."""

import re
import sys
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support import backends
from tests.support.helpers import ROOT, assert_same, numbered
from tests.support.meshes import assert_sharded, make_mesh, put
from xla_ops._backends.dispatch import Call
from xla_ops._core import kernels, plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.records import keyword_record
from xla_ops._reference.run_steps import MaxStep, RunStep
from xla_ops._reference.scan_steps import CumsumStep

# The page's handler is not built, and takes no items of two bytes.
X, COUNTS = numbered(6, dtype=np.int16), [2, 0, 3]
FLIPPED = X[[1, 0, 4, 3, 2, 5]]


@pytest.fixture(scope="module")
def flip_runs():
    page = (ROOT / "docs" / "new-ops.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    with mock.patch.object(kernels, "KERNELS", set()):  # The loader must not look for its kernel.
        exec(re.sub(r"from xla_ops._reference.flip_runs .*", "", code), names := {})
    return names["flip_runs"]


def test_the_new_op_runs_on_every_backend(flip_runs, backend):
    assert_same(backend.to_numpy(flip_runs(backend.asarray(X), COUNTS)), FLIPPED)


def test_the_new_op_composes_with_jax(flip_runs):
    x, flipped = X.astype(np.float16), FLIPPED.astype(np.float16)
    mapped = jax.jit(jax.vmap(flip_runs, (None, 0)))(x, np.int32([COUNTS, [1, 1, 0]]))
    assert_same(mapped, np.stack([flipped, x]))
    assert_same(jax.grad(lambda x: (flip_runs(x, COUNTS) * flipped).sum())(x), x)
    mesh = make_mesh("Explicit", (2,))
    result = flip_runs(put(x, mesh, "a"), COUNTS)
    assert_same(result, flipped)
    assert_sharded(result, mesh, "a")


@pytest.mark.parametrize("plan", [plans.Along((1,)), None])
def test_dask_runs_a_new_formula_that_changes_the_shape(plan):
    x = numbered(4, 6)
    doubled = Formula(
        "double", lambda steps, _, x: steps.xp.concat([x, x], axis=1), Linearity.LINEAR
    )
    result = Call(doubled, plan, (4, 12)).run(backends.to_dask(x))
    assert_same(backends.from_dask(result), np.tile(x, 2))
    assert (len(result.chunks[0]) > 1) == (plan is not None)


@keyword_record
class RunsAndAxes(plans.Ragged, plans.Along):
    pass


def running_sums(steps, plan, x, counts):
    runs = steps.runs(plan, counts)
    return steps.apply(CumsumStep.over(runs, 1, exclusive=False, reverse=False), x, runs.counts)


@pytest.mark.parametrize("keeps_chunks", [False, True])
def test_dask_never_cuts_the_counts_of_a_new_formula(keeps_chunks):
    x, counts = numbered(4, 8), np.int32([2, 2, 2, 2])
    plan = RunsAndAxes(size=8, axes=(1,), **PLAIN)
    if keeps_chunks:
        plan = plans.AlongRuns(size=8, axis=1, working="float32", dtype="float32", **PLAIN)
    formula = Formula("trial", running_sums, Linearity.LINEAR, runs_at=1)
    result = Call(formula, plan).run(backends.to_dask(x), counts)
    assert_same(backends.from_dask(result), x.reshape(4, 4, 2).cumsum(-1).reshape(4, 8))
    assert (result.npartitions > 1) == keeps_chunks


def test_a_step_adds_numbers_in_the_other_byte_order_portably():
    x = numbered(1, 4).astype(np.dtype(np.float32).newbyteorder())
    call = Call(Formula("trial", running_sums, Linearity.LINEAR), plans.Ragged(size=4, **PLAIN))
    assert call.run(x, np.int32([2, 2])).tolist() == [[1, 3, 3, 7]]


def sums_and_shares(steps, plan, x, counts):
    runs = steps.runs(plan, counts)
    sums = steps.reduce(runs, x, 0, "sum")
    return sums, x * steps.expand(runs, sums, 0, None)


PLAIN = {"from_offsets": False, "counts_validated": False, "is_unchecked": False}
TWO_RESULTS = Formula("trial", sums_and_shares, Linearity.GENERAL, like_x=False)


def test_a_new_formula_may_have_several_results(backend):
    call = Call(
        TWO_RESULTS,
        plans.Ragged(size=3, **PLAIN),
        results=(((2,), "f4"), ((3,), "f4")),
    )
    sums, shares = call.run(backend.asarray(numbered(3)), np.int32([2, 1]))
    assert (tuple(sums.shape), tuple(shares.shape)) == ((2,), (3,))
    assert_same(backend.to_numpy(sums), np.float32([3, 3]))
    assert_same(backend.to_numpy(shares), np.float32([3, 6, 9]))


def test_a_new_formula_may_take_steps_that_cannot_be_sharded_like_its_result():
    formula = Formula("trial", lambda *given: sums_and_shares(*given)[1], Linearity.GENERAL)
    x = put(numbered(4), make_mesh("Explicit", (2,)), "a")
    result = Call(formula, plans.Ragged(size=4, **PLAIN)).run(x, np.int32([2, 1, 1]))
    assert_same(result, np.float32([3, 6, 9, 16]))


class PeakStep(RunStep):
    """A step that is not linear, and for which no backend has rules. It borrows a kernel."""

    kernel, result_shape = MaxStep.kernel, MaxStep.result_shape

    def run_portably(self, steps, x, counts):
        return steps.reduce(self.runs(counts), x, self.axis, "max")


def peaks(x):
    def function(steps, plan, x, counts):
        runs = steps.runs(plan, counts)
        return steps.apply(PeakStep.over(runs, 0), x, runs.counts)

    formula = Formula("trial", function, Linearity.PIECEWISE)
    return Call(formula, plans.Ragged(size=4, **PLAIN), (2,)).run(x, np.int32([1, 3]))


def test_a_new_step_that_is_not_linear_is_differentiated_portably():
    x, gradient = np.float32([1, 2, 9, 4]), np.float32([2, 0, 18, 0])
    assert_same(jax.vmap(peaks)(jnp.stack([x, -x])), np.float32([[1, 9], [-1, -2]]))
    assert_same(jax.grad(lambda x: (peaks(x) ** 2).sum())(x), gradient)
    sharded = put(x, make_mesh("Explicit", (2,)), "a")
    with jax.set_mesh(sharded.sharding.mesh):
        assert_same(jax.grad(lambda x: (peaks(x) ** 2).sum())(sharded), gradient)
    if "torch" in backends.ALL:
        tensor = backends.ALL["torch"].asarray(x).requires_grad_()
        assert peaks(tensor.detach()).tolist() == [1, 9]
        (peaks(tensor) ** 2).sum().backward()
        assert tensor.grad.tolist() == gradient.tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: xo.repeat(x, n, 0, output_size=9),
        lambda x, n: xo.roll(x, n[0], 0),
        lambda x, n: xo.roll(x, 1, 0),
    ],
)
def test_a_jitted_call_visits_few_files(call):
    files, x, counts = set(), jnp.ones(73), jnp.ones(73, int)
    jax.clear_caches()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        jax.jit(call).lower(x, counts)
    finally:
        sys.setprofile(None)
    own = [name for name in files if Path(name).is_relative_to(Path(xo.__file__).parent)]
    assert 10 < len(own) <= 34, sorted(own)
