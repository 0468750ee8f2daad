"""The building blocks of formulas: a backend's `Steps`, and the `Step` classes that it runs."""

import abc
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self

from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import can_add
from xla_ops._core.formula import Linearity
from xla_ops._core.kernels import Caller, Kernel
from xla_ops._core.libraries import dtype_of
from xla_ops._core.records import keyword_record, record
from xla_ops._core.shapes import is_empty
from xla_ops._core.types import A, DType, Namespace, Shape


@record
class Runs(Generic[A]):
    """Runs given by `(*batch, n)` counts. A negative count means 0, and runs are cut at `size`.

    With `has_lead` there are `n + 1` counts. The first is the padding before the first run.
    """

    counts: A
    size: int
    # As in `plans.Ragged`.
    counts_validated: bool = False
    has_lead: bool = False

    @property
    def length(self) -> int:
        """The number of runs."""
        return self.counts.shape[-1] - int(self.has_lead)

    @property
    def is_empty(self) -> bool:
        """Whether there are no runs, or no examples."""
        return is_empty((*self.counts.shape[:-1], self.length))

    def with_lead_as_run(self) -> "Runs[A]":
        return Runs(self.counts, self.size) if self.has_lead else self


@record
class Step:
    """One operation with its static arguments. A subclass states every fact about it, once.

    The methods take the step's arrays: first `x`, then its integer operands, and last any other
    data, such as a fill value. A formula runs a step with `steps.apply(step, *arrays)`.
    """

    kernel: ClassVar[Kernel | None] = None
    # Unless a backend has a rule for the step, it differentiates what `run_portably` does.
    linearity: ClassVar[Linearity] = Linearity.GENERAL
    # Whether the step adds or compares numbers. If so, they must have at least 32 bits.
    does_arithmetic: ClassVar[bool] = False
    # Whether, like the libraries' own flips and turns, it keeps the order of the axes in memory.
    keeps_memory_order: ClassVar[bool] = False
    result_count: ClassVar[int] = 1

    @classmethod
    def name(cls) -> str:
        """Return the name of the primitive or custom op. `GatherSumStep` is "gather_sum"."""
        return "_".join(re.findall("[A-Z][^A-Z]*", cls.__name__.removesuffix("Step"))).lower()

    def result_shape(self, x: Any, *operands: Any, **_: Any) -> Shape:
        """Return the result's shape, from the arrays' shapes alone."""
        return tuple(x.shape)

    def result_dtype(self, x: Any) -> DType:
        return x.dtype

    def batched(self) -> Self:
        """Return the step for arrays that have one more leading axis, as under `vmap`."""
        return self

    def for_tangents(self) -> Self:
        """Return the step that turns a tangent of `x` into the result's tangent."""
        return self

    def fits_kernel(self, x: Any, *operands: Any, **_: Any) -> bool:
        """Whether the kernel takes these shapes and dtypes. No kernel takes an empty array."""
        if self.does_arithmetic and not can_add(dtype_of(x)):
            return False
        for operand in operands:
            if operand is not None and 0 in operand.shape:
                return False
        return 0 not in x.shape and 0 not in self.result_shape(x, *operands)

    def run_natively(self, caller: Caller[A], *arrays: Any, **_: Any) -> Any:
        """Lay out the kernel's buffers, and call it."""
        raise NotImplementedError(f"{self} has no kernel")

    def run_portably(self, steps: "Steps[A]", *arrays: Any, **_: Any) -> Any:
        """Compute the same result from other steps and the array API."""
        raise NotImplementedError(f"{self} has no portable form, so a backend must supply one")


@keyword_record
class WideningStep(Step):
    """A step that can widen `x` as it reads it, so that no caller has to store a wide copy."""

    # The dtype of the result, if it is wider than that of `x`.
    dtype: DType = None

    def result_dtype(self, x: Any) -> DType:
        return x.dtype if self.dtype is None else self.dtype


class LinearStep(Step, abc.ABC):
    """A step that is linear in `x`, and whose other arrays are integers.

    One that also takes a fill value needs rules of its own on JAX, as `ExpandStep` has.
    """

    linearity = Linearity.LINEAR

    @abc.abstractmethod
    def transposed(self) -> "LinearStep":
        """Return the step that turns the result's gradient into the gradient of `x`."""

    def transposed_operands(self, *integers: Any) -> tuple[Any, ...]:
        """Return the integer operands that the transposed step takes."""
        return integers


class PartlyLinearStep(Step, abc.ABC):
    """A step that is linear in `x` while its other arrays, some of them floats, stay fixed."""

    @abc.abstractmethod
    def transposed(self) -> "PartlyLinearStep":
        """Return the step that gives the gradient of `x`, from the same other arrays."""


class Point(NamedTuple, Generic[A]):
    """Where a derivative is taken: the arrays of a step, and its result."""

    x: A
    integers: Sequence[A]
    # The last array, if it holds floats.
    second: A | None
    result: A


class NonlinearStep(Step, abc.ABC):
    """A step that states its derivatives as other steps, so that those can be native too."""

    # Whether the derivatives read `x`. If not, PyTorch does not keep it, and `Point.x` is None.
    derives_from_x: ClassVar[bool] = True

    @abc.abstractmethod
    def tangent(self, steps: "Steps[A]", at: Point[A], of_x: A | None, of_second: A | None, /) -> A:
        """Return the result's tangent, from those of one or both arrays. JAX transposes this."""

    @abc.abstractmethod
    def gradient(self, steps: "Steps[A]", at: Point[A], gradient: A) -> A:
        """Return the gradient of `x`. This and `second_gradient` are for PyTorch."""

    def second_gradient(self, steps: "Steps[A]", at: Point[A], of_x: A) -> A:
        raise NotImplementedError(f"{self} has no second array of floats")


class Steps(Protocol[A]):
    """The operations that the array API lacks, or that some backend does better in its own way.

    A `padding` or `value` of None means zero. An operand's batch axes are the first axes of `x`.
    """

    @property
    def xp(self) -> Namespace[A]: ...

    def apply(self, step: Step, x: A, *operands: A | None) -> A:
        """Run a step: with its kernel where that is faster, and otherwise portably."""

    # Integers of any dtype.

    def arange(self, x: A, length: int) -> A:
        """Return `0..length - 1` on the device of `x`, in the dtype that `clip` returns."""

    def clip(self, integers: A, low: int, high: int, dtype: str | None = None) -> A:
        """Clip without wrapping, then cast to `dtype` or to the backend's dtype for indices."""

    def modulo(self, integers: A, length: int) -> A: ...

    def comparable(self, ids: A) -> A:
        """Cast ids to a dtype that the library can move and test for equality."""

    # Runs.

    def runs(self, plan: plans.Ragged, integers: A) -> Runs[A]:
        """Return the runs that counts or offsets describe. Runs from offsets have a lead."""

    def are_valid(self, check: Check, integers: A | None, indices: A | None) -> A:
        """Return `(*batch, 1)` booleans, which are true for each example that passes `check`."""

    def bounds(self, runs: Runs[A]) -> A:
        """Return where each run starts, and then where the last one ends."""

    def total(self, runs: Runs[A]) -> A:
        """Return where the last run ends, as `(*batch, 1)`. Any end past `size` is `size + 1`."""

    def ids(self, runs: Runs[A], padding: A) -> A:
        """Return each position's run, in the dtype of `padding`, which broadcasts to the batch."""

    def positions(self, runs: Runs[A], ids: A) -> A:
        """Return each position's index in its run. The padding gets 0, and must have the id `n`."""

    def id_positions(self, ids: A, dtype: DType) -> A:
        """Return each entry's index within its run of equal `ids`, along the last axis."""

    def group(self, ids: A, segments: int, dtype: DType) -> tuple[A, A]:
        """Return the stable order of int32 or int64 ids, and their counts. Bad ids sort last."""

    def expand(self, runs: Runs[A], x: A, axis: int, padding: A | None) -> A:
        """Repeat each element along `axis` by its count. `padding` is 0-d."""

    def reduce(self, runs: Runs[A], x: A, axis: int, how: str, dtype: DType = None) -> A:
        """Take each run's "sum", "max" or "min" in `dtype`, or else in that of `x`.

        That dtype has at least 32 bits, and the result may be wider.
        """

    def weighted_sum(self, runs: Runs[A], x: A, weights: A, axis: int) -> A:
        """Sum each run's entries times their `(*batch, size, *heads)` weights, in their dtype."""

    def gathers_in_place(self, table: A, dtype: DType) -> bool:
        """Whether a gather in `dtype` takes `table` as it is, and makes no copy of it."""

    @property
    def fills_empty_runs(self) -> bool:
        """Whether `reduce` gives the identity for an empty run. If not, it may give anything."""

    def longest_run(self, runs: Runs[A]) -> int:
        """Return a number that no run's length exceeds."""

    def take(self, x: A, indices: A, axis: int) -> A:
        """Gather at valid `(*batch, m)` indices. A much-used row's gradient stays accurate."""

    def pack(self, runs: Runs[A], x: A, padding: A | None) -> A:
        """Turn `(n, width, ...)` into `(size, ...)`. There is no batch, and `padding` is 0-d."""

    def unpack(self, runs: Runs[A], x: A, width: int, padding: A | None) -> A:
        """Undo `pack`."""

    # Dense arrays.

    def shift(self, plan: plans.Shift, x: A, value: A | None, *distances: A) -> A:
        """Shift `x`. The caller has clipped the `distances` to the axes' lengths."""

    def repeat_each(self, x: A, copies: int, axis: int) -> A: ...

    def tile(self, plan: plans.Tile, x: A) -> A:
        """Tile `x`, which already has the plan's shape."""

    def fill(self, mask: A, value: A, x: A) -> A:
        """Put `value` where `mask` is true. Both broadcast to `x`."""

    def cast(self, x: A, dtype: DType) -> A: ...

    def divide(self, dividend: A, divisor: A) -> A:
        """Divide float32 arrays, and round correctly. The result needs no derivative."""

    def power_of_two(self, exponents: A) -> A:
        """Return exactly `2**exponents`, for whole floats that give a normal number."""

    def constant(self, x: A) -> A:
        """Return `x`, and stop derivatives from passing through it."""

    # Hints about sharding. On one device these change nothing.

    def flattened(self) -> "Steps[A]":
        """Return the steps to use once the array has been flattened."""

    def sharded_like(self, x: A, result: A) -> A:
        """Ask the compiler to shard each axis of `result` like that axis of `x`."""

    def evenly_sharded(self, result: A, axis: int) -> A:
        """Keep the compiler from spreading a new `axis` over more devices than it can fill."""
