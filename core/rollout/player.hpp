#pragma once

#include <memory>
#include <vector>

#include "core/envs/vector_env.hpp"
#include "core/learning/run_spec.hpp"

namespace troupe {

/// Environments with the policies that play them. Sampling and evaluation are both built on it.
class Player {
 public:
  struct Seat {
    size_t envs = 1;
    size_t first_env = 0;  ///< The first environment's number in the run.
    bool explore = false;
    size_t worker = 0;
    int64_t default_time_limit = 0;  ///< For an environment that has none.
  };

  /// A policy and its latest decisions. Row `i` was for `lanes[i]`.
  struct Group {
    std::unique_ptr<Policy> policy;
    Decisions decisions;
    std::vector<size_t> lanes;
  };

  Player(const RunSpec& spec, const Seat& seat);

  void load(const Weights& weights);

  /// Starts an episode. The environment's and its agents' random streams now derive from `rng`.
  void start(size_t env, Rng rng);

  /// Chooses an action for every acting agent, with one call to each policy.
  void decide();

  VectorEnv& envs() { return envs_; }
  const std::vector<Group>& groups() const { return groups_; }

 private:
  const RunSpec& spec_;
  VectorEnv envs_;
  std::vector<Group> groups_;
  std::vector<Rng> streams_;
};

}  // namespace troupe
