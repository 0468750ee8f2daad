// The entries of a gather: each names a row of a table, and has a weight for each of its heads.
//
// Indices are untrusted. Each is checked as it is read, and one outside the table is left out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "narrow.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

struct Indices {
  const void* data;
  bool has_64_bits;
  int64_t count;

  Indices from(int64_t first) const {
    return {static_cast<const char*>(data) + first * (has_64_bits ? 8 : 4), has_64_bits,
            count - first};
  }

  // Calls `function` with the indices from `first` on, and with those whose rows are to be
  // prefetched. There are `length` of each.
  template <typename Function>
  [[gnu::always_inline]] void with(int64_t first, int64_t length, Function function) const {
    const int64_t ahead = first + std::min(kPrefetchEntries, count - first - length);
    const auto from = [&](auto* all)
                          __attribute__((always_inline)) { function(all + first, all + ahead); };
    has_64_bits ? from(static_cast<const int64_t*>(data)) : from(static_cast<const int32_t*>(data));
  }
};

// A negative index becomes too large.
template <typename Index>
uint64_t row_at(const Index* index) {
  return read_once(index);
}

// Each line has a table of `rows` rows. A row is `heads` heads of `depth` values.
struct Table {
  uint64_t rows;
  int64_t heads, depth;

  int64_t width() const { return heads * depth; }
};

template <typename T>
struct Weights {
  const T* data;
  int64_t stride;  // Between entries. It is 0 if they all share one weight.
};

// Asks for `bytes` of a row, which may be outside the table.
template <typename T>
void prefetch_row(const T* table, uint64_t row, int64_t width, int64_t bytes) {
  const uint64_t start = row * width * sizeof(T);
  for (int64_t byte = 0; byte < bytes; byte += kCacheLineBytes) prefetch(table, start + byte);
  if (bytes > 16) prefetch(table, start + bytes - 1);  // The row need not be aligned.
}

template <typename T>
void prefetch_row(const Numbers<T>& table, uint64_t row, int64_t width) {
  const int64_t bytes = width * table.item_bytes;
  prefetch_row(static_cast<const char*>(table.data), row, bytes, std::min(bytes, kPrefetchBytes));
}

// How a head is read: in vectors of `kBytes`, of which the last may overlap the one before. Loops
// of known length are several times as fast on narrow heads. `kVectors` is 0 if that is not known.
template <typename T, int64_t kBytesOfVector, int64_t kVectors>
struct Head {
  static constexpr int64_t kBytes = kBytesOfVector, kStep = kBytes / sizeof(T);
  static constexpr bool kIsOneVector = kVectors == 1;
  // Where no vectors can overlap, the depth is known too.
  static int64_t depth(const Table& shape) {
    return kIsOneVector || kStep == 1 ? kVectors * kStep : shape.depth;
  }
  // The vectors before the last one begin below this.
  static int64_t body(int64_t depth) { return kVectors ? (kVectors - 1) * kStep : depth - kStep; }

  // Writes `vector_at(at)` at each vector's place in `to`. It may read what `to` holds there.
  template <typename Function>
  [[gnu::always_inline]] static void write(T* to, int64_t depth, Function vector_at) {
    const auto last = vector_at(depth - kStep);  // It may overlap, so it is computed first.
    for (int64_t at = 0; at < body(depth); at += kStep) store(to + at, vector_at(at));
    store(to + depth - kStep, last);
  }
};

// Calls `function` with the `Head` that has the widest vectors that fit.
template <typename T, typename Function>
auto with_head(int64_t depth, Function function) {
  const int64_t bytes = depth * sizeof(T);
  if (bytes > 2 * kVectorBytes) return function(Head<T, kVectorBytes, 0>{});
  if (bytes > kVectorBytes) return function(Head<T, kVectorBytes, 2>{});
  if (bytes == kVectorBytes) return function(Head<T, kVectorBytes, 1>{});
  if (bytes > 16) return function(Head<T, 16, 2>{});
  if (bytes == 16) return function(Head<T, 16, 1>{});
  if constexpr (sizeof(T) == 4) {
    // With two overlapping vectors, a row that was just written would be slow to read again.
    if (bytes == 12) return function(Head<T, 4, 3>{});
    if (bytes == 8) return function(Head<T, 8, 1>{});
  }
  return function(Head<T, sizeof(T), 1>{});
}

// Rows of a table are mostly in the cache, and so count for less work than rows that stream by.
inline int64_t work_bytes(int64_t row_bytes) { return 16 + row_bytes / 4; }

}  // namespace xla_ops
