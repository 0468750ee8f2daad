"""What a PyTorch user would write on a GPU, for the rows of `programs.py` that take several ops."""

import functools
import math

from benchmarks.work import torch


def run_ids(size, counts):
    return torch.repeat_interleave(counts, output_size=size)


def by_lengths(how, x, counts, _):
    return torch.segment_reduce(x, how, lengths=counts, unsafe=True)


def maxima_by_lengths(x, counts, ids):
    """Its gradient is wrong where a maximum is tied, so the backward rows leave it out."""
    return by_lengths("max", x, counts, ids)


def summed_by_ids(x, counts, ids):
    return x.new_zeros((len(counts), *x.shape[1:])).index_add_(0, ids, x)


def maxima_by_ids(x, counts, ids):
    places = ids.long().reshape(-1, *[1] * (x.ndim - 1)).expand(x.shape)
    return x.new_full((len(counts), *x.shape[1:]), -math.inf).scatter_reduce_(0, places, x, "amax")


REDUCTIONS = {
    "sum": [functools.partial(by_lengths, "sum"), summed_by_ids],
    "max": [maxima_by_lengths, maxima_by_ids],
}


def softmax(x, counts, ids):
    powers = (x - maxima_by_ids(x.detach(), counts, ids).index_select(0, ids)).exp()
    return powers / summed_by_ids(powers, counts, ids).index_select(0, ids)


def gathered(x, weights, senders, _, degrees):
    starts, table = degrees.cumsum(0, dtype=degrees.dtype) - degrees, x.reshape(len(x), -1)
    options = {"mode": "sum", "per_sample_weights": weights}
    return torch.nn.functional.embedding_bag(senders, table, starts, **options).reshape(x.shape)


def mask_of(lengths, width):
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def packed(x, lengths):
    return x[mask_of(lengths, x.shape[1])]


def unpacked(width, x, lengths):
    rows = x.new_zeros((len(lengths), width, *x.shape[1:]))
    rows[mask_of(lengths, width)] = x
    return rows


def shifted(x):
    return torch.nn.functional.pad(x[:, :-3], (3, 0))


def rolled_each(x, shifts):
    images, rows, columns = (torch.arange(length, device=x.device) for length in x.shape[:3])
    rows, columns = (rows - shifts[:, :1]) % len(rows), (columns - shifts[:, 1:]) % len(columns)
    return x[images[:, None, None], rows[:, :, None], columns[:, None]]
