"""What a backend must know of the kernels' operands and results."""

from collections.abc import Callable, Hashable

from xla_ops import _plans as plans
from xla_ops._portable import filling, integers, moving, quantizing, repeating, runs
from xla_ops._types import Array, Kernel

# These return integers that their operands describe. All others return an array like the first.
INDEX_KERNELS = frozenset(
    {
        integers.clipped,
        integers.modulo,
        integers.stack,
        quantizing.quantize,
        runs.repeat_indices,
        runs.segments,
    }
)

# The operand that holds a fill value. It may arrive in any dtype.
_VALUE_PLACE: dict[Kernel, int] = {
    filling.fill: 1,
    filling.fill_diagonal: 1,
    moving.shift: 1,
    repeating.repeat_ragged: 2,
    repeating.repeat_uniform: 1,
    runs.repeat_indices: 1,
}


def with_value_cast(
    kernel: Kernel,
    plan: Hashable,
    arrays: tuple[Array, ...],
    cast: Callable[[Array, str | None, Array], Array],
) -> tuple[Array, ...]:
    """`arrays`, with `cast(value, dtype, x)` as the fill value. A dtype of None means `x`'s."""
    place = _VALUE_PLACE.get(kernel)
    if place is None or arrays[place] is None:
        return arrays
    dtype = plan.dtype if isinstance(plan, plans.IndexRepeat) else None
    return plans.resized(arrays, place, cast(arrays[place], dtype, arrays[0]))
