"""Arithmetic on shapes, whose lengths are symbols in a shape-polymorphic JAX or PyTorch program."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from xla_ops._core import compat
from xla_ops._core.types import Axes, Shape

MAX_RESULT_BYTES = 2**48
_T = TypeVar("_T")
_Choice = Callable[[int, int], int]
_PLAIN = frozenset([int, type(None), np.ndarray])


def is_symbolic(*values: Any) -> bool:
    return not _PLAIN.issuperset(map(type, values)) and any(
        jax.export.is_symbolic_dim(value) or is_torch_symbol(value) for value in values
    )


def is_torch_symbol(value: object) -> bool:
    """Whether `value` is a PyTorch symbol. Reading its value specializes the program to it."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool))


def fixed(value: Any) -> Any:
    """Return the current value of a PyTorch symbol. Anything else is returned unchanged."""
    if not is_torch_symbol(value):
        return value
    torch = sys.modules["torch"]
    return {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}[type(value)](value)


def fixed_outside(value: Any, low: float, high: float) -> Any:
    """Return `fixed(value)` for a symbol out of range, and `value` otherwise.

    A symbol is traced, so a bad value would go unchecked if it stayed one.
    """
    is_outside = is_torch_symbol(value) and (exceeds(low, value) or exceeds(value, high))
    return fixed(value) if is_outside else value


def exceeds(first: Any, second: Any) -> bool:
    """Whether `first > second` for every value of the symbols in them."""
    if type(first) is type(second) is int:
        return first > second
    if is_torch_symbol(first) or is_torch_symbol(second):
        from torch.fx.experimental import symbolic_shapes

        # `torch.compile` recompiles when the answer changes, so it may use the current values. An
        # export cannot.
        if sys.modules["torch"].compiler.is_exporting():
            return bool(symbolic_shapes.statically_known_true(first > second))
        return bool(symbolic_shapes.guard_or_false(first > second))
    try:
        return bool(first > second)
    except jax.errors.InconclusiveDimensionOperation:
        return False


def smaller(first: int, second: int) -> int:
    return _chosen(min, "sym_min", compat.min_dim, first, second)


def larger(first: int, second: int) -> int:
    return _chosen(max, "sym_max", compat.max_dim, first, second)


def _chosen(plain: _Choice, in_torch: str, in_jax: _Choice, first: int, second: int) -> int:
    if not is_symbolic(first, second):
        return plain(first, second)
    is_torch = is_torch_symbol(first) or is_torch_symbol(second)
    choice: _Choice = getattr(sys.modules["torch"], in_torch) if is_torch else in_jax
    return choice(first, second)


def is_empty(shape: Shape) -> bool:
    """Whether a length is 0. A data-dependent length in PyTorch's compiler counts as nonzero."""
    try:
        return not all(shape)
    except RuntimeError:
        return False


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    if shape == target[len(target) - len(shape) :]:
        return True
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(length in (1, full) for length, full in pairs)


def resized(shape: tuple[_T, ...], axis: int, length: _T) -> tuple[_T, ...]:
    """Return `shape` with another length along `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def merged(shape: Shape, *cuts: int) -> Shape:
    """Split `shape` at the ascending `cuts`, and merge each part into one axis."""
    lengths, start = [], 0
    for cut in cuts:
        lengths.append(math.prod(shape[start:cut]))
        start = cut
    return *lengths, math.prod(shape[start:])


def on_axis(index: object, axis: int) -> tuple[Any, ...]:
    """Return the subscript that applies `index` to one axis of an array."""
    return (*(slice(None),) * axis, index, ...)


def other_axes(axes: Axes, ndim: int) -> Axes:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def swapped(plane: Axes, ndim: int) -> Axes:
    """Return the permutation of `ndim` axes that swaps the two axes of `plane`."""
    partner = dict(zip(plane, reversed(plane), strict=True))
    return tuple(partner.get(axis, axis) for axis in range(ndim))
