// Kernels that read segment ids: a counting sort, and positions within runs of equal ids.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "parallel.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// For each example's `size` ids: their stable order, and how many there are of each of `segments`.
// Any other id sorts last.
template <typename Id, typename Index>
void group(const Pool& pool, int64_t examples, int64_t size, int64_t segments, const Id* ids,
           Index* order, Index* counts) {
  const int64_t together = divide_up(kTaskBytes, (size + segments) * sizeof(Index));
  parallel_groups(pool, examples, together, [=](int64_t first, int64_t last) {
    std::vector<Index> places(segments + 1);
    for (int64_t example = first; example < last; ++example) {
      const Id* own = ids + example * size;
      Index* sorted = order + example * size;
      const auto place_of = [&, data = places.data()](int64_t entry) -> Index& {
        return data[std::min<uint64_t>(read_once(own + entry), segments)];
      };
      std::fill(places.begin(), places.end(), 0);
      for (int64_t entry = 0; entry < size; ++entry) ++place_of(entry);
      std::copy_n(places.begin(), segments, counts + example * segments);
      Index start = 0;
      for (Index& place : places) start += std::exchange(place, start);
      for (int64_t entry = 0; entry < size; ++entry) {
        // The bound matters only if the ids have changed since they were counted.
        sorted[std::min<uint64_t>(place_of(entry)++, size - 1)] = static_cast<Index>(entry);
      }
    }
  });
}

// Numbers `count` ids as if a run began at the first.
template <typename Id, typename Index>
void number_equal_ids(const Id* __restrict ids, int64_t count, Index* __restrict positions) {
  constexpr int64_t kTile = 1024;
  Index position = positions[0] = 0;
  for (int64_t first = 1; first < count; first += kTile) {
    // Comparing first, in vectors, leaves the serial loop no branch to mispredict.
    const int64_t last = std::min(first + kTile, count);
    for (int64_t at = first; at < last; ++at) positions[at] = -Index(ids[at] == ids[at - 1]);
#pragma GCC unroll 4
    for (int64_t at = first; at < last; ++at)
      positions[at] = position = (position + 1) & positions[at];
  }
}

// For each id of `lines` lines, how many equal ones directly precede it.
template <typename Id, typename Index>
void positions_of_ids(const Pool& pool, int64_t lines, int64_t size, const Id* ids, Index* result) {
  const int64_t piece = kTaskBytes / sizeof(Index), pieces = divide_up(size, piece);
  const auto start = [=](int64_t index) { return index / pieces * size + index % pieces * piece; };
  const auto length = [=](int64_t index) { return std::min(piece, size - index % pieces * piece); };
  parallel_groups(pool, lines * pieces, divide_up(piece, size), [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) {
      number_equal_ids(ids + start(index), length(index), result + start(index));
    }
  });
  if (pieces == 1) return;
  // A piece that begins within a run lacks the length of what came before.
  std::vector<Index> before(lines * pieces);
  for (int64_t index = 0; index < lines * pieces; ++index) {
    const int64_t at = start(index);
    if (index % pieces == 0 || ids[at] != ids[at - 1]) continue;
    const int64_t own = result[at - 1] + 1;
    before[index] = own + (own == piece ? before[index - 1] : 0);
  }
  const auto is_spanned = [&](Index count) { return int64_t(count) >= piece; };
  const int64_t spanned = std::count_if(before.begin(), before.end(), is_spanned);
  parallel_on(pool, pool.threads_for(spanned), lines * pieces, [&](int64_t index) {
    if (!before[index]) return;
    Index* first = result + start(index);
    // Only in the piece's first run is each position its own distance from the start.
    Index* last = std::partition_point(first, first + length(index), [&](const Index& position) {
      return int64_t(position) == &position - first;
    });
    for (const Index missing = before[index]; first < last; ++first) *first += missing;
  });
}

}  // namespace xla_ops
