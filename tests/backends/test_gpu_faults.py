"""Inputs on which a GPU's compilers go wrong without our care. They run on a CPU too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.backends import ALL
from tests.support.helpers import assert_same, numbered


def test_a_sum_over_part_of_a_row_of_two_bit_integers():
    x, value = jnp.zeros((5, 4, 8), jnp.uint2), jnp.zeros((), jnp.uint2)
    transposed = jax.linear_transpose(
        lambda x, value: xo.repeat(x, 2, 2, output_size=22, fill_value=value), x, value
    )
    for codes in np.random.default_rng(0).integers(0, 4, (8, 5, 4, 22)):
        found = jax.jit(transposed)(codes.astype(jnp.uint2))[1]
        assert np.asarray(found).astype(int) == codes[..., 16:].sum() % 4


def test_a_sum_of_wide_complex_rows():
    x = numbered(50, 32, dtype=np.complex64)
    sums = jax.jit(lambda x, n: xo.segment_reduce(x, counts=n))(x, np.int32([20, 30]))
    assert_same(sums, np.stack([x[:20].sum(0), x[20:].sum(0)]))


@pytest.mark.slow
@pytest.mark.independent_of_jax
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_a_compiled_move_keeps_an_infinite_float8():
    torch, backend = pytest.importorskip("torch"), ALL.get("torch-cuda", ALL.get("torch"))
    x = np.array([np.inf, 1, -np.inf], jnp.float8_e5m2)
    flip = torch.compile(lambda x: xo.flip(x), backend="inductor" if backend.is_on_gpu else "eager")
    assert_same(backend.to_numpy(flip(backend.asarray(x))), x[::-1])
