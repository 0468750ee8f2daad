"""Compiles kernels for JAX, replacing a portable one where XLA needs something else."""

import functools
from collections.abc import Hashable

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import NamedSharding

from xla_ops import _portable
from xla_ops._types import Array, Kernel
from xla_ops._xla import casts, explicit, filling, moving, repeating
from xla_ops._xla.meshes import explicit_mesh
from xla_ops._xla.move import move
from xla_ops._xla.primitives import per_example

_LOWERINGS: dict[Kernel, Kernel] = {
    _portable.clipped: lambda bounds, integers: casts.clipped(integers, *bounds),
    _portable.fill: filling.fill,
    _portable.fill_diagonal: filling.fill_diagonal,
    _portable.flip_head: move,
    _portable.modulo: lambda plan, integers: casts.modulo(integers, plan.length),
    _portable.quantize: filling.quantize,
    _portable.reorient: moving.reorient,
    _portable.repeat_indices: repeating.repeat_indices,
    _portable.repeat_ragged: repeating.repeat_ragged,
    _portable.repeat_uniform: repeating.repeat_uniform,
    _portable.roll: moving.roll,
    _portable.segments: repeating.segments,
    _portable.shift: moving.shift,
    _portable.tile: repeating.tile,
    _portable.turn: move,
}


@functools.cache
def compiled(kernel: Kernel, sharding: NamedSharding | None) -> Kernel:
    """The jitted form of a portable kernel, called as `(plan, *arrays)`."""
    lowering = _LOWERINGS.get(kernel) or functools.partial(kernel, jnp)

    def run(plan: Hashable, *arrays: Array) -> Array:
        # With `jit` disabled, NumPy operands arrive unconverted.
        arrays = jax.tree.map(jnp.asarray, arrays)
        mesh = explicit_mesh(*arrays) if sharding is None else sharding.mesh.abstract_mesh
        if mesh is None:
            result = lowering(plan, *arrays)
        else:
            result = explicit.run(kernel, lowering, mesh, sharding, plan, *arrays)
        return (
            result if kernel in _portable.INDEX_KERNELS else _with_weak_type_of(arrays[0], result)
        )

    run.__name__ = run.__qualname__ = kernel.__name__
    return jax.jit(run, static_argnums=0)


def _with_weak_type_of(x: Array, result: Array) -> Array:
    if result.dtype != x.dtype or jax.typeof(result).weak_type == jax.typeof(x).weak_type:
        return result
    # JAX has no public cast to a weak type, but `full_like` does one for a scalar.
    return per_example(lambda element: lax.full_like(x, element, shape=()), result.ndim)(result)
