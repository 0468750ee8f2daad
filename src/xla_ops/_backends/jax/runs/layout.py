"""Primitives for what counts say by themselves. On the CPU they spare XLA's slow prefix sums.

The counts are as `rules.run_step` takes them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax import library, primitives
from xla_ops._backends.jax.casts import clipped, unsigned
from xla_ops._backends.jax.constraints import sharded_like
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import native, portable
from xla_ops._core import compat
from xla_ops._core.compat import Primitive
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.formula import Linearity
from xla_ops._core.shapes import resized
from xla_ops._core.types import DType
from xla_ops._reference.steps import Runs


class _Line(NamedTuple):
    """The plan: all of a `Runs` but its counts."""

    size: int
    has_lead: bool

    def runs(self, counts: Array) -> Runs[Array]:
        return Runs(counts, self.size, has_lead=self.has_lead)


def ids(runs: Runs[Array], padding: Array) -> Array:
    """The run that each position belongs to, in `padding`'s dtype."""
    return _bind(_ids_p, runs, jnp.broadcast_to(padding, runs.counts.shape[:-1]))


def positions(runs: Runs[Array]) -> Array:
    """The index of each position within its run, and 0 in the padding."""
    return _bind(_positions_p, runs)


def total(runs: Runs[Array]) -> Array:
    """Where the last run ends, as unsigned `(*batch, 1)`, with `size + 1` for anything larger."""
    return _bind(_total_p, runs.with_lead_as_run())


def bounds(runs: Runs[Array]) -> Array:
    """Where each run starts, and then where the last ends, all at most `size`."""
    return _bind(_bounds_p, runs)


def _bind(primitive: Primitive, runs: Runs[Array], *others: Array) -> Array:
    return primitives.bind(primitive, _Line(runs.size, runs.has_lead), runs.counts, *others)


def _define(name: str, last_axis: Callable[..., tuple[int, DType]], **rules: Any) -> Primitive:
    """Both modules of lowerings have a function `name`. `last_axis` is given its arguments."""

    def result_type(line: _Line, counts: Any, *others: Any) -> Any:
        length, dtype = last_axis(line.runs(counts), *others)
        shape = resized(counts.shape, counts.ndim - 1, length)
        return compat.retyped(counts, shape=shape, dtype=dtype, weak_type=False)

    def lower(target: Target, line: _Line, counts: Array, *others: Array) -> Array:
        runs = line.runs(counts)
        if library.serves(target) and not runs.is_empty and runs.size:
            result: Array = getattr(native, name)(runs, *others)
        else:
            result = getattr(portable, name)(target, runs, *others)
        follows_counts = target.is_partitioned and name in ("ids", "positions")
        return sharded_like(counts, result) if follows_counts else result

    return primitives.define(name, Linearity.LINEAR, result_type, lower, **rules)


def _batch_ids(operands: Sequence[Array], mapped: Any, *, plan: _Line) -> tuple[Array, int]:
    if mapped[0] is not None:
        counts, padding = primitives.mapped_at_front(operands, mapped)
        return ids(plan.runs(counts), padding), 0
    # Only the padding differs, so the counts are not copied.
    runs, padding = plan.runs(operands[0]), jnp.moveaxis(operands[1], mapped[1], 0)
    shared = ids(runs, jnp.asarray(runs.length).astype(runs.counts.dtype))[None]
    return jnp.where(shared < runs.length, shared.astype(padding.dtype), padding[..., None]), 0


_ids_p = _define("ids", lambda runs, padding: (runs.size, padding.dtype), batch=_batch_ids)
_positions_p = _define("positions", lambda runs: (runs.size, index_dtype(runs.size)))
_total_p = _define("total", lambda runs: (1, unsigned(index_dtype(runs.size))))
_bounds_p = _define("bounds", lambda runs: (runs.length + 1, index_dtype(runs.size)))


def runs_of(integers: Array, size: int, *, from_offsets: bool, may_decrease: bool) -> Runs[Array]:
    """The step `runs`. Offsets that `may_decrease` are replaced by their running maximum."""
    dtype = index_dtype(integers.shape[-1], size)
    if integers.dtype not in (dtype, np.int64):
        integers = clipped(integers, 0, size, dtype)
    if not from_offsets:
        return Runs(integers, size)
    return Runs(primitives.bind(_counts_p, (size, may_decrease), integers), size, has_lead=True)


def _lower_counts(target: Target, plan: tuple[int, bool], offsets: Array) -> Array:
    size, may_decrease = plan
    if library.serves(target) and offsets.size and size:
        return native.counts_between(offsets, size)
    return portable.counts_between(offsets, size, may_decrease=may_decrease)


_counts_p = primitives.define(
    "counts_between",
    Linearity.LINEAR,
    lambda _, offsets: compat.retyped(offsets, weak_type=False),
    _lower_counts,
)
