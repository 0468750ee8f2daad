"""Finds the OpenMP threads that PyTorch already has, so that the kernels can run on them.

After each of PyTorch's parallel ops, those threads spin for some milliseconds. Threads of our own
would have to compete with them for the cores.
"""

import ctypes
import functools
import os

import torch

from xla_ops._core import forks
from xla_ops._native import calling


@functools.cache
def team() -> int:
    """Return the address of the runtime's `XlaOpsTeam`, or 0 if the kernels must start threads."""
    if forks.is_forked():  # GNU's runtime would wait forever for the threads of the parent.
        return 0
    # A lookup through PyTorch's own module finds the runtime that it uses, among several.
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return 0 if function is None else calling.address_of(function)


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=team.cache_clear)
