"""The plans of the `move` primitive. Its operands are indices, within the range stated here."""

from dataclasses import dataclass
from typing import TypeAlias

from xla_ops._core.types import Axes


@dataclass(frozen=True)
class Cycle:
    """Roll `axes` by `shifts`, or if there are none by operands. Each is in `0..n - 1`."""

    axes: Axes
    shifts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Slide:
    """Move along the one axis by `steps`, with zeros entering or else the bytes of `value`."""

    axes: Axes
    steps: int
    value: bytes | None = None


@dataclass(frozen=True)
class FlipHead:
    """Reverse as many leading elements of the one axis as an operand in `0..n` says."""

    axes: Axes


@dataclass(frozen=True)
class QuarterTurn:
    """Turn a plane of any shape once, from the first of `axes` towards the second."""

    axes: Axes


@dataclass(frozen=True)
class Turn:
    """Turn a square plane by as many quarters as an operand in `0..3` says."""

    axes: Axes


Move: TypeAlias = Cycle | Slide | FlipHead | QuarterTurn | Turn
