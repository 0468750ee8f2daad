// Rolls and shifts planes, each example's by its own offsets.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "parallel.h"
#include "planes.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// What takes the place of the cells that leave.
enum class Boundary : int64_t { kWrap, kEdge, kConstant };

// Any `offset` as one within `length` of 0 that has the same effect. A roll's is not negative.
inline int64_t reduced(int64_t offset, int64_t length, Boundary boundary) {
  if (boundary != Boundary::kWrap) return std::clamp(offset, -length, length);
  return offset % length + (offset % length < 0 ? length : 0);
}

// Fills `bytes` with copies of one cell.
inline void repeat_cell(std::byte* to, const std::byte* cell, int64_t cell_bytes, int64_t bytes) {
  copy_bytes(to, cell, cell_bytes);
  for (int64_t done = cell_bytes; done < bytes; done *= 2) {
    copy_bytes(to + done, to, std::min(done, bytes - done));
  }
}

// Writes the bytes `first` to `last - 1` of rows that have `length` bytes and move by `offset`.
struct RowMover {
  int64_t length, cell_bytes, offset, first, last;
  Boundary boundary;
  Bytes pattern;

  // `from` is null for a row that has no source.
  void operator()(std::byte* to, const std::byte* from) const {
    if (!from) return fill_bytes(to + first, pattern, last - first);
    const int64_t start = std::clamp(offset, first, last);
    const int64_t stop = std::clamp(length + offset, first, last);
    if (first < start) enter(to, first, start, from, 0);
    if (start < stop) copy_bytes(to + start, from + (start - offset), stop - start);
    if (stop < last) enter(to, stop, last, from, length - cell_bytes);
  }

  void enter(std::byte* to, int64_t start, int64_t stop, const std::byte* from,
             int64_t edge) const {
    if (boundary == Boundary::kConstant) return fill_bytes(to + start, pattern, stop - start);
    if (boundary == Boundary::kEdge) {
      return repeat_cell(to + start, from + edge, cell_bytes, stop - start);
    }
    copy_bytes(to + start, from + (start - offset + length), stop - start);
  }
};

// `offsets` has a pair for each example: along the rows, and along the columns. `pattern` repeats
// the value that enters, whose size divides that of a cell.
inline void shift(const Pool& pool, const Planes& planes, const int32_t* offsets, Boundary boundary,
                  Bytes pattern, const std::byte* x, std::byte* result) {
  const int64_t cell = planes.cell_bytes, row_bytes = planes.columns * cell;
  const int64_t rows = planes.rows, between = planes.between;
  const int64_t per_example = planes.lines * rows * between;

  // Writes the bytes `first` to `last - 1` of the rows from `index` to `end - 1`.
  const auto move_rows = [=](int64_t index, int64_t end, int64_t first, int64_t last) {
    int64_t row = index / between % rows, middle = index % between;
    for (int64_t example = index / per_example; index < end; ++example) {
      const int64_t down = reduced(read_once(offsets + 2 * example), rows, boundary);
      const int64_t across =
          reduced(read_once(offsets + 2 * example + 1), planes.columns, boundary);
      const RowMover move{row_bytes, cell, across * cell, first, last, boundary, pattern};
      for (const int64_t stop = std::min(end, (example + 1) * per_example); index < stop; ++index) {
        int64_t source = row - down;
        if (boundary == Boundary::kWrap && source < 0) source += rows;
        if (boundary == Boundary::kEdge) source = std::clamp<int64_t>(source, 0, rows - 1);
        const bool exists = 0 <= source && source < rows;
        move(result + index * row_bytes,
             exists ? x + (index + (source - row) * between) * row_bytes : nullptr);
        if (++middle < between) continue;
        middle = 0;
        if (++row == rows) row = 0;
      }
    }
  };
  const int64_t piece_bytes = divide_up(kTaskBytes, cell) * cell;
  const int64_t pieces = divide_up(row_bytes, piece_bytes);
  const int64_t group = std::max<int64_t>(kTaskBytes / row_bytes, 1);
  const int64_t count = planes.examples * per_example * pieces;
  parallel_groups(pool, count, group, [&](int64_t first, int64_t last) {
    const int64_t skipped = first % pieces * piece_bytes;
    move_rows(first / pieces, divide_up(last, pieces), skipped,
              std::min(skipped + piece_bytes, row_bytes));
  });
}

}  // namespace xla_ops
