// Lets XLA call the C interface, through its foreign function interface.

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "interface.h"
#include "messages.h"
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
    case ffi::PRED: return as('b', 1);
    case ffi::S8: return as('i', 1);
    case ffi::U8: return as('u', 1);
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
    case ffi::BF16: return as('E', 2);
    default: return as('V', 1);
  }  // clang-format on
}

int64_t bytes_of(const XlaOpsBuffer& buffer) {
  return std::accumulate(buffer.shape, buffer.shape + buffer.rank, buffer.item_bytes,
                         std::multiplies<>{});
}

void schedule(void* threads, void (*work)(void*), void* argument) {
  static_cast<ffi::ThreadPool*>(threads)->Schedule([=] { work(argument); });
}

using Integers = ffi::Span<const int64_t>;

ffi::Error run(XlaOpsKernel* kernel, ffi::ThreadPool& threads, const XlaOpsBuffer* buffers,
               int64_t buffer_count, const int64_t* integers, int64_t integer_count) {
  const XlaOpsCall arguments{buffers, buffer_count, integers, integer_count,
                             XlaOpsPool{threads.num_threads(), schedule, &threads, nullptr}};
  const XlaOpsStatus status = kernel(&arguments);
  if (status.code == XLA_OPS_OK) return ffi::Error::Success();
  const auto code = status.code == XLA_OPS_OUT_OF_MEMORY ? ffi::ErrorCode::kResourceExhausted
                                                         : ffi::ErrorCode::kInvalidArgument;
  return ffi::Error(code, std::string("xla_ops: ") + status.message);
}

ffi::Error call(XlaOpsKernel* kernel, ffi::ThreadPool threads, ffi::RemainingArgs inputs,
                ffi::RemainingRets results, Integers integers) {
  std::vector<XlaOpsBuffer> buffers;
  buffers.reserve(inputs.size() + results.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    buffers.push_back(described(*inputs.get<ffi::AnyBuffer>(index)));
  }
  for (size_t index = 0; index < results.size(); ++index) {
    buffers.push_back(described(**results.get<ffi::AnyBuffer>(index)));
    xla_ops_ask_for_huge_pages(buffers.back().data, bytes_of(buffers.back()));
  }
  return run(kernel, threads, buffers.data(), buffers.size(), integers.begin(), integers.size());
}

auto bind() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attr<Integers>(
      "integers");
}

// Fails for the first fault. The inputs are counts or offsets, indices, or both, with a row for
// each example of the `batch`. `of_runs` and `of_indices` are the integers of each check, or are
// empty if it has no input.
ffi::Error check(ffi::ThreadPool threads, ffi::RemainingArgs inputs, Integers batch,
                 Integers of_runs, Integers of_indices, std::string_view messages) {
  const std::pair<XlaOpsKernel*, Integers> checks[] = {{xla_ops_check_runs, of_runs},
                                                       {xla_ops_check_indices, of_indices}};
  std::vector<std::array<int64_t, 2>> extents;
  size_t next_input = 0;
  for (const auto& [kernel, limits] : checks) {
    if (limits.size() == 0) continue;
    const auto input = inputs.get<ffi::AnyBuffer>(next_input++);
    if (!input.has_value() || input->dimensions().size() != 2) {
      return ffi::Error::InvalidArgument("xla_ops: a check needs a row for each example");
    }
    const XlaOpsBuffer table = described(*input);
    // Unless runs have set the extents, all of the ids are checked.
    extents.resize(table.shape[0], {0, table.shape[1]});
    int64_t finding[XLA_OPS_FINDING_LENGTH];
    const int64_t shapes[] = {table.shape[0], 2, XLA_OPS_FINDING_LENGTH};
    const XlaOpsBuffer buffers[] = {
        table, {extents.data(), shapes, 2, 8, 'i'}, {finding, shapes + 2, 1, 8, 'i'}};
    const ffi::Error error = run(kernel, threads, buffers, 3, limits.begin(), limits.size());
    if (error.failure()) return error;
    if (finding[XLA_OPS_FAULT] >= 0) {
      return ffi::Error::InvalidArgument(xla_ops::message_for(finding, batch, messages));
    }
  }
  return ffi::Error::Success();
}

}  // namespace

#define HANDLER(name, kernel) \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(name, [](auto... given) { return call(kernel, given...); }, bind())

// Compiled programs call these by name. When a handler's operands or meaning change, raise its
// version, so that a stale program fails to load.
#pragma GCC visibility push(default)
HANDLER(xla_ops_expand_v2, xla_ops_expand);
HANDLER(xla_ops_sum_runs_v3, xla_ops_sum_runs);
HANDLER(xla_ops_max_runs_v3, xla_ops_max_runs);
HANDLER(xla_ops_min_runs_v3, xla_ops_min_runs);
HANDLER(xla_ops_pack_v2, xla_ops_pack);
HANDLER(xla_ops_unpack_v2, xla_ops_unpack);
HANDLER(xla_ops_ids_v2, xla_ops_ids);
HANDLER(xla_ops_positions_v2, xla_ops_positions);
HANDLER(xla_ops_total_v2, xla_ops_total);
HANDLER(xla_ops_bounds_v2, xla_ops_bounds);
HANDLER(xla_ops_counts_between_v1, xla_ops_counts_between);
HANDLER(xla_ops_turn_v2, xla_ops_turn);
HANDLER(xla_ops_shift_v2, xla_ops_shift);
HANDLER(xla_ops_edge_shift_transpose_v2, xla_ops_edge_shift_transpose);
HANDLER(xla_ops_cumsum_v3, xla_ops_cumsum);
HANDLER(xla_ops_gather_sum_v3, xla_ops_gather_sum);
HANDLER(xla_ops_scatter_sum_v3, xla_ops_scatter_sum);
HANDLER(xla_ops_gather_dot_v3, xla_ops_gather_dot);
HANDLER(xla_ops_scatter_each_v2, xla_ops_scatter_each);
HANDLER(xla_ops_gather_max_v1, xla_ops_gather_max);
HANDLER(xla_ops_gather_min_v1, xla_ops_gather_min);
HANDLER(xla_ops_gather_arg_extreme_v1, xla_ops_gather_arg_extreme);
HANDLER(xla_ops_scatter_to_ties_v1, xla_ops_scatter_to_ties);
HANDLER(xla_ops_cumprod_v1, xla_ops_cumprod);
HANDLER(xla_ops_recurrence_v1, xla_ops_recurrence);
HANDLER(xla_ops_softmax_v1, xla_ops_softmax);
HANDLER(xla_ops_softmax_derivative_v1, xla_ops_softmax_derivative);
HANDLER(xla_ops_logsumexp_v1, xla_ops_logsumexp);
HANDLER(xla_ops_group_v2, xla_ops_group);
HANDLER(xla_ops_id_positions_v2, xla_ops_id_positions);
XLA_FFI_DEFINE_HANDLER_SYMBOL(xla_ops_check_v1, check,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .Attr<Integers>("batch")
                                  .Attr<Integers>("of_runs")
                                  .Attr<Integers>("of_indices")
                                  .Attr<std::string_view>("messages"));

// The jaxlib whose headers these were built with.
extern "C" const char* xla_ops_jaxlib_version() { return XLA_OPS_JAXLIB_VERSION; }
#pragma GCC visibility pop
