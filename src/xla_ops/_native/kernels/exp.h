// The exponential function on vectors, for arguments that are at most 0.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "reduce.h"
#include "vectors.h"

namespace xla_ops {

// Good to about one unit in the last place, down to the subnormal numbers. It keeps a NaN.
template <typename T>
Vector<T> exp_of_nonpositive(Vector<T> x) {
  using V = Vector<T>;
  using Bits = Vector<std::make_unsigned_t<MaskOf<T>>>;
  using Limits = std::numeric_limits<T>;
  constexpr int kFractionBits = Limits::digits - 1, kDegree = sizeof(T) == 4 ? 7 : 13;
  // The logarithm of 2 in two parts. The first has so few bits that its multiples are exact.
  constexpr T kLog2High = 355.0 / 512, kLog2Low = -2.1219444005469058277e-4;
  constexpr T kLowest = (Limits::min_exponent - Limits::digits - 1) * (kLog2High + kLog2Low);
  // Adding this rounds to an integer, which then lies in the sum's lowest bits.
  constexpr T kRounder = T(uint64_t{3} << (kFractionBits - 1));
  static constexpr auto kTaylor = [] {
    std::array<T, kDegree + 1> terms{1};
    for (int power = 1; power <= kDegree; ++power) terms[power] = terms[power - 1] / power;
    return terms;
  }();
  // Results that would underflow are masked, since some processors take long to compute them.
  const auto underflows = (Bits)(x < kLowest);
  x = (V)((Bits)x & ~underflows);
  const V rounded = x * T(1.4426950408889634074) + kRounder, exponent = rounded - kRounder;
  const V rest = x - exponent * kLog2High - exponent * kLog2Low;
  V power = splat(kTaylor[kDegree]);
#pragma GCC unroll 16
  for (int degree = kDegree - 1; degree >= 0; --degree) power = power * rest + kTaylor[degree];
  // The power of 2 is taken 2**64 times too large, so that it is a normal number.
  const Bits scale = ((Bits)rounded + (Limits::max_exponent - 1 + 64)) << kFractionBits;
  return power * (V)(scale & ~underflows) * T(0x1p-64);
}

}  // namespace xla_ops
