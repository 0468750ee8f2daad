"""The records that name a formula and a job for it, and say what a backend must know of them."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from jax.sharding import NamedSharding

from xla_ops._core.checks import Check
from xla_ops._core.shapes import resized
from xla_ops._core.types import DType, Shape

_T = TypeVar("_T")


class Linearity(enum.Enum):
    """How a function's floating results depend on its floating operands, all taken together.

    Derivative rules trust this, so `tests/backends/jax/test_linearity.py` checks each declaration.
    """

    # As a move or a sum. A function without floating operands or results counts as linear.
    LINEAR = enum.auto()
    # As a maximum, or a move that adds a constant: every second derivative is zero.
    PIECEWISE = enum.auto()
    # As a product or a softmax.
    GENERAL = enum.auto()


@dataclass(frozen=True, eq=False)
class Formula:
    """A function of `(steps, plan, *arrays)`, and its traits. Messages name it as `op`."""

    op: str
    function: Callable[..., Any]
    linearity: Linearity
    # There is one result, in the dtype of the first array, `x`. If not, see `plan.dtype`.
    like_x: bool = True
    # Which of the arrays is a fill value. It may arrive in any dtype, and None stands for zero.
    value_at: int | None = None
    # Which arrays a `Check` is about: the counts or offsets, and the indices or ids.
    runs_at: int | None = None
    indices_at: int | None = None
    # The last of several results says whether each example passes that check.
    gives_verdict: bool = False
    # The result may share memory with `x`.
    is_view: bool = False
    # If no step of it has a kernel, PyTorch skips asking whether kernels can read the tensors.
    has_native_steps: bool = True
    # It computes with floats, also with the padding's, so NumPy must not warn of NaN or overflow.
    does_arithmetic: bool = False

    def __post_init__(self) -> None:
        _DEFINED.setdefault(tuple(vars(self).values()), self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Backends look formulas up by identity, so unpickling must give the existing object."""
        return _defined, tuple(vars(self).values())

    def checked_arrays(self, check: Check, arrays: tuple[Any, ...]) -> tuple[Any, Any]:
        """The counts or offsets, and the indices or ids. None is one that `check` leaves alone."""
        places = ((check.runs_name, self.runs_at), (check.indices_name, self.indices_at))
        runs, indices = (arrays[at] if name and at is not None else None for name, at in places)
        return runs, indices

    def data_places(self, arrays: tuple[Any, ...]) -> list[int]:
        """The places of the arrays that can have a gradient: `x`, a fill value and weights."""
        integers = self.runs_at, self.indices_at
        return [at for at, array in enumerate(arrays) if array is not None and at not in integers]

    def with_value_cast(
        self, plan: Any, arrays: tuple[Any, ...], cast: Callable[[_T, str | None, _T], _T]
    ) -> tuple[Any, ...]:
        """`arrays`, with `cast(value, dtype, x)` as the fill value. No dtype means that of `x`."""
        if self.value_at is None or arrays[self.value_at] is None:
            return arrays
        value = cast(arrays[self.value_at], None if self.like_x else plan.dtype, arrays[0])
        return resized(arrays, self.value_at, value)


_DEFINED: dict[tuple[Any, ...], Formula] = {}


def _defined(*fields: Any) -> Formula:
    """Unpickling the function among `fields` has imported the module that defines its formulas."""
    return _DEFINED.get(fields) or Formula(*fields)


@dataclass(frozen=True)
class Job:
    """A formula with its plan. The result has the shape and sharding of `x`, unless given here."""

    formula: Formula
    plan: Any = None
    shape: Shape | None = None
    sharding: NamedSharding | None = None
    # For a formula that gives a tuple: each result's shape and dtype, which Dask must know ahead.
    results: tuple[tuple[Shape, DType], ...] = ()
    # What the backend must check, since the operands had no values at the call.
    check: Check | None = None
