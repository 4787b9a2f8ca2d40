#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <troupe/trainer.hpp>

#include "core/data/trajectory.hpp"
#include "core/learner/update_path.hpp"
#include "core/replay/replay_shard.hpp"
#include "core/rollout/sampler.hpp"
#include "tests/support/numbers.hpp"

namespace troupe::test {

using Settings = std::vector<std::string>;
using Spec = std::shared_ptr<const RunSpec>;

Settings operator+(Settings a, const Settings& b);

/// Where a scripted environment is. `time` is 0 at a reset, and counts the steps after it.
struct Moment {
  int instance = 0;  ///< Environments are numbered as they are first reset.
  int episode = 0;
  int time = 0;
  Rng& rng;
  std::span<Agent> agents;

  Agent& agent() const { return agents[0]; }
};

/// An environment whose reset and step are one function.
struct Script {
  std::function<void(const Moment&)> play;
  int64_t time_limit = 0;
  std::vector<AgentSpec> agents{agent()};

  static AgentSpec agent(const std::string& name = "agent", size_t inputs = 1,
                         Space action = Space::discrete(2), bool masked = false);
};

/// Observations, rewards, masks and episode ends at random.
Script noise(size_t inputs, const Space& action, bool masked = false);

/// Configs are given as overrides, such as `algorithm.name=ppo`.
std::unique_ptr<Config> make_config(const Settings& settings);
std::unique_ptr<Config> make_config(const Script& script, const Settings& settings);
Spec make_spec(const Settings& settings);
/// With one environment for each worker, and no trial.
Spec make_spec(const Script& script, const Settings& settings);
/// With every default as it is, the trial's too.
Spec make_default_spec(const Script& script, const Settings& settings);

/// All of a draw's updates.
Feedback learn(UpdatePath& path, const Draw& draw);

/// A fragment from each new worker, with all their questions answered together on the device.
std::vector<Fragment> sample_centrally(const RunSpec& spec, const Weights& weights,
                                       const std::string& device);

/// The real data path, on one thread and without actors.
struct Loop {
  /// `data_set` is called for an offline algorithm, and for demonstrations.
  explicit Loop(Spec given, const std::function<Batch()>& data_set = {},
                const std::shared_ptr<ThreadPool>& pool = nullptr);

  /// Sets tensors of the first policy, and of its targets. Those not named become 0.
  void pin(const std::map<std::string, Floats>& tensors);
  void restore(const LearnerState& state);

  Fragment sample(size_t worker = 0);
  /// Has every worker sample, and admits it all.
  Receipt gather();
  Feedback learn(const Draw& draw) { return test::learn(path, draw); }
  /// A whole round, up to new weights.
  Receipt round();

  Spec spec;
  std::deque<Sampler> samplers;
  ReplayShard shard;
  UpdatePath path;
  Weights weights;
  int64_t rounds = 0;
};

/// The first round is the only one whose updates see other normalisers than its samplers did.
LearnerState after_first_round(const Spec& spec);

struct TempDir {
  TempDir();
  TempDir(const TempDir&) = delete;
  ~TempDir();
  fs::path path;
};

/// A run through the actors.
struct Run {
  Result result;
  std::vector<Report> reports;
  std::vector<std::string> warnings;
};
Run train(const Spec& spec, const fs::path& folder, Start start = Start::fresh);
Run train(const Spec& spec);

template <class T = float>
std::vector<T> values(const Batch& batch, std::string_view name) {
  const auto view = batch.view<T>(name);
  return {view.begin(), view.end()};
}

/// A trajectory's column at the rows that are steps.
Floats of_steps(const Batch& trajectory, std::span<const float> column);
Floats of_steps(const Batch& trajectory, std::string_view name);

struct Worst {
  std::string name;
  double distance = 0;
};

/// `distance` for two of a model's flat buffers, with each tensor measured by its own largest value.
Worst worst_tensor(const ModelSpec& model, std::span<const float> actual, std::span<const float> expected);

/// Nothing if it has, and otherwise the text.
std::string unless_it_has(const std::string& text, const std::string& part);

/// The text of the `Kind` that `action` throws.
template <class Kind = Error>
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return "nothing was thrown";
}

size_t allocations();
size_t heap_bytes();

}  // namespace troupe::test

#define CHECK_HAS(text, part) CHECK(::troupe::test::unless_it_has(text, part) == "")
