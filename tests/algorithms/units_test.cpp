// Every algorithm learns a small task alike in any units.

#include "core/checkpoint/checkpoint.hpp"
#include "core/offline/data_set.hpp"
#include "core/rollout/evaluator.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

constexpr size_t signs = 3;

struct Units {
  std::array<double, signs> scale{1, 1, 1};
  std::array<double, signs> offset{};
  double pay = 1;
};

/// The first are at the ends of the ranges, and each number has a scale of its own.
std::vector<Units> units_to_try(uint64_t seed) {
  Rng rng(seed);
  std::vector<Units> all{
      {{1e-7, 1e-7, 1e-7}, {1e-4, -1e-4, 0}, 1e-4}, {{1e7, 1e7, 1e7}, {-1e10, 0, 1e10}, 1e5}, {}};
  for (size_t i = 0; i < signs; ++i) {
    all.back().scale[i] = std::pow(10, rng.uniform(-7, 7));
    all.back().offset[i] = all.back().scale[i] * rng.uniform(-1000, 1000);
  }
  all.back().pay = std::pow(10, rng.uniform(-4, 5));
  return all;
}

/// Five times it shows a sign, and pays up to 1 for the right answer. Guessing gets under 3.
Script quiz(const Units& units, bool continuous) {
  const auto play = [units, continuous](const Moment& m) {
    Agent& agent = m.agent();
    const auto lit = [&](size_t i) { return agent.observation[i] - units.offset[i] > units.scale[i] / 2; };
    if (m.time > 0) {
      const double sign = lit(0) ? 0 : lit(1) ? 1 : 2;
      const double miss = continuous ? agent.action[0] - (sign - 1) / 2 : agent.action[0] - sign;
      agent.reward = static_cast<float>(units.pay * std::max(0.0, 1 - std::abs(miss)));
    }
    const size_t next = m.rng.below(signs);
    for (size_t i = 0; i < signs; ++i)
      agent.observation[i] = static_cast<float>(units.offset[i] + units.scale[i] * (i == next ? 1 : 0));
    if (m.time == 5) agent.status = Status::terminated;
  };
  return {
      .play = play,
      .agents = {Script::agent("agent", signs, continuous ? Space::box({-1}, {1}) : Space::discrete(signs))}};
}

double score_of(const Spec& spec, const fs::path& run) {
  const LearnerState saved = read_checkpoint(run / "checkpoints/000001", Load::weights).learner;
  Evaluator evaluator(*spec, 1000, 16);
  evaluator.begin(unpack_weights(*spec, saved), 0, 50);
  evaluator.advance(infinity);
  return mean_return(evaluator.episodes());
}

/// Episodes of which two steps in three are right, and the rest random.
void write_demonstrations(const Script& script, const Units& units, const fs::path& file) {
  const Spec spec = make_spec(script, {"algorithm.name=ppo"});
  VectorEnv env(spec->env_maker(1), spec->env, 1, "quiz");
  const Space& space = spec->env.agents[0].action;
  Rng rng(5);
  env.seed(0, rng.split());
  constexpr size_t steps = 3000;
  Batch table;
  const auto seen = table.add<float>(column::observation, {steps, signs});
  const auto actions = table.add<float>(column::action, {steps, 1});
  const auto rewards = table.add<float>(column::reward, {steps});
  const auto next = table.add<float>(column::next_observation, {steps, signs});
  const auto terminated = table.add<uint8_t>("terminated", {steps});
  std::ranges::fill(table.add<uint8_t>("truncated", {steps}), 0);
  for (size_t step = 0; step < steps; ++step) {
    if (!env.running(0)) env.reset(0);
    const std::span<const float> observation = env.agent(0).observation;
    std::ranges::copy(observation, &seen[step * signs]);
    random_action(space, {}, rng, env.action(0));
    for (size_t i = 0; i < signs && step % 3 > 0; ++i) {
      const auto sign = static_cast<float>(i);
      if (observation[i] - units.offset[i] > units.scale[i] / 2)
        env.action(0)[0] = space.total_choices() > 0 ? sign : (sign - 1) / 2;
    }
    actions[step] = env.action(0)[0];
    env.step();
    rewards[step] = env.reward(0);
    std::ranges::copy(observation, &next[step * signs]);
    terminated[step] = env.running(0) ? 0 : 1;
  }
  write_data_set(file, table, "test:script");
}

/// The last policy's return, in units of `pay`.
double learnt(const std::string& algorithm, bool continuous, int64_t steps, const Units& units) {
  const TempDir dir;
  const Script script = quiz(units, continuous);
  Settings settings{"algorithm.name=" + algorithm, fmt::format("stop.env_steps={}", steps)};
  if (Registry<Algorithm>::find(algorithm)->make()->offline()) {
    write_demonstrations(script, units, dir.path / "data.safetensors");
    settings.push_back("offline.path=" + in_quotes((dir.path / "data.safetensors").string()));
  }
  const Spec spec = make_default_spec(script, settings);
  REQUIRE(train(spec, dir.path / "run").result.error == "");
  return score_of(spec, dir.path / "run") / units.pay;
}

struct Row {
  const char* algorithm;
  bool continuous;
  int64_t steps;
};

constexpr std::array rows{
    Row{"ppo", false, 6000},    Row{"ppo", true, 12'000},     Row{"a2c", false, 30'000},
    Row{"a3c", false, 30'000},  Row{"impala", false, 30'000}, Row{"appo", false, 30'000},
    Row{"pqn", false, 20'000},  Row{"dqn", false, 4000},      Row{"rainbow", false, 4000},
    Row{"apex", false, 10'000}, Row{"sac", false, 4000},      Row{"sac", true, 3500},
    Row{"tqc", true, 3500},     Row{"td3", true, 3500},       Row{"bc", false, 500},
    Row{"bc", true, 1000},      Row{"cql", false, 500},       Row{"cql", true, 2000},
    Row{"iql", true, 1500},     Row{"marwil", true, 1500}};

TEST_CASE("every algorithm learns alike whatever the units of its observations and rewards") {
  uint64_t seed = 0;
  for (const Row& row : rows) {
    const double usual = learnt(row.algorithm, row.continuous, row.steps, {});
    INFO(std::string(row.algorithm), row.continuous ? ", continuous" : ", discrete");
    CHECK(usual > 4.3);
    for (const Units& units : units_to_try(++seed)) {
      INFO(fmt::format("scales {:g}, offsets {:g}, pay {:g}", fmt::join(units.scale, " "),
                       fmt::join(units.offset, " "), units.pay));
      CHECK(std::abs(learnt(row.algorithm, row.continuous, row.steps, units) - usual) < 0.2);
    }
  }
}

}  // namespace
}  // namespace troupe::test
