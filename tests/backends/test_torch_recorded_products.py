"""Products and decays in programs that PyTorch differentiates op by op."""

import contextlib
import functools

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.fx.experimental.proxy_tensor import make_fx

import xla_ops as xo
from tests.support.hosts import no_kernels

pytestmark = [
    pytest.mark.independent_of_jax,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"),
]
each_precision = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
RUNS, LENGTH = 300, 6
FLAGS = {
    "product": {},
    "exclusive product": {"exclusive": True},
    "reverse exclusive product": {"exclusive": True, "reverse": True},
    "decay": {},
    "reverse decay": {"reverse": True},
}


class Scan(torch.nn.Module):
    def __init__(self, scan, counts):
        super().__init__()
        self.scan, self.options = scan, {"counts": counts, **FLAGS[scan]}

    def forward(self, factors, terms):
        if "decay" in self.scan:
            return xo.segment_cumsum(terms, decay=factors, **self.options)
        return xo.segment_cumprod(factors, **self.options)


def looped(scan, factors, terms, length=LENGTH):
    order = range(length)[:: -1 if "reverse" in scan else 1]
    factors, terms, results = factors.view(-1, length), terms.view(-1, length), {}
    state = torch.ones_like(factors[:, 0])
    for i in order:
        if "decay" in scan:
            state = results[i] = terms[:, i] + factors[:, i] * state if results else terms[:, i]
        else:
            before, state = state, state * factors[:, i]
            results[i] = before if "exclusive" in scan else state
    return torch.stack([results[i] for i in range(length)], 1).flatten()


RECORDERS = {
    "export": lambda f, *arrays: torch.export.export(f, arrays).module(),
    "jit.trace": lambda f, *arrays: torch.jit.trace(f, arrays, check_trace=False),
    "make_fx": lambda f, *arrays: make_fx(f)(*arrays),
    "functionalize": lambda f, *_: torch.func.functionalize(f),
}


def gradients(function, *arrays, of_result):
    arrays = [each.clone().requires_grad_() for each in arrays]
    # TorchScript's optimiser multiplies by masks, which can turn an infinite gradient into NaN.
    with torch.jit.optimized_execution(False):
        return torch.autograd.grad(function(*arrays), arrays, of_result, materialize_grads=True)


def drawn(dtype, *pools):
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.choice(pool, RUNS * LENGTH), dtype=dtype) for pool in pools]


def assert_right_wherever_a_loop_is(found, narrow, exact):
    """Each row is a run. `narrow` comes from a loop, which may have left the range."""
    is_right = (torch.isclose(narrow, exact, rtol=1e-4, atol=0) & narrow.isfinite()).all(1)
    assert is_right.sum() > RUNS / 3
    tiny = torch.finfo(found.dtype).tiny
    torch.testing.assert_close(found[is_right], exact[is_right], rtol=1e-4, atol=10 * tiny)


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("requires_grad", [False, True])
@each_precision
def test_gradients_near_the_limits_of_the_range(dtype, requires_grad, recorder):
    huge, last = torch.finfo(dtype).max ** 0.6, torch.tensor([0, 0, 1], dtype=dtype)
    example = [torch.ones(3, dtype=dtype, requires_grad=requires_grad) for _ in range(2)]
    program = RECORDERS[recorder](Scan("product", [3]), *example)
    for factors, expected in [
        ([huge, huge, 1], [huge, huge, np.inf]),
        ([huge, 0, huge], [0, np.inf, 0]),
        ([1 / huge, 1 / huge, 1], [1 / huge, 1 / huge, 0]),
        ([2, np.inf, 3], [np.inf, 6, np.inf]),
    ]:
        found = gradients(program, torch.tensor(factors, dtype=dtype), last, of_result=last)[0]
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("scan", FLAGS)
def test_gradients_are_right_wherever_those_of_a_loop_are(scan):
    sizes = [0, 1, 2, 1e23, 1e-23]
    *arrays, of_result = drawn(torch.float32, sizes, sizes, [0, 1])
    loop = functools.partial(looped, scan)
    found, narrow, exact = (
        torch.cat([each.view(RUNS, LENGTH).float() for each in pair], 1)
        for pair in (
            gradients(make_fx(Scan(scan, [LENGTH] * RUNS))(*arrays), *arrays, of_result=of_result),
            gradients(loop, *arrays, of_result=of_result),
            gradients(loop, *(each.double() for each in arrays), of_result=of_result),
        )
    )
    assert_right_wherever_a_loop_is(found, narrow, exact)


def derivative(function, modes, factors, terms, *directions):
    """Differentiate by the factors once for each of `modes`: forward (F) or in reverse (R)."""
    if not modes:
        return function(factors, terms)

    def lower(factors):
        return derivative(function, modes[1:], factors, terms, *directions[1:])

    if modes[0] == "F":
        return torch.func.jvp(lower, (factors,), directions[:1])[1]
    return torch.func.vjp(lower, factors)[1](directions[0])[0]


@pytest.mark.parametrize("scan", FLAGS)
@each_precision
def test_tangents_and_second_derivatives_keep_their_range(dtype, scan):
    huge = torch.finfo(dtype).max ** 0.6
    sizes, loop = [0, 1, 2, huge, 1 / huge], functools.partial(looped, scan)
    arrays, module = drawn(dtype, sizes, sizes, [0, 1], [0, 1]), Scan(scan, [LENGTH] * RUNS)
    program = make_fx(module)(*arrays[:2])
    # There is no loop wider than float64, so the eager op tells where that loop has kept its range.
    wide = loop if dtype == torch.float32 else module
    for modes in ["F", "FF", "FR", "RF", "RR"]:
        found = derivative(program, modes, *arrays), derivative(loop, modes, *arrays)
        exact = derivative(wide, modes, *(each.double() for each in arrays)).to(dtype)
        assert_right_wherever_a_loop_is(*(each.view(RUNS, LENGTH) for each in (*found, exact)))


@pytest.mark.parametrize("scan", ["product", "reverse decay"])
@each_precision
def test_derivatives_of_growth_that_zeros_keep_in_range(dtype, scan):
    """Without its zeros, this run would grow far beyond the range of float64."""
    factors = torch.full((RUNS * LENGTH,), 16, dtype=dtype)
    factors[LENGTH::LENGTH], ones = 0, torch.ones_like(factors)
    program = make_fx(Scan(scan, [len(factors)]))(factors, ones)
    loop = functools.partial(looped, scan, length=len(factors))
    for modes in ["F", "FR"]:
        found, expected = (derivative(f, modes, factors, *[ones] * 3) for f in (program, loop))
        torch.testing.assert_close(found, expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("scan", FLAGS)
def test_derivatives_of_higher_orders(scan):
    arrays = drawn(torch.float64, *[[0, 1, -2, 0.5]] * 6)
    program = make_fx(Scan(scan, [LENGTH] * RUNS))(*arrays[:2])
    for modes in ["RFR", "RRRR"]:
        expected = derivative(functools.partial(looped, scan), modes, *arrays)
        assert expected.any()
        torch.testing.assert_close(derivative(program, modes, *arrays), expected)


@each_precision
def test_an_infinite_factor_leaves_the_other_derivatives_alone(dtype):
    factors, first = torch.tensor([[2, np.inf, 3, 5], [1, 0, 0, 0]], dtype=dtype)
    program = make_fx(Scan("product", [4]))(factors, first)
    assert derivative(program, "R", factors, factors, first).tolist() == [1, 0, 0, 0]
    assert derivative(program, "RR", factors, factors, first, first.flip(0))[2] == np.inf


@pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")
@pytest.mark.parametrize(
    ("scan", "expected"), [("product", [np.nan, 8, np.nan]), ("decay", [0, 4, np.nan])]
)
@each_precision
def test_the_gradient_of_a_decomposed_program_by_a_factor_that_is_nan(dtype, scan, expected):
    factors, ones = torch.tensor([2, np.nan, 3], dtype=dtype), torch.ones(3, dtype=dtype)
    program = torch.export.export(Scan(scan, [3]), (factors, ones)).run_decompositions().module()
    np.testing.assert_equal(derivative(program, "R", factors, ones, ones).numpy(), expected)


@each_precision
def test_the_derivatives_by_a_factor_that_is_nan(dtype):
    factors, ones, first = torch.tensor([[2, np.nan, 3], [1, 1, 1], [1, 0, 0]], dtype=dtype)
    program = make_fx(Scan("product", [3]))(factors, ones)
    np.testing.assert_equal(
        derivative(program, "R", factors, ones, ones).numpy(), [np.nan, 8, np.nan]
    )
    assert derivative(program, "RR", factors, ones, first, ones)[1] == 4


@pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")
@pytest.mark.parametrize("scan", ["product", "decay"])
@each_precision
def test_a_decomposed_program_has_derivatives_at_zeros(dtype, scan):
    arrays = [each[: 2 * LENGTH] for each in drawn(dtype, *[[0, 0, 1, -2, 0.5]] * 4)]
    exported = torch.export.export(Scan(scan, [LENGTH] * 2), tuple(arrays[:2]))
    program, loop = exported.run_decompositions().module(), functools.partial(looped, scan)
    for modes in ["F", "R", "RR"]:
        torch.testing.assert_close(*(derivative(f, modes, *arrays) for f in (program, loop)))


@pytest.mark.parametrize("kernels", [contextlib.nullcontext, no_kernels])
@each_precision
def test_the_gradient_of_a_vectorized_jacobian_keeps_its_range(dtype, kernels):
    huge = torch.finfo(dtype).max ** 0.6
    for factors, expected in [
        ([huge, 0, huge], [huge, 2 * huge, huge]),
        ([0, huge, huge], [2 * huge, huge, huge]),
        ([1 / huge, 1 / huge, 1], [1, 1, 2 / huge]),
    ]:
        x = torch.tensor(factors, dtype=dtype, requires_grad=True)
        with kernels():
            found = jacobian(
                lambda x: xo.segment_cumprod(x, counts=[3])[2], x, create_graph=True, vectorize=True
            )
            np.testing.assert_allclose(torch.autograd.grad(found.sum(), x)[0], expected, rtol=1e-5)


@pytest.mark.parametrize("scan", FLAGS)
def test_awkward_values_come_out_as_in_a_loop(scan):
    values = [0.0, -0.0, 1, -1, 2, 0.5, 4, np.inf, -np.inf, np.nan]
    arrays = drawn(torch.float32, values, values if "product" in scan else values[2:7])
    if "decay" in scan:  # Beside an infinite decay, the order of a sum decides whether it is NaN.
        arrays = arrays[1].abs(), arrays[0]
    found, expected = make_fx(Scan(scan, [LENGTH] * RUNS))(*arrays)(*arrays), looped(scan, *arrays)
    np.testing.assert_array_equal(found, expected)
    if "product" in scan:
        assert torch.equal(found[found == 0].signbit(), expected[expected == 0].signbit())


@pytest.mark.parametrize(
    ("scan", "dtype"),
    [*((scan, torch.float64) for scan in FLAGS), ("product", torch.complex128)],
    ids=str,
)
def test_first_and_second_derivatives_with_padding(scan, dtype):
    generator = torch.Generator().manual_seed(0)
    arrays = [torch.randn(6, dtype=dtype, generator=generator) for _ in range(2)]
    arrays[0][1] = 0
    module = Scan(scan, torch.tensor([3, 0, 2]))
    program = make_fx(module)(*arrays)
    arrays = [each.requires_grad_() for each in arrays]
    assert torch.autograd.gradcheck(program, arrays, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(program, arrays, fast_mode=True)
