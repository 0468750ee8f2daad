// Resolves the dtypes of a call's buffers to types.
#pragma once

#include <cstdint>
#include <type_traits>

#include "calls.h"
#include "kernels/narrow.h"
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

template <typename Count>
Runs<Count> runs_of(Counts counts, int64_t lines, int64_t size) {
  counts.require_shape({counts[0], counts[1]});
  require(counts.runs() > 0, "there are no runs");
  require(0 < size && size < int64_t{1} << 54, "the size is out of range");
  return {counts.as<Count>(), counts[0], lines, counts.runs(), size, counts.has_lead};
}

// Calls `kernel(runs)` with the type of the counts resolved.
template <typename Kernel>
void with_runs(Counts counts, int64_t lines, int64_t size, Kernel kernel) {
  with_signed(counts, [&](const auto* data) {
    kernel(runs_of<std::decay_t<decltype(*data)>>(counts, lines, size));
  });
}

// Calls `kernel` with the data of `indices` as unsigned integers, which may wrap.
template <typename Kernel>
void with_indices(Array indices, Kernel kernel) {
  if (indices.is('i', 4) || indices.is('u', 4)) return kernel(indices.as<uint32_t>());
  require(indices.is('i', 8) || indices.is('u', 8), "indices must have 32 or 64 bits");
  kernel(indices.as<uint64_t>());
}

// A fill value is repeated across a vector.
inline void require_fill_value(Array value, Array x) {
  value.require_dtype_of(x);
  require(16 % value.item_bytes == 0, "an item must have 1, 2, 4, 8 or 16 bytes");
}

// A complex number is added as two floats.
inline bool holds_floats(Array array, int64_t bytes) {
  return array.is('f', bytes) || array.is('c', 2 * bytes);
}

// Calls `kernel` with a number of the type of those in `array`.
template <typename Kernel>
void with_float(Array array, Kernel kernel) {
  if (array.is('f', 4)) return kernel(float{});
  require(array.is('f', 8), "this needs floats of 32 or 64 bits");
  kernel(double{});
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

template <typename Stored, typename T>
Numbers<T> widened_numbers(Array x) {
  return {x.as<Stored>(), widen_items<Stored, T>, sizeof(Stored)};
}

// Reads `x` for a `result` whose numbers have the type `T`, and are at least as wide.
template <typename T>
Numbers<T> numbers_for(Array x, Array result) {
  if constexpr (std::is_same_v<T, float>) {
    if (result.kind == 'f' && x.is('f', 2)) return widened_numbers<Float16, T>(x);
    if (result.kind == 'f' && x.is('E', 2)) return widened_numbers<BFloat16, T>(x);
  } else if constexpr (std::is_integral_v<T>) {
    if (x.is('b', 1)) return widened_numbers<Boolean, T>(x);
    if (x.is('i', 1)) return widened_numbers<int8_t, T>(x);
    if (x.is('u', 1)) return widened_numbers<uint8_t, T>(x);
    if (x.is('i', 2)) return widened_numbers<int16_t, T>(x);
    if (x.is('u', 2)) return widened_numbers<uint16_t, T>(x);
    if (sizeof(T) == 8 && x.is('i', 4)) return widened_numbers<int32_t, T>(x);
    if (sizeof(T) == 8 && x.is('u', 4)) return widened_numbers<uint32_t, T>(x);
  }
  result.require_dtype_of(x);
  return {x.as<T>()};
}

}  // namespace xla_ops
