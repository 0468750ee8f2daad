// An array as the dense kernels see it.
#pragma once

#include <cstdint>

namespace xla_ops {

// The lengths of its axes, outermost first. `rows` and `columns` are those that are moved. None is
// 0.
struct Planes {
  int64_t examples, lines, rows, between, columns, cell_bytes;

  int64_t count() const { return examples * lines * between; }
};

}  // namespace xla_ops
