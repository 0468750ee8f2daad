// The transpose of `gather_sum` in its table: each entry adds its run's row, times its weights, to
// the row that it names.
//
// Threads share the table's rows. Each goes over all entries and takes those that name a row of its
// own. So a row gets its terms in their order, however many threads there are.
#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "entries.h"
#include "parallel.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// The rows that one task writes. Stripes of rows are dealt out in turn, since the popular rows of a
// table often lie together.
struct Share {
  int64_t stripe;  // In rows. It and the number of owners are powers of two.
  uint64_t mask, own;

  Share(int64_t owner, int64_t owners, int64_t row_bytes) : stripe(1) {
    while (stripe * row_bytes < kStripeBytes) stripe *= 2;
    mask = (owners - 1) * stripe;
    own = owner * stripe;
  }
  bool has(uint64_t row) const { return (row & mask) == own; }
};

// Keeps the sums of popular rows accurate: after every 256 terms, a row moves into double
// precision.
template <typename T>
struct Overflow {
  int64_t width;
  std::unordered_map<int64_t, std::vector<double>> totals{};

  [[gnu::noinline]] void take(T* table, int64_t row) {
    auto& total = totals.try_emplace(row, width).first->second;
    for (int64_t at = 0; at < width; ++at) total[at] += std::exchange(table[row * width + at], 0);
  }
  void give_back(T* table) const {
    for (const auto& [row, total] : totals) {
      for (int64_t at = 0; at < width; ++at) table[row * width + at] += total[at];
    }
  }
};

// Some neighbouring entries of one line, and those among them that a task takes.
template <typename T>
struct Batch {
  Table shape;
  Weights<T> weights;  // From its first entry on.
  const T* sums;
  T* table;
  uint8_t* added;  // For each row: how many terms it has had, modulo 256.
  Overflow<T> overflow;
  int64_t taken;
  // For each entry.
  int64_t runs[kBatchEntries];
  // For each one that is taken. Any rows may follow those, since they are only prefetched.
  uint64_t rows[kBatchEntries + kPrefetchEntries];
  uint16_t places[kBatchEntries];
};

template <typename T, typename Head, bool kIsOneHead>
void add_batch(Batch<T>& batch) {
  using V = Vector<T, Head::kBytes>;
  const int64_t heads = kIsOneHead ? 1 : batch.shape.heads, depth = Head::depth(batch.shape);
  const int64_t width = heads * depth, bytes = std::min<int64_t>(width * sizeof(T), kPrefetchBytes);
  const Weights<T> weights = batch.weights;
  const T* const sums = batch.sums;
  T* const table = batch.table;
  uint8_t* const added = batch.added;
  for (int64_t term = 0, taken = batch.taken; term < taken; ++term) {
    prefetch_row(table, batch.rows[term + kPrefetchEntries], width, bytes);
    const int64_t row = batch.rows[term], place = batch.places[term];
    const T* from = sums + batch.runs[place] * width;
    T* to = table + row * width;
    for (int64_t head = 0; head < heads; ++head, from += depth, to += depth) {
      const T weight = weights.data[place * weights.stride + head];
      const auto sum = [&](int64_t at) { return load<V>(to + at) + weight * load<V>(from + at); };
      const V last =
          sum(depth - Head::kStep);  // It may overlap the one before, so it is read first.
      for (int64_t at = 0; at < Head::body(depth); at += Head::kStep) store(to + at, sum(at));
      store(to + depth - Head::kStep, last);
    }
    if (rarely(++added[row] == 0)) batch.overflow.take(table, row);
  }
}

// Picks the entries in `share` without a branch. `batch.runs` marks where runs begin, and is filled
// in from there. This gives the run of the last entry.
template <typename T, typename Index>
int64_t pick(Batch<T>& batch, const Index* indices, int64_t count, int64_t run, const Share share) {
  const uint64_t rows = batch.shape.rows;
  int64_t taken = 0;
  for (int64_t place = 0; place < count; ++place) {
    const uint64_t row = batch.rows[taken] = row_at(indices + place);
    batch.runs[place] = run = std::max(run, batch.runs[place]);
    batch.places[taken] = place;
    taken += (row < rows) & share.has(row);
  }
  batch.taken = taken;
  return run;
}

template <typename Count, typename T>
void scatter_share(const Runs<Count> runs, int64_t example, Indices indices, Weights<T> weights,
                   Table shape, Share share, const T* sums, T* table) {
  const int64_t width = shape.width(), rows = shape.rows;
  for (int64_t row = share.own; row < rows; row += share.mask + share.stripe) {
    std::fill_n(table + row * width, std::min(share.stripe, rows - row) * width, T{});
  }
  const auto add = with_head<T>(shape.depth, [&](auto head) {
    return shape.heads == 1 ? &add_batch<T, decltype(head), true>
                            : &add_batch<T, decltype(head), false>;
  });
  std::vector<uint8_t> added(rows);
  Batch<T> batch{shape, weights, sums, table, added.data(), {width}, 0, {}, {}, {}};
  const Count* counts = runs.counts(example);
  int64_t first = runs.start(example);
  for (int64_t run = 0, next_run = 0, next_start = first;; first += kBatchEntries) {
    // The runs that earlier batches left in `batch.runs` are smaller than these.
    const int64_t end = std::min(first + kBatchEntries, runs.size);
    for (; next_run < runs.length && next_start < end; ++next_run) {
      batch.runs[next_start - first] = next_run;
      next_start += std::clamp<int64_t>(read_once(counts + next_run), 0, runs.size - next_start);
    }
    const int64_t count = std::min(end, next_start) - first, entry = example * runs.size + first;
    if (count <= 0) break;
    indices.with(entry, count,
                 [&](auto* own, auto*) { run = pick(batch, own, count, run, share); });
    batch.weights.data = weights.data + entry * weights.stride;
    add(batch);
  }
  batch.overflow.give_back(table);
}

// For rows of one value. Picking entries would cost more than adding them, so one thread takes all.
template <typename Count, typename T>
void scatter_values(const Runs<Count> runs, int64_t example, Indices indices,
                    const Weights<T> weights, const uint64_t rows, const T* sums, T* table) {
  std::vector<double> totals(rows);
  indices.with(example * runs.size, runs.size, [&, to = totals.data()](auto* own, auto*) {
    int64_t entry = runs.start(example);
    const T* weight = weights.data + (example * runs.size + entry) * weights.stride;
    for (int64_t run = 0; run < runs.length; ++run) {
      const int64_t count = read_once(runs.counts(example) + run);
      const int64_t end = entry + std::clamp<int64_t>(count, 0, runs.size - entry);
      for (const T sum = sums[run]; entry < end; ++entry, weight += weights.stride) {
        if (const uint64_t row = row_at(own + entry); row < rows) to[row] += *weight * sum;
      }
    }
  });
  std::copy(totals.begin(), totals.end(), table);
}

// `sums` has a row for each run of each line.
template <typename Count, typename T>
void scatter_sum(const Pool& pool, const Runs<Count>& runs, Indices indices, Weights<T> weights,
                 Table shape, const T* sums, T* result) {
  const int64_t lines = runs.examples * runs.lines, width = shape.width();
  const int64_t row_bytes = width * sizeof(T);
  const int64_t line_bytes = runs.size * work_bytes(row_bytes) + shape.rows * row_bytes;
  const int64_t threads = pool.threads_for(lines * line_bytes / kTaskBytes);
  int64_t owners = 1;
  while (width > 1 && 2 * owners <= kMostOwners && 2 * owners * lines <= threads) owners *= 2;
  parallel_on(pool, threads, lines * owners, [&](int64_t index) {
    const int64_t line = index / owners;
    const T* own = sums + line * runs.length * width;
    T* table = result + line * shape.rows * width;
    if (width == 1)
      return scatter_values(runs, line / runs.lines, indices, weights, shape.rows, own, table);
    scatter_share(runs, line / runs.lines, indices, weights, shape,
                  Share(index % owners, owners, row_bytes), own, table);
  });
}

}  // namespace xla_ops
