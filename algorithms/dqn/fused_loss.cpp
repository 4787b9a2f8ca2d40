// The loss in torch_loss.cpp, with its backward pass, on the SIMD kernels.

#include "algorithms/dqn/loss.hpp"
#include "algorithms/fused/fused_parameters.hpp"
#include "core/kernels/choices.hpp"

namespace troupe {
namespace {

class FusedLoss final : public QLoss {
 public:
  FusedLoss(const LearnerContext& context, const ReplayPlan& replay, QLossOptions options)
      : QLoss(context.spec, replay, options), parameters_(context.spec.model, layout_) {}

  Parameters& parameters() override { return parameters_; }

  void gradients(const Transitions& minibatch) override {
    const std::span<float> results = parameters_.fresh_results();
    const size_t rows = minibatch.rows;
    if (rows == 0) return parameters_.zero_gradient();
    find_targets(minibatch);

    const size_t actions = networks_.q.outputs();
    parameters_.network(networks_.q).forward(minibatch.inputs.data(), rows, q_);
    parameters_.log_model(q_, minibatch.scale);
    q_.output_gradient.resize(actions, rows);
    if (networks_.value) parameters_.network(*networks_.value).forward(minibatch.inputs.data(), rows, value_);
    value_.output_gradient.resize(1, rows);

    const auto delta = static_cast<float>(options_.huber_delta);
    for (size_t row = 0; row < rows; ++row) {
      const auto action = static_cast<size_t>(minibatch.action[row]);
      const float q = q_value(row, action);
      const float error = q - targets_[row];
      const float held = std::clamp(error, -delta, delta);
      const float weight = minibatch.scale * (minibatch.weight ? minibatch.weight[row] : 1);
      results[0] += weight * held * (error - held / 2);
      results[1] += minibatch.scale * q;
      results[2] += minibatch.scale * std::abs(error);
      if (minibatch.weight) results[layout_.metrics.size() + minibatch.first + row] = std::abs(error);

      const float slope = weight * held;
      for (size_t j = 0; j < actions; ++j)
        q_.output_gradient[j][row] = networks_.value ? -slope / static_cast<float>(actions) : 0;
      q_.output_gradient[action][row] += slope;
      value_.output_gradient[0][row] = slope;
    }
    parameters_.network(networks_.q).backward(q_, parameters_.gradient());
    if (networks_.value) parameters_.network(*networks_.value).backward(value_, parameters_.gradient());
  }

 private:
  void find_targets(const Transitions& minibatch) {
    const size_t rows = minibatch.rows;
    const size_t actions = networks_.q.outputs();
    const float* next = minibatch.next_inputs.data();
    parameters_.target(networks_.q).forward(next, rows, q_);
    if (networks_.value) parameters_.target(*networks_.value).forward(next, rows, value_);
    if (options_.double_q) parameters_.network(networks_.q).forward(next, rows, ranking_);
    targets_.resize(rows);
    for (size_t row = 0; row < rows; ++row) {
      const Scores scores{.outputs = options_.double_q ? ranking_.outputs : q_.outputs,
                          .row = row,
                          .count = actions,
                          .mask = minibatch.next_mask ? minibatch.next_mask + row * actions : nullptr};
      targets_[row] = minibatch.reward[row] + minibatch.discount[row] * q_value(row, scores.best());
    }
  }

  /// From the latest passes.
  float q_value(size_t row, size_t action) const {
    if (!networks_.value) return q_.outputs[action][row];
    return value_.outputs[0][row] + q_.outputs[action][row] - mean_output(q_.outputs, row);
  }

  FusedParameters parameters_;
  kernels::Pass q_, value_, ranking_;
  std::vector<float> targets_;
};

}  // namespace

std::unique_ptr<QLoss> make_fused_q_loss(const LearnerContext& context, const ReplayPlan& replay,
                                         QLossOptions options) {
  return std::make_unique<FusedLoss>(context, replay, options);
}

}  // namespace troupe
