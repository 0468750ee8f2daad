// Unpacks a call of the C interface for a C++ function, and turns its failures into a status.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <new>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "interface.h"
#include "kernels/parallel.h"

namespace xla_ops {

struct InvalidArgument {
  const char* message;
};

// Call this before the kernel starts, and never from one of its tasks.
inline void require(bool condition, const char* message) {
  if (!condition) throw InvalidArgument{message};
}

inline int64_t product(const int64_t* factors, int64_t count, int64_t result = 1) {
  for (int64_t index = 0; index < count; ++index) {
    require(factors[index] >= 0 && !__builtin_mul_overflow(result, factors[index], &result),
            "a length is negative or too large");
  }
  return result;
}

struct Array : XlaOpsBuffer {
  // The length of an axis.
  int64_t operator[](int64_t axis) const {
    require(axis < rank, "a buffer has too few axes");
    return shape[axis];
  }
  int64_t size() const { return product(shape, rank); }
  int64_t size_in_bytes() const { return product(shape, rank, item_bytes); }
  bool is(char wanted_kind, int64_t bytes) const {
    return kind == wanted_kind && item_bytes == bytes;
  }

  template <typename T = std::byte>
  T* as() const {
    require(reinterpret_cast<uintptr_t>(data) % alignof(T) == 0, "a buffer is not aligned");
    return static_cast<T*>(data);
  }

  void require_shape(std::initializer_list<int64_t> lengths) const {
    require(std::equal(lengths.begin(), lengths.end(), shape, shape + rank),
            "the buffers' shapes do not agree");
  }
  void require_dtype_of(const Array& other) const {
    require(is(other.kind, other.item_bytes), "the buffers' dtypes do not agree");
  }
};

// What a kernel gets beside its buffers.
struct Context {
  Pool pool;
  const int64_t* integers;

  bool flag(int64_t place) const {
    require(static_cast<uint64_t>(integers[place]) < 2, "a flag must be 0 or 1");
    return integers[place];
  }
};

// Threads that end with the call. A pool that outlived it would be broken in a forked process.
inline Pool new_threads(int64_t count) {
  const auto threads = std::make_shared<std::vector<std::thread>>();
  const auto start = [threads](std::function<void()> work) {
    try {
      threads->emplace_back(std::move(work));
    } catch (const std::system_error&) {
      // The system allows no more threads, so the others do this one's share.
    }
  };
  const auto join = [threads] {
    for (; !threads->empty(); threads->pop_back()) threads->back().join();
  };
  return {count, start, join};
}

inline Pool pool_of(const XlaOpsPool& pool) {
  using Work = std::function<void()>;
  if (pool.threads < 2) return {1, nullptr};
  if (pool.team) {
    // The whole team runs, however little work there is, since OpenMP ends the threads left out.
    return {pool.threads, nullptr, nullptr, [&pool](const Work& work) {
              const auto run = [](void* work) { (*static_cast<Work*>(work))(); };
              pool.team(run, const_cast<Work*>(&work), pool.threads, 0);
            }};
  }
  if (!pool.schedule) return new_threads(pool.threads);
  const auto run_once = [](void* work) { (*std::unique_ptr<Work>(static_cast<Work*>(work)))(); };
  return {pool.threads, [&pool, run_once](Work work) {
            pool.schedule(pool.context, run_once, new Work(std::move(work)));
          }};
}

template <typename Kernel, size_t... kPlace>
void call_with_arrays(const XlaOpsCall& call, Kernel kernel, std::index_sequence<kPlace...>) {
  const Array arrays[] = {Array{call.buffers[kPlace]}...};
  if (arrays[sizeof...(kPlace) - 1].size() == 0) return;
  for (const Array& array : arrays) {
    require(array.data && array.size_in_bytes() > 0, "a buffer is empty");
  }
  kernel(Context{pool_of(call.pool), call.integers}, arrays[kPlace]...);
}

// Calls `kernel` with one `Array` for each buffer. It takes `integer_count` integers.
template <typename... Arrays>
XlaOpsStatus run(const XlaOpsCall* call, void (*kernel)(const Context&, Arrays...),
                 int64_t integer_count = 0) {
  try {
    require(call->buffer_count == sizeof...(Arrays), "wrong number of buffers");
    require(call->integer_count == integer_count, "wrong number of integers");
    call_with_arrays(*call, kernel, std::index_sequence_for<Arrays...>{});
  } catch (const InvalidArgument& error) {
    return {XLA_OPS_INVALID_ARGUMENT, error.message};
  } catch (const std::bad_alloc&) {
    return {XLA_OPS_OUT_OF_MEMORY, "out of memory"};
  }
  return {XLA_OPS_OK, ""};
}

}  // namespace xla_ops
