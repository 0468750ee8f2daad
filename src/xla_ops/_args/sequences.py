"""Python sequences, where an array is due."""

from collections.abc import Sequence
from dataclasses import dataclass

from xla_ops._core.types import Array, Shape

SEQUENCES = (list, tuple, range)


@dataclass(frozen=True)
class Entries:
    """Nested sequences as the shape that they form, and what they hold in order."""

    shape: Shape
    leaves: tuple[int | Array, ...]


def is_scalar(value: object) -> bool:
    """Whether `value` is written as one number, not as a sequence of any length."""
    return not isinstance(value, SEQUENCES) and getattr(value, "ndim", 0) == 0


def shape_of(value: int | Array | Entries) -> Shape:
    return () if isinstance(value, int) else tuple(value.shape)


def leaves_of(value: int | Array | Entries) -> tuple[int | Array, ...]:
    return value.leaves if isinstance(value, Entries) else (value,)


def joined(op: str, name: str, rows: Sequence[int | Array | Entries]) -> Entries:
    """Refuses rows that form no array."""
    first, *others = list(map(shape_of, rows)) or [()]
    for shape in others:
        if shape != first:
            raise ValueError(
                f"{op}: the entries of `{name}` must have one shape, got {first} and {shape}"
            )
    return Entries((len(rows), *first), tuple(leaf for row in rows for leaf in leaves_of(row)))
