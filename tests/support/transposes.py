"""Batches and gradients of the op table's samples, from their references alone."""

import itertools

import numpy as np

from tests.support.helpers import numbered
from tests.tables.samples import CORE

DIFFERENTIABLE = [
    sample for sample in CORE if sample.x.dtype == np.float32 and not sample.is_curved
]


def variant(array):
    """Other valid values for the same argument."""
    return np.asarray(np.flip(array) * 2 if array.dtype == np.float32 else np.flip(array))


def batches(sample):
    """For each choice of arguments to batch: that choice, the arguments and the examples."""
    for mapped in itertools.product([False, True], repeat=len(sample.arrays)):
        if any(mapped):
            pairs = list(zip(sample.arrays, mapped, strict=True))
            second = [variant(array) if flag else array for array, flag in pairs]
            stacked = [
                np.stack([array, variant(array)]) if flag else array for array, flag in pairs
            ]
            yield mapped, stacked, [sample.arrays, second]


def float_positions(arrays):
    return tuple(index for index, array in enumerate(arrays) if array.dtype == np.float32)


def of_floats(function, arrays):
    """`function` of the float arguments alone, and those arguments."""
    positions = float_positions(arrays)

    def partial(*floats):
        given = dict(zip(positions, floats, strict=True))
        return function(*(given.get(index, array) for index, array in enumerate(arrays)))

    return partial, tuple(arrays[index] for index in positions)


def reference_derivative(sample, arrays):
    """The linear function of the float arguments that the sample is, at least near `arrays`."""
    function, floats = of_floats(sample.reference, arrays)
    if sample.is_linear:
        return function

    def derivative(*tangents):
        # The samples hold distinct whole numbers, so a small step is exact and passes no tie.
        moved = (
            np.float64(x) + np.float64(dot) / 2**12 for x, dot in zip(floats, tangents, strict=True)
        )
        return np.float32((function(*moved) - function(*floats)) * 2**12)

    return derivative


def reference_transpose(sample, arrays, cotangent):
    """Unit inputs reveal the matrix of a linear function."""
    linear, (_, floats) = reference_derivative(sample, arrays), of_floats(None, arrays)
    results = tuple(np.zeros_like(array) for array in floats)
    for which, result in enumerate(results):
        for index in np.ndindex(result.shape):
            units = [np.zeros_like(array) for array in floats]
            units[which][index] = 1
            result[index] = np.sum(linear(*units) * cotangent)
    return results


def weights_for(sample):
    return numbered(*np.shape(sample.reference(*sample.arrays)))
