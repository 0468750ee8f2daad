"""Plain-loop references and exact comparison."""

import jax
import numpy as np


def numbered(*shape, dtype=np.float32):
    """Distinct non-zero values, so that a misplaced element or stray padding shows."""
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)


def assert_same(actual, expected):
    """Equal in shape, dtype and every bit."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes(), f"\n{actual}\n!=\n{expected}"


def loop_ids(counts, size):
    """The source of each output element under the rules for traced counts."""
    ids = []
    for index, count in enumerate(counts):
        ids += [index] * min(max(int(count), 0), size - len(ids))
    return np.array(ids + [len(counts)] * (size - len(ids)), np.int32)


def loop_repeat(x, counts, size, axis=0, padding=0):
    x = np.moveaxis(np.asarray(x), axis, 0)
    padded = np.concatenate([x, np.full((1, *x.shape[1:]), padding, x.dtype)])
    return np.moveaxis(padded[loop_ids(np.broadcast_to(counts, len(x)), size)], 0, axis)


def diagonal_filled(x, value, wrap=False):
    result = np.array(x)
    np.fill_diagonal(result, value, wrap)
    return result


def compiled_text(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text()
