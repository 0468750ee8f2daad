"""What a program is being lowered for."""

from typing import Any, NamedTuple

from xla_ops._core import compat

# JAX's names. Any other platform is None, and gets the forms that assume the least.
PLATFORMS = (None, "cpu", "gpu", "tpu")


class Target(NamedTuple):
    platform: str | None
    # The compiler splits the program across devices, and only plain operations split well.
    is_partitioned: bool
    # An exported program must run without this package, so it can call no native kernel.
    is_exported: bool

    @property
    def may_be_partitioned(self) -> bool:
        """An exported program may yet be called on sharded arrays."""
        return self.is_partitioned or self.is_exported

    def is_one(self, platform: str) -> bool:
        return self.platform == platform and not self.is_partitioned


# For steps that are traced before the target is known.
ANYWHERE = Target(None, is_partitioned=True, is_exported=True)


def target_of(context: Any, platform: str | None) -> Target:
    """The target of a lowering rule that was given `context`."""
    return Target(platform, *compat.is_partitioned_and_exported(context))
