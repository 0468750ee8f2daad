// Vectors in the notation of GCC and Clang, which compiles for x86 and Arm alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tuning.h"

namespace xla_ops {

template <typename T, int64_t kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};
template <typename T, int64_t kBytes = kVectorBytes>
using Vector = typename VectorOf<T, kBytes>::Type;
template <typename T>
constexpr int64_t kLanes = kVectorBytes / sizeof(T);

// Neither loads nor stores need any alignment.
template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// For an integer that another thread may change. The compiler cannot read it again after a check.
template <typename T>
int64_t read_once(const T* place) {
  return __atomic_load_n(place, __ATOMIC_RELAXED);
}

template <typename T>
void store(void* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

template <typename T, int64_t kBytes = kVectorBytes>
Vector<T, kBytes> splat(T value) {
  return value - Vector<T, kBytes>{};
}

// 0, 1, 2 and so on.
template <typename T>
Vector<T> lane_numbers() {
  Vector<T> numbers{};
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = static_cast<T>(lane);
  return numbers;
}

// The lanes of `first` and then of `second`, picked by their numbers.
template <size_t... kPicked, typename V>
V shuffled(V first, V second) {
#ifdef __clang__
  return __builtin_shufflevector(first, second, kPicked...);
#else
  return __builtin_shuffle(first, second, V{kPicked...});
#endif
}

using Bytes = Vector<uint8_t>;

// A value whose size is a power of two, as often as a vector holds it.
inline Bytes repeated(const std::byte* value, int64_t value_bytes) {
  std::byte pattern[kVectorBytes];
  for (int byte = 0; byte < kVectorBytes; ++byte) pattern[byte] = value[byte & (value_bytes - 1)];
  return load<Bytes>(pattern);
}

// Copies at least `kBytes` and at most twice as many.
template <int64_t kBytes>
void copy_both_ends(std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, kBytes);
  std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
}

// Like `memcpy`, but short copies need no call.
inline void copy_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes >= kVectorBytes) {
    for (int64_t offset = 0; offset < bytes - kVectorBytes; offset += kVectorBytes) {
      store(to + offset, load<Bytes>(from + offset));
    }
    store(to + bytes - kVectorBytes, load<Bytes>(from + bytes - kVectorBytes));
  } else if (bytes >= 16) {
    copy_both_ends<16>(to, from, bytes);
  } else if (bytes >= 8) {
    copy_both_ends<8>(to, from, bytes);
  } else if (bytes >= 4) {
    copy_both_ends<4>(to, from, bytes);
  } else if (bytes >= 2) {
    copy_both_ends<2>(to, from, bytes);
  } else if (bytes) {
    *to = *from;
  }
}

// Writes exactly `bytes`, which hold a whole number of the values that `pattern` repeats.
inline void fill_bytes(std::byte* to, const Bytes& pattern, int64_t bytes) {
  if (bytes < kVectorBytes)
    return copy_bytes(to, reinterpret_cast<const std::byte*>(&pattern), bytes);
  for (int64_t offset = 0; offset < bytes - kVectorBytes; offset += kVectorBytes) {
    store(to + offset, pattern);
  }
  store(to + bytes - kVectorBytes, pattern);
}

// Asks for what lies ahead of `place`. That may be outside the buffer, since nothing is read.
inline void prefetch(const void* place, uint64_t ahead = kPrefetchBytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(place) + ahead));
  // GCC takes a function that only prefetches for one with no effect, and deletes the calls of it.
  asm volatile("");
}

inline bool rarely(bool condition) { return __builtin_expect(condition, false); }

}  // namespace xla_ops
