"""The steps of a kernel that an explicit mesh takes shard by shard instead."""

from dataclasses import dataclass

from jax import Array, lax

from xla_ops._backends.jax.mesh.constraints import keeping_sharding
from xla_ops._backends.jax.move import rules
from xla_ops._backends.jax.move.moves import Move
from xla_ops._backends.jax.runs import layout
from xla_ops._backends.jax.runs.expand import expand, sum_runs
from xla_ops._backends.jax.runs.extremes import extremes
from xla_ops._backends.jax.runs.slots import slotted
from xla_ops._backends.jax.runs.totals import Expand, Extreme, Slots
from xla_ops._core import plans


@dataclass(frozen=True)
class Whole:
    """Each step on whole arrays. `mesh.collectives.Shards` has the other form of each."""

    # The kernel is differentiated as one linear function, so it may build in no constant.
    must_be_linear: bool = False

    def flattened(self) -> "Whole":
        """The steps for the same array once it is flat."""
        return self

    def move(self, plan: Move, x: Array, *operands: Array) -> Array:
        return rules.move(plan, x, *operands)

    def expand(self, plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
        return expand(plan, x, counts, padding)

    def reduce(self, plan: Expand, x: Array, counts: Array) -> Array:
        """Each run's sum, unless the plan is for an extreme."""
        return extremes(plan, x, counts) if isinstance(plan, Extreme) else sum_runs(plan, x, counts)

    def slot(self, plan: Slots, x: Array, counts: Array, padding: Array) -> Array:
        return slotted(plan, x, counts, padding)

    def ids(self, size: int, counts: Array, padding: Array) -> Array:
        return layout.ids(size, counts, padding)

    def positions(self, size: int, counts: Array) -> Array:
        return layout.positions(size, counts)

    def tile(self, plan: plans.Tile, x: Array) -> Array:
        """`x` has the plan's shape."""
        # Not `jnp.tile`, whose primitive `jet` and `sparsify` do not know.
        pairs = list(zip(plan.reps, x.shape, strict=True))
        copies = lax.broadcast_in_dim(x, sum(pairs, ()), range(1, 2 * x.ndim, 2))
        return keeping_sharding(x, copies.reshape([reps * length for reps, length in pairs]))
