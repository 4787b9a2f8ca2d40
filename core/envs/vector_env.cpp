#include "core/envs/vector_env.hpp"

#include <algorithm>
#include <cmath>

#include "core/kernels/vector_math.hpp"

namespace troupe {
namespace {

bool in_play(const Agent& agent) {
  return agent.status == Status::acting || agent.status == Status::waiting;
}

/// Without the sign that a NaN may carry.
float printable(float x) {
  return std::isnan(x) ? NAN : x;
}

}  // namespace

VectorEnv::VectorEnv(const EnvMaker& make, EnvSpec spec, size_t count, std::string name, size_t first_index)
    : spec_(std::move(spec)),
      name_(std::move(name)),
      first_index_(first_index),
      slots_(count),
      lanes_(count * agent_count()),
      agents_(lanes_.size()) {
  for (Slot& slot : slots_) slot.env = make();
  for (const AgentSpec& agent : spec_.agents)
    has_choices_.push_back(agent.observation.total_choices() > 0 ? 1 : 0);
  for (size_t i = 0; i < lanes_.size(); ++i) {
    const AgentSpec& described = spec_.agents[i % agent_count()];
    Lane& lane = lanes_[i];
    lane.observation = Array::zeros(described.observation.dtype(), {1, described.observation.size()});
    lane.mask.assign(described.mask_size(), 1);
    lane.action.resize(described.action.size());
    lane.info.resize(spec_.info_columns.size());
    agents_[i].action = lane.action;
    agents_[i].info = lane.info;
    agents_[i].observe_into(lane.observation);
    agents_[i].mask = lane.mask;
    agents_[i].status = Status::absent;
  }
}

void VectorEnv::seed(size_t env, const Rng& rng) {
  slots_[env].rng = rng;
  slots_[env].env->reseed();
}

void VectorEnv::evaluate() {
  for (Slot& slot : slots_) slot.env->evaluate();
}

void VectorEnv::log(Metrics& metrics) {
  for (Slot& slot : slots_) slot.env->log(metrics);
}

void VectorEnv::reset(size_t env) {
  Slot& slot = slots_[env];
  slot.length = slot.own_steps = 0;
  slot.begun = !spec_.steps_together;
  for (size_t lane = env * agent_count(); lane < (env + 1) * agent_count(); ++lane) {
    agents_[lane].status = Status::acting;
    agents_[lane].reward = 0;
    agents_[lane].lost_last_observation = false;
    lanes_[lane].episode_return = 0;
  }
  try {
    for (const auto& [name, schedule] : curriculum_) {
      if (!slot.env->set(name, schedule.at(clock_)))
        fail("env.schedule has {}, which it cannot set", in_quotes(name));
    }
    slot.env->reset(slot.rng, agents_of(env));
  } catch (const std::exception& error) {
    blame(env, error.what());
  }
  for (Agent& agent : agents_of(env)) agent.reward = 0;
  settle(env);
  if (!slot.running) blame(env, "the episode was over before its first step");
}

void VectorEnv::step(size_t first, size_t end) {
  for (size_t env = first; env < end; ++env) {
    for (size_t lane = env * agent_count(); lane < (env + 1) * agent_count(); ++lane) {
      Agent& agent = agents_[lane];
      agent.reward = lanes_[lane].carried = 0;
      std::ranges::fill(agent.info, 0);
      if (!in_play(agent)) agent.status = Status::absent;
      lanes_[lane].before = agent.status;
    }
    Slot& slot = slots_[env];
    slot.steps_left = slot.running ? spec_.action_repeat : 0;
    if (slot.running && slot.begun) ++slot.length, ++totals_.steps;
  }
  for (bool goes_on = true; std::exchange(goes_on, false);) {
    for (size_t env = first; env < end; ++env) {
      if (slots_[env].steps_left > 0) slots_[env].env->announce(agents_of(env));
    }
    for (size_t env = first; env < end; ++env) {
      if (slots_[env].steps_left > 0 && step_once(env)) goes_on = true;
    }
  }
}

bool VectorEnv::step_once(size_t env) {
  Slot& slot = slots_[env];
  slot.own_steps += slot.begun ? 1 : 0;
  try {
    slot.env->step(slot.rng, agents_of(env));
  } catch (const std::exception& error) {
    blame(env, error.what());
  }
  const std::span<Agent> agents = agents_of(env);
  const std::span<Lane> lanes(&lanes_[env * agent_count()], agent_count());
  if (--slot.steps_left > 0 && !is_out_of_time(env) &&
      std::ranges::equal(agents, lanes, {}, &Agent::status, &Lane::before)) {
    for (size_t i = 0; i < agents.size(); ++i) lanes[i].carried += std::exchange(agents[i].reward, 0);
    return true;
  }
  for (size_t i = 0; i < agents.size(); ++i) agents[i].reward += lanes[i].carried;
  slot.steps_left = 0;
  settle(env);
  return false;
}

double VectorEnv::total_return(size_t env) const {
  double total = 0;
  for (size_t i = 0; i < agent_count(); ++i) total += agent_return(env * agent_count() + i);
  return total;
}

void VectorEnv::settle(size_t env) {
  Slot& slot = slots_[env];
  const bool out_of_time = is_out_of_time(env);
  const auto reward_limit = static_cast<float>(spec_.reward_limit);
  slot.running = false;
  for (size_t i = 0; i < agent_count(); ++i) {
    const size_t lane = env * agent_count() + i;
    Agent& agent = agents_[lane];
    if (out_of_time && in_play(agent)) agent.status = Status::truncated;
    check(env, i);
    lanes_[lane].episode_return += lanes_[lane].reward = agent.reward;
    totals_.reward += agent.reward;
    slot.begun = slot.begun || agent.status == Status::acting;
    agent.reward = std::clamp(agent.reward, -reward_limit, reward_limit);
    slot.running = slot.running || in_play(agent);
  }
}

void VectorEnv::check(size_t env, size_t index) const {
  const Agent& agent = agents_[env * agent_count() + index];
  const AgentSpec& described = spec_.agents[index];
  const auto whose = [&] { return agent_count() > 1 ? " of " + in_quotes(described.name) : ""; };
  if (!std::isfinite(agent.reward))
    blame(env, fmt::format("the reward{} is {}", whose(), printable(agent.reward)));
  for (size_t i = 0; i < agent.info.size(); ++i) {
    if (!std::isfinite(agent.info[i]))
      blame(env, fmt::format("{} in the info{} is {}", in_quotes(spec_.info_columns[i]), whose(),
                             printable(agent.info[i])));
  }
  if (agent.status == Status::waiting || agent.status == Status::absent) return;
  constexpr size_t worth_a_kernel = 16;
  const std::span<const float> numbers = agent.observation;
  if (has_choices_[index] || numbers.size() < worth_a_kernel || !kernels::all_finite(numbers)) {
    if (const size_t i = described.observation.first_unusable(numbers); i < numbers.size())
      blame(env,
            fmt::format("the observation{} {}", whose(), described.observation.why_unusable(numbers, i)));
  }
  if (described.masked && agent.status == Status::acting && !described.action.leaves_a_choice(agent.mask)) {
    blame(env, fmt::format("the mask{} allows no action", whose()));
  }
}

void VectorEnv::observe_state(size_t env, std::span<float> numbers) {
  try {
    slots_[env].env->observe_state(numbers);
  } catch (const std::exception& error) {
    blame(env, error.what());
  }
  const auto wrong = std::ranges::find_if(numbers, [](float x) { return !std::isfinite(x); });
  if (wrong != numbers.end())
    blame(env, fmt::format("the state has {} at index {}", printable(*wrong), wrong - numbers.begin()));
}

void VectorEnv::blame(size_t env, std::string_view fault) const {
  const int64_t step = slots_[env].length;
  fail("{}, environment {}, {}: {}", name_, first_index_ + env,
       step > 0 ? fmt::format("step {}", step) : "reset", fault);
}

}  // namespace troupe
