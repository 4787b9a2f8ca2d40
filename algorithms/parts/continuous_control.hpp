#pragma once

// What SAC, TQC, XQC and TD3 share.

#include "core/learner/graph_algorithm.hpp"

namespace troupe {

/// Refuses any action but a Box with finite bounds. `also` names another kind that the algorithm takes.
void require_bounded_box(const Config& config, const AgentSpec& agent, std::string_view also = "");

/// All but the noise, and the sizes of the networks and the minibatch.
void set_off_policy_defaults(Defaults& defaults, const ReplayPlan& replay, const Recurrence& recurrence);
/// Those too, for plain MLPs.
void set_continuous_control_defaults(Defaults& defaults, const ReplayPlan& replay,
                                     const Recurrence& recurrence);

/// The option `algorithm.policy_delay`.
void declare_policy_delay(Options& options, int64_t& delay);

/// The noise that workers explore with.
struct Exploration {
  std::string noise = "white";
  bool random_warmup = true;

  void declare(Options& options);
  /// 1 while actions are to be random.
  Value warming_up(Graph& g) const;
  /// `perturbed` makes an action from standard normal noise.
  Value act(Graph& g, const std::function<Value(const Value&)>& perturbed) const;
};

/// A critic that has seen only one policy's actions is wrong about all others. So a policy that `from`
/// brought is held near what it did, in proportion to Q as in TD3+BC (Fujimoto and Gu 2021), and then let go.
void anchor_policy(Graph& g, const CriticTraining& critic, const Value& q_value, const Value& gap);

}  // namespace troupe
