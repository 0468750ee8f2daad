// Runs numbered tasks on a pool's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <thread>
#include <vector>

#include "tuning.h"

namespace xla_ops {

constexpr int64_t divide_up(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

struct Pool {
  int64_t threads;
  std::function<void(std::function<void()>)> schedule;
  // Set if each call of `schedule` starts a new thread. It waits until all of those have ended.
  std::function<void()> join = nullptr;
  // If set, it replaces `schedule`. It runs the work on all threads at once, and waits for them.
  std::function<void(const std::function<void()>&)> on_team = nullptr;

  int64_t threads_for(int64_t tasks) const {
    if (on_team) return std::min(threads, tasks);  // Its threads are awake.
    const int64_t worthwhile = tasks / kTasksPerThread;
    // The caller starts threads one by one. More than this take longer to start than they save.
    return std::min(threads, join ? int64_t(std::sqrt(worthwhile)) : worthwhile);
  }
};

// Calls `task(0)` to `task(count - 1)`, and returns when all are done. The calling thread takes
// tasks too and waits only for those that have begun, so a busy pool cannot hold it up.
inline void parallel_on(const Pool& pool, int64_t threads, int64_t count,
                        const std::function<void(int64_t)>& task) {
  threads = std::min(threads, count);
  if (threads <= 1) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  struct Progress {
    explicit Progress(int64_t shares) : taken(shares) {}
    std::vector<std::atomic<int64_t>> taken;  // From each share.
    std::atomic<int64_t> helpers{0}, done{0};
    std::atomic<bool> out_of_memory{false};
  };
  // A helper that starts after the return finds nothing to take, and never touches `task`.
  const auto progress = std::make_shared<Progress>(threads);
  const auto work = [progress, threads, count, task = &task, caller = std::this_thread::get_id()] {
    // Each thread starts on a share of neighbouring tasks, and then helps with the other shares. So
    // data tends to stay in one core's cache from call to call, as in the libraries' own loops.
    const int64_t own = std::this_thread::get_id() == caller ? 0 : ++progress->helpers;
    for (int64_t turn = 0; turn < threads; ++turn) {
      const int64_t share = (own + turn) % threads;
      const int64_t first = count * share / threads, last = count * (share + 1) / threads;
      for (int64_t index; (index = first + progress->taken[share]++) < last; ++progress->done) {
        try {
          (*task)(index);
        } catch (const std::bad_alloc&) {
          progress->out_of_memory = true;
        }
      }
    }
  };
  try {
    if (pool.on_team) pool.on_team(work);
    for (int64_t helper = 1; helper < threads && !pool.on_team; ++helper) pool.schedule(work);
  } catch (const std::bad_alloc&) {
    // Helpers may have started, so this must not return yet. Fewer threads do the same work.
  }
  work();
  // Sleeping frees this core for a helper that some other busy thread has displaced.
  if (pool.join) pool.join();
  while (progress->done < count) std::this_thread::yield();
  if (progress->out_of_memory) throw std::bad_alloc();
}

// The same for tasks of about `kTaskBytes`, on as many threads as they are worth.
inline void parallel_for(const Pool& pool, int64_t count,
                         const std::function<void(int64_t)>& task) {
  parallel_on(pool, pool.threads_for(count), count, task);
}

// The same for `count` items that are too small to be tasks: calls `task(first, last)` on groups.
template <typename Function>
void parallel_groups(const Pool& pool, int64_t count, int64_t group, const Function& task) {
  parallel_for(pool, divide_up(count, group),
               [&](int64_t index) { task(index * group, std::min(count, (index + 1) * group)); });
}

}  // namespace xla_ops
