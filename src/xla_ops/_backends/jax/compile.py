"""Turns a formula and its plan into a jitted function."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding

from xla_ops._backends.jax import checks, poisoning, primitives
from xla_ops._backends.jax.constraints import on_mesh
from xla_ops._backends.jax.conversion import in_working_dtypes
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.mesh import explicit, partial_sums
from xla_ops._backends.jax.mesh.sharded_steps import AutomaticSteps
from xla_ops._backends.jax.overrides import OVERRIDES
from xla_ops._core import compat
from xla_ops._core.checks import Check
from xla_ops._core.dtypes import working_dtype
from xla_ops._core.formula import Formula, Linearity
from xla_ops._core.meshes import explicit_mesh
from xla_ops._core.shapes import MAX_RESULT_BYTES, exceeds

# Results below this size get no `batch_limit` primitive, so that most programs hold none. Such
# results reach the limit only in a batch of over a million, and never reach the size at which XLA
# aborts.
_LIMITED_BYTES = 2**28


@functools.lru_cache(maxsize=4096)
def compiled(
    formula: Formula, plan: Any, sharding: NamedSharding | None, check: Check | None
) -> Callable[..., Any]:
    """Return a jitted function of the arrays. With no static argument, `jit` has none to hash."""
    if check and check.is_requested:
        return functools.partial(
            _with_checkify, formula, check, compiled(formula, plan, sharding, None)
        )
    unchecked = OVERRIDES.get(formula, formula.function)

    def run(*operands: Any) -> Any:
        primitives.register_sparse_rules()
        # With `jit` disabled, NumPy operands arrive unconverted.
        arrays = jax.tree.map(jnp.asarray, operands)
        if sharding is None and not compat.visible_meshes(*jax.tree.leaves(arrays)):
            return run_with(LocalSteps(), *arrays)
        if partial_sums.are_among(*arrays):
            on_terms = functools.partial(run_with, AutomaticSteps(must_be_linear=True))
            return partial_sums.run(formula, on_terms, *arrays)
        return run_with(AutomaticSteps(), *arrays)

    def run_with(steps: LocalSteps, *arrays: Array) -> Any:
        x, function = arrays[0], unchecked
        if check:
            is_widened = formula.like_x and working_dtype(x.dtype) != x.dtype
            final_dtype = x.dtype if is_widened else None
            function = functools.partial(poisoning.guarded, formula, check, final_dtype, unchecked)
        placed = functools.partial(run_where_they_lie, function, steps)
        if any(working_dtype(a.dtype) != a.dtype for a in jax.tree.leaves(arrays)):
            result = in_working_dtypes(formula, plan, placed, *arrays)
        else:
            result = placed(*arrays)
        if formula.like_x:
            result = primitives.with_weak_type_of(x, result)
        if len(arrays) == 1 and formula.like_x and not exceeds(result.size, x.size):
            return result  # The result is no larger than `x`, so no batch of results is too large.
        return jax.tree.map(functools.partial(_limited, formula.op), result)

    def run_where_they_lie(function: Callable[..., Any], steps: LocalSteps, *arrays: Array) -> Any:
        mesh = explicit_mesh(*arrays) if sharding is None else compat.abstract_mesh(sharding.mesh)
        if mesh is None:
            return function(steps, plan, *arrays)
        on_mesh_axes = functools.partial(explicit.run, formula, function, plan, mesh, sharding)
        with jax.disable_jit(False):  # The steps inside cannot run one by one.
            return jax.jit(on_mesh_axes, inline=True)(*arrays)

    run.__name__ = run.__qualname__ = formula.op
    jitted = jax.jit(run)
    if sharding is None:
        return jitted
    return lambda *arrays: jitted(*(on_mesh(sharding.mesh, array) for array in arrays))


def _with_checkify(
    formula: Formula, check: Check, function: Callable[..., Any], *arrays: Any
) -> Any:
    checks.report(check, *formula.checked_arrays(check, arrays))
    return function(*arrays)


def _limited(op: str, result: Array) -> Array:
    """Mark a large `result`, so that `vmap` checks the batch's size. This compiles to nothing."""
    is_large = exceeds(result.size * result.dtype.itemsize, _LIMITED_BYTES)
    return primitives.bind(_limit_p, op, result) if is_large else result


def _check_batch(results: Sequence[Array], mapped: Sequence[int], *, plan: str) -> Any:
    if exceeds(results[0].size * results[0].dtype.itemsize, MAX_RESULT_BYTES):
        raise ValueError(
            f"{plan}: under `vmap`, the batch asks for a result of shape {results[0].shape}, "
            "beyond the limit of 2**48 bytes"
        )
    return _limited(plan, results[0]), mapped[0]


_limit_p = primitives.define(
    "batch_limit",
    Linearity.LINEAR,
    lambda _, result: result,
    lambda _target, _op, result: result,
    batch=_check_batch,
    transpose=lambda cotangent, _, plan: [cotangent],
    sparse=lambda *_: lambda result: result,
)
