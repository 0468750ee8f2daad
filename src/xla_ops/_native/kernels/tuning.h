// The constants that shape the kernels, with the benchmark rows behind them.
#pragma once

#include <cstdint>

namespace xla_ops {

// Every x86-64 and Arm64 processor has vectors of 16 bytes. AVX2 takes a quarter off
// ragged_grad_12.
#ifdef __AVX2__
constexpr int64_t kVectorBytes = 32;
#else
constexpr int64_t kVectorBytes = 16;
#endif

// A task moves about this much, which takes about as long as waking a thread. So a thread is woken
// only for several.
constexpr int64_t kTaskBytes = 1 << 18;
constexpr int64_t kTasksPerThread = 2;
// ragged_vmap: from this many lines on, each is one task, which spares a pass over their counts.
// Lines that are worth more than `kLineTasks` tasks are still cut, to keep long sums accurate.
constexpr int64_t kManyLines = 32;
constexpr int64_t kLineTasks = 8;
// Counts are summed in chunks of this many, and most cuts between tasks fall between chunks.
constexpr int64_t kChunkRuns = 256;

// ragged_2 to ragged_50 and their gradients: a short run is treated as this many times the mean
// count, up to this many bytes. More only trades mispredicted branches for wasted stores.
constexpr int64_t kHeadMeans = 3;
constexpr int64_t kHeadBytes = 256;
// Rows up to this size are held in registers while their copies are written.
constexpr int64_t kHeldRowBytes = 64;
// ragged_3: what is stored without a branch. ragged_grad_3: what is loaded without one.
constexpr int64_t kStoreBytes = 64;
constexpr int64_t kFoldBytes = 2 * kVectorBytes;
// ragged_12: overlapping accesses defeat the hardware prefetcher, so we prefetch this far ahead.
constexpr int64_t kPrefetchBytes = 2048;
// pack_20, pack_100: the same for slots, of which only the start is read.
constexpr int64_t kPrefetchSlots = 8;
constexpr int64_t kCacheLineBytes = 64;

// Shuffles across wider vectors are slow, so squares of cells are transposed in vectors of this
// size.
constexpr int64_t kSquareBytes = 16;
// Plain x86-64 cannot shuffle bytes at will, and does better to copy three at a time.
#if defined(__x86_64__) && !defined(__SSSE3__)
constexpr bool kShufflesBytes = false;
#else
constexpr bool kShufflesBytes = true;
#endif
// rot90_*: a tile of a turn reads at most this much from each of this many rows.
constexpr int64_t kTileReadBytes = 512;
constexpr int64_t kTileColumns = 1024;
// shift_each_edge_grad: this many sums are kept at once, and cleared for every edge of every row.
constexpr int64_t kEdgeSums = 16;

// gather_*: the row of the entry this far ahead is prefetched.
constexpr int64_t kPrefetchEntries = 16;
// x86-64 has 16 vector registers, and a weight and a product need two.
constexpr int64_t kHeldVectors = 14;
// gather_16: a sum sets up its loop once for this many runs.
constexpr int64_t kWaitingBlocks = 64;
// gather_grad_*: a scatter picks its terms from this many entries at a time.
constexpr int64_t kBatchEntries = 1024;
// Its threads take turns at this much of the table, so that they share few cache lines. Each reads
// all indices, so more threads than this would gain little.
constexpr int64_t kStripeBytes = 4096;
constexpr int64_t kMostOwners = 8;
// by_ids_*: a scatter is cut into pieces with tables of their own, but only while each piece has
// this many terms for each row. That bounds the spare tables' size, and the time to add them up.
constexpr int64_t kPieceTermsPerRow = 6;
constexpr int64_t kMostPieces = 16;
// Threads that share such a table mispredict which terms are theirs, which only long rows repay.
constexpr int64_t kSharedRowBytes = 256;

// softmax_*: its passes go over this many arrays, which together are about as large as one task.
constexpr int64_t kPartArrays = 4;
// A run that fills more than this is worth sharing among threads, pass by pass.
constexpr int64_t kLongPartBytes = kLineTasks * kTaskBytes;

// Not for speed: a long run is summed in blocks of this many rows, to keep rounding errors small.
constexpr int64_t kBlockRows = 256;
// Each piece of a run that is summed by several tasks needs a temporary row. This bounds those to a
// sixteenth of the input.
constexpr int64_t kShortestPiece = 16;

}  // namespace xla_ops
