// The loss in torch_loss.cpp, with its backward pass, on the SIMD kernels.

#include "algorithms/dqn/loss.hpp"
#include "algorithms/fused/fused_parameters.hpp"
#include "core/kernels/choices.hpp"

namespace troupe {
namespace {

using kernels::Matrix;
using kernels::Pass;

class FusedLoss final : public QLoss {
 public:
  FusedLoss(const LearnerContext& context, const ReplayPlan& replay, QLossOptions options)
      : QLoss(context.spec, replay, options), parameters_(context, layout_) {}

  Parameters& parameters() override { return parameters_; }

  void gradients(const Transitions& minibatch) override {
    const std::span<float> results = parameters_.fresh_results();
    const size_t rows = minibatch.rows;
    if (rows == 0) return parameters_.zero_gradient();
    run_networks(minibatch);
    find_targets(minibatch);
    const size_t actions = networks_.q.outputs();
    parameters_.log_model(here_.q, minibatch.scale);
    Matrix& q_slope = here_.q.output_gradient;
    q_slope.resize(actions, rows);
    here_.value.output_gradient.resize(1, rows);

    const auto delta = static_cast<float>(options_.huber_delta);
    for (size_t row = 0; row < rows; ++row) {
      const auto action = static_cast<size_t>(minibatch.action[row]);
      const float q = q_value(here_, row, action);
      const float error = q - targets_[row];
      const float held = std::clamp(error, -delta, delta);
      const float weight = minibatch.scale * (minibatch.weight ? minibatch.weight[row] : 1);
      results[0] += weight * held * (error - held / 2);
      results[1] += minibatch.scale * q;
      results[2] += minibatch.scale * std::abs(error);
      if (minibatch.weight) results[layout_.metrics.size() + minibatch.first + row] = std::abs(error);

      const float slope = weight * held;
      for (size_t j = 0; j < actions; ++j)
        q_slope[j][row] = networks_.value ? -slope / static_cast<float>(actions) : 0;
      q_slope[action][row] += slope;
      here_.value.output_gradient[0][row] = slope;
    }
    if (!networks_.value) return parameters_.backward_on_both_sides(networks_.q, here_.q);
    const auto descend = [&](const MlpSpec& mlp, Pass& pass) {
      parameters_.network(mlp).backward(pass, parameters_.gradient());
    };
    parameters_.on_both_sides([&](size_t side) {
      side == parameters_.side_of(networks_.q) ? descend(networks_.q, here_.q)
                                               : descend(*networks_.value, here_.value);
    });
  }

 private:
  /// The outputs of the two networks for some observations.
  struct Estimate {
    Pass q, value;
  };

  void run_networks(const Transitions& minibatch) {
    const size_t rows = minibatch.rows;
    const float* next = minibatch.next_inputs.data();
    parameters_.on_both_sides([&](size_t side) {
      if (side == parameters_.side_of(networks_.q)) {
        if (options_.double_q) parameters_.network(networks_.q).forward(next, rows, ranking_);
        return parameters_.network(networks_.q).forward(minibatch.inputs.data(), rows, here_.q);
      }
      parameters_.target(networks_.q).forward(next, rows, next_.q);
      if (!networks_.value) return;
      parameters_.target(*networks_.value).forward(next, rows, next_.value);
      parameters_.network(*networks_.value).forward(minibatch.inputs.data(), rows, here_.value);
    });
  }

  void find_targets(const Transitions& minibatch) {
    const size_t rows = minibatch.rows;
    const size_t actions = networks_.q.outputs();
    targets_.resize(rows);
    for (size_t row = 0; row < rows; ++row) {
      const Scores scores{.outputs = options_.double_q ? ranking_.outputs : next_.q.outputs,
                          .row = row,
                          .count = actions,
                          .mask = minibatch.next_mask ? minibatch.next_mask + row * actions : nullptr};
      targets_[row] = minibatch.reward[row] + minibatch.discount[row] * q_value(next_, row, scores.best());
    }
  }

  float q_value(const Estimate& from, size_t row, size_t action) const {
    if (!networks_.value) return from.q.outputs[action][row];
    return from.value.outputs[0][row] + from.q.outputs[action][row] - mean_output(from.q.outputs, row);
  }

  FusedParameters parameters_;
  Estimate here_, next_;
  Pass ranking_;
  std::vector<float> targets_;
};

}  // namespace

std::unique_ptr<QLoss> make_fused_q_loss(const LearnerContext& context, const ReplayPlan& replay,
                                         QLossOptions options) {
  return std::make_unique<FusedLoss>(context, replay, options);
}

}  // namespace troupe
