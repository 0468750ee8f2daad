"""List every point of a grid where xla_ops is more than 1.2x slower than jitted jax.numpy."""

import argparse
import functools
import itertools
import math
import statistics

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_ops
from benchmarks.dense import diagonal_filled
from benchmarks.measure import restart_with_warm_allocator, seconds_for
from benchmarks.ragged import geometric_counts, jax_repeats
from benchmarks.work import jitted

SIZES = (10, 10**3, 10**5, 10**7)
DTYPES = ("uint8", "bfloat16", "float32", "float64")
# The lengths before and after the op's axis.
LAYOUTS = {"vector": (1, 1), "rows3": (1, 3), "rows64": (1, 64), "last": (16, 1), "middle": (16, 8)}
LIMIT = 1.2


def laid_out(size, layout):
    before, after = LAYOUTS[layout]
    return before, max(2, size // (before * after)), after


def ragged(rng, size, layout, mean):
    before, length, after = laid_out(size, layout)
    length = max(2, int(length / mean))
    counts = geometric_counts(rng, length, mean)
    return (before, length, after), (counts,), *jax_repeats(int(counts.sum()), 1)


def roll(rng, size, layout, traced):
    shape = laid_out(size, layout)
    shift = shape[1] // 3 + 1
    if traced:
        calls = (functools.partial(op, axis=1) for op in (xla_ops.roll, jnp.roll))
        return shape, (np.int32(shift),), *calls
    return shape, (), lambda x: xla_ops.roll(x, shift, 1), lambda x: jnp.roll(x, shift, 1)


def along_axis(ours, theirs):
    return lambda rng, size, layout: (laid_out(size, layout), (), ours, theirs)


def on_square(ours, theirs):
    return lambda rng, size, layout: ((math.isqrt(size),) * 2, (), ours, theirs)


# Each op makes the input's shape, the other arguments, our function and jax.numpy's.
OPS = {
    **{f"ragged{mean}": functools.partial(ragged, mean=mean) for mean in (0.1, 2, 12, 200)},
    "roll": functools.partial(roll, traced=False),
    "roll_traced": functools.partial(roll, traced=True),
    "shift": along_axis(
        lambda x: xla_ops.shift(x, 1, 1), lambda x: jnp.pad(x[:, :-1], ((0, 0), (1, 0), (0, 0)))
    ),
    "repeat": along_axis(lambda x: xla_ops.repeat(x, 2, 1), lambda x: jnp.repeat(x, 2, 1)),
    "tile": along_axis(lambda x: xla_ops.tile(x, (2, 1)), lambda x: jnp.tile(x, (2, 1))),
    "rot90": on_square(xla_ops.rot90, jnp.rot90),
    "fill": on_square(lambda x: xla_ops.fill(x, 7), lambda x: jnp.full_like(x, 7)),
    "fill_diagonal": on_square(
        lambda x: xla_ops.fill_diagonal(x, 7), functools.partial(diagonal_filled, jnp)
    ),
}
SQUARE_OPS = ("rot90", "fill", "fill_diagonal")

# Each context wraps a function, and says whether its arguments gain a leading axis.
CONTEXTS = {
    "jit": (lambda f: f, False),
    "vmap": (jax.vmap, True),
    "scan": (lambda f: lambda *arrays: lax.map(lambda example: f(*example), arrays), True),
    "fused": (lambda f: lambda x, *rest: jnp.tanh(f(2 * x, *rest) + 1).sum(axis=-1), False),
    "grad": (lambda f: jax.grad(lambda *arrays: jnp.sum(f(*arrays) ** 2)), False),
}
EXAMPLES = 4


def points():
    for op, size, layout in itertools.product(OPS, SIZES, LAYOUTS):
        if layout != "vector" and (op in SQUARE_OPS or size < 10**3):
            continue
        # The other dtypes and the contexts are crossed with two layouts, to keep the run short.
        crossed = layout in ("vector", "rows3")
        yield from ((op, size, layout, d, "jit") for d in DTYPES if crossed or d == "float32")
        if crossed and size >= 10**5:
            yield from ((op, size, layout, "float32", c) for c in CONTEXTS if c != "jit")


def time_ratio(calls):
    """Our time over jax.numpy's, and ours."""
    times = max(1, int(0.002 / min(seconds_for(call) for call in calls)))
    rounds = [[seconds_for(call, times) for call in calls] for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return ours / theirs, ours


def measure(op, size, layout, dtype, context):
    rng, (wrap, stacked) = np.random.default_rng(0), CONTEXTS[context]
    shape, others, *functions = OPS[op](rng, max(10, size // EXAMPLES) if stacked else size, layout)
    arrays = [rng.integers(0, 4, shape, np.uint8).astype(jnp.dtype(dtype)), *others]
    if stacked:
        arrays = [np.stack([array] * EXAMPLES) for array in arrays]
    with jax.enable_x64(dtype == "float64"):
        calls = [jitted(wrap(function), *arrays) for function in functions]
        ours, theirs = (np.asarray(call()) for call in calls)
        if not np.array_equal(ours, theirs):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5)
        # Noise must put a point over the limit three times running to get it listed.
        for _ in range(3):
            ratio, seconds = time_ratio(calls)
            if ratio <= LIMIT:
                break
    jax.clear_caches()
    return ratio, seconds


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("words", nargs="*", help="keep the points that have all of these fields")
    words = set(parser.parse_args(argv).words)
    chosen = [point for point in points() if words <= set(map(str, point))]
    if not chosen:
        parser.error(f"no point has all of {sorted(words)}; one is {next(points())}")
    ratios = []
    for point in chosen:
        ratio, seconds = measure(*point)
        ratios.append(ratio)
        if ratio > LIMIT:
            print(*point, f"{ratio:.2f}x slower, {seconds * 1e3:.3g} ms", flush=True)
    print(
        f"{sum(ratio > LIMIT for ratio in ratios)} of {len(ratios)} points are over {LIMIT}x; "
        f"xla_ops is {1 / statistics.geometric_mean(ratios):.2f}x as fast in the geometric mean."
    )


if __name__ == "__main__":
    restart_with_warm_allocator()
    main()
