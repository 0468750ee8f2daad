"""PyTorch's derivatives through the C++ kernels, and the modes that must stay away from them."""

import contextlib

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.autograd.functional import jacobian
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)
from torch.utils.data import DataLoader

import xla_ops as xo
from examples import data_loader
from tests.support.hosts import native_calls, no_kernels

pytestmark = [
    pytest.mark.independent_of_jax,
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]
PAIRS = np.array([[1, -1], [0, 2]])
# Each call takes an `x` of (2, 3, 3), and its backward pass takes any kernel named here.
CALLS = {
    "repeat": ("sum_runs", lambda x: xo.repeat(x, [2, 0, 1], 1, output_size=4, fill_value=7)),
    "upsample": ("sum_each", lambda x: xo.repeat(x, 2, (1, 2))),
    "sum": ("expand", lambda x: xo.segment_reduce(x, counts=[0, 2], axis=1)),
    "mean": (
        "expand",
        lambda x: xo.segment_reduce(x, "mean", counts=abs(PAIRS), axis=2, batch_dims=1),
    ),
    "max": ("expand", lambda x: xo.segment_reduce(x, "max", counts=[2, 1], axis=2)),
    "cumsum": ("cumsum", lambda x: xo.segment_cumsum(x, counts=[2], axis=1, exclusive=True)),
    "softmax": ("softmax_derivative", lambda x: xo.segment_softmax(x, counts=[2, 0], axis=1)),
    "log_softmax": (
        "softmax_derivative",
        lambda x: xo.segment_softmax(x, segment_ids=[1, 0, 1], axis=1, log=True),
    ),
    "logsumexp": ("softmax", lambda x: xo.segment_reduce(x, "logsumexp", counts=[2], axis=1)),
    "prod": ("recurrence", lambda x: xo.segment_reduce(x, "prod", counts=[0, 3], axis=2)),
    "cumprod": ("recurrence", lambda x: xo.segment_cumprod(x, counts=[3], axis=1, exclusive=True)),
    "decay": ("recurrence", lambda x: xo.segment_cumsum(x, counts=[3], axis=1, decay=x[0, 0])),
    "gathered_max": (
        "scatter_to_ties",
        lambda x: xo.segment_reduce(x, "max", counts=[1, 3], indices=[2, 0, 2, 0], axis=1),
    ),
    "ids": (None, lambda x: xo.segment_reduce(x, "mean", segment_ids=[1, -1, 1], axis=1)),
    "gather": (
        "scatter_sum",
        lambda x: xo.segment_reduce(x, counts=[1, 2], indices=[2, 0, 2, -1], axis=1),
    ),
    "weighted": (
        "gather_dot",
        lambda x: xo.segment_reduce(x, counts=[2, 1], indices=[1, 0, 1], weights=x[0] * x[1]),
    ),
    "pack": ("unpack", lambda x: xo.pack(x, [1, 2], output_size=4, fill_value=7)),
    "unpack": ("pack", lambda x: xo.unpack(x, [0, 1], max_length=2, fill_value=7)),
    "roll": ("shift", lambda x: xo.roll(x, PAIRS, (1, 2), batch_dims=1)),
    "shift": ("shift", lambda x: xo.shift(x, PAIRS, (1, 2), batch_dims=1, fill_value=7)),
    "edge": (
        "edge_shift_transpose",
        lambda x: xo.shift(x, PAIRS, (1, 2), batch_dims=1, mode="edge"),
    ),
    "turn": ("turn", lambda x: xo.rot90(x, PAIRS[0], (2, 1), batch_dims=1)),
    "flip": ("flip", lambda x: xo.flip(x, 2, where=[True, False], batch_dims=1)),
}
REAL = ("max", "softmax", "log_softmax", "logsumexp", "decay", "gathered_max")
each_call = pytest.mark.parametrize(("kernel", "call"), CALLS.values(), ids=CALLS)


def leaf(dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(2, 3, 3, dtype=dtype, generator=generator, requires_grad=True)


def gradient_of(call, x):
    return torch.autograd.grad((call(x) ** 2).sum(), x)[0]


def portable_gradient(call):
    with no_kernels():
        return gradient_of(call, leaf())


@each_call
@pytest.mark.sampled
def test_every_order_and_mode_matches_differences(kernel, call):
    """The batched checks run the backward pass under `vmap`, where no kernel can."""
    result = call(leaf())
    with native_calls() as calls:
        result.backward(torch.ones_like(result))
    assert kernel in (None, *dict(calls))
    assert gradcheck(call, leaf(), check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(lambda x: call(x) ** 3, leaf(), check_fwd_over_rev=True)


@pytest.mark.parametrize("name", [name for name in CALLS if name not in REAL])
def test_lazily_conjugated_and_negated_tensors(name):
    _, call = CALLS[name]
    assert gradcheck(lambda x: call(x.conj()).conj(), leaf(torch.complex128), fast_mode=True)
    negated = leaf(torch.complex128).conj().imag
    assert torch.equal(call(negated), call(negated.resolve_neg()))


@each_call
def test_a_backward_pass_may_be_mapped_or_recorded(kernel, call):
    result = call(x := leaf())

    def pull_back(cotangent):
        return torch.autograd.grad(result, x, cotangent, retain_graph=True)[0]

    cotangents = torch.randn(3, *result.shape, dtype=x.dtype)
    expected = torch.stack(list(map(pull_back, cotangents)))
    torch.testing.assert_close(torch.func.vmap(pull_back)(cotangents), expected)
    torch.testing.assert_close(make_fx(pull_back)(cotangents[0])(cotangents[1]), expected[1])


@each_call
@pytest.mark.parametrize("kernels", [contextlib.nullcontext, no_kernels])
def test_a_vectorized_jacobian_has_a_gradient(kernel, call, kernels):
    def penalty(x, vectorize):
        found = jacobian(lambda x: call(x) ** 2, x, create_graph=True, vectorize=vectorize)
        return torch.autograd.grad((found**2).sum(), x)[0]

    with kernels():
        torch.testing.assert_close(penalty(leaf(), True), penalty(leaf(), False))


@each_call
def test_a_plain_tensor_may_be_used_inside_a_transform(kernel, call):
    x, one = leaf(), torch.ones((), dtype=torch.float64)
    with no_kernels():
        expected = call(x)

    def scaled(factor, x=x):
        return factor * call(x)

    mapped = gradient_of(lambda x: torch.func.vmap(scaled)(one[None], x=x), x)
    torch.testing.assert_close(mapped, portable_gradient(call))
    torch.testing.assert_close(torch.func.jvp(scaled, (one,), (one,))[1], expected)
    torch.testing.assert_close(torch.func.jacrev(scaled)(one), expected)
    torch.testing.assert_close(torch.func.functionalize(scaled)(one), expected)
    with FakeTensorMode(allow_non_fake_inputs=True), native_calls() as calls:
        assert call(x).shape == expected.shape
    assert calls == []


@each_call
def test_checkpoints_inference_and_another_default_device(kernel, call):
    expected = portable_gradient(call)
    recomputed = gradient_of(lambda x: checkpoint(call, x, use_reentrant=False), leaf())
    torch.testing.assert_close(recomputed, expected)
    result = call(x := leaf())
    with torch.inference_mode():
        assert torch.equal(call(x.clone()), result)
    with torch.device("meta"):
        assert torch.equal(call(x), result)


@each_call
def test_inputs_and_results_may_be_changed_in_place(kernel, call):
    def changing(x):
        result = call(copy := x.clone())
        if kernel != "gather_dot":  # That needs `x`, as any product does.
            copy.zero_()
        return result.mul_(1)

    torch.testing.assert_close(gradient_of(changing, leaf()), portable_gradient(call))
    x = leaf().detach()
    assert call(x).resize_(1000).shape == x.resize_(1000).shape


@each_call
def test_a_selective_checkpoint_may_save_every_op(kernel, call):
    def contexts():
        return create_selective_checkpoint_contexts(lambda *_, **__: CheckpointPolicy.MUST_SAVE)

    found = gradient_of(
        lambda x: checkpoint(call, x, use_reentrant=False, context_fn=contexts), leaf()
    )
    torch.testing.assert_close(found, portable_gradient(call))


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # PyTorch's own compiler reads it.
@pytest.mark.parametrize("name", ["repeat", "max", "weighted", "edge", "flip"])
@pytest.mark.sampled
def test_compiled_autograd_records_the_backward_pass_of_an_eager_call(name):
    call, x = CALLS[name][1], leaf()
    loss = (call(x) ** 2).sum()
    torch.compiler.reset()
    with torch._dynamo.compiled_autograd._enable(
        torch.compile(backend="aot_eager", fullgraph=True)
    ):
        loss.backward()
    torch.testing.assert_close(x.grad, portable_gradient(call))


class WithoutGradient(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda _, gradient: None)


@each_call
def test_no_gradient_does_not_become_zeros(kernel, call):
    WithoutGradient.apply(call(x := leaf())).sum().backward()
    assert x.grad is None


@pytest.mark.parametrize("name", ["turn", "flip"])
def test_a_result_in_another_layout_is_no_view(name):
    with torch.no_grad():
        result = CALLS[name][1](leaf().mT)
    assert result.stride() == (9, 1, 3)
    assert result.add_(torch.zeros((), requires_grad=True)).requires_grad


@pytest.mark.parametrize("counts", [np.array([3])[::-1], np.array([(3, 1)], "i8,f4")["f0"]])
def test_one_count_may_have_any_stride(counts):
    assert xo.segment_reduce(torch.ones(3), counts=counts).tolist() == [3]


@pytest.mark.parametrize("as_array", [np.array, torch.tensor])
def test_counts_may_be_changed_before_the_backward_pass(as_array):
    x, counts = torch.ones(2, requires_grad=True), as_array([3, 1])
    result = xo.repeat(x, counts)
    counts[0] = 0
    assert torch.autograd.grad(result.sum(), x)[0].tolist() == [3, 1]


def test_the_fill_value_of_no_runs_gets_a_zero_gradient():
    value = torch.tensor(1.0, requires_grad=True)
    xo.segment_reduce(torch.ones(3), counts=[], fill_value=value).sum().backward()
    assert value.grad == 0


def test_a_tangent_of_zeros_owns_no_memory():
    with forward_ad.dual_level():
        value = forward_ad.make_dual(torch.tensor(1.0), torch.tensor(5.0))
        result = xo.repeat(torch.ones(2), [1, 1], output_size=3, fill_value=value)
        assert forward_ad.unpack_dual(result).tangent.tolist() == [0, 0, 5]
    assert xo.repeat(torch._efficientzerotensor(2), [1, 2]).tolist() == [0, 0, 0]


@pytest.mark.filterwarnings("ignore:os.fork:RuntimeWarning", "ignore:This DataLoader")
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_the_example_collates_in_workers(method):
    data = data_loader.CaptionedImages(2 * data_loader.BATCH)
    options = {"num_workers": 1, "multiprocessing_context": method, "timeout": 200}
    _, batch = DataLoader(data, data_loader.BATCH, collate_fn=data_loader.collate, **options)
    captions = [caption.tolist() for caption in data.captions[data_loader.BATCH :]]

    def filled(rows, value):
        flat = [token for row in rows for token in row]
        return flat + [value] * (data_loader.BATCH * 64 - len(flat))

    assert batch["padded"].tolist() == [row + [0] * (64 - len(row)) for row in captions]
    assert batch["tokens"].tolist() == filled(captions, 0)
    assert batch["positions"].tolist() == filled(map(range, map(len, captions)), 0)
    assert batch["targets"].tolist() == filled(([*row[1:], -100] for row in captions), -100)
    original = np.pad(data.images[-1].numpy(), [(4, 4), (4, 4), (0, 0)])
    crops = [original[i : i + 32, j : j + 32] for i in range(9) for j in range(9)]
    views = (np.rot90(crop[:, ::step], k) for crop in crops for step in (1, -1) for k in range(4))
    assert any(np.array_equal(view, batch["images"][-1].numpy()) for view in views)
