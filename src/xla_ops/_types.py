"""Type aliases shared by every layer."""

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias, TypeVar


class SupportsShape(Protocol):
    """An array of any library."""

    @property
    def shape(self) -> tuple[Any, ...]: ...

    @property
    def dtype(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=SupportsShape)
Integer: TypeAlias = SupportsIndex | SupportsShape
Integers: TypeAlias = Integer | Sequence[Integer]
Scalar: TypeAlias = complex | SupportsShape

# The array API standard ships no static types.
Array: TypeAlias = Any
DType: TypeAlias = Any
Namespace: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
