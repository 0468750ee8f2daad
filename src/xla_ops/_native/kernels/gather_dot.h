// The transpose of `gather_sum` in its weights: for each entry and head, the dot product of the row
// that it names with the row of its run, summed over the lines of its example.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "entries.h"
#include "narrow.h"
#include "parallel.h"
#include "reduce.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// What the entries of one example share. `table` and `sums` are those of its first line.
template <typename T>
struct Factors {
  Indices indices;
  Table shape;
  int64_t lines, length;
  Numbers<T> table;
  const T* sums;
  T *result, *widened;  // The second has room for one row.
};

// The lanes of a head's last vector that the one before does not hold.
template <typename T, typename Head>
auto new_lanes(int64_t depth) {
  Vector<MaskOf<T>, Head::kBytes> lanes{};
  for (int lane = 0; lane < Head::kStep; ++lane) lanes[lane] = lane;
  return lanes >= static_cast<MaskOf<T>>(-depth & (Head::kStep - 1));
}

template <typename Head, typename T, typename Mask>
T dot(const T* first, const T* second, int64_t depth, Mask is_new) {
  using V = Vector<T, Head::kBytes>;
  const auto product = [&](int64_t at) { return load<V>(first + at) * load<V>(second + at); };
  V sum = product(depth - Head::kStep);
  if (!Head::kIsOneVector) sum = (V)((Mask)sum & is_new);
  for (int64_t at = 0; at < Head::body(depth); at += Head::kStep) sum += product(at);
  if constexpr (Head::kStep == 1) {
    return sum[0];
  } else {
    return combine_lanes<Sum<T>>(sum);
  }
}

// For `count` entries of one run, where each product has one line and at most one block.
template <typename T, typename Head, bool kIsOneHead, bool kMayWiden = true>
void short_dots(const Factors<T>& factors, int64_t run, int64_t first, int64_t count) {
  const uint64_t rows = factors.shape.rows;
  const int64_t heads = kIsOneHead ? 1 : factors.shape.heads, depth = Head::depth(factors.shape);
  const int64_t width = heads * depth;
  const Numbers<T> source = factors.table;
  const T* own = factors.sums + run * width;
  T* widened = factors.widened;
  const auto is_new = new_lanes<T, Head>(depth);
  factors.indices.with(
      first, count, [=, to = factors.result + first * heads](auto* index, auto* ahead) mutable {
        const Numbers<T> table = kMayWiden ? source : Numbers<T>{source.data};
        for (const auto* end = index + count; index < end; ++index, ++ahead, to += heads) {
          prefetch_row(table, row_at(ahead), width);
          const uint64_t row = row_at(index);
          if (rarely(row >= rows)) {
            std::fill_n(to, heads, T{});
            continue;
          }
          const T* named = table.read(row * width, width, widened);
          for (int64_t head = 0; head < heads; ++head) {
            to[head] = dot<Head>(named + head * depth, own + head * depth, depth, is_new);
          }
        }
      });
}

// For any entries. Blocks are added in double precision.
template <typename T, typename Head>
void long_dots(const Factors<T>& factors, int64_t run, int64_t first, int64_t count) {
  constexpr int64_t kBlock = kBlockRows * Head::kStep;
  const int64_t heads = factors.shape.heads, depth = factors.shape.depth, width = heads * depth;
  const auto total = [&](uint64_t row, int64_t head) {
    double sum = 0;
    for (int64_t line = 0; line < factors.lines; ++line) {
      const int64_t start = (line * factors.shape.rows + row) * width + head * depth;
      const T* named = factors.table.read(start, depth, factors.widened);
      const T* own = factors.sums + (line * factors.length + run) * width + head * depth;
      for (int64_t at = 0, block; at < depth; at += block) {
        block = depth - at < 2 * kBlock ? depth - at : kBlock;
        sum += dot<Head>(named + at, own + at, block, new_lanes<T, Head>(block));
      }
    }
    return static_cast<T>(sum);
  };
  factors.indices.with(first, count, [&](auto* indices, auto*) {
    for (int64_t entry = 0; entry < count; ++entry) {
      const uint64_t row = row_at(indices + entry);
      for (int64_t head = 0; head < heads; ++head) {
        factors.result[(first + entry) * heads + head] =
            row < factors.shape.rows ? total(row, head) : 0;
      }
    }
  });
}

// Visits the runs of one example.
template <typename T>
struct DotWriter {
  static constexpr int64_t head = 0, spare = 0;
  void (*dots)(const Factors<T>&, int64_t run, int64_t first, int64_t count);
  Factors<T> factors;
  int64_t first_run;

  void short_run(int64_t, int64_t, int64_t) const {}
  void run(int64_t index, int64_t position, int64_t count) const {
    dots(factors, index - first_run, position, count);
  }
  void resume(int64_t index, int64_t position, int64_t count, int64_t) const {
    run(index, position, count);
  }
  void pad(int64_t position, int64_t count) const {
    std::fill_n(factors.result + position * factors.shape.heads, count * factors.shape.heads, T{});
  }
};

template <typename Count, typename T>
void gather_dot(const Pool& pool, Runs<Count> runs, Indices indices, Table shape, Numbers<T> x,
                const T* sums, T* result) {
  const int64_t lines = std::exchange(runs.lines, 1), width = shape.width();
  const auto dots = with_head<T>(shape.depth, [&](auto head) {
    using Head = decltype(head);
    if (lines > 1 || shape.depth > kBlockRows * Head::kStep) return &long_dots<T, Head>;
    // For such short rows, testing whether each needs widening would be a third of the work.
    if (Head::kIsOneVector && shape.heads == 1 && !x.widen)
      return &short_dots<T, Head, true, false>;
    return shape.heads == 1 ? &short_dots<T, Head, true> : &short_dots<T, Head, false>;
  });
  const auto tasks = divide(pool, runs, work_bytes(lines * width * sizeof(T)), 1);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    std::vector<T> widened(width);
    walk(runs, tasks[index], [&](int64_t example, int64_t) {
      const Numbers<T> table = x.from(example * lines * shape.rows * width);
      const T* own = sums + example * lines * runs.length * width;
      return DotWriter<T>{dots,
                          {indices, shape, lines, runs.length, table, own, result, widened.data()},
                          example * runs.length};
    });
  });
}

}  // namespace xla_ops
