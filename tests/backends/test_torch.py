"""What is particular to PyTorch: autograd, `torch.func`, views and the meta device."""

import contextlib

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import xla_ops as xo
from tests.differential.values import JAX_DTYPES
from tests.ops.test_reduce import each_tie
from tests.support.backends import ALL, from_torch, to_torch
from tests.support.helpers import assert_same, numbered
from tests.support.hosts import no_kernels
from tests.support.transposes import (
    DIFFERENTIABLE,
    batches,
    float_positions,
    reference_transpose,
    weights_for,
)
from tests.tables.samples import CORE, EDGES, each


@each(DIFFERENTIABLE + [sample for sample in EDGES if sample.x.dtype == np.float32])
def test_autograd_reaches_x_and_values(sample):
    tensors, weights = list(map(to_torch, sample.arrays)), weights_for(sample)
    leaves = [tensors[index].requires_grad_() for index in float_positions(sample.arrays)]
    result = sample.call(*tensors)
    gradients = torch.autograd.grad(result, leaves, to_torch(weights), materialize_grads=True)
    for gradient, expected in zip(
        gradients, reference_transpose(sample, sample.arrays, weights), strict=True
    ):
        np.testing.assert_array_equal(gradient, expected)


@each(DIFFERENTIABLE)
def test_func_grad_alone_and_under_vmap(sample):
    weights = weights_for(sample)
    gradient = torch.func.grad(lambda *a: (sample.call(*a) * to_torch(weights)).sum())
    *_, (_, stacked, examples) = batches(sample)
    expected = [reference_transpose(sample, example, weights)[0] for example in examples]
    np.testing.assert_array_equal(gradient(*map(to_torch, sample.arrays)), expected[0])
    np.testing.assert_array_equal(torch.func.vmap(gradient)(*map(to_torch, stacked)), expected)


@each(CORE + EDGES)
def test_results_share_no_memory(sample):
    tensors = list(map(to_torch, sample.arrays))
    result = sample.call(*tensors)
    if not sample.op.startswith("atleast"):
        result.add_(1 if result.dtype != torch.bool else True)
    for tensor, array in zip(tensors, sample.arrays, strict=True):
        assert_same(tensor, array)


@each(CORE + EDGES)
def test_meta_tensors(sample):
    x, *operands = (to_torch(array).to("meta") for array in sample.arrays)
    expected = to_torch(sample.reference(*sample.arrays))
    for others in (operands, sample.operands, map(to_torch, sample.operands)):
        result = sample.call(x, *others)
        assert (result.device.type, result.dtype) == ("meta", expected.dtype)
        assert result.shape == expected.shape


@each([sample for sample in DIFFERENTIABLE if sample.is_linear])
def test_lazy_and_strided_views(sample):
    operands = [o.astype(np.complex64) if o.dtype == np.float32 else o for o in sample.operands]
    x = (sample.x * (1 + 2j)).astype(np.complex64)
    conjugated = to_torch(np.conj(x)).conj()
    assert conjugated.is_conj()
    assert_same(from_torch(sample.call(conjugated, *operands)), sample.reference(x, *operands))
    assert conjugated.imag.is_neg()
    assert_same(
        from_torch(sample.call(conjugated.imag, *sample.operands)),
        sample.reference(np.asarray(x.imag), *sample.operands),
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda x: xo.repeat(x, [1000, 1]),
        lambda x: xo.repeat(x, torch.tensor([1000, 1]), output_size=1001, check=False),
        lambda x: torch.func.vmap(lambda x: xo.repeat(x, [1000, 1]))(x[None]),
        lambda x: xo.repeat(x[1:], 1, output_size=1001, fill_value=x[0]),
    ],
)
def test_bfloat16_gradient_counts_past_256(call):
    gradient = torch.func.grad(lambda x: call(x).sum())(torch.ones(2, dtype=torch.bfloat16))
    assert gradient.tolist() == [1000, 1]


@pytest.mark.parametrize("shape", [(2,), (2, 2)], ids=str)
@pytest.mark.parametrize(
    "counts", [np.array([10**6, 1]), torch.tensor([10**6, 1])], ids=["numpy", "torch"]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64], ids=str)
def test_gradient_of_a_long_run_is_accurate(shape, counts, dtype):
    x = torch.ones(shape, dtype=dtype, requires_grad=True)
    result = xo.repeat(x, counts, 0)
    assert result.dtype == dtype
    result.backward(torch.full_like(result, 0.1))
    np.testing.assert_allclose(x.grad.reshape(2, -1)[:, 0], [1e5, 0.1], rtol=1e-4)


@pytest.mark.parametrize("check", [None, False])
def test_gradient_of_long_padding_is_accurate(check):
    value = torch.tensor(1.0, requires_grad=True)
    options = {"output_size": 10**6, "fill_value": value, "batch_dims": 1, "check": check}
    result = xo.repeat(torch.ones(1, 2), torch.tensor([[1, 0]]), 1, **options)
    result.backward(torch.full_like(result, 0.1))
    np.testing.assert_allclose(value.grad, 1e5, rtol=1e-4)


def test_values_are_cast_and_still_get_gradients():
    value = torch.tensor(2.7, dtype=torch.float64, requires_grad=True)
    assert xo.fill(torch.zeros(2, dtype=torch.uint16), value).tolist() == [2, 2]
    xo.fill(torch.zeros(70001, dtype=torch.float16), value).float().sum().backward()
    assert value.grad == 70001


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forward_mode_reaches_a_fill_value():
    with forward_ad.dual_level():
        value = forward_ad.make_dual(torch.tensor(1.0), torch.tensor(5.0))
        assert forward_ad.unpack_dual(xo.fill(torch.zeros(2), value)).tangent.tolist() == [5, 5]


def test_check_reaches_counts_under_vmap():
    ids = torch.func.vmap(lambda counts: xo.repeat_interleave(counts, output_size=3, check=True))
    assert ids(torch.tensor([[1, 2], [3, 0]])).tolist() == [[0, 1, 1], [0, 0, 0]]
    with pytest.raises(ValueError, match="sums to 4, more than `output_size` 3"):
        ids(torch.tensor([[1, 2], [2, 2]]))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "record",
    [
        lambda function, *_: torch.func.functionalize(function),
        lambda function, *example: make_fx(function)(*example),
        lambda function, *example: make_fx(function, tracing_mode="fake")(*example),
        lambda function, *example: torch.jit.trace(function, example, check_trace=False),
    ],
    ids=["functionalize", "make_fx", "fake", "jit.trace"],
)
def test_recorded_graphs_freeze_no_argument(record):
    def call(x, n):
        return xo.roll(x, n), xo.shift(x, n, 0), xo.repeat(x, n, output_size=7)

    x = torch.tensor([1, 2, 3])
    results = record(call, x, torch.tensor(1))(x, torch.tensor(2))
    assert [result.tolist() for result in results] == [[2, 3, 1], [0, 0, 1], [1, 1, 2, 2, 3, 3, 0]]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, value: xo.repeat(x, 1, 0, output_size=2, fill_value=value),
        lambda x, value: xo.repeat(x, [2, 0], 0, output_size=2, fill_value=value),
        lambda x, value: xo.repeat(x, 0, 0, fill_value=value),
        lambda x, value: xo.repeat(x, 2, (0, 1), fill_value=value),
        lambda x, value: xo.pack(x, [0, 0], fill_value=value),
        lambda x, value: xo.shift(x, 1, (), fill_value=value),
        lambda x, value: xo.add_diagonal(x, value, offset=5),
        lambda x, value: xo.fill_diagonal(x, value, offset=5),
    ],
)
def test_an_unused_value_gets_a_zero_gradient(call):
    value = torch.tensor(1.0, requires_grad=True)
    call(torch.ones(2, 2), value).sum().backward()
    assert value.grad == 0


def test_parameters_are_tensors():
    assert xo.flip(torch.nn.Parameter(torch.tensor([1.0, 2.0]))).tolist() == [2, 1]


def test_unusable_tensors_are_refused():
    with pytest.raises(TypeError, match="flip: `x` is a sparse or nested tensor"):
        xo.flip(torch.eye(2).to_sparse())
    with pytest.raises(TypeError, match=r"flip: `x` is a tensor of torch.float4_e2m1fn_x2"):
        xo.flip(torch.empty(2, dtype=torch.float4_e2m1fn_x2))
    with pytest.raises(TypeError, match=r"roll: `shift` is a meta tensor"):
        xo.roll(torch.ones(2), torch.tensor(1, device="meta"))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        xo.zero,
        lambda x: xo.fill(x, 2),
        lambda x: xo.fill(x, torch.tensor(2.0)),
        lambda x: xo.fill(x, 2, where=[True, False, True, True, False]),
        lambda x: xo.fill_diagonal(x, 2, axes=(2, 3)),
        lambda x: xo.fill_quantized(x.int(), 2, scale=[1, 2, 3], zero_point=0, axis=1),
        lambda x: xo.flip(x, 3),
    ],
)
def test_channels_last_is_kept_as_by_pytorchs_own_op(call, requires_grad):
    x = torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last).requires_grad_(requires_grad)
    assert call(x).stride() == x.stride()


@each_tie
def test_ties_and_nans_share_the_gradient(x, shares):
    x = to_torch(x).requires_grad_()
    xo.segment_reduce(x, "max", counts=[3, 0, 2]).backward(torch.tensor([1.0, 2, 3]))
    assert x.grad.tolist() == shares


def test_integer_extremes_are_exact_under_vmap():
    x = torch.tensor([[1700000001, 1700000003, 2**24 + 1]])
    maxima = torch.func.vmap(lambda x: xo.segment_reduce(x, "max", counts=[2, 1]))(x)
    assert maxima.tolist() == [[1700000003, 16777217]]


def test_an_infinite_cotangent_reaches_only_the_extreme():
    x = torch.tensor([1.0, 3, 2], requires_grad=True)
    xo.segment_reduce(x, "max", counts=[3]).backward(torch.tensor([np.inf]))
    assert x.grad.tolist() == [0, np.inf, 0]


@pytest.mark.parametrize(
    "dtype",
    sorted(
        {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
        - {getattr(torch, own.name) for own in JAX_DTYPES if not ALL["torch"].lacks(own)},
        key=str,
    ),
    ids=str,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_dtype_that_the_differential_test_lacks_is_refused(dtype):
    with pytest.raises(
        TypeError, match=f"flip: `x` is a tensor of {dtype}, which is not supported"
    ):
        xo.flip(torch.empty(2, dtype=dtype))


class Operations(TorchDispatchMode):
    """Records what PyTorch is asked to do, and what of that would wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.names, self.dtypes, self.waits = [], set(), []

    def __torch_dispatch__(self, function, _, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.overloadpacket.__name__
        result = function(*args, **kwargs)
        self.names.append(name)
        self.dtypes.add(getattr(result, "dtype", None))
        is_upload = name == "_to_copy" and args[0].is_cpu and result.is_meta
        if is_upload and not (kwargs.get("non_blocking") and result.ndim):
            self.waits.append(name)
        if name == "repeat_interleave" and kwargs.get("output_size") is None:
            self.waits.append(name)
        return result


@pytest.mark.parametrize(
    "call",
    [
        lambda x: xo.fill(x, 1.5),
        lambda x: xo.fill(x, 1.5, where=[True, False, True]),
        lambda x: xo.fill_diagonal(x, 1.5),
        lambda x: xo.shift(x, 1, 0, fill_value=2),
        lambda x: xo.repeat(x, [2, 0, 1], 0, output_size=5, fill_value=2),
        lambda x: xo.pack(x, [2, 0, 1]),
        lambda x: xo.segment_reduce(x, "max", counts=[2, 1]),
    ],
)
def test_known_arguments_cost_no_wait_for_a_device(call):
    x = torch.ones(3, 3, device="meta")
    with Operations() as operations:
        call(x)
    assert operations.names
    assert operations.waits == []


@pytest.mark.parametrize(
    ("counts", "is_long"), [([1, 3] * 2048, False), ([4097] + [1] * 4095, True)]
)
def test_only_long_runs_are_summed_in_float64(counts, is_long):
    x = torch.ones(4096, dtype=torch.bfloat16, device="meta", requires_grad=True)
    with Operations() as repeating:
        repeated = xo.repeat(x, counts)
    with Operations() as summing:
        xo.segment_reduce(repeated, counts=counts)
    assert (torch.float64 in repeating.dtypes, torch.float64 in summing.dtypes) == (
        is_long,
        is_long,
    )


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_padding_index_is_embedding_bags(how):
    table, ids = torch.arange(12.0).reshape(4, 3), torch.tensor([0, 2, 2, 2, 3, 1, 2])
    offsets = torch.tensor([0, 2, 4, 7])
    expected = torch.nn.functional.embedding_bag(
        ids, table, offsets, mode=how, padding_idx=2, include_last_offset=True
    )
    assert_same(
        xo.segment_reduce(table, how, offsets=offsets, indices=ids, padding_index=2), expected
    )


def test_a_sum_by_offsets_above_zero_is_pytorchs():
    x, offsets = torch.tensor([1.0, 2, 4, 8, 16, 32]), torch.tensor([2, 3, 6])
    assert_same(
        xo.segment_reduce(x, offsets=offsets), torch.segment_reduce(x, "sum", offsets=offsets)
    )


with_and_without_kernels = pytest.mark.parametrize("kernels", [contextlib.nullcontext, no_kernels])


@with_and_without_kernels
@each(CORE)
def test_a_call_leaves_every_tensor_resizable(sample, kernels):
    tensors = [to_torch(array).clone() for array in sample.arrays]
    with kernels():
        tensors.append(sample.call(*tensors))
    assert all(tensor.untyped_storage().resizable() for tensor in tensors)


def gradients_after(change, call, arrays):
    tensors = [to_torch(array) for array in arrays]
    leaves = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]
    result = call(*tensors)
    for tensor in tensors:
        change(tensor.detach())
    seed = torch.arange(1.0, result.numel() + 1).reshape(result.shape)
    return torch.autograd.grad(result, leaves, seed)


def weighted(x, weights, indices):
    return xo.segment_reduce(x, counts=[1, 2], indices=indices, weights=weights)


@with_and_without_kernels
@pytest.mark.parametrize(
    ("call", "arrays"),
    [
        *(
            pytest.param(each.call, each.arrays, id=f"{each.op}-{each.label}")
            for each in CORE
            if each.x.dtype.kind == "f"
        ),
        *((weighted, (numbered(n, 2), numbered(3), np.int64([1, 0, 1]))) for n in (2, 9)),
    ],
)
def test_a_gradient_is_that_of_the_call_as_it_was_made(call, arrays, kernels):
    with kernels():
        expected = gradients_after(lambda _: None, call, arrays)
        # PyTorch notices only the second of these.
        for change in (lambda tensor: tensor.numpy().fill(0), torch.Tensor.zero_):
            for pair in zip(gradients_after(change, call, arrays), expected, strict=True):
                assert_same(*pair)


def test_only_an_integer_value_may_be_mapped():
    x, values = torch.zeros(2, 2, dtype=int), torch.tensor([3, 4])
    assert torch.func.vmap(lambda v: xo.fill(x, v))(values).sum((1, 2)).tolist() == [12, 16]
    assert torch.func.vmap(lambda v: xo.add_diagonal(x, v))(values).sum((1, 2)).tolist() == [6, 8]


def test_float8_has_a_gradient_where_faults_are_poisoned(monkeypatch):
    monkeypatch.setattr("xla_ops._backends.torch.checks.can_raise", lambda *_: False)
    x, counts = torch.ones(2).to(torch.float8_e4m3fn), torch.tensor([[2, 1]])
    repeated = torch.func.vmap(lambda x, n: xo.repeat(x, n, output_size=3), (None, 0))
    result, pull_back = torch.func.vjp(lambda x: repeated(x, counts), x)
    assert pull_back(result)[0].float().tolist() == [2, 1]
