// For each run, sums the rows that its entries name, times their weights. It stores no such row.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "entries.h"
#include "narrow.h"
#include "parallel.h"
#include "reduce.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// At most `kBlockRows` neighbouring entries, and where their sum goes.
template <typename T>
struct Block {
  const void* table;
  int64_t first, count;
  T* to;
};

// As many vectors of a row as stay in registers across a run. Where a head is no whole number of
// vectors, its last one overlaps the one before, and both then hold the same sums there.
template <typename T>
struct Strip {
  using Loop = void (*)(const Strip&, const Block<T>* blocks, int64_t count);
  Loop loop;
  Indices indices;
  Weights<T> weights;
  Table shape;
  std::array<int64_t, kHeldVectors> columns, heads;
};

// With `kIsOneHead`, all but the last vector lie side by side.
template <typename T, typename Stored, int64_t kBytes, int kCount, bool kIsOneHead>
void sum_strip(const Strip<T>& strip, const Block<T>* blocks, int64_t block_count) {
  using V = std::conditional_t<kBytes == sizeof(T), T, Vector<T, kBytes>>;
  const uint64_t rows = strip.shape.rows;
  const int64_t width = strip.shape.width(), stride = strip.weights.stride;
  const int64_t start = strip.columns[0], last = strip.columns[kCount - 1] - start;
  const auto column = [=, &strip](int vector) -> int64_t {
    if (vector == kCount - 1) return last;
    return kIsOneHead ? vector * (kBytes / sizeof(T)) : strip.columns[vector] - start;
  };
  const Indices indices = strip.indices;
  const T* const all_weights = strip.weights.data;
  for (const Block<T>* block = blocks; block < blocks + block_count; ++block) {
    const Stored* table = static_cast<const Stored*>(block->table) + start;
    const T* weights = all_weights + block->first * stride;
    const int64_t count = block->count;
    V sums[kCount] = {};
    indices.with(block->first, count, [&](auto* index, auto* ahead) __attribute__((always_inline)) {
      for (const auto* end = index + count; index < end; ++index, ++ahead, weights += stride) {
        prefetch_row(table, row_at(ahead), width, kCount * kBytes / sizeof(T) * sizeof(Stored));
        const uint64_t row = row_at(index);
        if (rarely(row >= rows)) continue;
#pragma GCC unroll 16
        for (int vector = 0; vector < kCount; ++vector) {
          const T weight = weights[kIsOneHead ? 0 : strip.heads[vector]];
          sums[vector] += weight * load_widened<V>(table + row * width + column(vector));
        }
      }
    });
    T* to = block->to + start;
#pragma GCC unroll 16
    for (int vector = 0; vector < kCount; ++vector) store(to + column(vector), sums[vector]);
  }
}

template <typename T, typename Stored, size_t... kPlace>
auto one_head_loop(int64_t count, std::index_sequence<kPlace...>) {
  return std::array{sum_strip<T, Stored, kVectorBytes, kPlace + 1, true>...}[count - 1];
}

template <typename T, typename Stored, int64_t kBytes>
std::vector<Strip<T>> strips_of(Indices indices, Weights<T> weights, Table shape) {
  constexpr int64_t kStep = kBytes / sizeof(T);
  const bool is_one_head = shape.heads == 1 && kBytes == kVectorBytes;
  const int64_t per_head = divide_up(shape.depth, kStep), vectors = shape.heads * per_head;
  const int64_t most = divide_up(vectors, divide_up(vectors, is_one_head ? kHeldVectors : 8));
  std::vector<Strip<T>> strips;
  for (int64_t first = 0; first < vectors; first += most) {
    const int64_t count = std::min(most, vectors - first);
    Strip<T> strip{nullptr, indices, weights, shape, {}, {}};
    for (int64_t place = 0; place < kHeldVectors; ++place) {
      const int64_t vector = first + std::min(place, count - 1);  // Spare places repeat the last.
      strip.heads[place] = vector / per_head;
      strip.columns[place] = vector / per_head * shape.depth +
                             std::min(vector % per_head * kStep, shape.depth - kStep);
    }
    strip.loop = is_one_head
                     ? one_head_loop<T, Stored>(count, std::make_index_sequence<kHeldVectors>{})
                 : count <= 1 ? sum_strip<T, Stored, kBytes, 1, false>
                 : count <= 2 ? sum_strip<T, Stored, kBytes, 2, false>
                 : count <= 4 ? sum_strip<T, Stored, kBytes, 4, false>
                              : sum_strip<T, Stored, kBytes, 8, false>;
    strips.push_back(strip);
  }
  return strips;
}

// Collects a task's blocks and sums many at a time, since a strip takes a while to set up.
template <typename T>
class Blocks {
 public:
  Blocks(const std::vector<Strip<T>>& strips, int64_t width) : strips_(strips), partial_(width) {}

  // A long run is summed block by block, which keeps the rounding error small.
  void add(const void* table, int64_t first, int64_t count, T* to) {
    waiting_[size_++] = {table, first, std::min(count, kBlockRows), to};
    if (rarely(size_ == kWaitingBlocks)) finish();
    for (int64_t done = kBlockRows; rarely(done < count); done += kBlockRows) {
      waiting_[size_++] = {table, first + done, std::min(count - done, kBlockRows),
                           partial_.data()};
      finish();
      combine_into<Sum<T>>(to, partial_.data(), partial_.size());
    }
  }
  void finish() {
    for (const Strip<T>& strip : strips_) strip.loop(strip, waiting_, size_);
    size_ = 0;
  }

 private:
  const std::vector<Strip<T>>& strips_;
  std::vector<T> partial_;
  Block<T> waiting_[kWaitingBlocks];
  int64_t size_ = 0;
};

// Visits the runs of one line.
template <typename T>
struct Gatherer {
  static constexpr int64_t head = 0, spare = 0;
  Blocks<T>& blocks;
  const void* table;
  int64_t width;
  int64_t to_entry;  // What to add to a position, since the lines of an example share its entries.
  T *result, *carry;

  void short_run(int64_t, int64_t, int64_t) const {}
  void run(int64_t index, int64_t position, int64_t count) const {
    blocks.add(table, position + to_entry, count, result + index * width);
  }
  void resume(int64_t, int64_t position, int64_t count, int64_t) const {
    blocks.add(table, position + to_entry, count, carry);
  }
  void pad(int64_t, int64_t) const {}
};

// `runs.size` is the number of entries in each example. `Stored` is `T`, or a float half as wide.
template <typename Count, typename T, typename Stored>
void gather_sum(const Pool& pool, const Runs<Count>& runs, Indices indices, Weights<T> weights,
                Table shape, const Stored* x, T* result) {
  const int64_t width = shape.width();
  const auto strips = with_head<T>(shape.depth, [&](auto head) {
    return strips_of<T, Stored, head.kBytes>(indices, weights, shape);
  });
  const auto tasks =
      divide(pool, runs, work_bytes(width * sizeof(T)), kBlockRows, Padding::kSkipped);
  Carries<T> carries(tasks, width);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    Blocks<T> blocks(strips, width);
    walk(runs, tasks[index], [&](int64_t example, int64_t line) {
      return Gatherer<T>{blocks, x + line * shape.rows * width,
                         width,  (example - line) * runs.size,
                         result, carries.of(index)};
    });
    blocks.finish();
  });
  carries.template merge<Sum<T>>(PlainFold<Sum<T>>{width}, runs.length, result);
}

}  // namespace xla_ops
