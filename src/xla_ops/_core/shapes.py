"""Arithmetic on shapes, whose lengths are symbols in a shape-polymorphic JAX or PyTorch program."""

import itertools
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
    """Such a symbol has a value too, though asking for it ties the program to that value."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool))


def fixed(value: Any) -> Any:
    """`value`, or the number that it stands for now if it is one of PyTorch's symbols."""
    if not is_torch_symbol(value):
        return value
    torch = sys.modules["torch"]
    return {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}[type(value)](value)


def fixed_outside(value: Any, low: float, high: float) -> Any:
    """`fixed(value)` if that is out of range. As a symbol it is traced, and would go unchecked."""
    is_outside = is_torch_symbol(value) and (exceeds(low, value) or exceeds(value, high))
    return fixed(value) if is_outside else value


def exceeds(first: Any, second: Any) -> bool:
    """Whether `first > second` for every value of the symbols in them."""
    if type(first) is type(second) is int:
        return first > second
    if is_torch_symbol(first) or is_torch_symbol(second):
        from torch.fx.experimental import symbolic_shapes

        # `torch.compile` compiles again when the answer changes, so it may have today's.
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
    """False also where a length depends on values that PyTorch's compiler has yet to see."""
    try:
        return not all(shape)
    except RuntimeError:
        return False


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    if shape == target[len(target) - len(shape) :]:
        return True
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(own in (1, full) for own, full in pairs)


def resized(shape: tuple[_T, ...], axis: int, length: _T) -> tuple[_T, ...]:
    """`shape` with another length along `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def merged(shape: Shape, *cuts: int) -> Shape:
    """`shape` with one axis for all that lie before, between or after the ascending `cuts`."""
    return tuple([math.prod(shape[a:b]) for a, b in itertools.pairwise((0, *cuts, len(shape)))])


def on_axis(index: object, axis: int) -> tuple[Any, ...]:
    """The key that applies `index` to one axis of an array."""
    return (*(slice(None),) * axis, index, ...)


def other_axes(axes: Axes, ndim: int) -> Axes:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def swapped(plane: Axes, ndim: int) -> Axes:
    """The order of `ndim` axes once the two of `plane` have changed places."""
    partner = dict(zip(plane, reversed(plane), strict=True))
    return tuple(partner.get(axis, axis) for axis in range(ndim))
