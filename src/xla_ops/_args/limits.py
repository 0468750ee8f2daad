"""Size limits, checked before anything is allocated."""

import math

from xla_ops._core.dtypes import INT32_MAX, is_x64
from xla_ops._core.shapes import MAX_RESULT_BYTES, exceeds, is_symbolic
from xla_ops._core.types import Shape


def check_result_size(op: str, cause: str, shape: Shape, itemsize: int) -> None:
    """Refuse a result that no machine holds. `cause` names the argument that asked for it."""
    if is_symbolic(*shape):
        return
    nbytes = math.prod(filter(None, shape)) * max(itemsize, 1)
    # An empty array takes no memory, but its strides must still fit in 64 bits.
    if nbytes > (MAX_RESULT_BYTES if all(shape) else 2**63 - 1):
        raise ValueError(
            f"{op}: `{cause}` asks for a result of shape {shape}, beyond the limit of 2**48 bytes"
        )


def check_jax_can_index(op: str, name: str, *lengths: int) -> None:
    """Refuse to index a JAX axis whose positions would wrap. This depends on x64: do not cache."""
    for length in lengths:
        if type(length) is int and length <= INT32_MAX:
            continue
        if exceeds(length, INT32_MAX) and not is_x64():
            raise ValueError(
                f"{op}: `{name}` needs an axis of length {length}, which 32-bit indices cannot "
                "address. Turn on `jax_enable_x64`."
            )
