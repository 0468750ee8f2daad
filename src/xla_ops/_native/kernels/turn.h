// Turns and flips planes. A cell is the few bytes that move as one, such as a pixel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "parallel.h"
#include "planes.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// Where the cell at row `i` and column `j` of a part of the result comes from.
struct Source {
  const std::byte* origin;
  int64_t down, across;

  const std::byte* at(int64_t i, int64_t j) const { return origin + i * down + j * across; }
  Source from(int64_t i, int64_t j) const { return {at(i, j), down, across}; }
};

// Rows of the result, `stride` bytes apart.
struct Tile {
  std::byte* origin;
  int64_t stride, rows, columns;

  std::byte* at(int64_t i, int64_t byte) const { return origin + i * stride + byte; }
};

// The lanes of one half of `first` and `second`, taken in turn.
template <int kHalf, typename V, size_t... kLane>
V zipped(V first, V second, std::index_sequence<kLane...>) {
  constexpr size_t kCount = sizeof...(kLane);
  return shuffled<(kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...>(first, second);
}

template <typename V, size_t... kLane>
V reversed(V lanes, std::index_sequence<kLane...>) {
  return shuffled<(sizeof...(kLane) - 1 - kLane)...>(lanes, lanes);
}

// Moves cells of `kCell` bytes as the lanes of a vector. A row's last vector overlaps the one
// before.
template <typename Lane, int64_t kCell = sizeof(Lane)>
struct ByLanes {
  using Lanes = Vector<Lane, kSquareBytes>;
  using Octets = Vector<uint8_t, kSquareBytes>;
  static constexpr int64_t kSide = kSquareBytes / sizeof(Lane);
  static constexpr auto kEach = std::make_index_sequence<kSide>{};

  // A pixel of three bytes gets a lane of four, so a whole vector reaches this many cells too far.
  static constexpr int64_t kReach = kCell == 3 ? 2 : 0;

  template <bool kIsExact>
  static Lanes load_cells(const std::byte* from) {
    Octets bytes{};
    std::memcpy(&bytes, from, kIsExact ? kSide * kCell : kSquareBytes);
    if (kCell == 3)
      bytes = shuffled<0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0>(bytes, bytes);
    return load<Lanes>(&bytes);
  }

  template <bool kIsExact>
  static void store_cells(std::byte* to, Lanes lanes) {
    auto bytes = load<Octets>(&lanes);
    if (kCell == 3)
      bytes = shuffled<0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0>(bytes, bytes);
    std::memcpy(to, &bytes, kIsExact ? kSide * kCell : kSquareBytes);
  }

  template <bool kExactLoads, bool kExactStores>
  static void transpose_square(std::byte* to, int64_t to_step, const std::byte* from,
                               int64_t from_step) {
    Lanes rows[kSide], mixed[kSide];
#pragma GCC unroll 16
    for (int row = 0; row < kSide; ++row)
      rows[row] = load_cells<kExactLoads>(from + row * from_step);
#pragma GCC unroll 4
    for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
      for (int row = 0; row < kSide / 2; ++row) {
        mixed[2 * row] = zipped<0>(rows[row], rows[row + kSide / 2], kEach);
        mixed[2 * row + 1] = zipped<1>(rows[row], rows[row + kSide / 2], kEach);
      }
#pragma GCC unroll 16
      for (int row = 0; row < kSide; ++row) rows[row] = mixed[row];
    }
#pragma GCC unroll 16
    for (int row = 0; row < kSide; ++row) store_cells<kExactStores>(to + row * to_step, rows[row]);
  }

  template <bool kExactLoads>
  static void transpose_strip(Tile strip, Source source) {
    int64_t j = 0;
    for (; j + kSide + kReach <= strip.columns; j += kSide) {
      transpose_square<kExactLoads, false>(strip.at(0, j * kCell), strip.stride, source.at(0, j),
                                           source.across);
    }
    for (; j < strip.columns; j += kSide) {
      const int64_t last = std::min(j, strip.columns - kSide);
      transpose_square<kExactLoads, kReach != 0>(strip.at(0, last * kCell), strip.stride,
                                                 source.at(0, last), source.across);
    }
  }

  // A column of `tile` is a row of the source.
  static void transpose(Tile tile, Source source) {
    if (source.down < 0) {
      source = {source.at(tile.rows - 1, 0), -source.down, source.across};
      tile = {tile.at(tile.rows - 1, 0), -tile.stride, tile.rows, tile.columns};
    }
    for (int64_t row = 0; row < tile.rows; row += kSide) {
      const bool has_room = !kReach || row + kSide + kReach <= tile.rows;
      const int64_t i = std::min(row, tile.rows - kSide);
      const Tile strip{tile.at(i, 0), tile.stride, kSide, tile.columns};
      (has_room ? transpose_strip<false> : transpose_strip<kReach != 0>)(strip, source.from(i, 0));
    }
  }

  static void reverse(Tile tile, Source source) {
    const auto move = [&](auto is_exact, int64_t i, int64_t j) {
      const Lanes cells = load_cells<is_exact>(source.at(i, j + kSide - 1));
      store_cells<is_exact>(tile.at(i, j * kCell), reversed(cells, kEach));
    };
    for (int64_t i = 0; i < tile.rows; ++i) {
      move(std::true_type{}, i, 0);
      int64_t j = kSide;
      for (; j + kSide + kReach <= tile.columns; j += kSide) move(std::false_type{}, i, j);
      for (; j < tile.columns; j += kSide)
        move(std::true_type{}, i, std::min(j, tile.columns - kSide));
    }
  }

  // False if the tile is too small for a vector.
  static bool fill(Tile tile, Source source, bool transposes) {
    if (tile.columns < kSide || (transposes && tile.rows < kSide)) return false;
    transposes ? transpose(tile, source) : reverse(tile, source);
    return true;
  }
};

// For cells of at least `kBytes` and at most twice as many.
template <int64_t kBytes>
void fill_by_cells(Tile tile, Source source, int64_t cell) {
  for (int64_t i = 0; i < tile.rows; ++i) {
    for (int64_t j = 0; j < tile.columns; ++j) {
      copy_both_ends<kBytes>(tile.at(i, j * cell), source.at(i, j), cell);
    }
  }
}

inline void fill_tile(Tile tile, Source source, bool transposes, int64_t cell) {
  if (cell == 1 && ByLanes<uint8_t>::fill(tile, source, transposes)) return;
  if (cell == 2 && ByLanes<uint16_t>::fill(tile, source, transposes)) return;
  if (cell == 3 && kShufflesBytes && ByLanes<uint32_t, 3>::fill(tile, source, transposes)) return;
  if (cell == 4 && ByLanes<uint32_t>::fill(tile, source, transposes)) return;
  if (cell == 8 && ByLanes<uint64_t>::fill(tile, source, transposes)) return;
  if (4 < cell && cell <= 8) return fill_by_cells<4>(tile, source, cell);
  if (8 < cell && cell <= 16) return fill_by_cells<8>(tile, source, cell);
  for (int64_t i = 0; i < tile.rows; ++i) {
    for (int64_t j = 0; j < tile.columns; ++j)
      copy_bytes(tile.at(i, j * cell), source.at(i, j), cell);
  }
}

// How a plane is read: backwards along either of its axes, and then perhaps transposed.
struct Orientation {
  bool reverses_rows, reverses_columns, transposes;
};

// With `swaps_sides`, the result's planes are `planes.columns` by `planes.rows`. Unless they are
// square, that must be whether `orientation_of(example)` transposes.
template <typename OrientationOf>
void reorient(const Pool& pool, const Planes& planes, bool swaps_sides,
              OrientationOf orientation_of, const std::byte* x, std::byte* result) {
  const int64_t rows = swaps_sides ? planes.columns : planes.rows;
  const int64_t columns = swaps_sides ? planes.rows : planes.columns;
  const int64_t cell = planes.cell_bytes, stride = planes.between * columns * cell;
  const int64_t from_stride = planes.between * planes.columns * cell;
  const int64_t plane_bytes = rows * columns * cell;
  // Tiles are of about one size, so that none is left too thin for a vector.
  const int64_t down = divide_up(rows, divide_up(kTileReadBytes, cell)),
                height = divide_up(rows, down);
  const int64_t across = divide_up(columns, kTileColumns), width = divide_up(columns, across);

  const auto fill = [&](int64_t plane, int64_t i, int64_t j) {
    const int64_t outer = plane / planes.between, middle = plane % planes.between;
    const int64_t start = outer * planes.between * plane_bytes;
    const Orientation way = orientation_of(outer / planes.lines);
    Source source{x + start + middle * planes.columns * cell, from_stride, cell};
    if (way.reverses_rows) source = {source.at(planes.rows - 1, 0), -from_stride, cell};
    if (way.reverses_columns) source = {source.at(0, planes.columns - 1), source.down, -cell};
    if (way.transposes) std::swap(source.down, source.across);
    source = source.from(i, j);
    const Tile tile{result + start + (middle * columns + j) * cell + i * stride, stride,
                    std::min(height, rows - i), std::min(width, columns - j)};
    if (way.transposes || way.reverses_columns)
      return fill_tile(tile, source, way.transposes, cell);
    for (int64_t row = 0; row < tile.rows; ++row) {
      copy_bytes(tile.at(row, 0), source.at(row, 0), tile.columns * cell);
    }
  };
  const int64_t group = std::max<int64_t>(kTaskBytes / (height * width * cell), 1);
  parallel_groups(pool, planes.count() * down * across, group, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) {
      fill(index / across / down, index / across % down * height, index % across * width);
    }
  });
}

// Turns each example's planes from their rows towards their columns, by its entry of `turns`.
// Planes that are not square take the lowest bit as set, so that the result has one shape.
inline void turn(const Pool& pool, const Planes& planes, const int32_t* turns, const std::byte* x,
                 std::byte* result) {
  const auto orientation_of = [&](int64_t example) {
    const int quarters = (read_once(turns + example) & 3) | (planes.rows != planes.columns);
    return Orientation{quarters >= 2, quarters == 1 || quarters == 2, quarters % 2 == 1};
  };
  reorient(pool, planes, true, orientation_of, x, result);
}

// Bit 0 of an example's entry of `flips` reverses its columns, and bit 1 its rows.
inline void flip(const Pool& pool, const Planes& planes, const int32_t* flips, const std::byte* x,
                 std::byte* result) {
  const auto orientation_of = [&](int64_t example) {
    const int64_t bits = read_once(flips + example);
    return Orientation{(bits & 2) != 0, (bits & 1) != 0, false};
  };
  reorient(pool, planes, false, orientation_of, x, result);
}

}  // namespace xla_ops
