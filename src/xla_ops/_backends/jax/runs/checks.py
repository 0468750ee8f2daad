"""Checks traced counts, offsets, indices and ids.

The shared tests compute in int64. So they run inside primitives that are bound with x64 on.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.casts import XP, at_least_32_bits, clipped
from xla_ops._backends.jax.mesh.constraints import replicated
from xla_ops._backends.jax.mesh.opaque import opaque_call
from xla_ops._backends.jax.primitives import Target
from xla_ops._core import compat
from xla_ops._core.checks import Check, Fault
from xla_ops._core.dtypes import integer_range, widest_integer
from xla_ops._core.kernel import Linearity
from xla_ops._core.types import DType
from xla_ops._reference import checking


def are_valid(check: Check, integers: Array | None, indices: Array | None) -> Array:
    with jax.enable_x64(True):
        return primitives.bind(_valid_p, check, *_present(integers, indices))


def _present(*arrays: Array | None) -> list[Array]:
    return [at_least_32_bits(jnp.asarray(array)) for array in arrays if array is not None]


def _named(check: Check, arrays: tuple[Array, ...]) -> tuple[Array | None, Array | None]:
    """The counts or offsets, and the indices or ids, from those of the two that are present."""
    return arrays[0] if check.runs_name else None, arrays[-1] if check.indices_name else None


def _verdict_type(_: Check, first: Any, *__: Any) -> Any:
    shape = (*first.shape[:-1], 1)
    return compat.retyped(first, shape=shape, dtype=np.dtype(bool), weak_type=False)


def _lower_valid(_: Target, check: Check, *arrays: Array) -> Array:
    return checking.are_valid(XP, check, *_named(check, arrays))


_valid_p = primitives.define("are_valid", Linearity.LINEAR, _verdict_type, _lower_valid)


def report(check: Check, integers: Array | None, indices: Array | None) -> None:
    """Through `checkify`, for `check=True`."""
    arrays = list(map(replicated, _present(integers, indices)))
    search = functools.partial(_first_faults, check, widest_integer(on_jax=True))
    with jax.enable_x64(True):
        found = opaque_call(search, Linearity.LINEAR, *arrays)
    for fault, (is_good, value, index) in found.items():
        if fault is Fault.LARGE_SUM:  # The sum has saturated, so its value is not known.
            compat.check(is_good, check.message(fault, shows_value=False, advises=False))
        else:
            shown = {"value": value} | ({} if fault is Fault.SMALL_SUM else {"index": index})
            compat.check(is_good, check.message(fault, advises=False), **shown)


def _first_faults(check: Check, dtype: DType, *arrays: Array) -> dict[Fault, tuple[Array, ...]]:
    """For each fault: whether there is none, and else the first bad value and its index."""
    firsts: dict[Fault, tuple[Array, ...]] = {}
    for fault, (is_bad, values) in checking.findings(XP, check, *_named(check, arrays)).items():
        places = lax.iota(np.int64, math.prod(is_bad.shape)).reshape(is_bad.shape)
        first = places.min(where=is_bad, initial=is_bad.size)
        value = values.sum(where=places == first, dtype=values.dtype)
        lengths = [max(length, 1) for length in is_bad.shape]
        index = jnp.stack(jnp.unravel_index(first, lengths)).squeeze().astype(dtype)
        if value.dtype == np.int64:
            value = clipped(value, *integer_range(dtype), dtype)
        firsts[fault] = first == is_bad.size, value, index
    return firsts
