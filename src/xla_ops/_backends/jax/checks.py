"""Checks traced counts, offsets, indices and ids.

The tests in `_reference/checking.py` compute in int64. So they are traced with x64 on, inside
primitives that hide them from every transformation.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import layout, library, primitives
from xla_ops._backends.jax.casts import XP, at_least_32_bits, clipped
from xla_ops._backends.jax.constraints import replicated
from xla_ops._backends.jax.opaque import opaque_call
from xla_ops._backends.jax.primitives import Target
from xla_ops._core import compat
from xla_ops._core.checks import CHECK_HANDLER, Check, Fault
from xla_ops._core.dtypes import INT32_MAX, integer_range, widest_integer
from xla_ops._core.formula import Linearity
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import DType
from xla_ops._reference import checking
from xla_ops._reference.steps import Runs

_T = TypeVar("_T")


class _Verdict(NamedTuple):
    check: Check
    may_raise: bool


def are_valid(
    check: Check, integers: Array | None, indices: Array | None, *, may_raise: bool = False
) -> Array:
    """Implement `Steps.are_valid`. With `may_raise`, a fault is an error wherever that is safe."""
    return primitives.bind(_valid_p, _Verdict(check, may_raise), *_present(integers, indices))


def _present(*arrays: Array | None) -> list[Array]:
    return [at_least_32_bits(jnp.asarray(array)) for array in arrays if array is not None]


def _named(check: Check, arrays: tuple[Array, ...]) -> tuple[Array | None, Array | None]:
    """Split `arrays` into the counts or offsets and the indices or ids. An absent one is None."""
    return arrays[0] if check.runs_name else None, arrays[-1] if check.indices_name else None


def _verdict_type(_: _Verdict, first: Any, *__: Any) -> Any:
    shape = (*first.shape[:-1], 1)
    return compat.retyped(first, shape=shape, dtype=np.dtype(bool), weak_type=False)


def _lower_valid(target: Target, plan: _Verdict, *arrays: Array) -> Array:
    check, (integers, indices) = plan.check, _named(plan.check, arrays)
    if plan.may_raise and library.can_raise(target):
        _raise_natively(check, integers, indices)
        return jnp.ones((*arrays[0].shape[:-1], 1), bool)
    # Where it pays, the test uses what the op computes anyway. XLA then computes that only once.
    shared = {}
    if target.is_partitioned and check.from_offsets:
        shared["distances"] = _runs(check, arrays[0]).counts
    elif _shares_prefix_sums(target, check, arrays[0]):
        shared["total"] = layout.total(_runs(check, _lower_flagged(target, check, arrays[0])))
    ok: Array = _in_64_bits(checking.are_valid, check, arrays, **shared)
    return ok


def _runs(check: Check, integers: Array) -> Runs[Array]:
    assert check.capacity is not None
    return layout.runs_of(
        integers, check.capacity, from_offsets=check.from_offsets, may_decrease=False
    )


def flagged(check: Check, counts: Array) -> Array:
    """Return the counts for the op to use. On a GPU, a bad count is made too large.

    The op's own sum of the counts then reveals the fault.
    """
    return primitives.bind(_flagged_p, check, counts)


def _shares_prefix_sums(target: Target, check: Check, counts: Array) -> bool:
    """Whether the check reuses the op's prefix sums. A second sum costs a GPU two more kernels."""
    has_counts = check.runs_name and not check.from_offsets and check.runs_per_count == 1
    if not (target.is_one("gpu") and has_counts) or check.is_symbolic:
        return False
    return counts.dtype in (np.int32, np.int64) and exceeds(INT32_MAX, check.capacity)


def _lower_flagged(target: Target, check: Check, counts: Array) -> Array:
    if check.from_mask or not _shares_prefix_sums(target, check, counts):
        return counts
    assert check.capacity is not None
    longest = check.capacity if check.longest is None else min(check.longest, check.capacity)
    return jnp.where((counts < 0) | (counts > longest), check.capacity + 1, counts)


_flagged_p = primitives.define(
    "flag_counts", Linearity.LINEAR, lambda _, counts: counts, _lower_flagged
)


def _in_64_bits(
    test: Callable[..., _T], check: Check, arrays: tuple[Array, ...], **shared: Array
) -> _T:
    # JAX mixes up the lowerings of a symbol that it meets both with and without x64.
    limits = [
        jnp.asarray(limit) if is_symbolic(limit) else limit
        for limit in (check.capacity, check.longest, check.stop)
    ]
    with jax.enable_x64(True):
        capacity, longest, stop = (
            n.astype(np.int64) if isinstance(n, Array) else n for n in limits
        )
        given = checking.Operands(capacity, longest, stop, **shared)
        return test(XP, check, *_named(check, arrays), given)


def _raise_natively(check: Check, integers: Array | None, indices: Array | None) -> None:
    """Call the check's handler.

    The call has a side effect, so XLA neither drops it nor moves it out of its branch.
    """
    if integers is not None and not integers.size:  # Then no index lies in a run either.
        return
    arrays = [array for array in (integers, indices) if array is not None and array.size]
    if arrays:
        # The op's kernel takes the same shape, so XLA need not compute a second copy for the check.
        tables = [array.reshape(-1, array.shape[-1]) for array in arrays]
        batch = arrays[0].shape[:-1]  # The handler only uses this to report the bad value's index.
        jax.ffi.ffi_call(f"xla_ops_{CHECK_HANDLER}", [], has_side_effect=True)(
            *tables,
            batch=np.array(() if is_symbolic(*batch) else batch, np.int64),
            of_runs=np.array(() if integers is None else check.run_limits, np.int64),
            of_indices=np.array(
                check.index_limits if indices is not None and indices.size else (), np.int64
            ),
            messages="\n".join(check.message(f) if f in check.faults else "" for f in Fault),
        )


_valid_p = primitives.define("are_valid", Linearity.LINEAR, _verdict_type, _lower_valid)


def report(check: Check, integers: Array | None, indices: Array | None) -> None:
    """Report faults through `checkify`, as `check=True` asks."""
    arrays = list(map(replicated, _present(integers, indices)))
    first_faults = opaque_call(functools.partial(_first_faults, check), Linearity.LINEAR, *arrays)
    for fault, (is_good, value, index) in first_faults.items():
        if fault is Fault.LARGE_SUM:  # The sum has saturated, so its value is not known.
            compat.check(is_good, check.message(fault, shows_value=False, advises=False))
        else:
            shown = {"value": value} | ({} if fault is Fault.SMALL_SUM else {"index": index})
            compat.check(is_good, check.message(fault, advises=False), **shown)


def _first_faults(check: Check, *arrays: Array) -> dict[Fault, tuple[Array, ...]]:
    findings, dtype = _in_64_bits(checking.findings, check, arrays), widest_integer(on_jax=True)
    with jax.enable_x64(True):
        return {fault: _first_of(finding, dtype) for fault, finding in findings.items()}


def _first_of(finding: checking.Finding[Array], dtype: DType) -> tuple[Array, ...]:
    """Return whether all is valid, the first bad value, and its index, narrowed to `dtype`."""
    is_bad, values = finding
    places = lax.iota(np.int64, math.prod(is_bad.shape)).reshape(is_bad.shape)
    first = places.min(where=is_bad, initial=np.iinfo(np.int64).max)
    is_first = places == first
    value = values.sum(where=is_first, dtype=values.dtype)
    if value.dtype == np.int64:
        value = clipped(value, *integer_range(dtype), dtype)
    index = [
        lax.broadcasted_iota(dtype, places.shape, axis).sum(where=is_first, dtype=dtype)
        for axis in range(places.ndim)
    ]
    return ~is_bad.any(), value, jnp.stack(index).squeeze()
