"""The portable lowerings of the gathers and of `cumsum`, which are built from other steps."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax.casts import XP, constant, moved_as_bits
from xla_ops._backends.jax.constraints import for_scatter
from xla_ops._backends.jax.padding import padded, shifted
from xla_ops._backends.jax.primitives import Target, per_example, varying_alike
from xla_ops._backends.jax.runs import layout
from xla_ops._backends.jax.tuning import CUMSUM_BLOCK, SUM_BLOCK
from xla_ops._core.dtypes import index_dtype, is_inexact
from xla_ops._core.plans import GatherStep, RunStep
from xla_ops._core.shapes import exceeds, is_symbolic, on_axis, resized
from xla_ops._reference import gathering, scanning
from xla_ops._reference.steps import Runs, Steps

# 2**32 over the golden ratio. Its multiples spread evenly, whatever their stride.
_SPREADER = np.uint32(2654435769)


def _steps() -> Steps[Array]:
    # The steps import the primitives that these lowerings belong to.
    from xla_ops._backends.jax.local_steps import LocalSteps

    return LocalSteps()


def cumsum(plan: RunStep, x: Array, counts: Array) -> Array:
    runs = Runs(counts, plan.size, has_lead=plan.has_lead)
    terms, reach = scanning.scan_terms(_steps(), runs, x, plan)
    if is_symbolic(plan.size):
        return _scanned_in_a_loop(plan, terms, reach)
    if not plan.reverse:
        return _scanned_in_blocks(plan.axis, terms, reach)
    flipped = (jnp.flip(each, plan.axis) for each in (terms, reach))
    return jnp.flip(_scanned_in_blocks(plan.axis, *flipped), plan.axis)


def _scanned_in_blocks(axis: int, terms: Array, reach: Array) -> Array:
    """Each block is scanned in one fused pass, and then the blocks' last sums are scanned."""
    size, inner = terms.shape[axis], axis + 1
    blocks, length = -(-size // CUMSUM_BLOCK), min(size, CUMSUM_BLOCK)

    def in_blocks(array: Array) -> Array:
        filled = padded(array, resized(((0, 0),) * array.ndim, axis, (0, blocks * length - size)))
        return filled.reshape(*array.shape[:axis], blocks, length, *array.shape[inner:])

    shape, terms, reach = terms.shape, in_blocks(terms), in_blocks(reach)
    sums = terms
    for distance in range(1, length):
        sums += jnp.where(reach >= distance, shifted(terms, (inner,), (distance,)), 0)
    if blocks > 1:
        last_sums, last_reach = (lax.index_in_dim(a, -1, inner, False) for a in (sums, reach))
        totals = _scanned_in_blocks(axis, last_sums, last_reach // length)
        before = jnp.expand_dims(shifted(totals, (axis,), (1,)), inner)
        sums += jnp.where(reach > lax.broadcasted_iota(reach.dtype, reach.shape, inner), before, 0)
    return lax.slice_in_dim(sums.reshape(resized(shape, axis, blocks * length)), 0, size, axis=axis)


def _scanned_in_a_loop(plan: RunStep, terms: Array, reach: Array) -> Array:
    """For a symbolic length, which does not say how many levels of blocks there would be."""
    longest = reach.max()

    def double(state: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, distance = state
        # The last distance may wrap to below zero, which ends the loop too.
        return sums + scanning.earlier(XP, plan, sums, reach, distance), 2 * distance

    terms, one, _ = varying_alike(terms, jnp.ones_like(longest), reach)
    sums: Array = lax.while_loop(
        lambda state: (state[1] > 0) & (state[1] <= longest), double, (terms, one)
    )[0]
    return sums


def take(target: Target, axis: int, x: Array, indices: Array) -> Array:
    def gather(x: Array) -> Array:
        own = functools.partial(_taken, axis=axis - indices.ndim + 1)
        return per_example(own, indices.ndim - 1)(x, indices)

    return moved_as_bits(gather, x) if target.may_be_partitioned else gather(x)


def _taken(x: Array, indices: Array, axis: int = 0) -> Array:
    return x.at[on_axis(indices, axis)].get(mode="clip", wrap_negative_indices=False)


def gather_step(
    target: Target,
    plan: GatherStep,
    first: Array,
    counts: Array,
    indices: Array,
    second: Array | None = None,
) -> Array:
    steps, runs = _steps(), Runs(counts, indices.shape[-1], has_lead=plan.has_lead)
    if plan.name == "gather_sum":
        return gathering.gather_sum(steps, runs, first, indices, second, plan.axis)
    if plan.name == "gather_dot":
        assert second is not None
        return gathering.gather_dot(steps, plan, runs, first, indices, second)
    return scattered(
        target, plan, *gathering.scatter_terms(steps, plan, runs, first, indices, second)
    )


def scattered(target: Target, plan: GatherStep, terms: Array, rows: Array) -> Array:
    """The table whose rows are the sums of their `terms`. Those for `plan.rows` are left out."""
    table = jnp.zeros(resized(terms.shape, plan.axis, plan.rows), terms.dtype)
    add = functools.partial(_added_accurately, target, plan.axis - rows.ndim + 1, 2)
    return per_example(add, rows.ndim - 1)(table, terms, rows)


def _added(target: Target, axis: int, table: Array, terms: Array, rows: Array) -> Array:
    terms = for_scatter(target.devices, terms, axis)
    rows = for_scatter(target.devices, rows, 0, table.shape[axis])
    return table.at[on_axis(rows, axis)].add(terms, mode="drop", wrap_negative_indices=False)


def _added_accurately(
    target: Target, axis: int, levels: int, table: Array, terms: Array, rows: Array
) -> Array:
    """A scatter adds one by one. So a popular row gets a spare row for every `SUM_BLOCK` terms.

    Its terms are dealt out among those by a hash of their position, which needs no sort. The spare
    rows are then added to it in the same way.
    """
    length, size = table.shape[axis], rows.shape[0]
    if not levels or exceeds(SUM_BLOCK + 1, size) or not is_inexact(table.dtype):
        return _added(target, axis, table, terms, rows)
    # One more than needed: on a mesh, JAX 0.10 can miscompile a scatter of a single row.
    spares = size // SUM_BLOCK + 1
    dtype = index_dtype(length + spares, size)
    rows, end = rows.astype(dtype), constant(length, dtype)
    extra = _added(target, 0, jnp.zeros(length, dtype), jnp.ones_like(rows), rows) // SUM_BLOCK
    hashes = (lax.iota(np.uint32, size) * _SPREADER >> 8).astype(dtype)
    choices = hashes % (_taken(extra, rows) + 1)
    firsts = _taken(layout.bounds(Runs(extra, spares)).astype(dtype), rows)
    places = jnp.where(choices > 0, end + firsts + choices - 1, rows)
    places = jnp.where(rows < end, places, constant(length + spares, dtype))
    edges = resized(((0, 0),) * table.ndim, axis, (0, spares))
    sums = _added(target, axis, padded(table, edges), terms, places)
    table, rest = lax.split(sums, (length, spares), axis)
    return _added_accurately(
        target, axis, levels - 1, table, rest, layout.ids(Runs(extra, spares), jnp.asarray(end))
    )
