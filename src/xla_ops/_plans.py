"""The checked, canonical arguments that kernels receive.

A plan is hashable and holds no arrays, so it serves as a static `jit` argument. Axes are never
negative.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

from xla_ops._types import Shape

_T = TypeVar("_T")
# Symbolic lengths need their own `min` and `max`.
_Choice = Callable[[int, int], int]


class UniformRepeat(NamedTuple):
    """Make `copies` of every element, then cut or pad `axis` to `size`."""

    flatten: bool
    axis: int
    size: int
    copies: int


class RaggedRepeat(NamedTuple):
    """Repeat each element by its own count, then cut or pad `axis` to `size`.

    `settled` counts are 1-d with one for each element, not negative, and sum to at most `size`.
    """

    flatten: bool
    axis: int
    size: int
    settled: bool


class Expand(NamedTuple):
    """A `RaggedRepeat` of an array that is flat already if it is to be."""

    axis: int
    size: int


class IndexRepeat(NamedTuple):
    """Repeat each index by its own count, then cut or pad to `size`. See `RaggedRepeat`."""

    size: int
    dtype: str
    settled: bool


class Segments(NamedTuple):
    """Describe `size` positions, given counts or the offsets between which they lie."""

    size: int
    dtype: str
    from_offsets: bool


class Tile(NamedTuple):
    """`shape` is the input's, with leading ones to match `reps`."""

    shape: Shape
    reps: tuple[int, ...]


class Roll(NamedTuple):
    """`shifts` pairs with `axes`, and is empty where the shifts are operands instead.

    Either way, each is below the length of its axis and not negative.
    """

    flatten: bool
    axes: tuple[int, ...]
    shifts: tuple[int, ...] = ()


class Shift(NamedTuple):
    """`steps` applies unless an operand gives them. Their size is at most the axis's length.

    `known_value` repeats the bytes of the fill value, where the compiler may build them in.
    """

    axis: int
    steps: int = 0
    known_value: bytes | None = None


class Slide(NamedTuple):
    """Move along the one axis by static `steps`, with zeros entering or else `value`."""

    axes: tuple[int, ...]
    steps: int
    value: bytes | None = None


class FlipHead(NamedTuple):
    """Reverse as many leading elements of the one axis as an operand in `0..n` says."""

    axes: tuple[int, ...]


class QuarterTurn(NamedTuple):
    """Turn a plane of any shape once, from the first of `axes` towards the second."""

    axes: tuple[int, ...]


class Turn(NamedTuple):
    """Turn a square plane by as many quarters as an operand in `0..3` says."""

    axes: tuple[int, ...]


class Reorient(NamedTuple):
    """Reverse the axes in `flipped`, then put all axes in `order`."""

    flipped: tuple[int, ...]
    order: tuple[int, ...]


class Diagonal(NamedTuple):
    """`axes` are a plane's rows and columns, or else all axes.

    `wrap` is set only for a plane whose diagonal may restart, and never with `offset`.
    """

    axes: tuple[int, ...]
    offset: int
    wrap: bool

    def cells(self, shape: Shape, smaller: _Choice = min, larger: _Choice = max) -> Shape:
        """The shape of what is filled: the other axes in order, then the diagonal."""
        height, width = (shape[axis] for axis in self.axes[:2])
        length = (
            height - height // (width + 1)
            if self.wrap
            else larger(0, smaller(height + min(self.offset, 0), width - max(self.offset, 0)))
        )
        return (*(shape[axis] for axis in other_axes(self.axes, len(shape))), length)


class Bounds(NamedTuple):
    """The inclusive range that integers are clipped to, before they are cast to `dtype`."""

    low: int
    high: int
    dtype: str


class Modulo(NamedTuple):
    length: int
    dtype: str


class Quantize(NamedTuple):
    """Codes lie in `low..high` and are computed in `dtype`, an integer of 32 or 64 bits."""

    low: int
    high: int
    dtype: str
    shape: Shape


def unsettled(plan: Hashable) -> Hashable:
    """`plan`, such that its kernel makes no array whose shape depends on the counts."""
    return plan._replace(settled=False) if isinstance(plan, RaggedRepeat | IndexRepeat) else plan


def resized(shape: tuple[_T, ...], axis: int, length: _T) -> tuple[_T, ...]:
    """`shape` with another length along `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def other_axes(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def swapped(plane: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    """The order of `ndim` axes once the two of `plane` have changed places."""
    partner = dict(zip(plane, reversed(plane), strict=True))
    return tuple(partner.get(axis, axis) for axis in range(ndim))


def quarter_turns(turns: int, plane: tuple[int, ...], ndim: int) -> Reorient:
    """The plan for `0..3` turns from the first axis of `plane` towards the second."""
    flipped = ((), plane[1:], plane, plane[:1])[turns]
    return Reorient(flipped, swapped(plane, ndim) if turns % 2 else tuple(range(ndim)))
