// For each function of the C interface that works on runs or ids: checks the buffers, and picks the
// kernel for their dtypes.

#include "interface.h"

#include <cstdint>
#include <type_traits>

#include "calls.h"
#include "dtypes.h"
#include "kernels/cumsum.h"
#include "kernels/equal_runs.h"
#include "kernels/expand.h"
#include "kernels/ids.h"
#include "kernels/pack.h"
#include "kernels/recurrence.h"
#include "kernels/reduce.h"
#include "kernels/runs.h"
#include "kernels/softmax.h"

namespace xla_ops {
namespace {

void Expand(const Context& context, Array x, Array table, Array padding, Array result) {
  const Counts counts = counts_of(context, table);
  x.require_shape({counts[0], x[1], counts.runs(), x[3]});
  padding.require_shape({x[0], x[3]});
  result.require_shape({x[0], x[1], result[2], x[3]});
  padding.require_dtype_of(x);
  result.require_dtype_of(x);
  const int64_t row_bytes = x[3] * x.item_bytes;
  const auto kernel = [&](const auto& runs) {
    expand(context.pool, runs, row_bytes, x.as(), padding.as(), result.as());
  };
  if (counts.is('u', 1)) return kernel(runs_of<uint8_t>(counts, x[1], result[2]));
  with_runs(counts, x[1], result[2], kernel);
}

// Checks the two forms of equal runs, and returns their length.
int64_t copies_between(Array compact, Array expanded) {
  compact.require_shape({compact[0], compact[1]});
  expanded.require_shape({compact[0], expanded[1], compact[1]});
  expanded.require_dtype_of(compact);
  return expanded[1];
}

void RepeatEach(const Context& context, Array x, Array result) {
  const int64_t copies = copies_between(x, result), row_bytes = x[1] * x.item_bytes;
  in_equal_runs(x[0], copies, [&](const auto& runs, int64_t first) {
    // The runs leave no padding, so any row will do for it.
    expand(context.pool, runs, row_bytes, x.as() + first * row_bytes, x.as(),
           result.as() + first * copies * row_bytes);
  });
}

template <typename Reducer, typename T = typename Reducer::Value>
void reduce_with(const Context& context, Array x, Array table, Array result) {
  const Counts counts = counts_of(context, table);
  x.require_shape({counts[0], x[1], x[2], x[3]});
  result.require_shape({x[0], x[1], counts.runs(), x[3]});
  const Numbers<T> source = numbers_for<T>(x, result);
  const int64_t width = x[3] * result.item_bytes / sizeof(T);
  with_runs(counts, x[1], x[2], [&](const auto& runs) {
    reduce<Reducer>(context.pool, runs, width, source, result.as<T>());
  });
}

void SumRuns(const Context& context, Array x, Array counts, Array result) {
  with_summand(result,
               [&](auto zero) { reduce_with<Sum<decltype(zero)>>(context, x, counts, result); });
}

void SumEach(const Context& context, Array x, Array result) {
  const int64_t copies = copies_between(result, x);
  with_summand(x, [&](auto zero) {
    using T = decltype(zero);
    const int64_t width = x[2] * x.item_bytes / sizeof(T);
    const T* terms = x.as<T>();
    T* sums = result.as<T>();
    in_equal_runs(x[0], copies, [&](const auto& runs, int64_t first) {
      reduce<Sum<T>>(context.pool, runs, width, Numbers<T>{terms + first * copies * width},
                     sums + first * width);
    });
  });
}

// Checks the buffers of a kernel whose `result` is like `x`, and returns the counts.
Counts counts_along(const Context& context, Array x, Array table, Array result) {
  const Counts counts = counts_of(context, table);
  x.require_shape({counts[0], x[1], x[2], x[3]});
  result.require_shape({x[0], x[1], x[2], x[3]});
  result.require_dtype_of(x);
  return counts;
}

// Calls `kernel(runs, data)`, for floats `x` along which the runs lie.
template <typename Kernel>
void with_float_runs(Counts counts, Array x, Kernel kernel) {
  with_float(x, [&](auto zero) {
    with_runs(counts, x[1], x[2], [&](const auto& runs) { kernel(runs, x.as<decltype(zero)>()); });
  });
}

void Softmax(const Context& context, Array x, Array counts, Array result) {
  const bool is_log = context.flag(1);
  with_float_runs(counts_along(context, x, counts, result), x, [&](auto runs, auto* data) {
    using T = std::decay_t<decltype(*data)>;
    softmax(context.pool, runs, x[3], is_log, data, result.as<T>());
  });
}

void SoftmaxDerivative(const Context& context, Array x, Array counts, Array y, Array result) {
  const bool is_log = context.flag(1), is_transposed = context.flag(2);
  counts_along(context, y, counts, result);
  with_float_runs(counts_along(context, x, counts, result), x, [&](auto runs, auto* data) {
    using T = std::decay_t<decltype(*data)>;
    softmax_derivative(context.pool, runs, x[3], is_log, is_transposed, data, y.as<T>(),
                       result.as<T>());
  });
}

void Logsumexp(const Context& context, Array x, Array table, Array result) {
  const Counts counts = counts_of(context, table);
  x.require_shape({counts[0], x[1], x[2], x[3]});
  result.require_shape({x[0], x[1], counts.runs(), x[3]});
  result.require_dtype_of(x);
  with_float_runs(counts, x, [&](auto runs, auto* data) {
    logsumexp(context.pool, runs, x[3], data, result.as<std::decay_t<decltype(*data)>>());
  });
}

void Recurrence(const Context& context, Array x, Array counts, Array factors, Array result) {
  const Direction direction{context.flag(2), context.flag(1)};
  const int64_t lines = factors[1], entries = factors[2], heads = factors[3];
  factors.require_shape({x[0], lines == 1 ? 1 : x[1], entries == 1 ? 1 : x[2], heads});
  factors.require_dtype_of(x);
  require(x[3] % heads == 0, "the heads must divide a row");
  with_float_runs(counts_along(context, x, counts, result), x, [&](auto runs, auto* data) {
    using T = std::decay_t<decltype(*data)>;
    const int64_t per_line = entries * heads;
    const Gains<T> gains{factors.as<T>(),
                         heads,
                         x[3] / heads,
                         lines == 1 ? per_line : 0,
                         lines == 1 ? 0 : per_line,
                         entries == 1 ? 0 : heads};
    recurrence<false>(context.pool, runs, gains, direction, data, result.as<T>());
  });
}

void Cumprod(const Context& context, Array x, Array table, Array result) {
  const Direction direction{context.flag(2), context.flag(1)};
  const Counts counts = counts_along(context, x, table, result);
  require(x.kind != 'c', "a product needs real numbers");
  with_summand(x, [&](auto zero) {
    using T = decltype(zero);
    const Gains<T> gains{x.as<T>(), x[3], 1, 0, x[2] * x[3], x[3]};
    with_runs(counts, x[1], x[2], [&](const auto& runs) {
      recurrence<true>(context.pool, runs, gains, direction, x.as<T>(), result.as<T>());
    });
  });
}

void Cumsum(const Context& context, Array x, Array table, Array result) {
  x.require_shape({result[0], result[1], result[2], result[3]});
  const Counts counts = counts_along(context, result, table, result);
  const bool is_exclusive = context.flag(1), is_reversed = context.flag(2);
  with_summand(result, [&](auto zero) {
    using T = decltype(zero);
    const int64_t width = x[3] * result.item_bytes / sizeof(T);
    const Numbers<T> terms = numbers_for<T>(x, result);
    with_runs(counts, x[1], x[2], [&](const auto& runs) {
      if (is_reversed)
        return cumsum<true>(context.pool, runs, width, is_exclusive, terms, result.as<T>());
      cumsum<false>(context.pool, runs, width, is_exclusive, terms, result.as<T>());
    });
  });
}

template <bool kLargest>
void Extremes(const Context& context, Array x, Array counts, Array result) {
  if (result.is('f', 4)) return reduce_with<Extreme<float, kLargest>>(context, x, counts, result);
  if (result.is('f', 8)) return reduce_with<Extreme<double, kLargest>>(context, x, counts, result);
  if (result.is('i', 4)) return reduce_with<Extreme<int32_t, kLargest>>(context, x, counts, result);
  if (result.is('u', 4))
    return reduce_with<Extreme<uint32_t, kLargest>>(context, x, counts, result);
  if (result.is('u', 8))
    return reduce_with<Extreme<uint64_t, kLargest>>(context, x, counts, result);
  require(result.is('i', 8), "extremes need real numbers of 32 or 64 bits");
  reduce_with<Extreme<int64_t, kLargest>>(context, x, counts, result);
}

// Checks the two forms of `length` runs in each of `examples`, and describes the padded one.
Slots slots_of(Array padded, Array packed, Array padding, int64_t examples, int64_t length) {
  padded.require_shape({examples, packed[1], length, padded[3], packed[3]});
  packed.require_shape({examples, packed[1], packed[2], packed[3]});
  padding.require_shape({examples});
  padded.require_dtype_of(packed);
  require_fill_value(padding, packed);
  return {padded[3], padded[4] * padded.item_bytes, padded.item_bytes, padding.as()};
}

void Pack(const Context& context, Array x, Array table, Array padding, Array result) {
  const Counts counts = counts_of(context, table);
  const Slots slots = slots_of(x, result, padding, counts[0], counts.runs());
  with_runs(counts, result[1], result[2],
            [&](const auto& runs) { pack(context.pool, runs, slots, x.as(), result.as()); });
}

void Unpack(const Context& context, Array x, Array bounds, Array padding, Array result) {
  const Slots slots = slots_of(result, x, padding, bounds[0], bounds[1] - 1);
  with_runs({bounds}, x[1], x[2], [&](auto runs) {
    --runs.length;
    unpack(context.pool, runs, slots, x.as(), result.as());
  });
}

void Ids(const Context& context, Array counts, Array padding, Array result) {
  padding.require_shape({counts[0]});
  result.require_shape({counts[0], result[1]});
  padding.require_dtype_of(result);
  with_runs(counts_of(context, counts), 1, result[1], [&](const auto& runs) {
    with_indices(result, [&](auto* ids) {
      number_runs(context.pool, runs, padding.as<std::decay_t<decltype(*ids)>>(), ids);
    });
  });
}

void Positions(const Context& context, Array counts, Array result) {
  result.require_shape({counts[0], result[1]});
  with_runs(counts_of(context, counts), 1, result[1], [&](const auto& runs) {
    with_indices(result, [&](auto* positions) { number_positions(context.pool, runs, positions); });
  });
}

void Total(const Context& context, Array counts, Array result) {
  result.require_shape({counts[0]});
  with_runs({counts}, 1, context.integers[0], [&](const auto& runs) {
    with_indices(result, [&](auto* sums) { sum_counts(context.pool, runs, sums); });
  });
}

void CountsBetween(const Context& context, Array offsets, Array result) {
  result.require_shape({offsets[0], offsets[1]});
  result.require_dtype_of(offsets);
  with_runs({offsets}, 1, context.integers[0], [&](const auto& runs) {
    counts_between(context.pool, runs, result.as<std::decay_t<decltype(*runs.table)>>());
  });
}

void Bounds(const Context& context, Array table, Array result) {
  const Counts counts = counts_of(context, table);
  result.require_shape({counts[0], counts.runs() + 1});
  with_runs(counts, 1, context.integers[1], [&](const auto& runs) {
    with_indices(result, [&](auto* bounds) { find_bounds(context.pool, runs, bounds); });
  });
}

void Group(const Context& context, Array ids, Array order, Array counts) {
  ids.require_shape({counts[0], ids[1]});
  order.require_shape({ids[0], ids[1]});
  counts.require_shape({ids[0], counts[1]});
  counts.require_dtype_of(order);
  with_signed(ids, [&](const auto* keys) {
    with_indices(order, [&](auto* sorted) {
      auto* sizes = counts.as<std::decay_t<decltype(*sorted)>>();
      group(context.pool, ids[0], ids[1], counts[1], keys, sorted, sizes);
    });
  });
}

void IdPositions(const Context& context, Array ids, Array result) {
  ids.require_shape({result[0], result[1]});
  result.require_shape({ids[0], ids[1]});
  with_indices(ids, [&](const auto* keys) {
    with_indices(result, [&](auto* positions) {
      positions_of_ids(context.pool, ids[0], ids[1], keys, positions);
    });
  });
}

}  // namespace
}  // namespace xla_ops

using namespace xla_ops;

XlaOpsStatus xla_ops_expand(const XlaOpsCall* call) { return run(call, Expand, 1); }
XlaOpsStatus xla_ops_sum_runs(const XlaOpsCall* call) { return run(call, SumRuns, 1); }
XlaOpsStatus xla_ops_repeat_each(const XlaOpsCall* call) { return run(call, RepeatEach); }
XlaOpsStatus xla_ops_sum_each(const XlaOpsCall* call) { return run(call, SumEach); }
XlaOpsStatus xla_ops_max_runs(const XlaOpsCall* call) { return run(call, Extremes<true>, 1); }
XlaOpsStatus xla_ops_min_runs(const XlaOpsCall* call) { return run(call, Extremes<false>, 1); }
XlaOpsStatus xla_ops_cumsum(const XlaOpsCall* call) { return run(call, Cumsum, 3); }
XlaOpsStatus xla_ops_cumprod(const XlaOpsCall* call) { return run(call, Cumprod, 3); }
XlaOpsStatus xla_ops_recurrence(const XlaOpsCall* call) { return run(call, Recurrence, 3); }
XlaOpsStatus xla_ops_softmax(const XlaOpsCall* call) { return run(call, Softmax, 2); }
XlaOpsStatus xla_ops_softmax_derivative(const XlaOpsCall* call) {
  return run(call, SoftmaxDerivative, 3);
}
XlaOpsStatus xla_ops_logsumexp(const XlaOpsCall* call) { return run(call, Logsumexp, 1); }
XlaOpsStatus xla_ops_pack(const XlaOpsCall* call) { return run(call, Pack, 1); }
XlaOpsStatus xla_ops_unpack(const XlaOpsCall* call) { return run(call, Unpack); }
XlaOpsStatus xla_ops_ids(const XlaOpsCall* call) { return run(call, Ids, 1); }
XlaOpsStatus xla_ops_positions(const XlaOpsCall* call) { return run(call, Positions, 1); }
XlaOpsStatus xla_ops_total(const XlaOpsCall* call) { return run(call, Total, 1); }
XlaOpsStatus xla_ops_bounds(const XlaOpsCall* call) { return run(call, Bounds, 2); }
XlaOpsStatus xla_ops_counts_between(const XlaOpsCall* call) { return run(call, CountsBetween, 1); }
XlaOpsStatus xla_ops_group(const XlaOpsCall* call) { return run(call, Group); }
XlaOpsStatus xla_ops_id_positions(const XlaOpsCall* call) { return run(call, IdPositions); }
