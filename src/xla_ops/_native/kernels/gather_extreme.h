// For each run, the largest or smallest of the rows that its entries name, where that lies, and its
// gradient. None stores those rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "entries.h"
#include "narrow.h"
#include "parallel.h"
#include "reduce.h"
#include "runs.h"
#include "scatter_sum.h"
#include "tuning.h"
#include "vectors.h"

namespace xla_ops {

// The rows that the entries of one line name. A row has one head.
template <typename T>
struct NamedRows {
  Indices indices;
  Table shape;
  Numbers<T> table;
  // Room for one row, and for the two that a search for positions needs.
  T *widened, *spare;

  // Calls `visit(row, entry)`, where entries are counted from `first`.
  template <typename Visit>
  [[gnu::always_inline]] void for_each(int64_t first, int64_t count, int64_t width,
                                       Visit visit) const {
    const Numbers<T> own = table;
    const uint64_t rows = shape.rows;
    indices.with(first, count, [&](auto* index, auto* ahead) __attribute__((always_inline)) {
      for (int64_t entry = 0; entry < count; ++entry) {
        prefetch_row(own, row_at(ahead + entry), width);
        const uint64_t row = row_at(index + entry);
        if (!rarely(row >= rows)) visit(own.read(row * width, width, widened), entry);
      }
    });
  }
};

// Visits the runs of one line, and calls `work` with each one's number and entries.
template <typename Work>
struct EntryVisitor {
  static constexpr int64_t head = 0, spare = 0;
  Work work;

  void short_run(int64_t, int64_t, int64_t) const {}
  void run(int64_t index, int64_t position, int64_t count) const { work(index, position, count); }
  void resume(int64_t, int64_t, int64_t, int64_t) const {}
  void pad(int64_t, int64_t) const {}
};

// Calls `work(rows, run, first_entry, count)` for each run of each line. No run is cut among tasks.
template <typename Count, typename T, typename Work>
void for_each_run(const Pool& pool, const Runs<Count>& runs, Indices indices, Table shape,
                  Numbers<T> table, const Work& work) {
  const int64_t width = shape.width();
  const auto tasks =
      divide(pool, runs, work_bytes(width * sizeof(T)), runs.size, Padding::kSkipped);
  parallel_for(pool, tasks.size(), [&](int64_t index) {
    std::vector<T> room(3 * width);
    walk(runs, tasks[index], [&](int64_t example, int64_t line) {
      const NamedRows<T> rows{indices, shape, table.from(line * shape.rows * width), room.data(),
                              room.data() + width};
      const int64_t to_entry = (example - line) * runs.size;
      const auto visit = [=, &work](int64_t run, int64_t position, int64_t count) {
        work(rows, run, position + to_entry, count);
      };
      return EntryVisitor<decltype(visit)>{visit};
    });
  });
}

template <typename Reducer, typename Head, typename T = typename Reducer::Value>
void fold_named_rows(const NamedRows<T>& rows, int64_t first, int64_t count, T* to) {
  using V = Vector<T, Head::kBytes>;
  const int64_t width = Head::depth(rows.shape);
  Head::write(to, width, [](int64_t) { return splat<T, Head::kBytes>(Reducer::kIdentity); });
  rows.for_each(first, count, width, [=](const T* row, int64_t) {
    Head::write(to, width,
                [=](int64_t at) { return Reducer::combine(load<V>(to + at), load<V>(row + at)); });
  });
}

template <typename Reducer, typename Count, typename T>
void gather_extreme(const Pool& pool, const Runs<Count>& runs, Indices indices, Table shape,
                    Numbers<T> table, T* result) {
  const auto fold = with_head<T>(
      shape.depth, [](auto head) { return &fold_named_rows<Reducer, decltype(head)>; });
  for_each_run(pool, runs, indices, shape, table,
               [&](const NamedRows<T>& rows, int64_t run, int64_t first, int64_t count) {
                 fold(rows, first, count, result + run * shape.depth);
               });
}

// All bits are set where a value ties for its run's extreme. A NaN always does.
template <typename V>
auto ties_for(V extreme, V value) {
  return (value == extreme) | (value != value);
}

// For each column, finds the first entry that has its extreme. Their numbers go to `rows.spare`.
template <typename Reducer, typename Head, typename T = typename Reducer::Value>
void find_first_ties(const NamedRows<T>& rows, int64_t first, int64_t count) {
  using V = Vector<T, Head::kBytes>;
  using Entries = Vector<MaskOf<T>, Head::kBytes>;
  const int64_t width = Head::depth(rows.shape);
  T *extreme = rows.spare + width, *found = rows.spare;
  fold_named_rows<Reducer, Head>(rows, first, count, extreme);
  Head::write(found, width, [=](int64_t) { return Entries{} + MaskOf<T>(count - 1); });
  rows.for_each(first, count, width, [=](const T* row, MaskOf<T> entry) {
    Head::write(found, width, [=](int64_t at) {
      const auto earlier = load<Entries>(found + at);
      const auto ties = (Entries)ties_for(load<V>(extreme + at), load<V>(row + at));
      return (ties & (earlier > entry)) ? Entries{} + entry : earlier;
    });
  });
}

// Gives the one of `places` that belongs to each run's first extreme entry, or 0 for an empty run.
template <typename Reducer, typename Count, typename T, typename Place>
void gather_first_extreme(const Pool& pool, const Runs<Count>& runs, Indices indices, Table shape,
                          Numbers<T> table, const Place* places, Place* result) {
  const auto find = with_head<T>(
      shape.depth, [](auto head) { return &find_first_ties<Reducer, decltype(head)>; });
  for_each_run(pool, runs, indices, shape, table,
               [&](const NamedRows<T>& rows, int64_t run, int64_t first, int64_t count) {
                 Place* to = result + run * shape.depth;
                 if (!count) return void(std::fill_n(to, shape.depth, 0));
                 find(rows, first, count);
                 for (int64_t at = 0; at < shape.depth; ++at) {
                   to[at] = places[first + load<MaskOf<T>>(rows.spare + at)];
                 }
               });
}

// Divides one run's `gradient` by its numbers of ties. Those are first counted in `shares` itself.
template <typename T, typename Head>
void share_among_ties(const NamedRows<T>& rows, int64_t first, int64_t count, const T* extreme,
                      const T* gradient, T* shares) {
  using V = Vector<T, Head::kBytes>;
  using Ties = Vector<MaskOf<T>, Head::kBytes>;
  const int64_t width = Head::depth(rows.shape);
  Head::write(shares, width, [](int64_t) { return Ties{}; });
  rows.for_each(first, count, width, [=](const T* row, int64_t) {
    Head::write(shares, width, [=](int64_t at) {
      return load<Ties>(shares + at) - (Ties)ties_for(load<V>(extreme + at), load<V>(row + at));
    });
  });
  Head::write(shares, width, [=](int64_t at) {
    const Ties ties = load<Ties>(shares + at);
    return load<V>(gradient + at) / __builtin_convertvector(ties - (Ties)(ties == 0), V);
  });
}

template <typename T, typename Head>
void add_to_ties(Batch<T>& batch, const Numbers<T> compared, const T* extremes) {
  using V = Vector<T, Head::kBytes>;
  const int64_t width = Head::depth(batch.shape);
  const T* const shares = batch.sums;
  T* const widened = batch.widened.data();
  batch.add_each(width, [=](int64_t, int64_t run, uint64_t row, uint64_t ahead, T* to) {
    prefetch_row(compared, ahead, width);
    const T* values = compared.read(row * width, width, widened);
    Head::write(to, width, [=](int64_t at) {
      auto ties = ties_for(load<V>(extremes + run * width + at), load<V>(values + at));
      return load<V>(to + at) + (V)(load<decltype(ties)>(shares + run * width + at) & ties);
    });
  });
}

// Shares each run's `gradient` equally among the entries that tie for its extreme, and adds each
// share to its entry's row of `result`.
template <typename Count, typename T>
void scatter_to_ties(const Pool& pool, const Runs<Count>& runs, Indices indices, Table shape,
                     Numbers<T> table, const T* extremes, const T* gradient, T* result) {
  const int64_t width = shape.width(), line_totals = runs.length * width;
  const std::unique_ptr<T[]> shares(new T[runs.examples * runs.lines * line_totals]);
  const auto [share, add] = with_head<T>(width, [](auto head) {
    return std::pair{&share_among_ties<T, decltype(head)>, &add_to_ties<T, decltype(head)>};
  });
  for_each_run(pool, runs, indices, shape, table,
               [&, share = share](const auto& rows, int64_t run, int64_t first, int64_t count) {
                 const int64_t at = run * width;
                 share(rows, first, count, extremes + at, gradient + at, shares.get() + at);
               });
  for_each_share<T>(pool, runs.examples * runs.lines, runs.size, shape, width > 1,
                    [&, add = add](int64_t line, Share own) {
                      const int64_t start = line * shape.rows * width;
                      Batch<T> batch(shape, own, shares.get() + line * line_totals, result + start);
                      scatter_share(runs, line / runs.lines, indices, batch, [&](int64_t) {
                        add(batch, table.from(start), extremes + line * line_totals);
                      });
                    });
}

}  // namespace xla_ops
