"""Runs formulas with the portable steps, for libraries that need nothing else."""

from typing import Any

import array_api_compat

from xla_ops._core.formula import Job
from xla_ops._core.libraries import is_numpy, kind_of
from xla_ops._core.types import Array
from xla_ops._reference.portable import PortableSteps


def run(job: Job, beside: Array, *arrays: Array | None) -> Any:
    xp, device = array_api_compat.array_namespace(beside), array_api_compat.device(beside)
    return run_in(xp, job, device, *arrays)


def run_in(xp: Any, job: Job, device: object, *arrays: Array | None) -> Any:
    def placed(array: Array) -> Any:
        if is_numpy(array):
            # CuPy uploads a 0-d -0.0 as 0.0, so a scalar travels as a vector.
            uploaded = xp.asarray(array if array.ndim else array[None], device=device, copy=True)
            return xp.reshape(uploaded, array.shape)
        return array_api_compat.to_device(array, device)

    def cast(value: Any, dtype: str | None, x: Array) -> Any:
        target, kind = (getattr(xp, dtype), "integer") if dtype else (x.dtype, kind_of(x))
        # The standard leaves it to the caller to drop an imaginary part.
        if kind_of(value) == "complex" and kind != "complex":
            value = value != 0 if kind == "bool" else xp.real(value)
        return xp.astype(value, target, copy=False)

    arrays = tuple(None if array is None else placed(array) for array in arrays)
    arrays = job.formula.with_value_cast(job.plan, arrays, cast)
    return job.formula.function(PortableSteps(xp), job.plan, *arrays)
