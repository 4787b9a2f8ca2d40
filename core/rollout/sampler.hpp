#pragma once

#include <optional>
#include <vector>

#include "core/rollout/fragment_source.hpp"
#include "core/rollout/global_state.hpp"
#include "core/rollout/pairings.hpp"
#include "core/rollout/player.hpp"
#include "core/rollout/recorder.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {

/// Samples fragments. Random streams belong to environments, not to workers, so the same
/// environments give the same steps however they are divided among workers.
class Sampler final : public FragmentSource {
 public:
  enum class Inference : uint8_t { local, central };

  /// Its part of a worker's environments, and what it runs them on.
  struct Share {
    Partition envs;
    size_t processes = 1;
    std::shared_ptr<ThreadPool> pool;
  };

  Sampler(const RunSpec& spec, const WorkerId& id, Inference inference = Inference::local,
          const Share& share = {{}, 1, nullptr});

  void begin(const Credit& credit, const Weights& weights) override;
  /// Allocates nothing.
  bool advance(double seconds) override;
  Fragment finish() override;

  // Under central inference these take the place of `advance`. The environments are in two groups, so that
  // one steps while the other's question is away. Answers must come in the order of the questions.

  size_t groups() const { return steps_.size(); }
  Question ask(size_t group);
  /// Steps the group. Returns whether it has another question for this fragment.
  bool follow(Question answered);
  bool full() const { return steps_.back() == fragment_steps_; }

 private:
  /// A curriculum needs the clock, and a league an opponent. Both come with the first weights.
  bool starts_with_weights() const { return !spec_.curriculum.empty() || pairings_; }
  void start_episodes();
  void on_started(size_t env);
  void record_decisions(const Player::Group& group);
  void step(size_t group);
  void end_episode(size_t env, size_t step);
  void call_back(void (Callbacks::*hook)(const EpisodeView&, Metrics&), size_t env);

  const RunSpec& spec_;
  WorkerId id_;
  Inference inference_;
  double time_share_;  ///< A worker's seconds are the mean of its samplers'.
  size_t first_env_;
  CallbackList callbacks_;
  Metrics called_back_;
  Player player_;
  std::optional<Pairings> pairings_;
  std::optional<GlobalState> global_state_;
  std::vector<std::optional<Recorder>> recorders_;  ///< None for a frozen policy.

  struct Lane {
    Recorder* recorder = nullptr;
    size_t track = 0;
  };
  std::vector<Lane> lanes_;

  Fragment fragment_;
  size_t fragment_steps_ = spec_.plan.fragment_steps;
  std::vector<Episode> episodes_;
  std::vector<double> policy_returns_;
  std::shared_ptr<const Weights> weights_;  ///< Only under central inference.
  std::vector<size_t> steps_;               ///< Each group's, in this fragment.
  double seconds_env_ = 0;
  double seconds_inference_ = 0;
  std::optional<Stopwatch> stopwatch_;
};

}  // namespace troupe
