#pragma once

#include "core/backends/cpu/dealer.hpp"
#include "core/backends/cpu/networks/plan.hpp"
#include "core/backends/cpu/networks/tree_sum.hpp"

namespace troupe::fused {

/// A forward or a backward pass. After a backward one, the pass is of no more use.
struct Call {
  const Plan* plan = nullptr;
  Pass* pass = nullptr;
  size_t network = 0;
  bool is_backward = false;

  std::span<const Segment> segments() const { return plan->segments[is_backward ? 1 : 0]; }
  bool compacts() const { return is_backward && plan->compacts; }
  size_t work() const;
};

/// Runs calls that do not depend on each other. How it divides them changes no bit of any result.
class Runner {
 public:
  explicit Runner(size_t threads = 1) : workspaces_(threads) {}

  /// The pool may have no more threads than this.
  void run(std::span<const Call> calls, ThreadPool& pool);
  /// Within a task of the pool, on that task's thread alone.
  void run(const Call& call, size_t thread);

 private:
  /// What the threads that divide one call have in common.
  struct Divided {
    const Call* call = nullptr;
    Matrix passing;
    TreeSum sum;
  };

  struct Task {
    Divided* of = nullptr;
    const Segment* segment = nullptr;  ///< Null for some rows of a whole pass that compacts.
    const Step* step = nullptr;        ///< In a segment whose steps run apart.
    Part rows = {}, part = {};
  };

  /// Segment `stage` of each call, as one job.
  void run_stage(std::span<Divided> calls, size_t stage, size_t stages, ThreadPool& pool);
  /// `all_work` is that of the job.
  void cut(Divided& own, const Segment& segment, size_t threads, size_t all_work);
  void add_tasks(Task task, size_t work, size_t row_parts, size_t parts);
  static void perform(const Task& task, Workspace& workspace);

  std::vector<Workspace> workspaces_;
  std::vector<Divided> divided_;
  Dealer<const Call*> whole_calls_;
  Dealer<Task> tasks_;
};

}  // namespace troupe::fused
