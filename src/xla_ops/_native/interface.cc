// For each function of the C interface but the gathers and the checks: checks the buffers, and
// picks the kernel for their dtypes.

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
#include "kernels/reduce.h"
#include "kernels/runs.h"
#include "kernels/shift.h"
#include "kernels/shift_transpose.h"
#include "kernels/turn.h"

namespace xla_ops {
namespace {

// A fill value is repeated across a vector.
void require_fill_value(Array value, Array x) {
  value.require_dtype_of(x);
  require(16 % value.item_bytes == 0, "an item must have 1, 2, 4, 8 or 16 bytes");
}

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

// Calls `kernel` with a number of the type that `x` is added in.
template <typename Kernel>
void with_summand(Array x, Kernel kernel) {
  if (holds_floats(x, 4)) return kernel(float{});
  if (holds_floats(x, 8)) return kernel(double{});
  // As unsigned numbers, integers may wrap.
  if (x.is('i', 4) || x.is('u', 4)) return kernel(uint32_t{});
  require(x.is('i', 8) || x.is('u', 8), "sums need numbers of 32 or 64 bits");
  kernel(uint64_t{});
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

void Cumsum(const Context& context, Array x, Array table, Array result) {
  const Counts counts = counts_of(context, table);
  x.require_shape({counts[0], x[1], x[2], x[3]});
  result.require_shape({x[0], x[1], x[2], x[3]});
  result.require_dtype_of(x);
  const bool is_exclusive = context.flag(1), is_reversed = context.flag(2);
  with_summand(x, [&](auto zero) {
    using T = decltype(zero);
    const int64_t width = x[3] * x.item_bytes / sizeof(T);
    with_runs(counts, x[1], x[2], [&](const auto& runs) {
      if (is_reversed)
        return cumsum<true>(context.pool, runs, width, is_exclusive, x.as<T>(), result.as<T>());
      cumsum<false>(context.pool, runs, width, is_exclusive, x.as<T>(), result.as<T>());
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

constexpr int64_t kPlaneIntegers = 6;

// Checks the buffers of a dense kernel. `operand` has `per_example` integers for each example.
Planes planes_of(const Context& context, Array x, Array operand, int64_t per_example,
                 Array result) {
  const int64_t* lengths = context.integers;
  const Planes planes{lengths[0], lengths[1], lengths[2], lengths[3], lengths[4], lengths[5]};
  result.require_dtype_of(x);
  require(product(lengths, kPlaneIntegers) == x.size_in_bytes() && result.size() == x.size() &&
              planes.cell_bytes % x.item_bytes == 0,
          "the planes do not describe the buffers");
  require(operand.is('i', 4) && operand.size() == per_example * planes.examples,
          "turns, flips and offsets must be int32, for each example");
  return planes;
}

void Turn(const Context& context, Array x, Array turns, Array result) {
  const Planes planes = planes_of(context, x, turns, 1, result);
  turn(context.pool, planes, turns.as<int32_t>(), x.as(), result.as());
}

void Flip(const Context& context, Array x, Array flips, Array result) {
  const Planes planes = planes_of(context, x, flips, 1, result);
  flip(context.pool, planes, flips.as<int32_t>(), x.as(), result.as());
}

void Shift(const Context& context, Array x, Array offsets, Array value, Array result) {
  const Planes planes = planes_of(context, x, offsets, 2, result);
  const auto boundary = static_cast<Boundary>(context.integers[kPlaneIntegers]);
  require(Boundary::kWrap <= boundary && boundary <= Boundary::kConstant, "unknown boundary");
  require_fill_value(value, x);
  shift(context.pool, planes, offsets.as<int32_t>(), boundary, repeated(value.as(), x.item_bytes),
        x.as(), result.as());
}

void EdgeShiftTranspose(const Context& context, Array x, Array offsets, Array result) {
  const Planes planes = planes_of(context, x, offsets, 2, result);
  const int32_t* steps = offsets.as<int32_t>();
  if (holds_floats(x, 4)) {
    return edge_shift_transpose(context.pool, planes, steps, x.as<float>(), result.as<float>());
  }
  require(holds_floats(x, 8), "an edge shift's transpose needs floats of 32 or 64 bits");
  edge_shift_transpose(context.pool, planes, steps, x.as<double>(), result.as<double>());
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
XlaOpsStatus xla_ops_pack(const XlaOpsCall* call) { return run(call, Pack, 1); }
XlaOpsStatus xla_ops_unpack(const XlaOpsCall* call) { return run(call, Unpack); }
XlaOpsStatus xla_ops_ids(const XlaOpsCall* call) { return run(call, Ids, 1); }
XlaOpsStatus xla_ops_positions(const XlaOpsCall* call) { return run(call, Positions, 1); }
XlaOpsStatus xla_ops_total(const XlaOpsCall* call) { return run(call, Total, 1); }
XlaOpsStatus xla_ops_bounds(const XlaOpsCall* call) { return run(call, Bounds, 2); }
XlaOpsStatus xla_ops_counts_between(const XlaOpsCall* call) { return run(call, CountsBetween, 1); }
XlaOpsStatus xla_ops_group(const XlaOpsCall* call) { return run(call, Group); }
XlaOpsStatus xla_ops_id_positions(const XlaOpsCall* call) { return run(call, IdPositions); }
XlaOpsStatus xla_ops_turn(const XlaOpsCall* call) { return run(call, Turn, kPlaneIntegers); }
XlaOpsStatus xla_ops_flip(const XlaOpsCall* call) { return run(call, Flip, kPlaneIntegers); }
XlaOpsStatus xla_ops_shift(const XlaOpsCall* call) { return run(call, Shift, kPlaneIntegers + 1); }
XlaOpsStatus xla_ops_edge_shift_transpose(const XlaOpsCall* call) {
  return run(call, EdgeShiftTranspose, kPlaneIntegers);
}
