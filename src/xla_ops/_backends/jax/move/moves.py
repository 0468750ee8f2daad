"""The plans of the `move` primitive. Its operands are integers."""

from dataclasses import dataclass
from typing import TypeAlias

from xla_ops._core.types import Axes


@dataclass(frozen=True)
class Cycle:
    """Roll `axes` by `shifts` in `0..n - 1`, or if there are none by any operands."""

    axes: Axes
    shifts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Slide:
    """Move along `axes` by `steps`, with zeros entering or else the bytes of `value`."""

    axes: Axes
    steps: tuple[int, ...]
    value: bytes | None = None


@dataclass(frozen=True)
class Smear:
    """Move along `axes` by operands in `-n..n`, with the nearest element entering."""

    axes: Axes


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
    """Turn a square plane by as many quarters as any operand says."""

    axes: Axes


Move: TypeAlias = Cycle | Slide | Smear | FlipHead | QuarterTurn | Turn
