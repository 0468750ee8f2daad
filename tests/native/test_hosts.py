"""The C++ kernels on NumPy arrays and PyTorch tensors: when they run, their threads and memory."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support import backends
from tests.support.helpers import assert_same, loop_edge_shift, numbered, run_python
from tests.support.hosts import LAYOUTS, native_calls, no_kernels
from tests.tables.samples import CORE, each

RNG = np.random.default_rng(0)
COUNTS = np.minimum(RNG.geometric(0.2, 200_000) - 1, 12)
LINE = RNG.integers(-9, 9, COUNTS.sum()).astype(np.float32)
IDS, IN_ROW = np.repeat(np.arange(len(COUNTS)), COUNTS), np.arange(12) < COUNTS[:, None]
IMAGES = RNG.integers(0, 256, (24, 200, 200, 3), np.uint8)
STEPS = RNG.integers(-250, 250, (24, 2))


def at_ids(ufunc, start):
    ufunc.at(result := np.full(len(COUNTS), start, np.float32), IDS, LINE)
    return result


def padded():
    rows = np.zeros(IN_ROW.shape, np.float32)
    rows[IN_ROW] = LINE
    return rows


def by_image(function):
    return lambda: np.stack([function(*pair) for pair in zip(IMAGES, STEPS, strict=True)])


# For each kernel: `x`, a call that is large enough for threads, and what it must give.
LARGE = {
    "expand": (LINE[:200_000], lambda x: xo.repeat(x, COUNTS), lambda: LINE[IDS]),
    "ids": (COUNTS, xo.repeat_interleave, lambda: IDS),
    "positions": (
        COUNTS,
        lambda counts: xo.segments(counts).positions,
        lambda: np.nonzero(IN_ROW)[1],
    ),
    "sum_runs": (LINE, lambda x: xo.segment_reduce(x, counts=COUNTS), lambda: at_ids(np.add, 0)),
    "max_runs": (
        LINE,
        lambda x: xo.segment_reduce(x, "max", counts=COUNTS),
        lambda: at_ids(np.maximum, -np.inf),
    ),
    "cumsum": (
        LINE,
        lambda x: xo.segment_cumsum(x, counts=COUNTS),
        lambda: padded().cumsum(1)[IN_ROW],
    ),
    "gather_sum": (
        LINE[::-1].copy(),
        lambda x: xo.segment_reduce(x, counts=COUNTS, indices=np.arange(len(LINE))[::-1]),
        lambda: at_ids(np.add, 0),
    ),
    "gather_max": (
        np.stack([LINE[::-1]] * 2, 1),
        lambda x: xo.segment_reduce(x, "max", counts=COUNTS, indices=np.arange(len(LINE))[::-1]),
        lambda: np.stack([at_ids(np.maximum, -np.inf)] * 2, 1),
    ),
    "scatter_each": (
        LINE[::-1].copy(),
        lambda x: xo.segment_reduce(x, segment_ids=IDS[::-1], num_segments=len(COUNTS)),
        lambda: at_ids(np.add, 0),
    ),
    "recurrence": (
        LINE,
        lambda x: xo.segment_cumsum(x, counts=COUNTS, decay=1),
        lambda: padded().cumsum(1)[IN_ROW],
    ),
    "softmax": (
        0 * LINE,
        lambda x: xo.segment_softmax(x, counts=COUNTS),
        lambda: 1 / np.float32(COUNTS[IDS]),
    ),
    "group": (IDS[::-1].copy(), lambda ids: xo.group(ids, len(COUNTS)).counts, lambda: COUNTS),
    "id_positions": (IDS, xo.segment_positions, lambda: np.nonzero(IN_ROW)[1]),
    "pack": (padded(), lambda x: xo.pack(x, COUNTS), lambda: LINE),
    "unpack": (LINE, lambda x: xo.unpack(x, COUNTS), padded),
    "turn": (
        IMAGES,
        lambda x: xo.rot90(x, STEPS[:, 0], (1, 2), batch_dims=1),
        by_image(lambda image, steps: np.rot90(image, steps[0])),
    ),
    "flip": (
        IMAGES,
        lambda x: xo.flip(x, 2, where=STEPS[:, 0] > 0, batch_dims=1),
        by_image(lambda image, steps: image[:, ::-1] if steps[0] > 0 else image),
    ),
    "shift": (
        IMAGES,
        lambda x: xo.shift(x, STEPS, (1, 2), batch_dims=1, mode="edge"),
        by_image(lambda image, steps: loop_edge_shift(image, steps, (0, 1))),
    ),
}
each_kernel = pytest.mark.parametrize("name", LARGE)


@pytest.fixture(params=[name for name in ("numpy", "torch") if name in backends.ALL])
def host(request):
    return backends.ALL[request.param]


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@each_kernel
def test_a_large_call_is_native(host, name):
    x, call, expected = LARGE[name]
    with native_calls() as calls:
        result = call(host.asarray(x))
    assert name in dict(calls)
    assert_same(host.to_numpy(result), expected())


@each_kernel
def test_dask_blocks_are_native_on_one_thread(name, many_cores):
    x, call, expected = LARGE[name]
    if name in ("ids", "positions"):  # Lazy counts need a size.
        call = lambda n: getattr(xo.segments(n, output_size=len(IDS)), name)  # noqa: E731
    with native_calls() as calls:
        result = backends.from_dask(
            call(backends.da.from_array(x, chunks=(len(x) // 2 + 1, *x.shape[1:])))
        )
    assert {threads for _, threads in calls} == {1}
    assert_same(result, expected())


def test_wide_rows_equal_counts_and_plain_flips_are_native(many_cores):
    rows, counts = numbered(3000, 300), COUNTS[:3000]
    with native_calls() as calls:
        assert_same(xo.repeat(rows, counts, 0), np.repeat(rows, counts, 0))
        assert_same(xo.repeat(IMAGES, 2, 2), np.repeat(IMAGES, 2, 2))
        assert_same(xo.flip(IMAGES, (1, 2)), IMAGES[:, ::-1, ::-1])
        assert_same(xo.rot90(IMAGES, 1, (1, 2)), np.rot90(IMAGES, 1, (1, 2)))
    assert [name for name, _ in calls] == ["expand", "repeat_each", "flip", "flip"]


@pytest.mark.parametrize("lengths", [[1], [2, 0, 1]])
def test_the_smallest_calls_are_native_too(host, lengths):
    x, counts = host.asarray(numbered(len(lengths))), host.asarray(np.array(lengths))
    with native_calls() as calls:
        rows = xo.unpack(xo.repeat(x, counts), counts)
        sums = xo.segment_reduce(xo.pack(rows, counts), counts=counts)
    assert [name for name, _ in calls][1:] == ["bounds", "unpack", "pack", "sum_runs"]
    assert_same(host.to_numpy(sums), numbered(len(lengths)) * np.float32(lengths))


@pytest.mark.parametrize(
    ("setting", "threads"),
    [("1", 1), (" 3 ", 3), ("2,4", 2), ("99", 8), ("0", 8), ("", 8), ("x", 8)],
)
def test_numpy_follows_the_openmp_limit(many_cores, monkeypatch, setting, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    with native_calls() as calls:
        xo.segment_reduce(LINE, counts=COUNTS)
    assert calls == [("sum_runs", threads)]


def test_sums_do_not_depend_on_the_threads(many_cores, monkeypatch):
    x, results = RNG.standard_normal(4_000_000).astype(np.float32), set()
    for threads in "1238":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.add(xo.segment_reduce(x, counts=[5, 3_000_000, 0, 999_990]).tobytes())
    assert len(results) == 1


def test_many_python_threads_call_at_once(host):
    def is_right(name):
        x, call, _ = LARGE[name]
        return np.array_equal(host.to_numpy(call(host.asarray(x))), expected[name])

    expected = {name: case[2]() for name, case in LARGE.items()}
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, [*LARGE] * 3))


def test_the_gil_is_released():
    """With no timed switches, the other thread can only run while a call has let go of the GIL."""
    x, call, _ = LARGE["turn"]
    started, ran, interval = threading.Event(), [], sys.getswitchinterval()
    other = threading.Thread(target=lambda: (started.wait(), ran.append(True)))
    other.start()
    sys.setswitchinterval(1000)
    try:
        started.set()
        assert any(call(x) is not None and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


IN_WORKERS = """
import multiprocessing, sys
import jax, numpy as np
import xla_ops as xo

def total(_):
    counts = np.arange(3000) % 700
    return int(xo.segment_reduce(xo.repeat(np.ones(3000), counts), counts=counts).sum())

if __name__ == "__main__":
    print(total(0))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(*pool.map_async(total, range(2)).get(timeout=200))
    # JAX refuses this once a backend has started.
    jax.config.update("jax_num_cpu_devices", 3)
"""


@pytest.mark.independent_of_jax
def test_workers_are_safe_and_no_jax_backend_starts(tmp_path):
    (tmp_path / "workers.py").write_text(IN_WORKERS)
    # With one thread for the BLAS, Python's warning about a fork could only be about ours.
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    printed = run_python("-W", "error", tmp_path / "workers.py", env=variables)
    assert printed.split() == [str(4 * sum(range(700)) + sum(range(200)))] * 5


@each(CORE)
def test_any_layout_gives_the_same_values(sample):
    for layout in LAYOUTS.values():
        arrays = [np.asarray(layout(array)) for array in sample.arrays]
        for array in arrays:
            array.flags.writeable = False
        result = sample.call(*arrays)
        assert_same(result, sample.reference(*arrays))
        assert result.flags.writeable or sample.op.startswith("atleast")
    swapped = [array.astype(array.dtype.newbyteorder()) for array in sample.arrays]
    with no_kernels():
        expected = sample.call(*swapped)
    assert_same(sample.call(*swapped), expected)


SWITCHES, PAIRS = np.array([True, False]), np.array([[1, -1], [0, 2]])
ON_IMAGES = {
    "repeat": lambda x: xo.repeat(x, [1, 0, 2, 3], 2),
    "upsample": lambda x: xo.repeat(x, 2, (2, 3)),
    "pack": lambda x: xo.pack(x, [3, 1]),
    "unpack": lambda x: xo.unpack(x, [2, 0]),
    "roll": lambda x: xo.roll(x, PAIRS, (2, 3), batch_dims=1),
    "shift": lambda x: xo.shift(x, PAIRS, (2, 3), batch_dims=1, fill_value=x[0, 0, 0, 0]),
    "edge": lambda x: xo.shift(x, PAIRS, (2, 3), batch_dims=1, mode="edge"),
    "turn": lambda x: xo.rot90(x, PAIRS[:, 1], (2, 3), batch_dims=1),
    "mirror": lambda x: xo.flip(x, 3, where=SWITCHES, batch_dims=1),
    "flip": lambda x: xo.flip(x, 3),
    "rot90": lambda x: xo.rot90(x, 1, (2, 3)),
}


@pytest.mark.parametrize("name", ON_IMAGES)
@pytest.mark.parametrize("layout", ["dense", "channels_last"])
def test_results_have_the_layout_of_the_portable_path(host, name, layout):
    x = LAYOUTS[layout](numbered(2, 3, 4, 4))
    x = x if host.name == "numpy" else backends.torch.from_numpy(x)
    with no_kernels():
        expected = host.to_numpy(ON_IMAGES[name](x))
    result = host.to_numpy(ON_IMAGES[name](x))
    assert_same(result, expected)
    assert result.strides == expected.strides


@pytest.mark.parametrize("name", ON_IMAGES)
@pytest.mark.parametrize(
    "dtype",
    [object, "U3", "S2", np.dtypes.StringDType(), "M8[s]", "i1,f4", np.clongdouble],
    ids=str,
)
def test_what_no_kernel_can_copy_is_left_to_numpy(name, dtype):
    numbers = numbered(2, 3, 4, 4, dtype=np.int64)
    if name in ("shift", "pack", "unpack") and dtype is not np.clongdouble:
        name = "repeat"  # Only numbers have a fill value.
    with native_calls() as calls:
        result = ON_IMAGES[name](numbers.astype(dtype))
    assert {name for name, _ in calls} <= {"bounds", "ids", "positions"}
    with no_kernels():
        assert np.array_equal(result, ON_IMAGES[name](numbers).astype(dtype))


@pytest.mark.parametrize(("how", "expected"), [("sum", [3, 0, 3]), ("min", [1, np.inf, 3])])
def test_long_doubles_are_reduced_by_numpy(how, expected):
    result = xo.segment_reduce(np.longdouble([1, 2, 3]), how, counts=[2, 0, 1])
    assert (result.dtype, result.tolist()) == (np.longdouble, expected)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
@pytest.mark.parametrize("width", [1, 4, 32])
def test_every_half_precision_number_is_widened_exactly(host, dtype, width):
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, width)
    counts, table = np.ones(len(x), int), host.asarray(x)
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float32)
    for options in ({}, {"indices": np.arange(len(x))}):
        sums = host.to_numpy(xo.segment_reduce(table, counts=counts, **options))
        np.testing.assert_array_equal(sums.astype(np.float32), expected)


def test_any_byte_but_zero_is_true():
    """Pillow's masks hold 255."""
    mask = np.uint8([255, 0, 2, 1]).view(bool)
    assert xo.compress(np.arange(4), where=mask).tolist() == [0, 2, 3]
    assert xo.segment_reduce(mask, counts=[4]).tolist() == [3]


def test_counts_in_bytes_may_sum_past_a_byte(host):
    x, counts = numbered(3), np.uint8([255, 200, 0])
    padded = xo.repeat(
        host.asarray(x[:, None]), host.asarray(counts), 0, output_size=456, fill_value=[9]
    )
    assert_same(host.to_numpy(padded)[:, 0], np.append(np.repeat(x, counts), np.float32(9)))
    assert (
        host.to_numpy(xo.repeat_interleave(host.asarray(counts))).tolist() == [0] * 255 + [1] * 200
    )


def test_a_padding_index_does_not_wrap_into_narrow_indices():
    with pytest.raises(ValueError, match="got -1 at index 0"):
        xo.segment_reduce(np.ones(2), counts=[1], indices=np.int32([-1]), padding_index=2**32 - 1)


@pytest.mark.parametrize(
    "dtype", [f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)]
)
def test_every_integer_dtype_is_reduced(host, dtype):
    x = np.array([127, 127, 3], dtype)
    for how, expected in [("sum", [254, 3]), ("max", [127, 3])]:
        assert (
            host.to_numpy(xo.segment_reduce(host.asarray(x), how, counts=[2, 1])).tolist()
            == expected
        )
