#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <troupe/env.hpp>

#include "core/envs/curriculum.hpp"

namespace troupe {

/// Several environments with their memory, random streams, time limits and returns. Whatever they
/// write is checked before the caller sees it, so a NaN goes no further than this.
///
/// A *lane* is one agent of one environment: `env * agent_count() + agent`.
class VectorEnv {
 public:
  /// `name` and `first_index` say which environment is meant in errors.
  VectorEnv(const EnvMaker& make, EnvSpec spec, size_t count, std::string name, size_t first_index = 0);

  const EnvSpec& spec() const { return spec_; }
  const std::string& name() const { return name_; }
  size_t size() const { return slots_.size(); }
  size_t agent_count() const { return spec_.agents.size(); }

  /// From now on each episode starts with these values, as they are at `set_clock`'s steps.
  void follow(Curriculum curriculum) { curriculum_ = std::move(curriculum); }
  void set_clock(int64_t env_steps) { clock_ = env_steps; }
  void evaluate();

  void seed(size_t env, const Rng& rng);
  /// Starts an episode. After one has ended, its last observations stay until this is called.
  void reset(size_t env);
  /// Steps every environment that is in an episode. A repeated action ends early when an agent's status
  /// changes.
  void step() { step(0, size()); }
  /// The same for those from `first` to before `end`.
  void step(size_t first, size_t end);

  void log(Metrics& metrics);

  struct Totals {
    int64_t steps = 0;
    double reward = 0;
  };
  /// Since the last call.
  Totals take_totals() { return std::exchange(totals_, {}); }

  bool running(size_t env) const { return slots_[env].running; }
  int64_t length(size_t env) const { return slots_[env].length; }
  /// Summed over the agents.
  double total_return(size_t env) const;

  const Agent& agent(size_t lane) const { return agents_[lane]; }
  std::span<const Agent> agents(size_t env) const { return {&agents_[env * agent_count()], agent_count()}; }
  double agent_return(size_t lane) const { return lanes_[lane].episode_return; }
  const std::byte* observation(size_t lane) const { return lanes_[lane].observation.row(0); }
  /// Where to put an acting agent's action before `step`.
  std::span<float> action(size_t lane) { return lanes_[lane].action; }
  /// Its reward for the last step, unclipped.
  float reward(size_t lane) const { return lanes_[lane].reward; }

  Array draw_frame(size_t env) { return slots_[env].env->draw_frame(); }
  void observe_state(size_t env, std::span<float> numbers);

  /// Throws, saying where the environment is.
  [[noreturn]] void blame(size_t env, std::string_view fault) const;

 private:
  struct Slot {
    std::unique_ptr<Env> env;
    Rng rng;
    int64_t length = 0;  ///< In decisions.
    int64_t own_steps = 0;
    size_t steps_left = 0;  ///< For the present actions.
    bool running = false;
    bool begun = false;  ///< See `EnvSpec::steps_together`.
  };

  struct Lane {
    Array observation;
    std::vector<uint8_t> mask;
    std::vector<float> action, info;
    float reward = 0;
    double episode_return = 0;
    float carried = 0;  ///< The rewards of an action's earlier steps.
    AgentStatus before = AgentStatus::absent;
  };

  std::span<Agent> agents_of(size_t env) { return {&agents_[env * agent_count()], agent_count()}; }
  bool is_out_of_time(size_t env) const {
    return spec_.time_limit > 0 && slots_[env].own_steps >= spec_.time_limit;
  }
  /// Returns whether the actions go on.
  bool step_once(size_t env);
  void settle(size_t env);
  void check(size_t env, size_t index) const;

  EnvSpec spec_;
  std::string name_;
  size_t first_index_;
  Curriculum curriculum_;
  int64_t clock_ = 0;
  Totals totals_;
  std::vector<Slot> slots_;
  std::vector<Lane> lanes_;
  std::vector<Agent> agents_;
  std::vector<uint8_t> has_choices_;  ///< By agent, in its observation.
};

}  // namespace troupe
