"""Print what the default check costs: each call's time over that of the same call with check=False.

Set XLA_OPS_NATIVE=0 for the portable lowerings, or JAX_NUM_CPU_DEVICES=4 for a mesh.
"""

import argparse
import fnmatch
import functools
import sys

import jax
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

import xla_ops as xo
from benchmarks import graphs, jobs, measure, ragged
from benchmarks.work import jitted

DEVICES, STEPS = 4, 1000


def counts_for(rng, mean, rows=None):
    """Their number and their sum divide among the devices."""
    counts = ragged.geometric(mean)(rng, rows or ragged.OUTPUTS)
    counts = counts[: max(len(counts) // DEVICES * DEVICES, 1)]
    counts[-1] += -counts.sum() % DEVICES
    return counts, int(counts.sum())


def floats(rng, *shape):
    return rng.random(shape, np.float32)


# Each of these gives a function of `check` and arrays, and those arrays.


def repeat(rng, mean, *row):
    counts, size = counts_for(rng, mean, ragged.OUTPUTS // int(np.prod(row)))
    arrays = floats(rng, len(counts), *row), counts
    return lambda check, x, n: xo.repeat(x, n, 0, output_size=size, check=check), arrays


def repeat_gradient(rng, mean, *row):
    call, (x, counts) = repeat(rng, mean, *row)

    def gradient(check, cotangent, x, counts):
        return jax.vjp(lambda x: call(check, x, counts), x)[1](cotangent)[0]

    return gradient, (floats(rng, int(counts.sum()), *row), x, counts)


def along_runs(op, rng, mean):
    counts, size = counts_for(rng, mean)
    return lambda check, x, n: op(x, counts=n, check=check), (floats(rng, size), counts)


def sum_by_offsets(rng, mean):
    counts, size = counts_for(rng, mean)
    arrays = floats(rng, size), np.cumulative_sum(counts, dtype=np.int32, include_initial=True)
    return lambda check, x, o: xo.segment_reduce(x, offsets=o, check=check), arrays


def pack(rng, mean):
    lengths = np.minimum(counts_for(rng, mean)[0], 4 * mean)
    arrays = floats(rng, len(lengths), 4 * mean), lengths
    return lambda check, x, n: xo.pack(x, n, output_size=ragged.OUTPUTS, check=check), arrays


def unpack(rng, mean):
    lengths = np.minimum(counts_for(rng, mean, ragged.OUTPUTS // 4)[0], 4 * mean)
    arrays = floats(rng, ragged.OUTPUTS // 4), lengths
    return lambda check, x, n: xo.unpack(x, n, max_length=4 * mean, check=check), arrays


def compress(rng):
    def call(check, x):
        return xo.compress(x, where=x < 0.49, output_size=len(x) // 2, check=check)

    return call, (floats(rng, ragged.OUTPUTS),)


def group(rng):
    ids = graphs.power_law(rng, 2000, ragged.OUTPUTS // 4)
    return lambda check, ids: xo.group(ids, 2000, check=check)[:2], (ids,)


def gathered(check, x, weights, senders, degrees):
    return xo.segment_reduce(x, counts=degrees, indices=senders, weights=weights, check=check)


def gather(rng, width):
    x, weights, senders, _, degrees = graphs.operands(rng, width, 1)[0]
    return gathered, (x, weights, senders, degrees)


def convolution(rng, width=50, classes=8):
    def step(check, features, labels, *rest):
        loss = functools.partial(jobs.convolution_loss, functools.partial(gathered, check))
        return jobs.step(loss)(rest[3:], features, rest[0], labels, *rest[1:3])

    x, *edges = gather(rng, width)[1]
    layers = (floats(rng, width, outputs) / width for outputs in (width, width, classes))
    return step, (x, rng.integers(0, classes, len(x), np.int32), *edges, *layers)


LARGE = {
    **{f"ragged_{mean}": functools.partial(repeat, mean=mean) for mean in (1, 2, 5, 100)},
    "ragged_rows64": lambda rng: repeat(rng, 4, 64),
    **{f"ragged_grad_{mean}": functools.partial(repeat_gradient, mean=mean) for mean in (1, 5)},
    **{
        f"{name}_{mean}": functools.partial(along_runs, op, mean=mean)
        for name, op, mean in [
            ("segment_sum", xo.segment_reduce, 1),
            ("segment_sum", xo.segment_reduce, 5),
            ("cumsum", xo.segment_cumsum, 20),
            ("softmax", xo.segment_softmax, 20),
        ]
    },
    "offsets_sum_5": functools.partial(sum_by_offsets, mean=5),
    "pack_20": functools.partial(pack, mean=20),
    "unpack_20": functools.partial(unpack, mean=20),
    "compress": compress,
    "group": group,
    **{f"gather_{width}": functools.partial(gather, width=width) for width in (1, 16, 128)},
    "job_convolution_50": convolution,
}


def scanned(call):
    def steps(check, x, *rest):
        return lax.scan(lambda x, _: (call(check, x, *rest), None), x, length=STEPS)[0]

    return steps


def small_calls():
    """For each: the function, its arrays, and how many ops it runs."""
    x, ones = np.ones(8, np.float32), np.ones(8, np.int32)
    calls = {
        "repeat": (lambda check, x, n: xo.repeat(x, n, output_size=8, check=check), (x, ones)),
        "gather": (gathered, (x, x, ones, ones)),
    }
    for name, (call, arrays) in calls.items():
        yield f"small_{name}", call, arrays, 1
        yield f"scan_{name}", scanned(call), arrays, STEPS


def with_and_without(call, arrays, rounds):
    """The seconds with the default check, and with `check=False`."""
    calls = {check: jitted(functools.partial(call, check), *arrays) for check in (None, False)}
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-5), *(c() for c in calls.values())
    )
    return measure.take_turns(calls, rounds).values()


def placed(arrays):
    """On several devices, the first array is sharded along its first axis."""
    if jax.device_count() == 1:
        return arrays
    mesh = jax.sharding.Mesh(jax.devices(), "devices")
    specs = [PartitionSpec("devices"), *[PartitionSpec()] * (len(arrays) - 1)]
    return [jax.device_put(a, NamedSharding(mesh, s)) for a, s in zip(arrays, specs, strict=True)]


def sliced_matrix(rng, rounds):
    """The seconds for ten rows of a matrix of ten million entries, and for those rows alone."""
    counts, size = counts_for(rng, 100, int(2.5 * ragged.OUTPUTS))
    middle = len(counts) // 2
    offsets = np.cumulative_sum(counts, dtype=np.int32, include_initial=True)[middle : middle + 11]
    x, indices, data = (
        floats(rng, 1000, 16),
        rng.integers(0, 1000, size, np.int32),
        floats(rng, size),
    )
    own = slice(offsets[0], offsets[-1])

    def product(x, offsets, indices, data):
        return xo.segment_reduce(x, offsets=offsets, indices=indices, weights=data)

    calls = {
        "sliced": jitted(product, x, offsets, indices, data),
        "alone": jitted(product, x, offsets - offsets[0], indices[own], data[own]),
    }
    np.testing.assert_allclose(calls["sliced"](), calls["alone"](), rtol=1e-5)
    return measure.take_turns(calls, rounds).values()


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checks", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help="names, or patterns such as 'pack*'")
    parser.add_argument("--rounds", type=int, default=21, help="timings of each call")
    options = parser.parse_args(argv)

    def is_chosen(name):
        return any(fnmatch.fnmatch(name, pattern) for pattern in options.rows)

    for name in filter(is_chosen, LARGE):
        call, arrays = LARGE[name](np.random.default_rng(0))
        checked, unchecked = with_and_without(call, placed(arrays), options.rounds)
        print(f"{name:<20} {checked / unchecked:.2f}x, in {1e3 * checked:.2f} ms", flush=True)
    for name, call, arrays, ops in small_calls():
        if is_chosen(name):
            checked, unchecked = with_and_without(call, arrays, 5 * options.rounds)
            print(f"{name:<20} {1e6 * (checked - unchecked) / ops:+.2f} us for each op")
    if is_chosen("csr_slice"):
        sliced, alone = sliced_matrix(np.random.default_rng(0), options.rounds)
        print(
            f"{'csr_slice':<20} {1e6 * sliced:.1f} us, and {1e6 * alone:.1f} us for its rows alone"
        )


if __name__ == "__main__":
    measure.restart_with_warm_allocator()
    main(sys.argv[1:])
