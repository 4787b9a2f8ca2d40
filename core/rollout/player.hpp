#pragma once

#include <memory>
#include <vector>

#include "core/envs/vector_env.hpp"
#include "core/rollout/question.hpp"
#include "core/rollout/rival.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {

/// What an agent has been left with after a step.
struct Outcome {
  const Agent& agent;
  const std::byte* observation;  ///< As it is stored.
  const float* state;
  float reward;  ///< Before any clipping.
};

/// Environments with the policies that play them. Sampling and evaluation are both built on it.
class Player {
 public:
  struct Setup {
    size_t envs = 1;
    size_t first_env = 0;  ///< The first environment's number in the run.
    Behaviour behaviour = Behaviour::greedy;
    bool clips_rewards = true;  ///< As far as `env.clip_rewards` says.
    size_t worker = 0;
    int64_t most_steps = 0;  ///< A time limit beside the environment's own; 0 for none.
    size_t groups = 1;
    size_t processes = 1;                        ///< For Python's environments.
    std::shared_ptr<ThreadPool> pool = nullptr;  ///< For the policies.
  };

  /// The environments from `first` to before `end`, which are decided for together.
  struct Group {
    size_t first = 0;
    size_t end = 0;
    std::vector<Decisions> decisions;        ///< The latest, by policy.
    std::vector<std::vector<size_t>> lanes;  ///< The one that each of their rows was for.
    std::vector<std::vector<Rng>> streams;   ///< Room for a `Question`'s.
  };

  Player(const RunSpec& spec, const Setup& setup);

  void load(const Weights& weights);

  /// Starts an episode. The environment's and its agents' random streams now derive from `rng`.
  void start(size_t env, Rng rng);

  /// Starts the next episode, with the streams as they are.
  void restart(size_t env);

  /// At an episode's start: until it ends, the rival acts for this agent, on this thread.
  void hand_over(size_t lane, std::shared_ptr<Rival> rival);

  /// Chooses an action for every acting agent, with one call to each policy for each group.
  void decide();

  /// In place of `load` and `decide`, these two leave a group's choices to somebody else.
  Question ask(size_t index);
  void follow(Question answered);

  /// The episode's return so far, over one policy's agents.
  double policy_return(size_t env, size_t policy) const {
    return return_of(env, spec_.policies[policy].agents);
  }
  double return_of(size_t env, std::span<const size_t> agents) const;

  /// Its observation lasts until the next call.
  Outcome outcome(size_t lane);

  VectorEnv& envs() { return envs_; }
  Policy& policy(size_t index) { return *policies_[index]; }
  const std::vector<Group>& groups() const { return groups_; }

 private:
  void observe(Group& group, size_t p);
  bool add_row(size_t lane, const ObservationLayout& layout, Decisions& decisions);
  void pack(size_t lane, const ObservationLayout& layout, std::byte* to) const;
  void take_actions(const Decisions& decisions, std::span<const size_t> lanes);
  void let_rivals_act(const Group& group);
  void act_at_random(const Space& action, Decisions& decisions);

  const RunSpec& spec_;
  Behaviour behaviour_;
  VectorEnv envs_;
  std::vector<std::unique_ptr<Policy>> policies_;
  std::vector<ObservationLayout> layouts_;
  bool packs_ = false;
  std::vector<std::byte> packed_;
  std::vector<Group> groups_;
  std::vector<Rng> streams_;
  std::vector<std::vector<float>> states_;      ///< Each lane's recurrent state.
  std::vector<std::shared_ptr<Rival>> rivals_;  ///< By lane; empty until there is one.
};

}  // namespace troupe
