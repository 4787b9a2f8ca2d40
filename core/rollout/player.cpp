#include "core/rollout/player.hpp"

#include "core/envs/trial.hpp"

namespace troupe {
namespace {

EnvSpec limited(EnvSpec spec, const Player::Setup& setup) {
  if (!setup.clips_rewards) spec.reward_limit = infinity;
  const int64_t own_steps = setup.most_steps * static_cast<int64_t>(spec.action_repeat);
  if (own_steps > 0 && (spec.time_limit == 0 || spec.time_limit > own_steps)) spec.time_limit = own_steps;
  return spec;
}

}  // namespace

Player::Player(const RunSpec& spec, const Setup& setup)
    : spec_(spec),
      behaviour_(setup.behaviour),
      envs_(spec.env_maker(setup.envs, /*for_trial=*/false, setup.processes), limited(spec.env, setup),
            setup.envs, spec.config().env.id, setup.first_env),
      streams_(setup.envs * spec.env.agents.size()) {
  envs_.follow(spec.curriculum);
  for (size_t lane = 0; lane < streams_.size(); ++lane) {
    states_.emplace_back(
        spec.policies[spec.policy_of_agent[lane % envs_.agent_count()]].model.trunk().state_size());
  }
  const auto [worker, workers] = exploration_rank(setup.worker, spec.config().total_workers());
  for (const PolicySpec& policy : spec.policies) {
    policies_.push_back(
        spec.algorithm(policies_.size())
            .make_policy({policy, behaviour_ == Behaviour::explore, worker, workers, "cpu", setup.pool}));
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
  for (size_t agent = 0; agent < envs_.agent_count(); ++agent) {
    const size_t lane = env * envs_.agent_count() + agent;
    states_[lane].assign(spec_.policies[spec_.policy_of_agent[agent]].model.trunk().state_size(), 0);
    if (!rivals_.empty()) rivals_[lane].reset();
  }
  envs_.reset(env);
}

void Player::hand_over(size_t lane, std::shared_ptr<Rival> rival) {
  states_[lane].assign(rival->spec.model.trunk().state_size(), 0);
  rivals_.resize(states_.size());
  rivals_[lane] = std::move(rival);
}

void Player::decide() {
  for (Group& group : groups_) {
    for (size_t p = 0; p < policies_.size(); ++p) {
      observe(group, p);
      Decisions& decisions = group.decisions[p];
      if (decisions.rows == 0) continue;
      behaviour_ == Behaviour::random ? act_at_random(spec_.policies[p].agent.action, decisions)
                                      : policies_[p]->act(decisions);
      take_actions(decisions, group.lanes[p]);
    }
    let_rivals_act(group);
  }
}

Question Player::ask(size_t index) {
  Group& group = groups_[index];
  let_rivals_act(group);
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
    take_actions(group.decisions[p], group.lanes[p]);
  }
}

void Player::take_actions(const Decisions& decisions, std::span<const size_t> lanes) {
  for (size_t row = 0; row < decisions.rows; ++row) {
    const size_t lane = lanes[row];
    const std::span<float> to = envs_.action(lane);
    std::copy_n(&decisions.env_actions[row * to.size()], to.size(), to.data());
    std::vector<float>& state = states_[lane];
    std::copy_n(decisions.next_states.data() + row * state.size(), state.size(), state.data());
  }
}

double Player::return_of(size_t env, std::span<const size_t> agents) const {
  double total = 0;
  for (const size_t agent : agents) total += envs_.agent_return(env * envs_.agent_count() + agent);
  return total;
}

Outcome Player::outcome(size_t lane) {
  Outcome outcome{envs_.agent(lane), envs_.observation(lane), states_[lane].data(), envs_.reward(lane)};
  if (!packs_) return outcome;
  pack(lane, layouts_[spec_.policy_of_agent[lane % envs_.agent_count()]], packed_.data());
  outcome.observation = packed_.data();
  return outcome;
}

void Player::pack(size_t lane, const ObservationLayout& layout, std::byte* to) const {
  try {
    layout.pack(envs_.observation(lane), to);
  } catch (const Error& error) {
    envs_.blame(lane / envs_.agent_count(), error.what());
  }
}

void Player::observe(Group& group, size_t p) {
  Decisions& decisions = group.decisions[p];
  decisions.rows = 0;
  for (size_t env = group.first; env < group.end; ++env) {
    for (const size_t index : spec_.policies[p].agents) {
      const size_t lane = env * envs_.agent_count() + index;
      if ((rivals_.empty() || !rivals_[lane]) && add_row(lane, layouts_[p], decisions))
        group.lanes[p][decisions.rows - 1] = lane;
    }
  }
}

/// If its agent is acting.
inline bool Player::add_row(size_t lane, const ObservationLayout& layout, Decisions& decisions) {
  const Agent& agent = envs_.agent(lane);
  std::vector<float>& state = states_[lane];
  if (agent.status != Status::acting) {
    // A newcomer may take the place of an agent that has left.
    if (agent.status != Status::waiting) std::ranges::fill(state, 0);
    return false;
  }
  const size_t row = decisions.rows++;
  pack(lane, layout, &decisions.observations[row * layout.bytes()]);
  std::ranges::copy(agent.mask, decisions.masks.data() + row * agent.mask.size());
  std::ranges::copy(state, decisions.states.data() + row * state.size());
  decisions.streams[row] = &streams_[lane];
  return true;
}

void Player::let_rivals_act(const Group& group) {
  if (rivals_.empty()) return;
  const size_t first = group.first * envs_.agent_count();
  const size_t end = group.end * envs_.agent_count();
  for (size_t lane = first; lane < end; ++lane) {
    Rival* rival = rivals_[lane].get();
    if (rival && add_row(lane, rival->layout, rival->decisions))
      rival->lanes[rival->decisions.rows - 1] = lane;
  }
  for (size_t lane = first; lane < end; ++lane) {
    Rival* rival = rivals_[lane].get();
    if (!rival || rival->decisions.rows == 0) continue;
    rival->behaviour == Behaviour::random ? act_at_random(rival->spec.agent.action, rival->decisions)
                                          : rival->policy->act(rival->decisions);
    take_actions(rival->decisions, rival->lanes);
    rival->decisions.rows = 0;
  }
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
