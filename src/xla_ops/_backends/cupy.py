"""Runs formulas on CuPy arrays, on their own GPU and without waiting for it."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import array_api_compat.cupy
import cupy

from xla_ops._backends import standard
from xla_ops._core import plans
from xla_ops._core.formula import Job

# The array API namespace, with CuPy's own `clip`. The wrapper's uses boolean indexing, which
# waits for the device.
_XP: Any = ModuleType(array_api_compat.cupy.__name__)
vars(_XP).update(vars(array_api_compat.cupy), clip=cupy.clip)


def run(job: Job, beside: Any, *arrays: Any) -> Any:
    # Not every CuPy release takes an array of counts in `repeat`, and those that do must read the
    # counts' sum back from the GPU. So this avoids the path for validated counts.
    if isinstance(job.plan, plans.Ragged):
        job = replace(job, plan=replace(job.plan, counts_validated=False))
    with beside.device:  # CuPy computes on the current device, wherever the operands lie.
        return standard.run_in(_XP, job, beside.device, *arrays)
