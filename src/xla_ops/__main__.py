"""`python -m xla_ops`: the versions in use, and whether the native CPU kernels are."""

import platform
from importlib.metadata import version

import jax

from xla_ops._backends.jax import library
from xla_ops._core import compat
from xla_ops._native import loading


def report() -> str:
    lines = [f"{name} {version(name)}" for name in ("xla_ops", "jax", "jaxlib", "numpy")]
    lines.append(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    lines.append(f"Default backend: {jax.default_backend()}")
    if obstacle := library.obstacle():
        lines.append("On the CPU: portable XLA operations, at about jax.numpy's speed")
        lines += [f"Reason: {obstacle.reason}", f"Remedy: {obstacle.remedy}"]
    else:
        lines.append(f"On the CPU: native kernels, from {loading.path_in_use()}")
    for name, feature in compat.ABSENT.items():
        lines.append(f"This JAX lacks {name}, which is needed for {feature}")
    return "\n".join(lines)


if __name__ == "__main__":
    print(report())
