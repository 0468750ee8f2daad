"""What a benchmark row is made of, and the peers that are installed."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


def optional(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


torch = optional("torch")


class Work(NamedTuple):
    """Calls that must each produce `expected`, and the speed limit: a call, or an array to copy."""

    contenders: dict[str, Callable[[], object]]
    expected: np.ndarray
    limit: Callable[[], object] | np.ndarray | None
    tolerance: float = 0.0
    absolute_tolerance: float = 0.0
    # A limit for calls on NumPy arrays and PyTorch tensors.
    threads: int | None = None


def jitted(function, *arrays):
    return functools.partial(jax.jit(function), *map(jnp.asarray, arrays))


def to_torch(array):
    return torch.from_numpy(array)


def compare(arrays, ours, theirs, reference, pytorch=None, *, tolerance=0.0):
    """One op in each library. `reference` takes NumPy's namespace."""
    contenders = {"xla_ops": jitted(ours, *arrays), "jax.numpy": jitted(theirs, *arrays)}
    contenders["NumPy"] = functools.partial(reference, np, *arrays)
    if torch and pytorch:
        contenders["PyTorch"] = functools.partial(pytorch, *map(to_torch, arrays))
    expected = reference(np, *arrays)
    return Work(contenders, expected, expected, tolerance)


def wait_for(result):
    if isinstance(result, jax.Array):
        result.block_until_ready()
    elif isinstance(result, tuple):
        for part in result:
            wait_for(part)


def to_numpy(result):
    if isinstance(result, tuple):
        parts = [to_numpy(part) for part in result]
        is_even = len({part.shape for part in parts}) == 1
        return np.stack(parts) if is_even else np.concat(parts, axis=None)
    if torch and isinstance(result, torch.Tensor):
        return (result.float() if result.dtype == torch.bfloat16 else result).numpy(force=True)
    return np.asarray(result)
