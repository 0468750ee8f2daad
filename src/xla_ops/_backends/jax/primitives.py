"""Defines primitives whose lowering is chosen once the platform and the partitioning are known."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax.casts import spread
from xla_ops._backends.jax.targets import PLATFORMS, target_of
from xla_ops._core import compat
from xla_ops._core.compat import Primitive
from xla_ops._core.dtypes import is_inexact, is_x64

# For each primitive: given its plan and operands, a function that `sparsify` takes.
_SPARSE_FORMS: dict[Primitive, Callable[..., Any]] = {}


def refuse_sparse(*_: Any) -> NoReturn:
    raise TypeError(
        "xla_ops: under `sparsify`, this op does not take a sparse array. Convert it with "
        "`jax.experimental.sparse.todense` first."
    )


def define(
    name: str,
    result_type: Callable[..., Any],
    lower: Callable[..., Array],
    *,
    batch: Callable[..., Any],
    jvp: Callable[..., Any] | None = None,
    transpose: Callable[..., Any] | None = None,
    sparse: Callable[..., Any] = refuse_sparse,
) -> Primitive:
    """A primitive with a static `plan`, computed by `lower(target, plan, *operands)`.

    It is linear in its inexact operands, at least piece by piece and but for any constant. One that
    takes only integers needs no `jvp`.
    """
    primitive = Primitive(f"xla_ops_{name}")
    jitted = jax.jit(primitive.bind, static_argnames=("plan", "x64"))

    def evaluate(*operands: Array, plan: Any) -> Any:
        # On finding a NaN, `jit` would evaluate the primitive again, and so come back here.
        with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
            return jitted(*operands, plan=plan, x64=is_x64())

    def lower_for(platform: str | None, context: Any, plan: Any, *operands: Array) -> Array:
        return lower(target_of(context, platform), plan, *operands)

    def batch_if_mapped(_: Any, operands: Sequence[Array], mapped: Any, *, plan: Any) -> Any:
        if all(axis is None for axis in mapped):
            return bind(primitive, plan, *operands), None
        return batch(operands, mapped, plan=plan)

    def jvp_if_inexact(operands: Sequence[Array], tangents: Any, *, plan: Any) -> Any:
        if jvp and any(is_inexact(jax.typeof(operand).dtype) for operand in operands):
            return jvp(operands, tangents, plan=plan)
        result = bind(primitive, plan, *operands)
        return result, compat.no_tangent(result)

    primitive.def_impl(_as_bound(evaluate))
    primitive.def_abstract_eval(_as_bound(lambda *operands, plan: result_type(plan, *operands)))
    for platform in PLATFORMS:
        compat.register_lowering(primitive, platform, functools.partial(lower_for, platform))
    compat.batching_rules[primitive] = _as_bound(batch_if_mapped)
    compat.jvp_rules[primitive] = _as_bound(jvp_if_inexact)
    compat.jet_rules[primitive] = _as_bound(functools.partial(_taylor_terms, primitive))
    _SPARSE_FORMS[primitive] = sparse
    if transpose:
        compat.transpose_rules[primitive] = _as_bound(functools.partial(_unless_zero, transpose))
    return primitive


def register_sparse_rules() -> None:
    """Called on every trace, since `sparsify` needs SciPy and so is left for the user to import."""
    for primitive, form in _SPARSE_FORMS.items():
        compat.register_sparse_rule(primitive, form)


def bind(primitive: Primitive, plan: object, *operands: Array) -> Array:
    result: Array = primitive.bind(*operands, plan=plan, x64=is_x64())
    return result


def _as_bound(rule: Callable[..., Any]) -> Callable[..., Any]:
    """`rule`, under the x64 setting of the call. It may run long after that context has ended."""

    def run(*arguments: Any, plan: object, x64: bool) -> Any:
        with jax.enable_x64(x64):
            return rule(*arguments, plan=plan)

    return run


def _unless_zero(transpose: Callable[..., Any], cotangent: Any, *operands: Any, plan: Any) -> Any:
    if compat.is_zero(cotangent):
        return [None] * len(operands)
    return transpose(cotangent, *operands, plan=plan)


def _taylor_terms(
    primitive: Primitive, operands: Sequence[Array], series: Sequence[Any], *, plan: object
) -> tuple[Array, list[Array]]:
    """Each term goes through the derivative. `jet.deflinear` would zero the integer operands."""
    result = bind(primitive, plan, *operands)
    if not is_inexact(result.dtype):
        return result, [jnp.zeros_like(result)] * len(series[0])
    places = [
        place for place, operand in enumerate(operands) if is_inexact(jax.typeof(operand).dtype)
    ]

    def of_inexact(*values: Array) -> Array:
        given = dict(zip(places, values, strict=True))
        return bind(primitive, plan, *(given.get(*pair) for pair in enumerate(operands)))

    point = tuple(operands[place] for place in places)
    terms = zip(*(series[place] for place in places), strict=True)
    return result, [jax.jvp(of_inexact, point, term)[1] for term in terms]


def pulled_back(linear: Callable[[Array], Array], point: Array, cotangent: Array) -> Array:
    """The transpose of a function of arrays like `point`, applied to `cotangent`."""
    # `linear_transpose` would refuse the `stop_gradient` that `vmap` puts into a `cond`, but `vjp`
    # takes integers for constants.
    if is_inexact(point.dtype):
        pullback = jax.vjp(linear, point)[1]
    else:
        pullback = jax.linear_transpose(linear, point)
    result: Array = pullback(cotangent)[0]
    return result


def mapped_at_front(operands: Sequence[Array], mapped: Sequence[int | None]) -> list[Array]:
    """The operands of a batching rule, each with the mapped axis first."""
    pairs = list(zip(operands, mapped, strict=True))
    examples = next(operand.shape[dim] for operand, dim in pairs if dim is not None)
    return [
        spread(operand, (examples, *operand.shape), operand.dtype)
        if dim is None
        else jnp.moveaxis(operand, dim, 0)
        for operand, dim in pairs
    ]


def per_example(function: Callable[..., Array], batch_ndim: int) -> Callable[..., Array]:
    """`function` mapped over the leading axes of all its arguments."""
    for _ in range(batch_ndim):
        function = jax.vmap(function)
    return function


def with_weak_type_of(x: Array, result: Array) -> Array:
    if result.dtype != x.dtype or jax.typeof(result).weak_type == jax.typeof(x).weak_type:
        return result
    # JAX has no public cast to a weak type, but `full_like` does one for a scalar.
    return per_example(lambda element: lax.full_like(x, element, shape=()), result.ndim)(result)
