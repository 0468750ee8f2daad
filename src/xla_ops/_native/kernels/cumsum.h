// Cumulative sums within runs. No run's values reach another's sums, and the padding gives 0.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "narrow.h"
#include "parallel.h"
#include "reduce.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// What a long run's running total is kept in.
template <typename T>
using RunningTotal = std::conditional_t<std::is_floating_point_v<T>, double, T>;

// Scans one run of rows, whose sums start from `total`.
template <typename T>
[[gnu::always_inline]] inline void scan_rows(const T* __restrict x, T* __restrict result,
                                             int64_t count, int64_t width, bool is_exclusive,
                                             bool is_reversed, RunningTotal<T>* __restrict total) {
  for (int64_t row = 0; row < count; ++row) {
    const int64_t start = (is_reversed ? count - 1 - row : row) * width;
    for (int64_t at = 0; at < width; ++at) {
      const RunningTotal<T> before = total[at];
      total[at] += x[start + at];
      result[start + at] = static_cast<T>(is_exclusive ? before : total[at]);
    }
  }
}

// Scans one run of narrow rows. With their width known, the totals stay in registers.
template <int64_t kWidth, typename T>
void scan_narrow_rows(const T* x, T* result, int64_t count, bool is_exclusive, bool is_reversed,
                      const RunningTotal<T>* start) {
  RunningTotal<T> total[kWidth] = {};
  if (start) std::copy_n(start, kWidth, total);
  scan_rows(x, result, count, kWidth, is_exclusive, is_reversed, total);
}

// Scans runs of single values in vectors, which are narrow because shuffles across wide ones are
// slow.
template <typename T, bool kIsReversed>
struct ValueScan {
  using V = Vector<T, kSquareBytes>;
  using Mask = Vector<MaskOf<T>, kSquareBytes>;
  static constexpr int64_t kStep = kSquareBytes / sizeof(T);
  static constexpr auto kEach = std::make_index_sequence<kStep>{};

  // Moves the lanes in the direction of the scan. Zeros enter.
  template <size_t kBy, size_t... kLane>
  static V moved(V lanes, std::index_sequence<kLane...>) {
    if (kIsReversed) return (V)shuffled<(kLane + kBy)...>((Mask)lanes, Mask{});
    return (V)shuffled<(kLane + kStep - kBy)...>(Mask{}, (Mask)lanes);
  }

  // The vector's own sums plus `carry`, which gains its total.
  static V scanned(V lanes, V& carry) {
    lanes += moved<1>(lanes, kEach);
    if constexpr (kStep == 4) lanes += moved<2>(lanes, kEach);
    const V sums = lanes + carry;
    carry += lanes[kIsReversed ? 0 : kStep - 1];
    return sums;
  }

  // Reads and writes `reach` values, of which only the first `count` are the run's.
  static void scan_short(const T* x, T* result, int64_t count, int64_t reach) {
    V carry{};
    if (!kIsReversed) {
      for (int64_t at = 0; at < reach; at += kStep)
        store(result + at, scanned(load<V>(x + at), carry));
      return;
    }
    Mask places{};
    for (int lane = 0; lane < kStep; ++lane) places[lane] = lane;
    places += static_cast<MaskOf<T>>(reach - kStep - count);
    for (int64_t at = reach - kStep; at >= 0; at -= kStep, places -= kStep) {
      store(result + at, scanned((V)(load<Mask>(x + at) & (places < 0)), carry));
    }
  }

  // Reads and writes exactly `count` values. Sums restart with each block, to keep errors small.
  static RunningTotal<T> scan(const T* x, T* result, int64_t count, RunningTotal<T> total) {
    int64_t done = 0;
    while (count - done >= kStep) {
      const T base = static_cast<T>(total);
      V carry{};
      for (const int64_t last = std::min(done + kBlockRows, count) - kStep; done <= last;
           done += kStep) {
        const int64_t at = kIsReversed ? count - kStep - done : done;
        store(result + at, scanned(load<V>(x + at), carry) + base);
      }
      total += carry[0];
    }
    for (; done < count; ++done) {
      const int64_t at = kIsReversed ? count - 1 - done : done;
      result[at] = static_cast<T>(total += x[at]);
    }
    return total;
  }
};

// Visits the runs of one task, and writes nothing outside it.
template <typename T, bool kIsReversed>
struct Scanner {
  using Values = ValueScan<T, kIsReversed>;
  static constexpr int64_t spare = 1;
  const T* x;
  int64_t origin;  // The position of the row at `x`.
  T* result;
  int64_t width, head;
  bool is_exclusive;
  // The sums of what other tasks have of the run that is cut where this task's scan begins.
  const RunningTotal<T>* carried;
  int64_t cut_run;
  RunningTotal<T>* total;

  // An exclusive scan is an inclusive one of the other values, one place further on.
  void short_run(int64_t, int64_t position, int64_t count) const {
    const T* from = x + (position - origin);
    prefetch(from);
    result[position] = 0;
    Values::scan_short(from + (is_exclusive && kIsReversed),
                       result + position + (is_exclusive && !kIsReversed), count - is_exclusive,
                       head);
  }
  void run(int64_t index, int64_t position, int64_t count) const {
    if (!count) return;
    const T* from = x + (position - origin) * width;
    T* to = result + position * width;
    if (width > 1) {
      const RunningTotal<T>* start = index == cut_run ? carried : nullptr;
      if (width < 8) {
        constexpr std::array kScans = {scan_narrow_rows<2, T>, scan_narrow_rows<3, T>,
                                       scan_narrow_rows<4, T>, scan_narrow_rows<5, T>,
                                       scan_narrow_rows<6, T>, scan_narrow_rows<7, T>};
        return kScans[width - 2](from, to, count, is_exclusive, kIsReversed, start);
      }
      start ? std::copy_n(start, width, total) : std::fill_n(total, width, 0);
      return scan_rows(from, to, count, width, is_exclusive, kIsReversed, total);
    }
    const RunningTotal<T> start = index == cut_run ? *carried : 0;
    to[kIsReversed ? count - 1 : 0] = static_cast<T>(start);
    Values::scan(from + (is_exclusive && kIsReversed), to + (is_exclusive && !kIsReversed),
                 count - is_exclusive, start);
  }
  void resume(int64_t index, int64_t position, int64_t count, int64_t) const {
    run(index, position, count);
  }
  void pad(int64_t position, int64_t count) const {
    std::fill_n(result + position * width, count * width, T{});
  }
};

// For each task whose scan begins within a run, the sum of that run's rows that precede it in the
// direction of the scan. The others have an empty vector.
template <typename Count, typename T>
std::vector<std::vector<RunningTotal<T>>> carried_sums(const Pool& pool, const Runs<Count>& runs,
                                                       const std::vector<Task>& tasks,
                                                       int64_t width, bool is_reversed,
                                                       Numbers<T> x) {
  const int64_t step = is_reversed ? -1 : 1, count = tasks.size();
  const auto is_inside = [](const Task& task) {
    return task.from.begun && task.from.run == task.to.run;
  };
  std::vector<int64_t> givers;  // In the order of the scan.
  for (int64_t index = is_reversed ? count - 1 : 0; 0 <= index && index < count; index += step) {
    if ((is_reversed ? tasks[index].from : tasks[index].to).begun) givers.push_back(index);
  }
  std::vector<std::vector<RunningTotal<T>>> carried(count);
  parallel_for(pool, givers.size(), [&](int64_t place) {
    const auto& [line, last_line, from, to] = tasks[givers[place]];
    int64_t rows = to.position - from.position;
    if (is_reversed) {
      const int64_t whole = read_once(runs.counts(line / runs.lines) + from.run - 1);
      rows = std::min(std::max(whole, from.begun) - from.begun, rows);
    } else {
      rows = std::min(to.begun, rows);
    }
    const int64_t start = line * runs.size + (is_reversed ? from.position : to.position - rows);
    std::unique_ptr<T[]> widened;
    const T* first = x.read(start * width, rows * width, widened);
    const T* end = first + rows * width;
    std::vector<T> sum(width), partial(width + ValueFold<Sum<T>>::kSlack);
    const auto add_with = [&](auto fold) {
      fold_in_blocks<Sum<T>>(fold, first, rows, end, partial.data(), sum.data());
    };
    width == 1 ? add_with(ValueFold<Sum<T>>{}) : add_with(PlainFold<Sum<T>>{width});
    carried[givers[place] + step].assign(sum.begin(), sum.end());
  });
  for (const int64_t giver : givers) {
    if (!is_inside(tasks[giver]) || carried[giver].empty()) continue;
    for (int64_t at = 0; at < width; ++at) carried[giver + step][at] += carried[giver][at];
  }
  return carried;
}

template <bool kIsReversed, typename Count, typename T>
void cumsum(const Pool& pool, const Runs<Count>& runs, int64_t width, bool is_exclusive,
            Numbers<T> x, T* result) {
  using Visitor = Scanner<T, kIsReversed>;
  const auto tasks = divide(pool, runs, width * sizeof(T), kShortestPiece);
  const auto carried = carried_sums(pool, runs, tasks, width, kIsReversed, x);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    const Task& task = tasks[index];
    const Cut& cut = kIsReversed ? task.to : task.from;
    const int64_t cut_run = cut.begun ? task.first_line * runs.length + cut.run - 1 : -1;
    const int64_t head = width > 1 ? 0 : head_rows(task, sizeof(T), Visitor::Values::kStep);
    std::vector<RunningTotal<T>> total(width);
    const auto [origin, end] = task.positions(runs.size);
    std::unique_ptr<T[]> widened;
    const T* own = x.read(origin * width, (end - origin) * width, widened);
    walk(runs, task, [&, origin = origin](int64_t, int64_t) {
      return Visitor{own,     origin,      result, width, head, is_exclusive, carried[index].data(),
                     cut_run, total.data()};
    });
  });
}

}  // namespace xla_ops
