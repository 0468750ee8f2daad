"""Derivatives of products and decays on tensors, where no kernel runs."""

import functools
import itertools

import numpy as np
import pytest
import torch

import xla_ops as xo
from tests.support.hosts import no_kernels

pytestmark = [
    pytest.mark.independent_of_jax,
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]


def product(x):
    return xo.segment_reduce(x, "prod", counts=[len(x)])[0]


def decayed(x):
    """The same product, as the decay of a single term."""
    terms = torch.cat([x[:1], torch.zeros_like(x[1:])])
    return xo.segment_cumsum(terms, counts=[len(x)], decay=x)[-1]


def by_autograd(function, x):
    with no_kernels():
        return torch.autograd.grad(function(x := x.clone().requires_grad_()), x)[0]


GRADIENTS = {
    "autograd": by_autograd,
    "compiled": lambda f, x: by_autograd(torch.compile(f, fullgraph=True, backend="aot_eager"), x),
    "grad": lambda f, x: torch.func.grad(f)(x),
    "grad of vmap": lambda f, x: torch.func.grad(lambda x: torch.vmap(f)(x[None])[0])(x),
    "inside jvp": lambda f, x: torch.func.jvp(torch.func.grad(f), (x,), (x,))[0],
}


@pytest.mark.parametrize("way", GRADIENTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_gradients_near_the_limits_of_the_range_without_kernels(dtype, way):
    torch.compiler.reset()
    huge = torch.finfo(dtype).max ** 0.6
    for factors, expected in [
        ([huge, huge, 1], [huge, huge, np.inf]),
        ([huge, 0, huge], [0, np.inf, 0]),
        ([1 / huge, 1 / huge, 1], [1 / huge, 1 / huge, (1 / huge) ** 2]),
    ]:
        for function in (product, decayed):
            found = GRADIENTS[way](function, torch.tensor(factors, dtype=dtype))
            np.testing.assert_allclose(found, torch.tensor(expected, dtype=dtype), rtol=1e-5)


@pytest.mark.parametrize("function", [product, decayed])
@pytest.mark.parametrize("x", [[1e19, 2e19], [1e20, 0, 1e20], [1e-30, 1e-30]], ids=str)
def test_gradients_near_the_limits_of_the_range_under_torch_func(x, function):
    x = torch.tensor(x)
    others = torch.where(torch.eye(len(x), dtype=bool), 1, x.double()).prod(1).float()
    torch.testing.assert_close(torch.func.grad(function)(x), others, rtol=1e-6, atol=0)


@pytest.mark.parametrize("function", [product, decayed])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_second_derivatives_near_the_limits_of_the_range(dtype, function):
    def tangent(f):
        return lambda x: torch.func.jvp(f, (x,), (torch.ones_like(x),))[1]

    def mapped(x):
        return torch.vmap(function)(x[None])[0]

    huge = torch.finfo(dtype).max ** 0.6
    for factors, expected in [
        ([huge, 0, huge], [huge, 2 * huge, huge]),
        ([1 / huge, 1 / huge, 1], [1, 1, 2 / huge]),
    ]:
        for f in (function, mapped):
            for second in (torch.func.grad(tangent(f)), tangent(torch.func.grad(f))):
                found = second(torch.tensor(factors, dtype=dtype))
                np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("function", [product, decayed])
def test_third_derivatives_in_any_mix_of_modes(function):
    x = torch.tensor([2.0, 0.0, -3.0, 5.0])
    expected = torch.zeros(4, 4, 4)
    for *chosen, other in itertools.permutations(range(4)):
        expected[*chosen] = x[other]
    for a, b, c in itertools.product([torch.func.jacfwd, torch.func.jacrev], repeat=3):
        torch.testing.assert_close(a(b(c(function)))(x), expected)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("function", [product, decayed])
def test_a_tangent_inside_a_compiled_graph_has_derivatives(function, backend):
    def penalty(x):
        return torch.func.jvp(function, (x,), (torch.ones(3),))[1]

    torch.compiler.reset()
    x, compiled = torch.tensor([2.0, 3, 4]), functools.partial(torch.compile, backend=backend)
    assert by_autograd(compiled(penalty), x).tolist() == [7, 6, 5]
    assert compiled(torch.func.grad(penalty))(x).tolist() == [7, 6, 5]
    assert compiled(lambda x: torch.func.jvp(penalty, (x,), (torch.ones(3),))[1])(x) == 18


@pytest.mark.parametrize("mapped", list(itertools.product([0, None], repeat=3))[:-1], ids=str)
def test_the_gradient_of_a_decay_with_any_of_its_arrays_mapped(mapped):
    def ours(x, decay, counts):
        return xo.segment_cumsum(x, counts=counts, decay=decay)

    def looped(x, decay, counts):
        sums, starts = [], {0, int(counts[0])}
        for i in range(4):
            sums.append(x[i] if i in starts else x[i] + decay[i] * sums[-1])
        return torch.stack(sums)

    def in_turn(*arrays):
        pairs = list(zip(arrays, mapped, strict=True))
        return torch.stack([looped(*(a if m is None else a[i] for a, m in pairs)) for i in (0, 1)])

    x, decay = torch.arange(16.0).reshape(2, 4, 2), torch.arange(8.0).reshape(2, 4) - 2
    pairs = zip((x, decay, torch.tensor([[3, 1], [2, 2]])), mapped, strict=True)
    arrays = [each[0] if axis is None else each for each, axis in pairs]
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        found, expected = (
            jacobian(f, (0, 1))(*arrays) for f in (torch.vmap(ours, mapped), in_turn)
        )
        torch.testing.assert_close(found, expected)


def test_derivatives_of_a_complex_product():
    x = torch.tensor([2j, 0, 1 - 3j, 0.5 + 1j], dtype=torch.complex128, requires_grad=True)
    function = functools.partial(xo.segment_cumprod, counts=[3, 1])
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, x)


def test_the_caller_may_change_its_arrays_before_the_backward_pass():
    factors, counts = np.float32([2, 3, 4, 5]), np.array([3, 1])
    x = torch.from_numpy(factors).requires_grad_()
    with no_kernels():
        products = xo.segment_cumprod(x, counts=counts)
    total = products.sum()
    factors[:], counts[:] = 0, 1
    products.detach().zero_()
    assert torch.autograd.grad(total, x)[0].tolist() == [16, 10, 6, 1]


@pytest.mark.parametrize("function", [product, decayed])
def test_the_passes_of_a_scan_are_not_kept(function):
    x, saved = torch.ones(4096, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, id), no_kernels():
        function(x)
    assert sum(each.nbytes for each in saved) < 4 * x.nbytes
