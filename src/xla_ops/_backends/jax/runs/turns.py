"""Maps a step over a few examples at a time, if each example would get a copy of a large array."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from xla_ops._backends.jax import binding, primitives
from xla_ops._backends.jax.conversion import converted
from xla_ops._backends.jax.tuning import COPIED_BYTES
from xla_ops._core import compat
from xla_ops._core.dtypes import is_inexact
from xla_ops._core.shapes import is_empty, is_symbolic
from xla_ops._reference.steps import Step


def in_turns(
    step: Step, arrays: Sequence[Array], mapped: Sequence[Any], copied: Sequence[Array]
) -> Array | None:
    """Return the examples' results along a leading axis, or None if one batch does no harm.

    `copied` are the shared arrays of which a single batch would need a copy for each example.
    """
    places = [place for place, axis in enumerate(mapped) if axis is not None]
    own = [jnp.moveaxis(arrays[place], mapped[place], 0) for place in places]
    examples, copy, given = own[0].shape[0], _bytes(copied), _bytes(own)
    if is_symbolic(examples, copy, given):
        return None
    # Each turn takes examples from every shard that they may lie in, and so keeps their sharding.
    shards = math.gcd(examples, max(map(_devices, compat.visible_meshes(*arrays)), default=1))
    if examples <= shards or examples * copy <= max(COPIED_BYTES, 2 * given):
        return None
    one_each = (jax.ShapeDtypeStruct(array.shape[1:], array.dtype) for array in own)
    if is_empty(primitives.call_replacing(step.result_shape, arrays, places, *one_each)):
        return None  # JAX 0.10 cannot join empty results.
    if (dtype := step.result_dtype(arrays[0])) != arrays[0].dtype and is_inexact(np.dtype(dtype)):
        # The turns' gradients are added in the dtype of what they share.
        step, arrays = replace(step, dtype=None), [converted(arrays[0], dtype), *arrays[1:]]  # type: ignore[call-arg]
    apply = functools.partial(binding.apply, step)

    # A gradient would otherwise keep something as large as `x` for each example.
    @jax.checkpoint
    def run_one(values: Sequence[Array]) -> Array:
        result: Array = primitives.call_replacing(apply, arrays, places, *values)
        return result

    turns = [
        each.reshape(shards, examples // shards, *each.shape[1:]).swapaxes(0, 1) for each in own
    ]
    results = lax.map(jax.vmap(run_one), turns, batch_size=max(COPIED_BYTES // copy, 1))
    return lax.collapse(results.swapaxes(0, 1), 0, 2)


def _devices(mesh: compat.AbstractMesh) -> int:
    """Count the devices among which the compiler may spread an array."""
    manual = compat.mesh_axes(mesh, "Manual")
    return math.prod(size for name, size in mesh.shape.items() if name not in manual)


def _bytes(arrays: Sequence[Array]) -> int:
    return sum(array.size * array.dtype.itemsize for array in arrays)
