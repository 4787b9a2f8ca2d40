#include "core/envs/probes.hpp"

#include <cmath>

#include "core/data/moments.hpp"
#include "core/support/checksum.hpp"

namespace troupe {
namespace {

constexpr size_t compared_steps = 50;
/// Narrower bounds are taken at their word.
constexpr double least_doubtful_reach = 20;
constexpr size_t samples = 12;
constexpr size_t steps_per_sample = 2;

/// Calls `visit` for each of the first environment's agents that has something new.
template <class Visit>
void for_each_shown(const VectorEnv& envs, const Visit& visit) {
  for (size_t i = 0; i < envs.agent_count(); ++i) {
    const Agent& agent = envs.agent(i);
    visit(agent, envs.reward(i), agent.status != Status::waiting && agent.status != Status::absent);
  }
}

/// A checksum of all that the first of `count` environments shows, under actions that follow `actions_seed`.
std::string play(VectorEnv& envs, size_t count, uint64_t seed, uint64_t actions_seed,
                 std::span<const Space> actions) {
  Checksum shown;
  const auto note = [&] {
    for_each_shown(envs, [&](const Agent& agent, float reward, bool observes) {
      shown.add(std::as_bytes(std::span(&reward, 1))).add(std::as_bytes(std::span(&agent.status, 1)));
      if (observes) shown.add(std::as_bytes(agent.observation)).add(std::as_bytes(agent.pixels));
    });
  };
  std::vector<Rng> choices;
  for (size_t env = 0; env < count; ++env) {
    choices.emplace_back(actions_seed + env);
    envs.seed(env, Rng(seed + env).split());
  }
  for (size_t step = 0; step < compared_steps; ++step) {
    for (size_t env = 0; env < count; ++env) {
      if (step == 0 || !envs.running(env)) envs.reset(env);
      act_at_random(envs, env, actions, choices[env]);
    }
    note();
    envs.step(0, count);
    note();
  }
  return shown.hex();
}

/// What follows an episode's first actions: the rewards, and the observations that they lead to. Doubtful
/// numbers are drawn within `size`, and `halved` then says whether one of them, by turns, is halved.
std::vector<float> outcome(VectorEnv& envs, uint64_t seed, double size, bool halved = false) {
  const std::vector<Space> actions = actions_of(envs.spec());
  std::vector<float> shown;
  envs.seed(0, Rng(seed).split());
  envs.reset(0);
  for (size_t step = 0; step < steps_per_sample && envs.running(0); ++step) {
    Rng rng(seed + 1);
    act_at_random(envs, 0, actions, rng);
    for (size_t agent = 0; agent < actions.size(); ++agent) {
      std::vector<float*> doubtful;
      for (size_t i = 0; i < actions[agent].size(); ++i) {
        if (!is_doubtful(actions[agent], i)) continue;
        doubtful.push_back(&envs.action(agent)[i]);
        *doubtful.back() = std::clamp(static_cast<float>(size * rng.uniform(-1, 1)), actions[agent].low()[i],
                                      actions[agent].high()[i]);
      }
      if (halved && !doubtful.empty()) *doubtful[seed % doubtful.size()] /= 2;
    }
    envs.step(0, 1);
    for_each_shown(envs, [&](const Agent& agent, float reward, bool /*observes*/) {
      shown.push_back(reward);
      shown.insert(shown.end(), agent.observation.begin(), agent.observation.end());
      shown.insert(shown.end(), agent.pixels.begin(), agent.pixels.end());
    });
  }
  return shown;
}

/// The share of actions within `size` for which halving makes a difference.
double sensitivity(VectorEnv& envs, uint64_t seed, double size) {
  size_t differing = 0;
  for (uint64_t i = 0; i < samples; ++i)
    differing += outcome(envs, seed + i, size) != outcome(envs, seed + i, size, true) ? 1 : 0;
  return static_cast<double>(differing) / samples;
}

/// Whether actions within 1 move some number by a tenth of what it varies between episodes without them.
bool small_actions_matter(VectorEnv& envs, uint64_t seed) {
  Moments idle;
  std::vector<double> moved;
  for (uint64_t i = 0; i < samples; ++i) {
    const std::vector<float> without = outcome(envs, seed + i, 0);
    const std::vector<float> with = outcome(envs, seed + i, 1);
    if (with.size() != without.size()) return true;
    if (i == 0) idle = Moments(with.size()), moved.resize(with.size());
    if (with.size() != idle.size()) continue;
    idle.add(without.data());
    for (size_t k = 0; k < with.size(); ++k) moved[k] += std::pow(with[k] - without[k], 2);
  }
  for (size_t k = 0; k < moved.size(); ++k) {
    if (moved[k] / idle.count() > 0.01 * idle.variance(k)) return true;
  }
  return false;
}

}  // namespace

Seeding probe_seeding(VectorEnv& envs, uint64_t seed, std::optional<double> action_scale) {
  const std::vector<Space> actions = actions_of(envs.spec(), action_scale);
  const auto from = [&](uint64_t own) { return play(envs, 1, own, seed, actions); };
  // A third try forgives something that happens only once.
  const std::string first = from(seed);
  const std::string second = from(seed);
  if (first != second && second != from(seed)) return Seeding::never_repeats;
  return second == from(seed + 100) && second == from(seed + 200) ? Seeding::always_repeats : Seeding::works;
}

bool probe_sharing(VectorEnv& envs, uint64_t seed, std::optional<double> action_scale) {
  const std::vector<Space> actions = actions_of(envs.spec(), action_scale);
  const auto differs = [&] {
    return play(envs, 1, seed, seed, actions) != play(envs, 2, seed, seed, actions);
  };
  const bool once = differs();
  return once && differs();
}

bool is_doubtful(const Space& action, size_t i) {
  return action.choices()[i] == 0 && !action.whole(i) && action.has_range(i) && action.low()[i] < 0 &&
         action.high()[i] > 0 && action.reach(i) >= least_doubtful_reach;
}

double doubtful_reach(const EnvSpec& spec) {
  double widest = 0;
  for (const AgentSpec& agent : spec.agents) {
    for (size_t i = 0; i < agent.action.size(); ++i) {
      if (is_doubtful(agent.action, i)) widest = std::max<double>(widest, agent.action.reach(i));
    }
  }
  return widest;
}

ActionScale probe_action_scale(VectorEnv& envs, uint64_t seed) {
  const double reach = doubtful_reach(envs.spec());
  if (reach == 0) return {};
  if (sensitivity(envs, seed, reach) <= 0.25) {
    // Upwards, since a small size is likelier, and until most actions are beyond what matters.
    double found = 0;
    for (const double size : {1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0}) {
      if (size > reach / 10 || sensitivity(envs, seed, size) < 0.9) break;
      found = size;
    }
    if (found > 0) return {ActionScale::Finding::saturates, found};
    return {ActionScale::Finding::unclear};
  }
  return {small_actions_matter(envs, seed) ? ActionScale::Finding::unclear : ActionScale::Finding::bounds};
}

}  // namespace troupe
