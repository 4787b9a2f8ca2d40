#include "core/rollout/sampler.hpp"

#include <utility>

namespace troupe {

Sampler::Sampler(const RunSpec& spec, const WorkerId& id, Inference inference, const Share& share)
    : spec_(spec),
      id_(id),
      inference_(inference),
      time_share_(1 / static_cast<double>(share.envs.count)),
      first_env_(id.index * spec.config().workers.envs + share.envs.begin(spec.config().workers.envs)),
      callbacks_(spec.make_callbacks()),
      player_(
          spec,
          {.envs = share.envs.end(spec.config().workers.envs) - share.envs.begin(spec.config().workers.envs),
           .first_env = first_env_,
           .behaviour = Behaviour::explore,
           .worker = id.index,
           .groups = std::min<size_t>(inference == Inference::central && !spec.env.steps_together ? 2 : 1,
                                      spec.config().workers.envs),
           .processes = share.processes,
           .pool = share.pool}),
      recorders_(spec.policies.size()),
      policy_returns_(spec.policies.size()),
      steps_(player_.groups().size()) {
  const size_t envs = player_.envs().size();
  const size_t agents = player_.envs().agent_count();
  lanes_.resize(envs * agents);
  if (spec.league) pairings_.emplace(spec, id.index);
  if (spec.algorithm().has_central_critic()) global_state_.emplace(spec, envs);
  episodes_.reserve(envs * spec.plan.longest_fragment());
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
    Recorder& recorder = recorders_[p].emplace(policy, player_.policy(p).extra_columns(), ids,
                                               spec.plan.longest_fragment(), spec.env.reward_limit);
    recorder.keep_info(spec.env.info_columns);
    if (spec.plan.replay) recorder.keep_only_true_steps();
    for (size_t track = 0; track < own.size(); ++track) {
      lanes_[own[track]] = {&recorder, track};
      if (global_state_) recorder.watch(track, global_state_->of(own[track]));
    }
  }
  if (!starts_with_weights()) start_episodes();
}

void Sampler::start_episodes() {
  for (size_t env = 0; env < player_.envs().size(); ++env) {
    const auto stream = [&](Stream role) {
      return Rng(
          static_cast<uint64_t>(spec_.config().seed), role,
          {first_env_ + env, static_cast<uint64_t>(id_.generation), static_cast<uint64_t>(id_.restarts)});
    };
    player_.start(env, stream(Stream::training));
    if (pairings_) pairings_->seed(env, stream(Stream::league));
    on_started(env);
  }
}

void Sampler::on_started(size_t env) {
  if (pairings_) pairings_->pair(player_, env);
  if (global_state_) global_state_->refresh(player_.envs(), env);
  call_back(&Callbacks::on_episode_start, env);
}

void Sampler::begin(const Credit& credit, const Weights& weights) {
  player_.envs().set_clock(weights.clock.env_steps);
  if (pairings_) pairings_->load(weights);
  if (!stopwatch_ && starts_with_weights()) start_episodes();
  fragment_ = {};
  fragment_.credit = credit;
  fragment_steps_ = credit.fragment_steps > 0 ? std::min(credit.fragment_steps, spec_.plan.longest_fragment())
                                              : spec_.plan.fragment_steps;
  fragment_.sampled_at = weights.clock;
  fragment_.metrics.sum("seconds_worker_idle",
                        time_share_ * (stopwatch_ ? stopwatch_->lap() : stopwatch_.emplace().lap()));
  std::ranges::fill(steps_, 0);
  if (inference_ == Inference::local) return player_.load(weights);
  weights_ = std::make_shared<const Weights>(weights);
  for (size_t p = 0; p < spec_.policies.size(); ++p) player_.policy(p).set_clock(weights.clock);
}

bool Sampler::advance(double seconds) {
  Stopwatch& stopwatch = stopwatch_.value();
  const double deadline = seconds_env_ + seconds_inference_ + seconds;
  while (!full()) {
    player_.decide();
    record_decisions(player_.groups()[0]);
    seconds_inference_ += stopwatch.lap();
    step(0);
    seconds_env_ += stopwatch.lap();
    if (seconds_env_ + seconds_inference_ >= deadline) break;
  }
  return full();
}

Question Sampler::ask(size_t group) {
  Question question = player_.ask(group);
  question.worker = id_.index;
  question.weights = weights_;
  return question;
}

bool Sampler::follow(Question answered) {
  const size_t group = answered.group;
  fragment_.metrics.mean("inference_batch", static_cast<double>(answered.batch));
  player_.follow(std::move(answered));
  record_decisions(player_.groups()[group]);
  seconds_inference_ += stopwatch_.value().lap();
  step(group);
  seconds_env_ += stopwatch_.value().lap();
  return steps_[group] < fragment_steps_;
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
  const auto [steps, reward] = envs.take_totals();
  fragment_.env_steps = steps;
  if (const auto count = static_cast<double>(steps); count > 0)
    fragment_.metrics.mean("reward_per_step", reward / count, count);
  fragment_.episodes = episodes_;
  if (pairings_) fragment_.games = pairings_->take_games();
  if (const auto count = static_cast<double>(episodes_.size()); count > 0 && spec_.policies.size() > 1) {
    for (size_t p = 0; p < policy_returns_.size(); ++p) {
      fragment_.metrics.mean(spec_.metric_prefix(p) + "episode_return", policy_returns_[p] / count, count);
    }
  }
  for (size_t p = 0; p < spec_.policies.size(); ++p) {
    Metrics own;
    player_.policy(p).log(own);
    fragment_.metrics.merge(own, spec_.metric_prefix(p));
  }
  episodes_.clear();
  std::ranges::fill(policy_returns_, 0);
  fragment_.metrics.sum("seconds_env", time_share_ * std::exchange(seconds_env_, 0));
  fragment_.metrics.sum("seconds_inference", time_share_ * std::exchange(seconds_inference_, 0));
  return std::move(fragment_);
}

void Sampler::record_decisions(const Player::Group& group) {
  for (size_t p = 0; p < group.decisions.size(); ++p) {
    for (size_t row = 0; row < group.decisions[p].rows; ++row) {
      const auto [recorder, track] = lanes_[group.lanes[p][row]];
      if (recorder) recorder->record(track, group.decisions[p], row);
    }
  }
}

void Sampler::step(size_t group) {
  VectorEnv& envs = player_.envs();
  const size_t first = player_.groups()[group].first;
  const size_t end = player_.groups()[group].end;
  // A vector environment's step that only starts episodes is none of the fragment's, which is never empty.
  bool counts = !spec_.env.steps_together;
  for (size_t lane = first * envs.agent_count(); !counts && lane < end * envs.agent_count(); ++lane)
    counts = envs.agent(lane).status == Status::acting;
  envs.step(first, end);
  for (size_t env = first; global_state_ && env < end; ++env) global_state_->refresh(envs, env);
  for (size_t lane = first * envs.agent_count(); lane < end * envs.agent_count(); ++lane) {
    const auto [recorder, track] = lanes_[lane];
    if (recorder) recorder->observe(track, player_.outcome(lane));
  }
  for (size_t env = first; env < end; ++env) {
    call_back(&Callbacks::on_episode_step, env);
    if (!envs.running(env)) end_episode(env, steps_[group]);
  }
  steps_[group] += counts ? 1 : 0;
}

void Sampler::end_episode(size_t env, size_t step) {
  VectorEnv& envs = player_.envs();
  const double earned = pairings_ ? pairings_->settle(player_, env) : envs.total_return(env);
  episodes_.push_back({earned, envs.length(env), static_cast<int64_t>(step)});
  for (size_t p = 0; p < policy_returns_.size(); ++p) policy_returns_[p] += player_.policy_return(env, p);
  call_back(&Callbacks::on_episode_end, env);
  player_.restart(env);
  on_started(env);
}

void Sampler::call_back(void (Callbacks::*hook)(const EpisodeView&, Metrics&), size_t env) {
  const VectorEnv& envs = player_.envs();
  for (const auto& callbacks : callbacks_) {
    (*callbacks.*hook)({first_env_ + env, envs.length(env), envs.total_return(env), envs.agents(env)},
                       called_back_);
  }
}

}  // namespace troupe
