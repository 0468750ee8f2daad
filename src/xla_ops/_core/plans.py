"""The checked, canonical static arguments that formulas receive, and the cache that planners use.

A plan holds no arrays, and its axes are never negative.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from xla_ops._core.records import keyword_record, record
from xla_ops._core.shapes import larger, other_axes, smaller, swapped
from xla_ops._core.types import Axes, Shape

_P = ParamSpec("_P")
_R = TypeVar("_R")


def planner(function: Callable[Concatenate[Shape, _P], _R]) -> Callable[Concatenate[Shape, _P], _R]:
    """Cache a pure function of a shape and of static arguments, unless the shape is symbolic.

    Parse the arguments first. Otherwise `1`, `1.0` and `True` would share a cache entry.
    """
    cached = functools.lru_cache(maxsize=1024)(function)

    def plan(shape: Shape, /, *arguments: Any) -> _R:
        # Testing the sum's type is quicker than testing each length's. Symbols that cancel do no
        # harm.
        planning: Callable[..., _R] = cached if type(sum(shape)) is int else function
        return planning(shape, *arguments)

    return cast("Callable[Concatenate[Shape, _P], _R]", plan)


@record
class Along:
    """The plan of a formula that treats each line or plane along `axes` by itself."""

    axes: Axes


@record
class Reshape:
    shape: Shape


@record
class UniformRepeat:
    """Make `copies` of every element, then cut or pad `axis` to `size`."""

    flatten: bool
    axis: int
    size: int
    copies: int


@record
class GridRepeat:
    """Make `copies[i]` copies of every element along axis `i`. `shape` is the input's."""

    shape: Shape
    copies: tuple[int, ...]


@keyword_record
class Ragged:
    """The fields of every ragged plan. The runs are cut or padded to `size` positions.

    If `counts_validated`, the operand holds one count for each run, and never offsets. No count is
    negative or longer than a padded row, and each example's sum is at most `size`.

    If `is_unchecked`, bad values must behave as `check=False` documents. Otherwise they invalidate
    the whole result, so the formula only has to compute with them safely.
    """

    size: int
    from_offsets: bool
    counts_validated: bool
    is_unchecked: bool


@record
class Summary:
    """Summarize counts, offsets, or indices with this padding."""

    from_offsets: bool = False
    padding_index: int | None = None


@keyword_record
class RaggedRepeat(Ragged):
    flatten: bool
    axis: int


@keyword_record
class Numbering(Ragged):
    """Give the runs' ids or positions, in `dtype`."""

    dtype: str


@keyword_record
class Pack(Ragged):
    """Move runs between padded rows of `width` entries and one line."""

    width: int


@record
class Ids:
    """Ids in any order, for so many `segments`. `dtype` holds their counts and positions."""

    segments: int
    dtype: str


@record
class Entries(Along):
    """Work on one id and one index for each entry."""

    segments: int
    dtype: str


@keyword_record
class AlongRuns(Ragged):
    """Work on runs along `axis` in the `working` dtype, for a result in `dtype`.

    The formula takes `x` and then the counts, and treats each line by itself.
    """

    axis: int
    working: str
    dtype: str
    # If this is given, the formula takes an id for each entry in place of the counts.
    ids: Ids | None = None


@keyword_record
class Softmax(AlongRuns):
    log: bool


@keyword_record
class Scan(AlongRuns):
    how: str
    exclusive: bool
    reverse: bool


@keyword_record
class Reduce(AlongRuns):
    """Reduce each run. An empty run gives the fill value, which is the identity unless `fills`.

    With indices, `size` is their number. Entries whose index is `padding_index` are left out.
    """

    how: str
    fills: bool
    padding_index: int | None

    @property
    def is_extreme(self) -> bool:
        return self.how in ("max", "min")

    @property
    def is_position(self) -> bool:
        return self.how in ("argmax", "argmin")

    @property
    def reduction(self) -> str:
        """What is computed first. A mean starts as a sum, and a position as an extreme."""
        return "sum" if self.how == "mean" else self.how.removeprefix("arg")


@record
class Positions(Along):
    dtype: str


@keyword_record
class Group:
    """Sort ids into `segments`, with results in `dtype`. `is_unchecked` is as in `Ragged`."""

    segments: int
    dtype: str
    is_unchecked: bool


@record
class Tile:
    """`shape` is the input's, with leading ones to match `reps`."""

    shape: Shape
    reps: tuple[int, ...]


@record
class Roll(Along):
    """Roll the leading `axes` by `shifts`, which lie in `0..n - 1`, and the rest by operands."""

    shifts: tuple[int, ...] = ()
    flatten: bool = False


@record
class Shift(Along):
    """Shift by `distances`, or by operands if it is empty. No distance exceeds its axis's length.

    `known_value` holds the bytes of the fill value, if the compiler may make it a constant. With
    `edge`, the nearest element enters instead of a fill value.
    """

    distances: tuple[int, ...] = ()
    known_value: bytes | None = None
    edge: bool = False

    def only(self, place: int) -> "Shift":
        """Return the plan that shifts only `axes[place]`."""
        one = slice(place, place + 1)
        return replace(self, axes=self.axes[one], distances=self.distances[one])


@record
class Reorient:
    """Reverse the axes in `flipped`, then put all axes in `order`."""

    flipped: Axes
    order: Axes


@record
class Diagonal:
    """`axes` are a plane's rows and columns, or else all axes.

    `wrap` is set only for a plane whose diagonal may restart, and never with `offset`.
    """

    axes: Axes
    offset: int
    wrap: bool
    adds: bool = False

    def cells(self, shape: Shape) -> Shape:
        """Return the shape of the filled cells: the other axes in order, then the diagonal."""
        height, width = (shape[axis] for axis in self.axes[:2])
        length = (
            height - height // (width + 1)
            if self.wrap
            else larger(0, smaller(height + min(self.offset, 0), width - max(self.offset, 0)))
        )
        return (*(shape[axis] for axis in other_axes(self.axes, len(shape))), length)


@record
class Stack:
    """Join arrays into one of `shape` and `dtype`, clipped to `bounds` or modulo `modulus`."""

    shape: Shape
    dtype: str
    bounds: tuple[int, int] | None = None
    modulus: int | None = None


@record
class Quantize:
    """Codes lie in `low..high` and are computed in `dtype`, an integer of 32 or 64 bits."""

    low: int
    high: int
    dtype: str
    shape: Shape


def quarter_turns(turns: int, plane: Axes, ndim: int) -> Reorient:
    """Return the plan for `0..3` turns from the first axis of `plane` towards the second."""
    flipped = ((), plane[1:], plane, plane[:1])[turns]
    return Reorient(flipped, swapped(plane, ndim) if turns % 2 else tuple(range(ndim)))
