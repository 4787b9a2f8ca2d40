#pragma once

#include <array>
#include <memory>
#include <optional>

#include "algorithms/common/parameters.hpp"
#include "algorithms/common/transitions.hpp"

namespace troupe {

/// A recorded action on a bound is moved in to this, since tanh never reaches 1.
constexpr float widest_action = 0.999F;

/// CQL's additions to the loss (Kumar et al. 2020).
struct Conservatism {
  size_t actions = 4;  ///< Of each kind: uniform, from the policy here, and from it at the next observation.
  double weight = 0.5;
  std::optional<double> target_gap;  ///< With one, a Lagrange multiplier tunes the weight.
  int64_t cloning_updates = 0;
};

struct SoftLossOptions {
  std::optional<double> target_entropy;
  bool entropy_in_target = true;
  std::optional<Conservatism> conservatism;
};

/// Where the parts of a soft actor-critic model are. `policy` gives the means and then the log
/// deviations; each critic takes the trunk's outputs and then an action.
struct SoftActorCritic {
  explicit SoftActorCritic(const PolicySpec& spec)
      : actions(spec.agent.action.size()),
        policy(spec.model.mlp("policy")),
        critics{&spec.model.mlp("q1"), &spec.model.mlp("q2")},
        log_temperature(spec.model.tensor("log_temperature")) {}

  size_t actions;
  const MlpSpec& policy;
  std::array<const MlpSpec*, 2> critics;
  const TensorSpec& log_temperature;
};

/// Each row's random numbers, a slot of them for each action that the loss draws. They are standard
/// normal, but for the `uniform` slots, which lie in [-1, 1].
struct ActionNoise {
  static constexpr size_t here = 0;
  static constexpr size_t next = 1;
  /// Then `Conservatism::actions` slots of each kind, in that order.
  static constexpr size_t uniform = 2;

  const float* values = nullptr;  ///< [rows, slots, actions].
  size_t slots = 0;
};

/// The sum of the critics', the actor's and the temperature's losses, all at the same weights. Each
/// gives a gradient only to its own part; a trunk is trained by the critics'.
class SoftLoss : public Loss {
 public:
  /// While `cloning`, the actor's loss has the recorded action's log-probability in place of Q.
  virtual void gradients(const Transitions& minibatch, const ActionNoise& noise, bool cloning) = 0;

 protected:
  SoftLoss(const PolicySpec& spec, const ReplayPlan& replay, const SoftLossOptions& options)
      : parts_(spec),
        options_(options),
        target_entropy_(
            static_cast<float>(options.target_entropy.value_or(-static_cast<double>(parts_.actions)))),
        log_multiplier_(options.conservatism && options.conservatism->target_gap
                            ? &spec.model.tensor("log_multiplier")
                            : nullptr) {
    std::vector<std::string> names{"q_loss",      "q_mean",           "policy_loss",        "entropy",
                                   "temperature", "conservative_gap", "conservative_weight"};
    if (!options.conservatism) names.resize(5);
    layout_ = LossLayout(spec.model, std::move(names), error_count(replay), true);
  }

  /// The weight follows the Lagrange multiplier no further, and a spring pulls that back from beyond.
  static constexpr float most_log_multiplier = 10;

  SoftActorCritic parts_;
  SoftLossOptions options_;
  float target_entropy_;
  const TensorSpec* log_multiplier_;
};

std::unique_ptr<SoftLoss> make_torch_soft_loss(const LearnerContext& context, const ReplayPlan& replay,
                                               const SoftLossOptions& options);
std::unique_ptr<SoftLoss> make_fused_soft_loss(const LearnerContext& context, const ReplayPlan& replay,
                                               const SoftLossOptions& options);

}  // namespace troupe
