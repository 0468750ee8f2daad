// For each gather of the C interface: checks the buffers, and picks the kernel for their dtypes.

#include <cstdint>
#include <type_traits>

#include "calls.h"
#include "dtypes.h"
#include "interface.h"
#include "kernels/gather_dot.h"
#include "kernels/gather_sum.h"
#include "kernels/scatter_sum.h"

namespace xla_ops {
namespace {

// All three kernels relate the same buffers, and each writes another of them. This calls
// `kernel(runs, indices, weights, shape, sums)`.
template <typename Kernel>
void with_entries(Array table, Array sums, Array weights, Counts counts, Array indices,
                  Kernel kernel) {
  table.require_shape({counts[0], table[1], table[2], table[3], table[4]});
  sums.require_shape({table[0], table[1], counts.runs(), table[3], table[4]});
  indices.require_shape({counts[0], indices[1]});
  const bool is_shared = weights.rank == 0 && table[3] == 1;
  if (!is_shared) weights.require_shape({indices[0], indices[1], table[3]});
  weights.require_dtype_of(sums);
  Indices entries{};
  with_signed(indices,
              [&](const auto* data) { entries = {data, sizeof *data == 8, indices.size()}; });
  const auto with_floats = [&](auto zero) {
    using T = decltype(zero);
    with_runs(counts, table[1], indices[1], [&](const auto& runs) {
      kernel(runs, entries, Weights<T>{weights.as<T>(), is_shared ? 0 : table[3]},
             Table{uint64_t(table[2]), table[3], table[4]}, sums.as<T>());
    });
  };
  if (sums.is('f', 4)) return with_floats(float{});
  require(sums.is('f', 8), "gathers need floats of 32 or 64 bits");
  with_floats(double{});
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
                 scatter_sum(context.pool, runs, entries, factors, shape, terms,
                             table.as<std::decay_t<decltype(*terms)>>());
               });
}

void GatherDot(const Context& context, Array table, Array sums, Array counts, Array indices,
               Array weights) {
  weights.require_shape({weights[0], weights[1], weights[2]});
  table.require_dtype_of(sums);
  with_entries(table, sums, weights, counts_of(context, counts), indices,
               [&](auto runs, Indices entries, auto, Table shape, auto* own) {
                 using T = std::decay_t<decltype(*own)>;
                 gather_dot(context.pool, runs, entries, shape, table.as<T>(), own,
                            weights.as<T>());
               });
}

}  // namespace
}  // namespace xla_ops

using namespace xla_ops;

XlaOpsStatus xla_ops_gather_sum(const XlaOpsCall* call) { return run(call, GatherSum, 1); }
XlaOpsStatus xla_ops_scatter_sum(const XlaOpsCall* call) { return run(call, ScatterSum, 1); }
XlaOpsStatus xla_ops_gather_dot(const XlaOpsCall* call) { return run(call, GatherDot, 1); }
