#pragma once

#include <bit>

#include "core/backends/cpu/networks/view.hpp"

namespace troupe::fused {

/// Adds up arrays of floats, the *leaves*, in a binary tree that only their number decides. Each task sums
/// one whole branch, so the bits do not depend on how many tasks there are.
class TreeSum {
 public:
  void begin(size_t leaves, size_t floats, size_t most_tasks, float* total) {
    leaves_ = leaves;
    floats_ = floats;
    total_ = total;
    branch_ = std::bit_ceil((leaves + most_tasks - 1) / most_tasks);
    branches_.resize(tasks() - 1, floats);
  }

  size_t tasks() const { return (leaves_ + branch_ - 1) / branch_; }

  /// `leaf(index, into)` writes a leaf, and `add(from, to)` adds one such array to another.
  template <class Leaf, class Add>
  void run_task(size_t task, Matrix& spare, const Leaf& leaf, const Add& add) {
    const size_t first = task * branch_, count = std::min(branch_, leaves_ - first);
    spare.resize(std::bit_width(count - 1), floats_);
    sum(first, count, branch(task), spare, 0, leaf, add);
  }

  template <class Leaf>
  void run_task(size_t task, Matrix& spare, const Leaf& leaf) {
    run_task(task, spare, leaf, [this](const float* from, float* to) { deliver(from, floats_, to, true); });
  }

  /// What `join` does in all.
  size_t joining_work() const { return (tasks() - 1) * floats_ * work_of_moving; }

  /// Once every task has run, this completes some of the total.
  void join(Part part) {
    constexpr size_t strip = 1024;
    const auto [first, size] = part.of(floats_, kernels::max_lanes);
    for (size_t at = first; at < first + size; at += strip) {
      for (size_t apart = 1; apart < tasks(); apart *= 2) {
        for (size_t task = 0; task + apart < tasks(); task += 2 * apart)
          deliver(branch(task + apart) + at, std::min(strip, first + size - at), branch(task) + at, true);
      }
    }
  }

 private:
  float* branch(size_t task) { return task == 0 ? total_ : branches_[task - 1]; }

  template <class Leaf, class Add>
  static void sum(size_t first, size_t count, float* into, Matrix& spare, size_t depth, const Leaf& leaf,
                  const Add& add) {
    if (count == 1) return leaf(first, into);
    const size_t half = std::bit_floor(count - 1);
    sum(first, half, into, spare, depth, leaf, add);
    sum(first + half, count - half, spare[depth], spare, depth + 1, leaf, add);
    add(spare[depth], into);
  }

  size_t leaves_ = 1, floats_ = 0;
  size_t branch_ = 1;  ///< The leaves of one task.
  float* total_ = nullptr;
  Matrix branches_;
};

}  // namespace troupe::fused
