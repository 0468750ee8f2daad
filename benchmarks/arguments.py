"""Arguments that have a shape and a dtype at once, and whose values are drawn only when needed."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.ragged import geometric_counts


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    dtype: np.dtype
    # The values are `draw(rng, *parameters)`.
    draw: Callable
    parameters: tuple


@functools.cache
def values(argument):
    drawn = argument.draw(np.random.default_rng(0), *argument.parameters)
    return np.asarray(drawn, argument.dtype).reshape(argument.shape)


def _argument(shape, dtype, draw, *parameters):
    return Argument(shape, np.dtype(dtype), draw, parameters)


def floats(*shape):
    return _argument(shape, np.float32, _centred, int(np.prod(shape)))


def _centred(rng, size):
    return rng.random(size, np.float32) - 0.5


def integers(low, high, *shape, dtype=np.int32):
    return _argument(shape, dtype, _uniform, low, high, shape)


def _uniform(rng, low, high, shape):
    return rng.integers(low, high, shape, np.int32)


def scalar(value, dtype=np.int32):
    return _argument((), dtype, _given, value)


def _given(_, value):
    return value


def counts(size, *shape):
    """Geometric counts. Those along the last axis sum to `size`, so no library has to pad."""
    return _argument(shape, np.int32, _counts_of_total, size, shape)


def _counts_of_total(rng, size, shape):
    drawn = geometric_counts(rng, shape, size / shape[-1])
    ends = np.minimum(drawn.cumsum(-1), size)
    ends[..., -1] = size
    return np.diff(ends, prepend=0)


def lengths(size, rows, width):
    """Geometric lengths of at most `width`, which sum to `size`."""
    return _argument((rows,), np.int32, _lengths_of_total, size, rows, width)


def _lengths_of_total(rng, size, rows, width):
    drawn = np.minimum(geometric_counts(rng, rows, size / rows), width)
    while missing := size - int(drawn.sum()):
        movable = np.flatnonzero(drawn < width if missing > 0 else drawn > 0)
        drawn[rng.permutation(movable)[: abs(missing)]] += np.sign(missing)
    return drawn


def mask(size, kept):
    """Exactly `kept` entries are true."""
    return _argument((size,), bool, _mask, size, kept)


def _mask(rng, size, kept):
    return _lengths_of_total(rng, kept, size, 1)


def popular(rows, size):
    """Indices into `rows` rows, some of which are far more popular than others."""
    return _argument((size,), np.int32, _popular, rows, size)


def _popular(rng, rows, size):
    return rng.permutation(np.arange(rows, dtype=np.int32).repeat(_degrees(rng, rows, size)))


def degrees(nodes, edges):
    """Counts that follow a power law."""
    return _argument((nodes,), np.int32, _degrees, nodes, edges)


def _degrees(rng, nodes, edges):
    shares = 1 + rng.pareto(2, nodes)
    return rng.multinomial(edges, shares / shares.sum())


def ids_of(runs, *shape):
    """The sorted ids that the counts `runs` stand for."""
    return _argument(shape, np.int32, _ids, runs)


def _ids(_, runs):
    return np.arange(runs.shape[0], dtype=np.int32).repeat(values(runs))
