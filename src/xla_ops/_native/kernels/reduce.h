// Reduces the rows of each run to one. The order of operations follows from the shapes and the
// counts alone, so the number of threads never changes a result.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <tuple>
#include <type_traits>
#include <vector>

#include "narrow.h"
#include "parallel.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// A reducer has an identity, and combines two numbers or two vectors.
template <typename T>
struct Sum {
  using Value = T;
  static constexpr T kIdentity = 0;
  template <typename V>
  static V combine(V first, V second) {
    return first + second;
  }
};

// The largest or else the smallest. A NaN wins.
template <typename T, bool kLargest>
struct Extreme {
  using Value = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kIdentity = Limits::has_infinity
                                     ? (kLargest ? -Limits::infinity() : Limits::infinity())
                                     : (kLargest ? Limits::min() : Limits::max());
  template <typename V>
  static V combine(V first, V second) {
    // This is one instruction, which gives `second` if either is NaN.
    const V chosen =
        kLargest ? (first > second ? first : second) : (first < second ? first : second);
    if constexpr (!Limits::has_quiet_NaN) {
      return chosen;
    } else if constexpr (std::is_same_v<V, T>) {
      return first != first ? first : chosen;
    } else {
      const auto is_nan = first != first;
      return (V)((decltype(is_nan))chosen | is_nan);
    }
  }
};

template <typename Reducer, typename T>
void combine_into(T* __restrict to, const T* __restrict row, int64_t width) {
  for (int64_t column = 0; column < width; ++column) {
    to[column] = Reducer::combine(to[column], row[column]);
  }
}

// Combines the lanes of a vector, by halves.
template <typename Reducer, typename V>
auto combine_lanes(V vector) {
  using T = typename Reducer::Value;
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return Reducer::combine(vector[0], vector[1]);
  } else {
    const auto halves = load<std::array<Vector<T, sizeof(V) / 2>, 2>>(&vector);
    return combine_lanes<Reducer>(Reducer::combine(halves[0], halves[1]));
  }
}

// An integer as wide as `T`, as a mask for it must be.
template <typename T>
using MaskOf = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// A fold reduces the `count` rows at `rows`, at most `kBlockRows`, to the row at `to`. To spare
// itself a branch, it may read `reach` rows and `kSlack` values more, and write `kSlack` values.
// It takes `kRows` rows at each step.

template <typename Reducer, typename T = typename Reducer::Value>
struct PlainFold {
  static constexpr int64_t kRows = 1, kSlack = 0;
  int64_t width;

  void operator()(const T* rows, int64_t count, int64_t, T* to) const {
    std::fill_n(to, width, Reducer::kIdentity);
    for (; count > 0; --count, rows += width) combine_into<Reducer>(to, rows, width);
  }
};

// For rows of one value: masked vectors along the run.
template <typename Reducer, typename T = typename Reducer::Value>
struct ValueFold {
  static constexpr int64_t kRows = kFoldBytes / sizeof(T), kSlack = kRows, width = 1;

  void operator()(const T* rows, int64_t count, int64_t reach, T* to) const {
    Vector<T> result = step(rows, count);
    for (int64_t row = kRows; row < reach; row += kRows) {
      result = Reducer::combine(result, step(rows + row, count - row));
    }
    *to = combine_lanes<Reducer>(result);
  }

  static Vector<T> step(const T* rows, int64_t left) {
    // The mask for `left` rows starts that far before the middle of this table.
    static constexpr auto kMasks = [] {
      std::array<MaskOf<T>, 2 * (kBlockRows + kRows)> masks{};
      for (int64_t index = 0; index < kBlockRows + kRows; ++index) masks[index] = -1;
      return masks;
    }();
    using Mask = Vector<MaskOf<T>>;
    const Mask identity = (Mask)splat(Reducer::kIdentity);
    const auto part = [&](int64_t row) {
      const auto mask = load<Mask>(kMasks.data() + kBlockRows + kRows - left + row);
      return (Vector<T>)((load<Mask>(rows + row) & mask) | (identity & ~mask));
    };
    Vector<T> result = part(0);
    for (int64_t row = kLanes<T>; row < kRows; row += kLanes<T>) {
      result = Reducer::combine(result, part(row));
    }
    return result;
  }
};

// For rows of at most `kBytes`: each is loaded as that many, which overlap the next row.
template <typename Reducer, int64_t kBytes, typename T = typename Reducer::Value>
struct RowFold {
  static constexpr int64_t kRows = 1, kSlack = kBytes / sizeof(T);
  static constexpr int64_t kPartBytes = std::min(kBytes, kVectorBytes);
  static constexpr int64_t kParts = kBytes / kPartBytes;
  using Part = Vector<T, kPartBytes>;
  int64_t width;

  void operator()(const T* rows, int64_t count, int64_t reach, T* to) const {
    const Part identity = splat<T, kPartBytes>(Reducer::kIdentity);
    std::array<Part, kParts> result;
    result.fill(identity);
    for (Part left = splat<T, kPartBytes>(count); reach > 0; --reach, rows += width, left -= 1) {
      for (int64_t part = 0; part < kParts; ++part) {
        const auto values = load<Part>(rows + part * kSlack / kParts);
        result[part] = Reducer::combine(result[part], left > 0 ? values : identity);
      }
    }
    for (int64_t part = 0; part < kParts; ++part) store(to + part * kSlack / kParts, result[part]);
  }
};

// Folds any number of rows, reads nothing from `end` on, and writes exactly one row. Summing block
// by block keeps the rounding error small. `partial` has room for a row and the fold's slack.
template <typename Reducer, typename Fold, typename T>
[[gnu::noinline]] void fold_in_blocks(Fold fold, const T* rows, int64_t count, const T* end,
                                      T* partial, T* to) {
  std::fill_n(to, fold.width, Reducer::kIdentity);
  for (int64_t block; (block = std::min(count, kBlockRows)); count -= block) {
    if (end - rows >= block * fold.width + Fold::kSlack) {
      fold(rows, block, block, partial);
    } else {
      PlainFold<Reducer>{fold.width}(rows, block, block, partial);
    }
    combine_into<Reducer>(to, partial, fold.width);
    rows += block * fold.width;
  }
}

// Visits the runs of one task with a fold, and writes only the rows of runs that begin there.
template <typename Reducer, typename Fold, typename T = typename Reducer::Value>
struct Folder {
  static constexpr int64_t spare = Fold::kSlack;
  Fold fold;
  uintptr_t origin;  // Where position 0 would lie. It may be outside the task's widened rows.
  const T* expanded_end;
  T *result, *result_end;
  T* carry;  // Takes the part of a run that an earlier task began.
  T* partial;
  int64_t head;

  const T* rows_at(int64_t position) const {
    return reinterpret_cast<const T*>(origin + position * fold.width * sizeof(T));
  }

  void short_run(int64_t index, int64_t position, int64_t count) const {
    prefetch(rows_at(position));
    fold(rows_at(position), count, head, result + index * fold.width);
  }
  void run(int64_t index, int64_t position, int64_t count) const {
    const T* rows = rows_at(position);
    T* to = result + index * fold.width;
    if (rarely(count > kBlockRows || expanded_end - rows < count * fold.width + Fold::kSlack ||
               result_end - to < Fold::kSlack)) {
      return fold_in_blocks<Reducer>(fold, rows, count, expanded_end, partial, to);
    }
    fold(rows, count, count, to);
  }
  void resume(int64_t, int64_t position, int64_t count, int64_t) const {
    fold_in_blocks<Reducer>(fold, rows_at(position), count, expanded_end, partial, carry);
  }
  void pad(int64_t, int64_t) const {}
};

// A run that is cut among tasks has its first piece in the result, and the others here, side by
// side.
template <typename T>
class Carries {
 public:
  Carries(const std::vector<Task>& tasks, int64_t width) : tasks_(tasks), width_(width) {
    for (const Task& task : tasks) firsts_.push_back(firsts_.back() + !!task.from.begun);
    rows_.resize(firsts_.back() * width);
  }

  // The row for a task's part of a run that an earlier task began.
  T* of(int64_t task) { return rows_.data() + firsts_[task] * width_; }

  // Once all tasks are done. Each line of `result` has `length` rows.
  template <typename Reducer, typename Fold>
  void merge(Fold fold, int64_t length, T* result) {
    if (rows_.empty()) return;
    std::vector<T> rest(width_), partial(width_ + Fold::kSlack);
    for (auto first = tasks_.begin(), last = first; first != tasks_.end(); first = last) {
      const int64_t run = first->first_line * length + first->from.run - 1;
      last = std::find_if(first + 1, tasks_.end(), [&](const Task& next) {
        return next.from.begun == 0 || next.from.run != first->from.run;
      });
      if (first->from.begun == 0) continue;
      const T* pieces = of(first - tasks_.begin());
      const T* pieces_end = pieces + (last - first) * width_;
      fold_in_blocks<Reducer>(fold, pieces, last - first, pieces_end, partial.data(), rest.data());
      combine_into<Reducer>(result + run * width_, rest.data(), width_);
    }
  }

 private:
  const std::vector<Task>& tasks_;
  int64_t width_;
  std::vector<int64_t> firsts_{0};
  std::vector<T> rows_;
};

template <typename Reducer, typename Count, typename Fold, typename T>
void fold_runs(const Pool& pool, const Runs<Count>& runs, Fold fold, Numbers<T> source, T* result) {
  const int64_t width = fold.width, row_bytes = width * sizeof(T);
  const auto tasks = divide(pool, runs, row_bytes, kShortestPiece, Padding::kSkipped);
  Carries<T> carries(tasks, width);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    const Task& task = tasks[index];
    T* result_end = result + ((task.last_line - 1) * runs.length + task.to.run) * width;
    T* carry = carries.of(index);
    const int64_t head = head_rows(task, row_bytes, Fold::kRows);
    const std::unique_ptr<T[]> partial(new T[width + Fold::kSlack]);
    // Only wide numbers can be read beyond the task's own.
    int64_t first = 0, end = runs.examples * runs.lines * runs.size;
    if (source.widen) std::tie(first, end) = task.positions(runs.size);
    std::unique_ptr<T[]> widened;
    const T* expanded = source.read(first * width, (end - first) * width, widened);
    const T* expanded_end = expanded + (end - first) * width;
    const uintptr_t origin = reinterpret_cast<uintptr_t>(expanded) - first * row_bytes;
    walk(runs, task, [&](int64_t, int64_t) {
      return Folder<Reducer, Fold>{fold,       origin, expanded_end,  result,
                                   result_end, carry,  partial.get(), head};
    });
  });
  carries.template merge<Reducer>(fold, runs.length, result);
}

// `result` gets a row of `width` values for each run of each line. The padding is left out.
template <typename Reducer, typename Count, typename T>
void reduce(const Pool& pool, const Runs<Count>& runs, int64_t width, Numbers<T> expanded,
            T* result) {
  const auto with = [&](auto fold) { fold_runs<Reducer>(pool, runs, fold, expanded, result); };
  if (width == 1) return with(ValueFold<Reducer>{});
  // Each fold lengthens the build, so the rarer types go without these.
  if constexpr (std::is_same_v<T, float> || std::is_same_v<Reducer, Sum<double>>) {
    if (width * sizeof(T) <= 16) return with(RowFold<Reducer, 16>{width});
    if (width * sizeof(T) <= 32) return with(RowFold<Reducer, 32>{width});
    if (width * sizeof(T) <= 64) return with(RowFold<Reducer, 64>{width});
  }
  with(PlainFold<Reducer>{width});
}

}  // namespace xla_ops
