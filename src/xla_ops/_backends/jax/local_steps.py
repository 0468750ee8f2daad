"""The steps on JAX arrays. Most bind a primitive, which chooses its lowering later."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import casts, checks, tuning
from xla_ops._backends.jax.conversion import converted
from xla_ops._backends.jax.move.rules import move
from xla_ops._backends.jax.runs import gathering, layout, taking
from xla_ops._backends.jax.runs.ids import group, id_positions
from xla_ops._backends.jax.runs.rules import run_step
from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.plans import RunStep
from xla_ops._core.types import DType, Namespace
from xla_ops._reference.moving import shifted_by_mask
from xla_ops._reference.steps import Runs


@dataclass(frozen=True)
class LocalSteps:
    """See `Steps`. These work on whole arrays, and `mesh.steps` has those for sharded ones."""

    # The formula is differentiated as one linear function, so it may build in no constant.
    must_be_linear: bool = False
    fills_empty_runs: ClassVar[bool] = True
    xp: ClassVar[Namespace[Array]] = casts.XP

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
        return id_positions(ids, np.dtype(dtype))

    def group(self, ids: Array, segments: int, dtype: DType) -> tuple[Array, Array]:
        return group(ids, segments, np.dtype(dtype))

    def expand(self, runs: Runs[Array], x: Array, axis: int, padding: Array | None) -> Array:
        padding = jnp.broadcast_to(casts.wide_padding(padding, x), runs.counts.shape[:-1])
        return self.run_step(runs.step("expand", axis), x, runs.counts, padding)

    def reduce(self, runs: Runs[Array], x: Array, axis: int, how: str) -> Array:
        return self.run_step(runs.step(how, axis), x, runs.counts)

    def cumsum(self, runs: Runs[Array], x: Array, step: RunStep) -> Array:
        return self.run_step(step, x, runs.counts)

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return taking.take(x, indices, axis)

    def gather_sum(
        self, runs: Runs[Array], x: Array, indices: Array, weights: Array | None, axis: int
    ) -> Array:
        head_axes = 0 if weights is None else weights.ndim - indices.ndim
        step = plans.GatherStep("gather_sum", axis, x.shape[axis], head_axes, runs.has_lead)
        return gathering.gather_step(step, x, runs.counts, indices, weights)

    def pack(self, runs: Runs[Array], x: Array, padding: Array | None) -> Array:
        step = runs.step("pack", 0, x.shape[1])
        packed = self.run_step(step, x, runs.counts, casts.wide_padding(padding, x))
        # Not `x[:, 0]`: on JAX 0.12, XLA can simplify that slice into an invalid program.
        return self.sharded_like(x.reshape(-1, *x.shape[2:]), packed) if x.size else packed

    def unpack(self, runs: Runs[Array], x: Array, width: int, padding: Array | None) -> Array:
        step = runs.step("unpack", 0, width)
        rows = self.run_step(step, x, runs.counts, casts.wide_padding(padding, x))
        return self.sharded_like(x[:, None], rows)

    def run_step(self, plan: RunStep, x: Array, counts: Array, *padding: Array) -> Array:
        return run_step(plan, x, counts, *padding)

    def move(self, plan: plans.Along, x: Array, *operands: Array) -> Array:
        return move(plan, x, *operands)

    def shift(self, plan: plans.Shift, x: Array, value: Array | None, *distances: Array) -> Array:
        if plan.edge and len(plan.distances) > tuning.JOINED_AXES:
            distances = tuple(jnp.asarray(n, index_dtype(*x.shape)) for n in plan.distances)
            plan = plans.Shift(plan.axes, edge=True)
        # `known_value` has the original dtype, so it is unusable once `x` is widened.
        is_known = plan.known_value is not None and len(plan.known_value) == x.dtype.itemsize
        if value is None or (is_known and not self.must_be_linear):
            return self.move(plan, x, *distances)
        return shifted_by_mask(self, plan, x, value, None, *distances)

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

    def constant(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def flattened(self) -> "LocalSteps":
        return self

    def sharded_like(self, x: Array, result: Array) -> Array:
        return result

    def evenly_sharded(self, result: Array, axis: int) -> Array:
        return result
