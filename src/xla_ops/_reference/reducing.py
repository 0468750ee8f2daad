"""The kernel that reduces each run of neighbours to one entry."""

from collections.abc import Callable

from xla_ops._core import plans
from xla_ops._core.kernel import Kernel
from xla_ops._core.shapes import is_empty, resized
from xla_ops._core.types import A, Namespace
from xla_ops._reference.numbering import bounds_within, segment_fields
from xla_ops._reference.reshaping import along, take_per_example


def segment_reduce(xp: Namespace[A], plan: plans.Reduce, x: A, integers: A, value: A) -> A:
    return reduced_by(_by_doubling, xp, plan, x, integers, value)


def reduced_by(
    reducer: Callable[..., A], xp: Namespace[A], plan: plans.Reduce, x: A, integers: A, value: A
) -> A:
    """`reducer(xp, plan, x, bounds)` gives sums or extremes, and anything for an empty run."""
    shape = resized(x.shape, plan.axis, integers.shape[-1] - int(plan.from_offsets))
    x = xp.astype(x, getattr(xp, plan.working), copy=False)
    if is_empty(x.shape) or is_empty(shape):
        # Using `x` gives it a gradient of zero instead of none.
        nothing = xp.broadcast_to(xp.sum(x[:0, ...]), shape)
        return xp.where(xp.isnan(nothing), xp.astype(nothing, value.dtype), value)
    bounds = bounds_within(xp, integers, plan.from_offsets, x.shape[plan.axis])
    reduced = reducer(xp, plan, x, bounds)
    present = along(xp, bounds[..., 1:] - bounds[..., :-1], plan.axis, x.ndim)
    if plan.how == "mean":
        reduced = reduced / xp.astype(xp.where(present > 0, present, 1), reduced.dtype)
    return xp.where(present > 0, xp.astype(reduced, value.dtype, copy=False), value)


def _by_doubling(xp: Namespace[A], plan: plans.Reduce, x: A, bounds: A) -> A:
    """With no scatter in the standard, each entry takes in twice as many others at each step."""
    axis, size = plan.axis, x.shape[plan.axis]
    layout = plans.Segments(size, "int64", False)
    positions = along(xp, segment_fields(xp, layout, bounds, (0, size))[1], axis, x.ndim)
    for distance in (1 << bit for bit in range((size - 1).bit_length())):
        earlier, reaches = xp.roll(x, distance, axis=axis), positions >= distance
        if plan.how in ("sum", "mean"):
            x = x + xp.where(reaches, earlier, 0)
        else:
            x = (xp.maximum if plan.how == "max" else xp.minimum)(x, xp.where(reaches, earlier, x))
    return take_per_example(xp, x, xp.clip(bounds[..., 1:] - 1, 0, size), axis)


_OP = "segment_reduce"
SEGMENT_SUM = Kernel(segment_reduce, value_at=2, serves=_OP)
SEGMENT_EXTREME = Kernel(segment_reduce, value_at=2, is_linear=False, serves=_OP)
# The sums of integers are wider than they are.
SEGMENT_TALLY = Kernel(segment_reduce, like_x=False, value_at=2, serves=_OP)
KERNELS = (SEGMENT_SUM, SEGMENT_EXTREME, SEGMENT_TALLY)
