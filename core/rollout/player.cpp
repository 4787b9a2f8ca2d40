#include "core/rollout/player.hpp"

#include "core/envs/trial.hpp"

namespace troupe {
namespace {

EnvSpec limited(EnvSpec spec, const Player::Setup& setup) {
  if (!setup.clips_rewards) spec.reward_limit = infinity;
  const int64_t most_steps = setup.most_steps;
  if (most_steps > 0 && (spec.time_limit == 0 || spec.time_limit > most_steps)) spec.time_limit = most_steps;
  return spec;
}

}  // namespace

Player::Player(const RunSpec& spec, const Setup& setup)
    : spec_(spec),
      behaviour_(setup.behaviour),
      envs_(spec.env_maker(setup.envs), limited(spec.env, setup), setup.envs, spec.config().env.id,
            setup.first_env),
      streams_(setup.envs * spec.env.agents.size()) {
  envs_.follow(spec.curriculum);
  for (size_t lane = 0; lane < streams_.size(); ++lane) {
    states_.emplace_back(
        spec.policies[spec.policy_of_agent[lane % envs_.agent_count()]].model.trunk().state_size());
  }
  // The workers of a node that is not listed explore as the listed ones do.
  const size_t workers = spec.config().total_workers();
  for (const PolicySpec& policy : spec.policies) {
    policies_.push_back(spec.algorithm().make_policy(
        {policy, behaviour_ == Behaviour::explore, setup.worker % workers, workers}));
    packed_.resize(std::max(packed_.size(), layouts_.emplace_back(policy.agent.observation).bytes()));
  }
  packs_ = std::ranges::any_of(layouts_, &ObservationLayout::packs);
  for (size_t g = 0; g < setup.groups; ++g) {
    Group& group = groups_.emplace_back();
    group.first = Partition{g, setup.groups}.begin(setup.envs);
    group.end = Partition{g, setup.groups}.end(setup.envs);
    for (size_t p = 0; p < policies_.size(); ++p) {
      const size_t rows = (group.end - group.first) * spec.policies[p].agents.size();
      group.decisions.push_back(policies_[p]->make_decisions(rows));
      group.lanes.emplace_back(rows);
      group.streams.emplace_back(rows);
    }
  }
}

void Player::load(const Weights& weights) {
  envs_.set_clock(weights.clock.env_steps);
  for (size_t p = 0; p < policies_.size(); ++p) policies_[p]->load(weights.policies.at(p), weights.clock);
}

void Player::start(size_t env, Rng rng) {
  envs_.seed(env, rng.split());
  for (size_t agent = 0; agent < envs_.agent_count(); ++agent)
    streams_[env * envs_.agent_count() + agent] = rng.split();
  restart(env);
}

void Player::restart(size_t env) {
  for (size_t agent = 0; agent < envs_.agent_count(); ++agent)
    std::ranges::fill(states_[env * envs_.agent_count() + agent], 0);
  envs_.reset(env);
}

void Player::decide() {
  for (Group& group : groups_) {
    for (size_t p = 0; p < policies_.size(); ++p) {
      observe(group, p);
      Decisions& decisions = group.decisions[p];
      if (decisions.rows == 0) continue;
      behaviour_ == Behaviour::random ? act_at_random(spec_.policies[p].agent.action, decisions)
                                      : policies_[p]->act(decisions);
      take_actions(group, p);
    }
  }
}

Question Player::ask(size_t index) {
  Group& group = groups_[index];
  for (size_t p = 0; p < policies_.size(); ++p) {
    observe(group, p);
    Decisions& decisions = group.decisions[p];
    for (size_t row = 0; row < decisions.rows; ++row)
      group.streams[p][row] = *std::exchange(decisions.streams[row], nullptr);
  }
  return {.group = index,
          .weights = {},
          .decisions = std::move(group.decisions),
          .streams = std::move(group.streams)};
}

void Player::follow(Question answered) {
  Group& group = groups_[answered.group];
  group.decisions = std::move(answered.decisions);
  group.streams = std::move(answered.streams);
  for (size_t p = 0; p < policies_.size(); ++p) {
    for (size_t row = 0; row < group.decisions[p].rows; ++row)
      streams_[group.lanes[p][row]] = group.streams[p][row];
    take_actions(group, p);
  }
}

void Player::take_actions(const Group& group, size_t policy) {
  const Decisions& decisions = group.decisions[policy];
  for (size_t row = 0; row < decisions.rows; ++row) {
    const size_t lane = group.lanes[policy][row];
    const std::span<float> to = envs_.action(lane);
    std::copy_n(&decisions.env_actions[row * to.size()], to.size(), to.data());
    std::vector<float>& state = states_[lane];
    std::copy_n(decisions.next_states.data() + row * state.size(), state.size(), state.data());
  }
}

double Player::policy_return(size_t env, size_t policy) const {
  double total = 0;
  for (const size_t agent : spec_.policies[policy].agents)
    total += envs_.agent_return(env * envs_.agent_count() + agent);
  return total;
}

Outcome Player::outcome(size_t lane) {
  Outcome outcome{envs_.agent(lane), envs_.observation(lane), states_[lane].data(), envs_.reward(lane)};
  if (!packs_) return outcome;
  pack(lane, spec_.policy_of_agent[lane % envs_.agent_count()], packed_.data());
  outcome.observation = packed_.data();
  return outcome;
}

void Player::pack(size_t lane, size_t policy, std::byte* to) const {
  try {
    layouts_[policy].pack(envs_.observation(lane), to);
  } catch (const Error& error) {
    envs_.blame(lane / envs_.agent_count(), error.what());
  }
}

void Player::observe(Group& group, size_t p) {
  const PolicySpec& policy = spec_.policies[p];
  Decisions& decisions = group.decisions[p];
  const size_t observation_bytes = policy.agent.observation.stored_bytes();
  size_t rows = 0;
  for (size_t env = group.first; env < group.end; ++env) {
    for (const size_t index : policy.agents) {
      const size_t lane = env * envs_.agent_count() + index;
      const Agent& agent = envs_.agent(lane);
      std::vector<float>& state = states_[lane];
      if (agent.status != Status::acting) {
        // A newcomer may take the place of an agent that has left.
        if (agent.status != Status::waiting) std::ranges::fill(state, 0);
        continue;
      }
      pack(lane, p, &decisions.observations[rows * observation_bytes]);
      std::ranges::copy(agent.mask, decisions.masks.data() + rows * agent.mask.size());
      std::ranges::copy(state, decisions.states.data() + rows * state.size());
      decisions.streams[rows] = &streams_[lane];
      group.lanes[p][rows++] = lane;
    }
  }
  decisions.rows = rows;
}

void Player::act_at_random(const Space& action, Decisions& decisions) {
  for (size_t row = 0; row < decisions.rows; ++row) {
    const std::span<float> chosen(&decisions.env_actions[row * action.size()], action.size());
    random_action(action, {decisions.mask(row), decisions.masks.empty() ? 0 : action.total_choices()},
                  *decisions.streams[row], chosen);
    for (size_t i = 0; i < chosen.size(); ++i)
      decisions.actions[row * chosen.size() + i] = action.to_model(i, chosen[i]);
  }
}

}  // namespace troupe
