// The kernels' C interface. It checks every call, and knows nothing of its caller.
//
// A kernel takes dense, row-major buffers in the processor's byte order: first its inputs, then its
// results, which must overlap no other buffer. It never reads or writes outside them, whatever
// values they hold, and even if those change meanwhile. If the last result is empty it does
// nothing. Otherwise no buffer may be empty.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  void* data;
  const int64_t* shape;
  int64_t rank;
  int64_t item_bytes;
  // As in NumPy: 'b', 'i', 'u', 'f' or 'c', or else 'E' for bfloat16. Items of any other kind can
  // be copied, but not added.
  char kind;
} XlaOpsBuffer;

// Calls `work(argument)` once on each of at most `threads` threads, and returns when all are done.
// OpenMP's runtimes export such a function as `GOMP_parallel`.
typedef void XlaOpsTeam(void (*work)(void*), void* argument, unsigned threads, unsigned flags);

typedef struct {
  // How many threads may work, the caller's included. Below 2, neither function is called.
  int64_t threads;
  // Must call `work(argument)` exactly once, on any thread. That may be after the kernel returns.
  // If this and `team` are null, a kernel starts its own threads, and joins them before it returns.
  void (*schedule)(void* context, void (*work)(void*), void* argument);
  void* context;
  // If this is not null, it is used in place of `schedule`.
  XlaOpsTeam* team;
} XlaOpsPool;

typedef struct {
  const XlaOpsBuffer* buffers;
  int64_t buffer_count;
  const int64_t* integers;
  int64_t integer_count;
  XlaOpsPool pool;
} XlaOpsCall;

enum { XLA_OPS_OK, XLA_OPS_INVALID_ARGUMENT, XLA_OPS_OUT_OF_MEMORY };

typedef struct {
  int code;
  const char* message;  // A string literal. After an invalid argument, nothing has been written.
} XlaOpsStatus;

typedef XlaOpsStatus XlaOpsKernel(const XlaOpsCall* call);

#pragma GCC visibility push(default)

// Ragged kernels. Each of `e` examples has `n` runs, which lie along each of its `lines` and are
// cut or padded to `size` rows of `w` items. `counts` is (e, n), in int32 or int64, and a negative
// count is taken as 0. Ids, positions, totals and bounds are integers of 32 or 64 bits.
//
// Unless a kernel's integers are listed, they are the flag `has_lead`. If that is set, `counts` is
// (e, n + 1), and each example's first count is that of the padding before its first run.

// x (e, lines, n, w), counts, padding (e, w) -> (e, lines, size, w). These counts may be uint8.
XlaOpsKernel xla_ops_expand;
// x (e, lines, size, w), counts -> (e, lines, n, w). They take floats and integers, and
// sums take complex numbers too. Each number of the result has 32 or 64 bits. `x` may be narrower:
// bools or integers for an integer result, and 16-bit floats for float32.
XlaOpsKernel xla_ops_sum_runs, xla_ops_max_runs, xla_ops_min_runs;
// x (e, lines, size, w), counts, with `has_lead` and the flags `exclusive` and `reverse` -> shaped
// like x: cumulative sums within each run, and 0 in the padding. The dtypes are those of a sum.
XlaOpsKernel xla_ops_cumsum;
// The same for products, of real numbers of 32 or 64 bits. The next four take only such floats.
XlaOpsKernel xla_ops_cumprod;
// x (e, lines, size, w), counts, factors (e, lines or 1, size or 1, heads), with `has_lead` and the
// flags `shifted` and `reverse` -> y like x, where y[i] = x[i] + factors[i] * y[i - 1] within each
// run. `heads` divides `w`. If `shifted`, the factor is that of the entry before.
XlaOpsKernel xla_ops_recurrence;
// x (e, lines, size, w), counts, with `has_lead` and the flag `log` -> like x: each run's softmax.
XlaOpsKernel xla_ops_softmax;
// x, counts, y, with `has_lead` and the flags `log` and `transposed` -> like x: its product with
// the Jacobian of the softmax that gave `y`.
XlaOpsKernel xla_ops_softmax_derivative;
// x (e, lines, size, w), counts -> (e, lines, n, w)
XlaOpsKernel xla_ops_logsumexp;
// x (e, lines, n, width, w), counts, padding (e) -> (e, lines, size, w)
XlaOpsKernel xla_ops_pack;
// x (e, lines, size, w), bounds (e, n + 1), padding (e), with no integers
// -> (e, lines, n, width, w)
XlaOpsKernel xla_ops_unpack;
// counts, padding (e) -> (e, size): the run that each position lies in.
XlaOpsKernel xla_ops_ids;
// counts -> (e, size): each position's index within its run, and 0 in the padding.
XlaOpsKernel xla_ops_positions;
// counts, with the integer `size` -> (e): the sums, where `size + 1` stands for anything larger.
XlaOpsKernel xla_ops_total;
// counts, with `has_lead` and `size` -> (e, n + 1): where each run starts, and the last one ends.
XlaOpsKernel xla_ops_bounds;
// offsets (e, n + 1), with `size` -> the counts with a lead, in the same dtype. Offsets are clipped
// to the size, and replaced by their running maximum.
XlaOpsKernel xla_ops_counts_between;

// Kernels for equal runs, which take no counts and no integers.

// x (n, w) -> (n, copies, w).
XlaOpsKernel xla_ops_repeat_each;
// x (n, copies, w) -> (n, w). It takes numbers of 32 or 64 bits.
XlaOpsKernel xla_ops_sum_each;

// Gathers, for floats of 32 or 64 bits. `table` is (e, lines, rows, w), and `sums` is
// (e, lines, n, w). Runs are counted along `indices` (e, size), in int32 or int64, and an index
// outside the table is left out. `weights` is (e, size, heads), where `heads` divides `w`. As an
// input it may also have no axes. Their integer is `has_lead`. Beside float32, a table that is an
// input may hold 16-bit floats.

// table, weights, counts, indices -> sums: for each run, its entries' rows times their weights.
XlaOpsKernel xla_ops_gather_sum;
// sums, weights, counts, indices -> table: the transpose of that in the table.
XlaOpsKernel xla_ops_scatter_sum;
// table, sums, counts, indices -> weights: its transpose in the weights.
XlaOpsKernel xla_ops_gather_dot;
// table, counts, indices -> extremes, shaped like `sums`.
XlaOpsKernel xla_ops_gather_max, xla_ops_gather_min;
// table, counts, indices, places (e, size), with `has_lead` and the flag `largest` -> for each of
// those extremes, the place of the first entry that has it, or 0. Places have 32 or 64 bits.
XlaOpsKernel xla_ops_gather_arg_extreme;
// gradient, counts, indices, table, extremes -> the table's gradient. The entries that tie for a
// run's extreme share its gradient equally.
XlaOpsKernel xla_ops_scatter_to_ties;
// terms (e, lines, size, w), indices, with no integers -> (e, lines, rows, w): each row's sum of
// the terms that name it. The dtypes are those of `xla_ops_sum_runs`.
XlaOpsKernel xla_ops_scatter_each;

// Kernels for ids (e, size). Their results are integers of 32 or 64 bits.

// ids -> order (e, size), counts (e, n): a stable sort, where an id outside 0..n-1 counts as n.
XlaOpsKernel xla_ops_group;
// ids -> (e, size): each id's index within its run of equal neighbours.
XlaOpsKernel xla_ops_id_positions;

// Checks, for uint8 and integers of 32 or 64 bits. `extents` is (e, 2) in int64: where each
// example's first run starts and its last one ends. `finding` is a vector of int64 with the fields
// below. Its fault is -1 for none, and else a `Fault` of kernels/check.h. The bad value takes two
// fields.
enum {
  XLA_OPS_FAULT,
  XLA_OPS_EXAMPLE,
  XLA_OPS_PLACE,
  XLA_OPS_VALUE_HIGH,
  XLA_OPS_VALUE_LOW,
  XLA_OPS_FINDING_LENGTH
};

// counts or offsets (e, n), with `from_offsets`, `capacity`, `longest` and `runs_per_count`
// -> extents, finding. The largest int64 as `longest` is no limit.
XlaOpsKernel xla_ops_check_runs;
// indices (e, m), extents, with `stop`, `has_padding` and the bits of `padding` -> finding. Within
// the extents, an index must be in 0..stop-1 or be the padding.
XlaOpsKernel xla_ops_check_indices;

// Dense kernels. `x` and the result may have any shape, since a reshape can cost the caller a copy.
// The first six integers say how to read them, as `Planes` in kernels/planes.h. Turns, flips and
// offsets are int32.

// x, turns (e) -> each example's planes, turned by so many quarters.
XlaOpsKernel xla_ops_turn;
// x, flips (e) -> each example's planes, reversed along columns if bit 0 is set, and along rows if
// bit 1 is.
XlaOpsKernel xla_ops_flip;
// x, offsets (e, 2), value (one item) -> each example's planes, moved along rows and columns. A
// seventh integer says what enters: 0 for what left, 1 for the nearest cell, and 2 for the value.
XlaOpsKernel xla_ops_shift;
// x, offsets (e, 2) -> the transpose of the shift in which the nearest cell enters. It takes floats
// and complex numbers, whose parts have 32 or 64 bits.
XlaOpsKernel xla_ops_edge_shift_transpose;

// Calls a kernel from one flat list, which an interpreter builds faster than structures. It holds
// the kernel's address, the pool's `threads` and `team`, the numbers of buffers and of integers,
// and the integers. Then each buffer has its address, `256 * item_bytes + kind`, its rank and its
// shape. Returns the status's message, or null if all went well.
const char* xla_ops_call_packed(const int64_t* words);

// Asks Linux to back a large result with huge pages, before it is written. Otherwise, faults on
// fresh memory take longer than the kernel. NumPy does this for its own arrays, from the same size.
enum { XLA_OPS_HUGE_RESULT_BYTES = 1 << 22 };
void xla_ops_ask_for_huge_pages(void* data, int64_t bytes);

// Whether a build for AVX2 and F16C lies beside this one, and this processor can run it.
int xla_ops_prefers_avx2(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
