"""The steps in the array API. They compute in int64, since PyTorch lacks unsigned arithmetic."""

import math
from typing import Generic, Self

from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.shapes import exceeds, is_empty, resized
from xla_ops._core.types import A, DType, Namespace
from xla_ops._reference import checking, ragged
from xla_ops._reference.entries import sum_of_products
from xla_ops._reference.layout import places_beside
from xla_ops._reference.reshaping import (
    along,
    arange_beside,
    gatherable,
    leading,
    or_zero,
    padded,
    sliced,
    take_per_example,
)
from xla_ops._reference.shifting import EdgeShiftStep, ShiftStep
from xla_ops._reference.steps import Runs, Step

_INT64_MAX, _HUGE = 2**63 - 1, 2**62


class PortableSteps(Generic[A]):
    """An implementation of `Steps`. A library overrides the steps that it can do better."""

    fills_empty_runs = False

    def __init__(self, xp: Namespace[A]) -> None:
        self.xp = xp

    def apply(self, step: Step, x: A, *operands: A | None) -> A:
        result: A = step.run_portably(self, x, *operands)
        return result

    def arange(self, x: A, length: int) -> A:
        return arange_beside(self.xp, x, length)

    def clip(self, integers: A, low: int, high: int, dtype: str | None = None) -> A:
        xp, is_wide = self.xp, exceeds(high, _INT64_MAX)
        if integers.dtype == xp.uint64 and is_wide:
            return integers
        signed, high = self.cast(integers, xp.int64), _INT64_MAX if is_wide else high
        if integers.dtype == xp.uint64:
            signed = xp.where(signed < 0, high, signed)
        return self.cast(self.clamp(signed, low, high), getattr(xp, dtype or "int64"))

    def clamp(self, signed: A, low: int, high: int) -> A:
        """Clip int64 values. Libraries have quicker ways than their general `clip`."""
        return self.xp.clip(signed, low, high)

    def modulo(self, integers: A, length: int) -> A:
        signed = self.cast(integers, self.xp.int64)
        remainders = signed % length
        if signed is not integers and integers.dtype == self.xp.uint64:
            return self.xp.where(signed < 0, (remainders + 2**64 % length) % length, remainders)
        return remainders

    def comparable(self, ids: A) -> A:
        return self.cast(ids, self.xp.int64)

    def runs(self, plan: plans.Ragged, integers: A) -> Runs[A]:
        xp = self.xp
        if plan.counts_validated:
            return Runs(self.cast(integers, xp.int64), plan.size, counts_validated=True)
        if not plan.from_offsets:
            return Runs(self.clip(integers, -_HUGE, _HUGE), plan.size)
        ends = self.clip(integers, 0, plan.size)
        ends = self.running_maximum(ends) if plan.is_unchecked else ends
        counts = xp.concat([ends[..., :1], ends[..., 1:] - ends[..., :-1]], axis=-1)
        return Runs(counts, plan.size, has_lead=True)

    def running_maximum(self, vectors: A) -> A:
        """Return the running maximum along the last axis. Each pass doubles the window."""
        for distance in (1 << bit for bit in range((vectors.shape[-1] - 1).bit_length())):
            earlier = self.xp.concat([vectors[..., :distance], vectors[..., :-distance]], axis=-1)
            vectors = self.xp.maximum(vectors, earlier)
        return vectors

    def are_valid(self, check: Check, integers: A | None, indices: A | None) -> A:
        return checking.are_valid(self.xp, check, integers, indices)

    def bounds(self, runs: Runs[A]) -> A:
        bounds = self._prefix_sums(runs, runs.size)
        return bounds[..., 1:] if runs.has_lead else bounds

    def total(self, runs: Runs[A]) -> A:
        return self._prefix_sums(runs, runs.size + 1)[..., -1:]

    def _prefix_sums(self, runs: Runs[A], limit: int) -> A:
        xp = self.xp
        if runs.counts_validated:
            return xp.cumulative_sum(runs.counts, axis=-1, dtype=xp.int64, include_initial=True)
        sums = xp.cumulative_sum(xp.clip(runs.counts, 0, limit), axis=-1, include_initial=True)
        # The sums may wrap, but only after one of them has reached the limit.
        return xp.where(
            xp.cumulative_sum(xp.astype(sums >= limit, xp.int64), axis=-1) > 0, limit, sums
        )

    def ids(self, runs: Runs[A], padding: A) -> A:
        xp, length = self.xp, runs.length
        if runs.counts_validated and runs.counts.ndim == 1:
            numbers = arange_beside(xp, runs.counts, length, padding.dtype)
            return padded(xp, self.repeat(runs, numbers, 0), 0, runs.size, padding)
        ended = self.run_numbers(runs)
        return xp.where(ended < length, xp.astype(ended, padding.dtype), padding[..., None])

    def run_numbers(self, runs: Runs[A]) -> A:
        """Return the run at each position. The padding gets the number of runs."""
        ended = self.ended_runs(runs.with_lead_as_run())
        return self.xp.where(ended > 0, ended - 1, runs.length) if runs.has_lead else ended

    def ended_runs(self, runs: Runs[A]) -> A:
        """Count the runs that have ended by each position. `runs` must have no lead."""
        xp, bounds = self.xp, self.bounds(runs)
        places, batch = places_beside(xp, bounds, runs.size), bounds.shape[:-1]
        if not batch:
            return xp.searchsorted(bounds, bounds[:1] + places, side="right") - 1
        # Examples are searched as one sorted sequence, each in a range of its own.
        example = xp.reshape(self.arange(bounds, math.prod(batch)), (*batch, 1))
        apart = bounds + example * (runs.size + 1)
        sequence = xp.reshape(apart, (math.prod(apart.shape),))
        insertion_points = xp.searchsorted(sequence, apart[..., :1] + places, side="right")
        return insertion_points - example * bounds.shape[-1] - 1

    def repeat(self, runs: Runs[A], x: A, axis: int) -> A:
        """Repeat `x` by validated 1-d counts, without padding the result."""
        return self.xp.repeat(x, runs.counts, axis=axis)

    def positions(self, runs: Runs[A], ids: A) -> A:
        xp, bounds = self.xp, self.bounds(runs)
        starts = take_per_example(xp, bounds, self.cast(ids, xp.int64), ids.ndim - 1)
        places = places_beside(xp, bounds, runs.size)
        return xp.where(ids < runs.length, places - starts, 0)

    def id_positions(self, ids: A, dtype: DType) -> A:
        xp, length = self.xp, ids.shape[-1]
        flat = xp.reshape(ids, (math.prod(ids.shape),))
        places = self.arange(ids, flat.shape[0])
        begins = (flat != xp.roll(flat, 1)) | (places % length < 1)
        numbers = xp.cumulative_sum(xp.astype(begins, xp.int64))
        return xp.reshape(self.cast(places - xp.searchsorted(numbers, numbers), dtype), ids.shape)

    def group(self, ids: A, segments: int, dtype: DType) -> tuple[A, A]:
        keys = self.clip(ids, -1, segments)
        keys = self.xp.where(keys < 0, segments, keys)
        order = self.xp.argsort(keys, axis=-1, stable=True)
        return self.cast(order, dtype), self.cast(self.tally(keys, segments + 1)[..., :-1], dtype)

    def tally(self, keys: A, length: int) -> A:
        """Count how often each value below `length` occurs along the last axis of `keys`."""
        xp, batch = self.xp, keys.shape[:-1]
        # Examples are searched as one sorted sequence, each in a range of its own.
        firsts = xp.reshape(self.arange(keys, math.prod(batch)) * length, (*batch, 1))
        sequence = xp.reshape(xp.sort(keys, axis=-1) + firsts, (math.prod(keys.shape),))
        edges = xp.searchsorted(sequence, self.arange(keys, math.prod(batch) * length + 1))
        return xp.reshape(edges[1:] - edges[:-1], (*batch, length))

    def expand(self, runs: Runs[A], x: A, axis: int, padding: A | None) -> A:
        if runs.counts_validated and runs.counts.ndim == 1:
            return padded(self.xp, self.repeat(runs, x, axis), axis, runs.size, padding)
        with_padding = padded(self.xp, x, axis, x.shape[axis] + 1, padding)
        return take_per_example(self.xp, with_padding, self.run_numbers(runs), axis)

    def reduce(self, runs: Runs[A], x: A, axis: int, how: str, dtype: DType = None) -> A:
        x = x if dtype is None else self.cast(x, dtype)
        shape = resized(x.shape, axis, runs.length)
        if is_empty(x.shape) or is_empty(shape):
            # Using `x` gives it a gradient of zero instead of none.
            return self.xp.broadcast_to(self.xp.sum(x[:0, ...], dtype=x.dtype), shape)
        reduced = self.reduce_nonempty(runs.with_lead_as_run(), x, axis, how)
        return sliced(reduced, axis, 1, runs.length + 1) if runs.has_lead else reduced

    def reduce_nonempty(self, runs: Runs[A], x: A, axis: int, how: str) -> A:
        """Reduce by a scan whose window doubles in each pass, since the standard has no scatter."""
        xp = self.xp
        positions = along(xp, self.positions(runs, self.ended_runs(runs)), axis, x.ndim)
        for distance in (1 << bit for bit in range((runs.size - 1).bit_length())):
            earlier, is_in_run = xp.roll(x, distance, axis=axis), positions >= distance
            if how == "sum":
                x = x + xp.where(is_in_run, earlier, 0)
            else:
                x = (xp.maximum if how == "max" else xp.minimum)(x, xp.where(is_in_run, earlier, x))
        return take_per_example(xp, x, xp.clip(self.bounds(runs)[..., 1:] - 1, 0, runs.size), axis)

    def weighted_sum(self, runs: Runs[A], x: A, weights: A, axis: int) -> A:
        return sum_of_products(self, runs, x, weights, axis)

    def gathers_in_place(self, table: A, dtype: DType) -> bool:
        return bool(table.dtype == dtype)

    def longest_run(self, runs: Runs[A]) -> int:
        return runs.size

    def take(self, x: A, indices: A, axis: int) -> A:
        return take_per_example(self.xp, x, indices, axis)

    def pack(self, runs: Runs[A], x: A, padding: A | None) -> A:
        xp, (rows, width) = self.xp, x.shape[:2]
        entries = xp.reshape(x, (rows * width, *x.shape[2:]))
        if runs.counts_validated:
            gaps = self.repeat(runs, self.arange(x, rows) * width - self.bounds(runs)[:-1], 0)
            taken = xp.take(entries, gaps + self.arange(x, gaps.shape[0]), axis=0)
            return padded(xp, taken, 0, runs.size, padding)
        ids = self.run_numbers(runs)
        sources = ragged.pack_sources(xp, ids, self.positions(runs, ids), rows, width)
        return self._take(entries, *sources, padding)

    def unpack(self, runs: Runs[A], x: A, width: int, padding: A | None) -> A:
        bounds = self.bounds(runs)
        sources = bounds[:-1, None] + self.arange(x, width)
        return self._take(x, sources, sources < bounds[1:, None], padding)

    def _take(self, entries: A, sources: A, has_source: A, padding: A | None) -> A:
        xp, entries = self.xp, gatherable(self.xp, entries, 0)
        # If all padding read one entry, a GPU's additions to its gradient would queue up.
        places = xp.where(sources < entries.shape[0], sources, 0)
        taken = xp.take(entries, xp.reshape(places, (-1,)), axis=0)
        taken = xp.reshape(taken, (*sources.shape, *entries.shape[1:]))
        return xp.where(leading(xp, has_source, taken.ndim), taken, or_zero(xp, padding, entries))

    def shift(self, plan: plans.Shift, x: A, value: A | None, *distances: A) -> A:
        if plan.edge:
            return self.apply(EdgeShiftStep(plan.axes, plan.distances), x, *distances)
        return self.apply(ShiftStep(plan.axes, plan.distances), x, *distances, value)

    def repeat_each(self, x: A, copies: int, axis: int) -> A:
        return self.xp.repeat(x, copies, axis=axis)

    def tile(self, plan: plans.Tile, x: A) -> A:
        return self.xp.tile(x, plan.reps)

    def fill(self, mask: A, value: A, x: A) -> A:
        return self.xp.where(mask, value, x)

    def cast(self, x: A, dtype: DType) -> A:
        return x if x.dtype == dtype else self.xp.astype(x, dtype, copy=False)

    def divide(self, dividend: A, divisor: A) -> A:
        return dividend / divisor

    def power_of_two(self, exponents: A) -> A:
        return 2.0**exponents

    def constant(self, x: A) -> A:
        return x

    def flattened(self) -> Self:
        return self

    def sharded_like(self, x: A, result: A) -> A:
        return result

    def evenly_sharded(self, result: A, axis: int) -> A:
        return result
