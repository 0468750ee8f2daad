"""Casts to and from the dtype in which a kernel works."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from xla_ops._backends.jax import primitives
from xla_ops._backends.jax.casts import cast
from xla_ops._core import compat
from xla_ops._core.dtypes import bit_width, dtype_kind
from xla_ops._core.types import DType

_WIDER = {2: np.dtype(np.int8), 6: np.dtype(np.float32)}


class _Conversion(NamedTuple):
    source: DType
    target: DType


def working_dtype(dtype: DType) -> DType:
    """A dtype with the same values, for those that XLA mishandles on the CPU.

    It corrupts memory when it joins 2-bit integers or sends them between devices, and crashes on
    an empty array of 6-bit floats.
    """
    return _WIDER.get(bit_width(dtype), dtype)


def converted(x: Array, dtype: DType) -> Array:
    """`astype`, but `linear_transpose` sees through it for integers too."""
    if x.dtype == dtype:
        return x
    if not x.size:
        return jnp.zeros_like(x, dtype)
    if {dtype_kind(x.dtype), dtype_kind(dtype)} != {"integer"}:
        return cast(x, dtype)
    return primitives.bind(_convert_p, _Conversion(x.dtype, dtype), x)


_convert_p = primitives.define(
    "convert",
    lambda plan, x: compat.retyped(x, dtype=plan.target, weak_type=False),
    lambda _, plan, x: x.astype(plan.target),
    batch=lambda arrays, mapped, plan: (converted(arrays[0], plan.target), mapped[0]),
    transpose=lambda cotangent, _, plan: [converted(cotangent, plan.source)],
    sparse=lambda plan, _: lambda x: x.astype(plan.target),
)
