#pragma once

#include "core/replay/step_store.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {

/// Where a stored observation has its goals, in bytes.
struct GoalLayout {
  /// Throws `Error`, saying what the observation lacks.
  explicit GoalLayout(const Space& observation);

  size_t achieved = 0;
  size_t desired = 0;
  size_t numbers = 0;  ///< Of each.
};

/// Hindsight experience replay (Andrychowicz et al. 2017), with the strategy "future". Goals are replaced as
/// steps are drawn, so that the table holds each step once.
class Hindsight {
 public:
  /// A goal is one of those that this many steps led to, from the drawn one on.
  static constexpr size_t horizon = 256;

  /// `judge` gives the rewards, and must outlive it.
  Hindsight(const RunSpec& spec, size_t policy, Env& judge);

  /// Throws if the judge would not have paid one of the first steps what the environment did.
  void check(const Batch& trajectory);

  /// The trajectory with each desired goal replaced by the achieved one, for the observation normaliser.
  Batch as_if_desired(const Batch& trajectory) const;

  /// `batch` is what the store gathered from `slots`.
  void relabel(const StepStore& store, std::span<const size_t> slots, Batch& batch, Rng& rng);

 private:
  void ask(const std::byte* achieved, const std::byte* desired);
  void judge();

  GoalLayout goals_;
  ReplayPlan plan_;
  float reward_limit_;
  Env& judge_;
  size_t checked_;
  size_t disagreements_ = 0;
  std::vector<float> achieved_, desired_, rewards_;
  std::vector<uint8_t> terminated_;
};

}  // namespace troupe
