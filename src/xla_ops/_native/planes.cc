// For each dense kernel of the C interface: checks the buffers, and picks the kernel for them.

#include <cstdint>

#include "calls.h"
#include "dtypes.h"
#include "interface.h"
#include "kernels/shift.h"
#include "kernels/shift_transpose.h"
#include "kernels/turn.h"

namespace xla_ops {
namespace {

constexpr int64_t kPlaneIntegers = 6;

// Checks the buffers of a dense kernel. `operand` has `per_example` integers for each example.
Planes planes_of(const Context& context, Array x, Array operand, int64_t per_example,
                 Array result) {
  const int64_t* lengths = context.integers;
  const Planes planes{lengths[0], lengths[1], lengths[2], lengths[3], lengths[4], lengths[5]};
  result.require_dtype_of(x);
  require(product(lengths, kPlaneIntegers) == x.size_in_bytes() && result.size() == x.size() &&
              planes.cell_bytes % x.item_bytes == 0,
          "the planes do not describe the buffers");
  require(operand.is('i', 4) && operand.size() == per_example * planes.examples,
          "turns, flips and offsets must be int32, for each example");
  return planes;
}

void Turn(const Context& context, Array x, Array turns, Array result) {
  const Planes planes = planes_of(context, x, turns, 1, result);
  turn(context.pool, planes, turns.as<int32_t>(), x.as(), result.as());
}

void Flip(const Context& context, Array x, Array flips, Array result) {
  const Planes planes = planes_of(context, x, flips, 1, result);
  flip(context.pool, planes, flips.as<int32_t>(), x.as(), result.as());
}

void Shift(const Context& context, Array x, Array offsets, Array value, Array result) {
  const Planes planes = planes_of(context, x, offsets, 2, result);
  const auto boundary = static_cast<Boundary>(context.integers[kPlaneIntegers]);
  require(Boundary::kWrap <= boundary && boundary <= Boundary::kConstant, "unknown boundary");
  require_fill_value(value, x);
  shift(context.pool, planes, offsets.as<int32_t>(), boundary, repeated(value.as(), x.item_bytes),
        x.as(), result.as());
}

void EdgeShiftTranspose(const Context& context, Array x, Array offsets, Array result) {
  const Planes planes = planes_of(context, x, offsets, 2, result);
  const int32_t* steps = offsets.as<int32_t>();
  if (holds_floats(x, 4)) {
    return edge_shift_transpose(context.pool, planes, steps, x.as<float>(), result.as<float>());
  }
  require(holds_floats(x, 8), "an edge shift's transpose needs floats of 32 or 64 bits");
  edge_shift_transpose(context.pool, planes, steps, x.as<double>(), result.as<double>());
}

}  // namespace
}  // namespace xla_ops

using namespace xla_ops;

XlaOpsStatus xla_ops_turn(const XlaOpsCall* call) { return run(call, Turn, kPlaneIntegers); }
XlaOpsStatus xla_ops_flip(const XlaOpsCall* call) { return run(call, Flip, kPlaneIntegers); }
XlaOpsStatus xla_ops_shift(const XlaOpsCall* call) { return run(call, Shift, kPlaneIntegers + 1); }
XlaOpsStatus xla_ops_edge_shift_transpose(const XlaOpsCall* call) {
  return run(call, EdgeShiftTranspose, kPlaneIntegers);
}
