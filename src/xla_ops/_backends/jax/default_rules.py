"""The rules that JAX uses for any step, unless its class registers its own."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from xla_ops._backends.jax import binding, library, primitives
from xla_ops._backends.jax.casts import cast, widened
from xla_ops._backends.jax.conversion import narrowed_like
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.primitives import Target
from xla_ops._core import compat
from xla_ops._core.dtypes import is_inexact
from xla_ops._reference.steps import LinearStep, NonlinearStep, PartlyLinearStep, Point, Step


def lower_portably(_: Target | None, step: Step, *arrays: Array) -> Array:
    result: Array = step.run_portably(LocalSteps(), *arrays)
    return result


def batch_in_front(step: Step, arrays: Sequence[Array], mapped: Sequence[Any]) -> tuple[Array, int]:
    """Batching rule that gives every array a leading axis. Return the result and that axis."""
    return binding.apply(step.batched(), *primitives.mapped_at_front(arrays, mapped)), 0


def batch_as_lines(step: Step, arrays: Sequence[Array], mapped: Sequence[Any]) -> tuple[Array, int]:
    """Batching rule for a step along an axis, whose first operand is `(*batch, n)`."""
    arrays, axis = primitives.batched_along_axes(arrays, mapped, arrays[1].ndim - 1)
    return binding.apply(step.batched(), *arrays), axis


def _portable_jvp(step: Step, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    """Take the tangent from the step's portable form. The result itself may still be native."""
    places = primitives.inexact_places(primals)
    portable = functools.partial(lower_portably, None, step)
    function = functools.partial(primitives.call_replacing, portable, primals, places)
    dots = [compat.instantiate_zeros(tangents[place]) for place in places]
    _, tangent = jax.jvp(function, [primals[place] for place in places], dots)
    return binding.apply(step, *primals), tangent


def _stated_jvp(step: NonlinearStep, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    result, (x, *others) = binding.apply(step, *primals), primals
    has_second = is_inexact(others[-1].dtype)
    at = Point(x, others[: len(others) - has_second], others[-1] if has_second else None, result)
    of_x, of_last = (None if compat.is_zero(each) else each for each in (tangents[0], tangents[-1]))
    of_second = of_last if has_second else None
    if not (result.size and x.size) or (of_x is None and of_second is None):
        return result, jnp.zeros_like(result)
    return result, step.for_tangents().tangent(LocalSteps(), at, of_x, of_second)


def transpose(step: LinearStep, cotangent: Array, x: Any, *integers: Array) -> list[Array | None]:
    partner, cotangent = step.transposed(), narrowed_like(x, cotangent)
    wide = widened(cotangent) if partner.does_arithmetic else cotangent
    gradient = binding.apply(partner, wide, *step.transposed_operands(*integers))
    return [cast(gradient, cotangent.dtype), *[None] * len(integers)]


def _transpose_in_x(
    step: PartlyLinearStep, cotangent: Array, _: Any, *others: Any
) -> list[Array | None]:
    if any(map(compat.is_undefined_primal, others)):
        raise NotImplementedError("xla_ops: this op is linear only in `x`")
    return [binding.apply(step.transposed(), cotangent, *others), *[None] * len(others)]


def widening_or(portably: Callable[..., Array]) -> Callable[..., Array]:
    """Make a lowering for a step with a `dtype` field. Only the kernel gets a narrow `x`."""

    def lower(target: Target, step: Any, x: Array, *operands: Array) -> Array:
        if step.dtype is None:
            return portably(target, step, x, *operands)
        if library.can_run(target, step, x, *operands):
            return library.run(step, x, *operands)
        return portably(target, replace(step, dtype=None), x.astype(step.dtype), *operands)

    return lower


binding.register(
    Step,
    lower=library.native_or(lower_portably),
    batch=batch_in_front,
    jvp=_portable_jvp,
)
# Without a `jvp`, a linear primitive is its own forward derivative.
binding.register(LinearStep, jvp=None, transpose=transpose)
binding.register(NonlinearStep, jvp=_stated_jvp)
binding.register(PartlyLinearStep, transpose=_transpose_in_x)
