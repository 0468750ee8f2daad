// The recurrence of recurrence.h for single values of float32, in vectors that ignore where runs
// end. A loop for each run would wait for every product in turn, and mispredict its own end.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "runs.h"
#include "vectors.h"

namespace xla_ops {

struct Direction {
  bool is_reversed;
  // Each step takes the factor of the entry that it comes from, and not of the one it leads to.
  bool is_shifted;
};

// Visits the runs of one task, and only notes where they and the padding lie.
struct EdgeMarker {
  static constexpr int64_t head = kHeadBytes, spare = 0;
  uint8_t* edges;  // From `origin` on: 1 where a run or the padding begins.
  int64_t origin;
  std::vector<std::pair<int64_t, int64_t>>& padding;

  void short_run(int64_t, int64_t position, int64_t) const { edges[position - origin] = 1; }
  void run(int64_t index, int64_t position, int64_t count) const {
    short_run(index, position, count);
  }
  void resume(int64_t, int64_t, int64_t, int64_t) const {}
  void pad(int64_t position, int64_t count) const {
    edges[position - origin] = 1;
    padding.emplace_back(position, count);
  }
};

// A vector's own factors are multiplied first. In double precision, so few cannot overflow.
template <bool kIsReversed>
struct ValueRecurrence {
  using V = Vector<double>;
  using Mask = Vector<int64_t>;
  static constexpr int64_t kStep = kLanes<double>, kLast = kIsReversed ? 0 : kStep - 1;
  static constexpr auto kEach = std::make_index_sequence<kStep>{};

  // Which lanes are in one run with the lane 1 earlier, with the lane 2 earlier, and with the entry
  // before the vector. `through` is set if all of them are.
  struct Links {
    alignas(kVectorBytes) int64_t one[kStep], two[kStep], before[kStep], through[kStep];
  };
  // For each way in which edges can precede the lanes, with a bit for each lane.
  static constexpr auto kLinks = [] {
    std::array<Links, 1 << kStep> all{};
    for (int edges = 0; edges < 1 << kStep; ++edges) {
      for (int turn = 0, linked = 0; turn < kStep; ++turn) {
        const int lane = kIsReversed ? kStep - 1 - turn : turn;
        linked = edges >> lane & 1 ? 0 : linked + 1;
        all[edges].one[lane] = -(std::min(linked, turn) >= 1);
        all[edges].two[lane] = -(std::min(linked, turn) >= 2);
        all[edges].before[lane] = -(linked > turn);
        all[edges].through[lane] = -(edges == 0);
      }
    }
    return all;
  }();

  static const Links& links_at(const uint8_t* edges) {
    uint32_t bytes = 0;
    std::memcpy(&bytes, edges, kStep);
    return kLinks[bytes * 0x10204080 >> 28];  // The product gathers the lowest bit of each byte.
  }

  // Multiplying by 0 would not do, since another run's NaN must not spread.
  static V masked(V lanes, const int64_t* mask) { return (V)((Mask)lanes & load<Mask>(mask)); }

  // Moves the lanes in the direction of the scan, and lets those of `fill` enter.
  template <size_t kBy, size_t... kLane>
  static V moved(V lanes, V fill, std::index_sequence<kLane...>) {
    if (kIsReversed) return (V)shuffled<(kLane + kBy)...>((Mask)lanes, (Mask)fill);
    return (V)shuffled<(kLane + kStep - kBy)...>((Mask)fill, (Mask)lanes);
  }

  // Lets each lane cover `kBy` more entries.
  template <size_t kBy>
  static void extend(V& sums, V& gains, const int64_t* is_linked) {
    // A rotation is one instruction, and the lanes that come round are masked.
    sums += masked(gains * moved<kBy>(sums, sums, kEach), is_linked);
    gains *= moved<kBy>(gains, splat(1.0), kEach);
  }

  static V widened(const float* from) {
#ifdef __AVX2__
    return _mm256_cvtps_pd(load<__m128>(from));  // GCC would convert each half by itself.
#else
    return __builtin_convertvector(load<Vector<float, kVectorBytes / 2>>(from), V);
#endif
  }

  // `kStride` is 1, or 0 if all entries share one factor.
  template <int64_t kStride>
  static void solve(const float* x, const float* factors, bool is_shifted, const uint8_t* edges,
                    int64_t count, float* result) {
    const int64_t first = kIsReversed ? count - 1 : 0, lag = is_shifted * (kIsReversed ? -1 : 1);
    const V shared = splat<double>(*factors);
    edges += kIsReversed;
    V total = splat<double>(result[first] = x[first]);
    int64_t done = 1;
    for (; done + kStep <= count; done += kStep) {
      const int64_t at = kIsReversed ? count - done - kStep : done;
      const Links& links = links_at(edges + at);
      V sums = widened(x + at), gains = kStride ? widened(factors + (at - lag)) : shared;
      extend<1>(sums, gains, links.one);
      if constexpr (kStep == 4) extend<2>(sums, gains, links.two);
      const V results = sums + masked(gains * total, links.before);
      store(result + at, __builtin_convertvector(results, Vector<float, kVectorBytes / 2>));
      // Taking this from `results` would make each turn wait for a shuffle.
      total = splat(sums[kLast]) + masked(splat(gains[kLast]) * total, links.through);
    }
    for (double last = total[0]; done < count; ++done) {
      const int64_t at = kIsReversed ? count - 1 - done : done;
      last = edges[at] ? x[at] : x[at] + factors[(at - lag) * kStride] * last;
      result[at] = static_cast<float>(last);
    }
  }
};

// `factors_of(line)` gives the factor of that line's first entry.
template <typename Count, typename FactorsOf>
void solve_values(const Runs<Count>& runs, const Task& task, const FactorsOf& factors_of,
                  int64_t stride, Direction direction, const float* x, float* result) {
  const auto [origin, end] = task.positions(runs.size);
  if (origin == end) return;
  std::vector<uint8_t> edges(end - origin + 1);
  std::vector<std::pair<int64_t, int64_t>> padding;
  const EdgeMarker marker{edges.data(), origin, padding};
  walk(runs, task, [&](int64_t, int64_t) { return marker; });
  using Forward = ValueRecurrence<false>;
  using Backward = ValueRecurrence<true>;
  const auto solve = direction.is_reversed ? (stride ? Backward::solve<1> : Backward::solve<0>)
                                           : (stride ? Forward::solve<1> : Forward::solve<0>);
  for (int64_t line = task.first_line; line < task.last_line; ++line) {
    const int64_t first = line * runs.size + task.from.position;
    solve(x + first, factors_of(line) + task.from.position * stride, direction.is_shifted,
          &edges[first - origin], task.to.position - task.from.position, result + first);
  }
  for (const auto& [position, count] : padding) std::fill_n(result + position, count, 0);
}

}  // namespace xla_ops
