"""Moves and repeats along sharded axes, written shard by shard to bound what is communicated.

The compiler's partitioner would gather whole arrays for these, or build whole results everywhere.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

from xla_ops._backends.jax import casts
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.mesh.constraints import keeping_sharding
from xla_ops._backends.jax.mesh.opaque import linear_call
from xla_ops._backends.jax.move import moves, rules, shifting
from xla_ops._backends.jax.move.moves import Move
from xla_ops._backends.jax.runs import loop_free
from xla_ops._backends.jax.runs.expand import expand
from xla_ops._backends.jax.runs.totals import Expand, Extreme, Slots, saturated_totals
from xla_ops._backends.jax.targets import ANYWHERE
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import compat, plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.meshes import Spec, axis_names, shard_count
from xla_ops._core.shapes import resized
from xla_ops._reference.reshaping import along, leading


@dataclass(frozen=True)
class Shards(Whole):
    """The steps for a result that is sharded as `spec`."""

    spec: Spec = ()

    def flattened(self) -> Whole:
        if not self.spec or any(self.spec[1:]):  # The shards are no stretches of the flat array.
            return Whole(self.must_be_linear)
        return replace(self, spec=self.spec[:1])

    def move(self, plan: Move, x: Array, *operands: Array) -> Array:
        return _move(self.spec, plan, x, *operands)

    def expand(self, plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
        return _expand(self.spec, plan, x, counts, padding)

    # These two leave the axis of the runs to the partitioner.
    def reduce(self, plan: Expand, x: Array, counts: Array) -> Array:
        spec, reduce = resized(self.spec, plan.axis, None), functools.partial(Whole().reduce, plan)
        specs = [spec, spec[: counts.ndim - 1]]
        return _by_shard(reduce, specs, spec, piecewise=isinstance(plan, Extreme))(x, counts)

    def slot(self, plan: Slots, x: Array, counts: Array, padding: Array) -> Array:
        entry = self.spec[1 + plan.unpacks :]
        line, slots = (None, *entry), (None, None, *entry)
        source, spec = (line, slots) if plan.unpacks else (slots, line)
        slot = functools.partial(Whole().slot, plan)
        return _by_shard(slot, [source, (), ()], spec, (0, 2))(x, counts, padding)

    def ids(self, size: int, counts: Array, padding: Array) -> Array:
        axis = counts.ndim - 1
        runs = keeping_sharding(counts, lax.broadcasted_iota(padding.dtype, counts.shape, axis))
        padding = jnp.broadcast_to(padding, counts.shape[:-1])
        return self.expand(Expand(axis, size), runs, counts, padding)

    def positions(self, size: int, counts: Array) -> Array:
        return loop_free.positions(ANYWHERE, size, counts, self.expand)

    def tile(self, plan: plans.Tile, x: Array) -> Array:
        return _tile(self.spec, plan, x)


def _move(spec: Spec, plan: Move, x: Array, *operands: Array) -> Array:
    # Segment ids lack the last axes of the array that they move with, and broadcast along others.
    spec = tuple(
        entry if length != 1 else None for entry, length in zip(spec, x.shape, strict=False)
    )
    sharded = any(spec[axis] for axis in plan.axes)
    if sharded and operands and isinstance(plan, moves.Smear | moves.Slide):
        by_rolls = functools.partial(shifting.by_rolls, functools.partial(_move, spec), plan)
        # The partitioner fetches the edges from their devices.
        return linear_call(by_rolls, (0,), x, *operands, moves=isinstance(plan, moves.Smear))
    if not sharded or not isinstance(plan, moves.Cycle | moves.FlipHead):
        return rules.move(plan, x, *operands)
    if isinstance(plan, moves.FlipHead):
        return _flip_head(spec, plan.axes[0], x, *operands)

    def roll_shards(x: Array, *shifts: Array) -> Array:
        distances: Sequence[Array | int] = shifts or plan.shifts
        # One move for all the other axes, so that its lowering can see how many there are.
        local = [pair for pair in zip(plan.axes, distances, strict=True) if not spec[pair[0]]]
        for axis, shift in zip(plan.axes, distances, strict=True):
            if spec[axis]:
                x = _roll_shards(x, axis, axis_names(spec[axis]), shift)
        if not local:
            return x
        axes, rest = zip(*local, strict=True)
        return (
            rules.move(moves.Cycle(axes), x, *rest)
            if shifts
            else rules.move(moves.Cycle(axes, rest), x)
        )

    # Under `vmap` over the operands, the gradient of a shared `x` is a sum.
    source = casts.widened(x) if operands else x
    operands = tuple(map(casts.modulo, operands, (x.shape[axis] for axis in plan.axes)))
    batch_specs = [spec[: operand.ndim] for operand in operands]
    return casts.cast(
        _by_shard(roll_shards, [spec, *batch_specs], spec)(source, *operands), x.dtype
    )


def _flip_head(spec: Spec, axis: int, x: Array, lengths: Array) -> Array:
    """Reversed, the head lies at the far end; a roll brings it back."""
    length = x.shape[axis]
    head = _move(spec, moves.Cycle((axis,)), jnp.flip(x, axis), lengths)
    places = along(XP, lax.iota(lengths.dtype, length), axis, x.ndim)
    return jnp.where(places < leading(XP, lengths, x.ndim), head, x)


def _roll_shards(x: Array, axis: int, names: tuple[Any, ...], shift: Array | int) -> Array:
    """Whole shards travel first, and then each hands the rest of the shift to its neighbour."""
    length = x.shape[axis]
    if isinstance(shift, int):
        hops, rest = divmod(shift, length)
        head, tail = lax.split(x, (length - rest, rest), axis)
        return jnp.concat([_sent(tail, names, hops + 1), _sent(head, names, hops)], axis=axis)
    shards, shift = jnp.divmod(shift, casts.constant(length, shift.dtype))
    for bit in range((lax.axis_size(names) - 1).bit_length()):
        send = functools.partial(_sent, names=names, hops=1 << bit)
        wanted = (shards >> bit) % 2 == 1
        if shift.ndim:
            x = jnp.where(leading(XP, wanted, x.ndim), send(x), x)
        else:
            x = lax.cond(wanted, send, lambda x: x, x)
    if length == 1:
        return x
    places = along(XP, lax.iota(shift.dtype, length), axis, x.ndim)
    x = jnp.where(places < length - leading(XP, shift, x.ndim), x, _sent(x, names, 1))
    return rules.move(moves.Cycle((axis,)), x, shift)


def _sent(x: Array, names: tuple[Any, ...], hops: int) -> Array:
    """The shard of the device that is `hops` places earlier."""
    count = lax.axis_size(names)
    if hops % count == 0 or not x.size:
        return x
    # `ppermute` numbers devices in the mesh's order of axes, whatever the order of `names`.
    mesh = compat.get_abstract_mesh()
    in_mesh_order = tuple(name for name in mesh.axis_names if name in names)
    numbers = np.arange(count).reshape([mesh.shape[name] for name in in_mesh_order])
    ring = numbers.transpose([in_mesh_order.index(name) for name in names]).ravel().tolist()
    pairs = [(device, ring[(place + hops) % count]) for place, device in enumerate(ring)]
    received: Array = lax.ppermute(x, in_mesh_order, pairs)
    return received


def _expand(spec: Spec, plan: Expand, x: Array, counts: Array, padding: Array) -> Array:
    """Each device receives whole lines of the input, and builds only its own part of the result."""
    axis, names = plan.axis, axis_names(spec[plan.axis])
    size = plan.size // shard_count(compat.get_abstract_mesh(), names)

    def expand_shard(x: Array, counts: Array, padding: Array) -> Array:
        if names:
            totals = saturated_totals(counts, plan.size)
            start = lax.axis_index(names).astype(totals.dtype) * size
            ends = jnp.clip(totals, start, start + size) - start
            counts = jnp.diff(ends, prepend=0).astype(counts.dtype)
        return expand(Expand(axis, size), x, counts, padding)

    batch = spec[: padding.ndim]
    specs = [resized(spec, axis, None), batch, batch]
    # The devices' gradients for one element are summed.
    source = casts.widened(x) if names else x
    return casts.cast(
        _by_shard(expand_shard, specs, spec, (0, 2))(source, counts, padding), x.dtype
    )


def _tile(spec: Spec, plan: plans.Tile, x: Array) -> Array:
    """Along a sharded axis with several copies, each device cuts its part from the whole axis."""
    mesh = compat.get_abstract_mesh()
    gathered = [axis for axis, reps in enumerate(plan.reps) if spec[axis] and reps != 1]

    def tile_shard(x: Array) -> Array:
        shape, reps = list(x.shape), list(plan.reps)
        sizes = [length * count for length, count in zip(shape, reps, strict=True)]
        for axis in gathered:
            length, shards = shape[axis], shard_count(mesh, spec[axis])
            sizes[axis] //= shards
            shifts = [-shard * sizes[axis] % length for shard in range(shards)]
            shift = jnp.asarray(shifts, index_dtype(length))[lax.axis_index(axis_names(spec[axis]))]
            shape[axis], reps[axis] = min(length, sizes[axis]), -(-sizes[axis] // length)
            rolled = rules.move(moves.Cycle((axis,)), x, shift)
            x = lax.slice_in_dim(rolled, 0, shape[axis], axis=axis)
        tiled = Whole().tile(plans.Tile(tuple(shape), tuple(reps)), x)
        return lax.slice(tiled, [0] * x.ndim, sizes)

    source_spec = tuple(None if axis in gathered else entry for axis, entry in enumerate(spec))
    return _by_shard(tile_shard, [source_spec], spec)(x)


def _by_shard(
    function: Callable[..., Array],
    in_specs: list[Spec],
    spec: Spec,
    linear: tuple[int, ...] = (0,),
    *,
    piecewise: bool = False,
) -> Callable[..., Array]:
    """Mesh axes that `spec` does not name stay automatic: `vmap` may be using them."""
    names = set(axis_names(*spec))
    if not names:
        return function
    mapped = jax.shard_map(
        function,
        in_specs=tuple(PartitionSpec(*entries) for entries in in_specs),
        out_specs=PartitionSpec(*spec),
        axis_names=names,
    )
    return functools.partial(linear_call, mapped, linear, piecewise=piecewise)
