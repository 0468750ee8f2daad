"""Every threshold that chooses or shapes a lowering, with the measurement behind it."""

import jax

from xla_ops._kinds import bit_width, dtype_kind
from xla_ops._types import DType

# ragged_short: each run starts with one store this wide, whatever its count. Runs that fit take no
# branch, and XLA emits the store element by element, so a wider one costs every run.
FIRST_STORE_WIDTH = 8

# ragged_long, moe_ids: longer runs go on in stores this wide. LLVM vectorises a store of 128
# elements, but unrolls one of 96 into scalar moves.
LONG_STORE_WIDTH = 128

# XLA compiles a loop into native code only while one pass touches less than 1024 bytes.
MAX_STORE_BYTES = 512


def cpu_scatters_in_place(dtype: DType) -> bool:
    """False where XLA would convert the whole array to a wider type, as memory analysis shows."""
    if dtype.name == "bfloat16":
        return bool(jax.__version_info__ >= (0, 12))
    return bit_width(dtype) >= (16 if dtype_kind(dtype) == "floating" else 8)
