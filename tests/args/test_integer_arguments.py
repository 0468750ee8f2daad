"""Integer arguments in every width and form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, loop_flip_head, loop_repeat, loop_shift, numbered

INTEGER_DTYPES = [
    *(jnp.int4, np.int8, np.int16, np.int32, np.int64),
    *(jnp.uint4, np.uint8, np.uint16, np.uint32, np.uint64),
]
each_integer_dtype = pytest.mark.parametrize("dtype", INTEGER_DTYPES, ids=lambda d: d.__name__)
M = numbered(2, 3)


@pytest.mark.parametrize(
    "written",
    [
        [1, 2],
        (1, 2),
        range(1, 3),
        np.uint8([1, 2]),
        np.array([1, 2], jnp.int4),
        np.array([1, 2], object),
        [np.uint64(1), np.array(2, np.int8)],
    ],
    ids=repr,
)
def test_several_integers(written, xp):
    x = xp.asarray(M)
    assert_same(xo.repeat(x, written, 0), np.repeat(M, [1, 2], 0))
    assert_same(xo.tile(x, written, strict=True), np.tile(M, (1, 2)))
    assert_same(xo.roll(x, written, (0, 1)), np.roll(M, (1, 2), (0, 1)))
    assert_same(xo.flip(x[None], written), M[None, ::-1, ::-1])
    assert_same(xo.rot90(x[None], 1, written), np.rot90(M)[None])


@each_integer_dtype
def test_one_integer(dtype, xp):
    x, one = xp.asarray(M), np.array(1, dtype)
    for written in (one, one[()]):
        assert_same(xo.repeat(x, written, written, output_size=np.uint8(3)), M)
        assert_same(xo.roll(x, written, written), np.roll(M, 1, 1))
        assert_same(xo.rot90(x, written), np.rot90(M))


def test_narrow_counts_do_not_wrap(xp):
    x, counts = np.int32([10, 20, 30]), np.uint8([200, 100, 50])
    expected = np.int32([10] * 200 + [20] * 100 + [30] * 50)
    assert_same(xo.repeat(xp.asarray(x), xp.asarray(counts)), expected)
    assert_same(jax.jit(lambda c: xo.repeat(x, c, output_size=350))(counts), expected)


@each_integer_dtype
def test_extreme_traced_counts(dtype):
    limits, x = jnp.iinfo(dtype), numbered(5)
    counts = [2, limits.min, limits.max, limits.max, limits.max]
    with jax.enable_x64(limits.bits == 64):
        result = jax.jit(lambda c: xo.repeat(x, c, output_size=300, check=False))(
            np.array(counts, dtype)
        )
    assert_same(result, loop_repeat(x, counts, 300))


@each_integer_dtype
def test_extreme_shifts(dtype):
    limits, x = jnp.iinfo(dtype), numbered(301)
    with jax.enable_x64(limits.bits == 64):
        for shift in (limits.min, limits.max):
            expected = np.roll(x, int(shift) % 301)
            assert_same(jax.jit(xo.roll)(x, np.array(shift, dtype)), expected)
            assert_same(xo.roll(jnp.asarray(x), np.array(shift, dtype)), expected)


@each_integer_dtype
def test_extreme_steps_turns_and_lengths(dtype):
    limits, x = jnp.iinfo(dtype), numbered(2, 9, 9)

    def calls(n):
        return (
            xo.shift(x, n, 1, batch_dims=1),
            xo.rot90(x, n, (1, 2), batch_dims=1),
            xo.roll(x, n, (1, 2), batch_dims=1),
        )

    def expected(x, n):
        return loop_shift(x, n, 0), np.rot90(x, n % 4), np.roll(x, n % 9, (0, 1))

    extremes = [int(limits.min), int(limits.max)]
    written = np.array(extremes, dtype)
    with jax.enable_x64(limits.bits == 64):
        for results in (calls(written), calls(extremes), jax.jit(calls)(written)):
            assert_same(results, np.stack(list(map(expected, x, extremes)), axis=1))
        flipped = jax.jit(lambda n: xo.flip(x, 1, lengths=n, batch_dims=1))(written)
    assert_same(flipped, [loop_flip_head(x[i], n, 0) for i, n in enumerate(extremes)])


def test_batched_sequences_mix_known_and_traced(x64):
    x = numbered(2, 3, 5)
    roll = jax.jit(lambda n: xo.roll(x, [[n, 3**50], (-1, n)], (1, 2), batch_dims=1))
    big = 2**32 - 1
    expected = [np.roll(x[0], (big % 3, 3**50 % 5), (0, 1)), np.roll(x[1], (-1, big % 5), (0, 1))]
    assert_same(roll(np.uint32(big)), expected)


def test_numpys_other_name_for_uint64():
    # NumPy picks `ulonglong` for this number by itself.
    huge = np.array(2**63 + 1)
    with jax.enable_x64(True):
        calls = jax.jit(lambda n: (xo.roll(M, n), xo.repeat(M, n, output_size=2, check=False)))
        assert [result.ravel().tolist() for result in calls(huge)] == [[4, 5, 6, 1, 2, 3], [1, 1]]


def test_traced_unsigned_shift_past_int32(x64):
    assert jax.jit(xo.roll)(jnp.arange(5), np.uint32(2**31 + 1)).tolist() == [1, 2, 3, 4, 0]


def test_huge_python_integers(xp):
    assert_same(xo.roll(xp.asarray(M), 6**40 + 1), np.roll(M, 1))
    assert_same(xo.rot90(xp.asarray(M), -(4**40) + 1), np.rot90(M))


def test_sequences_mix_known_and_traced(x64):
    roll = jax.jit(lambda n: xo.roll(M, [n, 3**40 + 1, n, n], (0, 1, 1, 1)))
    assert_same(roll(np.int32(2**31 - 1)), np.roll(M, (1, 0), (0, 1)))
    repeat = jax.jit(lambda n: xo.repeat(M, [np.uint8(1), n, 2**70], 1, output_size=5, check=False))
    assert_same(repeat(np.uint8(2)), np.repeat(M, [1, 2, 2], 1))


def test_equal_keys_of_other_types_are_still_refused():
    x = jnp.asarray(M)
    xo.rot90(x, 1)
    for k in (1.0, True):
        with pytest.raises(TypeError, match="`k`"):
            xo.rot90(x, k)


def test_a_traced_vector_is_described_whole():
    with pytest.raises(TypeError, match=r"`repeats` must be known.*of shape \(2,\)"):
        jax.jit(lambda counts: xo.repeat(np.ones((2, 2), "f"), counts, (0, 1)))(np.int32([1, 2]))
