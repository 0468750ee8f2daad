// The recurrence of recurrence.h for single values of float32, in vectors that ignore where runs
// end. A loop for each run would wait for every product in turn, and mispredict its own end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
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
  static constexpr int64_t head = 0, spare = 0;
  int32_t* links;  // From `origin` on: 0 before the first entry of a run, and after its last.
  int64_t origin;
  std::vector<std::pair<int64_t, int64_t>>& padding;

  void short_run(int64_t, int64_t, int64_t) const {}
  void run(int64_t, int64_t position, int64_t count) const {
    links[position - origin] = links[position - origin + count] = 0;
  }
  void resume(int64_t, int64_t, int64_t, int64_t) const {}
  void pad(int64_t position, int64_t count) const { padding.emplace_back(position, count); }
};

// A vector's own factors are multiplied first. In double precision, so few cannot overflow.
template <bool kIsReversed>
struct ValueRecurrence {
  using V = Vector<double>;
  using Mask = Vector<int64_t>;
  static constexpr int64_t kStep = kLanes<double>;
  static constexpr auto kEach = std::make_index_sequence<kStep>{};

  // Moves the lanes in the direction of the scan, and lets those of `fill` enter.
  template <size_t kBy, typename Lanes, size_t... kLane>
  static Lanes moved(Lanes lanes, Lanes fill, std::index_sequence<kLane...>) {
    if (kIsReversed) return (Lanes)shuffled<(kLane + kBy)...>((Mask)lanes, (Mask)fill);
    return (Lanes)shuffled<(kLane + kStep - kBy)...>((Mask)fill, (Mask)lanes);
  }

  // Lets each lane cover `kBy` more entries. `is_linked` is set while they all lie in its run.
  template <size_t kBy>
  static void extend(V& sums, V& gains, Mask& is_linked) {
    const Mask has_earlier = moved<kBy>(~Mask{}, Mask{}, kEach);
    // A rotation is one instruction, and the lanes that come round are masked.
    sums += (V)((Mask)(gains * moved<kBy>(sums, sums, kEach)) & is_linked & has_earlier);
    gains *= moved<kBy>(gains, splat(1.0), kEach);
    is_linked &= moved<kBy>(is_linked, ~Mask{}, kEach);
  }

  template <typename Wide, typename T>
  static Wide widened(const T* from) {
#ifdef __AVX2__
    // GCC would convert each half of the vector by itself.
    if constexpr (std::is_same_v<T, float>) return _mm256_cvtps_pd(load<__m128>(from));
    if constexpr (std::is_same_v<T, int32_t>)
      return (Wide)_mm256_cvtepi32_epi64(load<__m128i>(from));
#endif
    return __builtin_convertvector(load<Vector<T, kVectorBytes / 2>>(from), Wide);
  }

  // `stride` is 1, or 0 if all entries share one factor.
  static void solve(const float* x, const float* factors, int64_t stride, bool is_shifted,
                    const int32_t* links, int64_t count, float* result) {
    const int64_t first = kIsReversed ? count - 1 : 0, lag = is_shifted * (kIsReversed ? -1 : 1);
    links += kIsReversed;
    V total = splat<double>(result[first] = x[first]);
    int64_t done = 1;
    for (; done + kStep <= count; done += kStep) {
      const int64_t at = kIsReversed ? count - done - kStep : done;
      V sums = widened<V>(x + at);
      V gains = stride ? widened<V>(factors + (at - lag)) : splat<double>(*factors);
      Mask is_linked = widened<Mask>(links + at);
      extend<1>(sums, gains, is_linked);
      if constexpr (kStep == 4) extend<2>(sums, gains, is_linked);
      sums += (V)((Mask)(gains * total) & is_linked);
      store(result + at, __builtin_convertvector(sums, Vector<float, kVectorBytes / 2>));
      total = splat(sums[kIsReversed ? 0 : kStep - 1]);
    }
    for (double last = total[0]; done < count; ++done) {
      const int64_t at = kIsReversed ? count - 1 - done : done;
      last = links[at] ? x[at] + factors[(at - lag) * stride] * last : x[at];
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
  std::vector<int32_t> links(end - origin + 1, -1);
  std::vector<std::pair<int64_t, int64_t>> padding;
  const EdgeMarker marker{links.data(), origin, padding};
  walk(runs, task, [&](int64_t, int64_t) { return marker; });
  const auto solve =
      direction.is_reversed ? ValueRecurrence<true>::solve : ValueRecurrence<false>::solve;
  for (int64_t line = task.first_line; line < task.last_line; ++line) {
    const int64_t first = line * runs.size + task.from.position;
    solve(x + first, factors_of(line) + task.from.position * stride, stride, direction.is_shifted,
          &links[first - origin], task.to.position - task.from.position, result + first);
  }
  for (const auto& [position, count] : padding) std::fill_n(result + position, count, 0);
}

}  // namespace xla_ops
