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
from benchmarks import graphs, programs, regrouping
from benchmarks.images import turned
from benchmarks.measure import restart_with_warm_allocator, seconds_for
from benchmarks.ragged import geometric_counts, jax_repeats, segments_by_hand
from benchmarks.work import jitted

SIZES = (10, 10**3, 10**5, 10**7)
DTYPES = ("uint8", "bfloat16", "float32", "float64")
# The lengths before and after the op's axis.
LAYOUTS = {
    "vector": (1, 1),
    "rows3": (1, 3),
    "rows64": (1, 64),
    "last": (16, 1),
    "middle": (16, 8),
    "pixels": (16, 4),
}
LIMIT = 1.2


def laid_out(size, layout):
    before, after = LAYOUTS[layout]
    return before, max(2, size // (before * after)), after


def ragged(rng, size, layout, mean):
    before, length, after = laid_out(size, layout)
    length = max(2, int(length / mean))
    counts = geometric_counts(rng, length, mean)
    return (before, length, after), (counts,), *jax_repeats(int(counts.sum()), 1)


def regrouped(rng, size, layout, op):
    """Runs of mean 5 along the first axis, or padded to 20."""
    _, length, after = laid_out(size, layout)
    runs = max(1, length // (20 if op in ("pack", "unpack") else 5))
    counts = np.minimum(geometric_counts(rng, runs, 5) + (np.arange(runs) == 0), 20).astype("i4")
    total = int(counts.sum())
    ours, theirs = {
        "pack": (
            lambda x, n: xla_ops.pack(x, n, output_size=total),
            functools.partial(regrouping.packed_by_hand, total),
        ),
        "unpack": (
            lambda x, n: xla_ops.unpack(x, n, max_length=20),
            functools.partial(regrouping.unpacked_by_hand, 20),
        ),
        "segments": (
            lambda x, n: x + sum(xla_ops.segments(n, output_size=total)[:2])[:, None],
            lambda x, n: (
                x + sum(segments_by_hand(total, jnp, n, total_repeat_length=total))[:, None]
            ),
        ),
        "segment_sum": (
            lambda x, n: xla_ops.segment_reduce(x, counts=n).astype(x.dtype),
            functools.partial(regrouping.reduced_by_hand, "sum"),
        ),
        "segment_max": (
            lambda x, n: jnp.maximum(xla_ops.segment_reduce(x, "max", counts=n), 0),
            lambda x, n: jnp.maximum(regrouping.reduced_by_hand("max", x, n), 0),
        ),
    }[op]
    return (runs, 20, after) if op == "pack" else (total, after), (counts,), ours, theirs


def on_entries(rng, size, layout, op):
    """Runs of mean 5 along the first axis. The peer gets sorted ids for nothing."""
    shape, (counts,), *_ = regrouped(rng, size, layout, "segment_sum")
    ids, total = np.repeat(np.arange(len(counts), dtype=np.int32), counts), shape[0]
    if op == "gather_sum":
        return (
            (len(counts), shape[1]),
            (counts, ids, rng.integers(0, len(counts), total, np.int32)),
            lambda x, n, _, i: xla_ops.segment_reduce(x, counts=n, indices=i).astype(x.dtype),
            lambda x, n, ids, i: graphs.summed_by_ids(x[i], ids, len(n)),
        )
    if op == "segment_cumsum":

        def scanned(x, _, begins):
            # On JAX 0.10, a scan that writes bfloat16 takes quadratic time.
            wide = x.astype("float32") if x.dtype == jnp.bfloat16 else x
            return graphs.scanned(wide, begins).astype(x.dtype)

        return (
            shape,
            (counts, np.diff(ids, prepend=-1) > 0),
            lambda x, n, _: xla_ops.segment_cumsum(x, counts=n).astype(x.dtype),
            scanned,
        )
    mask = (rng.random(total) < 0.5) | (np.arange(total) == 0)
    kept = int(mask.sum())
    return (
        shape,
        (mask,),
        lambda x, mask: xla_ops.compress(x, where=mask, axis=0, output_size=kept),
        lambda x, mask: x[jnp.nonzero(mask, size=kept)],
    )


def moved(rng, size, layout, ours, theirs, traced=False):
    """By a third of the axis."""
    shape = laid_out(size, layout)
    distance = shape[1] // 3 + 1
    if traced:
        return shape, (np.int32(distance),), ours, theirs
    return shape, (), lambda x: ours(x, distance), lambda x: theirs(x, distance)


def by(ours, theirs, traced=False):
    return functools.partial(moved, ours=ours, theirs=theirs, traced=traced)


def along_axis(ours, theirs):
    return lambda rng, size, layout: (laid_out(size, layout), (), ours, theirs)


def on_planes(ours, theirs, *others):
    def make(rng, size, layout):
        before, area, after = laid_out(size, layout)
        return (before, *[math.isqrt(area) + 1] * 2, after), others, ours, theirs

    return make


def padded_before(x, steps, mode):
    return jnp.pad(x[:, :-steps], ((0, 0), (steps, 0), (0, 0)), mode)


def shifted_by(x, steps):
    return jnp.where((jnp.arange(x.shape[1]) >= steps)[:, None], jnp.roll(x, steps, 1), 0)


def eye_like(x):
    return jnp.eye(x.shape[1], dtype=bool)[:, :, None]


ROLLS = [functools.partial(op, axis=1) for op in (xla_ops.roll, jnp.roll)]
REGROUPING = ("segments", "segment_sum", "segment_max", "pack", "unpack")
ON_ENTRIES = ("gather_sum", "segment_cumsum", "compress")
# Each op makes the input's shape, the other arguments, our function and jax.numpy's.
OPS = {
    **{f"ragged{mean}": functools.partial(ragged, mean=mean) for mean in (0.1, 2, 12, 200)},
    **{op: functools.partial(regrouped, op=op) for op in REGROUPING},
    **{op: functools.partial(on_entries, op=op) for op in ON_ENTRIES},
    "segment_positions": along_axis(
        lambda x: x + xla_ops.segment_positions(x[..., 0].astype("i4"))[..., None],
        lambda x: x + programs.positions(x[..., 0].astype("i4"))[..., None],
    ),
    "roll": by(*ROLLS),
    "roll_traced": by(*ROLLS, traced=True),
    "shift": by(lambda x, n: xla_ops.shift(x, n, 1), lambda x, n: padded_before(x, n, "constant")),
    "shift_traced": by(lambda x, n: xla_ops.shift(x, n, 1), shifted_by, traced=True),
    "shift_edge": by(
        lambda x, n: xla_ops.shift(x, n, 1, mode="edge"), lambda x, n: padded_before(x, n, "edge")
    ),
    "flip": along_axis(lambda x: xla_ops.flip(x, 1), lambda x: jnp.flip(x, 1)),
    "flip_where": by(
        lambda x, n: xla_ops.flip(x, 1, where=n > 0),
        lambda x, n: jnp.where(n > 0, jnp.flip(x, 1), x),
        traced=True,
    ),
    "flip_lengths": by(
        lambda x, n: xla_ops.flip(x, 1, lengths=n),
        jax.vmap(programs.flipped_head, (0, None)),
        traced=True,
    ),
    "repeat": along_axis(lambda x: xla_ops.repeat(x, 2, 1), lambda x: jnp.repeat(x, 2, 1)),
    "tile": along_axis(lambda x: xla_ops.tile(x, (2, 1)), lambda x: jnp.tile(x, (2, 1))),
    "atleast": along_axis(
        lambda x: xla_ops.atleast_3d(x.ravel()), lambda x: jnp.atleast_3d(x.ravel())
    ),
    "fill": along_axis(lambda x: xla_ops.fill(x, 7), lambda x: jnp.full_like(x, 7)),
    "fill_where": along_axis(
        lambda x: xla_ops.fill(x, 7, where=x > 2), lambda x: jnp.where(x > 2, 7, x)
    ),
    "zero": along_axis(xla_ops.zero, jnp.zeros_like),
    "fill_quantized": along_axis(
        lambda x: x + xla_ops.fill_quantized(x.astype("i1"), 2.0, scale=0.5, zero_point=3),
        lambda x: x + jnp.full(x.shape, 7, "i1"),
    ),
    "rot90": on_planes(lambda x: xla_ops.rot90(x, 1, (1, 2)), lambda x: jnp.rot90(x, 1, (1, 2))),
    "rot90_traced": on_planes(
        lambda x, k: xla_ops.rot90(x, k, (1, 2)), jax.vmap(turned, (0, None)), np.int32(3)
    ),
    "fill_diagonal": on_planes(
        lambda x: xla_ops.fill_diagonal(x, 7, axes=(1, 2)), lambda x: jnp.where(eye_like(x), 7, x)
    ),
    "add_diagonal": on_planes(
        lambda x: xla_ops.add_diagonal(x, 7, axes=(1, 2)),
        lambda x: x + 7 * eye_like(x).astype(x.dtype),
    ),
}

# Each context wraps a function, and says whether its arguments gain a leading axis.
CONTEXTS = {
    "alone": (lambda f: f, False),
    "between": (lambda f: lambda x, *rest: f(2 * x, *rest) + 1, False),
    "vmap": (jax.vmap, True),
    "scan": (lambda f: lambda *arrays: lax.map(lambda example: f(*example), arrays), True),
    "reduced": (lambda f: lambda x, *rest: jnp.tanh(f(2 * x, *rest) + 1).sum(axis=-1), False),
    "grad": (lambda f: jax.grad(lambda *arrays: jnp.sum(f(*arrays) ** 2)), False),
}
EXAMPLES = 4


def points():
    for op, size, layout in itertools.product(OPS, SIZES, LAYOUTS):
        lacks_layout = op in REGROUPING + ON_ENTRIES and LAYOUTS[layout][0] > 1
        if lacks_layout or (layout != "vector" and size < 10**5):
            continue
        # The other dtypes and contexts are crossed with two layouts, to keep the run short.
        crossed = layout in ("vector", "rows3") and size >= 10**5
        for dtype in DTYPES if crossed else ["uint8" if layout == "pixels" else "float32"]:
            contexts = CONTEXTS if crossed and dtype == "float32" else ("alone", "between")
            yield from ((op, size, layout, dtype, context) for context in contexts)


def time_ratio(calls):
    """Our time over jax.numpy's, and ours."""
    first = [seconds_for(call) for call in calls]
    if first[1] > max(3 * first[0], 0.02):  # Slow to time again, and beyond any noise.
        return first[0] / first[1], first[0]
    times = max(1, int(0.002 / min(first)))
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
        # One copy for both, since where it lies can change the speed of XLA's pads several times.
        arrays = list(map(jnp.asarray, arrays))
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
