"""`segments`, from counts and from offsets."""

import jax
import numpy as np
import pytest
from jax.experimental import checkify

import xla_ops as xo
from tests.support.helpers import are_bad, assert_same, counts_between, loop_segments

MAX = 2**31 - 1
UNCHECKED = np.int32([[2, 0, 3], [0, 0, 0], [1, 4, 1], [3, -1, 1], [4, 4, 4], [1, MAX, MAX]])


def assert_layouts(layout, all_counts, size):
    examples = [loop_segments(counts, size)[: len(layout)] for counts in all_counts]
    for field, expected in zip(layout, zip(*examples, strict=True), strict=True):
        assert_same(np.asarray(field).reshape(np.shape(expected)), expected)


def test_unread_counts(xp, x64):
    counts = UNCHECKED.reshape(2, 3, 3)
    for layout in (
        jax.jit(lambda counts: xo.segments(counts, output_size=6, check=False))(counts),
        xo.segments(xp.asarray(counts), output_size=6, check=False),
    ):
        assert [field.shape for field in layout] == [(2, 3, 6)] * 3 + [(2, 3)]
        assert type(layout) is xo.Segments
        assert_layouts(layout, UNCHECKED, 6)


@pytest.mark.parametrize(
    "offsets",
    [
        np.int32([[0, 2, 2, 5], [0, 4, 1, 3], [0, -MAX, 2, MAX], [0, 9, 9, 9]]),
        np.uint8([[0, 2, 2, 5], [0, 4, 1, 3], [0, 255, 0, 1]]),
        np.uint32([[0, 1, 2**32 - 1, 4]]),
        np.int32([[0]]),
    ],
    ids=["int32", "uint8", "uint32", "none"],
)
def test_unread_offsets(offsets, xp):
    counts = [counts_between(row, 6) for row in offsets]
    traced = jax.jit(lambda offsets: xo.segments(offsets=offsets, output_size=6, check=False))(
        offsets
    )
    assert_layouts(traced[:3], counts, 6)
    assert traced.ok.tolist() == [not are_bad(row, 6, is_offsets=True) for row in offsets]
    unread = xo.segments(offsets=xp.asarray(offsets), output_size=6, check=False)
    assert [field.tolist() for field in unread] == [field.tolist() for field in traced]


def test_a_decrease_moves_no_later_run(xp):
    layout = xo.segments(offsets=xp.asarray([0, 2, 1, 3, 5]), output_size=5, check=False)
    assert (layout.ids.tolist(), bool(layout.ok)) == ([0, 0, 2, 3, 3], False)


def test_known_counts_fill_the_largest_sum(xp):
    counts = np.int32([[1, 2], [0, 1]])
    for layout in (
        xo.segments(xp.asarray(counts)),
        xo.segments(offsets=xp.asarray(np.int32([[0, 1, 3], [0, 0, 1]]))),
    ):
        assert all(isinstance(field, xp.ndarray) for field in layout)
        assert_layouts(layout, counts, 3)


def test_sequences_give_jax_arrays():
    for layout in (xo.segments([2, 1]), xo.segments(offsets=(0, 2, 3))):
        assert all(isinstance(field, jax.Array) for field in layout)
        assert_layouts(layout, [[2, 1]], 3)


def test_no_examples_take_no_memory(backend):
    counts = backend.asarray(np.zeros((0, 3), np.int32))
    size = 2**30 if backend.name == "jax" else 2**40
    assert xo.segments(counts, output_size=size).positions.shape == (0, size)
    assert xo.repeat_interleave(counts, output_size=size, batch_dims=1).shape == (0, size)


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 3, 2], "not decrease"),
        ([0, 3, 5], "more than `output_size` 4"),
    ],
)
def test_bad_offsets(offsets, message, xp):
    def call(offsets):
        return xo.segments(offsets=offsets, output_size=4, check=True)

    with pytest.raises(ValueError, match=f"^segments: `offsets`.*{message}"):
        call(xp.asarray(offsets, np.uint8))
    error, _ = jax.jit(checkify.checkify(call))(np.uint8(offsets))
    assert message in error.get()


def test_missing_arguments():
    with pytest.raises(TypeError, match="`counts` or `offsets`, got neither"):
        xo.segments()
    with pytest.raises(ValueError, match=r"`offsets` must have shape \(\.\.\., n \+ 1\)"):
        xo.segments(offsets=[])


def test_no_examples_may_have_any_number_of_runs():
    assert xo.segments(np.zeros((0, 2**40), int), output_size=3).ids.shape == (0, 3)
