#include "tests/support/harness.hpp"

#include <atomic>
#include <cstdlib>

#include "core/kernels/vector_math.hpp"
#include "core/rollout/central_inference.hpp"

namespace troupe::test {
namespace {

struct ScriptFactory final : EnvFactory {
  struct Scripted final : Env {
    explicit Scripted(const ScriptFactory& factory) : factory(factory) {}

    EnvSpec spec() const override { return {factory.script.agents, factory.script.time_limit}; }

    void reset(Rng& rng, std::span<Agent> agents) override {
      if (++episode == 0) instance = factory.instances++;
      factory.script.play({instance, episode, time = 0, rng, agents});
    }

    void step(Rng& rng, std::span<Agent> agents) override {
      factory.script.play({instance, episode, ++time, rng, agents});
    }

    const ScriptFactory& factory;
    int instance = 0;
    int episode = -1;
    int time = 0;
  };

  void declare(Options& /*options*/) override {}
  std::unique_ptr<Env> make() const override { return std::make_unique<Scripted>(*this); }

  Script script;
  mutable std::atomic<int> instances = 0;
};

const bool registered =
    Registry<EnvFactory>::add<ScriptFactory>("test:script", "Does what a test tells it to.");

}  // namespace

Settings operator+(Settings a, const Settings& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

AgentSpec Script::agent(const std::string& name, size_t inputs, Space action, bool masked) {
  return {name, Space::box(Floats(inputs, -INFINITY), Floats(inputs, INFINITY)), std::move(action), masked};
}

Script noise(size_t inputs, const Space& action, bool masked) {
  const auto play = [action](const Moment& m) {
    for (Agent& agent : m.agents) {
      for (float& x : agent.observation) x = m.rng.normal();
      do {
        for (uint8_t& flag : agent.mask) flag = m.rng.uniform() < 0.6 ? 1 : 0;
      } while (!agent.mask.empty() && !action.leaves_a_choice(agent.mask));
      agent.reward = m.rng.normal();
      if (m.time > 0 && m.rng.uniform() < 0.1) agent.status = Status::terminated;
    }
  };
  return {.play = play, .time_limit = 11, .agents = {Script::agent("agent", inputs, action, masked)}};
}

std::unique_ptr<Config> make_config(const Settings& settings) {
  return Config::parse("", "test.toml", settings);
}

std::unique_ptr<Config> make_config(const Script& script, const Settings& settings) {
  auto config = make_config(Settings{"env.id=test:script", "workers.envs=1", "env.trial=false"} + settings);
  dynamic_cast<ScriptFactory&>(*config->env.factory).script = script;
  return config;
}

Spec make_spec(const Settings& settings) {
  return RunSpec::resolve(make_config(settings));
}

Spec make_spec(const Script& script, const Settings& settings) {
  return RunSpec::resolve(make_config(script, settings));
}

Spec make_default_spec(const Script& script, const Settings& settings) {
  auto config = make_config(Settings{"env.id=test:script"} + settings);
  dynamic_cast<ScriptFactory&>(*config->env.factory).script = script;
  return RunSpec::resolve(std::move(config));
}

Loop::Loop(Spec given, const std::function<Batch()>& data_set, const std::shared_ptr<ThreadPool>& pool)
    : spec(std::move(given)),
      shard(*spec, 0),
      path(*spec, {}, 0, UpdatePath::Site::learner, "", pool),
      weights(path.publish()) {
  if (spec->plan.data_set()) shard.hold(data_set());
  for (size_t i = 0; i < spec->config().workers.count; ++i)
    samplers.emplace_back(*spec, WorkerId{.index = i});
}

void Loop::pin(const std::map<std::string, Floats>& tensors) {
  const PolicySpec& policy = spec->policies[0];
  Array flat = Array::zeros(DType::f32, {policy.model.size()});
  for (const auto& [name, given] : tensors) {
    REQUIRE(given.size() == policy.model.tensor(name).size);
    std::ranges::copy(given, &flat.edit<float>()[policy.model.tensor(name).offset]);
  }
  LearnerState state = path.state();
  const Batch named = policy.model.name_tensors(flat);
  for (auto& [name, array] : state.weights.columns()) {
    if (name.starts_with(policy.name + "/model/")) array = named[name.substr(name.rfind('/') + 1)];
  }
  for (auto& [name, array] : state.optimiser.columns()) {
    if (name == policy.name + "/targets") array = flat;
  }
  restore(state);
}

void Loop::restore(const LearnerState& state) {
  path.restore(state);
  weights = path.weights();
}

Fragment Loop::sample(size_t worker) {
  samplers[worker].begin({.worker = worker, .version = {0, rounds}}, weights);
  samplers[worker].advance(infinity);
  return samplers[worker].finish();
}

Receipt Loop::gather() {
  for (size_t worker = 0; worker < samplers.size(); ++worker) shard.offer(sample(worker));
  ++rounds;
  return shard.admit().value();
}

LearnerState after_first_round(const Spec& spec) {
  Loop loop(spec);
  loop.round();
  return loop.path.state();
}

std::vector<Fragment> sample_centrally(const RunSpec& spec, const Weights& weights,
                                       const std::string& device) {
  CentralInference inference(spec, device);
  std::deque<Sampler> samplers;
  for (size_t i = 0; i < spec.config().workers.count; ++i)
    samplers.emplace_back(spec, WorkerId{.index = i}, Sampler::Inference::central).begin({}, weights);
  while (!samplers[0].full()) {
    std::vector<Question> questions;
    for (Sampler& sampler : samplers) {
      for (size_t group = 0; group < sampler.groups(); ++group) questions.push_back(sampler.ask(group));
    }
    inference.answer(questions);
    for (Question& question : questions) {
      Sampler& asker = samplers[question.worker];
      asker.follow(std::move(question));
    }
  }
  std::vector<Fragment> fragments(samplers.size());
  std::ranges::transform(samplers, fragments.begin(), &Sampler::finish);
  return fragments;
}

Feedback learn(UpdatePath& path, const Draw& draw) {
  path.begin(draw);
  while (path.pending()) {
    path.gradients();
    path.apply();
  }
  return path.finish();
}

Receipt Loop::round() {
  Receipt receipt = gather();
  while (const auto draw = shard.draw()) shard.learned(learn(*draw));
  weights = path.publish();
  return receipt;
}

TempDir::TempDir() {
  std::string name = (fs::temp_directory_path() / "troupe test é-XXXXXX").string();
  REQUIRE(mkdtemp(name.data()) != nullptr);
  path = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

Run train(const Spec& spec, const fs::path& folder, Start start) {
  Run run;
  const Log log = [&](Severity severity, const std::string& text) {
    if (severity == Severity::warning) run.warnings.push_back(text);
  };
  run.result =
      Trainer(spec, {folder, start, log, [&](const Report& report) { run.reports.push_back(report); }})
          .wait();
  return run;
}

Run train(const Spec& spec) {
  return train(spec, TempDir().path);
}

Floats of_steps(const Batch& trajectory, std::span<const float> column) {
  Floats picked;
  const auto kinds = trajectory.view<RowKind>(column::kind);
  for (size_t row = 0; row < kinds.size(); ++row) {
    if (kinds[row] == RowKind::step) picked.push_back(column[row]);
  }
  return picked;
}

Floats of_steps(const Batch& trajectory, std::string_view name) {
  return trajectory.empty() ? Floats() : of_steps(trajectory, trajectory.view<float>(name));
}

Worst worst_tensor(const ModelSpec& model, std::span<const float> actual, std::span<const float> expected) {
  // A sum whose terms cancel is rounded like those terms, which are about as large as other tensors'.
  double least = 1e-30;
  for (const float x : expected) least = std::max(least, 3e-3 * std::abs(x));
  Worst worst;
  for (const TensorSpec& tensor : model.tensors()) {
    const double found = distance(actual.subspan(tensor.offset, tensor.size),
                                  expected.subspan(tensor.offset, tensor.size), least);
    if (found > worst.distance) worst = {tensor.name, found};
  }
  return worst;
}

std::string unless_it_has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos ? "" : in_quotes(text);
}

}  // namespace troupe::test
