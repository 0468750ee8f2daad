"""The `Formula` and `Job` records, which tell a backend what it must know to run an op."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from jax.sharding import NamedSharding

from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.records import record
from xla_ops._core.shapes import resized
from xla_ops._core.types import DType, Shape

_T = TypeVar("_T")


class Linearity(enum.Enum):
    """How a function's floating results depend on its floating operands, all taken together.

    Derivative rules trust this, so `tests/backends/jax/test_linearity.py` checks each declaration.
    """

    # Moves and sums are linear. So is a function without floating operands or results.
    LINEAR = enum.auto()
    # Every second derivative is zero, as for a maximum or a move that adds a constant.
    PIECEWISE = enum.auto()
    # Everything else is general, such as a product or a softmax.
    GENERAL = enum.auto()


@dataclass(frozen=True, eq=False)
class Formula:
    """A function of `(steps, plan, *arrays)`, and its traits. Messages name it as `op`."""

    op: str
    function: Callable[..., Any]
    linearity: Linearity
    # Whether there is one result, in the dtype of the first array, `x`. If not, `plan.dtype` names
    # the dtype.
    like_x: bool = True
    # The position of the fill value among the arrays. The value may arrive in any dtype, and a
    # value of None stands for zero.
    value_at: int | None = None
    # The positions of the arrays that a `Check` covers: counts or offsets, and indices or ids.
    runs_at: int | None = None
    indices_at: int | None = None
    # Whether the last of several results is `ok`, which says if each example passes the check.
    gives_verdict: bool = False
    # The result may share memory with `x`.
    is_view: bool = False
    # Whether any step has a kernel. If none has, PyTorch skips the test of whether kernels can read
    # the tensors.
    has_native_steps: bool = True
    # Whether the formula does float arithmetic. That includes the padding, so NumPy must not warn
    # of NaN or overflow.
    does_arithmetic: bool = False

    def __post_init__(self) -> None:
        _DEFINED.setdefault(tuple(vars(self).values()), self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Backends look formulas up by identity, so unpickling must give the existing object."""
        return _defined, tuple(vars(self).values())

    def checked_arrays(self, check: Check, arrays: tuple[Any, ...]) -> tuple[Any, Any]:
        """Return the counts or offsets, and the indices or ids. Either is None if unchecked."""
        positions = ((check.runs_name, self.runs_at), (check.indices_name, self.indices_at))
        runs, indices = (arrays[at] if name and at is not None else None for name, at in positions)
        return runs, indices

    def data_places(self, arrays: tuple[Any, ...]) -> list[int]:
        """Return the positions of the differentiable arrays: `x`, a fill value and weights."""
        integers = self.runs_at, self.indices_at
        return [at for at, array in enumerate(arrays) if array is not None and at not in integers]

    def with_value_cast(
        self, plan: Any, arrays: tuple[Any, ...], cast: Callable[[_T, str | None, _T], _T]
    ) -> tuple[Any, ...]:
        """Return `arrays` with the fill value replaced by `cast(value, dtype, x)`.

        A `dtype` of None means the dtype of `x`.
        """
        if self.value_at is None or (given := arrays[self.value_at]) is None:
            return arrays
        value = cast(given, None if self.like_x else plan.dtype, arrays[0])
        return arrays if value is given else resized(arrays, self.value_at, value)


_DEFINED: dict[tuple[Any, ...], Formula] = {}


def _defined(*fields: Any) -> Formula:
    """Return the existing formula with these fields, or else a new one.

    Unpickling its function has already imported the module that defines the formula.
    """
    return _DEFINED.get(fields) or Formula(*fields)


@record
class Job:
    """A formula with its plan. The result has the shape and sharding of `x`, unless given here."""

    formula: Formula
    plan: Any = None
    shape: Shape | None = None
    sharding: NamedSharding | None = None
    # If the formula returns a tuple, Dask needs each result's shape and dtype in advance.
    results: tuple[tuple[Shape, DType], ...] = ()
    # The backend must run this check, since the operands had no values at the call.
    check: Check | None = None

    @property
    def has_native_steps(self) -> bool:
        """Whether any step may have a kernel. Rolls and shifts by known distances have none."""
        plan = self.plan
        if type(plan) is plans.Roll:
            return len(plan.shifts) < len(plan.axes)
        return self.formula.has_native_steps and not (type(plan) is plans.Shift and plan.distances)
