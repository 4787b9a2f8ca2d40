// The loss in torch_loss.cpp, with its backward pass, on the SIMD kernels.

#include "algorithms/fused/fused_parameters.hpp"
#include "algorithms/policy_gradient/loss.hpp"
#include "core/kernels/losses.hpp"

namespace troupe {
namespace {

using kernels::Matrix;

class FusedLoss final : public PolicyGradientLoss {
 public:
  explicit FusedLoss(const LearnerContext& context)
      : PolicyGradientLoss(context.spec), parameters_(context.spec.model, layout_) {}

  Parameters& parameters() override { return parameters_; }

  void evaluate(const PolicyMinibatch& minibatch, float* values, float* log_probs) override {
    forward(parts_.value_network(), minibatch);
    std::copy_n(pass_.outputs[parts_.value_output()], minibatch.rows, values);
    if (!log_probs) return;
    if (parts_.critic) forward(parts_.policy, minibatch);
    likelihood(minibatch);
    std::copy_n(per_row_[log_prob], minibatch.rows, log_probs);
  }

  void gradients(const PolicyMinibatch& minibatch, const PolicyLossWeights& weights) override {
    const std::span<float> results = parameters_.fresh_results();
    const size_t rows = minibatch.rows;
    if (rows == 0) return parameters_.zero_gradient();

    forward(parts_.policy, minibatch);
    parameters_.log_model(pass_, weights.scale);
    likelihood(minibatch);
    const kernels::SurrogateSums sums =
        kernels::surrogate_loss({.rows = rows,
                                 .log_prob = per_row_[log_prob],
                                 .old_log_prob = minibatch.numbers[PolicyMinibatch::old_log_prob],
                                 .advantage = minibatch.numbers[PolicyMinibatch::advantage],
                                 .clip = weights.clip,
                                 .scale = weights.scale},
                                per_row_[log_prob_slope]);
    likelihood_backward(minibatch, -weights.entropy * weights.scale);
    results[0] = sums.loss;
    results[1] = kernels::sum({per_row_[entropy], rows}) * weights.scale;

    // One network is finished before the other starts, so that both use the same warm memory.
    if (parts_.critic) {
      parameters_.network(parts_.policy).backward(pass_, parameters_.gradient());
      forward(*parts_.critic, minibatch);
    }
    if (parts_.has_value()) {
      const size_t value = parts_.value_output();
      const float squares =
          kernels::squared_error(rows, pass_.outputs[value], minibatch.numbers[PolicyMinibatch::value_target],
                                 2 * weights.value * weights.scale, pass_.output_gradient[value]);
      std::ranges::copy(std::array{squares * weights.scale, sums.kl, sums.clipped}, &results[2]);
    }
    parameters_.network(parts_.value_network()).backward(pass_, parameters_.gradient());
  }

 private:
  enum PerRow : unsigned char { log_prob, entropy, log_prob_slope, per_row_count };

  void forward(const MlpSpec& network, const PolicyMinibatch& minibatch) {
    parameters_.network(network).forward(minibatch.inputs.data(), minibatch.rows, pass_);
    pass_.output_gradient.resize(network.outputs(), minibatch.rows);
  }

  /// Calls one of the two for each number of the action.
  template <class OnGaussian, class OnCategorical>
  void for_each_part(const PolicyMinibatch& minibatch, OnGaussian on_gaussian, OnCategorical on_categorical) {
    size_t first = 0;
    for (size_t i = 0; i < parts_.action.size(); ++i) {
      if (parts_.log_std) {
        on_gaussian(i, {minibatch.rows, pass_.outputs[i], parameters_.weights()[parts_.log_std->offset + i],
                        minibatch.actions[i]});
      } else {
        on_categorical({minibatch.rows, first, parts_.action.choices()[i], minibatch.actions[i]});
        first += parts_.action.choices()[i];
      }
    }
  }

  void likelihood(const PolicyMinibatch& minibatch) {
    per_row_.resize(per_row_count, minibatch.rows);
    per_row_.fill(0);
    for (size_t j = 0; j < minibatch.mask_bias.rows(); ++j) {
      kernels::blend({pass_.outputs[j], minibatch.rows}, 1, {minibatch.mask_bias[j], minibatch.rows}, 1);
    }
    for_each_part(
        minibatch,
        [&](size_t /*i*/, const kernels::Gaussian& part) {
          gaussian_forward(part, per_row_[log_prob], per_row_[entropy]);
        },
        [&](const kernels::Categorical& part) {
          categorical_forward(part, pass_.outputs, per_row_[log_prob], per_row_[entropy]);
        });
  }

  void likelihood_backward(const PolicyMinibatch& minibatch, float entropy_slope) {
    const float* slope = per_row_[log_prob_slope];
    for_each_part(
        minibatch,
        [&](size_t i, const kernels::Gaussian& part) {
          parameters_.gradient()[parts_.log_std->offset + i] =
              gaussian_backward(part, slope, entropy_slope, pass_.output_gradient[i]);
        },
        [&](const kernels::Categorical& part) {
          categorical_backward(part, pass_.outputs, slope, entropy_slope, pass_.output_gradient);
        });
  }

  FusedParameters parameters_;
  kernels::Pass pass_;
  Matrix per_row_;
};

}  // namespace

std::unique_ptr<PolicyGradientLoss> make_fused_policy_loss(const LearnerContext& context) {
  return std::make_unique<FusedLoss>(context);
}

}  // namespace troupe
