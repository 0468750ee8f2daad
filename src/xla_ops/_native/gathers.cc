// For each gather of the C interface: checks the buffers, and picks the kernel for their dtypes.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "calls.h"
#include "dtypes.h"
#include "interface.h"
#include "kernels/gather_dot.h"
#include "kernels/gather_extreme.h"
#include "kernels/gather_sum.h"
#include "kernels/scatter_each.h"
#include "kernels/scatter_sum.h"

namespace xla_ops {
namespace {

Indices indices_of(Array indices, int64_t examples) {
  indices.require_shape({examples, indices[1]});
  Indices entries{};
  with_signed(indices,
              [&](const auto* data) { entries = {data, sizeof *data == 8, indices.size()}; });
  return entries;
}

// Checks the buffers that every gather has, and calls `kernel(runs, indices, shape, sums)`.
template <typename Kernel>
void with_table(Array table, Array sums, Counts counts, Array indices, Kernel kernel) {
  table.require_shape({counts[0], table[1], table[2], table[3]});
  sums.require_shape({table[0], table[1], counts.runs(), table[3]});
  const Indices entries = indices_of(indices, counts[0]);
  with_float(sums, [&](auto zero) {
    with_runs(counts, table[1], indices[1], [&](const auto& runs) {
      kernel(runs, entries, Table{uint64_t(table[2]), 1, table[3]}, sums.as<decltype(zero)>());
    });
  });
}

// Three kernels relate the same buffers, and each writes another of them. This calls
// `kernel(runs, indices, weights, shape, sums)`.
template <typename Kernel>
void with_entries(Array table, Array sums, Array weights, Counts counts, Array indices,
                  Kernel kernel) {
  const bool is_shared = weights.rank == 0;
  const int64_t heads = is_shared ? 1 : weights[2];
  if (!is_shared) weights.require_shape({indices[0], indices[1], heads});
  require(table[3] % heads == 0, "the heads must divide a row");
  weights.require_dtype_of(sums);
  with_table(table, sums, counts, indices, [&](auto runs, Indices entries, Table shape, auto* own) {
    using T = std::decay_t<decltype(*own)>;
    kernel(runs, entries, Weights<T>{weights.as<T>(), is_shared ? 0 : heads},
           Table{shape.rows, heads, shape.depth / heads}, own);
  });
}

void GatherSum(const Context& context, Array table, Array weights, Array counts, Array indices,
               Array sums) {
  with_entries(table, sums, weights, counts_of(context, counts), indices,
               [&](auto runs, Indices entries, auto factors, Table shape, auto* result) {
                 using T = std::decay_t<decltype(*result)>;
                 const auto from = [&](const auto* rows) {
                   gather_sum(context.pool, runs, entries, factors, shape, rows, result);
                 };
                 if constexpr (std::is_same_v<T, float>) {
                   if (table.is('f', 2)) return from(table.as<Float16>());
                   if (table.is('E', 2)) return from(table.as<BFloat16>());
                 }
                 table.require_dtype_of(sums);
                 from(table.as<T>());
               });
}

void ScatterSum(const Context& context, Array sums, Array weights, Array counts, Array indices,
                Array table) {
  table.require_dtype_of(sums);
  with_entries(table, sums, weights, counts_of(context, counts), indices,
               [&](auto runs, Indices entries, auto factors, Table shape, auto* terms) {
                 using T = std::decay_t<decltype(*terms)>;
                 scatter_sum(context.pool, runs, entries, factors, shape, terms, table.as<T>());
               });
}

void GatherDot(const Context& context, Array table, Array sums, Array counts, Array indices,
               Array weights) {
  weights.require_shape({weights[0], weights[1], weights[2]});
  with_entries(table, sums, weights, counts_of(context, counts), indices,
               [&](auto runs, Indices entries, auto, Table shape, auto* own) {
                 using T = std::decay_t<decltype(*own)>;
                 gather_dot(context.pool, runs, entries, shape, numbers_for<T>(table, sums), own,
                            weights.as<T>());
               });
}

void ScatterEach(const Context& context, Array terms, Array indices, Array table) {
  terms.require_shape({table[0], table[1], indices[1], table[3]});
  table.require_shape({terms[0], terms[1], table[2], terms[3]});
  const Indices entries = indices_of(indices, table[0]);
  with_summand(table, [&](auto zero) {
    using T = decltype(zero);
    const int64_t width = table[3] * table.item_bytes / sizeof(T);
    scatter_each(context.pool, terms[0], terms[1], terms[2], entries,
                 Table{uint64_t(table[2]), 1, width}, numbers_for<T>(terms, table), table.as<T>());
  });
}

template <bool kLargest>
void GatherExtreme(const Context& context, Array table, Array counts, Array indices, Array result) {
  with_table(table, result, counts_of(context, counts), indices,
             [&](auto runs, Indices entries, Table shape, auto* extremes) {
               using T = std::decay_t<decltype(*extremes)>;
               gather_extreme<Extreme<T, kLargest>>(context.pool, runs, entries, shape,
                                                    numbers_for<T>(table, result), extremes);
             });
}

void GatherArgExtreme(const Context& context, Array table, Array counts_array, Array indices,
                      Array places, Array result) {
  const Counts counts = counts_of(context, counts_array);
  const bool is_largest = context.flag(1);
  table.require_shape({counts[0], table[1], table[2], table[3]});
  result.require_shape({table[0], table[1], counts.runs(), table[3]});
  places.require_shape({counts[0], indices[1]});
  places.require_dtype_of(result);
  require(indices[1] <= INT32_MAX, "the size is out of range");
  const Indices entries = indices_of(indices, counts[0]);
  const Table shape{uint64_t(table[2]), 1, table[3]};
  // Floats of 16 bits are compared as float32.
  const Array wide{{nullptr, nullptr, 0, std::max<int64_t>(table.item_bytes, 4), 'f'}};
  with_float(wide, [&](auto zero) {
    using T = decltype(zero);
    const Numbers<T> rows = numbers_for<T>(table, wide);
    with_runs(counts, table[1], indices[1], [&](const auto& runs) {
      with_indices(result, [&](auto* to) {
        const auto* from = places.as<std::decay_t<decltype(*to)>>();
        if (is_largest) {
          return gather_first_extreme<Extreme<T, true>>(context.pool, runs, entries, shape, rows,
                                                        from, to);
        }
        gather_first_extreme<Extreme<T, false>>(context.pool, runs, entries, shape, rows, from, to);
      });
    });
  });
}

void ScatterToTies(const Context& context, Array gradient, Array counts, Array indices, Array table,
                   Array extremes, Array result) {
  result.require_shape({table[0], table[1], table[2], table[3]});
  extremes.require_shape({gradient[0], gradient[1], gradient[2], gradient[3]});
  extremes.require_dtype_of(gradient);
  result.require_dtype_of(gradient);
  with_table(table, gradient, counts_of(context, counts), indices,
             [&](auto runs, Indices entries, Table shape, auto* own) {
               using T = std::decay_t<decltype(*own)>;
               scatter_to_ties(context.pool, runs, entries, shape, numbers_for<T>(table, result),
                               extremes.as<T>(), own, result.as<T>());
             });
}

}  // namespace
}  // namespace xla_ops

using namespace xla_ops;

XlaOpsStatus xla_ops_gather_sum(const XlaOpsCall* call) { return run(call, GatherSum, 1); }
XlaOpsStatus xla_ops_scatter_sum(const XlaOpsCall* call) { return run(call, ScatterSum, 1); }
XlaOpsStatus xla_ops_gather_dot(const XlaOpsCall* call) { return run(call, GatherDot, 1); }
XlaOpsStatus xla_ops_scatter_each(const XlaOpsCall* call) { return run(call, ScatterEach); }
XlaOpsStatus xla_ops_gather_max(const XlaOpsCall* call) {
  return run(call, GatherExtreme<true>, 1);
}
XlaOpsStatus xla_ops_gather_min(const XlaOpsCall* call) {
  return run(call, GatherExtreme<false>, 1);
}
XlaOpsStatus xla_ops_scatter_to_ties(const XlaOpsCall* call) { return run(call, ScatterToTies, 1); }
XlaOpsStatus xla_ops_gather_arg_extreme(const XlaOpsCall* call) {
  return run(call, GatherArgExtreme, 2);
}
