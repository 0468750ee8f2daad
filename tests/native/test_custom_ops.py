"""Compiled graphs call the kernels through custom ops, and exported ones do not."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad

import xla_ops as xo
from tests.differential import gathers  # noqa: F401  It adds its rows.
from tests.differential.ops import ROWS
from tests.differential.trial import check_case
from tests.differential.ways import WAYS
from tests.native.test_autograd import CALLS, gradient_of, leaf, portable_gradient
from tests.support.hosts import native_calls
from xla_ops._backends.torch import checks, custom_ops
from xla_ops._core.checks import Check
from xla_ops._reference import (
    equal_steps,
    extreme_steps,
    flipping,
    index_steps,
    row_steps,
    run_steps,
    shifting,
    softmax_steps,
)
from xla_ops._reference import gather_steps as gathering
from xla_ops._reference.rolling import RollStep
from xla_ops._reference.scan_steps import CumprodStep, CumsumStep, RecurrenceStep

# PyTorch's compiler warns of its own deprecations.
pytestmark = [
    pytest.mark.independent_of_jax,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def floats(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return torch.rand(shape, generator=generator).to(dtype).requires_grad_()


def fixed(*shape):
    """For a step that is called only where it needs no gradient."""
    return floats(*shape).detach()


COUNTS, INDICES, EACH = (
    torch.tensor([2, 0, 3]),
    torch.tensor([3, 0, 1, 1, 2, 0]),
    torch.tensor([1, 2]),
)
RUNS, TABLE, PLANE = {"axis": 0, "size": 6}, {"axis": 0, "rows": 4}, (1, 2)
SAMPLES = [
    (run_steps.ExpandStep(**RUNS), floats(3, 2), COUNTS, torch.tensor(7.0)),
    (run_steps.SumStep(**RUNS, has_lead=True), floats(6, 2), COUNTS),
    (run_steps.SumStep(**RUNS, dtype=torch.float32), floats(6, dtype=torch.bfloat16), COUNTS),
    (run_steps.MaxStep(**RUNS), floats(6, 2), COUNTS + torch.tensor([0, 1, 0])),
    (run_steps.MinStep(**RUNS), torch.arange(6), COUNTS),
    (run_steps.PackStep(**RUNS, width=4), floats(3, 4), COUNTS),
    (run_steps.UnpackStep(**RUNS, width=4), floats(6), COUNTS),
    (CumsumStep(**RUNS, exclusive=True, reverse=False), floats(6, 2), COUNTS),
    (equal_steps.RepeatEachStep(1, 3), floats(2, 4)),
    (equal_steps.SumEachStep(1, 3), floats(2, 6)),
    (gathering.GatherSumStep(**TABLE), floats(4, 2), COUNTS, INDICES, floats(6)),
    (gathering.ScatterSumStep(**TABLE), floats(3, 2), COUNTS, INDICES, floats(6)),
    (gathering.GatherDotStep(**TABLE), floats(4, 2), COUNTS, INDICES, floats(3, 2)),
    (row_steps.TakeTransposeStep(0, 4), floats(6, 2), INDICES),
    (row_steps.SumByIdStep(0, 3), floats(6, 2), INDICES),
    (extreme_steps.GatherMaxStep(**TABLE), floats(4, 2), COUNTS[::2], INDICES),
    (extreme_steps.GatherMinStep(**TABLE), floats(4, 2), COUNTS[::2], INDICES),
    (
        extreme_steps.GatherArgExtremeStep(**TABLE, dtype=torch.int64, is_largest=True),
        fixed(4, 2),
        COUNTS,
        INDICES,
        torch.arange(6),
    ),
    (
        extreme_steps.ScatterToTiesStep(**TABLE),
        fixed(3, 2),
        COUNTS,
        INDICES,
        fixed(4, 2),
        fixed(3, 2),
    ),
    (CumprodStep(**RUNS, exclusive=True, reverse=False), floats(6, 2), COUNTS),
    (RecurrenceStep(**RUNS, exclusive=False, reverse=True), floats(6, 2), COUNTS, floats(6, 1)),
    (softmax_steps.SoftmaxStep(**RUNS), floats(6, 2), COUNTS),
    (
        softmax_steps.SoftmaxDerivativeStep(**RUNS, log=False, is_transposed=True),
        fixed(6, 2),
        COUNTS,
        fixed(6, 2),
    ),
    (softmax_steps.LogsumexpStep(**RUNS), floats(6, 2), COUNTS[::2]),
    (index_steps.BoundsStep(torch.int64, 6, False), COUNTS),
    (index_steps.TotalStep(torch.int64, 6, False), COUNTS),
    (index_steps.PositionsStep(torch.int32, 6, False), COUNTS),
    (index_steps.IdsStep(torch.int64, 6, False), COUNTS, torch.tensor(3)),
    (index_steps.CountsBetweenStep(torch.int64, 6, True), COUNTS),
    (index_steps.IdPositionsStep(torch.int64), INDICES),
    (index_steps.GroupStep(torch.int64, 4), INDICES),
    (flipping.FlipWhereStep((2,)), floats(2, 3, 4), EACH > 1),
    (flipping.TurnStep(PLANE), floats(2, 3, 3).mT.detach().requires_grad_(), EACH),
    (flipping.QuarterTurnStep(PLANE), floats(2, 3, 4)),
    (RollStep(PLANE, (3, 4), ()), floats(2, 3, 4), EACH, EACH),
    (shifting.ShiftStep(PLANE), floats(2, 3, 4), EACH, -EACH, torch.tensor(7.0)),
    (shifting.EdgeShiftStep(PLANE), floats(2, 3, 4), EACH, -EACH),
    (shifting.EdgeShiftTransposeStep(PLANE), floats(2, 3, 4), EACH, -EACH),
]


@pytest.mark.sampled
@pytest.mark.parametrize("case", SAMPLES, ids=lambda case: case[0].name())
def test_pytorch_accepts_each_op(case):
    step, x, *operands = case
    op = custom_ops.OPS[type(step)]
    fields = op.fields(step)
    assert set(torch.library.opcheck(op.overload, (x, operands, *fields)).values()) == {"SUCCESS"}


def test_pytorch_accepts_the_check(monkeypatch):
    op, calls = checks._check, []
    monkeypatch.setattr(checks, "_check", lambda *arguments: calls.append(arguments))
    checks.passed(Check("op", "counts", capacity=6), COUNTS, COUNTS, None)
    assert set(torch.library.opcheck(op, *calls).values()) == {"SUCCESS"}


def test_every_op_has_a_sample():
    own = {kind for kind in custom_ops.OPS if kind.__module__.startswith("xla_ops.")}
    assert {type(step) for step, *_ in SAMPLES} == own


@pytest.mark.sampled
@pytest.mark.parametrize("name", [name for name in CALLS if name != "upsample"])
def test_a_graph_calls_the_kernels_of_an_eager_call(name):
    _, call = CALLS[name]
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    with native_calls() as eager_calls:
        gradient_of(call, leaf())
    with native_calls() as calls:
        gradient = gradient_of(compiled, leaf())
    # The compiler drops unused ids, and has its own gradient for a plain gather.
    assert set(dict(eager_calls)) - {"ids", "scatter_each"} <= set(dict(calls))
    torch.testing.assert_close(gradient, portable_gradient(call))


def attention(x, counts, indices):
    logits = x[indices, 0] + xo.repeat(x[:, 1], counts, output_size=indices.shape[0])
    weights = xo.segment_softmax(logits, counts=counts)
    return xo.segment_reduce(x, counts=counts, indices=indices, weights=weights)


def attention_by_loop(x, counts, indices):
    runs = zip(x, indices.split(counts.tolist()), strict=True)
    return torch.stack([(x[run, 0] + own[1]).softmax(0) @ x[run] for own, run in runs])


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_one_graph_serves_every_size(backend):
    counter, rng = CompileCounterWithBackend(backend), np.random.default_rng(0)
    compiled = torch.compile(attention, fullgraph=True, dynamic=True, backend=counter)
    for nodes in (7, 20, 3000):
        counts = torch.from_numpy(rng.integers(0, 6, nodes))
        edges = counts, torch.from_numpy(rng.integers(0, nodes, int(counts.sum())))
        x = floats(nodes, 3, dtype=torch.float64)
        with native_calls() as calls:
            gradient = gradient_of(lambda x, edges=edges: compiled(x, *edges), x)
        assert {"expand", "softmax", "gather_sum", "scatter_sum", "gather_dot"} <= set(dict(calls))
        expected = gradient_of(lambda x, edges=edges: attention_by_loop(x, *edges), x)
        torch.testing.assert_close(gradient, expected)
    assert counter.frame_count == 1


@pytest.mark.command
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Torchinductor")
@pytest.mark.parametrize("row", ["ragged_repeat", "gathered_weights", "segment_extreme", "unpack"])
def test_the_differential_test_under_inductor(row, pytestconfig):
    with native_calls() as calls:
        for number in range(3):
            check_case(
                ROWS[row], WAYS["torch_inductor"], pytestconfig.option.seed, f"{row} {number}"
            )
    assert calls


class Attention(torch.nn.Module):
    forward = staticmethod(attention)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_has_no_custom_op(strict):
    arguments = floats(3, 3), COUNTS, torch.tensor([2, 0, 1, 1, 2])
    program = torch.export.export(Attention(), arguments, strict=strict).run_decompositions()
    assert not [node for node in program.graph.nodes if "xla_ops" in str(node.target)]
    torch.testing.assert_close(program.module()(*arguments), attention_by_loop(*arguments))


def test_torch_func_inside_a_graph_stays_portable():
    shared = floats(6)

    def loss(x):
        return (
            xo.segment_reduce(x, counts=COUNTS) * xo.segment_reduce(shared, counts=COUNTS)
        ).sum()

    compiled = torch.compile(
        torch.func.vmap(torch.func.grad(loss)), fullgraph=True, backend="aot_eager"
    )
    sums = [shared[:2].sum()] * 2 + [shared[2:5].sum()] * 3 + [shared[0] * 0]
    torch.testing.assert_close(compiled(torch.ones(2, 6)), torch.stack(sums).expand(2, 6))


def test_pytorch_accepts_the_snapshot():
    assert set(torch.library.opcheck(custom_ops.snapshot, (COUNTS,)).values()) == {"SUCCESS"}


def test_a_graph_in_forward_mode_keeps_its_tangents():
    def tangent_of_sums(x):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, torch.ones(6))
            return forward_ad.unpack_dual(xo.segment_reduce(dual, counts=COUNTS) + dual[:3]).tangent

    compiled = torch.compile(tangent_of_sums, fullgraph=True, backend="aot_eager")
    assert compiled(torch.ones(6)).tolist() == [3, 1, 4]


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_graphs_operands_may_be_changed_before_the_backward_pass(convert, backend):
    def bags(x, counts, indices, weights):
        return xo.segment_reduce(x, counts=counts, indices=indices, weights=weights, check=False)

    x, operands = floats(3), [convert(each) for each in ([1, 2], [2, 0, 2], [1.0, 2.0, 4.0])]
    result = torch.compile(bags, fullgraph=True, backend=backend)(x, *operands)
    for operand in operands:
        operand[:] = 0
    assert torch.autograd.grad(result.sum(), x)[0].tolist() == [2, 0, 5]
