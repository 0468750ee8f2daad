"""Inputs that some array library gets wrong, on every backend."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support import backends
from tests.support.helpers import run_python

V, M = np.int32([10, 20, 30]), np.int32([[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("call", "arrays", "expected"),
    [
        (
            lambda x, counts: xo.repeat(x, counts, output_size=350),
            (V, np.uint8([200, 100, 50])),
            [10] * 200 + [20] * 100 + [30] * 50,
        ),
        (
            lambda x, counts: xo.repeat(x, counts, output_size=5, check=False),
            (V, np.int32([1, 2, 0])),
            [10, 20, 20, 0, 0],
        ),
        (lambda x: xo.repeat(x, 2, output_size=4, fill_value=7), (V[:0],), [7, 7, 7, 7]),
        (lambda x: xo.repeat(x, [2, 0, 1]), (V,), [10, 10, 30]),
        (xo.roll, (np.arange(5), np.uint32(2**31 + 1)), [1, 2, 3, 4, 0]),
        (lambda x: xo.roll(x, 1, (0, 1)), (M,), [[6, 4, 5], [3, 1, 2]]),
        (lambda x: xo.flip(x, -1), (M.astype(np.uint16),), [[3, 2, 1], [6, 5, 4]]),
        (
            lambda x: xo.fill_diagonal(x[:, :2], 1, wrap=True),
            (np.zeros((7, 4), np.int32),),
            [[1, 0], [0, 1], [0, 0], [1, 0], [0, 1], [0, 0], [1, 0]],
        ),
    ],
)
def test_right_values(call, arrays, expected, backend):
    assert backend.to_numpy(call(*map(backend.asarray, arrays))).tolist() == expected


@pytest.mark.parametrize(
    ("call", "x", "error"),
    [
        (lambda x: xo.repeat(x, [2, -1, 2]), V, ValueError),
        (lambda x: xo.roll(x, (1, 2), 1), M, ValueError),
        (lambda x: xo.rot90(x, 1.5), M, TypeError),
        (lambda x: xo.fill(x, 300), M.astype(np.uint8), ValueError),
    ],
)
def test_errors_instead_of_wrong_values(call, x, error, backend):
    with pytest.raises(error):
        call(backend.asarray(x))


ABSURD_SIZES = """
import resource
import time

import numpy as np

import xla_ops as xo
from tests.support import backends

inputs = [(b.name, b.asarray(np.ones((1, 4), np.int32))) for b in backends.ALL.values()]
resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
view = np.broadcast_to(np.int32(1), (2**30, 2**30))
calls = [
    lambda x: xo.repeat(x, [2**62] * 4),
    lambda x: xo.repeat(x, 2**46),
    lambda x: xo.repeat(x, x[0, :], output_size=2**60, check=False),
    lambda x: xo.repeat(x, [2**62], 1, batch_dims=1),
    lambda x: xo.repeat_interleave(x[0, :], output_size=2**60, fill_value=0),
    lambda x: xo.segments(x, output_size=2**60),
    lambda x: xo.tile(x, (2**40, 2**40)),
    *(lambda _, op=op: op(view) for op in (xo.flip, xo.rot90, xo.zero)),
    *(lambda _, op=op: op(view, 1) for op in (xo.roll, xo.fill, xo.fill_diagonal)),
]
for name, x in inputs:
    for call in calls:
        try:
            call(x)
        except ValueError as error:
            print(name, "2**48" in str(error))
"""


@pytest.mark.slow
def test_absurd_sizes_are_refused_within_capped_memory_and_time():
    printed = run_python("-c", ABSURD_SIZES).splitlines()
    assert printed == [f"{name} True" for name in backends.ALL for _ in range(13)]


@pytest.mark.parametrize("far", [np.int64(2**31), np.int64(2**62), 2**70], ids=str)
def test_unchecked_offsets_are_clipped_however_large(far, backend):
    x = backend.asarray(np.arange(1, 6, dtype=np.float32))
    options = {"offsets": [-far, 2, far], "check": False}
    assert backend.to_numpy(xo.segment_reduce(x, **options)).tolist() == [3, 12]
    rows = xo.unpack(x, max_length=3, **options)
    assert backend.to_numpy(rows).tolist() == [[1, 2, 0], [3, 4, 5]]
    assert backend.to_numpy(xo.pack(rows, output_size=5, **options)).tolist() == [1, 2, 3, 4, 5]
    layout = xo.segments(output_size=5, **options)
    assert (layout.ids.tolist(), bool(layout.ok)) == ([0, 0, 1, 1, 1], False)


def test_large_offsets_beside_traced_entries():
    def sums(*offsets):
        return xo.segment_reduce(jnp.arange(1.0, 6), offsets=list(offsets), check=False)

    assert jax.jit(lambda n: sums(1, 2, n))(np.uint32(2**31)).tolist() == [2, 12]
    assert jax.jit(lambda n: sums(0, n, 2**70))(2).tolist() == [3, 12]
    assert jax.jit(lambda n: sums(n, 2**40))(0).tolist() == [15]


@pytest.mark.parametrize("numbers", [range(10**12), range(10**30), [range(10**12)]], ids=str)
@pytest.mark.parametrize(
    ("op", "name", "others"),
    [
        ("roll", "shift", {"axis": 0}),
        ("flip", "axis", {}),
        ("tile", "reps", {}),
        ("repeat", "repeats", {}),
        ("pack", "offsets", {}),
        ("shift", "fill_value", {"steps": 1, "axis": 0}),
        ("fill_quantized", "scale", {"value": 1, "zero_point": 0}),
        ("segments", "counts", {}),
    ],
)
def test_an_endless_range_is_not_read(op, name, others, numbers, xp):
    x = [] if op == "segments" else [xp.asarray(M)]
    with pytest.raises(ValueError, match=f"^{op}: `{name}` has far too many entries, got range"):
        getattr(xo, op)(*x, **others, **{name: numbers})


def test_a_long_range_that_suits_x_is_read():
    x = np.ones(2**20 + 1, np.int8)
    assert xo.segment_reduce(x, offsets=range(len(x) + 1)).sum() == len(x)
    assert xo.segment_reduce(x[:4], offsets=range(len(x) + 1), check=False).sum() == 4
