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

// A row writer reads a run's value once, and each `write` then stores the run's next `kRows` rows,
// within `kBytes`. Whatever lands beyond the run is overwritten by the runs that follow.
// `read_short` may read into the next `kSpare` runs, so those must exist.

// For rows that are one integer wide, and so fill a vector.
template <typename Bits>
struct Splat {
  using Loaded = Vector<Bits>;
  static constexpr int64_t kBytes = kStoreBytes, kRows = kBytes / sizeof(Bits), kSpare = 0;
  static constexpr int64_t row_bytes = sizeof(Bits);

  static void write(std::byte* to, Loaded loaded) {
    for (int64_t offset = 0; offset < kBytes; offset += kVectorBytes) store(to + offset, loaded);
  }
};

template <typename Bits>
struct ValueWriter : Splat<Bits> {
  const std::byte *x, *padding;

  auto read_short(int64_t run) const { return splat(load<Bits>(x + run * sizeof(Bits))); }
  auto read(int64_t run, int64_t) const { return read_short(run); }
  auto read_padding() const { return splat(load<Bits>(padding)); }
};

// Writes each run's number within its line.
template <typename Index>
struct IdWriter : Splat<Index> {
  int64_t first_run;
  Index padding;

  auto read_short(int64_t run) const { return splat(static_cast<Index>(run - first_run)); }
  auto read(int64_t run, int64_t) const { return read_short(run); }
  auto read_padding() const { return splat(padding); }
};

// Counts from 0 in each run, and leaves the padding 0.
template <typename Index>
struct PositionWriter {
  struct Loaded {
    Vector<Index> next, step;
  };
  static constexpr int64_t kBytes = kStoreBytes, kRows = kBytes / sizeof(Index), kSpare = 0;
  static constexpr int64_t row_bytes = sizeof(Index);

  Loaded read_short(int64_t run) const { return read(run, 0); }
  Loaded read(int64_t, int64_t begun) const {
    return {lane_numbers<Index>() + static_cast<Index>(begun), splat<Index>(kLanes<Index>)};
  }
  Loaded read_padding() const { return {splat<Index>(0), splat<Index>(0)}; }
  static void write(std::byte* to, Loaded& loaded) {
    for (int64_t offset = 0; offset < kBytes; offset += kVectorBytes, loaded.next += loaded.step) {
      store(to + offset, loaded.next);
    }
  }
};

// For rows of at most `kLoadBytes`. Each is stored as that many, which overlap the next row.
template <int64_t kLoadBytes>
struct WideRowWriter {
  static constexpr int64_t kPartBytes = std::min(kLoadBytes, kVectorBytes);
  using Part = Vector<uint8_t, kPartBytes>;
  using Loaded = std::array<Part, kLoadBytes / kPartBytes>;
  static constexpr int64_t kRows = kStoreBytes / kLoadBytes, kBytes = kRows * kLoadBytes;
  static constexpr int64_t kSpare = kLoadBytes;
  int64_t row_bytes;
  const std::byte *x, *x_end, *padding;

  Loaded read_short(int64_t run) const { return load_row(x + run * row_bytes); }
  Loaded read(int64_t run, int64_t) const {
    const std::byte* row = x + run * row_bytes;
    return rarely(x_end - row < kLoadBytes) ? load_exactly(row) : load_row(row);
  }
  Loaded read_padding() const { return load_exactly(padding); }
  void write(std::byte* to, const Loaded& loaded) const {
    for (int64_t row = 0; row < kRows; ++row, to += row_bytes) {
      for (size_t part = 0; part < loaded.size(); ++part)
        store(to + part * kPartBytes, loaded[part]);
    }
  }

  static Loaded load_row(const std::byte* row) {
    Loaded loaded;
    for (size_t part = 0; part < loaded.size(); ++part) {
      loaded[part] = load<Part>(row + part * kPartBytes);
    }
    return loaded;
  }
  Loaded load_exactly(const std::byte* row) const {
    std::byte copy[kLoadBytes] = {};
    std::memcpy(copy, row, row_bytes);
    return load_row(copy);
  }
};

// Visits the runs of one task with a writer, and writes nothing outside that task.
template <typename Writer>
struct RunExpander {
  static constexpr int64_t spare = Writer::kSpare;
  Writer writer;
  std::byte* result;
  int64_t head;
  int64_t margin;  // A write from this position on could pass the end of the task.

  void short_run(int64_t index, int64_t position, int64_t) const {
    auto loaded = writer.read_short(index);
    std::byte* to = result + position * writer.row_bytes;
    prefetch(to);
    writer.write(to, loaded);
    for (int64_t row = Writer::kRows; row < head; row += Writer::kRows) {
      prefetch(to += Writer::kRows * writer.row_bytes);
      writer.write(to, loaded);
    }
  }
  void run(int64_t index, int64_t position, int64_t count) const {
    resume(index, position, count, 0);
  }
  void resume(int64_t index, int64_t position, int64_t count, int64_t begun) const {
    write(writer.read(index, begun), position, position + count);
  }
  void pad(int64_t position, int64_t count) const {
    write(writer.read_padding(), position, position + count);
  }

  void write(typename Writer::Loaded loaded, int64_t position, int64_t end) const {
    for (; position < std::min(end, margin); position += Writer::kRows) {
      writer.write(result + position * writer.row_bytes, loaded);
    }
    for (std::byte buffer[Writer::kBytes]; position < end; position += Writer::kRows) {
      writer.write(buffer, loaded);
      const int64_t rows = std::min(Writer::kRows, end - position);
      std::memcpy(result + position * writer.row_bytes, buffer, rows * writer.row_bytes);
    }
  }
};

template <typename Count, typename WriterFor>
void write_runs(const Pool& pool, const Runs<Count>& runs, void* result, WriterFor writer_for) {
  using Writer = decltype(writer_for(0));
  const int64_t row_bytes = writer_for(0).row_bytes;
  const auto tasks = divide(pool, runs, row_bytes, 1);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    const Task& task = tasks[index];
    const int64_t end = (task.last_line - 1) * runs.size + task.to.position;
    const int64_t margin = end - divide_up(Writer::kBytes, row_bytes);
    const int64_t head = head_rows(task, row_bytes, Writer::kRows);
    walk(runs, task, [&](int64_t example, int64_t) {
      return RunExpander<Writer>{writer_for(example), static_cast<std::byte*>(result), head,
                                 margin};
    });
  });
}

// Visits runs of rows that are too wide for a writer.
struct RowCopier {
  static constexpr int64_t head = 0, spare = 0;
  const std::byte *x, *padding;
  std::byte* result;
  int64_t row_bytes;

  void short_run(int64_t, int64_t, int64_t) const {}
  void run(int64_t index, int64_t position, int64_t count) const {
    copy(x + index * row_bytes, position, count);
  }
  void resume(int64_t index, int64_t position, int64_t count, int64_t) const {
    run(index, position, count);
  }
  void pad(int64_t position, int64_t count) const { copy(padding, position, count); }

  void copy(const std::byte* row, int64_t position, int64_t count) const {
    for (std::byte* to = result + position * row_bytes; count > 0; --count, to += row_bytes) {
      copy_bytes(to, row, row_bytes);
    }
  }
};

// `x` has a row for each run of each line, and `padding` one for each example.
template <typename Count>
void expand(const Pool& pool, const Runs<Count>& runs, int64_t row_bytes, const std::byte* x,
            const std::byte* padding, std::byte* result) {
  const std::byte* x_end = x + runs.examples * runs.lines * runs.length * row_bytes;
  const auto as_values = [&](auto bits) {
    write_runs(pool, runs, result, [=](int64_t example) {
      return ValueWriter<decltype(bits)>{{}, x, padding + example * row_bytes};
    });
  };
  const auto as_rows = [&](auto writer) {
    write_runs(pool, runs, result, [=](int64_t example) {
      return decltype(writer){row_bytes, x, x_end, padding + example * row_bytes};
    });
  };
  if (row_bytes == 1) return as_values(uint8_t{});
  if (row_bytes == 2) return as_values(uint16_t{});
  if (row_bytes == 4) return as_values(uint32_t{});
  if (row_bytes == 8) return as_values(uint64_t{});
  if (row_bytes <= 16) return as_rows(WideRowWriter<16>{});
  if (row_bytes <= 32) return as_rows(WideRowWriter<32>{});
  if (row_bytes <= kHeldRowBytes) return as_rows(WideRowWriter<kHeldRowBytes>{});
  const auto tasks = divide(pool, runs, row_bytes, 1);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    walk(runs, tasks[index], [&](int64_t example, int64_t) {
      return RowCopier{x, padding + example * row_bytes, result, row_bytes};
    });
  });
}

// These two take one line for each example. `Index` is unsigned, so that it may wrap.
template <typename Count, typename Index>
void number_runs(const Pool& pool, const Runs<Count>& runs, const Index* padding, Index* result) {
  write_runs(pool, runs, result, [&](int64_t example) {
    return IdWriter<Index>{{}, example * runs.length, padding[example]};
  });
}

template <typename Count, typename Index>
void number_positions(const Pool& pool, const Runs<Count>& runs, Index* result) {
  write_runs(pool, runs, result, [](int64_t) { return PositionWriter<Index>{}; });
}

}  // namespace xla_ops
