#pragma once

#include <memory>

#include "algorithms/common/parameters.hpp"
#include "algorithms/common/transitions.hpp"
#include "core/kernels/matrix.hpp"

namespace troupe {

/// The networks of a Q model. With a `value` network it is dueling (Wang et al. 2016):
/// Q = value + q - mean(q). Either way the best action is the one that `q` ranks highest.
struct QNetworks {
  explicit QNetworks(const PolicySpec& spec) : q(spec.model.mlp("q")), value(spec.model.find_mlp("value")) {}

  const MlpSpec& q;
  const MlpSpec* value;
};

/// The mean of one row's outputs.
inline float mean_output(const kernels::Matrix& outputs, size_t row) {
  float sum = 0;
  for (size_t j = 0; j < outputs.rows(); ++j) sum += outputs[j][row];
  return sum / static_cast<float>(outputs.rows());
}

struct QLossOptions {
  bool double_q = true;
  double huber_delta = 1;
};

/// The Huber loss between Q(s, a) and reward + discount * Q_target(s', best allowed action).
class QLoss : public Loss {
 public:
  virtual void gradients(const Transitions& minibatch) = 0;

 protected:
  QLoss(const PolicySpec& spec, const ReplayPlan& replay, QLossOptions options)
      : networks_(spec), options_(options) {
    layout_ = LossLayout(spec.model, {"q_loss", "q_mean", "td_error"}, error_count(replay), true);
  }

  QNetworks networks_;
  QLossOptions options_;
};

std::unique_ptr<QLoss> make_torch_q_loss(const LearnerContext& context, const ReplayPlan& replay,
                                         QLossOptions options);
std::unique_ptr<QLoss> make_fused_q_loss(const LearnerContext& context, const ReplayPlan& replay,
                                         QLossOptions options);

}  // namespace troupe
