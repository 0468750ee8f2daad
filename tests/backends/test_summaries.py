"""Large integers on a GPU are checked there. The CPU stands in for a GPU that is missing."""

from unittest import mock

import jax
import numpy as np
import pytest

import xla_ops as xo
from tests.support.backends import ALL
from tests.support.helpers import assert_same
from tests.support.hosts import checked_by_summaries
from xla_ops._args import integers
from xla_ops._args.counting import Argument, Counts, Limit
from xla_ops._core.libraries import JAX
from xla_ops._ops import run_counts, runs

X = np.float32([1, 2, 4, 8])
on_each_library = pytest.mark.parametrize(
    "backend", [name for name in ALL if name not in ("numpy", "dask")], indirect=True
)


def gathered(x, indices, **options):
    return xo.segment_reduce(x, counts=[1, 2], indices=indices, **options)


@on_each_library
@pytest.mark.parametrize(
    ("call", "argument", "expected"),
    [
        (xo.repeat, [2, 0, 1, 0], [1, 1, 4]),
        (xo.repeat, [0, 0, 0, 0], []),
        (lambda x, n: xo.repeat(x, n, output_size=4, fill_value=9), [1, 0, 1, 0], [1, 4, 9, 9]),
        (lambda x, n: xo.compress(x, where=n > 0), [0, 1, 0, 1], [2, 8]),
        (xo.unpack, [1, 2], [[1, 0], [2, 4]]),
        (lambda x, n: xo.unpack(x, offsets=n), [1, 2, 4], [[2, 0], [4, 8]]),
        (gathered, [3, 0, 1], [8, 3]),
        (lambda x, n: gathered(x, n, padding_index=-1), [3, -1, 1], [8, 2]),
    ],
)
def test_valid_integers_are_not_copied_to_the_host(backend, call, argument, expected):
    arrays = backend.asarray(X), backend.asarray(np.int32(argument))
    refuse = mock.Mock(side_effect=AssertionError("copied to the host"))
    with (
        checked_by_summaries(),
        mock.patch.object(integers, "to_host", refuse),
        mock.patch.object(run_counts, "to_host", refuse),
    ):
        assert_same(backend.to_numpy(call(*arrays)), np.float32(expected))


@on_each_library
@pytest.mark.parametrize(
    ("call", "argument", "message"),
    [
        (xo.repeat, [2, -1, 1, 0], "got -1 at index 1"),
        (lambda x, n: xo.repeat(x, n, output_size=4), [2, 2, 1, 0], "sums to 5, more than"),
        (lambda x, n: xo.repeat(x, n, output_size=4), [2, 0, 1, 0], "sums to 3, less than"),
        (lambda x, n: xo.repeat(x, n, output_size=4), [2**31 - 1] * 2 + [6, 0], "more than"),
        (lambda x, n: xo.repeat_interleave(n, batch_dims=1), [[1, 1], [1, 2]], "in one example"),
        (lambda x, n: xo.unpack(x, n, max_length=2), [1, 3], "run 1 a length of 3"),
        (lambda x, n: xo.segment_reduce(x, offsets=n), [0, 3, 2], "falls to 2 at index 2"),
        (lambda x, n: xo.segment_reduce(x, offsets=n), [-1, 3, 4], "got -1 at index 0"),
        (gathered, [3, 4, 1], "got 4 at index 1"),
        (gathered, [3, -1, 1], "got -1 at index 1"),
    ],
)
def test_a_fault_gives_the_usual_error(backend, call, argument, message):
    with checked_by_summaries(), pytest.raises(ValueError, match=message):
        call(backend.asarray(X), backend.asarray(np.int32(argument)))


@on_each_library
def test_a_sum_that_wraps_is_a_fault(backend):
    with jax.enable_x64(True), checked_by_summaries():
        counts = backend.asarray(np.int64([2**63 - 1, 2**63 - 1, 6, 0]))
        with pytest.raises(ValueError, match="more than"):
            xo.repeat(backend.asarray(X), counts, output_size=4)


@on_each_library
def test_an_index_outside_the_runs_may_be_anything(backend):
    arrays = map(backend.asarray, (X, np.int32([1, 1]), np.int32([3, 0, 99])))
    with checked_by_summaries():
        sums = xo.segment_reduce(next(arrays), counts=next(arrays), indices=next(arrays))
    assert_same(backend.to_numpy(sums), np.float32([8, 1]))


def test_counts_that_a_trace_closes_over_are_still_known():
    counts = jax.numpy.int32([2, 0, 1, 0])
    with checked_by_summaries():
        assert_same(jax.jit(lambda x: xo.repeat(x, counts))(X), np.float32([1, 1, 4]))


@pytest.mark.independent_of_jax
def test_a_mask_selects_from_a_meta_tensor():
    torch = pytest.importorskip("torch")
    with checked_by_summaries():
        kept = xo.compress(torch.zeros(3, device="meta"), where=torch.tensor([True, False, True]))
    assert (kept.shape, kept.is_meta) == ((2,), True)


def test_an_axis_that_int32_cannot_index_is_left_to_the_host():
    """There, equal counts become a broadcast, which needs no indices."""
    counts = Argument("repeats", jax.numpy.full(4, 2, "int32"))
    request = Counts(counts, Limit(2**31, "output_size", "{}"))
    with checked_by_summaries():
        assert isinstance(runs.read("repeat", JAX, None, request).counts, np.ndarray)
