#pragma once

// Networks that value actions, and acting on their values.

#include <array>

#include "core/learner/graph_algorithm.hpp"

namespace troupe {

/// Adds a network for Q(s, a). For a Discrete action it has an output for each choice. Any other action is a
/// second input, with its choices one-hot.
void add_q_network(ModelSpec& model, const Config& config, CriticOptions critic, const std::string& name,
                   const Space& action);

/// What a critic at these weights sees. A frozen one takes the features that the trained one does, so that
/// the trunk runs once.
Value critic_features(Graph& g, const Value& observation, At at);

/// What the policy beside such critics sees. An encoder that they share is trained by them alone.
Value policy_features(Graph& g, const Value& observation, At at);
/// That policy's parameters, for a group.
std::vector<std::string> policy_parts();

/// Such a network's value of one action.
Value q_value(Graph& g, const std::string& name, const Value& observation, const Value& action, At at);
/// `q1`, `q2` and so on.
std::vector<std::string> critic_names(size_t count);
/// The outputs of that many such networks, side by side.
Value pooled_q(Graph& g, size_t count, const Value& observation, const Value& action, At at);
/// Those of the networks `q1` and `q2`.
std::array<Value, 2> twin_q(Graph& g, const Value& observation, const Value& action, At at);
/// The lower of the two (Fujimoto et al. 2018, section 4.2).
Value lower_q(Graph& g, const Value& observation, const Value& action, At at);

/// Replay gives the reward summed over n steps, and gamma^n as the discount, which is 0 after a termination.
Value replay_target(Graph& g, const Value& next_value);

/// Moves each probability from its value to the two nearest atoms, which keeps the mean, or to the first or
/// last from beyond them (Bellemare et al. 2017, eq. 7).
Value project(Graph& g, const Value& probabilities, const Value& values, const std::vector<float>& support);

void require_discrete_action(const Config& config, const AgentSpec& agent);

/// The best allowed action, or with probability `epsilon` any allowed one.
Value epsilon_greedy(Graph& g, const Value& scores, const Value& epsilon);

/// For discrete actions that are learnt from replay.
void set_q_learning_defaults(Defaults& defaults, const ReplayPlan& replay, const Recurrence& recurrence = {});

/// Under prioritised replay, `replay.beta` rises to 1 by the end of the run.
void set_importance_weight_defaults(Defaults& defaults, const ReplayPlan& replay);

/// `algorithm.epsilon` falls to 0.01 over one of that many parts of the run.
void set_epsilon_defaults(Defaults& defaults, int64_t parts);

}  // namespace troupe
