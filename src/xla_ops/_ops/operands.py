"""The steps between reading an integer argument and running its kernel that need a backend."""

import functools
from collections.abc import Iterable

import jax.numpy as jnp

from xla_ops._args import counting, integers
from xla_ops._args.integers import is_known
from xla_ops._args.sequences import Entries
from xla_ops._backends import dispatch
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype, integer_range, widest_integer
from xla_ops._core.libraries import is_jax
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import Array
from xla_ops._reference.narrowing import STACK


def read(
    op: str, name: str, written: object, *, from_device: bool = True, modulus: int | None = None
) -> int | Array:
    """An integer argument in one piece.

    A sequence with unread entries needs one dtype for all. They are taken modulo `modulus` to fit
    it, or else saturate.
    """
    if type(written) is int:
        return written
    found = integers.read(op, name, written, from_device=from_device)
    if not isinstance(found, Entries):
        return found
    on_jax = any(map(is_jax, found.leaves))
    if modulus is not None:
        if on_jax and exceeds(modulus, integer_range(widest_integer(on_jax=True))[1]):
            raise ValueError(f"{op}: on axes this long, pass `{name}` as one array, not a sequence")
        plan = plans.Stack(found.shape, index_dtype(modulus).name, modulus=modulus)
        return stacked(plan, (integers.modulo(leaf, modulus) for leaf in found.leaves))
    dtype = widest_integer(on_jax=on_jax)
    plan = plans.Stack(found.shape, dtype.name, integer_range(dtype))
    return stacked(plan, (integers.clipped(leaf, *integer_range(dtype)) for leaf in found.leaves))


def stacked(plan: plans.Stack, entries: Iterable[int | Array]) -> Array:
    result: Array = dispatch.Call(STACK, plan, plan.shape).run_beside(None, *entries)
    return result


def checked_later(asked: counting.Request, unread: Array, length: int, size: int) -> Array:
    """Unread counts or offsets, which report their errors once they have values if asked to."""
    if is_jax(unread):
        counting.check_jax_can_index(asked, length, size)
    if not asked.check:
        return unread
    check = plans.CountCheck(asked.op, asked.name, length, size, asked.may_pad, asked.from_offsets)
    return dispatch.checked(
        check, functools.partial(counting.checked_size, asked, length=length), unread
    )


def placed(operand: Array, written: object, *, on_jax: bool) -> Array:
    """JAX places a result by its operands, so integers that came from a device are used there."""
    if on_jax and is_known(operand):
        return written if is_jax(written) else jnp.asarray(operand)
    return operand
