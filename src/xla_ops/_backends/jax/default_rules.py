"""The rules that JAX uses for any step, unless its class registers its own."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array

from xla_ops._backends.jax import binding, library, primitives
from xla_ops._backends.jax.casts import cast, widened
from xla_ops._backends.jax.local_steps import LocalSteps
from xla_ops._backends.jax.primitives import Target
from xla_ops._core import compat
from xla_ops._reference.steps import LinearStep, Step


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


def transpose(step: LinearStep, cotangent: Array, _: Any, *integers: Array) -> list[Array | None]:
    partner = step.transposed()
    wide = widened(cotangent) if partner.does_arithmetic else cotangent
    gradient = binding.apply(partner, wide, *step.transposed_operands(*integers))
    return [cast(gradient, cotangent.dtype), *[None] * len(integers)]


binding.register(
    Step,
    lower=library.native_or(lower_portably),
    batch=batch_in_front,
    jvp=_portable_jvp,
)
# Without a `jvp`, a linear primitive is its own forward derivative.
binding.register(LinearStep, jvp=None, transpose=transpose)
