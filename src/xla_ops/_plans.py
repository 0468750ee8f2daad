"""The checked, canonical arguments that kernels receive.

A plan is hashable and holds no arrays, so it serves as a static `jit` argument. Axes are never
negative.
"""

from typing import NamedTuple

from xla_ops._types import Shape


class UniformRepeat(NamedTuple):
    """Make `copies` of every element, then cut or pad `axis` to `size`."""

    flatten: bool
    axis: int
    size: int
    copies: int


class RaggedRepeat(NamedTuple):
    """Repeat each element by its own count, then cut or pad `axis` to `size`."""

    flatten: bool
    axis: int
    size: int


class IndexRepeat(NamedTuple):
    """Repeat each index by its own count, then cut or pad to `size`."""

    size: int
    dtype: str


class Tile(NamedTuple):
    """`shape` is the input's, with leading ones to match `reps`."""

    shape: Shape
    reps: tuple[int, ...]


class Roll(NamedTuple):
    """`shifts` pairs with `axes`, and is empty where the shifts are operands instead."""

    flatten: bool
    axes: tuple[int, ...]
    shifts: tuple[int, ...] = ()


class Reorient(NamedTuple):
    """Reverse the axes in `flipped`, then put all axes in `order`."""

    flipped: tuple[int, ...]
    order: tuple[int, ...]


class Diagonal(NamedTuple):
    """`wrap` is set only for a matrix tall enough for its diagonal to restart."""

    wrap: bool


class Quantize(NamedTuple):
    """Codes lie in `low..high` and are computed in `dtype`, an integer of 32 or 64 bits."""

    low: int
    high: int
    dtype: str


def resized(shape: Shape, axis: int, length: int) -> Shape:
    """`shape` with another length along `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])
