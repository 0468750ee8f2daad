"""Static types: first those of public signatures, then those that the layers pass around."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, SupportsIndex, TypeAlias, TypeVar

from jax.sharding import NamedSharding, PartitionSpec
from numpy.typing import NDArray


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
Scalars: TypeAlias = Scalar | Sequence["Scalars"]
OutSharding: TypeAlias = NamedSharding | PartitionSpec
Mask: TypeAlias = bool | SupportsShape | Sequence["Mask"]

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
# Each library has its own, and PRNG keys have no NumPy dtype.
DType: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]
# Raises if the values are in error.
Validate: TypeAlias = Callable[[HostArray], object]


class Array(Protocol):
    """What is used of the array API standard's array, which ships no static types."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def ndim(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __invert__(self) -> Self: ...
    def __add__(self, other: Any, /) -> Self: ...
    def __sub__(self, other: Any, /) -> Self: ...
    def __rsub__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __truediv__(self, other: Any, /) -> Self: ...
    def __floordiv__(self, other: Any, /) -> Self: ...
    def __mod__(self, other: Any, /) -> Self: ...
    def __and__(self, other: Any, /) -> Self: ...
    def __or__(self, other: Any, /) -> Self: ...
    def __xor__(self, other: Any, /) -> Self: ...
    def __lt__(self, other: Any, /) -> Self: ...
    def __le__(self, other: Any, /) -> Self: ...
    def __gt__(self, other: Any, /) -> Self: ...
    def __ge__(self, other: Any, /) -> Self: ...
    def __eq__(self, other: Any, /) -> Self: ...  # type: ignore[override]
    def __ne__(self, other: Any, /) -> Self: ...  # type: ignore[override]


A = TypeVar("A", bound=Array)
_A_co = TypeVar("_A_co", bound=Array, covariant=True)


class Namespace(Protocol[_A_co]):
    """An array API namespace, whose functions return its own kind of array."""

    int32: DType
    int64: DType
    uint64: DType
    float32: DType

    def iinfo(self, dtype: DType, /) -> Any: ...
    def __getattr__(self, name: str) -> Callable[..., _A_co]: ...
