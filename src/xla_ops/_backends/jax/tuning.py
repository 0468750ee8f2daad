"""Every threshold that chooses or shapes a lowering, with the measurement behind it."""

import math

import jax
from jax import Array

from xla_ops._core.dtypes import bit_width, dtype_kind
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import DType, Shape

# ragged_rows*, ragged_fused_rows64: beyond this, native ids and XLA's gather lose less to a native
# copy (1.3x) than they gain by fusing with what follows (1.6x). The kernels take no wider row.
WIDEST_NATIVE_ROW_BYTES = 64

# ragged_last_*: the kernels go over the counts again for each line that shares them, while ids are
# found once. From this many lines on, a gather wins if the mean count or the line is this short.
SHARED_LINES = 4
SHARED_MEAN_COUNT = 6
SHARED_LINE_ROWS = 64

# Not for speed: a float32 sum of this many terms, added one by one, is still good to about 1e-5.
SUM_BLOCK = 1024

# roll_swin, roll_traced: a gather runs on all cores, and waking them pays from this many bytes on.
PARALLEL_BYTES = 2**21

# roll_last: from this row length on, one shifted pass and a patch beat two slices and their join,
# if there are this many rows or the patch is this small a part of one (the sweep's roll points).
PATCHED_ROW_BYTES = 256
PATCHED_ROWS = 256
SMALL_PATCH_DIVISOR = 8

# Fused into one loop, each axis that is cut and joined doubles the code. Beyond this many, gathers
# keep the compilation linear.
JOINED_AXES = 4

# rot90_2048: when rows are a multiple of this many bytes apart, a column falls into a few cache
# sets. From this many rows on, it pays to copy them apart first by one cache line.
ALIASING_ROW_BYTES = 2048
ALIASING_ROWS = 512
CACHE_LINE_BYTES = 64

# The rest follow the compiler's output for an H100, not timings.

# ragged_few, ragged_ids_experts: comparing each position with every end takes 2 to 4 kernels, not 6
# to 10. Its estimate is lower too, up to this many runs or this many comparisons in all.
FEW_RUNS = 24
FEW_PAIRS = 2**22

# ragged_1, ragged_5: a bitmap trades the prefix sum over positions for one over runs and a table,
# which pays above this mean count.
BITMAP_MEAN_COUNT = 1.5

# Told that indices are sorted, the GPU gives each row of a scatter a warp. Narrower rows waste it.
WARP_THREADS = 32


def gathers_runs(lines: int, length: int, size: int, row_bytes: int) -> bool:
    """Whether native ids and a gather beat a native copy, for `length` runs in `size` rows."""
    is_short = exceeds(SHARED_MEAN_COUNT * length, size) or exceeds(SHARED_LINE_ROWS, size)
    fits = exceeds(WIDEST_NATIVE_ROW_BYTES + 1, row_bytes)
    return not fits or (is_short and exceeds(lines + 1, SHARED_LINES))


def diagonals_are_dense(x: Array, cells: Shape) -> bool:
    """Whether a batch has a cell to fill for each cache line. Then a mask is up to 3x as fast."""
    return len(cells) > 1 and math.prod(cells) * CACHE_LINE_BYTES >= x.size * x.dtype.itemsize


def cpu_scatters_in_place(dtype: DType) -> bool:
    """False where XLA would convert the whole array to a wider type, as memory analysis shows."""
    if dtype.name == "bfloat16":
        return bool(jax.__version_info__ >= (0, 12))
    return bit_width(dtype) >= (16 if dtype_kind(dtype) == "floating" else 8)


def columns_alias(x: Array, plane: tuple[int, ...]) -> bool:
    """Whether transposing `plane` would read one element at a time from rows that alias."""
    if is_symbolic(*x.shape) or max(plane) != x.ndim - 1 or dtype_kind(x.dtype) == "key":
        return False
    row_bytes = x.shape[-1] * x.dtype.itemsize
    return bool(
        x.size and row_bytes % ALIASING_ROW_BYTES == 0 and x.shape[min(plane)] >= ALIASING_ROWS
    )
