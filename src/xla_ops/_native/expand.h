// Writes the expanded form of runs: copies of each run's row or number, or positions within it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "parallel.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// A stamp is inked once for a run, and each press writes its next `kRows` rows, within `kBytes`.
// Whatever lands beyond the run is overwritten by the runs that follow. Given `kSpare` more runs
// after this one, `quick_ink` may read into them.

// A stamp for rows that are one integer wide, and so fill a vector.
template <typename Bits>
struct Splat {
  using Ink = Vector<Bits>;
  static constexpr int64_t kBytes = kPressBytes, kRows = kBytes / sizeof(Bits), kSpare = 0;
  static constexpr int64_t row_bytes = sizeof(Bits);

  static void press(std::byte* to, Ink ink) {
    for (int64_t offset = 0; offset < kBytes; offset += kVectorBytes) store(to + offset, ink);
  }
};

template <typename Bits>
struct ValueStamp : Splat<Bits> {
  const std::byte *x, *padding;

  auto quick_ink(int64_t run) const { return splat(load<Bits>(x + run * sizeof(Bits))); }
  auto ink(int64_t run, int64_t) const { return quick_ink(run); }
  auto padding_ink() const { return splat(load<Bits>(padding)); }
};

// Writes each run's number within its line.
template <typename Index>
struct IdStamp : Splat<Index> {
  int64_t first_run;
  Index padding;

  auto quick_ink(int64_t run) const { return splat(static_cast<Index>(run - first_run)); }
  auto ink(int64_t run, int64_t) const { return quick_ink(run); }
  auto padding_ink() const { return splat(padding); }
};

// Counts from 0 in each run, and leaves the padding 0.
template <typename Index>
struct PositionStamp {
  struct Ink {
    Vector<Index> next, step;
  };
  static constexpr int64_t kBytes = kPressBytes, kRows = kBytes / sizeof(Index), kSpare = 0;
  static constexpr int64_t row_bytes = sizeof(Index);

  Ink quick_ink(int64_t run) const { return ink(run, 0); }
  Ink ink(int64_t, int64_t begun) const {
    return {lane_numbers<Index>() + static_cast<Index>(begun), splat<Index>(kLanes<Index>)};
  }
  Ink padding_ink() const { return {splat<Index>(0), splat<Index>(0)}; }
  static void press(std::byte* to, Ink& ink) {
    for (int64_t offset = 0; offset < kBytes; offset += kVectorBytes, ink.next += ink.step) {
      store(to + offset, ink.next);
    }
  }
};

// For rows of at most `kInkBytes`. Each is stored as that many, which overlap the next row.
template <int64_t kInkBytes>
struct RowStamp {
  static constexpr int64_t kPartBytes = std::min(kInkBytes, kVectorBytes);
  using Part = Vector<uint8_t, kPartBytes>;
  using Ink = std::array<Part, kInkBytes / kPartBytes>;
  static constexpr int64_t kRows = kPressBytes / kInkBytes, kBytes = kRows * kInkBytes;
  static constexpr int64_t kSpare = kInkBytes;
  int64_t row_bytes;
  const std::byte *x, *x_end, *padding;

  Ink quick_ink(int64_t run) const { return read(x + run * row_bytes); }
  Ink ink(int64_t run, int64_t) const {
    const std::byte* row = x + run * row_bytes;
    return rarely(x_end - row < kInkBytes) ? read_exactly(row) : read(row);
  }
  Ink padding_ink() const { return read_exactly(padding); }
  void press(std::byte* to, const Ink& ink) const {
    for (int64_t row = 0; row < kRows; ++row, to += row_bytes) {
      for (size_t part = 0; part < ink.size(); ++part) store(to + part * kPartBytes, ink[part]);
    }
  }

  static Ink read(const std::byte* row) {
    Ink ink;
    for (size_t part = 0; part < ink.size(); ++part) {
      ink[part] = load<Part>(row + part * kPartBytes);
    }
    return ink;
  }
  Ink read_exactly(const std::byte* row) const {
    std::byte copy[kInkBytes] = {};
    std::memcpy(copy, row, row_bytes);
    return read(copy);
  }
};

// Visits the runs of one stretch with a stamp, and writes nothing outside that stretch.
template <typename Stamp>
struct Stamper {
  static constexpr int64_t spare = Stamp::kSpare;
  Stamp stamp;
  std::byte* result;
  int64_t head;
  int64_t margin;  // A press from this position on could pass the end of the stretch.

  void short_run(int64_t index, int64_t position, int64_t) const {
    auto ink = stamp.quick_ink(index);
    std::byte* to = result + position * stamp.row_bytes;
    prefetch(to);
    stamp.press(to, ink);
    for (int64_t row = Stamp::kRows; row < head; row += Stamp::kRows) {
      prefetch(to += Stamp::kRows * stamp.row_bytes);
      stamp.press(to, ink);
    }
  }
  void run(int64_t index, int64_t position, int64_t count) const {
    resume(index, position, count, 0);
  }
  void resume(int64_t index, int64_t position, int64_t count, int64_t begun) const {
    write(stamp.ink(index, begun), position, position + count);
  }
  void pad(int64_t position, int64_t count) const {
    write(stamp.padding_ink(), position, position + count);
  }

  void write(typename Stamp::Ink ink, int64_t position, int64_t end) const {
    for (; position < std::min(end, margin); position += Stamp::kRows) {
      stamp.press(result + position * stamp.row_bytes, ink);
    }
    for (std::byte proof[Stamp::kBytes]; position < end; position += Stamp::kRows) {
      stamp.press(proof, ink);
      const int64_t rows = std::min(Stamp::kRows, end - position);
      std::memcpy(result + position * stamp.row_bytes, proof, rows * stamp.row_bytes);
    }
  }
};

template <typename Count, typename StampFor>
void stamp_runs(const Pool& pool, const Runs<Count>& runs, void* result, StampFor stamp_for) {
  using Stamp = decltype(stamp_for(0));
  const int64_t row_bytes = stamp_for(0).row_bytes;
  const auto stretches = divide(pool, runs, row_bytes, 1);
  parallel_for(pool, stretches.size(), [&](int64_t index) {
    const Stretch& stretch = stretches[index];
    const int64_t end = (stretch.last_line - 1) * runs.size + stretch.to.position;
    const int64_t margin = end - divide_up(Stamp::kBytes, row_bytes);
    const int64_t head = head_rows(stretch, row_bytes, Stamp::kRows);
    walk(runs, stretch, [&](int64_t example) {
      return Stamper<Stamp>{stamp_for(example), static_cast<std::byte*>(result), head, margin};
    });
  });
}

// `x` has a row for each run of each line, and `padding` one for each example. A row has at most
// `kWidestRowBytes`.
template <typename Count>
void expand(const Pool& pool, const Runs<Count>& runs, int64_t row_bytes, const std::byte* x,
            const std::byte* padding, std::byte* result) {
  const std::byte* x_end = x + runs.examples * runs.lines * runs.length * row_bytes;
  const auto as_values = [&](auto bits) {
    stamp_runs(pool, runs, result, [=](int64_t example) {
      return ValueStamp<decltype(bits)>{{}, x, padding + example * row_bytes};
    });
  };
  const auto as_rows = [&](auto stamp) {
    stamp_runs(pool, runs, result, [=](int64_t example) {
      return decltype(stamp){row_bytes, x, x_end, padding + example * row_bytes};
    });
  };
  if (row_bytes == 1) return as_values(uint8_t{});
  if (row_bytes == 2) return as_values(uint16_t{});
  if (row_bytes == 4) return as_values(uint32_t{});
  if (row_bytes == 8) return as_values(uint64_t{});
  if (row_bytes <= 16) return as_rows(RowStamp<16>{});
  if (row_bytes <= 32) return as_rows(RowStamp<32>{});
  as_rows(RowStamp<kWidestRowBytes>{});
}

// These two take one line for each example. `Index` is unsigned, so that it may wrap.
template <typename Count, typename Index>
void number_runs(const Pool& pool, const Runs<Count>& runs, const Index* padding, Index* result) {
  stamp_runs(pool, runs, result, [&](int64_t example) {
    return IdStamp<Index>{{}, example * runs.length, padding[example]};
  });
}

template <typename Count, typename Index>
void number_positions(const Pool& pool, const Runs<Count>& runs, Index* result) {
  stamp_runs(pool, runs, result, [](int64_t) { return PositionStamp<Index>{}; });
}

}  // namespace xla_ops
