// Calls the C interface on seeded wild inputs beside plain loops, for the sanitizers to watch.
// Each buffer is a heap block of its exact size, so that one byte too far is caught.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <limits>
#include <random>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "interface.h"
#include "kernels/planes.h"
#include "kernels/tuning.h"

namespace {

using namespace xla_ops;

std::mt19937_64 random_bits;
int seed;
// Another thread is changing the counts, so any result will do.
bool is_disturbed;

int64_t below(int64_t bound) { return static_cast<int64_t>(random_bits() % bound); }
int64_t one_of(const std::vector<int64_t>& menu) { return menu[below(menu.size())]; }
int64_t near(const std::vector<int64_t>& menu) {
  return std::max<int64_t>(one_of(menu) + below(5) - 2, 1);
}

template <typename T>
void require_equal(const char* kernel, const std::vector<T>& actual, const std::vector<T>& expected,
                   double tolerance = 0) {
  const auto same = [=](T first, T second) {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::abs(first - second) < tolerance * (1 + std::abs(second))) return true;
    }
    return first == second || (first != first && second != second);
  };
  if (is_disturbed) return;
  if (std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), same)) return;
  std::fprintf(stderr, "%s is wrong for seed %d\n", kernel, seed);
  std::exit(1);
}

using Shape = std::vector<int64_t>;

struct Argument {
  XlaOpsBuffer buffer;
  Shape shape;
};

// Bytes stand for items of `item_bytes`, which can only be copied.
template <typename T>
Argument shaped(const std::vector<T>& values, Shape shape, int64_t item_bytes = sizeof(T)) {
  const char number = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
  const char kind = std::is_arithmetic_v<T> ? number : 'V';
  return {{const_cast<T*>(values.data()), nullptr, 0, item_bytes, kind}, shape};
}

template <typename T>
Argument flat(const std::vector<T>& values, int64_t item_bytes = sizeof(T)) {
  return shaped(values, {int64_t(values.size() * sizeof(T)) / item_bytes}, item_bytes);
}

XlaOpsPool pool;

void call(XlaOpsKernel* kernel, const std::vector<Argument>& arguments, Shape integers = {}) {
  std::vector<XlaOpsBuffer> buffers;
  for (const Argument& argument : arguments) {
    buffers.push_back(argument.buffer);
    buffers.back().shape = argument.shape.data();
    buffers.back().rank = argument.shape.size();
  }
  const char* refusal = nullptr;
  if (!pool.schedule) {  // This is how Python calls.
    Shape words{reinterpret_cast<int64_t>(kernel), pool.threads,
                reinterpret_cast<int64_t>(pool.team), int64_t(buffers.size()),
                int64_t(integers.size())};
    words.insert(words.end(), integers.begin(), integers.end());
    for (const XlaOpsBuffer& each : buffers) {
      words.insert(words.end(), {reinterpret_cast<int64_t>(each.data),
                                 256 * each.item_bytes + each.kind, each.rank});
      words.insert(words.end(), each.shape, each.shape + each.rank);
    }
    refusal = xla_ops_call_packed(words.data());
  } else {
    const XlaOpsCall whole{buffers.data(), int64_t(buffers.size()), integers.data(),
                           int64_t(integers.size()), pool};
    const XlaOpsStatus status = kernel(&whole);
    if (status.code != XLA_OPS_OK) refusal = status.message;
  }
  if (!refusal) return;
  std::fprintf(stderr, "a call was refused for seed %d: %s\n", seed, refusal);
  std::exit(1);
}

template <typename T>
T nan_or_large() {
  return std::is_floating_point_v<T> ? std::numeric_limits<T>::quiet_NaN() : 99;
}

// Small integers, whose sums are exact in any order.
template <typename T>
std::vector<T> random_values(int64_t count, int64_t bound) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(below(bound));
  return values;
}

template <typename Count>
std::vector<Count> wild_counts(int64_t count, int64_t mean, int64_t size) {
  const int64_t most = std::numeric_limits<Count>::max();
  const std::vector<int64_t> wild{-1, -most - 1, most, most / 2, most / kChunkRuns, size, size / 2};
  const int64_t rarity = one_of({3, count, count, 1000 * count, 1000 * count});
  const bool is_sparse = below(4) == 0;
  std::vector<Count> counts(count);
  for (Count& each : counts) {
    const int64_t tame = is_sparse ? (below(20) ? 0 : below(40 * mean + 2)) : below(2 * mean + 2);
    each = static_cast<Count>(below(rarity) ? tame : one_of(wild));
  }
  return counts;
}

// Runs `work` while another thread swaps `integers` with `others`, as a Python thread could.
template <typename T, typename Work>
void while_changing([[maybe_unused]] std::vector<T>& integers,
                    [[maybe_unused]] std::vector<T> others, [[maybe_unused]] Work work) {
#ifndef WATCHES_RACES
  std::atomic<bool> is_done{false};
  std::thread changer([&] {
    for (size_t place = 0; !is_done; place = (place + 1) % others.size()) {
      others[place] = __atomic_exchange_n(&integers[place], others[place], __ATOMIC_RELAXED);
    }
  });
  const bool was_disturbed = std::exchange(is_disturbed, true);
  work();
  is_disturbed = was_disturbed;
  is_done = true;
  changer.join();
#endif
}

template <typename Count>
struct Case {
  const std::vector<Count>& counts;
  struct {
    int64_t examples, lines, length, size, has_lead;
  } runs;
  // For each position of each example. An id of `runs.length` marks the padding.
  std::vector<int64_t> ids{}, positions{}, totals{};

  Argument table() const { return shaped(counts, {runs.examples, runs.length + runs.has_lead}); }

  template <typename T>
  Argument rows(const std::vector<T>& values, int64_t length, int64_t width,
                int64_t item_bytes = sizeof(T)) const {
    return shaped(values, {runs.examples, runs.lines, length, width}, item_bytes);
  }

  void lay_out() {
    for (int64_t example = 0; example < runs.examples; ++example) {
      int64_t total = 0;
      for (int64_t run = -runs.has_lead; run < runs.length; ++run) {
        const int64_t count = counts[example * (runs.length + runs.has_lead) + runs.has_lead + run];
        for (int64_t place = 0; place < count && total <= runs.size; ++place) {
          if (total++ == runs.size) break;
          ids.push_back(run < 0 ? runs.length : run);
          positions.push_back(run < 0 ? 0 : place);
        }
      }
      totals.push_back(total);
      ids.resize((example + 1) * runs.size, runs.length);
      positions.resize(ids.size(), 0);
    }
  }

  // Calls `visit(example, expanded row, compact row or -1)` for every expanded row.
  template <typename Visit>
  void for_each_row(Visit visit) const {
    for (int64_t line = 0; line < runs.examples * runs.lines; ++line) {
      const int64_t example = line / runs.lines;
      for (int64_t place = 0; place < runs.size; ++place) {
        const int64_t id = ids[example * runs.size + place];
        visit(example, line * runs.size + place, id < runs.length ? line * runs.length + id : -1);
      }
    }
  }

  void check_expand(int64_t width) const {
    const int64_t lines = runs.examples * runs.lines;
    const auto x = random_values<std::byte>(lines * runs.length * width, 255);
    const auto padding = random_values<std::byte>(runs.examples * width, 255);
    std::vector<std::byte> actual(lines * runs.size * width, std::byte{255}), expected = actual;
    for_each_row([&](int64_t example, int64_t to, int64_t from) {
      std::copy_n(from < 0 ? &padding[example * width] : &x[from * width], width,
                  &expected[to * width]);
    });
    call(xla_ops_expand,
         {rows(x, runs.length, width), table(), shaped(padding, {runs.examples, width}),
          rows(actual, runs.size, width)},
         {runs.has_lead});
    require_equal("expand", actual, expected);
  }

  // Sums and gathers from narrow numbers must give what they give from the same numbers widened.
  template <typename T, typename Stored>
  void check_narrow(int64_t width, char kind, const std::vector<std::pair<Stored, T>>& menu) const {
    const int64_t lines = runs.examples * runs.lines;
    std::vector<Stored> narrow(lines * runs.size * width);
    std::vector<T> wide(narrow.size());
    for (size_t at = 0; at < wide.size(); ++at)
      std::tie(narrow[at], wide[at]) = menu[below(menu.size())];
    const auto compare = [&](auto run) {
      std::vector<T> actual(lines * runs.length * width, 9), expected = actual;
      Argument stored = flat(narrow);
      stored.buffer.kind = kind;
      run(stored, actual);
      run(flat(wide), expected);
      require_equal("a sum of narrow numbers", actual, expected);
    };
    compare([&](Argument x, std::vector<T>& sums) {
      x.shape = {runs.examples, runs.lines, runs.size, width};
      call(xla_ops_sum_runs, {x, table(), rows(sums, runs.length, width)}, {runs.has_lead});
    });
    const auto indices = wild_counts<int32_t>(runs.examples * runs.size, runs.size / 2, runs.size);
    const Argument named = shaped(indices, {runs.examples, runs.size});
    const int64_t is_exclusive = below(2), is_reversed = below(2);
    compare([&](Argument x, std::vector<T>& sums) {
      x.shape = {runs.examples, runs.lines, runs.size, width};
      sums.resize(wide.size());
      call(xla_ops_cumsum, {x, table(), rows(sums, runs.size, width)},
           {runs.has_lead, is_exclusive, is_reversed});
    });
    const int64_t row = std::is_floating_point_v<T> ? width : 1;
    compare([&](Argument x, std::vector<T>& sums) {
      x.shape = {runs.examples, runs.lines, runs.size, row};
      call(xla_ops_scatter_each, {x, named, rows(sums, runs.length, row)});
    });
    if (!std::is_floating_point_v<T>) return;
    compare([&](Argument x, std::vector<T>& extremes) {
      x.shape = {runs.examples, runs.lines, runs.size, width};
      call(xla_ops_gather_max,
           {x, table(), named, shaped(extremes, {runs.examples, runs.lines, runs.length, width})},
           {runs.has_lead});
    });
    const std::vector<T> weight{2};
    compare([&](Argument x, std::vector<T>& sums) {
      x.shape = {runs.examples, runs.lines, runs.size, width};
      call(xla_ops_gather_sum,
           {x, shaped(weight, {}), table(), named,
            shaped(sums, {runs.examples, runs.lines, runs.length, width})},
           {runs.has_lead});
    });
  }

  // `combine` is the plain form of the kernel. A NaN in the padding must reach no result.
  template <typename T, typename Combine>
  void check_reduce(XlaOpsKernel* kernel, int64_t width, T identity, Combine combine) const {
    const int64_t lines = runs.examples * runs.lines;
    auto expanded = random_values<T>(lines * runs.size * width, 8);
    if (std::is_floating_point_v<T>) expanded[below(expanded.size())] = nan_or_large<T>();
    std::vector<T> actual(lines * runs.length * width, 9);
    std::vector<T> expected(actual.size(), identity);
    for_each_row([&](int64_t, int64_t from, int64_t to) {
      for (int64_t column = 0; column < width; ++column) {
        T& value = expanded[from * width + column];
        if (to < 0) value = nan_or_large<T>();
        if (to < 0) continue;
        T& result = expected[to * width + column];
        result = value != value || result != result ? nan_or_large<T>() : combine(result, value);
      }
    });
    call(kernel, {rows(expanded, runs.size, width), table(), rows(actual, runs.length, width)},
         {runs.has_lead});
    require_equal("reduce", actual, expected);
  }

  template <typename T>
  void check_extreme(int64_t width) const {
    using Limits = std::numeric_limits<T>;
    const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    const T lowest = Limits::has_infinity ? -highest : Limits::min();
    if (below(2))
      return check_reduce(xla_ops_max_runs, width, lowest, [](T a, T b) { return std::max(a, b); });
    check_reduce(xla_ops_min_runs, width, highest, [](T a, T b) { return std::min(a, b); });
  }

  template <typename T>
  void check_cumsum(int64_t width) const {
    const int64_t is_exclusive = below(2), is_reversed = below(2);
    auto x = random_values<T>(runs.examples * runs.lines * runs.size * width, 4);
    x[below(x.size())] = nan_or_large<T>();
    std::vector<std::pair<int64_t, int64_t>> order;
    for_each_row([&](int64_t, int64_t row, int64_t run) { order.emplace_back(row, run); });
    if (is_reversed) std::reverse(order.begin(), order.end());
    std::vector<T> actual(x.size(), 9), expected(x.size());
    std::vector<T> sums(runs.examples * runs.lines * runs.length * width);
    for (const auto& [row, run] : order) {
      for (int64_t column = 0; column < width && run >= 0; ++column) {
        const T before = sums[run * width + column], after = before + x[row * width + column];
        sums[run * width + column] = after;
        expected[row * width + column] = is_exclusive ? before : after;
      }
    }
    call(xla_ops_cumsum, {rows(x, runs.size, width), table(), rows(actual, runs.size, width)},
         {runs.has_lead, is_exclusive, is_reversed});
    require_equal("cumsum", actual, expected);
  }

  // Calls `visit(value, total)` with the places of each value in a run, and of its run's value.
  template <typename Visit>
  void for_each_value(int64_t width, Visit visit) const {
    for_each_row([&](int64_t, int64_t row, int64_t run) {
      for (int64_t at = 0; at < width && run >= 0; ++at) visit(row * width + at, run * width + at);
    });
  }

  template <typename T>
  void check_softmax(int64_t width) const {
    const int64_t lines = runs.examples * runs.lines, is_log = below(2), is_transposed = below(2);
    const T lowest = -std::numeric_limits<T>::infinity();
    auto x = random_values<T>(lines * runs.size * width, 6);
    const auto seed = random_values<T>(x.size(), 3);
    for (T& value : x) value = below(30) ? value : lowest;
    x[below(x.size())] = nan_or_large<T>();
    std::vector<double> sums(lines * runs.length * width), common(sums.size());
    for_each_value(width, [&](int64_t at, int64_t run) { sums[run] += std::exp(double{x[at]}); });
    std::vector<T> y(x.size(), is_log ? lowest : 0), derivative(x.size()), logarithms;
    for (const double sum : sums) logarithms.push_back(std::log(sum));
    const auto share = [&](int64_t at, int64_t run) {
      return sums[run] == 0 ? 0 : std::exp(double{x[at]}) / sums[run];
    };
    for_each_value(width, [&](int64_t at, int64_t run) {
      y[at] = is_log ? std::log(share(at, run)) : share(at, run);
      common[run] += (is_log && is_transposed ? 1 : share(at, run)) * seed[at];
    });
    for_each_value(width, [&](int64_t at, int64_t run) {
      const double own = share(at, run), rest = seed[at] - common[run];
      derivative[at] = !is_log ? own * rest : is_transposed ? seed[at] - own * common[run] : rest;
    });
    std::vector<T> actual(x.size(), 9), totals(sums.size(), 9);
    const Argument logits = rows(x, runs.size, width), result = rows(actual, runs.size, width);
    call(xla_ops_softmax, {logits, table(), result}, {runs.has_lead, is_log});
    require_equal("softmax", actual, y, 1e-5);
    call(xla_ops_softmax_derivative,
         {rows(seed, runs.size, width), table(), rows(y, runs.size, width), result},
         {runs.has_lead, is_log, is_transposed});
    require_equal("softmax_derivative", actual, derivative, 1e-4);
    call(xla_ops_logsumexp, {logits, table(), rows(totals, runs.length, width)}, {runs.has_lead});
    require_equal("logsumexp", totals, logarithms, 1e-5);
  }

  template <typename T>
  void check_recurrence(int64_t width) const {
    const int64_t is_product = std::is_integral_v<T> || below(3) == 0, is_shifted = below(2),
                  is_reversed = below(2);
    const int64_t heads = is_product || below(3) == 0 ? width : width % 2 || below(2) ? 1 : 2;
    const int64_t lines = is_product || below(2) ? runs.lines : 1;
    const int64_t entries = is_product || below(2) ? runs.size : 1;
    auto factors = random_values<T>(runs.examples * lines * entries * heads, 41);
    for (T& factor : factors) factor = (factor > 20) - (factor < 20);
    factors[below(factors.size())] = nan_or_large<T>();
    const int64_t values = runs.examples * runs.lines * runs.size * width;
    const auto x = is_product ? factors : random_values<T>(values, 4);
    const auto factor_at = [&](int64_t at) {
      const int64_t line = at / width / runs.size, entry = at / width % runs.size % entries;
      const int64_t own = lines == 1 ? line / runs.lines : line;
      return factors[(own * entries + entry) * heads + at % width / (width / heads)];
    };
    std::vector<std::pair<int64_t, int64_t>> order;
    for_each_value(width, [&](int64_t at, int64_t run) { order.emplace_back(at, run); });
    if (is_reversed) std::reverse(order.begin(), order.end());
    std::vector<T> actual(values, 9), expected(values);
    std::vector<int64_t> last(runs.examples * runs.lines * runs.length * width, -1);
    for (const auto& [at, run] : order) {
      const int64_t before = std::exchange(last[run], at);
      expected[at] = before < 0 ? (is_product && is_shifted ? 1 : x[at])
                                : (is_product ? 0 : x[at]) +
                                      factor_at(is_shifted ? before : at) * expected[before];
    }
    std::vector<Argument> buffers{rows(x, runs.size, width), table()};
    if (!is_product) buffers.push_back(shaped(factors, {runs.examples, lines, entries, heads}));
    buffers.push_back(rows(actual, runs.size, width));
    call(is_product ? xla_ops_cumprod : xla_ops_recurrence, buffers,
         {runs.has_lead, is_shifted, is_reversed});
    require_equal("a recurrence", actual, expected);
  }

  template <typename T, typename Index>
  void check_gathered_extremes(int64_t width) const {
    const int64_t lines = runs.examples * runs.lines, length = near({1, 30, runs.size / 4});
    const int64_t is_largest = below(2);
    auto x = random_values<T>(lines * length * width, one_of({2, 100}));
    x[below(x.size())] = nan_or_large<T>();
    auto indices = wild_counts<Index>(runs.examples * runs.size, length / 2, length);
    const auto places = random_values<Index>(indices.size(), 1000);
    const auto for_each_named = [&](auto visit) {
      for_each_value(width, [&](int64_t at, int64_t run) {
        const int64_t line = at / width / runs.size;
        const int64_t entry = line / runs.lines * runs.size + at / width % runs.size;
        const int64_t index = indices[entry];
        if (0 <= index && index < length)
          visit(entry, (line * length + index) * width + at % width, run);
      });
    };
    const T identity = (is_largest ? -1 : 1) * std::numeric_limits<T>::infinity();
    std::vector<T> extremes(lines * runs.length * width, identity), ties(extremes.size());
    std::vector<T> gradient(x.size());
    std::vector<Index> firsts(extremes.size(), -1);
    for_each_named([&](int64_t, int64_t named, int64_t run) {
      const T value = x[named];
      if (value != value || (is_largest ? value > extremes[run] : value < extremes[run]))
        extremes[run] = value;
    });
    // A run's gradient is its number of ties, so that each share is 1.
    for_each_named([&](int64_t entry, int64_t named, int64_t run) {
      if (x[named] != extremes[run] && x[named] == x[named]) return;
      if (ties[run]++ == 0) firsts[run] = places[entry];
      ++gradient[named];
    });
    const Shape of_table{runs.examples, runs.lines, length, width};
    const Shape of_runs{runs.examples, runs.lines, runs.length, width};
    const Argument rows = shaped(x, of_table), named = shaped(indices, {runs.examples, runs.size});
    const auto check_all = [&] {
      std::vector<T> actual(extremes.size(), -1), scattered(x.size(), -1);
      std::vector<Index> found(extremes.size());
      call(is_largest ? xla_ops_gather_max : xla_ops_gather_min,
           {rows, table(), named, shaped(actual, of_runs)}, {runs.has_lead});
      require_equal("a gathered extreme", actual, extremes);
      call(xla_ops_gather_arg_extreme,
           {rows, table(), named, shaped(places, named.shape), shaped(found, of_runs)},
           {runs.has_lead, is_largest});
      for (size_t at = 0; at < found.size(); ++at) found[at] = ties[at] ? found[at] : -1;
      require_equal("gather_arg_extreme", found, firsts);
      call(xla_ops_scatter_to_ties,
           {shaped(ties, of_runs), table(), named, rows, shaped(extremes, of_runs),
            shaped(scattered, of_table)},
           {runs.has_lead});
      require_equal("scatter_to_ties", scattered, gradient);
    };
    check_all();
    if (below(4) == 0)
      while_changing(indices, wild_counts<Index>(indices.size(), length, length), check_all);
  }

  template <typename T, typename Index>
  void check_scatter_each(int64_t width) const {
    const int64_t lines = runs.examples * runs.lines, length = near({1, 30, runs.size / 20});
    const auto terms = random_values<T>(lines * runs.size * width, 4);
    auto indices = wild_counts<Index>(runs.examples * runs.size, length / 2, length);
    std::vector<T> actual(lines * length * width, 9), expected(actual.size());
    for_each_row([&](int64_t example, int64_t row, int64_t) {
      const int64_t index = indices[example * runs.size + row % runs.size];
      for (int64_t at = 0; at < width && 0 <= index && index < length; ++at) {
        expected[(row / runs.size * length + index) * width + at] += terms[row * width + at];
      }
    });
    const auto check_all = [&] {
      call(xla_ops_scatter_each,
           {rows(terms, runs.size, width), shaped(indices, {runs.examples, runs.size}),
            rows(actual, length, width)});
      require_equal("scatter_each", actual, expected);
    };
    check_all();
    if (below(4) == 0)
      while_changing(indices, wild_counts<Index>(indices.size(), length, length), check_all);
  }

  template <typename T, typename Index>
  void check_gathers(int64_t width) const {
    const int64_t heads = std::min(one_of({1, 1, 2, 3, 9}), width), depth = width / heads;
    const int64_t lines = runs.examples * runs.lines, length = near({1, 30, runs.size / 4});
    const bool is_shared = heads == 1 && below(3) == 0;
    width = heads * depth;
    const auto x = random_values<T>(lines * length * width, 3);
    const auto cotangent = random_values<T>(lines * runs.length * width, 3);
    const auto weights = random_values<T>(is_shared ? 1 : runs.examples * runs.size * heads, 3);
    auto indices = wild_counts<Index>(runs.examples * runs.size, length / 2, length);
    std::vector<T> sums(cotangent.size()), scattered(x.size()), dots(indices.size() * heads);
    for_each_row([&](int64_t example, int64_t place, int64_t run) {
      const int64_t entry = example * runs.size + place % runs.size, index = indices[entry];
      for (int64_t column = 0; column < width && run >= 0 && 0 <= index && index < length;
           ++column) {
        const int64_t named = (place / runs.size * length + index) * width + column;
        const int64_t own = run * width + column, factor = entry * heads + column / depth;
        sums[own] += weights[is_shared ? 0 : factor] * x[named];
        scattered[named] += weights[is_shared ? 0 : factor] * cotangent[own];
        dots[factor] += x[named] * cotangent[own];
      }
    });
    const Shape of_table{runs.examples, runs.lines, length, width};
    const Shape of_sums{runs.examples, runs.lines, runs.length, width};
    const Shape of_weights{runs.examples, runs.size, heads};
    const Argument factors = shaped(weights, is_shared ? Shape{} : of_weights);
    const auto check = [&](XlaOpsKernel* kernel, Argument first, Argument second,
                           const std::vector<T>& expected, Shape shape) {
      std::vector<T> actual(expected.size(), -1);
      call(kernel,
           {first, second, table(), shaped(indices, {runs.examples, runs.size}),
            shaped(actual, shape)},
           {runs.has_lead});
      require_equal("a gather", actual, expected);
    };
    const auto check_all = [&] {
      check(xla_ops_gather_sum, shaped(x, of_table), factors, sums, of_sums);
      check(xla_ops_scatter_sum, shaped(cotangent, of_sums), factors, scattered, of_table);
      check(xla_ops_gather_dot, shaped(x, of_table), shaped(cotangent, of_sums), dots, of_weights);
    };
    check_all();
    if (below(4) == 0)
      while_changing(indices, wild_counts<Index>(indices.size(), length, length), check_all);
  }

  template <typename Index>
  void check_slots(int64_t value_bytes, int64_t values) const {
    const int64_t lines = runs.examples * runs.lines, row = value_bytes * values;
    const int64_t most = std::max<int64_t>(6 * kTaskBytes / (lines * runs.length * row), 1);
    const int64_t width = std::min(near({1, 8, 64, 2 * runs.size / runs.length, most}), most);
    const auto padding = random_values<std::byte>(runs.examples * value_bytes, 255);
    const auto padded = [&](int64_t rows) {
      std::vector<std::byte> bytes(lines * rows * row);
      for (size_t byte = 0; byte < bytes.size(); ++byte) {
        bytes[byte] = padding[byte / (runs.lines * rows * row) * value_bytes + byte % value_bytes];
      }
      return bytes;
    };
    auto packed = padded(runs.size), unpacked = padded(runs.length * width);
    const auto x = random_values<std::byte>(unpacked.size(), 255);
    for_each_row([&](int64_t example, int64_t place, int64_t run) {
      const int64_t position = positions[example * runs.size + place % runs.size];
      if (run < 0 || position >= width) return;
      const int64_t slot = (run * width + position) * row;
      std::copy_n(&x[slot], row, &packed[place * row]);
      std::copy_n(&x[slot], row, &unpacked[slot]);
    });

    std::vector<std::byte> line(packed.size(), std::byte{255}), slots(x.size(), std::byte{255});
    const Shape padded_shape{runs.examples, runs.lines, runs.length, width, values};
    const Argument as_line = rows(line, runs.size, values, value_bytes),
                   value = flat(padding, value_bytes);
    call(xla_ops_pack, {shaped(x, padded_shape, value_bytes), table(), value, as_line},
         {runs.has_lead});
    require_equal("pack", line, packed);
    const auto unpack = [&](const std::vector<Index>& bounds) {
      call(xla_ops_unpack, {as_line, shaped(bounds, {runs.examples, runs.length + 1}), value,
                            shaped(slots, padded_shape, value_bytes)});
    };
    std::vector<Index> bounds(runs.examples * (runs.length + 1), -1);
    call(xla_ops_bounds, {table(), shaped(bounds, {runs.examples, runs.length + 1})},
         {runs.has_lead, runs.size});
    unpack(bounds);
    require_equal("unpack", slots, unpacked);
    unpack(wild_counts<Index>(bounds.size(), runs.size, runs.size));
  }

  template <typename Index>
  void check_numbers() const {
    const std::vector<Index> padding(runs.examples, runs.length);
    std::vector<Index> numbers(ids.size(), -1), sums(runs.examples);
    const Argument result = shaped(numbers, {runs.examples, runs.size});
    call(xla_ops_ids, {table(), flat(padding), result}, {runs.has_lead});
    require_equal<Index>("ids", numbers, {ids.begin(), ids.end()});
    call(xla_ops_positions, {table(), result}, {runs.has_lead});
    require_equal<Index>("positions", numbers, {positions.begin(), positions.end()});
    call(xla_ops_total, {table(), flat(sums)}, {runs.size});
    require_equal<Index>("total", sums, {totals.begin(), totals.end()});
  }
};

template <typename Count, typename Index, typename Float>
void check() {
  const int64_t width = below(2) ? one_of({1, 1, 2, 4, 8}) : near({4, 8, 16, 32, 64, 300});
  const int64_t examples = one_of({1, 1, 2, 7}),
                lines = below(20) ? one_of({1, 1, 1, 3}) : kManyLines / examples + 1;
  const int64_t task = kTaskBytes / width / sizeof(Float), most = 12 * task / (examples * lines);
  const int64_t size = near({1, 16, 64, kBlockRows, 1000, task, task / 2, most, 1 + below(most)});
  const int64_t length = near({1, 16, 64, kChunkRuns, 2 * kChunkRuns, size, size / 3, size / 20});
  const int64_t has_lead = below(2);
  auto counts = wild_counts<Count>(examples * (length + has_lead), size / length, size);
  for (size_t lead = 0; has_lead && lead < counts.size(); lead += length + 1) {
    if (below(4)) counts[lead] = one_of({0, 1, below(size), size / 2, size - 1});
  }
  Case<Count> sample{counts, {examples, lines, length, size, has_lead}};
  sample.lay_out();
  const auto check_all = [&] {
    sample.check_expand(width * one_of({1, 1, sizeof(Float)}));
    sample.check_reduce(xla_ops_sum_runs, width, Float{}, std::plus<>{});
    const int64_t other = below(6);
    if (other == 0) sample.template check_extreme<Float>(width);
    if (other == 1) sample.template check_extreme<Count>(width);
    if (other == 2) sample.template check_extreme<Index>(width);
    if (other == 3) sample.check_reduce(xla_ops_sum_runs, width, Index{}, std::plus<>{});
    if (other >= 4) sample.template check_slots<Count>(one_of({1, 2, 4, 16}), width);
    below(3) ? sample.template check_cumsum<Float>(width)
             : sample.template check_cumsum<Index>(width);
    below(2) ? sample.template check_gathers<Float, int32_t>(width)
             : sample.template check_gathers<Float, int64_t>(width);
    const int64_t relative = below(7);
    if (relative < 2) sample.template check_softmax<Float>(width);
    if (relative == 2) sample.template check_recurrence<Float>(width);
    if (relative == 4) sample.template check_recurrence<Index>(width);
    if (relative == 3) sample.template check_gathered_extremes<Float, Count>(width);
    if (relative > 3) sample.template check_scatter_each<Float, Count>(width);
    if (relative == 6) sample.template check_scatter_each<Index, Count>(width);
    sample.template check_numbers<Index>();
    const int64_t narrow = below(8);
    if (narrow == 0)
      sample.template check_narrow<float, uint16_t>(width, 'f',
                                                    {{0x3c00, 1}, {0xc200, -3}, {1, 0x1p-24}});
    if (narrow == 1)
      sample.template check_narrow<float, uint16_t>(width, 'E', {{0x3f80, 1}, {0xc040, -3}});
    if (narrow == 2)
      sample.template check_narrow<int64_t, int8_t>(width, 'i', {{-128, -128}, {7, 7}});
    if (narrow == 3) sample.template check_narrow<int32_t, uint8_t>(width, 'b', {{255, 1}, {0, 0}});
  };
  check_all();
  const std::vector<uint8_t> bytes(counts.begin(), counts.end());
  Case<uint8_t> by_bytes{bytes, {examples, lines, length, size, has_lead}};
  by_bytes.lay_out();
  by_bytes.check_expand(width);
  if (below(4) == 0)
    while_changing(counts, wild_counts<Count>(counts.size(), size / length, size), check_all);
}

template <typename T>
void check_equal_runs() {
  const int64_t width = one_of({1, 1, 3, 16, 70}), copies = near({1, 4, 300});
  const int64_t most = 8 * kTaskBytes / (width * copies * sizeof(T));
  const int64_t length = near({1, std::min(kChunkRuns, most), 1 + below(most)});
  const auto x = random_values<T>(length * width, 8);
  std::vector<T> actual(x.size() * copies, 9), expected, sums(x.size(), 9), multiples;
  for (int64_t at = 0; at < length * copies * width; ++at) {
    expected.push_back(x[at / (copies * width) * width + at % width]);
  }
  for (const T value : x) multiples.push_back(value * copies);
  const Argument expanded = shaped(actual, {length, copies, width});
  call(xla_ops_repeat_each, {shaped(x, {length, width}), expanded});
  require_equal("repeat_each", actual, expected);
  call(xla_ops_sum_each, {expanded, shaped(sums, {length, width})});
  require_equal("sum_each", sums, multiples);
}

template <typename Id, typename Index>
void check_ids() {
  const int64_t piece = kTaskBytes / sizeof(Index), examples = one_of({1, 1, 3});
  const int64_t size = near({1, 100, 1024, piece, 4 * piece}), segments = near({1, 50, size});
  auto ids = wild_counts<Id>(examples * size, segments / 2, segments);
  const int64_t mean = one_of({1, 5, piece, 9 * piece});
  for (size_t at = 1; at < ids.size(); ++at) ids[at] = below(mean) ? ids[at - 1] : ids[at];
  std::vector<Index> positions(ids.size()), order(ids.size()), counts(examples * segments);
  for (int64_t at = 0; at < examples * size; ++at) {
    positions[at] = at % size && ids[at] == ids[at - 1] ? positions[at - 1] + 1 : 0;
    order[at] = at % size;
    if (0 <= ids[at] && ids[at] < segments) ++counts[at / size * segments + ids[at]];
  }
  for (int64_t first = 0; first < examples * size; first += size) {
    const auto key = [&](Index at) { return std::min<uint64_t>(ids[first + at], segments); };
    std::stable_sort(order.begin() + first, order.begin() + first + size,
                     [&](Index a, Index b) { return key(a) < key(b); });
  }
  const auto check_all = [&] {
    std::vector<Index> actual(ids.size(), -1), sizes(counts.size(), -1);
    const Argument keys = shaped(ids, {examples, size}), result = shaped(actual, {examples, size});
    call(xla_ops_id_positions, {keys, result});
    require_equal("id_positions", actual, positions);
    call(xla_ops_group, {keys, result, shaped(sizes, {examples, segments})});
    require_equal("group", actual, order);
    require_equal("group", sizes, counts);
  };
  check_all();
  if (below(4) == 0)
    while_changing(ids, wild_counts<Id>(ids.size(), segments, segments), check_all);
}

template <typename Count>
void check_counts_between() {
  const int64_t examples = one_of({1, 1, 300}), length = near({1, 9, 300}), size = near({1, 900});
  auto offsets = wild_counts<Count>(examples * length, size / 2, size);
  if (below(2)) std::sort(offsets.begin(), offsets.end());
  std::vector<Count> actual(offsets.size(), -1), expected;
  for (int64_t at = 0, end = 0; at < examples * length; ++at) {
    const int64_t start = at % length ? end : 0;
    end = std::max(start, std::min<int64_t>(offsets[at], size));
    expected.push_back(end - start);
  }
  const auto check_all = [&] {
    call(xla_ops_counts_between,
         {shaped(offsets, {examples, length}), shaped(actual, {examples, length})}, {size});
    require_equal("counts_between", actual, expected);
  };
  check_all();
  while_changing(offsets, wild_counts<Count>(offsets.size(), size, size), check_all);
}

__extension__ typedef __int128 Exact;

// The fields of a finding.
Shape found(int64_t fault, int64_t example, int64_t place, Exact value) {
  return {fault, example, place, static_cast<int64_t>(value >> 64), static_cast<int64_t>(value)};
}

// Good runs and indices, into which a few wild values may go.
template <typename T>
void check_faults() {
  const int64_t piece = kTaskBytes / sizeof(T), examples = one_of({1, 1, 3});
  const int64_t length = near({1, 30, piece, 5 * piece / examples}), from_offsets = below(2);
  const int64_t no_limit = std::numeric_limits<int64_t>::max(), longest = one_of({2, no_limit});
  const int64_t size = near({length, 2 * length, 2 * length + 9}), stop = one_of({0, 1, 50, 50});
  const int64_t has_padding = below(2), padding = one_of({-1, 0, stop});
  const auto spoil = [&](std::vector<T>& values) {
    const Shape wild{-1, 3, stop, size + 1, static_cast<int64_t>(std::numeric_limits<T>::max())};
    for (int64_t left = one_of({0, 0, 1, 3}); left > 0; --left) {
      values[one_of({0, below(values.size()), int64_t(values.size()) - 1})] = one_of(wild);
    }
  };
  auto integers = random_values<T>(examples * length, 3);
  for (int64_t at = 0; from_offsets && at < examples * length; ++at) {
    integers[at] += at % length ? integers[at - 1] : below(9);
  }
  auto indices = random_values<T>(examples * size, std::max<int64_t>(stop, 1));
  spoil(integers);
  spoil(indices);

  std::vector<Shape> faults;
  Shape extents, of_indices = found(-1, 0, 0, 0), largest = of_indices;
  Exact largest_end = size;
  for (int64_t example = 0; example < examples; ++example) {
    const T* own = &integers[example * length];
    Exact end = 0;
    for (int64_t place = 0; place < length; ++place) {
      const Exact count = from_offsets ? Exact{own[place]} - own[place - (place > 0)] : own[place];
      if (Exact{own[place]} < 0) faults.push_back(found(0, example, place, own[place]));
      if (count < 0) faults.push_back(found(1, example, place, own[place]));
      if (longest != no_limit && count > longest)
        faults.push_back(found(2, example, place - from_offsets, count));
      end = from_offsets ? own[place] : end + count;
    }
    if (end > largest_end) largest = found(3, example, 0, largest_end = end);
    extents.insert(extents.end(), {from_offsets ? int64_t(own[0]) : 0, int64_t(end)});
    for (int64_t place = std::max<int64_t>(extents[2 * example], 0);
         place < std::min(extents.back(), size) && of_indices[0] < 0; ++place) {
      const T index = indices[example * size + place];
      if ((Exact{index} < 0 || Exact{index} >= stop) && !(has_padding && index == T(padding)))
        of_indices = found(4, example, place, index);
    }
  }
  const Shape of_runs = faults.empty() ? largest : *std::min_element(faults.begin(), faults.end());
  const auto check_all = [&] {
    Shape finding(XLA_OPS_FINDING_LENGTH), spans(extents.size());
    call(xla_ops_check_runs,
         {shaped(integers, {examples, length}), shaped(spans, {examples, 2}), flat(finding)},
         {from_offsets, size, longest, 1});
    require_equal("check_runs", finding, of_runs);
    if (of_runs[0] < 0) require_equal("check_runs", spans, extents);
    call(xla_ops_check_indices,
         {shaped(indices, {examples, size}), shaped(extents, {examples, 2}), flat(finding)},
         {stop, has_padding, padding});
    require_equal("check_indices", finding, of_indices);
  };
  check_all();
  if (below(4) == 0) while_changing(integers, random_values<T>(integers.size(), 99), check_all);
}

Planes random_planes(bool is_square) {
  const int64_t cell = below(4) ? one_of({1, 2, 3, 4, 6, 8, 12}) : 1 + below(100);
  const int64_t examples = one_of({1, 1, 2, 7}), lines = one_of({1, 1, 3}),
                between = one_of({1, 1, 2});
  const int64_t most = 5 * kTaskBytes / (examples * lines * between * cell);
  const auto side = [&](int64_t limit) {
    return std::min(near({1, 4, 8, 16, 33, kTileReadBytes / cell, 1 + below(700), limit}), limit);
  };
  const int64_t first = side(is_square ? static_cast<int64_t>(std::sqrt(most)) : most);
  const int64_t second = is_square ? first : side(most / first);
  return below(2) ? Planes{examples, lines, first, between, second, cell}
                  : Planes{examples, lines, second, between, first, cell};
}

Shape integers_of(const Planes& planes) {
  return {planes.examples, planes.lines,   planes.rows,
          planes.between,  planes.columns, planes.cell_bytes};
}

// `source(example, i, j)` gives the row and column that a cell of the result comes from, or -1.
template <typename Source>
std::vector<std::byte> moved(const Planes& planes, int64_t rows, int64_t columns,
                             const std::vector<std::byte>& x, const std::vector<std::byte>& value,
                             Source source) {
  const int64_t cell = planes.cell_bytes;
  std::vector<std::byte> result(x.size());
  std::byte* to = result.data();
  for (int64_t line = 0; line < planes.examples * planes.lines; ++line) {
    for (int64_t row = 0; row < rows * planes.between; ++row) {
      for (int64_t j = 0; j < columns; ++j) {
        const auto [r, c] = source(line / planes.lines, row / planes.between, j);
        const int64_t from_row = (line * planes.rows + r) * planes.between + row % planes.between;
        for (int64_t byte = 0; byte < cell; ++byte) {
          *to++ = r < 0 || c < 0 ? value[byte % value.size()]
                                 : x[(from_row * planes.columns + c) * cell + byte];
        }
      }
    }
  }
  return result;
}

std::vector<std::byte> random_cells(const Planes& planes) {
  return random_values<std::byte>(planes.count() * planes.rows * planes.columns * planes.cell_bytes,
                                  255);
}

void check_turn() {
  const Planes planes = random_planes(below(2));
  const auto x = random_cells(planes);
  const auto turns = wild_counts<int32_t>(planes.examples, 4, 8);
  const auto expected =
      moved(planes, planes.columns, planes.rows, x, {}, [&](auto example, auto i, auto j) {
        // Undoes one quarter at a time.
        int64_t height = planes.columns, width = planes.rows;
        for (int left = (turns[example] & 3) | (height != width); left > 0; --left) {
          i = std::exchange(j, height - 1 - i);
          std::swap(height, width);
        }
        return std::pair{i, j};
      });
  std::vector<std::byte> actual(x.size(), std::byte{255});
  call(xla_ops_turn, {flat(x), flat(turns), flat(actual)}, integers_of(planes));
  require_equal("turn", actual, expected);
}

void check_flip() {
  const Planes planes = random_planes(false);
  const auto x = random_cells(planes);
  const auto flips = wild_counts<int32_t>(planes.examples, 4, 8);
  const auto expected =
      moved(planes, planes.rows, planes.columns, x, {}, [&](auto example, auto i, auto j) {
        return std::pair{flips[example] & 2 ? planes.rows - 1 - i : i,
                         flips[example] & 1 ? planes.columns - 1 - j : j};
      });
  std::vector<std::byte> actual(x.size(), std::byte{255});
  call(xla_ops_flip, {flat(x), flat(flips), flat(actual)}, integers_of(planes));
  require_equal("flip", actual, expected);
}

std::vector<int32_t> wild_offsets(const Planes& planes) {
  auto offsets = wild_counts<int32_t>(
      2 * planes.examples, one_of({2, planes.rows / 2, planes.columns / 2}), planes.columns);
  for (int32_t& offset : offsets) offset = below(2) ? offset : ~offset;
  return offsets;
}

template <typename T>
void check_edge_shift_transpose() {
  Planes planes = random_planes(false);
  const int64_t cell = planes.cell_bytes, rows = planes.rows, columns = planes.columns;
  planes.cell_bytes *= sizeof(T);
  const auto x = random_values<T>(planes.count() * rows * columns * cell, 8);
  const auto offsets = wild_offsets(planes);
  std::vector<T> actual(x.size(), -1), expected(x.size());
  for (int64_t index = 0; index < static_cast<int64_t>(x.size()); ++index) {
    const int64_t j = index / cell % columns, flat_row = index / cell / columns;
    const int64_t i = flat_row / planes.between % rows;
    const int32_t* offset = &offsets[flat_row / planes.between / rows / planes.lines * 2];
    const int64_t down = std::clamp<int64_t>(i - offset[0], 0, rows - 1) - i;
    const int64_t across = std::clamp<int64_t>(j - offset[1], 0, columns - 1) - j;
    expected[index + (down * planes.between * columns + across) * cell] += x[index];
  }
  call(xla_ops_edge_shift_transpose, {flat(x), flat(offsets), flat(actual)}, integers_of(planes));
  require_equal("edge_shift_transpose", actual, expected);
}

void check_shift() {
  const Planes planes = random_planes(false);
  const auto x = random_cells(planes);
  const int64_t cell = planes.cell_bytes;
  const auto value = random_values<std::byte>(std::min(cell & -cell, one_of({1, 16})), 255);
  enum { kWrap, kEdge };
  const int64_t boundary = below(3);
  const auto offsets = wild_offsets(planes);
  const auto source = [&](int64_t place, int64_t length) -> int64_t {
    if (boundary == kWrap) return (place % length + length) % length;
    if (boundary == kEdge) return std::clamp<int64_t>(place, 0, length - 1);
    return place < length ? place : -1;
  };
  const auto expected =
      moved(planes, planes.rows, planes.columns, x, value, [&](auto example, auto i, auto j) {
        return std::pair{source(i - offsets[2 * example], planes.rows),
                         source(j - offsets[2 * example + 1], planes.columns)};
      });
  std::vector<std::byte> actual(x.size(), std::byte{255});
  Shape integers = integers_of(planes);
  integers.push_back(boundary);
  const int64_t item = value.size();
  call(xla_ops_shift, {flat(x, item), flat(offsets), flat(value, item), flat(actual, item)},
       integers);
  require_equal("shift", actual, expected);
}

}  // namespace

int main(int argc, char** argv) {
  const int seeds = argc > 1 ? std::atoi(argv[1]) : 300;
  for (seed = 0; seed < seeds; ++seed) {
    random_bits.seed(seed);
    std::vector<std::thread> helpers;
    const auto schedule = [](void* helpers, void (*work)(void*), void* argument) {
      static_cast<std::vector<std::thread>*>(helpers)->emplace_back(work, argument);
    };
    const auto team = [](void (*work)(void*), void* argument, unsigned threads, unsigned) {
      std::vector<std::thread> members;
      while (members.size() < threads) members.emplace_back(work, argument);
      for (std::thread& member : members) member.join();
    };
    pool = {one_of({1, 3, 3}), below(2) ? +schedule : nullptr, &helpers,
            below(3) ? nullptr : +team};
    if (seed % 2) check<int32_t, uint32_t, float>();
    if (seed % 2 == 0) check<int64_t, uint64_t, double>();
    seed % 2 ? check_turn() : check_shift();
    if (seed % 2)
      seed % 4 == 1 ? check_edge_shift_transpose<float>() : check_edge_shift_transpose<double>();
    if (seed % 4 == 0) check_flip();
    if (seed % 4 == 3) below(2) ? check_equal_runs<float>() : check_equal_runs<uint64_t>();
    if (seed % 4 == 0) check_faults<uint8_t>();
    if (seed % 4 == 1) check_ids<int32_t, uint32_t>();
    if (seed % 4 == 2) check_ids<int64_t, uint64_t>();
    seed % 2 ? check_counts_between<int32_t>() : check_counts_between<int64_t>();
    seed % 2 ? check_faults<int32_t>() : check_faults<int64_t>();
    seed % 2 ? check_faults<uint64_t>() : check_faults<uint32_t>();
    for (std::thread& helper : helpers) helper.join();
  }
  std::printf("%d seeds agree with plain loops, in vectors of %d bytes\n", seeds,
              int{kVectorBytes});
}
