// The softmax of each run, its logarithm, the logarithm of its denominator, and their derivatives.
//
// Each takes several passes of the kernels that reduce and expand runs. It makes all of them over a
// few runs at a time, which stay in the cache.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <vector>

#include "exp.h"
#include "expand.h"
#include "parallel.h"
#include "reduce.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// Some whole runs, with the passes over them. Its arrays begin at its first row or run.
template <typename Count, typename T>
struct Part {
  const Pool& pool;
  Runs<Count> runs;
  int64_t width;
  // Where it begins among all the values of the expanded form, and of the compact form.
  int64_t first_value, first_total;

  int64_t values() const { return runs.examples * runs.lines * runs.size * width; }
  int64_t totals() const { return runs.examples * runs.lines * runs.length * width; }

  template <typename Reducer>
  void fold(const T* x, T* result) const {
    reduce<Reducer>(pool, runs, width, Numbers<T>{x}, result);
  }

  void spread(const T* compact, T padding, T* result) const {
    const std::vector<T> paddings(runs.examples * width, padding);
    const auto bytes = [](const T* data) { return reinterpret_cast<const std::byte*>(data); };
    expand(pool, runs, width * sizeof(T), bytes(compact), bytes(paddings.data()),
           reinterpret_cast<std::byte*>(result));
  }

  // Sets `result` to `function` of vectors from the `inputs`. It may be one of them.
  template <typename Function, typename... Inputs>
  void map(T* result, Function function, const Inputs*... inputs) const {
    parallel_groups(pool, values(), kTaskBytes / sizeof(T), [=](int64_t at, const int64_t end) {
      const auto whole = [=](int64_t at, T* to, auto*... from) {
        for (; at + kLanes<T> <= end; at += kLanes<T>) {
          store(to + at, function(load<Vector<T>>(from + at)...));
        }
        return at;
      };
      at = whole(at, result, inputs...);
      const auto rest = [bytes = (end - at) * sizeof(T)](const T* from) {
        Vector<T> lanes{};
        std::memcpy(&lanes, from, bytes);
        return lanes;
      };
      const Vector<T> last = function(rest(inputs + at)...);
      std::memcpy(result + at, &last, (end - at) * sizeof(T));
    });
  }

  void clear_padding(T* result) const {
    const int64_t line_values = runs.size * width;
    for (int64_t example = 0; example < runs.examples; ++example) {
      const int64_t start = runs.start(example);
      int64_t end = start;
      for (int64_t run = 0; run < runs.length; run += kChunkRuns) {
        const int64_t length = std::min(kChunkRuns, runs.length - run);
        end += chunk_total(runs.counts(example) + run, length, runs.size - end);
      }
      for (int64_t line = 0; line < runs.lines; ++line, result += line_values) {
        std::fill_n(result, start * width, T{});
        std::fill(result + end * width, result + line_values, T{});
      }
    }
  }
};

// Calls `work(part)` on parts that together cover all runs, and with `Padding::kWritten` all rows.
// A part may have no runs, or no rows.
template <typename T, typename Count, typename Work>
void for_each_part(const Pool& pool, const Runs<Count>& runs, int64_t width, Padding padding,
                   const Work& work) {
  const auto tasks = divide(pool, runs, kPartArrays * width * sizeof(T), runs.size, padding);
  const auto run_task = [&](const Task& task, const Pool& inner) {
    const auto& [first, last, from, to] = task;
    const int64_t length = to.run - from.run, size = to.position - from.position;
    for (int64_t line = first; line < last;) {
      const int64_t example = line / runs.lines, left = last - line;
      Runs<Count> own{runs.counts(example) + from.run, 1, 1, length, size, false};
      if (length == runs.length && size == runs.size) {
        own.table -= own.has_lead = runs.has_lead;
        own.lines = std::min(left, (example + 1) * runs.lines - line);
        own.examples = own.lines == runs.lines ? left / runs.lines : 1;
      }
      work(Part<Count, T>{inner, own, width, (line * runs.size + from.position) * width,
                          (line * runs.length + from.run) * width});
      line += own.examples * own.lines;
    }
  };
  // No run is cut among tasks. So the threads share each pass over a very long one instead.
  const auto is_long = [&](const Task& task) {
    return (task.to.position - task.from.position) * width * int64_t{sizeof(T)} > kLongPartBytes;
  };
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    if (!is_long(tasks[index])) run_task(tasks[index], Pool{1, nullptr});
  });
  for (const Task& task : tasks) {
    if (is_long(task)) run_task(task, pool);
  }
}

template <typename T>
std::unique_ptr<T[]> scratch(int64_t count) {
  return std::unique_ptr<T[]>(new T[count]);
}

template <typename T>
constexpr T kMinusInfinity = -std::numeric_limits<T>::infinity();

// Each value less its run's largest. A `top` of -inf marks the padding and runs that are all -inf.
template <typename T>
Vector<T> below_top(Vector<T> x, Vector<T> top) {
  return top == kMinusInfinity<T> ? top : x - top;
}

template <typename T>
struct Power {
  Vector<T> operator()(Vector<T> x, Vector<T> top) const {
    return exp_of_nonpositive<T>(below_top<T>(x, top));
  }
};

// Writes each run's largest value to `tops`, each value's `Power` to `powers`, and their `sums`.
template <typename Count, typename T>
void sum_powers(const Part<Count, T>& part, const T* x, T* tops, T* powers, T* sums) {
  part.template fold<Extreme<T, true>>(x, tops);
  part.spread(tops, kMinusInfinity<T>, powers);
  part.map(powers, Power<T>{}, x, powers);
  part.template fold<Sum<T>>(powers, sums);
}

// The padding, and a run that is all -inf, give 0, or -inf if `is_log`.
template <typename Count, typename T>
void softmax(const Pool& pool, const Runs<Count>& runs, int64_t width, bool is_log, const T* all_x,
             T* all_results) {
  using V = Vector<T>;
  for_each_part<T>(pool, runs, width, Padding::kWritten, [&](const Part<Count, T>& part) {
    const int64_t totals = part.totals();
    const T* x = all_x + part.first_value;
    T* result = all_results + part.first_value;
    if (!totals || !part.values()) {
      return void(std::fill_n(result, part.values(), is_log ? kMinusInfinity<T> : 0));
    }
    const auto tops = scratch<T>(totals), sums = scratch<T>(totals);
    const auto spread = scratch<T>(part.values());
    sum_powers(part, x, tops.get(), result, sums.get());
    // A sum is at least 1, unless its run is empty or all -inf.
    for (int64_t at = 0; at < totals; ++at) sums[at] = std::max<T>(sums[at], 1);
    if (!is_log) {
      for (int64_t at = 0; at < totals; ++at) sums[at] = 1 / sums[at];
      part.spread(sums.get(), 0, spread.get());
      return part.map(result, [](V power, V scale) { return power * scale; }, result, spread.get());
    }
    for (int64_t at = 0; at < totals; ++at) sums[at] = std::log(sums[at]);
    part.spread(sums.get(), 0, spread.get());
    part.spread(tops.get(), kMinusInfinity<T>, result);
    const auto logarithm = [](V x, V top, V log_sum) { return below_top<T>(x, top) - log_sum; };
    part.map(result, logarithm, x, result, spread.get());
  });
}

template <typename Count, typename T>
void logsumexp(const Pool& pool, const Runs<Count>& runs, int64_t width, const T* x,
               T* all_results) {
  for_each_part<T>(pool, runs, width, Padding::kSkipped, [&](const Part<Count, T>& part) {
    const int64_t totals = part.totals();
    T* result = all_results + part.first_total;
    if (!totals || !part.values()) return void(std::fill_n(result, totals, kMinusInfinity<T>));
    const auto sums = scratch<T>(totals), powers = scratch<T>(part.values());
    sum_powers(part, x + part.first_value, result, powers.get(), sums.get());
    for (int64_t at = 0; at < totals; ++at) {
      if (!std::isinf(result[at])) result[at] += std::log(sums[at]);
    }
  });
}

// Multiplies `x` by the Jacobian of a softmax that gave `y`, or by its transpose. The softmax's own
// is symmetric. An entry with a share of 0 adds nothing to its run's sum, whatever `x` holds there.
template <typename Count, typename T>
void softmax_derivative(const Pool& pool, const Runs<Count>& runs, int64_t width, bool is_log,
                        bool is_transposed, const T* all_x, const T* all_y, T* all_results) {
  using V = Vector<T>;
  const auto times = [](V share, V x) { return share == 0 ? share : share * x; };
  for_each_part<T>(pool, runs, width, Padding::kWritten, [&](const Part<Count, T>& part) {
    const T *x = all_x + part.first_value, *y = all_y + part.first_value;
    T* result = all_results + part.first_value;
    if (!part.totals() || !part.values()) return void(std::fill_n(result, part.values(), T{}));
    const auto sums = scratch<T>(part.totals());
    const auto spread_sums_of = [&](const T* terms) {
      part.template fold<Sum<T>>(terms, sums.get());
      part.spread(sums.get(), 0, result);
    };
    if (!is_log) {
      part.map(result, times, y, x);
      spread_sums_of(result);
      part.map(result, [=](V x, V y, V sum) { return times(y, x - sum); }, x, y, result);
    } else if (is_transposed) {
      spread_sums_of(x);
      const auto gradient = [=](V x, V y, V sum) {
        return x - times(exp_of_nonpositive<T>(y), sum);
      };
      part.map(result, gradient, x, y, result);
    } else {
      part.map(result, [=](V x, V y) { return times(exp_of_nonpositive<T>(y), x); }, x, y);
      spread_sums_of(result);
      part.map(result, [](V x, V sum) { return x - sum; }, x, result);
    }
    part.clear_padding(result);
  });
}

}  // namespace xla_ops
