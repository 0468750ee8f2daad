// Binds the kernels to XLA's foreign function interface.
//
// `counts` is (examples, length). Data is (examples, lines, length or size, width). A handler's
// name ends in a version, which changes whenever its operands or its meaning do.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <utility>

#include "expand.h"
#include "reduce.h"
#include "runs.h"
#include "xla/ffi/api/ffi.h"

namespace xla_ops {
namespace {

namespace ffi = xla::ffi;
using Input = ffi::AnyBuffer;
using Output = ffi::Result<ffi::AnyBuffer>;

template <typename T>
T* data(Input buffer) {
  return static_cast<T*>(buffer.untyped_data());
}

// Calls `kernel(pool, runs)` with the type of the counts resolved.
template <typename Kernel>
ffi::Error run(ffi::ThreadPool threads, Input counts, int64_t lines, int64_t size, Kernel kernel) {
  const Pool pool{threads.num_threads(),
                  [&](std::function<void()> work) { threads.Schedule(std::move(work)); }};
  const int64_t examples = counts.dimensions()[0], length = counts.dimensions()[1];
  try {
    if (counts.element_type() == ffi::S32) {
      kernel(pool, Runs<int32_t>{data<int32_t>(counts), examples, lines, length, size});
    } else if (counts.element_type() == ffi::S64) {
      kernel(pool, Runs<int64_t>{data<int64_t>(counts), examples, lines, length, size});
    } else {
      return ffi::Error::InvalidArgument("xla_ops: counts must be int32 or int64");
    }
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "xla_ops: out of memory");
  }
  return ffi::Error::Success();
}

// `padding` is (examples, width).
ffi::Error Expand(ffi::ThreadPool threads, Input x, Input counts, Input padding, Output result) {
  const auto shape = result->dimensions();
  const int64_t row_bytes = shape[3] * ffi::ByteWidth(x.element_type());
  if (row_bytes > kWidestRowBytes) return ffi::Error::InvalidArgument("xla_ops: rows too wide");
  return run(threads, counts, shape[1], shape[2], [&](const Pool& pool, const auto& runs) {
    expand(pool, runs, row_bytes, data<std::byte>(x), data<std::byte>(padding),
           data<std::byte>(*result));
  });
}

ffi::Error SumRuns(ffi::ThreadPool threads, Input expanded, Input counts, Output result) {
  const ffi::DataType type = expanded.element_type(), real = ffi::ToReal(type);
  if (real != ffi::F32 && real != ffi::F64) {
    return ffi::Error::InvalidArgument("xla_ops: sums need floats of 32 or 64 bits");
  }
  const auto shape = expanded.dimensions();
  const int64_t width = shape[3] * (type == real ? 1 : 2);
  return run(threads, counts, shape[1], shape[2], [&](const Pool& pool, const auto& runs) {
    if (real == ffi::F32) {
      reduce<Sum<float>>(pool, runs, width, data<float>(expanded), data<float>(*result));
    } else {
      reduce<Sum<double>>(pool, runs, width, data<double>(expanded), data<double>(*result));
    }
  });
}

// Calls `kernel` with the data of `result`, whose integers have 32 or 64 bits, as unsigned ones.
template <typename Kernel>
void with_indices(Output result, Kernel kernel) {
  if (ffi::ByteWidth(result->element_type()) == 4) return kernel(data<uint32_t>(*result));
  kernel(data<uint64_t>(*result));
}

// `result` is (examples, size), and `padding` is (examples,) in the same type.
ffi::Error Ids(ffi::ThreadPool threads, Input counts, Input padding, Output result) {
  return run(threads, counts, 1, result->dimensions()[1], [&](const Pool& pool, const auto& runs) {
    with_indices(result, [&](auto* ids) {
      number_runs(pool, runs, static_cast<decltype(ids)>(padding.untyped_data()), ids);
    });
  });
}

// `result` is (examples, size).
ffi::Error Positions(ffi::ThreadPool threads, Input counts, Output result) {
  return run(threads, counts, 1, result->dimensions()[1], [&](const Pool& pool, const auto& runs) {
    with_indices(result, [&](auto* positions) { number_positions(pool, runs, positions); });
  });
}

// `result` is (examples,).
ffi::Error Total(ffi::ThreadPool threads, Input counts, int64_t size, Output result) {
  return run(threads, counts, 1, size, [&](const Pool& pool, const auto& runs) {
    with_indices(result, [&](auto* sums) { sum_counts(pool, runs, sums); });
  });
}

auto bind() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Input>(); }

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_expand_v1, Expand,
                              bind().Arg<Input>().Arg<Input>().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_sum_runs_v1, SumRuns,
                              bind().Arg<Input>().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_ids_v1, Ids, bind().Arg<Input>().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_positions_v1, Positions, bind().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_total_v1, Total,
                              bind().Attr<int64_t>("size").Ret<ffi::AnyBuffer>());

// The jaxlib whose headers these were built with.
extern "C" const char* xla_ops_jaxlib_version() { return XLA_OPS_JAXLIB_VERSION; }

// Whether a build for AVX2 lies beside this one, and this processor can run it.
extern "C" int xla_ops_prefers_avx2() {
#ifdef XLA_OPS_HAS_AVX2_BUILD
  return __builtin_cpu_supports("avx2");
#else
  return 0;
#endif
}
#pragma GCC visibility pop

}  // namespace xla_ops
