"""The kernels for runs of different lengths."""

import math

from xla_ops._core import plans
from xla_ops._core.dtypes import dtype_kind
from xla_ops._core.kernel import Kernel, Linearity
from xla_ops._core.shapes import exceeds, is_empty, smaller, swapped
from xla_ops._core.types import A, DType, Namespace
from xla_ops._reference.reshaping import along, arange_beside, device_of, leading, sliced
from xla_ops._reference.steps import Runs, Steps


def repeat_ragged(
    steps: Steps[A], plan: plans.RaggedRepeat, x: A, counts: A, padding: A | None
) -> A:
    xp, axis = steps.xp, plan.axis
    if plan.flatten:
        x = xp.reshape(x, (math.prod(x.shape),))
    if counts.shape[-1] == 1:  # All elements share it, so at most `size` of them can appear.
        if exceeds(x.shape[axis], plan.size) and exceeds(plan.size, 0):
            x = sliced(x, axis, 0, plan.size)
        counts = xp.broadcast_to(counts, (*counts.shape[:-1], x.shape[axis]))
    runs = steps.runs(plan, counts)
    if padding is None or not padding.ndim:
        return steps.evenly_sharded(steps.expand(runs, x, axis, padding), axis)
    repeated = steps.evenly_sharded(steps.expand(runs, x, axis, None), axis)
    is_padding = ~holds_runs(xp, steps.total(runs), plan.size)
    return steps.fill(along(xp, is_padding, axis, x.ndim), padding, repeated)


def repeat_indices(steps: Steps[A], plan: plans.Numbering, counts: A, padding: A) -> A:
    padding = steps.xp.astype(padding, getattr(steps.xp, plan.dtype))
    return steps.ids(steps.runs(plan, counts), padding[..., 0] if padding.ndim else padding)


def segments(steps: Steps[A], plan: plans.Numbering, integers: A) -> tuple[A, ...]:
    """Each field has its own step, so that a compiler can drop those that go unused."""
    xp, runs = steps.xp, steps.runs(plan, integers)
    ids, positions = _ids_and_positions(steps, runs, getattr(xp, plan.dtype))
    mask = steps.sharded_like(runs.counts, holds_runs(xp, steps.total(runs), plan.size))
    return ids, positions, mask, steps.are_valid(plan, integers)


def segment_positions(steps: Steps[A], plan: plans.Positions, ids: A) -> A:
    xp, (axis,), last = steps.xp, plan.axes, ids.ndim - 1
    if is_empty(ids.shape):
        return xp.astype(ids, getattr(xp, plan.dtype))
    order = swapped((axis, last), ids.ndim)
    starts = steps.run_starts(xp.permute_dims(steps.comparable(ids), order))
    places = along(xp, steps.arange(ids, ids.shape[axis]), last, ids.ndim)
    positions = xp.astype(places - starts, getattr(xp, plan.dtype), copy=False)
    return xp.permute_dims(positions, order)


def pack(steps: Steps[A], plan: plans.Pack, x: A, integers: A, padding: A | None) -> A:
    runs = steps.runs(plan, integers)
    if padding is None or not padding.ndim:
        return steps.evenly_sharded(steps.pack(runs, x, padding), 0)
    packed = steps.pack(runs, x, None)
    ids, positions = _ids_and_positions(steps, runs, runs.counts.dtype)
    is_padding = (ids >= x.shape[0]) | (positions >= smaller(plan.width, plan.size))
    is_padding = leading(steps.xp, is_padding, packed.ndim)
    return steps.evenly_sharded(steps.fill(is_padding, padding, packed), 0)


def unpack(steps: Steps[A], plan: plans.Pack, x: A, integers: A, padding: A | None) -> A:
    runs = steps.runs(plan, integers)
    if padding is None or not padding.ndim:
        return steps.evenly_sharded(steps.unpack(runs, x, plan.width, padding), 0)
    rows, bounds = steps.unpack(runs, x, plan.width, None), steps.bounds(runs)
    lengths = steps.clip(bounds[1:] - bounds[:-1], 0, plan.width)
    is_padding = leading(
        steps.xp, steps.arange(x, plan.width)[None, :] >= lengths[:, None], rows.ndim
    )
    return steps.evenly_sharded(steps.fill(is_padding, padding, rows), 0)


def segment_reduce(steps: Steps[A], plan: plans.Reduce, x: A, integers: A, value: A) -> A:
    runs, wide = steps.runs(plan, integers), steps.cast(x, getattr(steps.xp, plan.working))
    reduced = steps.sharded_like(wide, steps.reduce(runs, wide, plan.axis, plan.step))
    return finish_reduction(steps, plan, runs, reduced, x.dtype, value)


def finish_reduction(
    steps: Steps[A], plan: plans.Reduce, runs: Runs[A], reduced: A, dtype: DType, value: A
) -> A:
    """Divides a mean, fills the empty runs and narrows the result. `dtype` is that of `x`."""
    xp, axis, is_extreme = steps.xp, plan.axis, plan.step != "sum"
    if plan.how == "sum" and dtype_kind(plan.working) == "integer":
        dtype = getattr(xp, plan.working)
    if steps.fills_empty_runs and is_empty(reduced.shape):
        return steps.cast(reduced, dtype)
    # A narrow dtype's lowest and highest values are not those of the working dtype.
    fills = plan.fills or not steps.fills_empty_runs or (is_extreme and plan.working != plan.dtype)
    if fills or plan.how == "mean":
        bounds = steps.bounds(runs)
        lengths = along(xp, bounds[..., 1:] - bounds[..., :-1], axis, reduced.ndim)
    if plan.how == "mean":
        # Not `maximum`, for which JAX's `jet` has a rule that takes only floats.
        reduced = reduced / xp.astype(xp.where(lengths > 0, lengths, 1), reduced.dtype)
    reduced = steps.cast(reduced, dtype)
    return steps.evenly_sharded(steps.fill(lengths < 1, value, reduced) if fills else reduced, axis)


def _ids_and_positions(steps: Steps[A], runs: Runs[A], dtype: object) -> tuple[A, A]:
    xp, counts = steps.xp, runs.counts
    ids = steps.ids(runs, xp.full((), counts.shape[-1], dtype=dtype, device=device_of(xp, counts)))
    return ids, xp.astype(steps.positions(runs, ids), dtype, copy=False)


def places_beside(xp: Namespace[A], vectors: A, size: int) -> A:
    """`0..size - 1`, in the dtype and rank of the `(*batch, n)` `vectors`."""
    if is_empty(vectors.shape[:-1]):  # With no examples, `size` may be too large to count up to.
        return xp.broadcast_to(vectors[..., :1], (*vectors.shape[:-1], size))
    return along(
        xp, arange_beside(xp, vectors, size, vectors.dtype), vectors.ndim - 1, vectors.ndim
    )


def holds_runs(xp: Namespace[A], total: A, size: int) -> A:
    """For each of `size` positions: false if it is padding."""
    return places_beside(xp, total, size) < total


def pack_sources(xp: Namespace[A], ids: A, positions: A, rows: int, width: int) -> tuple[A, A]:
    """For each packed entry: its ascending index in the flat rows, and whether it has one."""
    is_in_row = positions < width
    return ids * width + xp.where(is_in_row, positions, width), (ids < rows) & is_in_row


_LINEAR, _REDUCE = Linearity.LINEAR, "segment_reduce"
REPEAT_RAGGED = Kernel("repeat", repeat_ragged, _LINEAR, value_at=2)
REPEAT_INDICES = Kernel("repeat", repeat_indices, _LINEAR, like_x=False, value_at=1)
SEGMENTS = Kernel("segments", segments, _LINEAR, like_x=False)
SEGMENT_POSITIONS = Kernel("segment_positions", segment_positions, _LINEAR, like_x=False)
PACK = Kernel("pack", pack, _LINEAR, value_at=2)
UNPACK = Kernel("unpack", unpack, _LINEAR, value_at=2)
SEGMENT_SUM = Kernel(_REDUCE, segment_reduce, _LINEAR, value_at=2)
SEGMENT_INTEGER_SUM = Kernel(_REDUCE, segment_reduce, _LINEAR, like_x=False, value_at=2)
SEGMENT_EXTREME = Kernel(_REDUCE, segment_reduce, Linearity.PIECEWISE, value_at=2)
