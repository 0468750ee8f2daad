"""Runs the reference kernels as they are, for libraries that need nothing else."""

from typing import Any

import array_api_compat

from xla_ops._core import plans
from xla_ops._core.kernel import Job
from xla_ops._core.libraries import is_numpy
from xla_ops._core.types import Array


def run(job: Job, beside: Array, *arrays: Array | None) -> Any:
    xp, device = array_api_compat.array_namespace(beside), array_api_compat.device(beside)

    def placed(array: Array) -> Any:
        if is_numpy(array):
            return xp.asarray(array, device=device, copy=True)
        return array_api_compat.to_device(array, device)

    def cast(value: Array, dtype: str | None, x: Array) -> Any:
        target = getattr(xp, dtype) if dtype else x.dtype
        # The standard leaves it to the caller to drop an imaginary part.
        if xp.isdtype(value.dtype, "complex floating") and value.dtype != target:
            if target == xp.bool:
                return value != 0
            value = value if xp.isdtype(target, "complex floating") else xp.real(value)
        return xp.astype(value, target, copy=False)

    # Not every release of CuPy takes an array of counts in `repeat`.
    plan = plans.unsettled(job.plan) if array_api_compat.is_cupy_namespace(xp) else job.plan
    arrays = tuple(None if array is None else placed(array) for array in arrays)
    return job.kernel.reference(xp, plan, *job.kernel.with_value_cast(plan, arrays, cast))
