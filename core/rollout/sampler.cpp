#include "core/rollout/sampler.hpp"

#include <utility>

namespace troupe {

Sampler::Sampler(const RunSpec& spec, const WorkerId& id)
    : spec_(spec),
      player_(spec, {.envs = spec.config().workers.envs,
                     .first_env = id.index * spec.config().workers.envs,
                     .explore = true,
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
        ids.push_back(static_cast<int32_t>(id.index * envs * agents + own.back()));
      }
    }
    Recorder& recorder = recorders_[p].emplace(policy.agent, player_.groups()[p].policy->extra_columns(), ids,
                                               spec.plan.fragment_steps);
    for (size_t track = 0; track < own.size(); ++track) lanes_[own[track]] = {&recorder, track};
  }
  for (size_t env = 0; env < envs; ++env) {
    player_.start(env, Rng(static_cast<uint64_t>(spec.config().seed), Stream::training,
                           {id.index * envs + env, static_cast<uint64_t>(id.generation),
                            static_cast<uint64_t>(id.restarts)}));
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
    if (!recorder || !recorder->open(track) || envs.agent(lane).status != Status::acting) continue;
    recorder->close(track, RowKind::cut, envs.observation(lane), envs.agent(lane).mask.data());
  }
  for (auto& recorder : recorders_) fragment_.trajectories.push_back(recorder ? recorder->finish() : Batch());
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
    if (!recorder || !recorder->open(track)) continue;
    const Agent& agent = envs.agent(lane);
    recorder->pay(track, agent.reward);
    if (agent.status == Status::acting || agent.status == Status::waiting) continue;
    recorder->close(track, agent.status == Status::truncated ? RowKind::truncated : RowKind::terminated,
                    envs.observation(lane), agent.mask.data());
  }
  for (size_t env = 0; env < envs.size(); ++env) {
    if (!envs.running(env)) end_episode(env);
  }
}

void Sampler::end_episode(size_t env) {
  VectorEnv& envs = player_.envs();
  episodes_.push_back({envs.total_return(env), envs.length(env), static_cast<int64_t>(step_)});
  for (size_t agent = 0; agent < envs.agent_count(); ++agent) {
    policy_returns_[spec_.policy_of_agent[agent]] += envs.agent_return(env * envs.agent_count() + agent);
  }
  envs.reset(env);
}

}  // namespace troupe
