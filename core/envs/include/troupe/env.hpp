#pragma once

// Your own environment: `Env`, `Space` and `register_env`. Link `Troupe::env`, which needs neither libtorch
// nor CAF.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/data/metrics.hpp"
#include "core/data/space.hpp"
#include "core/options/options.hpp"
#include "core/support/registry.hpp"
#include "core/support/rng.hpp"

namespace troupe {

struct AgentSpec {
  std::string name;
  Space observation;
  Space action;
  bool masked = false;  ///< Whether the environment says which choices are allowed.
  std::string kind =
      {};  ///< Agents of one kind share a policy of that name, unless the config gives them another.
  size_t global_state_size = 0;  ///< What a central critic sees beside the observation. The run sets it.

  /// The flags that come with each observation.
  size_t mask_size() const { return masked ? action.total_choices() : 0; }
};

struct EnvSpec {
  std::vector<AgentSpec> agents;
  int64_t time_limit = 0;  ///< Steps after which the caller truncates an episode; 0 for no limit.
  double reward_limit =
      infinity;  ///< The caller clips rewards to this size, once it has added them to returns.
  /// Whether a batch's environments must all be stepped in one call. One of them then has its agents wait,
  /// after `reset`, until its episode has begun, and those steps are not counted.
  bool steps_together = false;

  /// What an environment in another program says of itself. No checkpoint has it.
  struct Notes {
    std::vector<std::string> warnings;
    std::vector<std::string> info_metrics;
    int64_t own_time_limit = 0;  ///< One that it applies itself.
    double process_bytes = 0;
    bool judges_goals = false;
    std::vector<std::string> objections = {};  ///< Why no new run should train on it.
    size_t batched_copies = 1;                 ///< Those that a vector environment is made with.
    std::string autoreset = {};                ///< A vector environment's way, if it had to be found out.
    std::string holds = {};                    ///< What its process has taken, that a second would want too.
  } notes = {};

  size_t state_size = 0;          ///< The floats that `observe_state` writes.
  double frames_per_second = 30;  ///< Of a video, which has a frame for each step.
  size_t action_repeat = 1;       ///< The caller takes this many steps with each action. The run sets it.
  std::vector<std::string> info_columns = {};  ///< What `Agent::info` is to have. The run sets it.
};

/// Pairs of goals, each flat, for hindsight replay. They are values of the `achieved_goal` and `desired_goal`
/// parts of a Dict observation.
struct GoalPairs {
  std::span<const float> all_achieved, all_desired;
  std::span<float> rewards;       ///< For a step that leads to each pair.
  std::span<uint8_t> terminated;  ///< Whether such a step ends the episode. All are 0 at first.

  size_t size() const { return rewards.size(); }
  std::span<const float> achieved(size_t i) const { return all_achieved.subspan(i * width(), width()); }
  std::span<const float> desired(size_t i) const { return all_desired.subspan(i * width(), width()); }
  size_t width() const { return all_achieved.size() / size(); }
};

// X11 has a macro of this name.
#pragma push_macro("Status")
#undef Status
enum class Status : uint8_t {
  acting,      ///< It has been given an observation, and acts in the next step.
  waiting,     ///< It is not its turn, or it has yet to join.
  terminated,  ///< It has just finished, and can earn nothing more.
  truncated,   ///< It has just been stopped, though its future still had value.
  absent,      ///< It has left. The caller sets this after `terminated` or `truncated`.
};
/// The same, for programs that include X11's headers.
using AgentStatus = Status;
#pragma pop_macro("Status")

/// One agent's side of a step, in memory that the caller owns and keeps between calls.
struct Agent {
  std::span<const float> action;  ///< In the environment's units. Valid for agents that were acting.
  std::span<float> observation;
  std::span<uint8_t> pixels;  ///< In place of `observation` where that is an image.
  std::span<uint8_t> mask;    ///< One flag for each choice, non-zero where it is allowed.
  float reward = 0;           ///< Zero when a step begins. A waiting agent can be paid too.
  AgentStatus status = AgentStatus::acting;
  /// With `truncated`: the simulator has reset without showing what the step led to, and `observation` is
  /// still the one before.
  bool lost_last_observation = false;
  /// A number for each of `EnvSpec::info_columns`. They are zero when a step begins, and it adds to them.
  std::span<float> info = {};

  /// A discrete action.
  size_t choice(size_t index = 0) const { return static_cast<size_t>(action[index]); }

  /// For the owner of the memory.
  void observe_into(Array& memory) {
    pixels = memory.type() == DType::u8 ? memory.edit<uint8_t>() : std::span<uint8_t>();
    observation = pixels.empty() ? memory.edit<float>() : std::span<float>();
  }
};

/// A simulation with one agent or more. An episode ends when none is acting or waiting. It never
/// resets itself or counts a time limit: `VectorEnv` does both. All its randomness comes from `rng`.
class Env {
 public:
  virtual ~Env() = default;

  virtual EnvSpec spec() const = 0;

  /// Starts an episode and writes the first observations. Every agent comes in as `acting`.
  virtual void reset(Rng& rng, std::span<Agent> agents) = 0;

  /// Carries out the actions, and writes rewards, observations and any change of status. An agent
  /// that finishes gets its true last observation.
  virtual void step(Rng& rng, std::span<Agent> agents) = 0;

  /// For environments that are stepped together elsewhere: all of a batch are shown their actions
  /// before the first of them is stepped.
  virtual void announce(std::span<const Agent> /*agents*/) {}
  /// The next `reset` has a new random stream, and must owe nothing to the last.
  virtual void reseed() {}
  /// Before each `reset`, for each entry of `env.schedule`. Returns whether it has something of that name.
  virtual bool set(const std::string& /*name*/, double /*value*/) { return false; }
  /// Before its first `reset`, if its episodes are for evaluation.
  virtual void evaluate() {}
  /// Once for each fragment and evaluation. It reaches `metrics.jsonl`.
  virtual void log(Metrics& /*metrics*/) {}

  /// For `troupe eval --video`: bytes of [height, width, 3], always of one size. It has no rows by default.
  virtual Array draw_frame() { return {}; }

  /// After a reset or a step, for a central critic: whatever decides the future, seen by an agent or not.
  virtual void observe_state(std::span<float> /*numbers*/) {}

  /// Writes the rewards, and returns true even if there are no pairs. It is called on an environment that
  /// plays no episodes.
  virtual bool judge_goals(const GoalPairs& /*pairs*/) { return false; }
};

/// Copies of a simulation that are stepped in one call. The rules of `Env` hold for each.
class BatchEnv {
 public:
  struct Copy {
    size_t index;  ///< Below the count that the batch was made with.
    Rng& rng;
    std::span<Agent> agents;
  };

  virtual ~BatchEnv() = default;

  /// Of one copy.
  virtual EnvSpec spec() const = 0;
  virtual void reset(const Copy& copy) = 0;
  /// For those that are due, which need not be all, in the order of their indices.
  virtual void step(std::span<const Copy> copies) = 0;
  virtual bool set(size_t /*index*/, const std::string& /*name*/, double /*value*/) { return false; }
  virtual void log(Metrics& /*metrics*/) {}
  virtual Array draw_frame(size_t /*index*/) { return {}; }
  virtual void observe_state(size_t /*index*/, std::span<float> /*numbers*/) {}
  virtual bool judge_goals(const GoalPairs& /*pairs*/) { return false; }
};

using EnvMaker = std::function<std::unique_ptr<Env>()>;

/// Holds one run's `env.args` and makes its environments, from many threads at once.
class EnvFactory {
 public:
  virtual ~EnvFactory() = default;
  virtual void declare(Options& options) = 0;
  virtual std::unique_ptr<Env> make() const = 0;
  /// For `count` environments that one thread will step together.
  virtual EnvMaker maker(size_t /*count*/) const {
    return [this] { return make(); };
  }
  /// Troupe's own environments are tested, and so get no trial before a run.
  virtual bool is_built_in() const { return false; }
};

namespace detail {

template <class T>
struct FactoryOf : EnvFactory {
  void declare(Options& /*options*/) override {}
  std::unique_ptr<Env> make() const override { return std::make_unique<T>(); }
};

template <class T>
  requires requires { typename T::Args; }
struct FactoryOf<T> : EnvFactory {
  void declare(Options& options) override { args.declare(options); }
  std::unique_ptr<Env> make() const override { return std::make_unique<T>(args); }
  typename T::Args args;
};

EnvMaker copies_of(std::unique_ptr<BatchEnv> batch, size_t count);

template <class T>
struct ArgsOf {
  void declare(Options& /*options*/) {}
  std::unique_ptr<BatchEnv> make(size_t count) const { return std::make_unique<T>(count); }
};

template <class T>
  requires requires { typename T::Args; }
struct ArgsOf<T> {
  void declare(Options& options) { args.declare(options); }
  std::unique_ptr<BatchEnv> make(size_t count) const { return std::make_unique<T>(args, count); }
  typename T::Args args;
};

template <class T>
struct BatchFactoryOf final : EnvFactory {
  void declare(Options& options) override { args.declare(options); }
  std::unique_ptr<Env> make() const override { return maker(1)(); }
  EnvMaker maker(size_t count) const override { return copies_of(args.make(count), count); }
  ArgsOf<T> args;
};

struct FactoryFrom final : EnvFactory {
  explicit FactoryFrom(EnvMaker given) : function(std::move(given)) {}
  void declare(Options& /*options*/) override {}
  std::unique_ptr<Env> make() const override { return function(); }
  EnvMaker function;
};

}  // namespace detail

/// Makes what `make` returns available as `env.id`. It is called from many threads at once.
inline bool register_env(const std::string& id, const std::string& summary, const EnvMaker& make) {
  return Registry<EnvFactory>::add(
      {id, summary, [make] { return std::make_unique<detail::FactoryFrom>(make); }});
}

/// Makes `T` available as `env.id`. If it has a struct `Args` with `void declare(Options&)`, that
/// declares its `env.args.*` and is passed to its constructor. A `BatchEnv`'s then takes its count of copies.
template <class T>
bool register_env(const std::string& id, const std::string& summary) {
  using Factory =
      std::conditional_t<std::is_base_of_v<BatchEnv, T>, detail::BatchFactoryOf<T>, detail::FactoryOf<T>>;
  return Registry<EnvFactory>::add<Factory>(id, summary);
}

}  // namespace troupe
