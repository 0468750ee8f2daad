"""The records that name a kernel and a job for it, and say what a backend must know of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from jax.sharding import NamedSharding

from xla_ops._core.shapes import resized
from xla_ops._core.types import Shape

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Kernel:
    """A reference function of `(xp, plan, *arrays)`, and its traits."""

    reference: Callable[..., Any]
    # The result has the dtype of the first array, `x`. If not, it has `plan.dtype`.
    like_x: bool = True
    # Which of the arrays is a fill value. It may arrive in any dtype, and None stands for zero.
    value_at: int | None = None
    # The result may share memory with `x`.
    is_view: bool = False
    # The result is linear in the inexact arrays. If not, it is so piece by piece.
    is_linear: bool = True
    # The op that messages name, unless that is the first word of the reference's name.
    serves: str | None = None

    @property
    def name(self) -> str:
        return self.reference.__name__

    @property
    def op(self) -> str:
        return self.serves or self.name.partition("_")[0]

    def with_value_cast(
        self, plan: Any, arrays: tuple[Any, ...], cast: Callable[[_T, str | None, _T], _T]
    ) -> tuple[Any, ...]:
        """`arrays`, with `cast(value, dtype, x)` as the fill value. No dtype means that of `x`."""
        if self.value_at is None or arrays[self.value_at] is None:
            return arrays
        value = cast(arrays[self.value_at], None if self.like_x else plan.dtype, arrays[0])
        return resized(arrays, self.value_at, value)


@dataclass(frozen=True)
class Job:
    """A kernel with its plan. The result has the shape and sharding of `x`, unless given here."""

    kernel: Kernel
    plan: Any = None
    shape: Shape | None = None
    sharding: NamedSharding | None = None
