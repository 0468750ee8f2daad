"""What is particular to Dask: laziness, and bounded chunks and memory."""

import math
import pickle
import tracemalloc

import dask
import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.backends import from_dask, to_dask
from tests.support.helpers import assert_same, run_python
from tests.tables.samples import CORE, EDGES, each

pytestmark = pytest.mark.independent_of_jax
MIB = 2**20


def test_the_suite_notices_an_implicit_compute():
    with pytest.raises(AssertionError, match="implicitly"):
        np.asarray(da.ones(2))


@each(CORE + EDGES)
def test_results_split_into_small_chunks_are_right(sample):
    with dask.config.set({"array.chunk-size": "8B"}):
        for operands in (sample.operands, map(to_dask, sample.operands)):
            result = sample.call(to_dask(sample.x), *operands)
            assert_same(from_dask(result), sample.reference(*sample.arrays))


def lazy_integer(value):
    return da.from_array(np.array(value))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: xo.repeat(x, 100, 1),
        lambda x: xo.repeat(x, 3),
        lambda x: xo.repeat(x, [10**5] + [1] * 3999, 0),
        lambda x: xo.repeat(x, lazy_integer([2] * 4000), 0, output_size=10**5),
        lambda x: xo.repeat(x[0, :3], 10**8, output_size=10**9, fill_value=1),
        lambda x: xo.tile(x, (3, 3)),
        lambda x: xo.tile(x[:1, :2], (10**4, 10**4)),
        lambda x: xo.roll(x, 7),
        lambda x: xo.roll(x, lazy_integer(7), (0, 1)),
        lambda x: xo.shift(x, 3999, 0, segment_ids=np.arange(4000)),
        lambda x: xo.flip(x, 1, lengths=np.arange(4000), batch_dims=1),
        lambda x: xo.shift(x, 3999, (0, 1), mode="edge"),
        lambda x: xo.repeat(x, 3, (0, 1)),
        lambda x: xo.unpack(x, [1000] * 4),
        lambda x: xo.segment_reduce(x, counts=[1] * 4000),
        lambda x: xo.segment_reduce(x.ravel(), counts=da.ones(10**7, dtype=int)),
        lambda x: xo.segment_reduce(x.ravel(), counts=np.ones(10**7, int), weights=x.ravel()),
        lambda x: xo.segment_cumsum(x.astype(np.uint8), counts=[4000]),
        lambda x: xo.group(x.ravel().astype(int), 5).order,
        lambda x: xo.group(x[0].astype(int), 10**8).counts,
        lambda x: xo.fill(x, 1, where=x[0] > 0),
        lambda x: xo.fill_diagonal(x, x[0]),
        lambda x: xo.segments(lazy_integer([1, 2]), output_size=10**8).positions,
    ],
)
def test_chunks_stay_bounded(call):
    with dask.config.set({"array.chunk-size": "16MiB"}):
        result = call(da.ones((4000, 4000), chunks=1000))
    assert math.prod(result.chunksize) * result.itemsize <= 16 * MIB
    assert result.npartitions < 2000


@pytest.mark.slow
def test_a_result_many_times_the_memory_cap_is_streamed():
    length, cap = 2**25, 96 * MIB
    with dask.config.set({"array.chunk-size": "2MiB"}):
        x = da.arange(length, chunks=2**18, dtype=np.int64)
        result = xo.shift(xo.roll(xo.repeat(x, 4), 12345), -3, 0)
    assert result.nbytes > 10 * cap
    tracemalloc.start()
    try:
        total, probe = dask.compute(result.sum(), result[12340:12347], scheduler="synchronous")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    lost = sum((4 * length - 12345 + place) // 4 for place in range(3))
    assert total == 4 * sum(range(length)) - lost
    assert probe.tolist() == [length - 1] * 2 + [0] * 4 + [1]
    assert peak < cap


def chunks_read(call, block):
    read = []

    def note(chunk, block_id):
        read.append(block_id[0])
        return chunk

    x = da.arange(100, chunks=10).map_blocks(note, meta=np.empty(0, int))
    call(x).blocks[block].compute(scheduler="synchronous")
    return sorted(read)


@pytest.mark.parametrize("op", [xo.segment_reduce, xo.unpack])
@pytest.mark.parametrize(
    ("offsets", "block", "chunks"),
    [
        (range(0, 101, 10), 0, [0]),
        (range(0, 101, 10), 7, [7]),
        ([0, 15, 41, 42, 60], 1, [1, 2, 3, 4]),
    ],
)
def test_known_runs_read_only_their_own_chunks(op, offsets, block, chunks):
    assert chunks_read(lambda x: op(x, offsets=offsets), block) == chunks


@pytest.mark.parametrize("length", [2**10, 2**24], ids=["short", "longer than memory"])
def test_known_runs_are_streamed(length):
    with dask.config.set({"array.chunk-size": "1MiB"}):
        x = da.arange(2**24, chunks=2**17, dtype=np.int64)
        counts = np.full(x.size // length, length)
        results = xo.segment_reduce(x, counts=counts), xo.unpack(x, counts)
    for result in results:
        tracemalloc.start()
        try:
            assert result.sum().compute(scheduler="synchronous") == 2**23 * (2**24 - 1)
            assert tracemalloc.get_traced_memory()[1] < x.nbytes / 8
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: xo.repeat(da.ones(2), n, output_size=2, check=True), "sums to 3, more"),
        (lambda n: xo.repeat(da.ones(2), n, output_size=0, check=True), "sums to 3, more"),
        (lambda n: xo.repeat(da.ones(0), n[0], output_size=2, check=True), "sums to 0, less"),
        (lambda n: xo.repeat(da.ones(0), n[:0], output_size=2, check=True), "sums to 0, less"),
        (lambda n: xo.repeat_interleave(n, output_size=4, check=True), "sums to 3, less"),
        (lambda n: xo.segments(-n, output_size=4, check=True).ids, "not be negative"),
        (lambda n: xo.segments(offsets=n, output_size=1, check=True).ok, "ends at 2, more"),
    ],
)
def test_check_raises_at_compute_time(call, message):
    result = call(to_dask(np.int32([1, 2])))
    with pytest.raises(ValueError, match=message):
        from_dask(result)


def test_lazy_counts_need_an_output_size():
    with pytest.raises(TypeError, match=r"traced .* Pass `output_size=`\.$"):
        xo.repeat(da.ones(2), to_dask(np.int32([1, 2])))


def test_arguments_are_captured_at_the_call():
    counts, mask = np.array([1, 2]), np.array([True, False])
    results = xo.repeat(da.arange(2), counts), xo.fill(da.arange(2), 7, where=mask)
    counts[:], mask[:] = (2, 1), (False, True)
    assert [from_dask(result).tolist() for result in results] == [[0, 1, 1], [7, 1]]


def test_different_calls_keep_apart_in_one_graph():
    x = da.arange(3, chunks=3)
    results = [xo.repeat(x, counts) for counts in ([1, 2, 0], [0, 1, 2], 1)]
    results += [xo.fill(x, 1), xo.fill(x, 2), xo.roll(x, lazy_integer(1))]
    expected = [[0, 1, 1], [1, 2, 2], [0, 1, 2], [1, 1, 1], [2, 2, 2], [2, 0, 1]]
    assert from_dask(da.stack(results)).tolist() == expected


def test_byte_order_is_kept():
    assert xo.roll(to_dask(np.arange(3, dtype=">i4")), 1).dtype == ">i4"


def test_unusable_arrays_are_refused():
    x = da.arange(4)
    with pytest.raises(TypeError, match=r"flip: `x` .* unknown shape.*compute_chunk_sizes"):
        xo.flip(x[x > 1])
    with pytest.raises(TypeError, match=r"flip: `x` .* MaskedArray chunks"):
        xo.flip(da.ma.masked_less(x, 1))


@pytest.mark.parametrize(
    "call", [lambda x: xo.repeat(x, 0, 0), xo.zero, lambda x: xo.shift(x, 1, 0), xo.flip]
)
def test_extension_dtypes_keep_apart_in_one_graph(call):
    dtypes = [jnp.float8_e4m3fn, jnp.int4, jnp.float8_e5m2]
    arrays = [da.from_array(np.ones(2, dtype), name=False) for dtype in dtypes]
    results = da.compute(*map(call, arrays), scheduler="synchronous")
    for result, dtype in zip(results, dtypes, strict=True):
        assert_same(result, call(np.ones(2, dtype)))


QUERY_PLANNING = """
import dask

dask.config.set({"array.query-planning": True})
import dask.array as da
import xla_ops as xo

try:
    xo.flip(da.ones(2))
except TypeError as error:
    print(error)
"""


@pytest.mark.slow
def test_query_planning_is_refused():
    assert "`array.query-planning`" in run_python("-c", QUERY_PLANNING)


@each(CORE)
def test_a_result_can_be_pickled_after_the_same_call_on_jax(sample):
    jax.eval_shape(lambda x: sample.call(x, *sample.operands), sample.x)
    pickled = pickle.dumps(sample.call(da.from_array(sample.x), *sample.operands))
    assert b"jaxlib" not in pickled
    assert_same(from_dask(pickle.loads(pickled)), sample.reference(*sample.arrays))


IN_ANOTHER_PROCESS = """
import pickle, sys
print(pickle.load(sys.stdin.buffer).compute(scheduler="synchronous").tolist())
"""


@pytest.mark.slow
def test_another_process_computes_as_quietly():
    result = xo.segment_cumsum(da.from_array(np.array([np.inf, -np.inf, 1, 2])), counts=[2, 2])
    options = {"input": pickle.dumps(result).decode("latin-1"), "encoding": "latin-1"}
    script = IN_ANOTHER_PROCESS
    assert run_python("-W", "error", "-c", script, **options) == "[inf, nan, 1.0, 3.0]\n"


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize("convert", [np.asarray, lambda counts: da.from_array(counts, chunks=2)])
def test_a_batch_with_no_indices_has_the_blocks_that_it_declares(rows, convert):
    x, counts = da.ones((3, rows), chunks=2), convert(np.zeros((3, 4), int))
    options = {"indices": np.zeros((3, 0), int), "weights": np.zeros((3, 0)), "batch_dims": 1}
    result = xo.segment_reduce(x, counts=counts, axis=1, **options)
    assert_same(from_dask(result), np.zeros((3, 4)))
