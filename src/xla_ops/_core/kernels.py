"""The names of the C++ kernels, and the interface through which a step calls one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from xla_ops._core.types import A, DType, Shape


@dataclass(frozen=True)
class Kernel:
    """Names a C++ kernel. Both names leave out the prefix `xla_ops_`.

    Making one adds it to `KERNELS`, which tells the loader what the native library must export.
    """

    # The function in interface.h, which NumPy and PyTorch call.
    function: str
    # The handler in xla.cc, which JAX calls. None means that JAX does not use the kernel.
    handler: str | None

    def __post_init__(self) -> None:
        KERNELS.add(self)


KERNELS: set[Kernel] = set()


# A result for a kernel to write: its shape, its dtype, and the shape that the kernel expects.
Output: TypeAlias = tuple[Shape, DType, Shape]


class Caller(Protocol[A]):
    """Calls kernels on one library's arrays. Each method before `call` prepares an input."""

    @property
    def xp(self) -> Any:
        """NumPy or `jax.numpy`, for arithmetic on what `readable` returns."""

    def readable(self, integers: Any) -> Any:
        """Return an integer or boolean operand as an array of `xp`."""

    def data(self, x: A, shape: Shape, /) -> object:
        """Pass the elements of `x`, reshaped to `shape`."""

    def filled(self, value: A | int | None, shape: Shape, dtype: DType) -> object:
        """Pass an array of `shape` that is full of `value`. None means zero.

        On JAX, `value` may hold one number for each index along the first axis of `shape`.
        """

    def integers(self, integers: Any, shape: Shape | None = None) -> object:
        """Pass int32 or int64 values. By default `(*batch, n)` is reshaped to `(examples, n)`."""

    def pairs(self, first: Any | None, second: Any) -> object:
        """Pass two integer operands as an `(examples, 2)` table of int32. None means zeros."""

    def call(
        self, kernel: Kernel, inputs: Sequence[Any], outputs: Sequence[Output], integers: Shape = ()
    ) -> list[A]:
        """Run the kernel with these static `integers`, and return one array for each output."""
