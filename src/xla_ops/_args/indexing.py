"""Checks indices and segment ids, which must lie in a range."""

import numpy as np

from xla_ops._args.integers import clipped, first_outside, is_known
from xla_ops._args.wording import first_where
from xla_ops._core.libraries import is_array, is_numpy
from xla_ops._core.plans import RangeCheck
from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import Array, HostArray


def check_range(check: RangeCheck, integers: HostArray, counts: HostArray | None = None) -> None:
    """With `counts`, what lies after the last run is not checked."""
    if is_symbolic(check.high) or first_outside(integers, 0, check.high) is None:
        return
    is_outside = (integers < 0) | (integers > check.high)
    if counts is not None:
        is_outside &= np.arange(integers.shape[-1]) < counts.sum(axis=-1, keepdims=True)
    if is_outside.any():
        index = first_where(is_outside)
        raise ValueError(f"{check.message}, got {integers[index]} at index {index}")


def operand(written: object, found: Array, beyond: int, *, on_jax: bool) -> Array:
    """Integers that the backend can hold. Those below 0 or from `beyond` on remain so."""
    if not is_known(found):
        return found
    if is_array(written) and not is_numpy(written):  # They are on their device already.
        return written
    held = found if found.dtype == np.int64 and not on_jax else clipped(found, -1, beyond)
    assert not isinstance(held, int)
    return held
