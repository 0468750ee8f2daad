// Binds the kernels to XLA's foreign function interface.
//
// `counts` is (examples, length). Ragged data is (examples, lines, length or size, width). A
// handler's name ends in a version, which changes whenever its operands or its meaning do.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <type_traits>
#include <utility>

#include "expand.h"
#include "pack.h"
#include "pile.h"
#include "reduce.h"
#include "runs.h"
#include "slide.h"
#include "turn.h"
#include "xla/ffi/api/ffi.h"

namespace xla_ops {
namespace {

namespace ffi = xla::ffi;
using Input = ffi::AnyBuffer;
using Int32s = ffi::Buffer<ffi::S32>;
using Lengths = ffi::Span<const int64_t>;
using Output = ffi::Result<ffi::AnyBuffer>;

template <typename T>
T* data(Input buffer) {
  return static_cast<T*>(buffer.untyped_data());
}

// A later XLA has types that these headers lack, for which `ffi::ByteWidth` is undefined. The
// caller passes such a type only if it is one byte wide.
int64_t element_bytes(Input buffer) {
  switch (buffer.element_type()) {
    case ffi::S16:
    case ffi::U16:
    case ffi::F16:
    case ffi::BF16:
      return 2;
    case ffi::S32:
    case ffi::U32:
    case ffi::F32:
      return 4;
    case ffi::S64:
    case ffi::U64:
    case ffi::F64:
    case ffi::C64:
      return 8;
    case ffi::C128:
      return 16;
    default:
      return 1;
  }
}

template <typename Kernel>
ffi::Error on_pool(ffi::ThreadPool threads, Kernel kernel) {
  try {
    kernel(Pool{threads.num_threads(),
                [&](std::function<void()> work) { threads.Schedule(std::move(work)); }});
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "xla_ops: out of memory");
  }
  return ffi::Error::Success();
}

// Calls `kernel(pool, runs)` with the type of the counts resolved.
template <typename Kernel>
ffi::Error run(ffi::ThreadPool threads, Input counts, int64_t lines, int64_t size, Kernel kernel) {
  const int64_t examples = counts.dimensions()[0], length = counts.dimensions()[1];
  const auto run_on = [&](const auto* typed) {
    using Count = std::decay_t<decltype(*typed)>;
    return on_pool(threads, [&](const Pool& pool) {
      kernel(pool, Runs<Count>{typed, examples, lines, length, size});
    });
  };
  if (counts.element_type() == ffi::S32) return run_on(data<int32_t>(counts));
  if (counts.element_type() == ffi::S64) return run_on(data<int64_t>(counts));
  return ffi::Error::InvalidArgument("xla_ops: counts must be int32 or int64");
}

// `padding` is (examples, width).
ffi::Error Expand(ffi::ThreadPool threads, Input x, Input counts, Input padding, Output result) {
  const auto shape = result->dimensions();
  const int64_t row_bytes = shape[3] * element_bytes(x);
  if (row_bytes > kWidestRowBytes) return ffi::Error::InvalidArgument("xla_ops: rows too wide");
  return run(threads, counts, shape[1], shape[2], [&](const Pool& pool, const auto& runs) {
    expand(pool, runs, row_bytes, data<std::byte>(x), data<std::byte>(padding),
           data<std::byte>(*result));
  });
}

template <typename Reducer>
ffi::Error reduce_with(ffi::ThreadPool threads, Input expanded, Input counts, Output result) {
  using T = typename Reducer::Value;
  const auto shape = expanded.dimensions();
  // A complex number is two values.
  const int64_t width = shape[3] * element_bytes(expanded) / sizeof(T);
  return run(threads, counts, shape[1], shape[2], [&](const Pool& pool, const auto& runs) {
    reduce<Reducer>(pool, runs, width, data<T>(expanded), data<T>(*result));
  });
}

ffi::Error SumRuns(ffi::ThreadPool threads, Input expanded, Input counts, Output result) {
  switch (ffi::ToReal(expanded.element_type())) {
    case ffi::F32:
      return reduce_with<Sum<float>>(threads, expanded, counts, result);
    case ffi::F64:
      return reduce_with<Sum<double>>(threads, expanded, counts, result);
    case ffi::S32:  // As unsigned numbers, integers may wrap.
    case ffi::U32:
      return reduce_with<Sum<uint32_t>>(threads, expanded, counts, result);
    case ffi::S64:
    case ffi::U64:
      return reduce_with<Sum<uint64_t>>(threads, expanded, counts, result);
    default:
      return ffi::Error::InvalidArgument("xla_ops: sums need numbers of 32 or 64 bits");
  }
}

template <bool kLargest>
ffi::Error Extremes(ffi::ThreadPool threads, Input expanded, Input counts, Output result) {
  switch (expanded.element_type()) {
    case ffi::F32:
      return reduce_with<Extreme<float, kLargest>>(threads, expanded, counts, result);
    case ffi::F64:
      return reduce_with<Extreme<double, kLargest>>(threads, expanded, counts, result);
    case ffi::S32:
      return reduce_with<Extreme<int32_t, kLargest>>(threads, expanded, counts, result);
    case ffi::S64:
      return reduce_with<Extreme<int64_t, kLargest>>(threads, expanded, counts, result);
    default:
      return ffi::Error::InvalidArgument("xla_ops: extremes need signed numbers of 32 or 64 bits");
  }
}

// `slotted` is (examples, lines, length, slot's rows, width), and `padding` is (examples,).
Slots slots_of(Input slotted, Input padding) {
  const auto shape = slotted.dimensions();
  const int64_t value_bytes = element_bytes(slotted);
  return {shape[3], shape[4] * value_bytes, value_bytes, data<std::byte>(padding)};
}

ffi::Error Pack(ffi::ThreadPool threads, Input x, Input counts, Input padding, Output result) {
  const auto shape = result->dimensions();
  return run(threads, counts, shape[1], shape[2], [&](const Pool& pool, const auto& runs) {
    pack(pool, runs, slots_of(x, padding), data<std::byte>(x), data<std::byte>(*result));
  });
}

// `bounds` is (examples, length + 1).
ffi::Error Unpack(ffi::ThreadPool threads, Input x, Input bounds, Input padding, Output result) {
  const auto shape = x.dimensions();
  return run(threads, bounds, shape[1], shape[2], [&](const Pool& pool, auto runs) {
    --runs.length;
    unpack(pool, runs, slots_of(*result, padding), data<std::byte>(x), data<std::byte>(*result));
  });
}

// Calls `kernel` with the data of `result`, whose integers have 32 or 64 bits, as unsigned ones.
template <typename Kernel>
void with_indices(Output result, Kernel kernel) {
  if (element_bytes(*result) == 4) return kernel(data<uint32_t>(*result));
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

// `result` is (examples, length + 1).
ffi::Error Bounds(ffi::ThreadPool threads, Input counts, int64_t size, Output result) {
  return run(threads, counts, 1, size, [&](const Pool& pool, const auto& runs) {
    with_indices(result, [&](auto* bounds) { find_bounds(pool, runs, bounds); });
  });
}

// Dense data keeps its own shape, since XLA can make a copy of a reshape. This is how to read it.
Planes planes_of(Lengths lengths) {
  return {lengths[0], lengths[1], lengths[2], lengths[3], lengths[4], lengths[5]};
}

// `turns` is (examples,).
ffi::Error Turn(ffi::ThreadPool threads, Input x, Int32s turns, Lengths lengths, Output result) {
  return on_pool(threads, [&](const Pool& pool) {
    turn(pool, planes_of(lengths), turns.typed_data(), data<std::byte>(x),
         data<std::byte>(*result));
  });
}

// `offsets` is (examples, 2), and `value` is one element.
ffi::Error Slide(ffi::ThreadPool threads, Input x, Int32s offsets, Input value, Lengths lengths,
                 int64_t entering, Output result) {
  const Bytes pattern = repeated(data<std::byte>(value), element_bytes(x));
  return on_pool(threads, [&](const Pool& pool) {
    slide(pool, planes_of(lengths), offsets.typed_data(), static_cast<Entering>(entering), pattern,
          data<std::byte>(x), data<std::byte>(*result));
  });
}

// `offsets` is (examples, 2).
ffi::Error Pile(ffi::ThreadPool threads, Input x, Int32s offsets, Lengths lengths, Output result) {
  const auto run_on = [&](auto* piled) {
    return on_pool(threads, [&](const Pool& pool) {
      pile(pool, planes_of(lengths), offsets.typed_data(),
           static_cast<decltype(piled)>(x.untyped_data()), piled);
    });
  };
  if (ffi::ToReal(x.element_type()) == ffi::F32) return run_on(data<float>(*result));
  if (ffi::ToReal(x.element_type()) == ffi::F64) return run_on(data<double>(*result));
  return ffi::Error::InvalidArgument("xla_ops: piles need floats of 32 or 64 bits");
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
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_bounds_v1, Bounds,
                              bind().Attr<int64_t>("size").Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_max_runs_v1, Extremes<true>,
                              bind().Arg<Input>().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_min_runs_v1, Extremes<false>,
                              bind().Arg<Input>().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_pack_v1, Pack,
                              bind().Arg<Input>().Arg<Input>().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_unpack_v1, Unpack,
                              bind().Arg<Input>().Arg<Input>().Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_turn_v1, Turn,
                              bind().Arg<Int32s>().Attr<Lengths>("planes").Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_slide_v1, Slide,
                              bind()
                                  .Arg<Int32s>()
                                  .Arg<Input>()
                                  .Attr<Lengths>("planes")
                                  .Attr<int64_t>("entering")
                                  .Ret<ffi::AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_pile_v1, Pile,
                              bind().Arg<Int32s>().Attr<Lengths>("planes").Ret<ffi::AnyBuffer>());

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
