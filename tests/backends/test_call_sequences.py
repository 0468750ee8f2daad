"""Random sequences of eager calls that share shapes and dtypes: no plan may serve a wrong call."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_ops as xo
from tests.support.helpers import (
    assert_same,
    for_each_example,
    loop_diagonal,
    loop_flip_head,
    loop_repeat,
    loop_segments,
    loop_shift,
)

# Equal sizes, so that a key of too little would confuse them.
SHAPES = [(3, 3), (3, 3, 1)]
DTYPES = [np.float32, np.int32]
CALLS = 400


class Draw(random.Random):
    def integers(self, low=-4, high=4):
        return np.int32([self.randint(low, high) for _ in range(3)])

    def counts(self):
        """Their sum is 3 or 4, so that calls often agree in the shape of their result."""
        return np.bincount(self.choices(range(3), k=self.randint(3, 4)), minlength=3).astype("i4")

    def axis(self):
        return self.choice([0, 1])

    def value(self):
        return self.choice([0, 0.0, -0.0, 1, 1.0, True, 2.5, -3])


def repeat(draw, own, x):
    count, axis = draw.choice([1, 2, draw.counts()]), draw.axis()
    written = own(count) if np.ndim(count) and draw.random() < 0.5 else count
    if draw.random() < 0.5:
        return xo.repeat(own(x), written, axis), np.repeat(x, count, axis)
    value = draw.value()
    result = xo.repeat(own(x), written, axis, output_size=6, fill_value=value)
    return result, loop_repeat(x, count, 6, axis, value)


def indices(draw, own, x):
    counts = draw.counts()
    if draw.random() < 0.5:
        return xo.repeat_interleave(own(counts)), np.repeat(np.int32([0, 1, 2]), counts)
    offsets = np.cumulative_sum(counts, dtype=np.int32, include_initial=True)
    written = draw.choice([{"counts": own(counts)}, {"offsets": own(offsets)}])
    return xo.segments(**written).positions, loop_segments(counts, counts.sum())[1]


def tile(draw, own, x):
    reps = draw.choice([2, (2,), [2, 1], (1, 2), (2, 1)])
    return xo.tile(own(x), reps), np.tile(x, reps)


def flip(draw, own, x):
    if draw.random() < 0.5:
        axis = draw.choice([None, 0, -1, (0, 1), ()])
        return xo.flip(own(x), axis), np.flip(x, axis)
    length, axis = draw.randint(0, 3), draw.axis()
    return xo.flip(own(x), axis, lengths=length), loop_flip_head(x, length, axis)


def rot90(draw, own, x):
    k, axes = draw.randint(-5, 5), draw.choice([(0, 1), (1, 0)])
    return xo.rot90(own(x), k, axes), np.rot90(x, k, axes)


def roll(draw, own, x):
    shifts = draw.integers()
    if draw.random() < 0.3:
        return xo.roll(own(x), shifts, 1, batch_dims=1), for_each_example(np.roll, 1)(x, shifts)
    axis = draw.choice([None, 0, 1, (0, 1), (1, 1)])
    written = shifts[: np.size(axis)].tolist()
    return xo.roll(own(x), written, axis), np.roll(x, written, axis)


def shift(draw, own, x):
    steps, axis, value = draw.randint(-4, 4), draw.axis(), draw.value()
    ids = draw.choice([None, draw.integers(0, 1)])
    result = xo.shift(own(x), steps, axis, fill_value=value, segment_ids=ids)
    return result, loop_shift(x, steps, axis, value, ids)


def fill(draw, own, x):
    value, mask = draw.value(), draw.integers().reshape(3, *[1] * (x.ndim - 1)) > 0
    filled = np.full_like(x, value)
    return draw.choice(
        [
            lambda: (xo.zero(own(x)), np.zeros_like(x)),
            lambda: (xo.fill(own(x), value), filled),
            lambda: (xo.fill(own(x), value, where=mask), np.where(mask, filled, x)),
        ]
    )()


def fill_diagonal(draw, own, x):
    value, options = draw.value(), {"offset": draw.randint(0, 1), "axes": (0, 1)}
    return xo.fill_diagonal(own(x), value, **options), loop_diagonal(x, value, **options)


def fill_quantized(draw, own, x):
    codes, value, point = x.astype(np.int8), draw.uniform(-90, 90), draw.randint(-9, 9)
    code = np.clip(np.round(np.float32(value) / np.float32(0.5)) + point, -128, 127)
    result = xo.fill_quantized(own(codes), value, scale=0.5, zero_point=point)
    return result, np.full_like(codes, code)


def atleast(draw, own, x):
    op, part = draw.choice(["atleast_1d", "atleast_2d", "atleast_3d"]), draw.choice([x, x[0]])
    return getattr(xo, op)(own(part)), getattr(np, op)(part)


OPS = [
    *(repeat, indices, tile, flip, rot90, roll, shift),
    *(fill, fill_diagonal, fill_quantized, atleast),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.sampled
def test_each_result_follows_from_its_own_call(seed):
    draw = Draw(seed)
    for _ in range(CALLS):
        values = draw.choices(range(1, 99), k=9)
        x = np.array(values, draw.choice(DTYPES)).reshape(draw.choice(SHAPES))
        # Planners serve every library, so NumPy's calls are mixed in.
        own = draw.choice([jnp.asarray, jnp.asarray, np.array])
        result, expected = draw.choice(OPS)(draw, own, x)
        assert isinstance(result, np.ndarray if own is np.array else jax.Array)
        assert_same(result, expected)


@pytest.mark.parametrize("twin", [1.0, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: xo.repeat(x, n),
        lambda x, n: xo.repeat(x, 2, n),
        lambda x, n: xo.repeat(x[:1, :1], 1, output_size=n),
        lambda x, n: xo.repeat(x, [1, 1], 1, batch_dims=n),
        lambda x, n: xo.tile(x, (2, n)),
        lambda x, n: xo.flip(x, (0, n)),
        lambda x, n: xo.flip(x, 0, lengths=n),
        lambda x, n: xo.rot90(x, 1, (0, n)),
        lambda x, n: xo.roll(x, n),
        lambda x, n: xo.roll(x, 1, [n]),
        lambda x, n: xo.shift(x, 1, n),
        lambda x, n: xo.fill_diagonal(x, 0, offset=n),
    ],
)
def test_a_planned_integer_does_not_admit_its_equals(call, twin):
    x = jnp.ones((2, 2))
    call(x, 1)
    with pytest.raises(TypeError, match="takes integers"):
        call(x, twin)


def test_a_plan_outlives_a_change_of_x64():
    long = jax.ShapeDtypeStruct((2**31,), np.uint8)
    for call in (lambda x: xo.shift(x, 1, 0), lambda x: xo.flip(x, lengths=1)):
        with jax.enable_x64(True):
            assert jax.eval_shape(call, long).shape == long.shape
        with pytest.raises(ValueError, match="jax_enable_x64"):
            jax.eval_shape(call, long)
