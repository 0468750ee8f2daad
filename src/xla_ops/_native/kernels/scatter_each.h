// Adds each row of terms to the row of a table that its index names.
//
// Threads that share one table would each pull in most of the terms. So where the table is small
// beside them, neighbouring terms form pieces that are summed apart. The shapes alone decide those
// pieces, so the number of threads never changes a result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "entries.h"
#include "narrow.h"
#include "parallel.h"
#include "reduce.h"
#include "scatter_sum.h"
#include "tuning.h"

namespace xla_ops {

// For rows of one value.
template <typename T>
void scatter_each_value(Indices indices, int64_t count, const uint64_t rows, Numbers<T> terms,
                        T* table) {
  std::vector<std::conditional_t<std::is_integral_v<T>, T, double>> totals(rows);
  T widened[kBatchEntries];
  for (int64_t done = 0; done < count; done += kBatchEntries) {
    const int64_t length = std::min(kBatchEntries, count - done);
    const T* values = terms.read(done, length, widened);
    indices.with(done, length, [=, to = totals.data()](auto* own, auto*) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < length; ++at) {
        if (const uint64_t row = row_at(own + at); !rarely(row >= rows)) to[row] += values[at];
      }
    });
  }
  std::copy(totals.begin(), totals.end(), table);
}

template <typename T, typename Head>
void scatter_each_row(Indices indices, int64_t count, Table shape, const Share share,
                      const Numbers<T> terms, T* table) {
  using V = Vector<T, Head::kBytes>;
  const int64_t width = Head::depth(shape);
  const uint64_t rows = shape.rows;
  std::vector<uint8_t> added(rows);
  const bool is_short = width * int64_t{sizeof(T)} <= kCacheLineBytes;
  std::vector<T> room(width);
  std::unique_ptr<T[]> batch_room;
  Overflow<T> overflow{width};
  share.clear(shape, table);
  const auto add = [=, &overflow, counts = added.data(), widened = room.data()](
                       const Numbers<T> batch, int64_t entry, uint64_t row, uint64_t ahead) {
    // Short rows are so quick to add that the processor overlaps their misses by itself.
    if (!is_short && share.has(ahead)) {
      prefetch_row(Numbers<T>{table}, ahead, width);
      prefetch_row(batch, entry + kPrefetchEntries, width);
    }
    if (row >= rows || !share.has(row)) return;
    const T* from = batch.read(entry * width, width, widened);
    T* to = table + row * width;
    Head::write(to, width, [=](int64_t at) { return load<V>(to + at) + load<V>(from + at); });
    if (std::is_floating_point_v<T> && rarely(++counts[row] == 0)) overflow.take(table, row);
  };
  for (int64_t done = 0; done < count; done += kBatchEntries) {
    const int64_t length = std::min(kBatchEntries, count - done);
    // Widening one short row at a time would take longer than adding it.
    const Numbers<T> batch = is_short
                                 ? Numbers<T>{terms.read(done * width, length * width, batch_room)}
                                 : terms.from(done * width);
    indices.with(done, length, [=](auto* own, auto* ahead) {
      for (int64_t at = 0; at < length; ++at) add(batch, at, row_at(own + at), row_at(ahead + at));
    });
  }
  overflow.give_back(table);
}

template <typename T>
void scatter_piece(Indices indices, int64_t count, Table shape, Share share, Numbers<T> terms,
                   T* table) {
  if (shape.depth == 1) return scatter_each_value(indices, count, shape.rows, terms, table);
  with_head<T>(shape.depth, [&](auto head) {
    scatter_each_row<T, decltype(head)>(indices, count, shape, share, terms, table);
  });
}

// Each of an example's `lines` has `size` rows of `terms`.
template <typename T>
void scatter_each(const Pool& pool, int64_t examples, int64_t lines, int64_t size, Indices indices,
                  Table shape, Numbers<T> terms, T* result) {
  const int64_t width = shape.width(), values = shape.rows * width, tables = examples * lines;
  const int64_t most =
      std::min({size / kPieceTermsPerRow / int64_t(shape.rows), kMostPieces / tables,
                size * width * int64_t{sizeof(T)} / kTaskBytes});
  int64_t pieces = 1;
  while (2 * pieces <= most) pieces *= 2;
  const std::unique_ptr<T[]> spares(new T[(pieces - 1) * tables * values]);
  const auto table_of = [&](int64_t piece) {
    return piece ? spares.get() + (piece - 1) * tables * values : result;
  };
  const bool may_share = width * sizeof(T) >= kSharedRowBytes;
  for_each_share<T>(
      pool, tables * pieces, size / pieces, shape, may_share, [&](int64_t index, Share share) {
        const int64_t line = index / pieces, piece = index % pieces;
        const int64_t first = size * piece / pieces, count = size * (piece + 1) / pieces - first;
        scatter_piece(indices.from(line / lines * size + first), count, shape, share,
                      terms.from((line * size + first) * width), table_of(piece) + line * values);
      });
  if (pieces == 1) return;
  const int64_t group = kTaskBytes / sizeof(T) / pieces;
  parallel_groups(pool, tables * values, group, [&](int64_t first, int64_t last) {
    for (int64_t piece = 1; piece < pieces; ++piece) {
      combine_into<Sum<T>>(result + first, table_of(piece) + first, last - first);
    }
  });
}

}  // namespace xla_ops
