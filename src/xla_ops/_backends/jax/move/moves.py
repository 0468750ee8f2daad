"""The plans of the `move` primitive. Its operands are integers or flags."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from xla_ops._core.types import Axes, DType, HostArray


@dataclass(frozen=True)
class Cycle:
    """Roll `axes` by `shifts` in `0..n - 1`, or if there are none by any operands."""

    axes: Axes
    shifts: tuple[int, ...] = ()
    # Its values may then pass through a sum, which makes 0.0 of -0.0 and subnormal numbers.
    is_gradient: bool = False


@dataclass(frozen=True)
class Slide:
    """Move along `axes` by `steps`, or by operands in `-n..n`. Zeros enter, or `value`'s bytes."""

    axes: Axes
    steps: tuple[int, ...] = ()
    value: bytes | None = None

    def entering(self, dtype: DType) -> HostArray | None:
        return None if self.value is None else np.frombuffer(self.value, dtype).reshape(())


@dataclass(frozen=True)
class Smear:
    """Move along `axes` by `steps`, or by operands in `-n..n`. The nearest element enters."""

    axes: Axes
    steps: tuple[int, ...] = ()


@dataclass(frozen=True)
class Pile:
    """The transpose of a smear by operands, for integers, and floats of at least 32 bits."""

    axes: Axes


@dataclass(frozen=True)
class Mirror:
    """Reverse `axes` where an operand is true."""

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


# These only copy elements, where a pile adds some.
Copy: TypeAlias = Cycle | Slide | Smear | Mirror | FlipHead | QuarterTurn | Turn
Move: TypeAlias = Copy | Pile
