// An array as the dense kernels see it.
#pragma once

#include <cstdint>

namespace xla_ops {

// The lengths of its axes, outermost first, none of which is 0. `rows` and `columns` are moved, and
// `between` stands for the axes that lie between those two.
struct Planes {
  int64_t examples, lines, rows, between, columns, cell_bytes;

  int64_t count() const { return examples * lines * between; }
};

}  // namespace xla_ops
