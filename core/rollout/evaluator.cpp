#include "core/rollout/evaluator.hpp"

#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

constexpr size_t idle = SIZE_MAX;

}  // namespace

Evaluator::Evaluator(const RunSpec& spec, int64_t seed, size_t most_episodes, Behaviour behaviour,
                     int64_t most_steps, size_t processes)
    : spec_(spec),
      seed_(static_cast<uint64_t>(seed)),
      player_(spec, {.envs = std::clamp<size_t>(most_episodes, 1, spec.config().workers.envs),
                     .behaviour = behaviour,
                     .most_steps = most_steps > 0 ? most_steps : spec.config().evaluation.max_episode_steps,
                     .processes = processes}),
      playing_(player_.envs().size(), idle) {
  player_.envs().evaluate();
}

void Evaluator::begin(const Weights& weights, size_t first_episode, size_t count) {
  player_.load(weights);
  first_ = first_episode;
  started_ = ended_ = 0;
  episodes_.assign(count, {});
  metrics_ = {};
  for (size_t env = 0; env < playing_.size(); ++env) start_next(env);
}

bool Evaluator::advance(double seconds) {
  const Stopwatch stopwatch;
  VectorEnv& envs = player_.envs();
  while (ended_ < episodes_.size()) {
    player_.decide();
    envs.step();
    for (size_t env = 0; env < envs.size(); ++env) {
      if (playing_[env] != idle && !envs.running(env)) end_episode(env);
    }
    if (stopwatch.seconds() >= seconds) break;
  }
  if (ended_ < episodes_.size()) return false;
  Metrics logged;
  envs.log(logged);
  for (const Metrics::Entry& entry : logged.entries()) {
    if (entry.name == "success_rate") metrics_.mean("evaluation_success_rate", entry.value(), entry.weight);
  }
  return true;
}

void Evaluator::end_episode(size_t env) {
  const VectorEnv& envs = player_.envs();
  episodes_[playing_[env]] = {.total_return = envs.total_return(env), .length = envs.length(env)};
  metrics_.mean("evaluation_return", envs.total_return(env));
  metrics_.mean("evaluation_length", static_cast<double>(envs.length(env)));
  for (size_t p = 0; p < spec_.policies.size() && spec_.policies.size() > 1; ++p) {
    metrics_.mean(spec_.metric_prefix(p) + "evaluation_return", player_.policy_return(env, p));
  }
  ++ended_;
  start_next(env);
}

void Evaluator::start_next(size_t env) {
  playing_[env] = started_ < episodes_.size() ? started_++ : idle;
  if (playing_[env] != idle) player_.start(env, Rng(seed_, Stream::evaluation, {first_ + playing_[env]}));
}

double mean_return(std::span<const Episode> episodes) {
  double total = 0;
  for (const Episode& episode : episodes) total += episode.total_return;
  return total / static_cast<double>(episodes.size());
}

}  // namespace troupe
