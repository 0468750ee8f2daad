"""The formulas and helpers for ids in any order."""

from xla_ops._core import plans
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import integer_range
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.types import A
from xla_ops._reference.entries import is_inside, signed
from xla_ops._reference.layout import all_valid, ids_and_positions, places_beside
from xla_ops._reference.reshaping import gatherable
from xla_ops._reference.row_steps import SumByIdStep
from xla_ops._reference.steps import Runs, Steps


def group(steps: Steps[A], plan: plans.Group, ids: A) -> tuple[A, A, A]:
    xp, beyond = steps.xp, plan.segments + 1
    order, counts = steps.group(signed(steps, ids, beyond), plan.segments, getattr(xp, plan.dtype))
    if not plan.is_unchecked:
        return order, counts, all_valid(xp, ids)
    check = Check("group", indices_name="segment_ids", stop=beyond, padding_index=-1, are_ids=True)
    return order, counts, steps.are_valid(check, None, ids)[..., 0]


def grouped(steps: Steps[A], plan: plans.Ids, ids: A) -> tuple[Runs[A], A]:
    """Return the runs that the entries form once they are sorted by id, and that order."""
    keys, dtype = signed(steps, ids, plan.segments), getattr(steps.xp, plan.dtype)
    order, counts = steps.group(keys, plan.segments, dtype)
    return Runs(counts, ids.shape[-1]), order


def permuted(steps: Steps[A], x: A, order: A, axis: int) -> A:
    return steps.take(gatherable(steps.xp, x, axis), order, axis)


def inverse(steps: Steps[A], order: A) -> A:
    places = places_beside(steps.xp, order, order.shape[-1])
    return _unsorted(steps, steps.xp.broadcast_to(places, order.shape), order)


def _unsorted(steps: Steps[A], integers: A, order: A) -> A:
    """Move integers from the sorted order of the entries back to the original one."""
    return steps.apply(SumByIdStep(order.ndim - 1, order.shape[-1]), integers, order)


def group_inverse(steps: Steps[A], _: plans.Ragged, order: A, counts: A) -> A:
    return _keeping_poison(steps, order, inverse(steps, order))


def group_positions(steps: Steps[A], plan: plans.Ragged, order: A, counts: A) -> A:
    positions = ids_and_positions(steps, steps.runs(plan, counts), order.dtype)[1]
    return _keeping_poison(steps, order, _unsorted(steps, positions, order))


def _keeping_poison(steps: Steps[A], order: A, result: A) -> A:
    """A poisoned order is negative throughout its example."""
    return steps.xp.where(order < 0, order, result)


def used_indices(steps: Steps[A], plan: plans.Entries, indices: A, ids: A, valid: A) -> A:
    """Give each entry whose id is padding a `valid` index, so that no check refuses it."""
    return steps.xp.where(is_inside(steps, ids, plan.segments), indices, valid)


def wide_ids(steps: Steps[A], plan: plans.Entries, ids: A, _: A) -> A:
    """Cast the ids to a dtype in which poison is a bad id. The call checks the other array."""
    return steps.clip(ids, *integer_range(plan.dtype), plan.dtype)


_LINEAR = Linearity.LINEAR
GROUP = Formula("group", group, _LINEAR, like_x=False, indices_at=0, gives_verdict=True)
GROUP_INVERSE = Formula("group", group_inverse, _LINEAR, runs_at=1)
GROUP_POSITIONS = Formula("group", group_positions, _LINEAR, runs_at=1)
USED_INDICES = Formula("segment_reduce", used_indices, _LINEAR, value_at=2, has_native_steps=False)
IDS_AFTER_INDICES = Formula(
    "segment_reduce", wide_ids, _LINEAR, like_x=False, indices_at=1, has_native_steps=False
)
