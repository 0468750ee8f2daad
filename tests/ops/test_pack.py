"""`pack` and `unpack`, beyond the tables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.test_util import check_grads

import xla_ops as xo
from tests.support.backends import from_dask, needs_dask, to_dask
from tests.support.helpers import assert_same, built_for, loop_pack, loop_unpack, numbered

ROWS, LINE = numbered(3, 2), numbered(5)


def test_known_lengths_size_the_result(backend):
    packed = xo.pack(backend.asarray(ROWS), [2, 0, 1])
    assert backend.to_numpy(packed).tolist() == [1, 2, 5]
    rows = xo.unpack(packed, offsets=np.uint8([0, 2, 2, 3]))
    assert backend.to_numpy(rows).tolist() == [[1, 2], [0, 0], [5, 0]]


def test_wild_lengths_have_their_stated_results(backend):
    rows, line = backend.asarray(ROWS), backend.asarray(LINE)
    options = {"fill_value": -1, "check": False}
    packed = xo.pack(rows, [3, -4, 2**70], output_size=4, **options)
    assert backend.to_numpy(packed).tolist() == [1, 2, -1, 5]
    unpacked = xo.unpack(line, [3, -4, 1, 9, 1], max_length=2, **options)
    assert backend.to_numpy(unpacked).tolist() == [[1, 2], [-1, -1], [4, -1], [5, -1], [-1, -1]]


@pytest.mark.thinned("platform")
@pytest.mark.parametrize("platform", ["native", "cpu", "cuda", "tpu"])
@pytest.mark.parametrize(
    ("shape", "size", "dtype"),
    [
        ((3000, 7), 9000, np.float32),
        ((400, 70), 9000, np.uint8),
        ((5, 900, 3), 2000, jnp.bfloat16),
        ((50, 9, 40), 200, np.complex64),
    ],
)
@pytest.mark.sampled
def test_every_lowering_matches_a_loop(platform, shape, size, dtype):
    rng, (runs, width) = np.random.default_rng(0), shape[:2]
    x = rng.integers(0, 99, shape).astype(dtype)
    batch = np.int32([rng.integers(-1, top, runs) for top in (2, width, 2 * width)])
    batch[2, runs // 2 :] = 2**31 - 1

    def there_and_back(x, lengths):
        packed = xo.pack(x, lengths, output_size=size, fill_value=101, check=False)
        return packed, xo.unpack(packed, lengths, max_length=width + 1, fill_value=102, check=False)

    single = built_for(platform, there_and_back, x, batch[0])
    xs = np.stack([x] * 3)
    together = built_for(platform, jax.vmap(there_and_back), xs, batch)(xs, batch)
    for example, lengths in enumerate(batch):
        packed = loop_pack(x, lengths, size, 101)
        expected = packed, loop_unpack(packed, lengths, width + 1, 102)
        for alone, batched, wanted in zip(single(x, lengths), together, expected, strict=True):
            assert_same(alone, wanted)
            assert_same(batched[example], wanted)


@pytest.mark.parametrize("value", [np.float32(0.5), np.float32([0.5, 2])], ids=["scalar", "entry"])
@pytest.mark.parametrize("op", ["pack", "unpack"])
@pytest.mark.sampled
def test_gradients_ignore_nan_in_the_padding(op, value):
    lengths, rows = np.int32([2, 0, 4]), numbered(3, 3, 2) / 9
    x = loop_pack(rows, [2, 0, 3], 5) if op == "unpack" else rows
    x = np.concat([x, x[:1], x[:1] * np.nan]) if op == "unpack" else x
    if op == "pack":
        x[0, 2] = x[1] = np.nan
    size = {"output_size": 7} if op == "pack" else {"max_length": 3}

    def call(x, value):
        return jnp.sin(getattr(xo, op)(x, lengths, fill_value=value, check=False, **size))

    check_grads(call, (x, value), order=2, eps=1e-2)
    assert not np.asarray(jax.grad(lambda x: call(x, value).sum())(x))[np.isnan(x)].any()


def test_a_narrow_fill_value_sums_its_gradient_in_float32():
    x, value = jnp.ones(2, jnp.bfloat16), jnp.ones((), jnp.bfloat16)
    total = jax.grad(lambda v: xo.unpack(x, [2], max_length=1002, fill_value=v).astype("f4").sum())
    assert total(value) == 1000


def test_the_default_padding_suits_any_dtype():
    assert xo.unpack(np.array(["a", "b", "c"]), [1, 2]).tolist() == [["a", ""], ["b", "c"]]


@pytest.mark.parametrize(
    ("call", "way_out"),
    [(lambda n: xo.pack(ROWS, n), "output_size="), (lambda n: xo.unpack(LINE, n), "max_length=")],
)
def test_traced_lengths_need_a_size(call, way_out):
    with pytest.raises(TypeError, match=way_out):
        jax.jit(call)(np.int32([1, 1, 1]))


CHECKED = {
    "pack": lambda x, n: xo.pack(x(ROWS), n, output_size=5, check=True),
    "unpack": lambda x, n: xo.unpack(x(LINE), n, max_length=2, check=True),
}


@needs_dask
@pytest.mark.parametrize("op", CHECKED)
@pytest.mark.parametrize(
    ("lengths", "message"),
    [([1, -1, 0], "negative"), ([0, 3, 0], "run.*more than.* 2"), ([2, 2, 2], "sums to.* 5")],
)
def test_check_reports_traced_lengths(op, lengths, message):
    checked = jax.jit(checkify.checkify(lambda n: CHECKED[op](jnp.asarray, n)))
    assert checked(np.int32([2, 2, 1]))[0].get() is None
    with pytest.raises(ValueError, match=f"{op}: `lengths`.*{message}"):
        checked(np.int32(lengths))[0].throw()
    with pytest.raises(ValueError, match=f"{op}: `lengths`.*{message}"):
        from_dask(CHECKED[op](to_dask, to_dask(lengths)))
