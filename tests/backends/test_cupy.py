"""The CuPy backend on a stand-in. With a GPU, the other tests also run on CuPy itself."""

import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support import cupy_stand_in
from tests.support.helpers import assert_same, run_python
from tests.tables.samples import CORE, EDGES


def run_on_a_second_gpu():
    cupy = cupy_stand_in.install()
    for sample in CORE + EDGES:
        with cupy.cuda.Device(1):
            arrays = list(map(cupy.array, sample.arrays))
        result = sample.call(*arrays)
        assert result.device.id == 1
        np.testing.assert_array_equal(result.get(), sample.reference(*sample.arrays))
    halves = np.ones(2, jnp.bfloat16)
    assert_same(xo.fill(cupy.array(halves), 3).get(), halves + halves + halves)
    assert np.signbit(xo.fill(cupy.ones(2), -0.0).get()).all()
    # What is only moved keeps its subnormal numbers. Arithmetic flushes them, as CuPy's own does.
    tiny = np.float32([1e-40, -1e-40])
    assert_same(xo.repeat(cupy.array(tiny), [2, 1]).get(), tiny[[0, 0, 1]])
    assert_same(xo.shift(cupy.array(tiny), 1, 0, fill_value=tiny[1]).get(), tiny[[1, 0]])
    assert xo.segment_reduce(cupy.array(abs(tiny)), counts=[2]).get().tolist() == [0]


@pytest.mark.independent_of_jax
def test_samples_on_a_second_gpu_without_waiting_for_it():
    run_python("-c", f"import {__name__} as module; module.run_on_a_second_gpu()")
