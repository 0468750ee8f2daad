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

  template <typename T>
  void clear(Table shape, T* table) const {
    const int64_t width = shape.width(), rows = shape.rows;
    for (int64_t row = own; row < rows; row += mask + stripe) {
      std::fill_n(table + row * width, std::min(stripe, rows - row) * width, T{});
    }
  }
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
  Share share;
  const T* sums;
  T* table;
  std::vector<uint8_t> added;  // For each row: how many terms it has had, modulo 256.
  std::vector<T> widened;      // Room for one row.
  Overflow<T> overflow;
  int64_t taken = 0;
  // For each entry.
  int64_t runs[kBatchEntries] = {};
  // For each one that is taken. Any rows may follow those, since they are only prefetched.
  uint64_t rows[kBatchEntries + kPrefetchEntries] = {};
  uint16_t places[kBatchEntries] = {};

  Batch(Table shape, Share share, const T* sums, T* table)
      : shape(shape),
        share(share),
        sums(sums),
        table(table),
        added(shape.rows),
        widened(shape.width()),
        overflow{shape.width()} {}

  // Calls `add(place, run, row, row_ahead, to)` for each entry that is taken. `to` is its row.
  template <typename Add>
  [[gnu::always_inline]] void add_each(int64_t width, Add add) {
    const int64_t bytes = std::min<int64_t>(width * sizeof(T), kPrefetchBytes), count = taken;
    T* const own = table;
    uint8_t* const terms = added.data();
    for (int64_t term = 0; term < count; ++term) {
      const uint64_t row = rows[term], ahead = rows[term + kPrefetchEntries];
      prefetch_row(own, ahead, width, bytes);
      add(places[term], runs[places[term]], row, ahead, own + row * width);
      if (rarely(++terms[row] == 0)) overflow.take(own, row);
    }
  }
};

// The `weights` begin with the batch's first entry.
template <typename T, typename Head, bool kIsOneHead>
void add_batch(Batch<T>& batch, const Weights<T> weights) {
  using V = Vector<T, Head::kBytes>;
  const int64_t heads = kIsOneHead ? 1 : batch.shape.heads, depth = Head::depth(batch.shape);
  const int64_t width = heads * depth;
  const T* const sums = batch.sums;
  batch.add_each(width, [=](int64_t place, int64_t run, uint64_t, uint64_t, T* to) {
    const T* from = sums + run * width;
    for (int64_t head = 0; head < heads; ++head, from += depth, to += depth) {
      const T weight = weights.data[place * weights.stride + head];
      Head::write(to, depth,
                  [=](int64_t at) { return load<V>(to + at) + weight * load<V>(from + at); });
    }
  });
}

// Picks the entries in the share without a branch. `batch.runs` marks where runs begin, and is
// filled in from there. This gives the run of the last entry.
template <typename T, typename Index>
int64_t pick(Batch<T>& batch, const Index* indices, int64_t count, int64_t run) {
  const uint64_t rows = batch.shape.rows;
  const Share share = batch.share;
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

// Clears the rows of one share, and then calls `add(first_entry)` whenever `batch` has been filled.
template <typename Count, typename T, typename Add>
void scatter_share(const Runs<Count> runs, int64_t example, Indices indices, Batch<T>& batch,
                   const Add& add) {
  batch.share.clear(batch.shape, batch.table);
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
    indices.with(entry, count, [&](auto* own, auto*) { run = pick(batch, own, count, run); });
    add(entry);
  }
  batch.overflow.give_back(batch.table);
}

// Calls `work(line, share)` for each share of the table of each line, which has `size` entries.
template <typename T, typename Work>
void for_each_share(const Pool& pool, int64_t lines, int64_t size, Table shape, bool may_share,
                    const Work& work) {
  const int64_t row_bytes = shape.width() * sizeof(T);
  const int64_t line_bytes = size * work_bytes(row_bytes) + shape.rows * row_bytes;
  const int64_t threads = pool.threads_for(lines * line_bytes / kTaskBytes);
  int64_t owners = 1;
  while (may_share && 2 * owners <= kMostOwners && 2 * owners * lines <= threads) owners *= 2;
  parallel_on(pool, threads, lines * owners, [&](int64_t index) {
    work(index / owners, Share(index % owners, owners, row_bytes));
  });
}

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
  const int64_t width = shape.width();
  const auto add = with_head<T>(shape.depth, [&](auto head) {
    return shape.heads == 1 ? &add_batch<T, decltype(head), true>
                            : &add_batch<T, decltype(head), false>;
  });
  // For rows of one value, picking entries would cost more than adding them.
  for_each_share<T>(pool, runs.examples * runs.lines, runs.size, shape, width > 1,
                    [&](int64_t line, Share share) {
                      const int64_t example = line / runs.lines;
                      const T* own = sums + line * runs.length * width;
                      T* table = result + line * shape.rows * width;
                      if (width == 1)
                        return scatter_values(runs, example, indices, weights, shape.rows, own,
                                              table);
                      Batch<T> batch(shape, share, own, table);
                      scatter_share(runs, example, indices, batch, [&](int64_t entry) {
                        add(batch, {weights.data + entry * weights.stride, weights.stride});
                      });
                    });
}

}  // namespace xla_ops
