"""`jax.export` with symbolic dimensions, through serialisation, for every platform."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
)
from tests.tables.symbolic import CASES, inputs

pytestmark = pytest.mark.sampled

PLATFORMS = ["cpu", "cuda", "tpu"]


def exported_for_any_shape(function):
    b, n = export.symbolic_shape("b, n")
    specs = jax.ShapeDtypeStruct((b, n), np.float32), jax.ShapeDtypeStruct((b,), np.int32)
    exported = export.export(jax.jit(function), platforms=PLATFORMS)(*specs)
    return export.deserialize(exported.serialize())


@pytest.mark.thinned("x64")
@pytest.mark.parametrize("name", CASES)
def test_symbolic_dimensions(name, x64):
    call, reference = CASES[name]
    exported = exported_for_any_shape(call)
    for x, k in inputs():
        assert_same(exported.call(x, k), reference(x, k))


@pytest.mark.parametrize("name", ["ragged", "ragged-batch", "roll", "shift", "flip-lengths"])
def test_symbolic_gradients(name):
    gradient = jax.grad(lambda x, k: jnp.sum(CASES[name][0](x, k) ** 2) / 2)
    exported = exported_for_any_shape(gradient)
    for x, k in inputs():
        moved = CASES[name][1](x, k)
        copies = np.sum(moved.reshape(-1, 1, 1) == x[None], axis=0)
        np.testing.assert_array_equal(exported.call(x, k), copies * x)


@pytest.mark.parametrize("op", [xo.roll, xo.shift])
def test_the_number_of_distances_must_be_fixed(op):
    distances = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    with pytest.raises(ValueError, match=f"^{op.__name__}: .* must have a fixed length"):
        jax.eval_shape(lambda distances: op(np.ones((2, 3), "f"), distances, (0, 1)), distances)


def test_errors_that_hold_for_every_size_are_raised():
    with pytest.raises(ValueError, match=r"sums to 2\*b, more than `output_size` b"):
        exported_for_any_shape(lambda x, k: xo.repeat(x, 2, 0, output_size=x.shape[0]))
    with pytest.raises(ValueError, match="symbolic length, `shift` must fit int32"):
        exported_for_any_shape(lambda x, k: xo.roll(x, 2**40, 0))
