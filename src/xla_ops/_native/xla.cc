// Lets XLA call the C interface, through its foreign function interface.

#include <cstdint>
#include <string>
#include <vector>

#include "interface.h"
#include "xla/ffi/api/ffi.h"

namespace {

namespace ffi = xla::ffi;

// A later XLA has types that these headers lack, for which `ffi::ByteWidth` is undefined. The
// caller passes such a type only if it is one byte wide.
XlaOpsBuffer described(ffi::AnyBuffer buffer) {
  const auto shape = buffer.dimensions();
  const auto as = [&](char kind, int64_t item_bytes) {
    const auto rank = static_cast<int64_t>(shape.size());
    return XlaOpsBuffer{buffer.untyped_data(), shape.begin(), rank, item_bytes, kind};
  };
  switch (buffer.element_type()) {  // clang-format off
    case ffi::S16: return as('i', 2);
    case ffi::S32: return as('i', 4);
    case ffi::S64: return as('i', 8);
    case ffi::U16: return as('u', 2);
    case ffi::U32: return as('u', 4);
    case ffi::U64: return as('u', 8);
    case ffi::F16: return as('f', 2);
    case ffi::F32: return as('f', 4);
    case ffi::F64: return as('f', 8);
    case ffi::C64: return as('c', 8);
    case ffi::C128: return as('c', 16);
    case ffi::BF16: return as('V', 2);
    default: return as('V', 1);
  }  // clang-format on
}

// The kernel's integers. A new handler takes them in the attribute `integers`. The handlers that
// were released with `planes`, `size` and `entering` keep those.
std::vector<int64_t> integers_in(ffi::Dictionary attributes) {
  std::vector<int64_t> integers;
  for (const char* name : {"planes", "integers"}) {
    if (!attributes.contains(name)) continue;
    const auto array = attributes.get<ffi::Span<const int64_t>>(name);
    if (array.has_value()) integers.insert(integers.end(), array->begin(), array->end());
  }
  for (const char* name : {"size", "entering"}) {
    if (attributes.contains<int64_t>(name)) integers.push_back(*attributes.get<int64_t>(name));
  }
  return integers;
}

void schedule(void* threads, void (*work)(void*), void* argument) {
  static_cast<ffi::ThreadPool*>(threads)->Schedule([=] { work(argument); });
}

ffi::Error call(XlaOpsKernel* kernel, ffi::ThreadPool threads, ffi::RemainingArgs inputs,
                ffi::RemainingRets results, ffi::Dictionary attributes) {
  std::vector<XlaOpsBuffer> buffers;
  buffers.reserve(inputs.size() + results.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    buffers.push_back(described(*inputs.get<ffi::AnyBuffer>(index)));
  }
  for (size_t index = 0; index < results.size(); ++index) {
    buffers.push_back(described(**results.get<ffi::AnyBuffer>(index)));
  }
  const std::vector<int64_t> integers = integers_in(attributes);
  const XlaOpsCall arguments{buffers.data(), static_cast<int64_t>(buffers.size()), integers.data(),
                             static_cast<int64_t>(integers.size()),
                             XlaOpsPool{threads.num_threads(), schedule, &threads}};
  const XlaOpsStatus status = kernel(&arguments);
  if (status.code == XLA_OPS_OK) return ffi::Error::Success();
  const auto code = status.code == XLA_OPS_OUT_OF_MEMORY ? ffi::ErrorCode::kResourceExhausted
                                                         : ffi::ErrorCode::kInvalidArgument;
  return ffi::Error(code, std::string("xla_ops: ") + status.message);
}

auto bind() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attrs();
}

}  // namespace

#define HANDLER(name, kernel) \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(name, [](auto... given) { return call(kernel, given...); }, bind())

// Stored programs call these by name, so a handler's operands and meaning never change. To change
// them, add a handler with the next version.
#pragma GCC visibility push(default)
HANDLER(xla_ops_expand_v1, xla_ops_expand);
HANDLER(xla_ops_sum_runs_v1, xla_ops_sum_runs);
HANDLER(xla_ops_max_runs_v1, xla_ops_max_runs);
HANDLER(xla_ops_min_runs_v1, xla_ops_min_runs);
HANDLER(xla_ops_pack_v1, xla_ops_pack);
HANDLER(xla_ops_unpack_v1, xla_ops_unpack);
HANDLER(xla_ops_ids_v1, xla_ops_ids);
HANDLER(xla_ops_positions_v1, xla_ops_positions);
HANDLER(xla_ops_total_v1, xla_ops_total);
HANDLER(xla_ops_bounds_v1, xla_ops_bounds);
HANDLER(xla_ops_turn_v1, xla_ops_turn);
HANDLER(xla_ops_slide_v1, xla_ops_shift);
HANDLER(xla_ops_pile_v1, xla_ops_edge_shift_transpose);
HANDLER(xla_ops_cumsum_v1, xla_ops_cumsum);
HANDLER(xla_ops_gather_sum_v1, xla_ops_gather_sum);
HANDLER(xla_ops_scatter_sum_v1, xla_ops_scatter_sum);
HANDLER(xla_ops_gather_dot_v1, xla_ops_gather_dot);
HANDLER(xla_ops_group_v1, xla_ops_group);
HANDLER(xla_ops_id_positions_v1, xla_ops_id_positions);

// The jaxlib whose headers these were built with.
extern "C" const char* xla_ops_jaxlib_version() { return XLA_OPS_JAXLIB_VERSION; }
#pragma GCC visibility pop
