"""Checks indices and segment ids, which must lie in a range."""

import numpy as np

from xla_ops._args.integers import largest_count
from xla_ops._args.wording import first_where
from xla_ops._core.plans import RangeCheck
from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import HostArray


def check_range(check: RangeCheck, integers: HostArray, counts: HostArray | None = None) -> None:
    """With `counts`, what lies after the last run is not checked."""
    most = largest_count(integers)
    if is_symbolic(check.high) or (most is not None and most <= check.high):
        return
    is_outside = (integers < 0) | (integers > check.high)
    if counts is not None:
        is_outside &= np.arange(integers.shape[-1]) < counts.sum(axis=-1, keepdims=True)
    if is_outside.any():
        index = first_where(is_outside)
        raise ValueError(f"{check.message}, got {integers[index]} at index {index}{check.advice}")
