// Copies runs between their packed form, where they lie end to end, and their padded form, where
// each has a slot of the same width.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "parallel.h"
#include "runs.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// Each run of each line has a slot of `width` rows. `padding` has one value for each example.
struct Slots {
  int64_t width, row_bytes, value_bytes;
  const std::byte* padding;
};

inline Bytes padding_pattern(const Slots& slots, int64_t example) {
  return repeated(slots.padding + example * slots.value_bytes, slots.value_bytes);
}

// These two write whole vectors, and so up to one too far.
inline void copy_roughly(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += kVectorBytes) {
    store(to + offset, load<Bytes>(from + offset));
  }
}

inline void fill_roughly(std::byte* to, Bytes pattern, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += kVectorBytes) store(to + offset, pattern);
}

// Writes exactly `bytes`: the first `kept` of them from `from`, and then padding.
inline void copy_padded(std::byte* to, const std::byte* from, int64_t kept, Bytes pattern,
                        int64_t bytes) {
  std::memcpy(to, from, kept);
  fill_bytes(to + kept, pattern, bytes - kept);
}

// Visits the runs of one task, and writes nothing outside it.
struct Packer {
  static constexpr int64_t spare = kVectorBytes;
  const std::byte* x;
  std::byte* result;
  int64_t width, row_bytes, head;
  Bytes pattern;

  void short_run(int64_t index, int64_t position, int64_t) const {
    prefetch_slot(index, head * row_bytes);
    prefetch(result + position * row_bytes);
    copy_roughly(result + position * row_bytes, x + index * width * row_bytes, head * row_bytes);
  }
  void run(int64_t index, int64_t position, int64_t count) const {
    prefetch_slot(index, kHeadBytes);
    resume(index, position, count, 0);
  }
  void resume(int64_t index, int64_t position, int64_t count, int64_t begun) const {
    const int64_t first = std::min(begun, width), kept = std::min(count, width - first);
    copy_padded(result + position * row_bytes, x + (index * width + first) * row_bytes,
                kept * row_bytes, pattern, count * row_bytes);
  }
  void pad(int64_t position, int64_t count) const { resume(0, position, count, width); }

  void prefetch_slot(int64_t index, int64_t bytes) const {
    for (int64_t offset = 0; offset < bytes; offset += kCacheLineBytes) {
      prefetch(x, (index + kPrefetchSlots) * width * row_bytes + offset);
    }
  }
};

// Padding makes up a run that is longer than its slot.
template <typename Count>
void pack(const Pool& pool, const Runs<Count>& runs, const Slots& slots, const std::byte* x,
          std::byte* result) {
  const auto tasks = divide(pool, runs, slots.row_bytes, 1);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    const int64_t head = std::min(head_rows(tasks[index], slots.row_bytes, 1), slots.width);
    walk(runs, tasks[index], [&](int64_t example, int64_t) {
      return Packer{x, result, slots.width, slots.row_bytes, head, padding_pattern(slots, example)};
    });
  });
}

// In place of counts, `runs` holds what `find_bounds` gives, though any numbers are safe. A run
// that is longer than its slot is cut.
template <typename Index>
void unpack(const Pool& pool, const Runs<Index>& runs, const Slots& slots, const std::byte* x,
            std::byte* result) {
  const int64_t lines = runs.examples * runs.lines, row_bytes = slots.row_bytes;
  const int64_t length = runs.length, size = runs.size, slot_bytes = slots.width * row_bytes;
  const std::byte* x_end = x + lines * size * row_bytes;

  // Fills the slots `first` to `last - 1`, from byte `skipped` of each on for `bytes`.
  const auto fill_slots = [=](int64_t first, int64_t last, int64_t skipped, int64_t bytes) {
    // The stores for a narrow slot spill into the next ones.
    const int64_t reach = slot_bytes + kVectorBytes;
    const int64_t last_rough = slot_bytes <= kHeadBytes ? last - divide_up(reach, slot_bytes) : 0;
    for (int64_t slot = first, line = first / length; slot < last; ++line) {
      const int64_t example = line / runs.lines, line_end = std::min((line + 1) * length, last);
      const Index* bound = runs.table + example * (length + 1) + (slot - line * length);
      const Bytes pattern = padding_pattern(slots, example);
      for (; slot < line_end; ++slot, ++bound) {
        const int64_t start = std::clamp<int64_t>(read_once(bound), 0, size);
        const int64_t count = std::clamp<int64_t>(read_once(bound + 1), start, size) - start;
        const int64_t kept = std::min(count * row_bytes, slot_bytes);
        const std::byte* from = x + (line * size + start) * row_bytes;
        std::byte* to = result + slot * slot_bytes;
        if (slot < last_rough && x_end - from >= reach) {
          prefetch(to);
          copy_roughly(to, from, slot_bytes);
          fill_roughly(to + kept, pattern, slot_bytes);
        } else {
          copy_padded(to + skipped, from + std::min(skipped, kept),
                      std::clamp<int64_t>(kept - skipped, 0, bytes), pattern, bytes);
        }
      }
    }
  };
  const int64_t pieces = divide_up(slot_bytes, kTaskBytes);
  const int64_t group = std::max<int64_t>(kTaskBytes / slot_bytes, 1);
  parallel_groups(pool, lines * length * pieces, group, [&](int64_t first, int64_t last) {
    const int64_t skipped = first % pieces * kTaskBytes;
    fill_slots(first / pieces, divide_up(last, pieces), skipped,
               std::min(kTaskBytes, slot_bytes - skipped));
  });
}

}  // namespace xla_ops
