"""Size limits, checked before anything is allocated."""

import math

import jax
import numpy as np

from xla_ops._dims import exceeds, is_symbolic
from xla_ops._types import DType, Shape

MAX_RESULT_BYTES = 2**48
INT32_MAX = 2**31 - 1


def check_result_size(op: str, cause: str, shape: Shape, itemsize: int) -> None:
    """Refuse a result that no machine holds. `cause` names the argument that asked for it."""
    if is_symbolic(*shape):
        return
    nbytes = math.prod(length for length in shape if length) * max(itemsize, 1)
    # An empty array takes no memory, but its strides must still fit in 64 bits.
    if nbytes > (MAX_RESULT_BYTES if all(shape) else 2**63 - 1):
        raise ValueError(
            f"{op}: `{cause}` asks for a result of shape {shape}, beyond the limit of 2**48 bytes"
        )


def index_dtype(*lengths: int) -> DType:
    """The narrowest signed type that holds all of `lengths`."""
    if is_symbolic(*lengths):
        return jax.dtypes.canonicalize_dtype(np.int64)
    return np.dtype(np.int32 if max(lengths) <= INT32_MAX else np.int64)


def check_jax_can_index(op: str, name: str, *lengths: int) -> None:
    """Refuse to index a JAX axis whose positions would wrap."""
    for length in lengths:
        if exceeds(length, INT32_MAX) and jax.dtypes.canonicalize_dtype(np.int64) != np.int64:
            raise ValueError(
                f"{op}: `{name}` needs an axis of length {length}, which 32-bit indices cannot "
                "address. Turn on `jax_enable_x64`."
            )
