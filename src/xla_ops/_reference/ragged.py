"""The formulas for runs of different lengths."""

import functools
import math

from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.shapes import exceeds, is_empty, smaller, swapped
from xla_ops._core.types import A, Namespace
from xla_ops._reference.layout import (
    all_valid,
    entry_mask,
    holds_runs,
    ids_and_positions,
    run_lengths,
)
from xla_ops._reference.reshaping import leading, sliced
from xla_ops._reference.steps import Steps


def repeat_ragged(
    steps: Steps[A], plan: plans.RaggedRepeat, x: A, counts: A, padding: A | None
) -> A:
    xp, axis = steps.xp, plan.axis
    if plan.flatten:
        x = xp.reshape(x, (math.prod(x.shape),))
    if counts.shape[-1] == 1:  # All elements share one count, so at most `size` of them can appear.
        if exceeds(x.shape[axis], plan.size) and exceeds(plan.size, 0):
            x = sliced(x, axis, 0, plan.size)
        counts = xp.broadcast_to(counts, (*counts.shape[:-1], x.shape[axis]))
    runs = steps.runs(plan, counts)
    if padding is None or not padding.ndim:
        return steps.evenly_sharded(steps.expand(runs, x, axis, padding), axis)
    repeated = steps.evenly_sharded(steps.expand(runs, x, axis, None), axis)
    return steps.fill(~entry_mask(steps, runs, axis, x.ndim), padding, repeated)


def repeat_indices(steps: Steps[A], plan: plans.Numbering, counts: A, padding: A) -> A:
    padding = steps.xp.astype(padding, getattr(steps.xp, plan.dtype))
    return steps.ids(steps.runs(plan, counts), padding[..., 0] if padding.ndim else padding)


def segments(steps: Steps[A], plan: plans.Numbering, integers: A) -> tuple[A, ...]:
    """Compute each field with its own step, so that a compiler can drop the unused ones."""
    xp, runs = steps.xp, steps.runs(plan, integers)
    ids, positions = ids_and_positions(steps, runs, getattr(xp, plan.dtype))
    mask = steps.sharded_like(runs.counts, holds_runs(xp, runs, steps.total(runs)))
    return ids, positions, mask, runs_are_valid(steps, plan, integers)


def runs_are_valid(steps: Steps[A], plan: plans.Ragged, integers: A) -> A:
    """Compute the `ok` field of the result of `segments`."""
    if not plan.is_unchecked:
        return all_valid(steps.xp, integers)
    check = Check("segments", "counts", from_offsets=plan.from_offsets, capacity=plan.size)
    return steps.are_valid(check, integers, None)[..., 0]


def segment_positions(steps: Steps[A], plan: plans.Positions, ids: A) -> A:
    xp, (axis,), last = steps.xp, plan.axes, ids.ndim - 1
    if is_empty(ids.shape):
        return xp.astype(ids, getattr(xp, plan.dtype))
    order = swapped((axis, last), ids.ndim)
    lines = xp.permute_dims(steps.comparable(ids), order)
    return xp.permute_dims(steps.id_positions(lines, getattr(xp, plan.dtype)), order)


def pack(steps: Steps[A], plan: plans.Pack, x: A, integers: A, padding: A | None) -> A:
    runs = steps.runs(plan, integers)
    if padding is None or not padding.ndim:
        return steps.evenly_sharded(steps.pack(runs, x, padding), 0)
    packed = steps.pack(runs, x, None)
    ids, positions = ids_and_positions(steps, runs, runs.counts.dtype)
    is_padding = (ids >= x.shape[0]) | (positions >= smaller(plan.width, plan.size))
    is_padding = leading(steps.xp, is_padding, packed.ndim)
    return steps.evenly_sharded(steps.fill(is_padding, padding, packed), 0)


def unpack(steps: Steps[A], plan: plans.Pack, x: A, integers: A, padding: A | None) -> A:
    runs = steps.runs(plan, integers)
    if padding is None or not padding.ndim:
        return steps.evenly_sharded(steps.unpack(runs, x, plan.width, padding), 0)
    rows = steps.unpack(runs, x, plan.width, None)
    lengths = steps.clip(run_lengths(steps, runs), 0, plan.width)
    is_padding = leading(
        steps.xp, steps.arange(x, plan.width)[None, :] >= lengths[:, None], rows.ndim
    )
    return steps.evenly_sharded(steps.fill(is_padding, padding, rows), 0)


def pack_sources(xp: Namespace[A], ids: A, positions: A, rows: int, width: int) -> tuple[A, A]:
    """Return each packed entry's index in the flattened rows, and whether it has one.

    The indices ascend.
    """
    is_in_row = positions < width
    return ids * width + xp.where(is_in_row, positions, width), (ids < rows) & is_in_row


_LINEAR = Linearity.LINEAR
_moving = functools.partial(Formula, linearity=_LINEAR, value_at=2, runs_at=1)
REPEAT_RAGGED = _moving("repeat", repeat_ragged)
COMPRESS = _moving("compress", repeat_ragged)
PACK = _moving("pack", pack)
UNPACK = _moving("unpack", unpack)
REPEAT_INDICES = Formula("repeat", repeat_indices, _LINEAR, like_x=False, value_at=1, runs_at=0)
SEGMENTS = Formula("segments", segments, _LINEAR, like_x=False, runs_at=0, gives_verdict=True)
SEGMENT_POSITIONS = Formula("segment_positions", segment_positions, _LINEAR, like_x=False)
