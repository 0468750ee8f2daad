// Lets the kernels for runs work on runs of one length, without a count for each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runs.h"
#include "tuning.h"

namespace xla_ops {

// Treats `count` runs of `length` rows as lines that share a few counts, and then a shorter line.
// Calls `kernel(runs, first)` for each of those two parts, where `first` is its first run.
template <typename Kernel>
void in_equal_runs(int64_t count, int64_t length, Kernel kernel) {
  const int64_t per_line = std::min(count, kChunkRuns), rest = count % per_line;
  const std::vector<int64_t> counts(per_line, length);
  kernel(Runs<int64_t>{counts.data(), 1, count / per_line, per_line, per_line * length, false}, 0);
  if (rest) kernel(Runs<int64_t>{counts.data(), 1, 1, rest, rest * length, false}, count - rest);
}

}  // namespace xla_ops
