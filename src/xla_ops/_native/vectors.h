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

// Asks for what lies ahead of `place`. That may be outside the buffer, since nothing is read.
inline void prefetch(const void* place, int64_t ahead = kPrefetchBytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(place) + ahead));
}

inline bool rarely(bool condition) { return __builtin_expect(condition, false); }

}  // namespace xla_ops
