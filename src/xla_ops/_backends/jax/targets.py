"""What a program is being lowered for. JAX does not promise the names that are read here."""

import enum
from typing import Any

from jax.interpreters import mlir


class Target(enum.Enum):
    CPU = enum.auto()
    # An exported program must run without this package, so it can call no native kernel.
    EXPORTED_CPU = enum.auto()
    ACCELERATOR = enum.auto()
    # The compiler splits the program across devices, and only plain operations split well.
    PARTITIONED = enum.auto()

    @property
    def is_one_cpu(self) -> bool:
        return self in (Target.CPU, Target.EXPORTED_CPU)


def target_of(context: Any, *, on_cpu: bool) -> Target:
    """The target of a lowering rule that was given `context`."""
    module = context.module_context
    if _is_partitioned(module.axis_context):
        return Target.PARTITIONED
    if not on_cpu:
        return Target.ACCELERATOR
    return Target.EXPORTED_CPU if module.lowering_parameters.for_export else Target.CPU


def _is_partitioned(devices: Any) -> bool:
    if isinstance(devices, mlir.SPMDAxisContext):  # Inside `shard_map`.
        sizes = devices.mesh.shape
        return any(sizes[name] > 1 for name in sizes if name not in devices.manual_axes)
    return bool(devices.num_devices > 1)
