// Reads narrow numbers as wider ones, so that no caller has to widen a whole array first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "vectors.h"

namespace xla_ops {

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};
// Any byte but 0 is true.
enum class Boolean : uint8_t {};

// Reads one 16-bit item into each 32-bit lane.
template <int64_t kBytes>
Vector<uint32_t, kBytes> load_halves(const void* from) {
#ifdef __AVX2__
  // GCC would convert each half of the vector by itself.
  if constexpr (kBytes == 32) {
    return (Vector<uint32_t, kBytes>)_mm256_cvtepu16_epi32(load<__m128i>(from));
  }
#endif
  return __builtin_convertvector(load<Vector<uint16_t, kBytes / 2>>(from),
                                 Vector<uint32_t, kBytes>);
}

// Reads as many items as `V` has lanes. `V` is a number or a vector, and holds them exactly.
template <typename V, typename Stored>
V load_widened(const Stored* from) {
  using Bits = Vector<uint32_t, sizeof(V)>;
  if constexpr (std::is_same_v<Stored, BFloat16>) {
    const Bits bits = load_halves<sizeof(V)>(from) << 16;
    return load<V>(&bits);
  } else if constexpr (std::is_same_v<Stored, Float16>) {
#ifdef __F16C__
    if constexpr (sizeof(V) == 32) return _mm256_cvtph_ps(load<__m128i>(from));
#endif
    using Signed = Vector<int32_t, sizeof(V)>;
    constexpr int32_t kSmallestNormal = 0x400, kInfinity = 0x7c00, kExponentGap = (127 - 15) << 23;
    const Bits half = load_halves<sizeof(V)>(from);
    const Signed magnitude = (Signed)(half & 0x7fff);
    // The highest exponent stays the highest, so it moves twice as far.
    const Signed normal =
        (magnitude << 13) + kExponentGap + ((magnitude >= kInfinity) & kExponentGap);
    const auto subnormal = __builtin_convertvector(magnitude, Vector<float, sizeof(V)>) * 0x1p-24f;
    const Signed is_subnormal = magnitude < kSmallestNormal;
    const Bits bits = (Bits)(((Signed)subnormal & is_subnormal) | (normal & ~is_subnormal)) |
                      (half & 0x8000) << 16;
    return load<V>(&bits);
  } else {
    return load<V>(from);
  }
}

// An array that a kernel reads as numbers of type `T`.
template <typename T>
struct Numbers {
  const void* data;
  // Converts `count` items, from `first` on. It is null if `data` holds `T` already.
  void (*widen)(const void* data, int64_t first, int64_t count, T* to) = nullptr;
  int64_t item_bytes = sizeof(T);

  Numbers from(int64_t first) const {
    return {static_cast<const std::byte*>(data) + first * item_bytes, widen, item_bytes};
  }
  // Returns `count` numbers from `first` on. Narrow ones are written to `widened`.
  const T* read(int64_t first, int64_t count, T* widened) const {
    if (!rarely(widen)) return static_cast<const T*>(data) + first;
    widen(data, first, count, widened);
    return widened;
  }
  // The same, for one task's numbers. They stay in the cache.
  const T* read(int64_t first, int64_t count, std::unique_ptr<T[]>& widened) const {
    if (widen) widened.reset(new T[count]);
    return read(first, count, widened.get());
  }
};

template <typename Stored, typename T>
void widen_items(const void* data, int64_t first, int64_t count, T* __restrict to) {
  const Stored* __restrict from = static_cast<const Stored*>(data) + first;
  int64_t at = 0;
  if constexpr (std::is_floating_point_v<T>) {
    for (; at + kLanes<T> <= count; at += kLanes<T>) {
      store(to + at, load_widened<Vector<T>>(from + at));
    }
    for (; at < count; ++at) to[at] = load_widened<T>(from + at);
  } else if constexpr (std::is_same_v<Stored, Boolean>) {
    for (; at < count; ++at) to[at] = from[at] != Boolean{};
  } else {
    for (; at < count; ++at) to[at] = static_cast<T>(from[at]);
  }
}

}  // namespace xla_ops
