"""The steps that the formulas are written in. Each backend supplies them."""

from dataclasses import dataclass
from typing import Generic, Protocol

from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.shapes import is_empty
from xla_ops._core.types import A, DType, Namespace


@dataclass(frozen=True)
class Runs(Generic[A]):
    """`(*batch, n)` counts. A negative one is taken as 0, and what passes `size` is dropped.

    With `has_lead` there are `n + 1`. The first, the lead, counts the padding before the first run.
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

    def step(self, name: str, axis: int, width: int = 0) -> plans.RunStep:
        return plans.RunStep(name, axis, self.size, width, has_lead=self.has_lead)


class Steps(Protocol[A]):
    """What the array API lacks, or what some backend does better in its own way.

    A `padding` or `value` of None means zero. The batch axes of an operand lead those of `x`.
    """

    @property
    def xp(self) -> Namespace[A]: ...

    # Integers of any dtype.

    def arange(self, x: A, length: int) -> A:
        """Indices from 0, on the device of `x` and in the dtype that `clip` gives."""

    def clip(self, integers: A, low: int, high: int, dtype: str | None = None) -> A:
        """Clipped without wrapping, and then cast to `dtype` or to the backend's indices."""

    def modulo(self, integers: A, length: int) -> A: ...

    def comparable(self, ids: A) -> A:
        """In a dtype that can be moved and tested for equality."""

    # Runs.

    def runs(self, plan: plans.Ragged, integers: A) -> Runs[A]:
        """The runs that counts or offsets describe. Offsets give them a lead."""

    def are_valid(self, check: Check, integers: A | None, indices: A | None) -> A:
        """`(*batch, 1)`: whether an example's counts or offsets, and its indices, have no fault."""

    def bounds(self, runs: Runs[A]) -> A:
        """Where each run starts, and then where the last ends."""

    def total(self, runs: Runs[A]) -> A:
        """`(*batch, 1)`: where the last run ends, with `size + 1` for anything larger."""

    def ids(self, runs: Runs[A], padding: A) -> A:
        """The run at each position, in the dtype of `padding`, which broadcasts to the batch."""

    def positions(self, runs: Runs[A], ids: A) -> A:
        """Each position's index within its run, and 0 in the padding, where `ids` must be `n`."""

    def id_positions(self, ids: A, dtype: DType) -> A:
        """Along the last axis, each entry's index within its run of equal `ids`."""

    def group(self, ids: A, segments: int, dtype: DType) -> tuple[A, A]:
        """The stable order of int32 or int64 ids, and their counts. Any outside them sorts last."""

    def expand(self, runs: Runs[A], x: A, axis: int, padding: A | None) -> A:
        """Repeat each element along `axis` by its count. `padding` is 0-d."""

    def reduce(self, runs: Runs[A], x: A, axis: int, how: str) -> A:
        """Each run's "sum", "max" or "min" of numbers of at least 32 bits, in any wider dtype."""

    @property
    def fills_empty_runs(self) -> bool:
        """Whether `reduce` gives the identity for an empty run. If not, it gives anything."""

    def cumsum(self, runs: Runs[A], x: A, step: plans.RunStep) -> A:
        """For numbers of at least 32 bits. The padding gives 0."""

    def take(self, x: A, indices: A, axis: int) -> A:
        """At `(*batch, m)` indices in range. The gradient is accurate for a row named often."""

    def gather_sum(self, runs: Runs[A], x: A, indices: A, weights: A | None, axis: int) -> A:
        """As `reduce` sums `take(x, indices) * weights`. Indices outside `x` are left out.

        They are int32 or int64, `x` has a row, and the weights have its dtype.
        """

    def pack(self, runs: Runs[A], x: A, padding: A | None) -> A:
        """`(n, width, ...)` to `(size, ...)`. There is no batch, and `padding` is 0-d."""

    def unpack(self, runs: Runs[A], x: A, width: int, padding: A | None) -> A:
        """The opposite of `pack`."""

    # Dense arrays.

    def move(self, plan: plans.Along, x: A, *operands: A) -> A:
        """A `Turn`, `FlipWhere` or `FlipHead`, or a `Roll` by only shifts or only operands."""

    def shift(self, plan: plans.Shift, x: A, value: A | None, *distances: A) -> A:
        """The `distances` have been clipped."""

    def repeat_each(self, x: A, copies: int, axis: int) -> A: ...

    def tile(self, plan: plans.Tile, x: A) -> A:
        """`x` has the plan's shape."""

    def fill(self, mask: A, value: A, x: A) -> A:
        """`x` with `value` where `mask` is true. Both broadcast to it."""

    def cast(self, x: A, dtype: DType) -> A: ...

    def constant(self, x: A) -> A:
        """`x`, through which no derivative passes."""

    # Sharding. On one device these change nothing.

    def flattened(self) -> "Steps[A]":
        """The steps for the same array once it is flat."""

    def sharded_like(self, x: A, result: A) -> A:
        """`result`, to which the compiler carries the sharding of `x`, axis by axis."""

    def evenly_sharded(self, result: A, axis: int) -> A:
        """`result`, whose new `axis` is not spread over more devices than it can fill."""
