#include "core/rollout/player.hpp"

#include <cstring>

namespace troupe {
namespace {

EnvSpec limited(EnvSpec spec, int64_t default_time_limit) {
  if (spec.time_limit == 0) spec.time_limit = default_time_limit;
  return spec;
}

}  // namespace

Player::Player(const RunSpec& spec, const Seat& seat)
    : spec_(spec),
      envs_([&] { return spec.make_env(); }, limited(spec.env, seat.default_time_limit), seat.envs,
            spec.config().env.id, seat.first_env),
      streams_(seat.envs * spec.env.agents.size()) {
  for (const PolicySpec& policy : spec.policies) {
    Group& group = groups_.emplace_back();
    group.policy =
        spec.algorithm().make_policy({policy, seat.explore, seat.worker, spec.config().workers.count});
    group.lanes.resize(seat.envs * policy.agents.size());
    group.decisions = group.policy->make_decisions(group.lanes.size());
  }
}

void Player::load(const Weights& weights) {
  for (size_t p = 0; p < groups_.size(); ++p) groups_[p].policy->load(weights.policies.at(p), weights.clock);
}

void Player::start(size_t env, Rng rng) {
  envs_.seed(env, rng.split());
  for (size_t agent = 0; agent < envs_.agent_count(); ++agent)
    streams_[env * envs_.agent_count() + agent] = rng.split();
  envs_.reset(env);
}

void Player::decide() {
  for (size_t p = 0; p < groups_.size(); ++p) {
    const PolicySpec& policy = spec_.policies[p];
    auto& [model, decisions, lanes] = groups_[p];
    const size_t observation_bytes = decisions.observations.size() / lanes.size();
    size_t rows = 0;
    for (size_t env = 0; env < envs_.size(); ++env) {
      for (const size_t index : policy.agents) {
        const size_t lane = env * envs_.agent_count() + index;
        const Agent& agent = envs_.agent(lane);
        if (agent.status != Status::acting) continue;
        std::memcpy(&decisions.observations[rows * observation_bytes], envs_.observation(lane),
                    observation_bytes);
        std::ranges::copy(agent.mask, decisions.masks.data() + rows * agent.mask.size());
        decisions.streams[rows] = &streams_[lane];
        lanes[rows++] = lane;
      }
    }
    decisions.rows = rows;
    if (rows == 0) continue;
    model->act(decisions);
    const size_t action_size = policy.agent.action.size();
    for (size_t row = 0; row < rows; ++row) {
      std::copy_n(&decisions.env_actions[row * action_size], action_size, envs_.action(lanes[row]).data());
    }
  }
}

}  // namespace troupe
