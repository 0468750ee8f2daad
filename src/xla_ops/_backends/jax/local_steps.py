"""`LocalSteps`, for JAX arrays. Most bind a primitive, which chooses its lowering later."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import binding, casts, checks, division, layout, tuning
from xla_ops._backends.jax.conversion import converted, with_dtype_marked
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import dtype_kind, index_dtype, is_half
from xla_ops._core.shapes import exceeds
from xla_ops._core.types import DType, Namespace
from xla_ops._reference.entries import own_indices, readable_as, sum_of_products
from xla_ops._reference.gather_steps import GatherSumStep
from xla_ops._reference.index_steps import GroupStep, IdPositionsStep
from xla_ops._reference.row_steps import TakeStep
from xla_ops._reference.run_steps import REDUCTIONS, ExpandStep, PackStep, UnpackStep
from xla_ops._reference.shifting import EdgeShiftStep, ShiftStep, shifted_by_mask
from xla_ops._reference.steps import Runs, Step


@dataclass(frozen=True)
class LocalSteps:
    """The `Steps` for JAX. These work on whole arrays, and `mesh/` has subclasses for meshes."""

    # If set, the formula is differentiated as one linear function, so it may build in no constant.
    must_be_linear: bool = False
    fills_empty_runs: ClassVar[bool] = True
    xp: ClassVar[Namespace[Array]] = casts.XP

    def apply(self, step: Step, x: Array, *operands: Array | None) -> Array:
        return binding.apply(step, self.with_widening_marked(step, x), *operands)

    def with_widening_marked(self, step: Step, x: Array) -> Array:
        is_widened = step.result_dtype(x) != x.dtype and dtype_kind(x.dtype) == "integer"
        return with_dtype_marked(x) if is_widened else x

    def arange(self, x: Array, length: int) -> Array:
        return casts.indices(x, length)

    def clip(self, integers: Array, low: int, high: int, dtype: str | None = None) -> Array:
        return casts.clipped(integers, low, high, dtype or index_dtype(high))

    def modulo(self, integers: Array, length: int) -> Array:
        return casts.modulo(integers, length)

    def comparable(self, ids: Array) -> Array:
        return casts.at_least_32_bits(ids)

    def runs(self, plan: plans.Ragged, integers: Array) -> Runs[Array]:
        return layout.runs_of(
            integers, plan.size, from_offsets=plan.from_offsets, may_decrease=plan.is_unchecked
        )

    def are_valid(self, check: Check, integers: Array | None, indices: Array | None) -> Array:
        return checks.are_valid(check, integers, indices)

    def bounds(self, runs: Runs[Array]) -> Array:
        return layout.bounds(runs)

    def total(self, runs: Runs[Array]) -> Array:
        return layout.total(runs)

    def ids(self, runs: Runs[Array], padding: Array) -> Array:
        return layout.ids(runs, padding)

    def positions(self, runs: Runs[Array], ids: Array) -> Array:
        return layout.positions(runs)

    def id_positions(self, ids: Array, dtype: DType) -> Array:
        return binding.apply(IdPositionsStep(np.dtype(dtype)), ids)

    def group(self, ids: Array, segments: int, dtype: DType) -> tuple[Array, Array]:
        order, counts = binding.apply(GroupStep(np.dtype(dtype), segments), ids)
        return order, counts

    def expand(self, runs: Runs[Array], x: Array, axis: int, padding: Array | None) -> Array:
        padding = jnp.broadcast_to(casts.wide_padding(padding, x), runs.counts.shape[:-1])
        return self.apply(ExpandStep.over(runs, axis), x, runs.counts, padding)

    def reduce(
        self, runs: Runs[Array], x: Array, axis: int, how: str, dtype: DType = None
    ) -> Array:
        if dtype is not None:
            x, dtype = readable_as(self, x, np.dtype(dtype))
        return self.apply(REDUCTIONS[how].over(runs, axis, dtype=dtype), x, runs.counts)

    def weighted_sum(self, runs: Runs[Array], x: Array, weights: Array, axis: int) -> Array:
        if not exceeds(runs.size, 0):  # A gather needs an axis that is surely not empty.
            return sum_of_products(self, runs, x, weights, axis)
        wide, head_axes = self.cast(x, weights.dtype), weights.ndim - runs.counts.ndim
        step = GatherSumStep.over(
            runs, wide, axis, wide.dtype, head_axes=head_axes, is_in_order=True
        )
        return self.apply(step, wide, runs.counts, own_indices(self, runs, x), weights)

    def gathers_in_place(self, table: Array, dtype: DType) -> bool:
        return is_half(table.dtype) or bool(table.dtype == dtype)

    def longest_run(self, runs: Runs[Array]) -> int:
        return runs.size

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return binding.apply(TakeStep(axis, x.shape[axis]), x, indices)

    def pack(self, runs: Runs[Array], x: Array, padding: Array | None) -> Array:
        step = PackStep.over(runs, 0, width=x.shape[1])
        packed = self.apply(step, x, runs.counts, casts.wide_padding(padding, x))
        # Not `x[:, 0]`: on JAX 0.12, XLA can simplify that slice into an invalid program.
        return self.sharded_like(x.reshape(-1, *x.shape[2:]), packed) if x.size else packed

    def unpack(self, runs: Runs[Array], x: Array, width: int, padding: Array | None) -> Array:
        step = UnpackStep.over(runs, 0, width=width)
        rows = self.apply(step, x, runs.counts, casts.wide_padding(padding, x))
        return self.sharded_like(x[:, None], rows)

    def shift(self, plan: plans.Shift, x: Array, value: Array | None, *distances: Array) -> Array:
        if plan.edge and len(plan.distances) > tuning.JOINED_AXES:
            distances = tuple(jnp.asarray(n, index_dtype(*x.shape)) for n in plan.distances)
            return self.apply(EdgeShiftStep(plan.axes), x, *distances)
        if plan.edge:
            return self.apply(EdgeShiftStep(plan.axes, plan.distances), x, *distances)
        step = ShiftStep(plan.axes, plan.distances, plan.known_value)
        # `known_value` has the original dtype, so it is unusable once `x` is widened.
        is_known = plan.known_value is not None and len(plan.known_value) == x.dtype.itemsize
        if value is None or (is_known and not self.must_be_linear):
            return self.apply(step, x, *distances)
        return shifted_by_mask(self, step, x, value, None, *distances)

    def repeat_each(self, x: Array, copies: int, axis: int) -> Array:
        return self.xp.repeat(x, copies, axis=axis)

    def tile(self, plan: plans.Tile, x: Array) -> Array:
        # Not `jnp.tile`, whose primitive `jet` and `sparsify` do not know.
        pairs, wide = list(zip(plan.reps, x.shape, strict=True)), casts.widened(x)
        copies = lax.broadcast_in_dim(wide, sum(pairs, ()), range(1, 2 * x.ndim, 2))
        tiled = copies.reshape([reps * length for reps, length in pairs])
        return casts.cast(self.sharded_like(wide, tiled), x.dtype)

    def fill(self, mask: Array, value: Array, x: Array) -> Array:
        return casts.filled(mask, value, x)

    def cast(self, x: Array, dtype: DType) -> Array:
        return converted(x, np.dtype(dtype))

    def divide(self, dividend: Array, divisor: Array) -> Array:
        return division.divide(dividend, divisor)

    def power_of_two(self, exponents: Array) -> Array:
        # XLA's `exp2` is inexact, and its `pow` slow. Only lowerings call this.
        floats = jnp.finfo(exponents.dtype)
        biased = (exponents + (floats.maxexp - 1)).astype(f"int{floats.bits}")
        return lax.bitcast_convert_type(biased << floats.nmant, exponents.dtype)

    def constant(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def flattened(self) -> "LocalSteps":
        return self

    def sharded_like(self, x: Array, result: Array) -> Array:
        return result

    def evenly_sharded(self, result: Array, axis: int) -> Array:
        return result
