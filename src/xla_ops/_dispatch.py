"""Chooses the backend for a call, and runs a kernel on it."""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xla_ops import _numpy
from xla_ops._kinds import describe, dtype_kind, is_jax, is_numpy, is_traced
from xla_ops._limits import INT32_MAX
from xla_ops._types import Array, Kernel
from xla_ops._xla.kernels import compiled


def as_array(op: str, x: Any, *arguments: object) -> Array:
    """`x` as an array of the backend that the call runs on: JAX if anything in it is JAX's."""
    if is_jax(x):
        return x
    if is_numpy(x):
        return _to_jax(op, np.asarray(x)) if holds_jax(*arguments) else np.asarray(x)
    if isinstance(x, int | float | complex):
        return _to_jax(op, x)
    hint = " Convert it with jnp.asarray or np.asarray." if isinstance(x, list | tuple) else ""
    raise TypeError(
        f"{op}: `x` must be a JAX array, a plain NumPy array or a Python scalar, "
        f"got {describe(x)}.{hint}"
    )


def holds_jax(*arguments: object) -> bool:
    """Whether any argument is a JAX array, or a list or tuple with one in it."""
    return any(
        _sequence_holds_jax(argument) if isinstance(argument, list | tuple) else is_jax(argument)
        for argument in arguments
    )


def _sequence_holds_jax(entries: list[Any] | tuple[Any, ...]) -> bool:
    # Lists of counts are long, and one entry of each type tells as much as all of them.
    samples = dict(zip(map(type, entries), entries, strict=True)).values()
    nested = any(isinstance(sample, list | tuple) for sample in samples)
    return holds_jax(*entries) if nested else any(map(is_jax, samples))


def _to_jax(op: str, x: Any) -> Array:
    """A Python scalar or NumPy array as a JAX array, unless JAX would wrap its integers."""
    dtype = np.dtype(np.int64) if type(x) is int else np.asarray(x).dtype
    if dtype_kind(dtype) == "other" or dtype.type in (np.longdouble, np.clongdouble):
        raise TypeError(f"{op}: `x` meets a JAX argument, but JAX cannot hold {describe(x)}")
    if not dtype.isnative:
        return _to_jax(op, x.astype(dtype.newbyteorder()))
    narrowed = jax.dtypes.canonicalize_dtype(dtype)
    if dtype.kind in "iu" and (narrowed != dtype or type(x) is int) and np.size(x):
        limits = np.iinfo(narrowed)
        for extreme in (int(np.min(x)), int(np.max(x))):
            if not limits.min <= extreme <= limits.max:
                hint = " Turn on `jax_enable_x64`." if narrowed != dtype else ""
                raise ValueError(
                    f"{op}: `x` holds {describe(extreme)}, which does not fit JAX's "
                    f"{narrowed}.{hint}"
                )
    return jnp.asarray(x)


def prefers_operands(x: Array) -> bool:
    """Whether known integers should be operands, so that new ones cost no new compilation.

    Inside a trace the program is compiled anyway, and a static value makes it faster.
    """
    return is_jax(x) and not is_traced(x) and x.size <= INT32_MAX


def run(kernel: Kernel, plan: Hashable, *arrays: Array) -> Array:
    """Run a portable kernel, or its XLA lowering if any of `arrays` is JAX's."""
    if any(map(is_jax, arrays)):
        return compiled(kernel)(plan, *arrays)
    return _numpy.run(kernel, plan, *arrays)
