// The transpose of a shift that lets the nearest cell enter: cells move back, and those that would
// leave a plane are summed at its edge.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "parallel.h"
#include "planes.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

struct Sources {
  int64_t first, count;
};

// The places that a shift by `offset` fills from `place`.
inline Sources sources_of(int64_t place, int64_t length, int64_t offset) {
  const auto bounded = [=](int64_t index) { return std::clamp<int64_t>(index, 0, length); };
  const int64_t first = place == 0 ? 0 : bounded(place + offset);
  return {first, (place == length - 1 ? length : bounded(place + offset + 1)) - first};
}

// Sums a block of `rows` by `cells` cells, each of which has `width` values.
template <typename T>
void sum_cells(T* to, const T* from, int64_t width, int64_t rows, int64_t row_stride,
               int64_t cells) {
  if (rows * cells == 1) {
    return copy_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from),
                      width * sizeof(T));
  }
  for (int64_t start = 0; start < width; start += kEdgeSums) {
    const int64_t count = std::min(kEdgeSums, width - start);
    double sums[kEdgeSums] = {};  // A corner may take a whole plane, too much for a float.
    for (int64_t row = 0; row < rows; ++row) {
      const T* values = from + row * row_stride + start;
      for (int64_t cell = 0; cell < cells; ++cell, values += width) {
        for (int64_t value = 0; value < count; ++value) sums[value] += values[value];
      }
    }
    std::copy_n(sums, count, to + start);
  }
}

// `offsets` are those of the shift, as `shift` takes them.
template <typename T>
void edge_shift_transpose(const Pool& pool, const Planes& planes, const int32_t* offsets,
                          const T* x, T* result) {
  const int64_t cell = planes.cell_bytes / sizeof(T), columns = planes.columns;
  const int64_t width = columns * cell, row_stride = planes.between * width;
  const int64_t per_example = planes.lines * planes.rows * planes.between;

  const auto write_row = [=](int64_t index) {
    const int32_t* offset = offsets + index / per_example * 2;
    const int64_t row = index / planes.between % planes.rows, across = read_once(offset + 1);
    const Sources rows = sources_of(row, planes.rows, read_once(offset));
    T* to = result + index * width;
    if (!rows.count) return void(std::fill_n(to, width, T{}));
    const T* from = x + index * width + (rows.first - row) * row_stride;
    const auto edge = [&](int64_t column) {
      const Sources cells = sources_of(column, columns, across);
      sum_cells(to + column * cell, from + cells.first * cell, cell, cells.count ? rows.count : 0,
                row_stride, cells.count);
    };
    edge(0);
    if (columns == 1) return;
    // Between the edges, the columns from `start` to `stop - 1` have a source.
    const int64_t start = std::clamp<int64_t>(-across, 1, columns - 1);
    const int64_t stop = std::clamp<int64_t>(columns - across, start, columns - 1);
    std::fill(to + cell, to + start * cell, T{});
    if (start < stop) {
      sum_cells(to + start * cell, from + (start + across) * cell, (stop - start) * cell,
                rows.count, row_stride, 1);
    }
    std::fill(to + stop * cell, to + (columns - 1) * cell, T{});
    edge(columns - 1);
  };
  const int64_t group = std::max<int64_t>(kTaskBytes / (columns * planes.cell_bytes), 1);
  parallel_groups(pool, planes.examples * per_example, group, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) write_row(index);
  });
}

}  // namespace xla_ops
