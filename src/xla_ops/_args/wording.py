"""The parts that error messages share."""

import reprlib

import numpy as np

from xla_ops._core.libraries import dtype_of, is_array, is_jax, is_traced
from xla_ops._core.types import HostArray


def describe(value: object) -> str:
    """Describe an offending value briefly."""
    if isinstance(value, np.ndarray) and not is_array(value):
        return f"a {value.dtype} {type(value).__name__} of shape {value.shape}"
    if is_array(value) and not isinstance(value, np.generic):
        kind = f"{'traced ' * is_traced(value)}{dtype_of(value)}"
        return f"a{'n' * kind.startswith('i')} {kind} array of shape {tuple(value.shape)}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return f"{' '.join(reprlib.repr(value).splitlines())} ({type(value).__name__})"


def way_to_know(traced: object) -> str:
    """Return the end of a hint on how to make `traced` static. It is empty except for JAX."""
    if not is_jax(traced):
        return ""
    return (
        ", or make it static in your own jitted function: `jax.jit(f, static_argnames=...)` with "
        "the name of the argument of `f` that it comes from, passed as a number or a tuple"
    )


def first_where(condition: HostArray) -> int | tuple[int, ...]:
    """Return the index of the first true entry: an integer for a vector, and else a tuple."""
    index: list[int] = np.argwhere(condition)[0].tolist()
    return index[0] if len(index) == 1 else tuple(index)
