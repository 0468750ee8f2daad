"""Memory layouts, and switches for the C++ kernels on NumPy arrays and PyTorch tensors."""

import contextlib
from unittest import mock

import numpy as np

from xla_ops._core.libraries import is_array, is_traced
from xla_ops._native import calling
from xla_ops._ops import run_counts, runs, summaries


def misaligned(array):
    memory = bytearray(b"\0" + array.tobytes())
    return np.frombuffer(memory, array.dtype, offset=1).reshape(array.shape)


def channels_last(array):
    if array.ndim < 3:
        return array
    return np.moveaxis(np.array(np.moveaxis(array, 1, -1), order="C"), -1, 1)


# Each gives the same values.
LAYOUTS = {
    "dense": lambda array: np.array(array, order="C"),
    "fortran": lambda array: np.array(array, order="F"),
    "channels_last": channels_last,
    "strided": lambda array: np.stack([array, array], axis=-1)[..., 0],
    "reversed": lambda array: np.flip(np.array(np.flip(array)))[...],
    "misaligned": misaligned,
}


@contextlib.contextmanager
def no_kernels():
    with mock.patch.object(calling, "is_available", return_value=False):
        yield


@contextlib.contextmanager
def checked_by_summaries():
    """Every readable array counts as a large one on a GPU, and no kernel reads it."""

    def is_readable(array):
        return is_array(array) and not is_traced(array)

    with (
        mock.patch.object(summaries, "SMALLEST_SUMMARIZED", 1),
        mock.patch.object(runs, "is_on_gpu", is_readable),
        mock.patch.multiple(run_counts, is_on_gpu=is_readable, host_integers=lambda _: None),
        no_kernels(),
    ):
        yield


@contextlib.contextmanager
def native_calls():
    """A list that gains the name and the allowed threads of each native call but the checks."""
    calls, call = [], calling.call

    def record(name, buffers, integers, threads, team=0):
        calls.extend([(name, threads)] * (not name.startswith("check_")))
        call(name, buffers, integers, threads, team)

    with mock.patch.object(calling, "call", record):
        yield calls
