// Finds the first fault in counts, offsets or indices. _core/checks.py has the list of faults.
//
// A quick pass in vectors clears nearly all good input. It reads the integers as unsigned, and ORs
// each with its distance from the limit, so that the top bit shows one that may be out of range.
// Only then does a plain loop look at the exact values.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "parallel.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// It holds any count, and any sum of them.
__extension__ typedef __int128 Exact;

enum class Fault : int64_t { kNone = -1, kNegative, kDecrease, kLongRun, kLargeSum, kOutOfRange };

struct Finding {
  Fault fault = Fault::kNone;
  int64_t example = 0, place = 0;
  Exact value = 0;
};

// `length` integers for each example, in the unsigned type of their width.
template <typename Bits>
struct Integers {
  const Bits* data;
  int64_t examples, length;
  bool is_signed;

  Exact exact(Bits bits) const {
    return is_signed ? Exact{static_cast<std::make_signed_t<Bits>>(bits)} : Exact{bits};
  }
  Exact at(int64_t example, int64_t place) const {
    return exact(static_cast<Bits>(read_once(data + example * length + place)));
  }
};

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

struct RunLimits {
  bool from_offsets;
  int64_t capacity, longest, runs_per_count;
};

struct IndexLimits {
  int64_t stop;
  bool has_padding;
  uint64_t padding;  // Its bits.
};

// The positions from `start` up to `end`, which hold one example's runs.
struct Extent {
  int64_t start, end;
};

template <typename Bits>
constexpr Bits kHighestSigned = std::numeric_limits<Bits>::max() / 2;

template <typename Bits>
constexpr int64_t kPieceLength = kTaskBytes / sizeof(Bits);

// Calls `is_good(example, first, last)` for pieces of the first `length` entries of each example,
// and returns whether all are.
template <typename Bits, typename IsGood>
bool all_pieces(const Pool& pool, int64_t examples, int64_t length, const IsGood& is_good) {
  if (length == 0) return true;
  // A small call costs less than setting up its tasks.
  if (examples == 1 && length <= kPieceLength<Bits>) return is_good(0, 0, length);
  const int64_t pieces = divide_up(length, kPieceLength<Bits>);
  const int64_t group = divide_up(kPieceLength<Bits>, length);
  std::atomic<bool> all_good{true};
  parallel_groups(pool, examples * pieces, group, [&](int64_t first, int64_t last) {
    for (int64_t piece = first; piece < last; ++piece) {
      const int64_t start = piece % pieces * kPieceLength<Bits>;
      const int64_t end = std::min(start + kPieceLength<Bits>, length);
      if (!is_good(piece / pieces, start, end)) all_good = false;
    }
  });
  return all_good;
}

template <typename Bits>
bool clears_counts(const Pool& pool, const Integers<Bits>& counts, const RunLimits& limits,
                   Extent* extents) {
  if (limits.runs_per_count != 1) return false;  // Then there is only one count to look at.
  // With counts below 2**40, the sum of a piece cannot wrap.
  const Bits longest =
      std::min<uint64_t>({uint64_t(limits.longest), kHighestSigned<Bits>, 1ull << 40});
  // Bytes are unsigned, and often use their top bit. Without a limit, any is good.
  const bool takes_any = sizeof(Bits) == 1 && limits.longest == kNoLimit;
  std::fill_n(extents, counts.examples, Extent{0, 0});
  const auto is_good = [&](int64_t example, int64_t first, int64_t last) {
    const Bits* own = counts.data + example * counts.length;
    Bits marks = 0;
    std::conditional_t<sizeof(Bits) == 1, uint32_t, uint64_t> sum = 0;
    for (int64_t place = first; place < last; ++place) {
      marks |= own[place] | (longest - own[place]);
      sum += own[place];
    }
    if (marks > kHighestSigned<Bits> && !takes_any) return false;
    // The total passes the capacity before it can wrap.
    const uint64_t total = __atomic_add_fetch(&extents[example].end, sum, __ATOMIC_RELAXED);
    return total <= static_cast<uint64_t>(limits.capacity);
  };
  return all_pieces<Bits>(pool, counts.examples, counts.length, is_good);
}

template <typename Bits>
bool clears_offsets(const Pool& pool, const Integers<Bits>& offsets, const RunLimits& limits,
                    Extent* extents) {
  for (int64_t example = 0; example < offsets.examples; ++example) {
    const Exact start = offsets.at(example, 0), end = offsets.at(example, offsets.length - 1);
    if (start < 0 || start > end || end > limits.capacity) return false;
    if (end > kHighestSigned<Bits>) return false;
    extents[example] = {static_cast<int64_t>(start), static_cast<int64_t>(end)};
  }
  const Bits longest = std::min<uint64_t>(limits.longest, kHighestSigned<Bits>);
  const auto is_good = [&](int64_t example, int64_t first, int64_t last) {
    const Bits* own = offsets.data + example * offsets.length;
    Bits marks = 0;
    for (int64_t run = first; run < last; ++run) {
      const Bits count = own[run + 1] - own[run];
      marks |= own[run] | count | (longest - count);
    }
    return marks <= kHighestSigned<Bits>;
  };
  return all_pieces<Bits>(pool, offsets.examples, offsets.length - 1, is_good);
}

// Gives each example's extent if there is no fault. Of too large sums, the largest is reported.
template <typename Bits>
Finding check_runs(const Pool& pool, const Integers<Bits>& integers, const RunLimits& limits,
                   Extent* extents) {
  const auto clears = limits.from_offsets ? clears_offsets<Bits> : clears_counts<Bits>;
  if (clears(pool, integers, limits, extents)) return {};
  Finding found;
  const auto note = [&](Fault fault, int64_t example, int64_t place, Exact value) {
    const bool is_larger_sum = fault == Fault::kLargeSum && value > found.value;
    if (found.fault == Fault::kNone || fault < found.fault ||
        (fault == found.fault && is_larger_sum))
      found = {fault, example, place, value};
  };
  for (int64_t example = 0; example < integers.examples; ++example) {
    const Exact start = limits.from_offsets ? integers.at(example, 0) : 0;
    Exact end = start;
    for (int64_t place = 0; place < integers.length; ++place) {
      const Exact value = integers.at(example, place);
      const Exact count = limits.from_offsets ? value - end : value;
      if (value < 0) note(Fault::kNegative, example, place, value);
      if (count < 0) note(Fault::kDecrease, example, place, value);
      if (limits.longest != kNoLimit && count > limits.longest)
        note(Fault::kLongRun, example, place - limits.from_offsets, count);
      end += count;
    }
    if ((end *= limits.runs_per_count) > limits.capacity) note(Fault::kLargeSum, example, 0, end);
    extents[example] = {static_cast<int64_t>(start), static_cast<int64_t>(end)};
  }
  return found;
}

// Reads only the indices within each example's extent, which may hold any numbers.
template <typename Bits>
Finding check_indices(const Pool& pool, const Integers<Bits>& indices, const IndexLimits& limits,
                      const Extent* extents) {
  const auto extent_of = [&](int64_t example) {
    const int64_t start =
        std::clamp<int64_t>(read_once(&extents[example].start), 0, indices.length);
    return Extent{start, std::clamp(read_once(&extents[example].end), start, indices.length)};
  };
  int64_t widest = 0;
  for (int64_t example = 0; example < indices.examples; ++example) {
    const auto [start, end] = extent_of(example);
    widest = std::max(widest, end - start);
  }
  const Bits highest = std::min<uint64_t>(limits.stop - 1, kHighestSigned<Bits>);
  const Bits padding = limits.has_padding ? limits.padding : 0;
  const auto is_good = [&](int64_t example, int64_t first, int64_t last) {
    const auto [start, end] = extent_of(example);
    const Bits* own = indices.data + example * indices.length + start;
    Bits marks = 0;
    for (int64_t place = first, stop = std::min(last, end - start); place < stop; ++place) {
      marks |= (own[place] | (highest - own[place])) & -Bits(own[place] != padding);
    }
    return marks <= kHighestSigned<Bits>;
  };
  if (limits.stop > 0 && all_pieces<Bits>(pool, indices.examples, widest, is_good)) return {};
  for (int64_t example = 0; example < indices.examples; ++example) {
    for (auto [place, end] = extent_of(example); place < end; ++place) {
      const Exact value = indices.at(example, place);
      const bool is_padding = limits.has_padding && value == indices.exact(padding);
      if (!is_padding && (value < 0 || value >= limits.stop))
        return {Fault::kOutOfRange, example, place, value};
    }
  }
  return {};
}

}  // namespace xla_ops
