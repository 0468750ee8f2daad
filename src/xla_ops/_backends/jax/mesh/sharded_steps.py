"""The `Steps` for JAX arrays on a mesh.

Along a sharded axis, the compiler's partitioner would gather whole arrays for a move or a repeat,
or build whole results on every device. Where shardings are explicit, those steps run shard by shard
instead.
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

from xla_ops._backends.jax import casts, constraints
from xla_ops._backends.jax.binding import apply
from xla_ops._backends.jax.casts import XP
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.move.portable import edge_shift_by_rolls, shift_by_roll
from xla_ops._backends.jax.opaque import linear_call, opaque_call
from xla_ops._backends.jax.primitives import Target
from xla_ops._backends.jax.runs import portable
from xla_ops._backends.jax.runs.locating import saturated_totals
from xla_ops._core import compat, plans
from xla_ops._core.dtypes import index_dtype
from xla_ops._core.formula import Linearity
from xla_ops._core.meshes import Spec, axis_names, shard_count
from xla_ops._core.shapes import resized
from xla_ops._core.types import Shape
from xla_ops._reference.flipping import FlipHeadStep
from xla_ops._reference.moving import MoveStep
from xla_ops._reference.reshaping import along, leading
from xla_ops._reference.rolling import RollStep
from xla_ops._reference.run_steps import ExpandStep, PackStep, PaddingStep, RunStep, UnpackStep
from xla_ops._reference.shifting import EdgeShiftStep, ShiftStep
from xla_ops._reference.steps import Runs, Step


class AutomaticSteps(LocalSteps):
    """The steps where the compiler chooses the shardings, and needs hints."""

    def sharded_like(self, x: Array, result: Array) -> Array:
        is_automatic = compat.mesh_axes(jax.typeof(x).sharding.mesh, "Auto")
        return constraints.sharded_like(x, result) if is_automatic else result

    def evenly_sharded(self, result: Array, axis: int) -> Array:
        return constraints.evenly_sharded(result, axis)


@dataclass(frozen=True)
class ShardedSteps(AutomaticSteps):
    """The steps for a result that is sharded as `spec`."""

    spec: Spec = ()

    def flattened(self) -> AutomaticSteps:
        if not self.spec or any(self.spec[1:]):  # The shards are not slices of the flat array.
            return AutomaticSteps(self.must_be_linear)
        return replace(self, spec=self.spec[:1])

    def apply(self, step: Step, x: Array, *operands: Any) -> Array:
        x = self.with_widening_marked(step, x)
        if isinstance(step, MoveStep):
            return _move(self.spec, step, x, *operands)
        if isinstance(step, RunStep) and self._suits(step.result_shape(x, *operands)):
            return _along_runs(step, self.spec, x, *operands)
        return apply(step, x, *operands)

    def sharded_like(self, x: Array, result: Array) -> Array:
        resized_axes = [axis for axis in range(x.ndim) if x.shape[axis] != result.shape[axis]]
        # An unsharded new axis needs no hint. With one, XLA would collect it by a sum.
        if (
            resized_axes
            and self._suits(result.shape)
            and not any(self.spec[axis] for axis in resized_axes)
        ):
            return result
        return super().sharded_like(x, result)

    def _suits(self, shape: Shape) -> bool:
        """Whether an array of this shape can be sharded like the formula's result."""
        mesh, pairs = compat.get_abstract_mesh(), zip(shape, self.spec, strict=False)
        return len(shape) == len(self.spec) and all(
            n % shard_count(mesh, entry) == 0 for n, entry in pairs
        )

    def ids(self, runs: Runs[Array], padding: Array) -> Array:
        counts, axis = runs.counts, runs.counts.ndim - 1
        shape = resized(counts.shape, axis, runs.length)
        numbers = self.sharded_like(counts, lax.broadcasted_iota(padding.dtype, shape, axis))
        padding = jnp.broadcast_to(padding, counts.shape[:-1])
        return self.apply(ExpandStep.over(runs, axis), numbers, counts, padding)

    def positions(self, runs: Runs[Array], ids: Array) -> Array:
        anywhere = Target(None, is_partitioned=True, is_exported=True)
        return portable.positions(anywhere, runs, self.apply)

    def tile(self, plan: plans.Tile, x: Array) -> Array:
        return casts.cast(_tile(self.spec, plan, casts.widened(x)), x.dtype)


@functools.singledispatch
def _along_runs(step: RunStep, spec: Spec, x: Array, counts: Array, *others: Array) -> Array:
    """Run a step shard by shard along the other axes, and leave `step.axis` to the partitioner."""
    if others:  # The sharding of these operands is not known.
        return apply(step, x, counts, *others)
    spec, function = resized(spec, step.axis, None), functools.partial(apply, step)
    return _by_shard(function, [spec, spec[: counts.ndim - 1]], spec, step.linearity)(x, counts)


@_along_runs.register(PackStep)
@_along_runs.register(UnpackStep)
def _pack_or_unpack(step: PaddingStep, spec: Spec, *arrays: Array) -> Array:
    entry = spec[step.run_axes[1] :]
    source, spec = ((*[None] * axes, *entry) for axes in step.run_axes)
    return _by_shard(functools.partial(apply, step), [source, (), ()], spec, data=(0, 2))(*arrays)


def _move(spec: Spec, step: MoveStep, x: Array, *operands: Array) -> Array:
    # Segment ids lack the last axes of the array that they move with, and broadcast along others.
    spec = tuple(
        entry if length != 1 else None for entry, length in zip(spec, x.shape, strict=False)
    )
    if not any(spec[axis] for axis in step.axes):
        return apply(step, x, *operands)
    return _across_shards(step, spec, x, *operands)


@functools.singledispatch
def _across_shards(step: MoveStep, spec: Spec, x: Array, *operands: Array) -> Array:
    """Run a move along a sharded axis. By default that is left to the partitioner."""
    return apply(step, x, *operands)


@_across_shards.register(ShiftStep)
def _shift(step: ShiftStep, spec: Spec, x: Array, *distances: Array) -> Array:
    if not distances:
        return apply(step, x)
    by_roll = functools.partial(shift_by_roll, functools.partial(_move, spec), step)
    return linear_call(by_roll, (0,), x, *distances)


@_across_shards.register(EdgeShiftStep)
def _edge_shift(step: EdgeShiftStep, spec: Spec, x: Array, *distances: Array) -> Array:
    if not distances:
        return apply(step, x)
    by_rolls = functools.partial(edge_shift_by_rolls, functools.partial(_move, spec), step)
    # The partitioner fetches the edges from their devices.
    return linear_call(by_rolls, (0,), x, *distances, moves=True)


@_across_shards.register(RollStep)
def _roll(step: RollStep, spec: Spec, x: Array, *operands: Array) -> Array:
    def roll_shards(x: Array, *shifts: Array) -> Array:
        distances: Sequence[Array | int] = shifts or step.shifts
        # All the unsharded axes roll in one step, so that its lowering can see how many there are.
        local = [pair for pair in zip(step.axes, distances, strict=True) if not spec[pair[0]]]
        for axis, shift in zip(step.axes, distances, strict=True):
            if spec[axis]:
                x = _roll_shards(x, axis, axis_names(spec[axis]), shift)
        if not local:
            return x
        axes, rest = zip(*local, strict=True)
        if shifts:
            return apply(RollStep.of(x, axes), x, *rest)
        return apply(RollStep.of(x, axes, rest), x)

    # Under `vmap` over the operands, the gradient of a shared `x` is a sum.
    source = casts.widened(x) if operands else x
    operands = step.reduced(casts.modulo, *operands)
    batch_specs = [spec[: operand.ndim] for operand in operands]
    return casts.cast(
        _by_shard(roll_shards, [spec, *batch_specs], spec)(source, *operands), x.dtype
    )


@_across_shards.register(FlipHeadStep)
def _flip_head(step: FlipHeadStep, spec: Spec, x: Array, lengths: Array) -> Array:
    """Flip the whole axis, which puts the head at the far end, and then roll the head back."""
    (axis,) = step.axes
    head = _move(spec, RollStep.of(x, (axis,)), jnp.flip(x, axis), lengths)
    places = along(XP, lax.iota(lengths.dtype, x.shape[axis]), axis, x.ndim)
    return jnp.where(places < leading(XP, lengths, x.ndim), head, x)


def _roll_shards(x: Array, axis: int, names: tuple[Any, ...], shift: Array | int) -> Array:
    """Roll by whole shards first. Each device then passes the remainder to its neighbour."""
    length = x.shape[axis]
    if isinstance(shift, int):
        hops, rest = divmod(shift, length)
        head, tail = lax.split(x, (length - rest, rest), axis)
        return jnp.concat([_sent(tail, names, hops + 1), _sent(head, names, hops)], axis=axis)
    shards, shift = jnp.divmod(shift, casts.constant(length, shift.dtype))
    for bit in range((lax.axis_size(names) - 1).bit_length()):
        send = functools.partial(_sent, names=names, hops=1 << bit)
        has_bit = (shards >> bit) % 2 == 1
        if shift.ndim:
            x = jnp.where(leading(XP, has_bit, x.ndim), send(x), x)
        else:
            x = lax.cond(has_bit, send, lambda x: x, x)
    if length == 1:
        return x
    places = along(XP, lax.iota(shift.dtype, length), axis, x.ndim)
    x = jnp.where(places < length - leading(XP, shift, x.ndim), x, _sent(x, names, 1))
    return apply(RollStep.of(x, (axis,)), x, shift)


def _sent(x: Array, names: tuple[Any, ...], hops: int) -> Array:
    """Return the shard of the device that is `hops` places earlier."""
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


@_along_runs.register(ExpandStep)
def _expand(step: ExpandStep, spec: Spec, x: Array, counts: Array, padding: Array) -> Array:
    """Expand such that each device gets whole input lines, and builds only its own shard."""
    axis, names = step.axis, axis_names(spec[step.axis])
    size = step.size // shard_count(compat.get_abstract_mesh(), names)

    def expand_shard(x: Array, counts: Array, padding: Array) -> Array:
        if names:
            totals = saturated_totals(counts, step.size)
            start = lax.axis_index(names).astype(totals.dtype) * size
            ends = jnp.clip(totals, start, start + size) - start
            counts = jnp.diff(ends, prepend=0).astype(counts.dtype)
        return apply(replace(step, size=size), x, counts, padding)

    batch = spec[: padding.ndim]
    specs = [resized(spec, axis, None), batch, batch]
    # The devices' gradients for one element are summed.
    source = casts.widened(x) if names else x
    return casts.cast(
        _by_shard(expand_shard, specs, spec, data=(0, 2))(source, counts, padding), x.dtype
    )


def _tile(spec: Spec, plan: plans.Tile, x: Array) -> Array:
    """Tile by shards. Along a sharded, tiled axis, each device cuts its part from the whole."""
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
            rolled = apply(RollStep.of(x, (axis,)), x, shift)
            x = lax.slice_in_dim(rolled, 0, shape[axis], axis=axis)
        tiled = AutomaticSteps().tile(plans.Tile(tuple(shape), tuple(reps)), x)
        return lax.slice(tiled, [0] * x.ndim, sizes)

    source_spec = tuple(None if axis in gathered else entry for axis, entry in enumerate(spec))
    return _by_shard(tile_shard, [source_spec], spec)(x)


def _by_shard(
    function: Callable[..., Array],
    in_specs: list[Spec],
    spec: Spec,
    linearity: Linearity = Linearity.LINEAR,
    data: tuple[int, ...] = (0,),
) -> Callable[..., Array]:
    """Map `function` over the shards. If it is linear, `data` says in which operands.

    Mesh axes that `spec` does not name stay automatic: `vmap` may be using them.
    """
    names = set(axis_names(*spec))
    if not names:
        return function
    mapped = jax.shard_map(
        function,
        in_specs=tuple(PartitionSpec(*entries) for entries in in_specs),
        out_specs=PartitionSpec(*spec),
        axis_names=names,
    )
    if linearity is Linearity.LINEAR:
        return functools.partial(linear_call, mapped, data)
    return functools.partial(opaque_call, mapped, linearity)
