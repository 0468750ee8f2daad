// Lays runs out along lines, divides the lines among tasks, and walks them.
//
// Counts are untrusted: a negative one is taken as 0, and what passes the end of a line is dropped.
// The walk bounds every count as it reads it, so not even counts that change meanwhile lead
// outside.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "parallel.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// Each example has `length` runs and `lines` lines. A line has one row for each run in its compact
// form, and `size` rows in its expanded form, where padding follows the last run. None of these is
// 0. With `has_lead`, one more count comes first, and says how much padding precedes the first run.
template <typename Count>
struct Runs {
  const Count* table;
  int64_t examples, lines, length, size;
  bool has_lead;

  const Count* counts(int64_t example) const {
    return table + example * (length + has_lead) + has_lead;
  }
  // Where the first run starts.
  int64_t start(int64_t example) const {
    return has_lead ? std::clamp<int64_t>(read_once(counts(example) - 1), 0, size) : 0;
  }
};

// A place in a line.
struct Cut {
  int64_t run;       // The first run that has not begun.
  int64_t position;  // In the expanded form.
  int64_t begun;     // If the cut divides the previous run, how many of its rows lie before.
};

// One task's work: the same part of the lines `first_line` to `last_line - 1`, which are numbered
// through all examples. Either it is one line, or the lines are whole, so its rows are contiguous.
struct Task {
  int64_t first_line, last_line;
  Cut from, to;

  // Where its rows begin and end among those of all lines.
  std::pair<int64_t, int64_t> positions(int64_t size) const {
    return {first_line * size + from.position, (last_line - 1) * size + to.position};
  }
};

// The sum of at most `kChunkRuns` counts, or `limit` if that is less.
template <typename Count>
int64_t chunk_total(const Count* counts, int64_t length, int64_t limit) {
  using Unsigned = std::conditional_t<sizeof(Count) == 8, uint64_t, uint32_t>;
  Unsigned sum = 0, bits = 0;
  for (int64_t run = 0; run < length; ++run) {
    sum += counts[run];
    bits |= counts[run];
  }
  if (bits <= ~Unsigned{0} / 2 / kChunkRuns) return std::clamp<int64_t>(sum, 0, limit);
  int64_t total = 0;  // Some count is negative, or so large that the sum may have wrapped.
  for (int64_t run = 0; run < length; ++run) {
    total += std::clamp<int64_t>(read_once(counts + run), 0, limit - total);
  }
  return total;
}

// Calls `visit(index, counts, length)` for each chunk of each example.
template <typename Count, typename Visit>
void for_each_chunk(const Pool& pool, const Runs<Count>& runs, const Visit& visit) {
  const int64_t chunks = divide_up(runs.length, kChunkRuns);
  const int64_t group = kTaskBytes / sizeof(Count) / std::min(runs.length, kChunkRuns);
  parallel_groups(pool, runs.examples * chunks, group, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) {
      const int64_t example = index / chunks, run = index % chunks * kChunkRuns;
      visit(index, runs.counts(example) + run, std::min(kChunkRuns, runs.length - run));
    }
  });
}

template <typename Count>
std::vector<int64_t> chunk_totals(const Pool& pool, const Runs<Count>& runs, int64_t limit) {
  std::vector<int64_t> totals(runs.examples * divide_up(runs.length, kChunkRuns));
  for_each_chunk(pool, runs, [&](int64_t index, const Count* counts, int64_t length) {
    totals[index] = chunk_total(counts, length, limit);
  });
  return totals;
}

// For runs without a lead: each example's sum of counts, where `size + 1` stands for anything
// larger.
template <typename Count, typename Total>
void sum_counts(const Pool& pool, const Runs<Count>& runs, Total* sums) {
  const int64_t beyond = runs.size + 1, chunks = divide_up(runs.length, kChunkRuns);
  const std::vector<int64_t> totals = chunk_totals(pool, runs, beyond);
  for (int64_t example = 0; example < runs.examples; ++example) {
    int64_t sum = 0;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      sum = std::min(sum + totals[example * chunks + chunk], beyond);
    }
    sums[example] = static_cast<Total>(sum);
  }
}

// For each example, where each run starts and then where the last ends, all at most `size`.
template <typename Count, typename Index>
void find_bounds(const Pool& pool, const Runs<Count>& runs, Index* bounds) {
  const int64_t chunks = divide_up(runs.length, kChunkRuns);
  std::vector<int64_t> starts = chunk_totals(pool, runs, runs.size);
  for (int64_t example = 0; example < runs.examples; ++example) {
    int64_t position = bounds[example * (runs.length + 1)] = runs.start(example);
    for (int64_t index = example * chunks; index < (example + 1) * chunks; ++index) {
      position = std::min(position + std::exchange(starts[index], position), runs.size);
    }
  }
  for_each_chunk(pool, runs, [&](int64_t index, const Count* counts, int64_t length) {
    Index* ends = bounds + index / chunks * (runs.length + 1) + index % chunks * kChunkRuns + 1;
    const int64_t size = runs.size;
    for (int64_t run = 0, position = starts[index]; run < length; ++run) {
      position += std::clamp<int64_t>(read_once(counts + run), 0, size);
      ends[run] = static_cast<Index>(std::min(position, size));
    }
  });
}

// Turns each example's `runs.length` offsets into as many counts, of which the first is the lead.
// An offset is clipped to the size, and is raised to the largest before it.
template <typename Count>
void counts_between(const Pool& pool, const Runs<Count>& offsets, Count* result) {
  using Unsigned = std::make_unsigned_t<Count>;
  const int64_t length = offsets.length, group = divide_up(kTaskBytes / sizeof(Count), length);
  const Count size = std::min<int64_t>(offsets.size, std::numeric_limits<Count>::max());
  parallel_groups(pool, offsets.examples, group, [&](int64_t first, int64_t last) {
    for (int64_t example = first; example < last; ++example) {
      const Count* __restrict own = offsets.counts(example);
      Count* __restrict counts = result + example * length;
      // The running maximum is serial, so first try plain differences, in vectors.
      Unsigned marks = counts[0] = own[0];
      for (int64_t run = 1; run < length; ++run) {
        const Unsigned count = Unsigned(own[run]) - Unsigned(own[run - 1]);
        counts[run] = count;
        marks |= count | own[run];
      }
      if (static_cast<Count>(marks) >= 0 && own[length - 1] <= size) continue;
      Count end = 0;
      for (int64_t run = 0; run < length; ++run) {
        const Count start = std::exchange(end, std::clamp<Count>(read_once(own + run), end, size));
        counts[run] = end - start;
      }
    }
  });
}

// A kernel that only reads the expanded form has no work in its padding.
enum class Padding { kWritten, kSkipped };

// Cuts one example's line wherever about `budget` rows, compact and expanded, have gone by. A long
// run is cut after each `piece` of its rows.
template <typename Count>
std::vector<Cut> cut_line(const Runs<Count>& runs, int64_t example, const int64_t* totals,
                          int64_t budget, int64_t piece, Padding padding) {
  const Count* counts = runs.counts(example);
  std::vector<Cut> cuts;
  int64_t run = 0, position = runs.start(example);
  for (int64_t lead = 0; padding == Padding::kWritten && lead < position; lead += piece) {
    cuts.push_back({0, lead, 0});
  }
  cuts.push_back({0, position, 0});
  while (run < runs.length) {
    const Cut& last = cuts.back();
    if (run - last.run + position - last.position >= budget) cuts.push_back({run, position, 0});
    const int64_t room = runs.size - position;
    if (run % kChunkRuns == 0 && kChunkRuns + std::min(totals[run / kChunkRuns], room) <= budget) {
      position += std::min(totals[run / kChunkRuns], room);
      run = std::min(run + kChunkRuns, runs.length);
      continue;
    }
    const int64_t count = std::clamp<int64_t>(read_once(counts + run++), 0, room);
    for (int64_t begun = piece; begun < count; begun += piece) {
      cuts.push_back({run, position + begun, begun});
    }
    position += count;
  }
  const int64_t end = padding == Padding::kWritten ? runs.size : position;
  for (; position < end; position += piece) cuts.push_back({run, position, 0});
  cuts.push_back({run, end, 0});
  return cuts;
}

// Divides all lines into tasks, in order. The number of threads has no say in it. A run is never
// cut into pieces of less than `shortest_piece` rows, but for its last.
template <typename Count>
[[gnu::noinline]] std::vector<Task> divide(const Pool& pool, const Runs<Count>& runs,
                                           int64_t row_bytes, int64_t shortest_piece,
                                           Padding padding = Padding::kWritten) {
  const int64_t budget = divide_up(kTaskBytes, row_bytes), lines = runs.examples * runs.lines;
  std::vector<Task> tasks;
  const int64_t line_rows = runs.length + runs.size;
  if (line_rows <= budget || (lines >= kManyLines && line_rows <= kLineTasks * budget)) {
    const int64_t group = std::max<int64_t>(budget / line_rows, 1);
    for (int64_t line = 0; line < lines; line += group) {
      tasks.push_back({line, std::min(line + group, lines), {}, {runs.length, runs.size, 0}});
    }
    return tasks;
  }
  const std::vector<int64_t> totals = chunk_totals(pool, runs, runs.size);
  for (int64_t example = 0; example < runs.examples; ++example) {
    const std::vector<Cut> cuts =
        cut_line(runs, example, &totals[example * divide_up(runs.length, kChunkRuns)], budget,
                 std::max(budget, shortest_piece), padding);
    for (int64_t line = example * runs.lines; line < (example + 1) * runs.lines; ++line) {
      for (size_t index = 1; index < cuts.size(); ++index) {
        tasks.push_back({line, line + 1, cuts[index - 1], cuts[index]});
      }
    }
  }
  return tasks;
}

// A loop whose length follows the counts is mispredicted at nearly every run. So the kernels go
// over this many rows for each short run, whatever its count, and only the few long runs surprise
// them. It is a multiple of `step`, and 0 where the mean run is longer than a head can be.
inline int64_t head_rows(const Task& task, int64_t row_bytes, int64_t step) {
  const int64_t rows = task.to.position - task.from.position;
  const int64_t runs = std::max<int64_t>(task.to.run - task.from.run, 1);
  if (rows / runs * row_bytes > kHeadBytes) return 0;
  const int64_t head = std::min(kHeadMeans * rows / runs, kHeadBytes / row_bytes);
  return std::max<int64_t>((head + step / 2) / step, 1) * step;
}

// Shows the runs of a task in order to `visitor_for(example, line)`. Runs and positions are
// numbered through all lines.
//   resume(run, position, count, begun)  the part of a run that an earlier task began
//   short_run(run, position, count)      a run of at most `head` rows, with room for `head + spare`
//                                        rows and `spare` more runs in this line's part
//   run(run, position, count)            any other run that begins here, even an empty one
//   pad(position, count)                 what precedes the first run, or follows the last
template <typename Count, typename VisitorFor>
void walk(const Runs<Count> runs, const Task task, const VisitorFor& visitor_for) {
  const Cut from = task.from, to = task.to;
  int64_t example = task.first_line / runs.lines;
  for (int64_t line = task.first_line; line < task.last_line; ++line) {
    if (line == (example + 1) * runs.lines) ++example;
    const auto visitor = visitor_for(example, line);
    const int64_t offset = runs.counts(example) - runs.table - line * runs.length;
    const auto count_of = [&](int64_t run) { return read_once(runs.table + (run + offset)); };
    const int64_t last_run = line * runs.length + to.run, end = line * runs.size + to.position;
    int64_t run = line * runs.length + from.run, position = line * runs.size + from.position;
    if (const int64_t lead = from.run ? 0 : runs.start(example) - from.position; lead > 0) {
      const int64_t count = std::min(lead, end - position);
      visitor.pad(position, count);
      position += count;
    }
    if (from.begun) {
      const int64_t rest = std::max(count_of(run - 1), from.begun) - from.begun;
      const int64_t count = std::min(rest, end - position);
      visitor.resume(run - 1, position, count, from.begun);
      position += count;
    }
    const int64_t last_short_run = visitor.head ? last_run - visitor.spare - 1 : 0;
    const int64_t last_short_position = end - visitor.head - visitor.spare;
    for (; run < last_run; ++run) {
      for (; run < last_short_run && position <= last_short_position; ++run) {
        const int64_t count = count_of(run);
        // As an unsigned number, a negative count is too large as well.
        if (rarely(static_cast<uint64_t>(count) > static_cast<uint64_t>(visitor.head))) break;
        visitor.short_run(run, position, count);
        position += count;
      }
      const int64_t count = std::clamp<int64_t>(count_of(run), 0, end - position);
      visitor.run(run, position, count);
      position += count;
    }
    if (position < end) visitor.pad(position, end - position);
  }
}

}  // namespace xla_ops
