// The loss in torch_loss.cpp, with its backward pass, on the SIMD kernels.

#include "algorithms/fused/fused_parameters.hpp"
#include "algorithms/sac/loss.hpp"
#include "core/kernels/losses.hpp"
#include "core/kernels/squashing.hpp"

namespace troupe {
namespace {

using kernels::Matrix;
using kernels::Pass;

/// Rows for the critics, in blocks that each hold every observation of a minibatch with an action.
class alignas(64) Proposals {
 public:
  void resize(size_t blocks, size_t rows, size_t width, size_t actions) {
    rows_ = rows;
    width_ = width;
    inputs.resize(blocks * rows * width);
    log_probs.resize(blocks, rows);
    offsets_.resize(actions, rows);
    actions_.resize(actions, rows);
  }

  /// Row `i` gets the action at `actions + i * stride`, all with the same chance.
  void copy(size_t block, const std::vector<float>& observations, const float* actions, size_t stride,
            float log_prob) {
    fill(block, observations, [&](size_t row, size_t i) { return actions[row * stride + i]; });
    std::fill_n(log_probs[block], rows_, log_prob);
  }

  /// Row `i` gets an action from the policy, with the noise at `noise + i * stride`.
  void draw(size_t block, const std::vector<float>& observations, const Pass& policy, const float* noise,
            size_t stride) {
    std::fill_n(log_probs[block], log_probs.stride(), 0);
    for (size_t i = 0; i < actions_.rows(); ++i) {
      for (size_t row = 0; row < rows_; ++row) offsets_[i][row] = noise[row * stride + i];
      std::fill(offsets_[i] + rows_, offsets_[i] + offsets_.stride(), 0);
      kernels::squash(drawn(policy, i), log_probs[block]);
    }
    fill(block, observations, [&](size_t row, size_t i) { return actions_[i][row]; });
  }

  /// One number of the latest draw.
  kernels::Squashing drawn(const Pass& policy, size_t i) {
    return {rows_, policy.outputs[i], policy.outputs[actions_.rows() + i], offsets_[i], actions_[i]};
  }

  std::vector<float> inputs;
  Matrix log_probs;  ///< [blocks, rows].

 private:
  template <class Action>
  void fill(size_t block, const std::vector<float>& observations, Action action) {
    const size_t seen = width_ - actions_.rows();
    float* to = &inputs[block * rows_ * width_];
    for (size_t row = 0; row < rows_; ++row, to += width_) {
      for (size_t i = 0; i < seen; ++i) to[i] = observations[row * seen + i];
      for (size_t i = 0; i < actions_.rows(); ++i) to[seen + i] = action(row, i);
    }
  }

  size_t rows_ = 0;
  size_t width_ = 0;
  Matrix offsets_, actions_;  ///< [actions, rows].
};

/// What one side works out about its critic.
struct alignas(64) Critic {
  const MlpSpec* spec = nullptr;
  Pass next;      ///< Its target, at the policy's next actions.
  Pass acting;    ///< At the policy's actions here.
  Pass training;  ///< At the recorded actions, and those of the conservative term.
  Matrix action_slopes;
  float loss = 0;
  float value = 0;
  float gap = 0;
  float lowest = 0;  ///< The sum of its values for the actor, where they are the lower.
};

class FusedLoss final : public SoftLoss {
 public:
  FusedLoss(const LearnerContext& context, const ReplayPlan& replay, const SoftLossOptions& options)
      : SoftLoss(context.spec, replay, options), parameters_(context, layout_) {
    for (const MlpSpec* critic : parts_.critics) critics_[parameters_.side_of(*critic)].spec = critic;
  }

  Parameters& parameters() override { return parameters_; }

  void gradients(const Transitions& minibatch, const ActionNoise& noise, bool cloning) override {
    results_ = parameters_.fresh_results();
    if (minibatch.rows == 0) return parameters_.zero_gradient();
    batch_ = &minibatch;
    noise_ = noise;
    rows_ = minibatch.rows;
    temperature_ = std::exp(parameters_.weights()[parts_.log_temperature.offset]);
    results_[temperature] = temperature_ * share();

    propose_actions();
    parameters_.on_both_sides([&](size_t side) {
      Critic& critic = critics_[side];
      parameters_.target(*critic.spec).forward(next_.inputs.data(), rows_, critic.next);
      if (!cloning) parameters_.network(*critic.spec).forward(here_.inputs.data(), rows_, critic.acting);
    });
    parameters_.on_both_sides([&](size_t side) {
      if (!cloning) find_action_slopes(critics_[side]);
      train(critics_[side]);
    });
    log_critics();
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
  /// The actions of the conservative term, for each row.
  size_t samples() const { return noise_.slots - ActionNoise::uniform; }

  /// Block 0 of `training_` has the recorded actions, and any later ones those of the conservative term.
  void propose_actions() {
    const size_t actions = parts_.actions;
    const size_t width = parts_.critics[0]->inputs();
    const size_t stride = noise_.slots * actions;
    const auto noise = [&](size_t slot) { return noise_.values + slot * actions; };
    const kernels::Mlp& policy = parameters_.network(parts_.policy);
    parameters_.on_both_sides([&](size_t side) {
      const bool here = side == parameters_.side_of(parts_.policy);
      const std::vector<float>& observations = here ? batch_->inputs : batch_->next_inputs;
      Pass& pass = here ? policy_ : next_policy_;
      Proposals& proposals = here ? here_ : next_;
      policy.forward(observations.data(), rows_, pass);
      proposals.resize(1, rows_, width, actions);
      proposals.draw(0, observations, pass, noise(here ? ActionNoise::here : ActionNoise::next), stride);
    });
    parameters_.log_model(policy_, batch_->scale);

    training_.resize(1 + samples(), rows_, width, actions);
    training_.copy(0, batch_->inputs, batch_->action, actions, 0);
    const float uniform = -std::numbers::ln2_v<float> * static_cast<float>(actions);
    for (size_t i = 0; i < samples(); ++i) {
      const float* given = noise(ActionNoise::uniform + i);
      i < samples() / 3 ? training_.copy(1 + i, batch_->inputs, given, stride, uniform)
                        : training_.draw(1 + i, batch_->inputs,
                                         i < 2 * samples() / 3 ? policy_ : next_policy_, given, stride);
    }
  }

  float target(size_t row) const {
    const float bonus = options_.entropy_in_target ? -temperature_ * next_.log_probs[0][row] : 0;
    const float next_value = std::min(critics_[0].next.outputs[0][row], critics_[1].next.outputs[0][row]);
    return batch_->reward[row] + batch_->discount[row] * (next_value + bonus);
  }

  void train(Critic& critic) {
    Pass& pass = critic.training;
    const kernels::Mlp& network = parameters_.network(*critic.spec);
    network.forward(training_.inputs.data(), (1 + samples()) * rows_, pass);
    pass.output_gradient.resize(1, pass.rows);
    float loss = 0;
    for (size_t row = 0; row < rows_; ++row) {
      const float error = pass.outputs[0][row] - target(row);
      const float weight = batch_->scale * (batch_->weight ? batch_->weight[row] : 1);
      pass.output_gradient[0][row] = weight * error;
      loss += weight * error * error / 2;
    }
    critic.loss = loss;
    critic.value = batch_->scale * kernels::sum({pass.outputs[0], rows_});
    if (samples() > 0) add_conservative_term(critic);
    network.backward(pass, parameters_.gradient());
  }

  float weight_of_conservatism() const {
    const float log_multiplier = log_multiplier_ ? parameters_.weights()[log_multiplier_->offset] : 0;
    return static_cast<float>(options_.conservatism->weight) *
           std::exp(std::min(log_multiplier, most_log_multiplier));
  }

  void add_conservative_term(Critic& critic) const {
    const float weight = weight_of_conservatism() * batch_->scale;
    const float* q = critic.training.outputs[0];
    float* slope = critic.training.output_gradient[0];
    float gap = 0;
    for (size_t row = 0; row < rows_; ++row) {
      const auto score = [&](size_t block) {
        return q[block * rows_ + row] - training_.log_probs[block][row];
      };
      float peak = -INFINITY;
      for (size_t block = 1; block <= samples(); ++block) peak = std::max(peak, score(block));
      float mass = 0;
      for (size_t block = 1; block <= samples(); ++block)
        mass += slope[block * rows_ + row] = std::exp(score(block) - peak);
      for (size_t block = 1; block <= samples(); ++block) slope[block * rows_ + row] *= weight / mass;
      slope[row] -= weight;
      gap += peak + std::log(mass / static_cast<float>(samples())) - q[row];
    }
    critic.gap = batch_->scale * gap;
  }

  void log_critics() {
    for (const Critic& critic : critics_) {
      results_[q_loss] += critic.loss;
      results_[q_mean] += critic.value / 2;
      for (size_t row = 0; row < rows_ && batch_->weight; ++row)
        results_[layout_.metrics.size() + batch_->first + row] +=
            std::abs(critic.training.outputs[0][row] - target(row)) / 2;
    }
    if (samples() == 0) return;
    results_[conservative_gap] = (critics_[0].gap + critics_[1].gap) / 2;
    results_[conservative_weight] = weight_of_conservatism() * share();
    if (!log_multiplier_) return;
    const float excess = std::max(parameters_.weights()[log_multiplier_->offset] - most_log_multiplier, 0.0F);
    const auto wanted = static_cast<float>(options_.conservatism->target_gap.value());
    parameters_.gradient()[log_multiplier_->offset] =
        (wanted + excess) * share() - results_[conservative_gap];
  }

  /// The slope in the action of minus this critic's value, in the rows where it is the lower one. Its
  /// weights get nothing.
  void find_action_slopes(Critic& critic) {
    const bool first = critic.spec == parts_.critics[0];
    const float* one = critics_[parameters_.side_of(*parts_.critics[0])].acting.outputs[0];
    const float* other = critics_[parameters_.side_of(*parts_.critics[1])].acting.outputs[0];
    critic.acting.output_gradient.resize(1, rows_);
    float* slope = critic.acting.output_gradient[0];
    const float scale = -batch_->scale;
    for (size_t row = 0; row < rows_; ++row) slope[row] = (other[row] < one[row]) == first ? 0 : scale;
    critic.lowest = kernels::dot({slope, rows_}, {critic.acting.outputs[0], rows_});
    parameters_.network(*critic.spec).backward_to_inputs(critic.acting, parts_.actions, critic.action_slopes);
  }

  void train_actor(bool cloning) {
    results_[entropy] = -batch_->scale * kernels::sum({here_.log_probs[0], rows_});
    results_[policy_loss] =
        (cloning ? 0 : critics_[0].lowest + critics_[1].lowest) - temperature_ * results_[entropy];
    Matrix& gradient = policy_.output_gradient;
    gradient.resize(2 * parts_.actions, rows_);
    gradient.fill(0);
    for (size_t i = 0; i < parts_.actions; ++i) {
      for (const Critic& critic : critics_) {
        if (!cloning) kernels::blend({gradient[i], rows_}, 1, {critic.action_slopes[i], rows_}, 1);
      }
      kernels::squash_backward(here_.drawn(policy_, i), batch_->scale * temperature_, gradient[i],
                               gradient[i], gradient[parts_.actions + i]);
      if (cloning) add_cloning_term(i);
    }
    parameters_.backward_on_both_sides(parts_.policy, policy_);
    parameters_.gradient()[parts_.log_temperature.offset] = results_[entropy] - target_entropy_ * share();
  }

  /// Minus the log-probability of one number of the recorded action.
  void add_cloning_term(size_t i) {
    const float scale = batch_->scale;
    for (size_t row = 0; row < rows_; ++row) {
      const float action =
          std::clamp(batch_->action[row * parts_.actions + i], -widest_action, widest_action);
      const float raw_log_std = policy_.outputs[parts_.actions + i][row];
      const float log_std = std::clamp(raw_log_std, kernels::least_log_std, kernels::most_log_std);
      const float precision = std::exp(-log_std);
      const float z = (std::atanh(action) - policy_.outputs[i][row]) * precision;
      results_[policy_loss] +=
          scale * (z * z / 2 + log_std + kernels::half_log_two_pi + std::log((1 - action) * (1 + action)));
      policy_.output_gradient[i][row] -= scale * z * precision;
      if (log_std == raw_log_std) policy_.output_gradient[parts_.actions + i][row] -= scale * (z * z - 1);
    }
  }

  Proposals here_, next_, training_;
  std::array<Critic, 2> critics_;  ///< By side.
  FusedParameters parameters_;
  Pass policy_, next_policy_;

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
