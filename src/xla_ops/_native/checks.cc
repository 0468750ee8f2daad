// For each check of the C interface: checks the buffers, and picks the kernel for their dtypes.

#include <cstdint>
#include <type_traits>

#include "calls.h"
#include "dtypes.h"
#include "interface.h"
#include "kernels/check.h"

namespace xla_ops {
namespace {

// Calls `find(integers, extents)`, and stores what it finds.
template <typename Find>
void with_finding(Array integers, Array extents, Array finding, Find find) {
  integers.require_shape({extents[0], integers[1]});
  extents.require_shape({integers[0], 2});
  finding.require_shape({XLA_OPS_FINDING_LENGTH});
  require(extents.is('i', 8) && finding.is('i', 8), "extents and findings must be int64");
  Extent* spans = extents.as<Extent>();
  int64_t* fields = finding.as<int64_t>();
  const auto search = [&](const auto* data) {
    using Bits = std::decay_t<decltype(*data)>;
    const Finding found =
        find(Integers<Bits>{data, integers[0], integers[1], integers.kind == 'i'}, spans);
    fields[XLA_OPS_FAULT] = static_cast<int64_t>(found.fault);
    fields[XLA_OPS_EXAMPLE] = found.example;
    fields[XLA_OPS_PLACE] = found.place;
    fields[XLA_OPS_VALUE_HIGH] = static_cast<int64_t>(found.value >> 64);
    fields[XLA_OPS_VALUE_LOW] = static_cast<int64_t>(found.value);
  };
  if (integers.is('u', 1)) return search(integers.as<uint8_t>());
  with_indices(integers, search);
}

void CheckRuns(const Context& context, Array integers, Array extents, Array finding) {
  const RunLimits limits{context.flag(0), context.integers[1], context.integers[2],
                         context.integers[3]};
  require(limits.capacity >= 0 && limits.longest >= 0, "a limit is negative");
  // Then no product of a sum can overflow.
  const bool may_share = !limits.from_offsets && integers[1] == 1;
  require(limits.runs_per_count == 1 || (may_share && uint64_t(limits.runs_per_count) >> 62 == 0),
          "only a single count may serve several runs");
  with_finding(integers, extents, finding, [&](const auto& typed, Extent* spans) {
    return check_runs(context.pool, typed, limits, spans);
  });
}

void CheckIndices(const Context& context, Array indices, Array extents, Array finding) {
  const IndexLimits limits{context.integers[0], context.flag(1), uint64_t(context.integers[2])};
  require(limits.stop >= 0, "a limit is negative");
  with_finding(indices, extents, finding, [&](const auto& typed, const Extent* spans) {
    return check_indices(context.pool, typed, limits, spans);
  });
}

}  // namespace
}  // namespace xla_ops

using namespace xla_ops;

XlaOpsStatus xla_ops_check_runs(const XlaOpsCall* call) { return run(call, CheckRuns, 4); }
XlaOpsStatus xla_ops_check_indices(const XlaOpsCall* call) { return run(call, CheckIndices, 3); }
