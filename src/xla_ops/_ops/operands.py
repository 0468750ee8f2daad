"""Turns integer arguments into a formula's operands. Unlike `_args`, it may run a backend."""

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
    argument: object,
    *,
    from_device: bool = True,
    modulus: int | None = None,
) -> int | Array:
    """Parse an integer argument into one Python integer or one array.

    A sequence with unread entries is stacked, which needs one dtype for all of them. To fit it,
    they are taken modulo `modulus` if that is given, and are otherwise clipped.
    """
    if type(argument) is int:
        return argument
    parsed = integers.read(op, name, argument, from_device=from_device)
    if not isinstance(parsed, Entries):
        return parsed
    on_jax = any(map(is_jax, parsed.leaves))
    if modulus is not None:
        if on_jax and exceeds(modulus, integer_range(widest_integer(on_jax=True))[1]):
            raise ValueError(f"{op}: on axes this long, pass `{name}` as one array, not a sequence")
        plan = plans.Stack(parsed.shape, index_dtype(modulus).name, modulus=modulus)
        return stacked(plan, (integers.modulo(leaf, modulus) for leaf in parsed.leaves))
    dtype = widest_integer(on_jax=on_jax)
    plan = plans.Stack(parsed.shape, dtype.name, integer_range(dtype))
    return stacked(plan, (_clipped_to(dtype, leaf) for leaf in parsed.leaves))


def _clipped_to(dtype: DType, leaf: int | Array) -> Array:
    """Clip a known leaf into an array of `dtype`. JAX would take a Python integer as signed."""
    if not is_known(leaf):
        return leaf
    clipped: HostArray = np.asarray(integers.clipped(leaf, *integer_range(dtype)), dtype)
    return clipped


def stacked(plan: plans.Stack, entries: Iterable[int | Array]) -> Array:
    result: Array = Call(STACK, plan, plan.shape).run_beside(None, *entries)
    return result


def placed(operand: Array, argument: object) -> Array:
    """Return the operand as a JAX array: the caller's own `argument`, if that is one.

    JAX places a result by its operands, so integers that came from a device must be used there.
    """
    if is_known(operand):
        return argument if is_jax(argument) else jnp.asarray(operand)
    return operand


def one_for_each_axis(
    op: str,
    name: str,
    argument: object,
    axes: Axes | None,
    batch: Shape,
    modulus: int | None = None,
) -> tuple[int | Array, ...]:
    """Return one distance for each axis, each of shape `batch`.

    The caller gives one distance for all axes or one for each. `axes=None` counts as one axis.
    """
    count = 1 if axes is None else len(axes)
    if batch:
        distances = _columns(op, name, argument, count, batch, modulus)
    else:
        distances = integers.each(op, name, argument, integers.PER_EXAMPLE)
    if len(distances) not in (1, count):
        raise ValueError(
            f"{op}: `{name}` must be one integer or one for each axis, "
            f"got {len(distances)} shifts for `axis` {axes}{'' if batch else integers.PER_EXAMPLE}"
        )
    return distances * count if len(distances) == 1 else distances


def _columns(
    op: str, name: str, argument: object, count: int, batch: Shape, modulus: int | None
) -> tuple[int | Array, ...]:
    if (
        count > 1
        and isinstance(argument, list | tuple)
        and any(is_array(entry) and entry.ndim for entry in argument)
    ):
        raise TypeError(
            f"{op}: with `batch_dims`, a sequence of arrays as `{name}` could run over the "
            f"examples or over the axes. Stack them into one array of shape {(*batch, count)}."
        )
    distances = read(op, name, argument, modulus=modulus)
    if shape_of(distances) == batch:
        return (distances,)
    columns = integers.vector_each(op, name, distances, batch)
    assert not isinstance(columns, int)
    return tuple(columns[..., column] for column in range(columns.shape[-1]))
