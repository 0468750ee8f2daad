"""`batch_dims` gives what `vmap` gives, and what a loop over the examples gives."""

import jax
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    for_each_example,
    loop_flip_head,
    loop_ids,
    loop_repeat,
    loop_shift,
    numbered,
)

# An example has shape (2, 4, 4), and axes are counted from the back so that they hold for a batch.
# Each case has the shape and range of an example's argument, the call and the reference.
CASES = {
    "repeat": (
        ((4,), 0, 3),
        lambda x, n, **b: xo.repeat(x, n, -2, output_size=9, fill_value=-1, **b),
        lambda x, n: loop_repeat(x, n, 9, 1, -1),
    ),
    "repeat-one-count": (
        ((), 0, 3),
        lambda x, n, **b: xo.repeat_interleave(x, n, -1, output_size=9, fill_value=-1, **b),
        lambda x, n: loop_repeat(x, n, 9, 2, -1),
    ),
    "repeat-cut": (
        ((1,), -1, 4),
        lambda x, n, **b: xo.repeat(x, n, -1, output_size=7, check=False, **b),
        lambda x, n: loop_repeat(x, n, 7, 2),
    ),
    "indices": (
        ((3,), 0, 3),
        lambda x, n, **b: xo.repeat_interleave(n, output_size=6, fill_value=3, **b),
        lambda x, n: loop_ids(n, 6),
    ),
    "roll": (
        ((), -9, 9),
        lambda x, n, **b: xo.roll(x, n, (-1, -2), **b),
        lambda x, n: np.roll(x, n, (1, 2)),
    ),
    "roll-each-axis": (
        ((3,), -9, 9),
        lambda x, n, **b: xo.roll(x, n, (-1, -3, -1), **b),
        lambda x, n: np.roll(x, n, (2, 0, 2)),
    ),
    "shift": (
        ((), -5, 6),
        lambda x, n, **b: xo.shift(x, n, -2, fill_value=-1, segment_ids=[0, 0, 0, 1], **b),
        lambda x, n: loop_shift(x, n, 1, -1, [0, 0, 0, 1]),
    ),
    "rot90": (
        ((), -5, 6),
        lambda x, n, **b: xo.rot90(x, n, (-1, -2), **b),
        lambda x, n: np.rot90(x, n, (2, 1)),
    ),
    "flip": (
        ((), 0, 5),
        lambda x, n, **b: xo.flip(x, -2, lengths=n, **b),
        lambda x, n: loop_flip_head(x, n, 1),
    ),
}
each_case = pytest.mark.parametrize("case", CASES)


def arguments(case, batch):
    shape, low, high = CASES[case][0]
    drawn = np.random.default_rng(1).integers(low, high, (*batch, *shape), np.int32)
    return numbered(*batch, 2, 4, 4), drawn


@each_case
@pytest.mark.parametrize("batch", [(4,), (2, 3)], ids=str)
@pytest.mark.sampled
def test_equals_vmap_and_a_loop(case, batch):
    _, call, reference = CASES[case]
    x, n = arguments(case, batch)
    expected = for_each_example(reference, len(batch))(x, n)

    def batched(x, n):
        return call(x, n, batch_dims=len(batch))

    mapped = call
    for _ in batch:
        mapped = jax.vmap(mapped)
    for function in (batched, jax.jit(batched), mapped):
        assert_same(function(x, n), expected)
    assert batched(jax.numpy.asarray(x), n.tolist()).tolist() == expected.tolist()


@each_case
def test_no_examples(case, xp):
    _, call, reference = CASES[case]
    x, n = arguments(case, (1,))
    result = call(xp.asarray(x[:0]), xp.asarray(n[:0]), batch_dims=1)
    assert_same(result, reference(x[0], n[0])[None][:0])


def test_equal_sums_need_no_output_size(xp):
    result = xo.repeat(xp.asarray([[1, 2], [3, 4]]), [[3, 0], [1, 2]], 1, batch_dims=1)
    assert result.tolist() == [[1, 1, 1], [3, 4, 4]]
