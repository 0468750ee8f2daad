"""Plain-loop references and exact comparison."""

import functools
import itertools
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jax
import numpy as np

import xla_ops as xo

ROOT = Path(__file__).parents[2]


def numbered(*shape, dtype=np.float32):
    """Distinct non-zero values, so that a misplaced element or stray padding shows."""
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)


def assert_same(actual, expected):
    """Equal in shape, dtype and every bit."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes(), f"\n{actual}\n!=\n{expected}"


class Lengths(list):
    """The lengths of runs, the first of which begins at `start`."""

    def __init__(self, lengths, start):
        super().__init__(lengths)
        self.start = start


def start_of(counts):
    return getattr(counts, "start", 0)


def loop_ids(counts, size):
    """The source of each output element under the rules for `check=False`."""
    ids = [len(counts)] * start_of(counts)
    for index, count in enumerate(counts):
        ids += [index] * min(max(int(count), 0), size - len(ids))
    return np.array(ids + [len(counts)] * (size - len(ids)), np.int32)


def loop_repeat(x, counts, size, axis=0, padding=0):
    x = np.moveaxis(np.asarray(x), axis, 0)
    padding = np.moveaxis(padding, axis, 0) if np.ndim(padding) == x.ndim else padding
    padded = np.concatenate([x, np.full((1, *x.shape[1:]), padding, x.dtype)])
    counts = Lengths(np.broadcast_to(counts, len(x)), start_of(counts))
    return np.moveaxis(padded[loop_ids(counts, size)], 0, axis)


def loop_shift(x, steps, axis, value=0, ids=None):
    result = np.full_like(x, value)
    ids = np.broadcast_to(0 if ids is None else ids, x.shape[: axis + 1])
    for *outer, place in np.ndindex(ids.shape):
        source = place - int(steps)
        if 0 <= source < x.shape[axis] and ids[*outer, source] == ids[*outer, place]:
            result[*outer, place] = x[*outer, source]
    return result


def loop_edge_shift(x, steps, axes):
    for step, axis in zip(steps, axes, strict=True):
        places = range(x.shape[axis])
        x = np.take(x, [min(max(place - int(step), 0), places[-1]) for place in places], axis)
    return x


def counts_between(offsets, size):
    """The runs of offsets under the rules for `check=False`."""
    ends = list(itertools.accumulate((min(max(int(n), 0), size) for n in offsets), max))
    return Lengths([stop - start for start, stop in itertools.pairwise(ends)], ends[0])


def are_bad(integers, size, longest=None, *, is_offsets=False):
    """Whether one example's counts or offsets have a fault."""
    numbers = [int(number) for number in integers]
    lengths = [b - a for a, b in itertools.pairwise(numbers)] if is_offsets else numbers
    end = numbers[-1] if is_offsets else sum(numbers)
    is_long = longest is not None and max(lengths, default=0) > longest
    return min([0, *numbers, *lengths]) < 0 or end > size or is_long


def loop_pack(x, lengths, size, padding=0):
    result, start = np.full((size, *x.shape[2:]), padding, x.dtype), start_of(lengths)
    for row, length in zip(x, map(int, lengths), strict=True):
        for place in range(min(length, len(row), size - start)):
            result[start + place] = row[place]
        start += max(length, 0)
    return result


def loop_unpack(x, lengths, width, padding=0):
    result, start = (
        np.full((len(lengths), width, *x.shape[1:]), padding, x.dtype),
        start_of(lengths),
    )
    for row, length in zip(result, map(int, lengths), strict=True):
        for place in range(min(length, width, len(x) - start)):
            row[place] = x[start + place]
        start += max(length, 0)
    return result


def loop_reduce(x, how, counts, axis=0, empty=None):
    """For floats, or with `empty` given."""
    empty = {"max": -np.inf, "min": np.inf}.get(how, 0) if empty is None else empty
    x, start = np.moveaxis(x, axis, 0), start_of(counts)
    result = np.full((len(counts), *x.shape[1:]), empty, x.dtype)
    for index, count in enumerate(max(int(count), 0) for count in counts):
        if len(run := x[start : start + count]):
            result[index] = getattr(np, how)(run, axis=0)
        start += count
    return np.moveaxis(result, 0, axis)


def loop_gather(x, how, counts, indices, weights=None, axis=0, empty=None):
    """As `loop_reduce`. An index outside `x` is left out."""
    x, ids = np.moveaxis(x, axis, 0), loop_ids(counts, len(indices))
    kept = [
        k
        for k, index in enumerate(indices.tolist())
        if ids[k] < len(counts) and 0 <= index < len(x)
    ]
    rows = x[indices[kept].astype(int)]
    if weights is not None:
        spare = [1] * (x.ndim - axis - weights.ndim)
        rows = rows * weights[kept].reshape(
            len(kept), *[1] * axis, *weights.shape[1:], *spare
        ).astype(x.dtype)
    lengths = np.bincount(ids[kept], minlength=len(counts))
    return np.moveaxis(loop_reduce(rows, how, lengths, 0, empty), 0, axis)


def loop_over_runs(function, x, counts, axis=0):
    """`function` of each run's rows, and 0 in the padding."""
    x, start = np.moveaxis(x, axis, 0), start_of(counts)
    result = np.zeros_like(x)
    for count in (max(int(count), 0) for count in counts):
        if len(run := x[start : start + count]):
            result[start : start + count] = function(run)
        start += count
    return np.moveaxis(result, 0, axis)


def loop_scan(cumulative, x, counts, axis=0, exclusive=False, reverse=False):
    def scan(run):
        step = -1 if reverse else 1
        totals = cumulative(run[::step], axis=0, dtype=run.dtype, include_initial=True)
        return (totals[:-1] if exclusive else totals[1:])[::step]

    return loop_over_runs(scan, x, counts, axis)


loop_cumsum = functools.partial(loop_scan, np.cumulative_sum)
loop_cumprod = functools.partial(loop_scan, np.cumulative_prod)


def loop_decay(x, counts, axis, decay, reverse=False):
    """`decay` broadcasts to `x`."""

    def scan(pairs):
        step = -1 if reverse else 1
        sums, gains = pairs[::step, ..., 0].copy(), pairs[::step, ..., 1]
        for place in range(1, len(sums)):
            sums[place] += gains[place] * sums[place - 1]
        return sums[::step, ..., None]

    return loop_over_runs(scan, np.stack(np.broadcast_arrays(x, decay), -1), counts, axis)[..., 0]


@np.errstate(all="ignore")
def loop_logsumexp(rows):
    top = rows.max(0)
    return np.where(np.isinf(top), top, top + np.log(np.exp(rows - top).sum(0)))


@np.errstate(all="ignore")
def loop_softmax(x, counts, axis=0, log=False):
    def logarithms(run):
        exponents = run - run.max(0)
        return np.where(
            run.max(0) == -np.inf, -np.inf, exponents - np.log(np.exp(exponents).sum(0))
        )

    def softmax(run):
        powers = np.exp(run - run.max(0))
        return np.where(run.max(0) == -np.inf, 0, powers / powers.sum(0))

    if not log:
        return loop_over_runs(softmax, x, counts, axis)
    is_used = loop_over_runs(np.ones_like, x, counts, axis) > 0
    return np.where(is_used, loop_over_runs(logarithms, x, counts, axis), -np.inf)


def loop_group(ids, segments):
    """Order, counts and ok for one example."""
    keys = [each if 0 <= each < segments else segments for each in ids.tolist()]
    order, tally = sorted(range(len(keys)), key=keys.__getitem__), Counter(keys)
    ok = all(-1 <= each <= segments for each in ids.tolist())
    return np.int32(order), np.int32([tally[key] for key in range(segments)]), np.array(ok)


def loop_group_field(name, ids, segments):
    """A field or a property of `Groups`, for one example."""
    fields = dict(zip(("order", "counts", "ok"), loop_group(ids, segments), strict=True))
    seen, positions = Counter(), []
    for each in ids.tolist():
        positions.append(seen[each])
        seen[each] += 0 <= each < segments
    return (
        fields
        | {"inverse": np.int32(np.argsort(fields["order"])), "positions": np.int32(positions)}
    )[name]


def loop_positions(ids, axis=-1):
    lines = np.moveaxis(ids, axis, -1)
    positions = np.zeros(lines.shape, np.int32)
    for *line, place in np.ndindex(lines.shape):
        if place and lines[*line, place] == lines[*line, place - 1]:
            positions[*line, place] = positions[*line, place - 1] + 1
    return np.moveaxis(positions, -1, axis)


def loop_flip_head(x, length, axis):
    places = list(range(x.shape[axis]))
    end = max(int(length), 0)
    return np.take(x, np.array(places[:end][::-1] + places[end:], int), axis)


def loop_segments(counts, size):
    """Ids, positions, mask and ok for one example."""
    ids = loop_ids(counts, size)
    mask = ids < len(counts)
    ok = min(map(int, counts), default=0) >= 0 and sum(map(int, counts)) <= size
    return ids, loop_positions(ids) * mask, mask, np.array(ok)


def loop_diagonal(x, value, offset=0, axes=(0, 1), wrap=False, adds=False):
    result = np.array(x)
    matrices = np.moveaxis(result, axes, (-2, -1))
    *outer, height, width = matrices.shape
    cells = [(row, row % (width + 1) if wrap else row + offset) for row in range(height)]
    cells = [(row, column) for row, column in cells if 0 <= column < width]
    values = np.broadcast_to(value, (*outer, len(cells)))
    for step, (row, column) in enumerate(cells):
        cell = matrices[..., row, column]
        cell[...] = cell + values[..., step] if adds else values[..., step]
    return result


def for_each_example(reference, batch_dims):
    """`reference`, looped over the leading axes of all its arguments."""
    if not batch_dims:
        return reference
    inner = for_each_example(reference, batch_dims - 1)
    return lambda *arrays: np.stack([inner(*example) for example in zip(*arrays, strict=True)])


def diagonal_filled(x, value, wrap=False):
    result = np.array(x)
    np.fill_diagonal(result, value, wrap)
    return result


def compiled_text(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text()


def lowered_for(platform, function, *arguments):
    """`function` as lowered for `platform`, callable on the CPU. No export has a native kernel."""
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(function), platforms=[platform], disabled_checks=anywhere)
    return export(*arguments)


def built_for(lowering, function, *arguments):
    """`function`, jitted as usual if `lowering` is "native", and else as exported for it."""
    if lowering != "native" and jax.default_backend() == "gpu":
        lowering = "cuda"  # Another platform's lowering can crash a GPU's compiler.
    return jax.jit(
        function if lowering == "native" else lowered_for(lowering, function, *arguments).call
    )


@functools.cache
def jax_can_raise():
    """Whether jitted programs call the kernels here: on a CPU, and with its own lowerings."""
    return "total" in kernels_called(lambda n: xo.segments(n, output_size=1).mask, np.int32([1]))


def kernels_called(function, *arguments):
    """The native kernels in the compiled program."""
    return re.findall(r'custom_call_target="xla_ops_(\w+)_v', compiled_text(function, *arguments))


def run_python(*arguments, **options):
    """What a new interpreter prints. It must succeed."""
    options = {"cwd": ROOT, "timeout": 180} | options
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
