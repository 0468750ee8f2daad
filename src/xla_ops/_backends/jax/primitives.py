"""Defines primitives whose lowering is chosen once the platform and the partitioning are known."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from xla_ops._backends.jax.casts import cast, moved_as_bits, spread, widened
from xla_ops._core import compat
from xla_ops._core.compat import Primitive
from xla_ops._core.dtypes import is_inexact, is_x64
from xla_ops._core.formula import Linearity

# JAX's names for the platforms. None stands for any other, whose lowerings assume the least.
_PLATFORMS = (None, "cpu", "gpu", "tpu")
# The linearity that each primitive has declared.
LINEARITY: dict[Primitive, Linearity] = {}
# For each primitive, a function from its plan and operands to a function that `sparsify` takes.
_SPARSE_FORMS: dict[Primitive, Callable[..., Any]] = {}


class Target(NamedTuple):
    """What a program is being lowered for."""

    platform: str | None
    # The compiler splits the program across devices, and only plain operations split well.
    is_partitioned: bool
    # An exported program must run without this package, so it can call no native kernel.
    is_exported: bool
    is_in_shard_map: bool = False
    # How many devices a partitioned program is split across.
    devices: int = 1

    @property
    def may_be_partitioned(self) -> bool:
        """Whether the program is partitioned, or is exported and may yet get sharded arrays."""
        return self.is_partitioned or self.is_exported

    def is_one(self, platform: str) -> bool:
        return self.platform == platform and not self.is_partitioned


def moved_exactly(target: Target, move: Callable[..., Array], *data: Array) -> Array:
    """Run `move` in a lowering, such that the partitioner cannot change the bits of a float."""
    return moved_as_bits(move, *data) if target.may_be_partitioned else move(*data)


def target_of(context: Any, platform: str | None) -> Target:
    return Target(platform, *compat.program_traits(context))


def refuse_sparse(*_: Any) -> NoReturn:
    raise TypeError(
        "xla_ops: under `sparsify`, this op does not take a sparse array. Convert it with "
        "`jax.experimental.sparse.todense` first."
    )


def define(
    name: str,
    linearity: Linearity,
    result_type: Callable[..., Any],
    lower: Callable[..., Any],
    *,
    multiple_results: bool = False,
    batch: Callable[..., Any] | None = None,
    jvp: Callable[..., Any] | None = None,
    transpose: Callable[..., Any] | None = None,
    sparse: Callable[..., Any] = refuse_sparse,
) -> Primitive:
    """Define a primitive with a static `plan`, which `lower(target, plan, *operands)` computes.

    `result_type(plan, *types)` and `lower` give a list if there are `multiple_results`. The rules
    are called as JAX calls them, with `plan=`:

    - `batch(operands, mapped_axes)`. By default every operand gains a leading axis, and the plan
      must stay valid for those operands.
    - `jvp(primals, tangents)` is required unless the primitive is linear. What it gives as the
      tangent of an integer result is ignored.
    - `transpose(cotangent, *operands)` is needed for gradients if a `jvp` binds the primitive on
      tangents, as that of a linear one does.
    """
    if jvp is None and linearity is not Linearity.LINEAR:
        raise TypeError(f"xla_ops: `{name}` is not linear, so it needs a `jvp`")
    primitive = Primitive(f"xla_ops_{name}")
    primitive.multiple_results = multiple_results
    jitted = jax.jit(primitive.bind, static_argnames=("plan", "x64"))

    def evaluate(*operands: Array, plan: Any) -> Any:
        # On finding a NaN, `jit` would evaluate the primitive again, and so come back here.
        with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
            return jitted(*operands, plan=plan, x64=is_x64())

    def lower_for(platform: str | None, context: Any, plan: Any, *operands: Array) -> Any:
        return lower(target_of(context, platform), plan, *operands)

    def batch_rule(_: Any, operands: Sequence[Array], mapped: Any, *, plan: Any) -> Any:
        is_mapped = any(axis is not None for axis in mapped)
        if batch and is_mapped:
            return batch(operands, mapped, plan=plan)
        result = bind_any(
            primitive, plan, *(mapped_at_front(operands, mapped) if is_mapped else operands)
        )
        return result, jax.tree.map(lambda _: 0 if is_mapped else None, result)

    primitive.def_impl(_as_bound(evaluate))
    primitive.def_abstract_eval(_as_bound(lambda *operands, plan: result_type(plan, *operands)))
    for platform in _PLATFORMS:
        compat.register_lowering(primitive, platform, functools.partial(lower_for, platform))
    compat.batching_rules[primitive] = _as_bound(batch_rule)
    compat.jvp_rules[primitive] = _as_bound(functools.partial(_jvp, primitive, jvp))
    compat.jet_rules[primitive] = _as_bound(functools.partial(_taylor_terms, primitive, linearity))
    LINEARITY[primitive], _SPARSE_FORMS[primitive] = linearity, sparse
    if transpose:
        compat.transpose_rules[primitive] = _as_bound(functools.partial(_unless_zero, transpose))
    return primitive


def register_sparse_rules() -> None:
    """Register the rules for `sparsify`, if the user has imported it.

    Every trace calls this, since `sparsify` needs SciPy and so this package does not import it.
    """
    for primitive, form in _SPARSE_FORMS.items():
        compat.register_sparse_rule(primitive, form)


def bind(primitive: Primitive, plan: object, *operands: Array) -> Array:
    result: Array = bind_any(primitive, plan, *operands)
    return result


def bind_any(primitive: Primitive, plan: object, *operands: Array) -> Any:
    """Bind like `bind`, but return a list if the primitive has several results."""
    return primitive.bind(*varying_alike(*operands), plan=plan, x64=is_x64())


def varying_alike(*arrays: Array) -> list[Array]:
    """Inside `shard_map`, mark each array as varying over each mesh axis that any varies over."""
    varying = [compat.manual_axes(array).varying for array in arrays]
    union = frozenset().union(*varying)
    # JAX then sums a replicated array's gradient across devices, in the dtype that `pcast` sees. So
    # the array is widened first.
    return [
        cast(compat.pcast(widened(array), tuple(sorted(union - axes)), to="varying"), array.dtype)
        if union - axes
        else array
        for array, axes in zip(arrays, varying, strict=True)
    ]


def _as_bound(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `rule` to run under the x64 setting of the call, which may have ended long before."""

    def run(*arguments: Any, plan: object, x64: bool) -> Any:
        with jax.enable_x64(x64):
            return rule(*arguments, plan=plan)

    return run


def inexact_places(operands: Sequence[Any]) -> tuple[int, ...]:
    return tuple(place for place, a in enumerate(operands) if is_inexact(jax.typeof(a).dtype))


def call_replacing(
    function: Callable[..., Any], operands: Sequence[Any], places: Sequence[int], *values: Any
) -> Any:
    """Call `function(*operands)`, with the operands at `places` replaced by `values`."""
    replacements = dict(zip(places, values, strict=True))
    return function(*(replacements.get(*pair) for pair in enumerate(operands)))


def _jvp(
    primitive: Primitive,
    rule: Callable[..., Any] | None,
    primals: Sequence[Array],
    tangents: Sequence[Any],
    *,
    plan: object,
) -> Any:
    function, places = functools.partial(bind_any, primitive, plan), inexact_places(primals)
    if not places:
        result = function(*primals)
        return result, jax.tree.map(compat.no_tangent, result)
    if rule:
        result, tangent = rule(primals, tangents, plan=plan)
    else:
        dots = (compat.instantiate_zeros(tangents[place]) for place in places)
        result, tangent = function(*primals), call_replacing(function, primals, places, *dots)
    return result, jax.tree.map(
        lambda out, dot: dot if is_inexact(out.dtype) else compat.no_tangent(out), result, tangent
    )


def _unless_zero(transpose: Callable[..., Any], cotangent: Any, *operands: Any, plan: Any) -> Any:
    def is_zero(each: Any) -> bool:
        # JAX 0.10 cannot compile a `shard_map` whose only operands are empty.
        return compat.is_zero(each) or (each.size == 0 and is_inexact(each.dtype))

    if all(map(is_zero, cotangent if isinstance(cotangent, list) else [cotangent])):
        return [None] * len(operands)
    return transpose(cotangent, *operands, plan=plan)


def _taylor_terms(
    primitive: Primitive,
    linearity: Linearity,
    operands: Sequence[Array],
    series: Sequence[Any],
    *,
    plan: object,
) -> tuple[Any, Any]:
    """Rule for `jet`, whose series are Taylor coefficients.

    `jet.deflinear` will not do, because it zeroes integer operands.
    """
    result, places = bind_any(primitive, plan, *operands), inexact_places(operands)
    results, structure = jax.tree.flatten(result)
    inexact, orders = inexact_places(results), range(len(series[0]))
    terms = [[jnp.zeros_like(each)] * len(orders) for each in results]

    def function(*values: Array) -> list[Array]:
        bound = functools.partial(bind_any, primitive, plan)
        outs = jax.tree.leaves(call_replacing(bound, operands, places, *values))
        return [outs[place] for place in inexact]

    point = tuple(operands[place] for place in places)
    for order in orders if places and inexact else ():
        if linearity is Linearity.GENERAL:
            outs = _coefficient(function, point, [series[place][: order + 1] for place in places])
        else:  # Without curvature, each term just goes through the derivative.
            outs = jax.jvp(function, point, tuple(series[place][order] for place in places))[1]
        for place, term in zip(inexact, outs, strict=True):
            terms[place][order] = term
    return result, jax.tree.unflatten(structure, terms)


def _coefficient(
    function: Callable[..., list[Array]], point: Sequence[Array], series: Sequence[Sequence[Array]]
) -> list[Array]:
    """Return the last Taylor coefficient of `function` along a polynomial, by nested `jvp`s."""

    def along_curve(time: Array) -> list[Array]:
        def value(start: Array, terms: Sequence[Array]) -> Array:
            t = time.astype(start.dtype)
            return start + functools.reduce(lambda s, term: (s + term) * t, terms[::-1], 0 * t)

        return function(*map(value, point, series))

    def differentiated(curve: Callable[[Array], Any]) -> Callable[[Array], Any]:
        return lambda time: jax.jvp(curve, (time,), (jnp.ones_like(time),))[1]

    order, derivative = len(series[0]), along_curve
    for _ in range(order):
        derivative = differentiated(derivative)  # type: ignore[assignment]
    return [term / float(math.factorial(order)) for term in derivative(jnp.zeros((), jnp.float32))]


def pulled_back(linear: Callable[[Array], Any], point: Array, cotangent: Any) -> Array:
    """Apply the transpose of `linear`, a function of arrays like `point`, to `cotangent`."""
    # Floats use `vjp`, since `linear_transpose` refuses the `stop_gradient` that `vmap` puts into a
    # `cond`. Integers cannot, since `vjp` treats them as constants.
    if is_inexact(point.dtype):
        pullback = jax.vjp(linear, point)[1]
    else:
        pullback = jax.linear_transpose(linear, point)
    result: Array = pullback(cotangent)[0]
    return result


def mapped_at_front(operands: Sequence[Array], mapped: Sequence[int | None]) -> list[Array]:
    """Move each operand's mapped axis to the front. Broadcast an operand that has none."""
    pairs = list(zip(operands, mapped, strict=True))
    examples = next(operand.shape[dim] for operand, dim in pairs if dim is not None)
    return [
        spread(operand, (examples, *operand.shape), operand.dtype)
        if dim is None
        else jnp.moveaxis(operand, dim, 0)
        for operand, dim in pairs
    ]


def batched_along_axes(
    operands: Sequence[Array], mapped: Sequence[int | None], batch_ndim: int
) -> tuple[list[Array], int]:
    """Give a batching rule's operands the mapped axis. Return them and that axis's position.

    The first operand is data, and the others have `batch_ndim` batch axes.
    """
    if mapped[0] is None or any(dim is not None for dim in mapped[1:]):
        return mapped_at_front(operands, mapped), 0
    # All examples share the other operands, so the mapped axis becomes one more axis of the data.
    return [jnp.moveaxis(operands[0], mapped[0], batch_ndim), *operands[1:]], batch_ndim


def per_example(function: Callable[..., Array], batch_ndim: int) -> Callable[..., Array]:
    """Map `function` over the first `batch_ndim` axes of all its arguments."""
    for _ in range(batch_ndim):
        function = jax.vmap(function)
    return function


def with_weak_type_of(x: Array, result: Array) -> Array:
    if result.dtype != x.dtype or jax.typeof(result).weak_type == jax.typeof(x).weak_type:
        return result
    # JAX has no public cast to a weak type, but `full_like` does one for a scalar.
    return per_example(lambda element: lax.full_like(x, element, shape=()), result.ndim)(result)
