// The loss in torch_loss.cpp, with its backward pass, on the SIMD kernels.

#include <numeric>

#include "algorithms/fused/fused_parameters.hpp"
#include "algorithms/policy_gradient/loss.hpp"
#include "core/kernels/losses.hpp"

namespace troupe {
namespace {

using kernels::Matrix;
using kernels::Mlp;

/// Rows that go forward and back together, few enough that their activations stay in the cache.
constexpr size_t block_rows = 256;

/// Activations that may be kept from `evaluate` for `gradients`.
constexpr size_t most_kept = 1 << 23;

/// Some consecutive rows of a minibatch, and what has been worked out about them.
struct alignas(64) Block {
  enum PerRow : unsigned char { log_prob, entropy, log_prob_slope, per_row_count };

  const float* numbers(PolicyMinibatch::Number number) const { return minibatch->numbers[number] + first; }

  const PolicyMinibatch* minibatch = nullptr;
  size_t first = 0;
  size_t rows = 0;
  kernels::Pass pass;
  bool has_likelihood = false;
  float magnitude = 0;
  Matrix per_row;
};

class FusedLoss final : public PolicyGradientLoss {
 public:
  explicit FusedLoss(const LearnerContext& context)
      : PolicyGradientLoss(context.spec),
        parameters_(context, layout_),
        units_(std::reduce(parts_.policy.widths.begin() + 1, parts_.policy.widths.end())) {}

  Parameters& parameters() override { return parameters_; }

  void evaluate(const PolicyMinibatch& minibatch, float* values, float* log_probs) override {
    const MlpSpec& critic = parts_.value_network();
    const bool keeps = minibatch.evaluated_once && minibatch.rows * units_ <= most_kept;
    const auto prepare = [&](const MlpSpec& network, bool runs) {
      if (runs) parameters_.network(network);
      std::vector<Block>& kept = kept_[role_of(network)];
      kept.resize(keeps && runs ? block_count(minibatch) : kept.size());
      is_kept_[role_of(network)] = keeps && runs;
    };
    prepare(parts_.policy, log_probs != nullptr);
    prepare(critic, true);
    parameters_.on_both_sides([&](size_t side) {
      for (size_t index = side; index < block_count(minibatch); index += 2) {
        Block& valued = forward(critic, minibatch, index, side);
        std::copy_n(valued.pass.outputs[parts_.value_output()], valued.rows, values + valued.first);
        if (!log_probs) continue;
        Block& block = parts_.critic ? forward(parts_.policy, minibatch, index, side) : valued;
        likelihood(block);
        std::copy_n(block.per_row[Block::log_prob], block.rows, log_probs + block.first);
      }
    });
  }

  void gradients(const PolicyMinibatch& minibatch, const PolicyLossWeights& weights) override {
    results_ = parameters_.fresh_results();
    if (minibatch.rows == 0) return parameters_.zero_gradient();
    if (!minibatch.evaluated_once) is_kept_ = {};
    if (!parts_.critic) return train(parts_.policy, minibatch, weights, 0);
    parameters_.on_both_sides([&](size_t side) {
      train(side == parameters_.side_of(parts_.policy) ? parts_.policy : *parts_.critic, minibatch, weights,
            side);
    });
  }

 private:
  enum Result : unsigned char { policy_loss, mean_entropy, value_loss, kl, clip_fraction };

  static size_t block_count(const PolicyMinibatch& minibatch) {
    return (minibatch.rows + block_rows - 1) / block_rows;
  }
  size_t role_of(const MlpSpec& network) const { return &network == &parts_.policy ? 0 : 1; }

  Block& forward(const MlpSpec& network, const PolicyMinibatch& minibatch, size_t index, size_t side) {
    Block& block = is_kept_[role_of(network)] ? kept_[role_of(network)][index] : blocks_[side];
    block.minibatch = &minibatch;
    block.first = index * block_rows;
    block.rows = std::min(block_rows, minibatch.rows - block.first);
    block.has_likelihood = false;
    parameters_.network(network).forward(&minibatch.inputs[block.first * network.inputs()], block.rows,
                                         block.pass);
    return block;
  }

  void train(const MlpSpec& network, const PolicyMinibatch& minibatch, const PolicyLossWeights& weights,
             size_t side) {
    const size_t role = role_of(network);
    for (size_t index = 0; index < block_count(minibatch); ++index) {
      Block& block = is_kept_[role] ? kept_[role][index] : forward(network, minibatch, index, side);
      block.pass.output_gradient.resize(network.outputs(), block.rows);
      if (&network == &parts_.policy) find_policy_slopes(block, weights);
      if (parts_.has_value() && &network == &parts_.value_network()) find_value_slopes(block, weights);
      const Mlp::Write write = index == 0 ? Mlp::Write::replace : Mlp::Write::add;
      // Every block works in the same warm memory.
      std::swap(block.pass.work, work_[side]);
      parts_.critic ? parameters_.network(network).backward(block.pass, parameters_.gradient(), write)
                    : parameters_.backward_on_both_sides(network, block.pass, write);
      std::swap(block.pass.work, work_[side]);
    }
  }

  void find_policy_slopes(Block& block, const PolicyLossWeights& weights) {
    likelihood(block);
    results_[layout_.own_metrics] += block.magnitude * weights.scale;
    float* slope = block.per_row[Block::log_prob_slope];
    const kernels::SurrogateSums sums =
        kernels::surrogate_loss({.rows = block.rows,
                                 .log_prob = block.per_row[Block::log_prob],
                                 .old_log_prob = block.numbers(PolicyMinibatch::old_log_prob),
                                 .advantage = block.numbers(PolicyMinibatch::advantage),
                                 .clip = weights.clip,
                                 .scale = weights.scale},
                                slope);
    const float entropy_slope = -weights.entropy * weights.scale;
    for_each_part(
        block,
        [&](size_t i, const kernels::Gaussian& part) {
          float& at_log_std = parameters_.gradient()[parts_.log_std->offset + i];
          at_log_std = (block.first == 0 ? 0 : at_log_std) +
                       gaussian_backward(part, slope, entropy_slope, block.pass.output_gradient[i]);
        },
        [&](const kernels::Categorical& part) {
          categorical_backward(part, block.pass.outputs, slope, entropy_slope, block.pass.output_gradient);
        });
    results_[policy_loss] += sums.loss;
    results_[mean_entropy] += kernels::sum({block.per_row[Block::entropy], block.rows}) * weights.scale;
    if (!parts_.has_value()) return;
    results_[kl] += sums.kl;
    results_[clip_fraction] += sums.clipped;
  }

  void find_value_slopes(Block& block, const PolicyLossWeights& weights) {
    const size_t value = parts_.value_output();
    results_[value_loss] +=
        weights.scale * kernels::squared_error(block.rows, block.pass.outputs[value],
                                               block.numbers(PolicyMinibatch::value_target),
                                               2 * weights.value * weights.scale,
                                               block.pass.output_gradient[value]);
  }

  /// Calls one of the two for each number of the action.
  template <class OnGaussian, class OnCategorical>
  void for_each_part(const Block& block, OnGaussian on_gaussian, OnCategorical on_categorical) const {
    size_t first = 0;
    for (size_t i = 0; i < parts_.action.size(); ++i) {
      const float* action = block.minibatch->actions[i] + block.first;
      if (parts_.log_std) {
        on_gaussian(i, {block.rows, block.pass.outputs[i], parameters_.weights()[parts_.log_std->offset + i],
                        action});
      } else {
        on_categorical({block.rows, first, parts_.action.choices()[i], action});
        first += parts_.action.choices()[i];
      }
    }
  }

  /// Turns the outputs that are logits into log-probabilities.
  void likelihood(Block& block) const {
    if (std::exchange(block.has_likelihood, true)) return;
    block.magnitude = output_magnitude(block.pass);
    block.per_row.resize(Block::per_row_count, block.rows);
    block.per_row.fill(0);
    const Matrix& bias = block.minibatch->mask_bias;
    for (size_t j = 0; j < bias.rows(); ++j)
      kernels::blend({block.pass.outputs[j], block.rows}, 1, {bias[j] + block.first, block.rows}, 1);
    float* log_prob = block.per_row[Block::log_prob];
    float* entropy = block.per_row[Block::entropy];
    for_each_part(
        block,
        [&](size_t /*i*/, const kernels::Gaussian& part) { gaussian_forward(part, log_prob, entropy); },
        [&](const kernels::Categorical& part) {
          categorical_forward(part, block.pass.outputs, log_prob, entropy);
        });
  }

  FusedParameters parameters_;
  std::array<Block, 2> blocks_;  ///< By side.
  std::array<kernels::Pass::Work, 2> work_;
  size_t units_;
  std::array<std::vector<Block>, 2> kept_;  ///< Of the policy, and of any separate critic.
  std::array<bool, 2> is_kept_{};
  std::span<float> results_;
};

}  // namespace

std::unique_ptr<PolicyGradientLoss> make_fused_policy_loss(const LearnerContext& context) {
  return std::make_unique<FusedLoss>(context);
}

}  // namespace troupe
