#include "tests/support/probe.hpp"

namespace troupe::test {
namespace {

struct ProbePolicy final : Policy {
  using Policy::Policy;

  std::vector<std::string> extra_columns() const override { return {"weight"}; }
  void load_parameters(std::span<const float> parameters) override { weight = parameters[0]; }
  Batch explain_inputs(const float* /*inputs*/, Decisions& /*decisions*/) override { return {}; }

  void choose(const float* /*inputs*/, Decisions& decisions) override {
    std::ranges::fill(decisions.actions, weight >= 3 ? 1 : 0);
    std::ranges::fill(decisions.extras, weight);
  }

  float weight = 0;
};

struct ProbeLearner final : Learner {
  explicit ProbeLearner(const Probe& probe) : probe(probe) {}

  size_t prepare(const Batch& data, Metrics& /*metrics*/) override {
    probe.on_draw(data, weight);
    return 1;
  }
  void gradients(size_t /*minibatch*/, const Clock& /*clock*/) override {}
  Batch last_rows() const override { return {}; }
  Batch take_gradients() override { return {}; }
  void set_gradients(const Batch& /*gradients*/) override {}
  void apply(const Clock& /*clock*/, Metrics& /*metrics*/) override { ++weight; }
  std::span<const float> errors() const override { return {}; }
  Array parameters(size_t /*count*/) const override { return Array::of(Floats{weight}); }
  Batch state() const override { return {}; }
  void restore(const Batch& /*state*/) override {}
  void set_parameters(std::span<const float> parameters) override { weight = parameters[0]; }

  const Probe& probe;
  float weight = 0;
};

struct ProbeAlgorithm final : Algorithm {
  void declare(Options& options) override {
    declare_fragment_steps(options, fragment_steps);
    options.add("algorithm.max_policy_lag", &max_policy_lag, "");
  }

  DataPlan plan(const Config& config) const override {
    DataPlan plan;
    plan.fragment_steps = fragment_steps;
    plan.synchronous = !config.workers.sample_async;
    plan.max_policy_lag = max_policy_lag;
    return plan;
  }

  ModelSpec model(const Config& /*config*/, const AgentSpec& /*agent*/) const override {
    ModelSpec model;
    model.add_tensor("updates", {1}, {});
    model.end_acting_part();
    return model;
  }

  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const override {
    return std::make_unique<ProbePolicy>(context);
  }
  std::unique_ptr<Learner> make_learner(const LearnerContext& /*context*/) const override {
    return std::make_unique<ProbeLearner>(probe);
  }

  size_t fragment_steps = 4;
  int64_t max_policy_lag = 1'000'000'000;
  Probe probe;
};

const bool registered = register_algorithm<ProbeAlgorithm>("test:probe", "Shows a test what the actors do.");

}  // namespace

Spec make_spec(const Script& script, const Probe& probe, const Settings& settings) {
  return make_spec(make_config(script, Settings{"algorithm.name=test:probe"} + settings), probe);
}

Spec make_spec(std::unique_ptr<Config> config, const Probe& probe) {
  dynamic_cast<ProbeAlgorithm&>(*config->algorithm).probe = probe;
  return RunSpec::resolve(std::move(config));
}

}  // namespace troupe::test
