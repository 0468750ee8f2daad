"""What is particular to NumPy: memory layouts, byte order and its own dtypes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support import hosts
from tests.support.helpers import assert_same, numbered
from tests.support.transposes import DIFFERENTIABLE
from tests.tables.samples import CORE, EDGES, each

LAYOUTS = hosts.LAYOUTS | {
    "broadcast": lambda array: np.broadcast_to(
        array[(slice(1),) * min(array.ndim, 1)], array.shape
    ),
}


@each(CORE + EDGES)
def test_numpy_results_are_fresh_and_inputs_untouched(sample):
    for layout in LAYOUTS.values():
        arrays = [np.asarray(layout(array)) for array in sample.arrays]
        if layout is LAYOUTS["broadcast"]:
            arrays[1:] = map(np.array, sample.operands)
        for array in arrays:
            array.flags.writeable = False
        result = sample.call(*arrays)
        assert_same(result, sample.reference(*arrays))
        if not sample.op.startswith("atleast"):
            assert result.flags.writeable
            assert not result.size or 0 not in np.array(result.strides)[np.array(result.shape) > 1]
            assert not any(np.shares_memory(result, array) for array in arrays)


@each(DIFFERENTIABLE)
def test_numpy_byte_order_is_kept(sample):
    swapped = np.dtype(np.float32).newbyteorder()
    expected = sample.reference(*sample.arrays).astype(swapped)
    assert_same(sample.call(sample.x.astype(swapped), *sample.operands), expected)


def test_numpy_dtypes_that_jax_lacks():
    assert xo.repeat(np.array(["a", "b"]), [1, 2]).tolist() == ["a", "b", "b"]
    assert xo.repeat(np.zeros(3, jax.dtypes.float0), 2).shape == (6,)
    assert xo.repeat(np.array([1, 2], ">f4"), jnp.array([1, 2])).tolist() == [1, 2, 2]
    with pytest.raises(TypeError, match="repeat: `x` meets a JAX argument"):
        xo.repeat(np.array(["a", "b"]), jnp.array([1, 2]))


def test_numpy_scalars_and_memory_maps_stay_numpy(tmp_path):
    assert type(xo.flip(np.float64(2))) is np.ndarray
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=3)
    mapped[:] = numbered(3)
    assert_same(xo.flip(mapped), np.float32([3, 2, 1]))
