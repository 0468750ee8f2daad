// Solves `y[i] = x[i] + a[i] * y[i - 1]` within each run, with floats in double precision. The
// padding gives 0.
//
// A cumulative product is the same recurrence without `x`, starting from 1. It takes integers too.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "cumsum.h"
#include "parallel.h"
#include "runs.h"
#include "value_recurrence.h"
#include "vectors.h"

namespace xla_ops {

// The factors `a`. A row has one for each of its `heads`, which have `depth` values each.
template <typename T>
struct Gains {
  const T* data;
  int64_t heads, depth;
  // In values. Lines are numbered through all examples, so one of the first two is 0.
  int64_t example_stride, line_stride, entry_stride;
};

// Visits the runs of one line. With `kIsProduct`, `x` is not read.
template <typename T, bool kIsProduct>
struct Solver {
  using Total = RunningTotal<T>;
  static constexpr int64_t head = 0, spare = 0;
  const T* x;
  T* result;
  Gains<T> gains;  // From this line's first entry on.
  int64_t first_position;
  Direction direction;
  Total* totals;

  static Total next(const T* x, Total gain, Total total) {
    return kIsProduct ? gain * total : *x + gain * total;
  }

  void short_run(int64_t, int64_t, int64_t) const {}
  void run(int64_t, int64_t position, int64_t count) const {
    if (!count) return;
    const int64_t heads = gains.heads, depth = gains.depth, width = heads * depth;
    const int64_t sign = direction.is_reversed ? -1 : 1, step = sign * width;
    const int64_t first = direction.is_reversed ? position + count - 1 : position;
    const int64_t gain_step = sign * gains.entry_stride, lag = direction.is_shifted * gain_step;
    const T* __restrict from = x + first * width;
    const T* __restrict gain = gains.data + (first - first_position) * gains.entry_stride;
    T* __restrict to = result + first * width;
    const bool starts_at_one = kIsProduct && direction.is_shifted;
    if (width == 1) {
      Total total = *to = starts_at_one ? 1 : *from;
      while (--count) {
        from += step, to += step, gain += gain_step;
        *to = static_cast<T>(total = next(from, gain[-lag], total));
      }
      return;
    }
    Total* __restrict total = totals;
    for (int64_t at = 0; at < width; ++at) total[at] = to[at] = starts_at_one ? 1 : from[at];
    while (--count) {
      from += step, to += step, gain += gain_step;
      const auto advance = [&](int64_t at, int64_t head) {
        to[at] = static_cast<T>(total[at] = next(from + at, gain[head - lag], total[at]));
      };
      if (depth == 1) {
        for (int64_t at = 0; at < width; ++at) advance(at, at);
        continue;
      }
      for (int64_t head = 0; head < heads; ++head) {
        for (int64_t at = head * depth; at < (head + 1) * depth; ++at) advance(at, head);
      }
    }
  }
  void resume(int64_t, int64_t, int64_t, int64_t) const {}
  void pad(int64_t position, int64_t count) const {
    const int64_t width = gains.heads * gains.depth;
    std::fill_n(result + position * width, count * width, T{});
  }
};

// For a product, `gains` must describe `x` itself. No run is cut among tasks.
template <bool kIsProduct, typename Count, typename T>
void recurrence(const Pool& pool, const Runs<Count>& runs, Gains<T> gains, Direction direction,
                const T* x, T* result) {
  const int64_t width = gains.heads * gains.depth;
  const auto tasks = divide(pool, runs, width * sizeof(double), runs.size);
  const auto gains_of = [&](int64_t line) {
    Gains<T> own = gains;
    own.data += line / runs.lines * gains.example_stride + line * gains.line_stride;
    return own;
  };
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    if constexpr (std::is_same_v<T, float> && !kIsProduct) {
      const auto factors_of = [&](int64_t line) { return gains_of(line).data; };
      if (width == 1) {
        return solve_values(runs, tasks[index], factors_of, gains.entry_stride, direction, x,
                            result);
      }
    }
    std::vector<RunningTotal<T>> totals(width);
    walk(runs, tasks[index], [&](int64_t, int64_t line) {
      return Solver<T, kIsProduct>{x,         result,       gains_of(line), line * runs.size,
                                   direction, totals.data()};
    });
  });
}

}  // namespace xla_ops
