"""Registers the native library's handlers with XLA, and calls them."""

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax.primitives import Target, varying_alike
from xla_ops._core import compat
from xla_ops._core.dtypes import bit_width, dtype_kind
from xla_ops._core.kernels import Kernel, Output
from xla_ops._core.types import DType, Shape
from xla_ops._native.loading import Obstacle, handlers, opened
from xla_ops._reference.steps import Step

# These must match the cases of `described` in _native/xla.cc.
_WIDE_DTYPES = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)}
_WIDE_DTYPES |= {"bfloat16", "complex64", "complex128"}

# The newest jaxlib series that the tests have seen accept handlers built for the oldest.
NEWEST_TESTED = (0, 12)


def _built_for(library: ctypes.CDLL) -> str:
    return str(library.xla_ops_jaxlib_version().decode())


def _register(library: ctypes.CDLL) -> None:
    # XLA refuses a second handler of one name, and that can break its whole CPU backend. A name
    # has one meaning, so all copies of the package in a process use the first handler to claim it.
    claimed = vars(sys.modules.setdefault("_xla_ops_handlers", ModuleType("_xla_ops_handlers")))
    for name in handlers():
        handler = claimed.setdefault(name, getattr(library, name))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), "cpu")


def register_handlers() -> None:
    """Let a deserialised executable, which is never lowered, find the handlers.

    JAX defers a registration until its CPU backend starts, and a refusal then would break that
    backend. So this registers the handlers only with jaxlibs that are known to accept them.
    """
    library, running = opened(), compat.release(compat.JAXLIB_VERSION)
    if isinstance(library, Obstacle):
        return
    if compat.release(_built_for(library)) <= running and running[:2] <= NEWEST_TESTED:
        _register(library)


@functools.cache
def obstacle() -> Obstacle | None:
    """Return why the handlers cannot be used, or None if XLA accepts them.

    This starts the CPU backend.
    """
    library = opened()
    if isinstance(library, Obstacle):
        return library
    try:
        jax.devices("cpu")
    except RuntimeError:
        return Obstacle("JAX has no CPU backend.", "Add cpu to JAX_PLATFORMS.", is_fault=False)
    try:
        _register(library)
    except RuntimeError as error:
        return Obstacle(
            f"jaxlib {compat.JAXLIB_VERSION} refused the native library, which was built for "
            f"jaxlib {_built_for(library)}: {error}",
            "Upgrade both xla_ops and JAX, or rebuild xla_ops against this jaxlib with "
            "`pip install scikit-build-core` and `pip install --no-build-isolation <its source>`.",
            is_fault=True,
        )
    return None


@functools.cache
def is_available() -> bool:
    """Whether a lowering may call the handlers. The first call warns of a fault."""
    if problem := obstacle():
        problem.warn_of_fault()
    return problem is None


def can_use_native(target: Target) -> bool:
    return target.is_one("cpu") and not target.is_exported and is_available()


def can_raise(target: Target) -> bool:
    """Whether a handler may fail. A device that fails would leave the others waiting for it."""
    return not target.is_in_shard_map and can_use_native(target)


def has_plain_bytes(dtype: DType) -> bool:
    """Whether the handlers can copy `dtype`. They assume that an unknown dtype has one byte."""
    return dtype.name in _WIDE_DTYPES or (dtype_kind(dtype) != "key" and bit_width(dtype) == 8)


def can_run(target: Target, step: Step, x: Array, *operands: Array) -> bool:
    """Whether a lowering may run the step's kernel on these arrays."""
    if step.kernel is None or step.kernel.handler is None:
        return False
    return can_use_native(target) and has_plain_bytes(x.dtype) and step.fits_kernel(x, *operands)


def run(step: Step, *arrays: Array) -> Array:
    """Run any step's kernel, from a lowering."""
    result: Array = step.run_natively(_XlaCaller(), *arrays)
    return result


def native_or(portably: Callable[..., Any]) -> Callable[..., Any]:
    """Make a lowering that runs the step's kernel wherever it can, and otherwise `portably`."""

    def lower(target: Target, step: Step, *arrays: Array) -> Any:
        if can_run(target, step, *arrays):
            return run(step, *arrays)
        return portably(target, step, *arrays)

    return lower


class _XlaCaller:
    """The `Caller` for JAX. Its buffers are traced arrays, and its calls are custom calls."""

    xp = jnp

    def readable(self, integers: Array) -> Array:
        return integers

    def data(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def filled(self, value: Array | int | None, shape: Shape, dtype: DType) -> Array:
        if not isinstance(value, Array):
            return jnp.full(shape, value or 0, dtype)
        by_example = (value.size, *[1] * (len(shape) - 1)) if shape else ()
        return jnp.broadcast_to(value.reshape(by_example), shape)

    def integers(self, integers: Array, shape: Shape | None = None) -> Array:
        return integers.reshape((-1, integers.shape[-1]) if shape is None else shape)

    def pairs(self, first: Array | None, second: Array) -> Array:
        table = jnp.stack([0 * second if first is None else first, second], -1)
        return table.reshape(-1, 2).astype(np.int32)

    def call(
        self, kernel: Kernel, inputs: Sequence[Any], outputs: Sequence[Output], integers: Shape = ()
    ) -> list[Array]:
        types = [jax.ShapeDtypeStruct(kernel_shape, dtype) for _, dtype, kernel_shape in outputs]
        function = jax.ffi.ffi_call(f"xla_ops_{kernel.handler}", types)
        results = varying_alike(*function(*inputs, integers=np.array(integers, np.int64)), *inputs)
        return [each.reshape(shape) for each, (shape, *_) in zip(results, outputs, strict=False)]
