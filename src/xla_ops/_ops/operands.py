"""Turns integer arguments into a formula's operands, which can take a backend's help."""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np

from xla_ops._args import integers
from xla_ops._args.inputs import Entries, shape_of
from xla_ops._args.integers import is_known
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.dtypes import index_dtype, integer_range, widest_integer
from xla_ops._core.libraries import is_array, is_jax
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import Array, Axes, DType, HostArray, Shape
from xla_ops._reference.reshaping import STACK


def read(
    op: str,
    name: str,
    written: object,
    *,
    from_device: bool = True,
    modulus: int | None = None,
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


def placed(operand: Array, written: object) -> Array:
    """JAX places a result by its operands, so integers that came from a device are used there."""
    if is_known(operand):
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
