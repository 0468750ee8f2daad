"""Runs the portable kernels as they are, for libraries that need nothing else."""

from collections.abc import Hashable

import array_api_compat

from xla_ops import _plans as plans
from xla_ops import _portable
from xla_ops._kinds import is_numpy
from xla_ops._types import Array, Kernel


def run(kernel: Kernel, plan: Hashable, beside: Array, *arrays: Array) -> Array:
    xp, device = array_api_compat.array_namespace(beside), array_api_compat.device(beside)

    def placed(array: Array) -> Array:
        if is_numpy(array):
            return xp.asarray(array, device=device, copy=True)
        return array_api_compat.to_device(array, device)

    def cast(value: Array, dtype: str | None, x: Array) -> Array:
        target = getattr(xp, dtype) if dtype else x.dtype
        # The standard leaves it to the caller to drop an imaginary part.
        if xp.isdtype(value.dtype, "complex floating") and value.dtype != target:
            if target == xp.bool:
                return value != 0
            value = value if xp.isdtype(target, "complex floating") else xp.real(value)
        return xp.astype(value, target, copy=False)

    if array_api_compat.is_cupy_namespace(xp):
        plan = plans.unsettled(plan)  # Not every release takes an array of counts in `repeat`.
    arrays = tuple(None if array is None else placed(array) for array in arrays)
    return kernel(xp, plan, *_portable.with_value_cast(kernel, plan, arrays, cast))
