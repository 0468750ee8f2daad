"""The record of a call's counts and indices once they are read, and what is built from it."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypedDict

import numpy as np

from xla_ops._args import results
from xla_ops._args.counting import Counts, Indices
from xla_ops._backends.dispatch import Call
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.formula import Formula
from xla_ops._core.libraries import (
    JAX,
    Library,
)
from xla_ops._core.shapes import is_symbolic
from xla_ops._core.types import HostArray, Shape
from xla_ops._reference.reshaping import EMPTY

_P = ParamSpec("_P")


class RaggedFields(TypedDict):
    """The fields that every `plans.Ragged` has."""

    size: int
    from_offsets: bool
    counts_validated: bool
    is_unchecked: bool


class ParsedRuns:
    """The result of `runs.read`, which fills in the fields as it goes."""

    def __init__(self, op: str, library: Library | None) -> None:
        self.op, self.library, self.on_jax = op, library, library is JAX

    # The operands: counts or offsets, and indices or ids. Each is None if the op does not take it.
    counts: Any = None
    indices: Any = None
    # `length` is the number of runs, and `size` the number of positions that they lie in. `cause`
    # names the argument that decides `size`.
    length: int = 0
    size: Any = None
    cause: str = ""
    # Set if `counts` holds an id for each entry instead.
    ids: plans.Ids | None = None
    # The maximum length of one run, if the op limits that.
    longest: Any = None
    # The value that marks padding in the operand `indices`. Narrowing may have changed it.
    padding_index: int | None = None
    # These three are as in `plans.Ragged`.
    from_offsets: bool = False
    counts_validated: bool = False
    is_unchecked: bool = False
    # Whether a length or a limit is a symbol.
    has_symbols: bool = False
    # The check that remains to be run once the operands have values.
    pending: Check | None = None

    @property
    def known_indices(self) -> HostArray | None:
        return self.indices if isinstance(self.indices, np.ndarray) else None

    @property
    def fields(self) -> RaggedFields:
        return {
            "size": self.size,
            "from_offsets": self.from_offsets,
            "counts_validated": self.counts_validated,
            "is_unchecked": self.is_unchecked,
        }

    def call(
        self,
        formula: Formula,
        shape: Shape,
        plan: Callable[_P, object],
        /,
        *arguments: _P.args,
        **fields: _P.kwargs,
    ) -> Call:
        """Return a call that takes these operands, runs the pending check, and gives `shape`."""
        if not self.on_jax:  # Only JAX gains from a cached call, which keeps its compiled function.
            return Call(formula, plan(*arguments, **fields), shape, None, (), self.pending)
        if formula is not EMPTY:
            results.check_jax_can_index(self.op, self.cause, self.size)
            results.check_jax_can_index(self.op, "x", self.length)
        has_symbols = self.has_symbols or is_symbolic(*shape)
        make: Callable[..., Call] = _make_call if has_symbols else _cached_call
        return make(formula, shape, self.pending, plan, *arguments, **fields)

    def empty_call(self, shape: Shape) -> Call:
        """Return the call for a result with no elements. It takes `x` and the counts."""
        return self.call(EMPTY, shape, plans.Reshape, shape)


def _make_call(
    formula: Formula,
    shape: Shape,
    check: Check | None,
    plan: Any,
    /,
    *arguments: Any,
    **fields: Any,
) -> Call:
    return Call(formula, plan(*arguments, **fields), shape, check=check)


_cached_call = functools.lru_cache(maxsize=1024)(_make_call)


def make_check(
    runs: ParsedRuns,
    counts: Counts | None,
    indices: Indices | None,
    must_fill: bool,
    *,
    is_requested: bool = False,
) -> Check:
    """Return the `Check` for the operands in their current form."""
    name, stop = (indices.name, indices.stop) if indices else (None, 0)
    if not counts:
        return Check(
            runs.op,
            indices_name=name,
            stop=stop,
            padding_index=runs.padding_index,
            are_ids=bool(indices and indices.are_ids),
            is_requested=is_requested,
        )
    return Check(
        runs.op,
        runs_name=counts.argument.name,
        from_offsets=runs.from_offsets,
        from_mask=counts.is_mask,
        capacity=runs.size,
        capacity_words=counts.capacity.words,
        longest=runs.longest,
        longest_words=counts.longest.words if counts.longest else "",
        runs_per_count=runs_per_count(runs),
        must_fill=must_fill and counts.must_fill,
        indices_name=name,
        stop=stop,
        padding_index=runs.padding_index,
        is_requested=is_requested,
    )


def runs_per_count(runs: ParsedRuns) -> int:
    return 1 if runs.from_offsets or runs.counts.shape[-1] == runs.length else runs.length
