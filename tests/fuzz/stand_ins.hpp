#pragma once

// What a `RunSpec` needs from the libraries that the fuzzer leaves out.

#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"
#include "core/rollout/fragment_source.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe::fuzz {

/// Every action is zeros.
struct IdlePolicy final : Policy {
  using Policy::Policy;

  void load_parameters(std::span<const float> /*parameters*/) override {}
  void choose(const float* /*inputs*/, Decisions& /*decisions*/) override {}
  Batch explain_inputs(const float* /*inputs*/, Decisions& /*decisions*/) override { return {}; }
};

/// Has the options of replay, and one MLP.
template <bool IsOffline>
struct StandIn final : Algorithm {
  void declare(Options& options) override {
    replay.declare(options);
    if (IsOffline) data.declare(options);
  }
  bool offline() const override { return IsOffline; }
  DataPlan plan(const Config& config) const override {
    return IsOffline ? offline_plan(replay, data) : replay_plan(replay, 2, config.workers.sample_async);
  }
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    Shape widths = config.model.hidden;
    widths.insert(widths.begin(), Encoder(agent.observation).width());
    widths.push_back(std::max(agent.action.size(), agent.action.total_choices()));
    ModelSpec spec;
    spec.add_mlp("q", widths, Activation::tanh, 1);
    spec.greedy = {"q"};
    spec.end_acting_part();
    return spec;
  }
  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const override {
    return std::make_unique<IdlePolicy>(context);
  }
  std::unique_ptr<Learner> make_learner(const LearnerContext& /*context*/) const override { return nullptr; }

  ReplayPlan replay;
  OfflinePlan data;
};

/// A saved run opens under this name.
struct NoHost final : EnvAdapter {
  void declare(Options& /*options*/) override {}
  std::unique_ptr<Env> make() const override { fail("there is no host"); }
  std::unique_ptr<FragmentSource> serve(const RunSpec& /*spec*/, const WorkerId& /*id*/) const override {
    return nullptr;
  }
};

inline const bool registered = register_algorithm<StandIn<false>>("online", "") &&
                               register_algorithm<StandIn<true>>("offline", "") &&
                               Registry<EnvAdapter>::add<NoHost>(EnvAdapter::host, "");

/// Between them they have every kind of space. The first has those of CartPole.
inline const std::vector<AgentSpec>& agents() {
  static const std::vector<AgentSpec> all{
      {"agent", Space::box(std::vector(4, -INFINITY), std::vector(4, INFINITY)), Space::discrete(2)},
      {"agent",
       Space::dict({{"a", Space::discrete(3).starting_at({-1})},
                    {"b", Space::tuple({Space::multi_binary(2), Space::box({0}, {1})})}}),
       Space::multi_discrete({2, 3}), true},
      {"agent", Space::box({-1, 0}, {1, 2}), Space::box({-2, 0}, {2, 0})},
      {"agent", Space::image(1, 2, 3), Space::discrete(2), true}};
  return all;
}

inline std::shared_ptr<const RunSpec> make_spec(const AgentSpec& agent,
                                                const std::vector<std::string>& settings = {}) {
  const char* text = "env.id = 'CartPole-v1'\nalgorithm.name = 'online'\nmodel.hidden = [2]";
  return RunSpec::resolve(Config::parse(text, "fuzz.toml", settings), EnvSpec{{agent}});
}

inline Weights zero_weights(const RunSpec& spec) {
  Weights weights;
  Batch& own = weights.policies.emplace_back();
  own.add("parameters", Array::zeros(DType::f32, {spec.policies[0].model.size()}));
  Moments filter(spec.policies[0].agent.observation.choices().size());
  filter.add(std::vector<float>(filter.size()).data());
  if (filter.size() > 0) own.add_section("filter", filter.state());
  return weights;
}

/// One spec for each of `agents()`, chosen by the first byte of a part.
class Specs {
 public:
  explicit Specs(const std::vector<std::string>& settings = {}) {
    for (const AgentSpec& agent : agents()) specs_.push_back(make_spec(agent, settings));
  }

  const RunSpec& operator[](const std::string& part) const {
    return *specs_[static_cast<unsigned char>(part.c_str()[0]) % specs_.size()];
  }

  /// Parts that choose each in turn.
  static std::vector<std::string> all() { return {"0", "1", "2", "3"}; }

 private:
  std::vector<std::shared_ptr<const RunSpec>> specs_;
};

}  // namespace troupe::fuzz
