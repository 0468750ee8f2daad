"""A call on a host takes memory for what it reads and writes, and large results get huge pages."""

import re
import sys
import tracemalloc
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from benchmarks.measure import with_tensor_peak
from tests.support import backends
from tests.support.helpers import assert_same

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these read Linux's /proc")
# From half this size on, glibc takes fresh memory for every array, so that any copy shows.
LARGE, LITTLE = 2**26, 2**23
ROWS = np.array([5, 70_000, 5, 9] * 4)


@pytest.fixture(params=[name for name in ("numpy", "torch") if name in backends.ALL])
def host(request):
    return backends.ALL[request.param]


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def with_peak(call):
    """The result, and the most that the process grew meanwhile."""
    call()  # The first call may import modules and start threads.
    Path("/proc/self/clear_refs").write_text("5")
    before, result = resident_bytes("VmRSS"), call()
    return result, resident_bytes("VmHWM") - before


def ones(host, dtype, width=64):
    return host.asarray(np.ones((LARGE // (64 * np.dtype(dtype).itemsize), width), dtype))


@pytest.mark.parametrize(("how", "expected"), [("sum", 8), ("mean", 1), ("max", 1)])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32])
@pytest.mark.parametrize("width", [64, 65])
def test_a_few_rows_cost_no_copy_of_their_table(host, width, dtype, how, expected):
    table = ones(host, dtype, width)[:, :64]
    if host.name == "torch":
        table = backends.torch.nn.Parameter(table)
    result, peak = with_peak(lambda: xo.segment_reduce(table, how, counts=[8, 8], indices=ROWS))
    assert peak < LITTLE
    assert_same(host.to_numpy(result), np.full((2, 64), expected, dtype))


def test_a_batch_of_few_rows_costs_no_copy_of_its_tables(host):
    tables = ones(host, np.float32, 65).reshape(2, -1, 65)[..., :64]
    options = {"counts": [[8], [7]], "indices": ROWS.reshape(2, 8), "axis": 1, "batch_dims": 1}
    result, peak = with_peak(lambda: xo.segment_reduce(tables, **options))
    assert peak < LITTLE
    assert host.to_numpy(result)[:, 0, 0].tolist() == [8, 7]


@pytest.mark.parametrize("op", [xo.segment_reduce, xo.unpack])
def test_a_few_runs_cost_no_copy_of_their_padding(host, op):
    x = ones(host, np.float32, 65)[:, :64]
    result, peak = with_peak(lambda: op(x, offsets=[700, 701, 703]))
    assert peak < LITTLE
    assert host.to_numpy(result).reshape(2, -1).sum(1).tolist() == [64, 128]


@pytest.mark.parametrize("how", ["sum", "max"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int32, np.float16, jnp.bfloat16])
def test_narrow_numbers_are_not_widened_as_a_whole(host, dtype, how):
    x = ones(host, dtype)
    counts = np.full(len(x) // 256, 256)
    result, peak = with_peak(lambda: xo.segment_reduce(x, how, counts=counts))
    assert peak < LITTLE
    assert (host.to_numpy(result) == (256 if how == "sum" else 1)).all()


@pytest.mark.parametrize("option", ["indices", "weights"])
def test_a_half_precision_table_is_not_widened_for_all_its_rows(host, option):
    x = ones(host, jnp.bfloat16)
    given = np.arange(len(x) + 256) % len(x) if option == "indices" else np.ones(len(x), np.float32)
    options = {"counts": np.full(len(given) // 256, 256), option: given}
    result, peak = with_peak(lambda: xo.segment_reduce(x, **options))
    assert peak < 2 * LITTLE
    assert (host.to_numpy(result) == 256).all()


@pytest.mark.parametrize("how", ["max", "argmin"])
def test_an_extreme_stores_no_gathered_rows(host, how):
    table = host.asarray(np.random.default_rng(0).random((500, 256), np.float32))
    indices = np.arange(LARGE // 1024) % 500

    def step():
        is_tracked = host.name == "torch" and how == "max"
        x = table.requires_grad_() if is_tracked else table
        result = xo.segment_reduce(x, how, counts=[len(indices) // 4] * 4, indices=indices)
        return backends.torch.autograd.grad(result.sum(), x) if is_tracked else result

    assert with_peak(step)[1] < LITTLE


def test_narrow_integers_are_widened_only_where_they_are_gathered(host):
    x, indices = ones(host, np.uint8)[: LARGE // 256], np.arange(LARGE // 256 + 256) % 7
    counts = np.full(len(indices) // 256, 256)
    result, peak = with_peak(lambda: xo.segment_reduce(x, counts=counts, indices=indices))
    assert peak < LARGE // 4 + 2 * LITTLE
    assert (host.to_numpy(result) == 256).all()


NARROW = {
    "sum": lambda x, counts, _: xo.segment_reduce(x, counts=counts),
    "max": lambda x, counts, _: xo.segment_reduce(x, "max", counts=counts),
    "cumsum": lambda x, counts, _: xo.segment_cumsum(x, counts=counts),
    "ids": lambda x, _, ids: xo.segment_reduce(x, segment_ids=ids, num_segments=16),
    "gather": lambda x, counts, ids: xo.segment_reduce(x, counts=counts, indices=ids),
    "gather max": lambda x, counts, ids: xo.segment_reduce(x, "max", counts=counts, indices=ids),
    "weights": lambda x, counts, ids: jax.grad(
        lambda w: xo.segment_reduce(x, counts=counts, indices=ids, weights=w).sum()
    )(jnp.ones(len(ids))),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in NARROW if name != "cumsum" for dtype in ("bfloat16", "float16")]
    + [
        (name, dtype)
        for name in ("sum", "max", "cumsum", "ids")
        for dtype in ("bool", "uint8", "int16")
    ],
)
def test_jax_widens_narrow_numbers_only_as_it_reads_them(name, dtype):
    arrays = jnp.ones((4096, 256), dtype), jnp.full(16, 256), jnp.arange(4096) % 16
    memory = jax.jit(NARROW[name]).lower(*arrays).compile().memory_analysis()
    assert memory.temp_size_in_bytes < arrays[0].size // 8


BYTES = {
    "equal counts": (lambda x, _: xo.repeat(x, 2), 2),
    "counts in bytes": (lambda x, _: xo.repeat(x, x), 0.75),
    "a mask": (lambda x, mask: xo.compress(x, where=mask), 0.5),
}


@pytest.mark.parametrize("name", BYTES)
def test_bytes_are_repeated_without_wider_counts(host, name):
    call, growth = BYTES[name]
    x = host.asarray(np.tile(np.uint8([0, 1, 2, 0]), LARGE // 4))
    mask = x > 0
    result, peak = with_peak(lambda: call(x, mask))
    assert len(result) == growth * LARGE
    assert peak < len(result) + LITTLE


@pytest.mark.parametrize("convert", [list, lambda weights: [[each] for each in weights]])
def test_a_list_of_weights_is_read_at_once(convert):
    weights, x = convert([0.5, 2] * 20_000), np.ones((40_000, 1), np.float32)
    tracemalloc.start()
    try:
        result = xo.segment_reduce(x, counts=[len(x)], weights=weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 96 * len(x)  # An array for each number would take twice as much.
    assert result.item() == 50_000


def test_a_loss_keeps_no_indices_after_its_backward_pass(host):
    table, indices = host.asarray(np.ones(9, np.float32)), host.asarray(np.zeros(LARGE // 8, int))

    def step():
        if host.name == "numpy":
            return xo.segment_reduce(table, counts=[len(indices)], indices=indices)
        loss = xo.segment_reduce(table.requires_grad_(), counts=[len(indices)], indices=indices)
        loss.backward()
        return loss

    losses, before = [step()], resident_bytes("VmRSS")
    losses += [step(), step()]
    assert resident_bytes("VmRSS") - before < LITTLE
    assert host.to_numpy(losses[-1]).item() == len(indices)


if "torch" in backends.ALL:

    @pytest.mark.parametrize("is_gathered", [False, True])
    def test_a_vmap_over_weights_does_not_copy_a_shared_tensor(is_gathered):
        torch, (examples, rows, width) = backends.torch, (64, 2048, 509)
        x = (torch.arange(rows * width) % 7.0).reshape(rows, width)
        weights = (torch.arange(examples * rows) % 3.0).reshape(examples, rows)
        indices = torch.arange(rows) if is_gathered else None

        def sums(x, weights):
            return xo.segment_reduce(x, counts=[rows], weights=weights, indices=indices)[0]

        def with_gradients():
            result, pullback = torch.func.vjp(torch.func.vmap(sums, (None, 0)), x, weights)
            return result, *pullback(torch.ones_like(result))

        # The process's own size would also show how malloc reuses the many pieces.
        found, peak = with_tensor_peak(with_gradients)
        assert x.nbytes < peak < examples * x.nbytes / 3
        expected = weights @ x, weights.sum(0)[:, None].expand_as(x), x.sum(1).expand_as(weights)
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def flags_at(address):
    pattern = r"(?ms)^(\w+)-(\w+) .*?^VmFlags:(.*?)$"
    maps = re.findall(pattern, Path("/proc/self/smaps").read_text())
    return next(
        flags.split() for low, high, flags in maps if int(low, 16) <= address < int(high, 16)
    )


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="the system has no huge pages"
)
@pytest.mark.parametrize("library", [name for name in ("jax", "torch") if name in backends.ALL])
def test_a_large_result_asks_for_huge_pages(library):
    x, counts = backends.ALL[library].asarray(np.ones(2, np.uint8)), np.int32([LARGE, 1])
    result = jax.block_until_ready(xo.repeat(x, counts))
    address = result.data_ptr() if library == "torch" else result.unsafe_buffer_pointer()
    assert "hg" in flags_at(address + LARGE // 2)
