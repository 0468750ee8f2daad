"""Turns integer arguments into a kernel's operands, which can take a backend's help."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from xla_ops._args import counting, integers, results
from xla_ops._args.inputs import Entries, shape_of
from xla_ops._args.integers import is_known, saturated
from xla_ops._backends import dispatch
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.dtypes import INT32_MAX, index_dtype, integer_range, is_x64, widest_integer
from xla_ops._core.kernel import Kernel
from xla_ops._core.libraries import is_array, is_jax, is_numpy
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import Array, Axes, DType, HostArray, Shape
from xla_ops._reference.reshaping import STACK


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
    result: Array = Call(STACK, plan, plan.shape).run_beside(None, *entries)
    return result


class RunsOperand(NamedTuple):
    """Counts or offsets as an operand, and the fields of `plans.Ragged` that go with it."""

    integers: Array
    plan_fields: tuple[int, bool, bool]


def runs(
    asked: counting.Request, found: int | Array, length: int, size: int, *, on_jax: bool
) -> RunsOperand:
    """The operand for `length` runs, once `counting.result_length` has given their `size`."""
    is_short = type(size) is type(length) is int and max(size, length) <= INT32_MAX
    if on_jax and not is_short:
        results.check_jax_can_index(asked.op, asked.cause, size)
        results.check_jax_can_index(asked.op, "x", length)
    from_offsets = asked.from_offsets
    if not is_known(found):
        unread = _checked_later(asked, found, length, size) if asked.check else found
        return RunsOperand(unread, (size, from_offsets, False))
    known = np.array([found]) if isinstance(found, int) else found
    if asked.check is False:
        known = counting.unchecked_operand(asked, known, on_jax=on_jax)
        return RunsOperand(known, (size, from_offsets, False))
    counts = np.diff(known) if from_offsets else known
    if on_jax or is_symbolic(size, length):
        is_narrow = on_jax and is_short
        counts = (
            counts.astype(np.int32, copy=False) if is_narrow else saturated(counts, on_jax=on_jax)
        )
        return RunsOperand(counts, (size, False, False))
    return RunsOperand(
        counts.astype(np.int64, copy=False), (size, False, counts.shape[-1] == length)
    )


@plans.planner
def ragged_call(
    lengths: Shape,
    kernel: Kernel,
    plan: type[plans.Ragged],
    shape: Shape | None,
    fields: tuple[Any, ...],
) -> Call:
    """`Call(kernel, plan(*fields), shape)`, cached unless one of `lengths` is symbolic."""
    return Call(kernel, plan(*fields), shape)


def _checked_later(asked: counting.Request, unread: Array, length: int, size: int) -> Array:
    """Unread counts or offsets, which report their errors once they have values."""
    op, name, _, may_pad, _, room, longest = asked
    check = plans.CountCheck(op, name, length, size, may_pad, asked.from_offsets, room, longest)
    validate = functools.partial(counting.checked_size, asked, length=length)
    return dispatch.checked(check, validate, unread)


def indices(written: object, found: Array, beyond: int, *, on_jax: bool) -> Array:
    """Integers that the backend can hold. Those below 0 or from `beyond` on remain so."""
    if is_known(found) and (is_numpy(written) or not is_array(written)):
        held = (
            found if found.dtype == np.int64 and not on_jax else integers.clipped(found, -1, beyond)
        )
        assert not isinstance(held, int)
        return held
    on_device: Any = written if is_known(found) else found
    if not on_jax or on_device.dtype.itemsize < 8 or is_x64():
        return cast("Array", on_device)
    with jax.enable_x64(True):  # It was made with x64 on, and would now wrap.
        return stacked(plans.Stack(on_device.shape, "int32", (-1, INT32_MAX)), [on_device])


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
        distances = integers.each(op, name, written, integers.PER_EXAMPLE)
    if len(distances) not in (1, count):
        raise ValueError(
            f"{op}: `{name}` must be one integer or one for each axis, "
            f"got {len(distances)} shifts for `axis` {axes}{'' if batch else integers.PER_EXAMPLE}"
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
    columns = integers.vector_each(op, name, distances, batch)
    assert not isinstance(columns, int)
    return tuple(columns[..., column] for column in range(columns.shape[-1]))
