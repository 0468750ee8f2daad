"""What a program is being lowered for. JAX does not promise the names that are read here."""

from typing import Any, NamedTuple

from jax.interpreters import mlir

# JAX's names. Any other platform is None, and gets the forms that assume the least.
PLATFORMS = (None, "cpu", "gpu", "tpu")


class Target(NamedTuple):
    platform: str | None
    # The compiler splits the program across devices, and only plain operations split well.
    is_partitioned: bool
    # An exported program must run without this package, so it can call no native kernel.
    is_exported: bool

    def is_one(self, platform: str) -> bool:
        return self.platform == platform and not self.is_partitioned


# For steps that are traced before the target is known.
ANYWHERE = Target(None, is_partitioned=True, is_exported=True)


def target_of(context: Any, platform: str | None) -> Target:
    """The target of a lowering rule that was given `context`."""
    module = context.module_context
    return Target(
        platform, _is_partitioned(module.axis_context), module.lowering_parameters.for_export
    )


def _is_partitioned(devices: Any) -> bool:
    if isinstance(devices, mlir.SPMDAxisContext):  # Inside `shard_map`.
        sizes = devices.mesh.shape
        return any(sizes[name] > 1 for name in sizes if name not in devices.manual_axes)
    return bool(devices.num_devices > 1)
