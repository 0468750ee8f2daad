"""The formulas that make a known number of copies. A `padding` of None means zeros."""

import math

from xla_ops._core import plans
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.types import A
from xla_ops._reference.reshaping import padded, sliced
from xla_ops._reference.steps import Steps


def repeat_uniform(steps: Steps[A], plan: plans.UniformRepeat, x: A, padding: A | None) -> A:
    xp = steps.xp
    if plan.flatten:
        x = xp.reshape(x, (math.prod(x.shape),))
    if plan.copies * x.shape[plan.axis] == plan.size:
        return steps.repeat_each(x, plan.copies, plan.axis)
    # Elements whose copies would all be cut off are never copied.
    needed = min(-(-plan.size // plan.copies), x.shape[plan.axis]) if plan.copies else 0
    repeated = steps.repeat_each(sliced(x, plan.axis, 0, needed), plan.copies, plan.axis)
    kept = sliced(repeated, plan.axis, 0, min(needed * plan.copies, plan.size))
    return padded(xp, kept, plan.axis, plan.size, padding)


def repeat_grid(steps: Steps[A], plan: plans.GridRepeat, x: A) -> A:
    x = steps.xp.reshape(x, plan.shape)
    growing = [axis for axis, count in enumerate(plan.copies) if count != 1]
    # Copying single elements is slow. Starting with the last axis makes the fewest such copies.
    for axis in reversed(growing or [0]):
        x = steps.repeat_each(x, plan.copies[axis], axis)
    return x


def tile(steps: Steps[A], plan: plans.Tile, x: A) -> A:
    return steps.tile(plan, steps.xp.reshape(x, plan.shape))


REPEAT_UNIFORM = Formula("repeat", repeat_uniform, Linearity.LINEAR, value_at=1)
REPEAT_GRID = Formula("repeat", repeat_grid, Linearity.LINEAR)
TILE = Formula("tile", tile, Linearity.LINEAR, has_native_steps=False)
