"""Rows for NumPy arrays and tensors of 100 elements and up, with new shapes at each call."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import xla_ops as xo
from benchmarks import hosts, images, ragged, regrouping
from benchmarks.eager import in_turn
from benchmarks.report import SIZES
from benchmarks.work import Work, to_numpy, to_torch, torch

# A row goes round at most this many sets of arguments, which is more than any cache of plans holds.
MOST_TURNS = 2000
# Together they hold about this many elements.
ALL_ELEMENTS = 10**7
MEAN_RUN, MEAN_ROW = 4, 20


class Op(NamedTuple):
    """`draw` makes `x` and counts for about so many entries. Each function takes those two."""

    draw: Callable
    ours: Callable
    numpy: Callable
    pytorch: Callable


def counts_for(rng, size, mean):
    """Geometric counts, whose number is off its mean by up to a quarter."""
    length = max(2, round(rng.uniform(0.75, 1.25) * size / mean))
    counts = ragged.geometric_counts(rng, length, mean).astype(np.int64)
    return counts if counts.any() else counts_for(rng, size, mean)


def one_for_each_run(rng, size):
    counts = counts_for(rng, size, MEAN_RUN)
    return rng.random(len(counts), np.float32), counts


def end_to_end(rng, size, mean=MEAN_RUN):
    counts = counts_for(rng, size, mean)
    return rng.random(counts.sum(), np.float32), counts


def short_rows_end_to_end(rng, size):
    lengths = np.minimum(counts_for(rng, size, MEAN_ROW), 4 * MEAN_ROW)
    return rng.random(lengths.sum(), np.float32), lengths


def padded_rows(rng, size):
    _, lengths = short_rows_end_to_end(rng, size)
    return rng.random((len(lengths), lengths.max()), np.float32), lengths


def packed_by_mask(xp, x, lengths):
    return x[regrouping.mask_of(xp, lengths, x.shape[1])]


def unpacked_by_mask(xp, x, lengths):
    width = int(lengths.max())
    result = xp.zeros((len(lengths), width), dtype=x.dtype)
    result[regrouping.mask_of(xp, lengths, width)] = x
    return result


OPS = {
    "ragged": Op(
        one_for_each_run,
        lambda x, counts, **options: xo.repeat(x, counts, 0, **options),
        lambda x, counts: np.repeat(x, counts, 0),
        lambda x, counts: x.repeat_interleave(counts, 0),
    ),
    "segment_sum": Op(
        end_to_end,
        lambda x, counts: xo.segment_reduce(x, counts=counts),
        functools.partial(regrouping.reduced_at, "sum", np),
        lambda x, counts: torch.segment_reduce(x, "sum", lengths=counts, unsafe=True),
    ),
    "pack": Op(
        padded_rows, xo.pack, *(functools.partial(packed_by_mask, xp) for xp in (np, torch))
    ),
    "unpack": Op(
        short_rows_end_to_end,
        xo.unpack,
        *(functools.partial(unpacked_by_mask, xp) for xp in (np, torch)),
    ),
}


def drawn(rng, draw, size):
    return [draw(rng, size) for _ in range(min(MOST_TURNS, ALL_ELEMENTS // size))]


def taking_turns(functions, calls, expected, tolerance=1e-4):
    """Each function goes round the calls. All of its results are checked first."""
    for call, result in zip(calls, expected, strict=True):
        for name, function in functions.items():
            np.testing.assert_allclose(to_numpy(function(*call)), result, tolerance, err_msg=name)
    contenders = {name: in_turn(function, calls) for name, function in functions.items()}
    return Work(contenders, expected[0], None, tolerance)


def in_library(peer, calls):
    return calls if peer == "NumPy" else [tuple(map(to_torch, call)) for call in calls]


def sized(rng, op, size, peer):
    calls = drawn(rng, op.draw, size)
    functions = {"xla_ops": op.ours, peer: op.numpy if peer == "NumPy" else op.pytorch}
    return taking_turns(
        functions, in_library(peer, calls), list(itertools.starmap(op.numpy, calls))
    )


# Other ways to ask for the sum of each run. Their peer is our own call with checked counts.
SPELLINGS = {
    "offsets": lambda x, _, offsets: xo.segment_reduce(x, offsets=offsets),
    "unchecked": lambda x, counts, _: xo.segment_reduce(x, counts=counts, check=False),
}


def spelt(rng, spelling, size, peer):
    calls = drawn(rng, end_to_end, size)
    expected = list(itertools.starmap(OPS["segment_sum"].numpy, calls))
    calls = [(x, n, np.cumulative_sum(n, include_initial=True)) for x, n in calls]
    functions = {"xla_ops": spelling, "counts": lambda x, n, _: xo.segment_reduce(x, counts=n)}
    return taking_turns(functions, in_library(peer, calls), expected)


def padded_tokens(rng, batch=32, longest=128):
    """Both start from a list of sequences, as a `collate_fn` does."""

    def ours(sequences):
        lengths = np.array([sequence.shape[0] for sequence in sequences])
        return xo.unpack(torch.cat(sequences), lengths)

    draws = (rng.integers(1, longest + 1, batch) for _ in range(MOST_TURNS // 4))
    calls = [([to_torch(rng.integers(5000, size=n)) for n in lengths],) for lengths in draws]
    theirs = functools.partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    expected = [to_numpy(theirs(*call)) for call in calls]
    return taking_turns({"xla_ops": ours, "PyTorch": theirs}, calls, expected)


def augmented(rng, batch, side=32, reach=4):
    """Shifts and mirrors CIFAR images. PyTorch pads, crops by windows and mirrors by a mask."""

    def ours(x, steps, where):
        shifted = xo.shift(x, steps, (1, 2), batch_dims=1)
        return xo.flip(shifted, 2, where=where, batch_dims=1)

    def theirs(x, steps, where):
        return hosts.mirrored_by_mask(
            torch, hosts.cropped_by_windows(torch, x, steps, reach), where
        )

    def draw(count):
        steps = rng.integers(-reach, reach + 1, (count, 2))
        x = images.pixels(rng, (count, side, side, 3), "uint8")
        return tuple(map(to_torch, (x, steps, rng.random(count) < 0.5)))

    calls = [draw(batch + turn % 5 - 2) for turn in range(20)]
    expected = [to_numpy(theirs(*call)) for call in calls]
    return taking_turns({"xla_ops": ours, "PyTorch": theirs}, calls, expected)


def rows():
    for prefix, peer in [("numpy", "NumPy"), *[("torch", "PyTorch")] * bool(torch)]:
        for (name, op), (label, size) in itertools.product(OPS.items(), SIZES.items()):
            yield (
                f"{prefix}_{name}_of_{label}",
                functools.partial(sized, op=op, size=size, peer=peer),
            )
        for (name, spelling), label in itertools.product(SPELLINGS.items(), ("100", "10k", "1m")):
            options = {"spelling": spelling, "size": SIZES[label], "peer": peer}
            yield f"{prefix}_{name}_of_{label}", functools.partial(spelt, **options)
    if torch:
        yield "torch_pad_32", padded_tokens
        for batch in (32, 128):
            yield f"torch_cifar_{batch}", functools.partial(augmented, batch=batch)


ROWS = dict(rows())
