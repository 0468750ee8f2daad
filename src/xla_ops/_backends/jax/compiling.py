"""Turns a kernel and its plan into a jitted function."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding

from xla_ops._backends.jax.batch_limit import marked
from xla_ops._backends.jax.conversion import converted, working_dtype
from xla_ops._backends.jax.mesh import explicit, partial_sums
from xla_ops._backends.jax.mesh.constraints import on_mesh, whole_where_uneven
from xla_ops._backends.jax.overrides import override_for
from xla_ops._backends.jax.primitives import register_sparse_rules, with_weak_type_of
from xla_ops._backends.jax.whole import Whole
from xla_ops._core import compat
from xla_ops._core.kernel import Kernel
from xla_ops._core.meshes import explicit_mesh
from xla_ops._core.shapes import exceeds


@functools.lru_cache(maxsize=4096)
def compiled(kernel: Kernel, plan: Any, sharding: NamedSharding | None) -> Callable[..., Any]:
    """The function of the arrays alone. With no static argument, `jit` has nothing to hash."""
    override = override_for(kernel)

    def run(*operands: Any) -> Any:
        register_sparse_rules()
        # With `jit` disabled, NumPy operands arrive unconverted.
        arrays = jax.tree.map(jnp.asarray, operands)
        if partial_sums.are_among(*arrays):
            on_terms = functools.partial(run_on, Whole(must_be_linear=True))
            return partial_sums.run(kernel, on_terms, *arrays)
        return run_on(Whole(), *arrays)

    def run_on(on: Whole, *arrays: Array) -> Any:
        x = arrays[0]
        is_widened = kernel.like_x and working_dtype(x.dtype) != x.dtype
        if is_widened:
            arrays = kernel.with_value_cast(plan, arrays, lambda a, *_: converted(a, x.dtype))
        arrays = jax.tree.map(lambda a: converted(a, working_dtype(a.dtype)), arrays)
        mesh = explicit_mesh(*arrays) if sharding is None else compat.abstract_mesh(sharding.mesh)
        if mesh is None:
            result = override.function(on, plan, *arrays)
        else:
            specs = override.specs(mesh, plan, *arrays) if sharding is None else sharding.spec
            on_mesh_axes = functools.partial(
                explicit.run, kernel, override.function, plan, mesh, specs
            )
            with jax.disable_jit(False):  # The steps inside cannot run one by one.
                result = jax.jit(on_mesh_axes, inline=True)(*arrays)
        if is_widened and result.shape != x.shape:
            # XLA would otherwise gather an uneven result after it is narrow again.
            result = whole_where_uneven(result)
        if kernel.like_x:
            result = with_weak_type_of(x, converted(result, x.dtype))
        if len(arrays) == 1 and kernel.like_x and not exceeds(result.size, x.size):
            return result  # No batch of these outgrows its input.
        return jax.tree.map(functools.partial(marked, kernel.op), result)

    run.__name__ = run.__qualname__ = kernel.name
    jitted = jax.jit(run)
    if sharding is None:
        return jitted
    return lambda *arrays: jitted(*(on_mesh(sharding.mesh, array) for array in arrays))
