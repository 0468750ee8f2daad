// Resolves the dtypes of a call's buffers to types.
#pragma once

#include <cstdint>
#include <type_traits>

#include "calls.h"
#include "kernels/runs.h"

namespace xla_ops {

// Calls `kernel` with the data of `integers`.
template <typename Kernel>
void with_signed(Array integers, Kernel kernel) {
  if (integers.is('i', 4)) return kernel(integers.as<int32_t>());
  require(integers.is('i', 8), "counts, indices and ids must be int32 or int64");
  kernel(integers.as<int64_t>());
}

// A table of counts. With `has_lead`, each example's first count is padding and no run.
struct Counts : Array {
  bool has_lead = false;

  int64_t runs() const { return (*this)[1] - has_lead; }
};

// For the functions whose first integer is the flag `has_lead`.
inline Counts counts_of(const Context& context, Array table) { return {table, context.flag(0)}; }

// Calls `kernel(runs)` with the type of the counts resolved.
template <typename Kernel>
void with_runs(Counts counts, int64_t lines, int64_t size, Kernel kernel) {
  counts.require_shape({counts[0], counts[1]});
  require(counts.runs() > 0, "there are no runs");
  require(0 < size && size < int64_t{1} << 54, "the size is out of range");
  with_signed(counts, [&](const auto* data) {
    using Count = std::decay_t<decltype(*data)>;
    kernel(Runs<Count>{data, counts[0], lines, counts.runs(), size, counts.has_lead});
  });
}

// Calls `kernel` with the data of `indices` as unsigned integers, which may wrap.
template <typename Kernel>
void with_indices(Array indices, Kernel kernel) {
  if (indices.is('i', 4) || indices.is('u', 4)) return kernel(indices.as<uint32_t>());
  require(indices.is('i', 8) || indices.is('u', 8), "indices must have 32 or 64 bits");
  kernel(indices.as<uint64_t>());
}

// A complex number is added as two floats.
inline bool holds_floats(Array array, int64_t bytes) {
  return array.is('f', bytes) || array.is('c', 2 * bytes);
}

}  // namespace xla_ops
