"""Every threshold that chooses or shapes a lowering, with the measurement behind it."""

import math
from collections.abc import Sequence

import jax
from jax import Array

from xla_ops._backends.jax.calling import has_plain_bytes
from xla_ops._core import compat
from xla_ops._core.dtypes import INT32_MAX, bit_width, dtype_kind, is_inexact
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import Axes, DType, Shape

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

# Not tuned: a prefix sum across devices goes by blocks, which cost the square of this length.
SCAN_BLOCK = 256

# roll_swin, roll_traced: a gather runs on all cores, and waking them pays from this many bytes on.
PARALLEL_BYTES = 2**21

# roll_last: from this row length on, one shifted pass and a patch beat two slices and their join,
# if there are this many rows or the patch is this small a part of one (the sweep's roll points).
PATCHED_ROW_BYTES = 256
PATCHED_ROWS = 256
SMALL_PATCH_DIVISOR = 8

# The sweep's rolls of pixels: along one long axis, XLA joins two slices of cells under this size up
# to five times as fast as it gathers them, and fuses that.
JOINED_CELL_BYTES = 64

# roll_traced, *_each: a native roll or shift copies row by row, which pays from this row length on,
# and sooner for two offsets in each example. XLA moves cells this wide, or a single row of
# words, more slowly alone, but fuses that, and so is faster between neighbours.
SHORTEST_SLID_ROW_BYTES = 256
SHORTEST_IMAGE_ROW_BYTES = 24
GATHERED_CELL_BYTES = 8

# The gradient of an edge shift: the kernel pays for both edges of every row, and draws level with
# rolls and sums only at this row length. At a quarter of it, it is up to four times as slow.
SHORTEST_PILED_ROW_BYTES = 64

# Fused into one loop, each axis that is cut and joined doubles the code. Beyond this many, gathers
# keep the compilation linear.
JOINED_AXES = 4

# rot90_*, and the sweep's turns between neighbours: a native turn cannot fuse, so it must be three
# times as fast as XLA's. That holds for bytes and pixels of three in an array this large, and for
# cells of up to four bytes once a plane outgrows the cache. For eight, rows must also lie a
# multiple of so many bytes apart, which puts a column into a few cache sets.
NATIVE_TURN_BYTES = 2**13
UNCACHED_PLANE_BYTES = 2**20
ALIASING_ROW_BYTES = 2048
# XLA turns planes with a side shorter than this in whole vectors.
SHORTEST_TURNED_SIDE = 30

CACHE_LINE_BYTES = 64

# The rest follow the compiler's output for an H100, not timings.

# ragged_few, ragged_ids_experts: comparing each position with every end takes 2 to 4 kernels, not 6
# to 10. Its estimate is lower too, up to this many runs or this many comparisons in all.
FEW_RUNS = 24
FEW_PAIRS = 2**22

# ragged_1, ragged_5: a bitmap trades the prefix sum over positions for one over runs and a table,
# which pays above this mean count.
BITMAP_MEAN_COUNT = 1.5

# Told that indices are sorted, the GPU gives each row of a scatter one warp, whose threads keep the
# row's sums in registers. Narrower rows waste the warp. Wider ones, with over 32 sums for each
# thread, crowd its registers and leave too few warps to fill the card.
SORTED_ROW_WIDTHS = range(32, 1025)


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
        return compat.release(jax.__version__) >= (0, 12)
    return bit_width(dtype) >= (16 if dtype_kind(dtype) == "floating" else 8)


def cell_bytes(x: Array, axes: Sequence[int]) -> int:
    """How much lies together and moves as one, when `axes` are moved."""
    return int(math.prod(x.shape[max(axes) + 1 :]) * x.dtype.itemsize)


def _row_bytes(x: Array, axes: Axes) -> int:
    return int(x.shape[max(axes)] * cell_bytes(x, axes))


def _fits_a_kernel(x: Array, axes: Axes) -> bool:
    if is_symbolic(*x.shape) or not has_plain_bytes(x.dtype):
        return False
    return max(x.shape[axis] for axis in axes) <= INT32_MAX


def turns_natively(x: Array, plane: Axes) -> bool:
    if not _fits_a_kernel(x, plane) or x.size * x.dtype.itemsize < NATIVE_TURN_BYTES:
        return False
    cell, (rows, columns) = cell_bytes(x, plane), (x.shape[axis] for axis in sorted(plane))
    is_uncached = rows * columns * cell >= UNCACHED_PLANE_BYTES
    is_narrow = cell <= 4 or (cell == 8 and columns * cell % ALIASING_ROW_BYTES == 0)
    pays = cell in (1, 3) or (is_narrow and is_uncached)
    return pays and min(rows, columns) >= SHORTEST_TURNED_SIDE


def slides_natively(x: Array, axes: Axes, per_example: bool) -> bool:
    """For a roll or a shift by operands."""
    if not _fits_a_kernel(x, axes):
        return False
    cell, row_bytes = cell_bytes(x, axes), _row_bytes(x, axes)
    if per_example and len(axes) > 1:
        return bool(row_bytes >= SHORTEST_IMAGE_ROW_BYTES)
    size = x.size * x.dtype.itemsize
    is_plain = cell >= GATHERED_CELL_BYTES or (cell >= 4 and size == row_bytes)
    return bool(row_bytes >= SHORTEST_SLID_ROW_BYTES and not (is_plain and size >= PARALLEL_BYTES))


def piles_natively(x: Array, axes: Axes) -> bool:
    if not (_fits_a_kernel(x, axes) and x.size and is_inexact(x.dtype)):
        return False
    return _row_bytes(x, axes) >= SHORTEST_PILED_ROW_BYTES


def is_near(shift: int, length: int) -> bool:
    return min(shift, length - shift) * SMALL_PATCH_DIVISOR <= length


def joins_well(x: Array, axes: Axes) -> bool:
    """For known shifts."""
    is_pixel = x.dtype.itemsize < cell_bytes(x, axes) < JOINED_CELL_BYTES
    return bool(len(axes) == 1 and is_pixel and _row_bytes(x, axes) >= PATCHED_ROW_BYTES)


def rolls_natively(x: Array, axes: Axes, shifts: tuple[int, ...]) -> bool:
    """For known shifts. Fused or not, XLA moves narrow elements far no faster than three copies."""
    if not slides_natively(x, axes, per_example=False) or x.dtype.itemsize >= 4:
        return False
    if joins_well(x, axes):
        return False
    axis, shift = max(zip(axes, shifts, strict=True))
    has_lines = math.prod(x.shape[:axis]) > 1
    is_large = x.size * x.dtype.itemsize >= PARALLEL_BYTES
    return bool(has_lines and is_large and not is_near(shift, x.shape[axis]))
