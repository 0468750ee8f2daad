"""Formulas and helpers that change an array's shape, or select along one axis."""

import math
from typing import Any

import array_api_compat

from xla_ops._core import plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import exceeds, on_axis, resized
from xla_ops._core.types import A, DType, Namespace
from xla_ops._reference.steps import Steps


def copy(steps: Steps[A], _: None, x: A, unused: A | None = None) -> A:
    """Copy `x`. `unused` is a fill value that the op did not need, but that takes a gradient."""
    return steps.xp.asarray(x, copy=True)


def reshape(steps: Steps[A], plan: plans.Reshape, x: A) -> A:
    return steps.xp.reshape(x, plan.shape)


def empty(steps: Steps[A], plan: plans.Reshape, x: A, *_: A) -> A:
    """Return an array with no elements, however long its other axes are. Ignore any counts."""
    return steps.xp.reshape((x if x.ndim else x[None])[:0, ...], plan.shape, copy=True)


def stack(steps: Steps[A], plan: plans.Stack, *entries: A) -> A:
    """Make one operand of a sequence that has traced entries."""
    xp = steps.xp
    if plan.bounds:
        entries = tuple(steps.clip(entry, *plan.bounds, plan.dtype) for entry in entries)
    if plan.modulus is not None:
        entries = tuple(steps.modulo(entry, plan.modulus) for entry in entries)
    entries = tuple(xp.astype(entry, getattr(xp, plan.dtype)) for entry in entries)
    if all(entry.ndim == entries[0].ndim for entry in entries):  # This keeps their sharding.
        return xp.reshape(xp.stack(entries), plan.shape)
    vectors = [xp.reshape(entry, (math.prod(entry.shape),)) for entry in entries]
    return xp.reshape(xp.concat(vectors), plan.shape)


def sliced(x: A, axis: int, start: int, stop: int) -> A:
    if stop - start == x.shape[axis]:
        return x
    return x[on_axis(slice(start, stop), axis)]


def padded(xp: Namespace[A], x: A, axis: int, size: int, padding: A | None) -> A:
    """Pad `x` to `size` along `axis`. A `padding` of None means zeros."""
    if x.shape[axis] == size:
        return x
    tail = xp.broadcast_to(or_zero(xp, padding, x), resized(x.shape, axis, size - x.shape[axis]))
    return xp.concat([x, tail], axis=axis)


def gatherable(xp: Namespace[A], x: A, axis: int) -> A:
    """Append a row of zeros unless `axis` is surely not empty, since a gather needs one."""
    return x if exceeds(x.shape[axis], 0) else padded(xp, x, axis, x.shape[axis] + 1, None)


def equals(x: A, number: Any) -> A:
    """Return `x == number`, which mypy would refuse for an array and an integer."""
    is_equal: A = x == number
    return is_equal


def or_zero(xp: Namespace[A], value: A | None, x: A) -> A:
    return xp.zeros((), dtype=x.dtype, device=device_of(xp, x)) if value is None else value


def device_of(xp: Namespace[A], x: A) -> object:
    """Return the device for new arrays that are used with `x`. JAX places them by itself."""
    return None if array_api_compat.is_jax_namespace(xp) else x.device


def arange_beside(xp: Namespace[A], x: A, length: int, dtype: DType = None) -> A:
    return xp.arange(length, dtype=dtype, device=device_of(xp, x))


def along(xp: Namespace[A], vectors: A, axis: int, ndim: int) -> A:
    """Reshape `(*batch, n)` to `ndim` axes for broadcasting: `batch` first, and `n` on `axis`."""
    batch = vectors.shape[:-1]
    return xp.reshape(vectors, resized(batch + (1,) * (ndim - len(batch)), axis, vectors.shape[-1]))


def leading(xp: Namespace[A], values: A, ndim: int) -> A:
    """Append axes of length 1 to `values` until it has `ndim` axes."""
    return xp.reshape(values, (*values.shape, *(1,) * (ndim - values.ndim)))


def take_per_example(xp: Namespace[A], x: A, indices: A, axis: int) -> A:
    """Gather from `x` along `axis`, at each example's own `(*batch, m)` indices."""
    if indices.ndim == 1:
        return xp.take(x, indices, axis=axis)
    # As one gather of whole rows, this is several times faster than `take_along_axis`.
    lines, length, taken = math.prod(x.shape[:axis]), x.shape[axis], indices.shape[-1]
    starts = xp.reshape(arange_beside(xp, x, lines) * length, (*x.shape[:axis], 1))
    rows = xp.reshape(starts + along(xp, indices, axis, axis + 1), (lines * taken,))
    table = xp.reshape(x, (lines * length, math.prod(x.shape[axis + 1 :])))
    return xp.reshape(xp.take(table, rows, axis=0), resized(x.shape, axis, taken))


def indexed(xp: Namespace[A], x: A, indices: A, axis: int) -> A:
    """Gather like `take_per_example`, by NumPy's kind of indexing, which reads no other rows."""
    lines = (
        along(xp, arange_beside(xp, x, length), each, axis + 1)
        for each, length in enumerate(x.shape[:axis])
    )
    return x[(*lines, along(xp, indices, axis, axis + 1))]


COPY = Formula("copy", copy, Linearity.LINEAR, has_native_steps=False)
RESHAPE = Formula("reshape", reshape, Linearity.LINEAR, is_view=True, has_native_steps=False)
EMPTY = Formula("empty", empty, Linearity.LINEAR, runs_at=1, has_native_steps=False)
# A stack is not linear, since an integer entry among floats is a constant.
STACK = Formula("stack", stack, Linearity.PIECEWISE, like_x=False, has_native_steps=False)
