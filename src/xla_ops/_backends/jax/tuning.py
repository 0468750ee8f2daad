"""Every threshold that chooses or shapes a lowering, with the measurement behind it.

A comment that starts with names such as `roll_swin` refers to those cases in benchmarks/.
"""

import math
from collections.abc import Sequence

import jax
from jax import Array

from xla_ops._backends.jax.library import has_plain_bytes
from xla_ops._core import compat
from xla_ops._core.dtypes import bit_width, dtype_kind
from xla_ops._core.shapes import exceeds, is_symbolic
from xla_ops._core.types import Axes, DType, Shape
from xla_ops._reference.rolling import RollStep

# ragged_rows*, ragged_fused_rows64: XLA gathers wider rows, at ids that a kernel computes. By
# itself that is 1.3x slower than a native copy, but the gather can fuse and is then 1.6x faster.
WIDEST_NATIVE_ROW_BYTES = 64

# ragged_last_*: the kernels go over the counts again for each line that shares them, while ids are
# computed once. From this many lines on, a gather wins if the mean count or the line is this short.
SHARED_LINES = 4
SHARED_MEAN_COUNT = 6
SHARED_LINE_ROWS = 64

# This is for accuracy: a float32 sum of this many terms, added one by one, is good to about 1e-5.
SUM_BLOCK = 1024

# Not tuned: under `vmap`, the examples take turns so that their copies of a shared array stay
# within this size. Each turn is still long enough to hide the loop.
COPIED_BYTES = 2**24

# Not tuned: a prefix sum across devices works in blocks, each of which costs this length squared.
SCAN_BLOCK = 256

# cumsum_5: on an accelerator, a scan of sums combines up to this many neighbours in one pass.
RUN_SCAN_BLOCK = 8
# decay_20: any other portable scan takes this many turns over its blocks. An accelerator's are
# unrolled, and short blocks keep that program small. On the CPU a loop is up to 5x faster.
RUN_UNROLLED_BLOCK = 4
RUN_LOOP_BLOCK = 16

# roll_swin, roll_traced: a gather runs on all cores, and waking them pays from this many bytes on.
PARALLEL_BYTES = 2**21

# roll_last*, stencil_rolls: on rows this long, one shifted pass and a patch are 1.2 to 3 times as
# fast as two slices and their join, most of all between neighbours. They are slower for elements
# under 4 bytes.
PATCHED_ROW_BYTES = 256
# With fewer rows, the join is a few block copies, and up to 2.5 times as fast as the patch.
PATCHED_ROWS = 256

# roll_traced, *_each: a native roll or shift copies row by row, which pays from this row length on.
# With two offsets for each example it pays on shorter rows. A native call cannot fuse, so large
# arrays of cells this wide stay with XLA, which moves those nearly as fast.
SHORTEST_SHIFTED_ROW_BYTES = 256
SHORTEST_IMAGE_ROW_BYTES = 24
GATHERED_CELL_BYTES = 8

# For the gradient of an edge shift, the kernel has a fixed cost for each row. So it matches rolls
# and sums only from this row length on. At a quarter of that, it is up to four times as slow.
SHORTEST_EDGE_SUM_ROW_BYTES = 64

# When XLA fuses the joins into one loop, each axis that is cut and joined doubles the code. Beyond
# this many axes, gathers are used, which keep the compile time linear.
JOINED_AXES = 4

# rot90_*: a native turn cannot fuse, so it must be three times as fast as XLA's. That holds for
# cells of one or three bytes in an array this large, and of two or four in planes this large.
NATIVE_TURN_BYTES = 2**13
LARGE_PLANE_BYTES = 2**20
# XLA turns planes with a side shorter than this in whole vectors.
SHORTEST_TURNED_SIDE = 30

CACHE_LINE_BYTES = 64

# The remaining thresholds are for GPUs. Their rows are those of `benchmarks.gpu`, on an H100.

# ragged_few, ragged_ids_experts: comparing each position with every run's end takes 2 to 4 GPU
# kernels, not 6 to 10. These two limits come from the compiler's estimate, and not from timings.
FEW_RUNS = 24
FEW_PAIRS = 2**22

# ragged_1, ragged_5: a bitmap trades the prefix sum over positions for a table of the runs. That
# loses a little at a mean count of 1, and is 1.6x as fast at 5.
BITMAP_MEAN_COUNT = 1.5

# segment_sum_*, segment_max_*: a scatter's atomic operations queue up within a run. Reducing in
# blocks of this length is 2x as fast for short runs, and over 20x for long ones. Half or twice the
# length is within a few percent.
REDUCE_BLOCK = 16

# When XLA is told that a scatter's indices are sorted, it gives each row one GPU warp, whose
# threads keep the row's sums in registers. Narrower rows waste the warp. Wider rows, with over 32
# sums for each thread, crowd its registers and leave too few warps to fill the card.
# segment_sum_rows*: rows narrower than these are reduced in blocks.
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
    """Whether the CPU scatters `dtype` in place.

    For other dtypes, memory analysis shows that XLA converts the whole array to a wider type.
    """
    if dtype.name == "bfloat16":
        return compat.release(jax.__version__) >= (0, 12)
    return bit_width(dtype) >= (16 if dtype_kind(dtype) == "floating" else 8)


def cell_bytes(x: Array, axes: Sequence[int]) -> int:
    """Return the size of a cell: the contiguous bytes that move as one when `axes` are moved."""
    return int(math.prod(x.shape[max(axes) + 1 :]) * x.dtype.itemsize)


def _row_bytes(x: Array, axes: Axes) -> int:
    return int(x.shape[max(axes)] * cell_bytes(x, axes))


def turns_natively(x: Array, plane: Axes) -> bool:
    if is_symbolic(*x.shape) or x.size * x.dtype.itemsize < NATIVE_TURN_BYTES:
        return False
    cell, (rows, columns) = cell_bytes(x, plane), (x.shape[axis] for axis in plane)
    pays = cell in (1, 3) or (cell <= 4 and rows * columns * cell >= LARGE_PLANE_BYTES)
    return pays and min(rows, columns) >= SHORTEST_TURNED_SIDE and has_plain_bytes(x.dtype)


def shifts_natively(x: Array, axes: Axes, batch_ndim: int) -> bool:
    """Whether the kernel beats XLA at a roll or a shift by operands."""
    if is_symbolic(*x.shape):
        return False
    cell, row_bytes = cell_bytes(x, axes), _row_bytes(x, axes)
    if batch_ndim and len(axes) > 1:
        return row_bytes >= SHORTEST_IMAGE_ROW_BYTES
    size = x.size * x.dtype.itemsize
    suits_xla = cell >= GATHERED_CELL_BYTES or (cell >= 4 and size == row_bytes)
    return row_bytes >= SHORTEST_SHIFTED_ROW_BYTES and not (suits_xla and size >= PARALLEL_BYTES)


def sums_edges_natively(x: Array, axes: Axes) -> bool:
    """Whether the kernel beats XLA at the transpose of an edge shift."""
    return not is_symbolic(*x.shape) and _row_bytes(x, axes) >= SHORTEST_EDGE_SUM_ROW_BYTES


def patches_roll(step: RollStep, x: Array) -> bool:
    """Whether a patch beats a join. That needs one known shift along the last axis of many rows."""
    itemsize, row_bytes = x.dtype.itemsize, _row_bytes(x, step.axes)
    is_last = len(step.shifts) == 1 and cell_bytes(x, step.axes) == itemsize
    is_wide = has_plain_bytes(x.dtype) and itemsize >= 4
    has_many_rows = x.size * itemsize >= PATCHED_ROWS * row_bytes
    return bool(is_last and is_wide and has_many_rows and row_bytes >= PATCHED_ROW_BYTES)


def gathers_roll(step: RollStep, x: Array, batch_ndim: int) -> bool:
    """Whether a gather beats slices on the CPU."""
    has_one_row = math.prod(x.shape[: max(step.axes)]) == 1
    if has_one_row or (batch_ndim and len(step.axes) > 1) or len(step.shifts) == 1:
        return False  # Slices then come down to block copies, or to one join that fuses.
    # A gather moves narrow elements one at a time.
    cell = cell_bytes(x, step.axes)
    gathers_well = cell >= 4 or (not step.shifts and cell > x.dtype.itemsize)
    return gathers_well and x.size * x.dtype.itemsize >= PARALLEL_BYTES
