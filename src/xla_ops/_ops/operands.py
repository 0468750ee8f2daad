"""The steps between reading an integer argument and running its kernel that need a backend."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from xla_ops._args import counting, dims, integers
from xla_ops._args.integers import is_known, saturated
from xla_ops._args.sequences import Entries, shape_of
from xla_ops._backends import dispatch
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype, integer_range, widest_integer
from xla_ops._core.libraries import is_array, is_jax, is_numpy
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import Array, Axes, DType, HostArray, Shape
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
    if name == "offsets":
        dtype = counting.stacking_dtype(op, found, dtype)
    plan = plans.Stack(found.shape, dtype.name, integer_range(dtype))
    return stacked(plan, (_held_in(dtype, leaf) for leaf in found.leaves))


def _held_in(dtype: DType, leaf: int | Array) -> Array:
    """A known one becomes an array, since JAX would take a Python integer as a signed one."""
    if not is_known(leaf):
        return leaf
    held: HostArray = np.asarray(integers.clipped(leaf, *integer_range(dtype)), dtype)
    return held


def stacked(plan: plans.Stack, entries: Iterable[int | Array]) -> Array:
    result: Array = dispatch.Call(STACK, plan, plan.shape).run_beside(None, *entries)
    return result


def checked_later(asked: counting.Request, unread: Array, length: int, size: int) -> Array:
    """Unread counts or offsets, which report their errors once they have values if asked to."""
    if is_jax(unread):
        counting.check_jax_can_index(asked, length, size)
    if not asked.check:
        return unread
    op, name, _, may_pad, _, room, longest = asked
    check = plans.CountCheck(op, name, length, size, may_pad, asked.from_offsets, room, longest)
    return dispatch.checked(
        check, functools.partial(counting.checked_size, asked, length=length), unread
    )


class Runs(NamedTuple):
    """`length` runs in `size` positions. `settled` ones are known counts that have been checked."""

    integers: Array
    length: int
    size: int
    from_offsets: bool
    settled: bool


def runs(asked: counting.Request, integers: Array, *, on_jax: bool) -> Runs:
    """Counts or offsets that have been read, as the operand of a kernel that takes either."""
    length = integers.shape[-1] - int(asked.from_offsets)
    if is_numpy(integers) and asked.reads_device:
        size = counting.checked_size(asked, integers, length, equal_sums=False)
        counts = np.diff(integers) if asked.from_offsets else integers
        found = Runs(saturated(counts, on_jax=on_jax), length, size, False, True)
    else:
        size = counting.required_size(asked, integers)
        operand = (
            counting.as_runs_operand(asked, integers, on_jax=on_jax)
            if is_numpy(integers)
            else checked_later(asked, integers, length, size)
        )
        found = Runs(operand, length, size, asked.from_offsets, False)
    if on_jax:
        counting.check_jax_can_index(asked, length, size)
    return found


def placed(operand: Array, written: object, *, on_jax: bool) -> Array:
    """JAX places a result by its operands, so integers that came from a device are used there."""
    if on_jax and is_known(operand):
        return written if is_jax(written) else jnp.asarray(operand)
    return operand


def one_for_each_axis(
    op: str, name: str, written: object, axes: Axes | None, batch: Shape, modulus: int | None = None
) -> tuple[int | Array, ...]:
    """Distances of the batch's shape, from one for all axes or one for each. None is one axis."""
    count = 1 if axes is None else len(axes)
    if batch:
        distances = _columns(op, name, written, count, batch, modulus)
    else:
        distances = integers.each(op, name, written, dims.PER_EXAMPLE)
    if len(distances) not in (1, count):
        raise ValueError(
            f"{op}: `{name}` must be one integer or one for each axis, "
            f"got {len(distances)} shifts for `axis` {axes}{'' if batch else dims.PER_EXAMPLE}"
        )
    return distances * count if len(distances) == 1 else distances


def _columns(
    op: str, name: str, written: object, count: int, batch: Shape, modulus: int | None
) -> tuple[int | Array, ...]:
    if (
        count > 1
        and isinstance(written, list | tuple)
        and any(is_array(entry) and entry.ndim for entry in written)
    ):
        raise TypeError(
            f"{op}: with `batch_dims`, a sequence of arrays as `{name}` could run over the "
            f"examples or over the axes. Stack them into one array of shape {(*batch, count)}."
        )
    distances = read(op, name, written, modulus=modulus)
    if shape_of(distances) == batch:
        return (distances,)
    columns = dims.vector_each(op, name, distances, batch)
    assert not isinstance(columns, int)
    return tuple(columns[..., column] for column in range(columns.shape[-1]))
