"""Type aliases shared by every layer."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias, TypeVar

from jax.sharding import NamedSharding, PartitionSpec


class SupportsShape(Protocol):
    """An array of any library."""

    @property
    def shape(self) -> tuple[Any, ...]: ...

    @property
    def dtype(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=SupportsShape)
Integer: TypeAlias = SupportsIndex | SupportsShape
Integers: TypeAlias = Integer | Sequence[Integer]
NestedIntegers: TypeAlias = Integer | Sequence["NestedIntegers"]
Scalar: TypeAlias = complex | SupportsShape
OutSharding: TypeAlias = NamedSharding | PartitionSpec
Mask: TypeAlias = bool | SupportsShape | Sequence["Mask"]

# The array API standard ships no static types.
Array: TypeAlias = Any
DType: TypeAlias = Any
Namespace: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
Kernel: TypeAlias = Callable[..., Array]
