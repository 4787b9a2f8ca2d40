// The loss in torch_loss.cpp, with its backward pass, on the SIMD kernels.

#include "algorithms/fused/fused_parameters.hpp"
#include "algorithms/sac/loss.hpp"
#include "algorithms/sac/squashed.hpp"

namespace troupe {
namespace {

using kernels::Matrix;
using kernels::Pass;

class FusedLoss final : public SoftLoss {
 public:
  FusedLoss(const LearnerContext& context, const ReplayPlan& replay, const SoftLossOptions& options)
      : SoftLoss(context.spec, replay, options), parameters_(context.spec.model, layout_) {}

  Parameters& parameters() override { return parameters_; }

  void gradients(const Transitions& minibatch, const ActionNoise& noise, bool cloning) override {
    results_ = parameters_.fresh_results();
    if (minibatch.rows == 0) return parameters_.zero_gradient();
    batch_ = &minibatch;
    noise_ = noise;
    rows_ = minibatch.rows;
    temperature_ = std::exp(parameters_.weights()[parts_.log_temperature.offset]);
    results_[temperature] = temperature_ * share();

    const kernels::Mlp& policy = parameters_.network(parts_.policy);
    policy.forward(minibatch.next_inputs.data(), rows_, next_policy_);
    policy.forward(minibatch.inputs.data(), rows_, policy_);
    parameters_.log_model(policy_, minibatch.scale);
    find_targets();
    train_critics();
    train_actor(cloning);
  }

 private:
  enum Result : unsigned char {
    q_loss,
    q_mean,
    policy_loss,
    entropy,
    temperature,
    conservative_gap,
    conservative_weight
  };

  /// This shard's part of the minibatch.
  float share() const { return static_cast<float>(rows_) * batch_->scale; }
  const float* noise(size_t row, size_t slot) const {
    return noise_.values + (row * noise_.slots + slot) * parts_.actions;
  }

  /// The critics' inputs are blocks of `rows_` rows. This writes the observations of one, and returns
  /// where its first action goes.
  float* start_block(size_t block, const std::vector<float>& observations) {
    const size_t width = parts_.critics[0]->inputs();
    const size_t seen = width - parts_.actions;
    inputs_.resize(std::max(inputs_.size(), (block + 1) * rows_ * width));
    log_probs_.resize(std::max(log_probs_.size(), (block + 1) * rows_));
    float* first = &inputs_[block * rows_ * width];
    for (size_t row = 0; row < rows_; ++row)
      std::copy_n(&observations[row * seen], seen, first + row * width);
    return first + seen;
  }

  /// Fills a block with actions drawn from a policy's outputs, and leaves them in `drawn_`.
  void draw_block(size_t block, const std::vector<float>& observations, const Pass& policy, size_t slot) {
    float* action = start_block(block, observations);
    drawn_.clear();
    for (size_t row = 0; row < rows_; ++row, action += parts_.critics[0]->inputs()) {
      float& log_prob = log_probs_[block * rows_ + row] = 0;
      for (size_t i = 0; i < parts_.actions; ++i) {
        const Squashed& one = drawn_.emplace_back(
            policy.outputs[i][row], policy.outputs[parts_.actions + i][row], noise(row, slot)[i]);
        action[i] = one.action;
        log_prob += one.log_prob;
      }
    }
  }

  void copy_block(size_t block, const float* actions, size_t stride) {
    float* to = start_block(block, batch_->inputs);
    for (size_t row = 0; row < rows_; ++row)
      std::copy_n(actions + row * stride, parts_.actions, to + row * parts_.critics[0]->inputs());
  }

  void find_targets() {
    draw_block(0, batch_->next_inputs, next_policy_, ActionNoise::next);
    for (size_t c = 0; c < 2; ++c)
      parameters_.target(*parts_.critics[c]).forward(inputs_.data(), rows_, critics_[c]);
    targets_.resize(rows_);
    for (size_t row = 0; row < rows_; ++row) {
      const float bonus = options_.entropy_in_target ? -temperature_ * log_probs_[row] : 0;
      const float next_value = std::min(critics_[0].outputs[0][row], critics_[1].outputs[0][row]) + bonus;
      targets_[row] = batch_->reward[row] + batch_->discount[row] * next_value;
    }
  }

  /// Block 0 has the recorded actions, and any later ones those of the conservative term.
  void train_critics() {
    copy_block(0, batch_->action, parts_.actions);
    const size_t samples = noise_.slots - ActionNoise::uniform;
    for (size_t i = 0; i < samples; ++i) {
      const size_t slot = ActionNoise::uniform + i;
      if (i >= samples / 3) {
        draw_block(1 + i, batch_->inputs, i < 2 * samples / 3 ? policy_ : next_policy_, slot);
        continue;
      }
      copy_block(1 + i, noise(0, slot), noise_.slots * parts_.actions);
      std::fill_n(&log_probs_[(1 + i) * rows_], rows_,
                  -std::numbers::ln2_v<float> * static_cast<float>(parts_.actions));
    }

    Pass& pass = critics_[0];
    for (const MlpSpec* critic : parts_.critics) {
      parameters_.network(*critic).forward(inputs_.data(), (1 + samples) * rows_, pass);
      pass.output_gradient.resize(1, pass.rows);
      for (size_t row = 0; row < rows_; ++row) {
        const float error = pass.outputs[0][row] - targets_[row];
        const float weight = batch_->scale * (batch_->weight ? batch_->weight[row] : 1);
        pass.output_gradient[0][row] = weight * error;
        results_[q_loss] += weight * error * error / 2;
        results_[q_mean] += batch_->scale * pass.outputs[0][row] / 2;
        if (batch_->weight) results_[layout_.metrics.size() + batch_->first + row] += std::abs(error) / 2;
      }
      if (samples > 0) add_conservative_term(pass, samples);
      parameters_.network(*critic).backward(pass, parameters_.gradient());
    }
    if (!log_multiplier_) return;
    const float excess = std::max(parameters_.weights()[log_multiplier_->offset] - most_log_multiplier, 0.0F);
    const auto wanted = static_cast<float>(options_.conservatism->target_gap.value());
    parameters_.gradient()[log_multiplier_->offset] =
        (wanted + excess) * share() - results_[conservative_gap];
  }

  void add_conservative_term(Pass& critic, size_t samples) {
    const float log_multiplier = log_multiplier_ ? parameters_.weights()[log_multiplier_->offset] : 0;
    const float weight = static_cast<float>(options_.conservatism->weight) *
                         std::exp(std::min(log_multiplier, most_log_multiplier));
    results_[conservative_weight] = weight * share();
    const float* q = critic.outputs[0];
    float* slope = critic.output_gradient[0];
    for (size_t row = 0; row < rows_; ++row) {
      const size_t end = (1 + samples) * rows_;
      float peak = -INFINITY;
      for (size_t at = rows_ + row; at < end; at += rows_) peak = std::max(peak, q[at] - log_probs_[at]);
      float mass = 0;
      for (size_t at = rows_ + row; at < end; at += rows_)
        mass += slope[at] = std::exp(q[at] - log_probs_[at] - peak);
      for (size_t at = rows_ + row; at < end; at += rows_) slope[at] *= weight * batch_->scale / mass;
      slope[row] -= weight * batch_->scale;
      results_[conservative_gap] +=
          batch_->scale * (peak + std::log(mass / static_cast<float>(samples)) - q[row]) / 2;
    }
  }

  void train_actor(bool cloning) {
    draw_block(0, batch_->inputs, policy_, ActionNoise::here);
    const float scale = batch_->scale;
    if (!cloning) find_action_slopes();
    Matrix& gradient = policy_.output_gradient;
    gradient.resize(2 * parts_.actions, rows_);
    for (size_t row = 0; row < rows_; ++row) {
      results_[entropy] -= scale * log_probs_[row];
      results_[policy_loss] += scale * temperature_ * log_probs_[row];
      for (size_t i = 0; i < parts_.actions; ++i) {
        const Squashed& one = drawn_[row * parts_.actions + i];
        const float at_action = cloning ? 0 : action_slopes_[0][i][row] + action_slopes_[1][i][row];
        float& at_mean = gradient[i][row];
        float& at_log_std = gradient[parts_.actions + i][row];
        at_mean = scale * temperature_ * 2 * one.action + at_action * (1 - one.action * one.action);
        at_log_std = at_mean * one.offset - scale * temperature_;
        if (cloning) {
          const float u =
              std::atanh(std::clamp(batch_->action[row * parts_.actions + i], -widest_action, widest_action));
          const float precision = std::exp(-one.log_std);
          const float z = (u - policy_.outputs[i][row]) * precision;
          results_[policy_loss] +=
              scale * (z * z / 2 + one.log_std + kernels::half_log_two_pi + log_tanh_slope(u));
          at_mean -= scale * z * precision;
          at_log_std -= scale * (z * z - 1);
        }
        if (one.log_std != policy_.outputs[parts_.actions + i][row]) at_log_std = 0;
      }
    }
    parameters_.network(parts_.policy).backward(policy_, parameters_.gradient());
    parameters_.gradient()[parts_.log_temperature.offset] = results_[entropy] - target_entropy_ * share();
  }

  /// The slope of minus the lower critic's value in the action. The critics' weights get nothing.
  void find_action_slopes() {
    for (size_t c = 0; c < 2; ++c) {
      parameters_.network(*parts_.critics[c]).forward(inputs_.data(), rows_, critics_[c]);
      critics_[c].output_gradient.resize(1, rows_);
    }
    for (size_t row = 0; row < rows_; ++row) {
      const size_t lower = critics_[1].outputs[0][row] < critics_[0].outputs[0][row] ? 1 : 0;
      results_[policy_loss] -= batch_->scale * critics_[lower].outputs[0][row];
      critics_[lower].output_gradient[0][row] = -batch_->scale;
      critics_[1 - lower].output_gradient[0][row] = 0;
    }
    for (size_t c = 0; c < 2; ++c)
      parameters_.network(*parts_.critics[c])
          .backward_to_inputs(critics_[c], parts_.actions, action_slopes_[c]);
  }

  FusedParameters parameters_;
  Pass policy_, next_policy_;
  std::array<Pass, 2> critics_;
  std::array<Matrix, 2> action_slopes_;
  std::vector<float> inputs_, log_probs_, targets_;
  std::vector<Squashed> drawn_;

  // For the length of one call to `gradients`.
  const Transitions* batch_ = nullptr;
  ActionNoise noise_;
  std::span<float> results_;
  size_t rows_ = 0;
  float temperature_ = 0;
};

}  // namespace

std::unique_ptr<SoftLoss> make_fused_soft_loss(const LearnerContext& context, const ReplayPlan& replay,
                                               const SoftLossOptions& options) {
  return std::make_unique<FusedLoss>(context, replay, options);
}

}  // namespace troupe
