#include "core/rollout/sampler.hpp"

#include <utility>

namespace troupe {

Sampler::Sampler(const RunSpec& spec, const WorkerId& id)
    : spec_(spec),
      first_env_(id.index * spec.config().workers.envs),
      callbacks_(spec.make_callbacks()),
      player_(spec, {.envs = spec.config().workers.envs,
                     .first_env = first_env_,
                     .behaviour = Behaviour::explore,
                     .worker = id.index}),
      recorders_(spec.policies.size()),
      policy_returns_(spec.policies.size()) {
  const size_t envs = player_.envs().size();
  const size_t agents = player_.envs().agent_count();
  lanes_.resize(envs * agents);
  episodes_.reserve(envs * spec.plan.fragment_steps);
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    const PolicySpec& policy = spec.policies[p];
    if (policy.frozen) continue;
    std::vector<size_t> own;
    std::vector<int32_t> ids;
    for (size_t env = 0; env < envs; ++env) {
      for (const size_t agent : policy.agents) {
        own.push_back(env * agents + agent);
        ids.push_back(static_cast<int32_t>(first_env_ * agents + own.back()));
      }
    }
    Recorder& recorder = recorders_[p].emplace(policy, player_.groups()[p].policy->extra_columns(), ids,
                                               spec.plan.fragment_steps);
    for (size_t track = 0; track < own.size(); ++track) lanes_[own[track]] = {&recorder, track};
  }
  for (size_t env = 0; env < envs; ++env) {
    player_.start(env, Rng(static_cast<uint64_t>(spec.config().seed), Stream::training,
                           {first_env_ + env, static_cast<uint64_t>(id.generation),
                            static_cast<uint64_t>(id.restarts)}));
    call_back(&Callbacks::on_episode_start, env);
  }
}

void Sampler::begin(const Credit& credit, const Weights& weights) {
  fragment_ = {};
  fragment_.credit = credit;
  fragment_.sampled_at = weights.clock;
  fragment_.metrics.sum("seconds_worker_idle", stopwatch_ ? stopwatch_->lap() : stopwatch_.emplace().lap());
  player_.load(weights);
  step_ = 0;
}

bool Sampler::advance(double seconds) {
  Stopwatch& stopwatch = stopwatch_.value();
  const double deadline = seconds_env_ + seconds_inference_ + seconds;
  while (step_ < spec_.plan.fragment_steps) {
    player_.decide();
    record_decisions();
    seconds_inference_ += stopwatch.lap();
    player_.envs().step();
    record_outcomes();
    seconds_env_ += stopwatch.lap();
    ++step_;
    if (seconds_env_ + seconds_inference_ >= deadline) break;
  }
  return step_ == spec_.plan.fragment_steps;
}

Fragment Sampler::finish() {
  VectorEnv& envs = player_.envs();
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    const auto [recorder, track] = lanes_[lane];
    if (recorder) recorder->cut(track, player_.outcome(lane));
  }
  for (auto& recorder : recorders_) fragment_.trajectories.push_back(recorder ? recorder->finish() : Batch());
  for (const auto& callbacks : callbacks_) callbacks->on_sample_end(fragment_.trajectories, called_back_);
  fragment_.metrics.merge(std::exchange(called_back_, {}));
  envs.log(fragment_.metrics);
  fragment_.env_steps = static_cast<int64_t>(step_ * envs.size());
  fragment_.episodes = episodes_;
  if (const auto count = static_cast<double>(episodes_.size()); count > 0 && spec_.policies.size() > 1) {
    for (size_t p = 0; p < policy_returns_.size(); ++p) {
      fragment_.metrics.mean(spec_.metric_prefix(p) + "episode_return", policy_returns_[p] / count, count);
    }
  }
  for (size_t p = 0; p < spec_.policies.size(); ++p) {
    Metrics own;
    player_.groups()[p].policy->log(own);
    fragment_.metrics.merge(own, spec_.metric_prefix(p));
  }
  episodes_.clear();
  std::ranges::fill(policy_returns_, 0);
  fragment_.metrics.sum("seconds_env", std::exchange(seconds_env_, 0));
  fragment_.metrics.sum("seconds_inference", std::exchange(seconds_inference_, 0));
  return std::move(fragment_);
}

void Sampler::record_decisions() {
  for (const Player::Group& group : player_.groups()) {
    for (size_t row = 0; row < group.decisions.rows; ++row) {
      const auto [recorder, track] = lanes_[group.lanes[row]];
      if (recorder) recorder->record(track, group.decisions, row);
    }
  }
}

void Sampler::record_outcomes() {
  VectorEnv& envs = player_.envs();
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    const auto [recorder, track] = lanes_[lane];
    if (recorder) recorder->observe(track, player_.outcome(lane));
  }
  for (size_t env = 0; env < envs.size(); ++env) {
    call_back(&Callbacks::on_episode_step, env);
    if (!envs.running(env)) end_episode(env);
  }
}

void Sampler::end_episode(size_t env) {
  VectorEnv& envs = player_.envs();
  episodes_.push_back({envs.total_return(env), envs.length(env), static_cast<int64_t>(step_)});
  for (size_t p = 0; p < policy_returns_.size(); ++p) policy_returns_[p] += player_.policy_return(env, p);
  call_back(&Callbacks::on_episode_end, env);
  player_.restart(env);
  call_back(&Callbacks::on_episode_start, env);
}

void Sampler::call_back(void (Callbacks::*hook)(const EpisodeView&, Metrics&), size_t env) {
  const VectorEnv& envs = player_.envs();
  for (const auto& callbacks : callbacks_) {
    (*callbacks.*hook)({first_env_ + env, envs.length(env), envs.total_return(env), envs.agents(env)},
                       called_back_);
  }
}

}  // namespace troupe
