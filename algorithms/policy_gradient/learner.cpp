#include "algorithms/policy_gradient/learner.hpp"

#include <cmath>

#include "core/kernels/losses.hpp"

namespace troupe {

void PolicyGradientOptions::declare(Options& o) {
  o.add("algorithm.gamma", &gamma, "The discount.").within(0, 1);
  o.add("algorithm.lambda", &lambda,
        "How far an advantage looks ahead: 0 for one step, 1 for the whole fragment.")
      .within(0, 1);
  o.add("algorithm.value_weight", &value_weight, "The weight of the critic's squared error in the loss.")
      .within(0, 1e6);
  o.add("algorithm.entropy_weight", &entropy_weight, "The weight of the entropy bonus.").within(0, 1e6);
  o.add("algorithm.normalize_advantages", &normalize_advantages,
        "Standardise the advantages over each batch.");
  o.add(
      "algorithm.normalize_rewards", &normalize_rewards,
      "Divide rewards by the running deviation of the discounted return. Reported returns are not changed.");
  optimiser.declare(o);
}

void PolicyGradientOptions::declare_clipping(Options& o) {
  o.add("algorithm.clip", &clip, "How far the probability ratio may leave 1 before its gradient stops.")
      .within(1e-6, 10);
  o.add("algorithm.epochs", &epochs, "Passes over each batch.").within(1, 1000);
  o.add("algorithm.minibatch_size", &minibatch_size,
        "The most steps in one update. A batch is split evenly, so there is no small leftover.")
      .within(1, 1e9);
}

PolicyGradientLearner::PolicyGradientLearner(const LearnerContext& context,
                                             const PolicyGradientOptions& options)
    : GradientLearner(context,
                      context.spec.backend == Backend::fused ? make_fused_policy_loss(context)
                                                             : make_torch_policy_loss(context),
                      PolicyGradientLoss::layout(), options.optimiser),
      options_(options),
      reward_scaler_(options.gamma) {}

size_t PolicyGradientLearner::prepare(const Batch& data, Metrics& metrics) {
  data_ = data;
  const auto kind = data.view<RowKind>(column::kind);
  const size_t rows = kind.size();
  steps_.clear();
  for (uint32_t row = 0; row < rows; ++row) {
    if (kind[row] == RowKind::step) steps_.push_back(row);
  }
  if (steps_.empty()) return 0;

  for (auto* numbers : {&rewards_, &values_, &advantages_, &targets_}) numbers->resize(rows);
  inputs_.resize(rows * encoder_.width());
  encoder_.encode(data[column::observation].row(0), rows, inputs_.data());
  loss<PolicyGradientLoss>().values(inputs_.data(), values_);

  if (options_.normalize_rewards) reward_scaler_.scale(data, rewards_);
  const Steps steps{kind, options_.normalize_rewards ? rewards_ : data.view<float>(column::reward), values_};
  gae(steps, static_cast<float>(options_.gamma), static_cast<float>(options_.lambda), advantages_, targets_);
  if (options_.normalize_advantages) standardise(advantages_, steps_);
  if (const double explained = explained_variance(values_, targets_, steps_); std::isfinite(explained)) {
    metrics.mean("explained_variance", explained);
  }

  minibatches_per_epoch_ = (steps_.size() - 1) / options_.minibatch_size + 1;
  return options_.epochs * minibatches_per_epoch_;
}

void PolicyGradientLearner::gradients(size_t minibatch, const Clock& clock) {
  const Shard part{minibatch % minibatches_per_epoch_, minibatches_per_epoch_};
  if (part.rank == 0 && part.count > 1) rng_.shuffle(std::span(steps_));
  const std::span<const uint32_t> rows = part.of(std::span(steps_));
  gather(shard_.of(rows));
  loss<PolicyGradientLoss>().gradients(
      minibatch_, {.scale = 1 / static_cast<float>(rows.size()),
                   .clip = static_cast<float>(options_.clip.at(clock.env_steps)),
                   .value = static_cast<float>(options_.value_weight),
                   .entropy = static_cast<float>(options_.entropy_weight.at(clock.env_steps))});
}

Batch PolicyGradientLearner::state() const {
  Batch state = GradientLearner::state();
  state.add_section("returns", reward_scaler_.returns.state());
  return state;
}

void PolicyGradientLearner::restore(std::span<const float> parameters, const Batch& state) {
  GradientLearner::restore(parameters, state);
  reward_scaler_.returns = Moments(state.section("returns"));
}

void PolicyGradientLearner::gather(std::span<const uint32_t> rows) {
  const size_t count = minibatch_.rows = rows.size();
  const auto pick = [&](const float* from, size_t stride, float* to) {
    for (size_t i = 0; i < count; ++i) to[i] = from[rows[i] * stride];
  };

  const size_t width = encoder_.width();
  minibatch_.inputs.resize(count * width);
  for (size_t i = 0; i < count; ++i)
    std::copy_n(&inputs_[rows[i] * width], width, &minibatch_.inputs[i * width]);

  const size_t action_size = spec_.agent.action.size();
  minibatch_.actions.resize(action_size, count);
  for (size_t j = 0; j < action_size; ++j)
    pick(&data_.view<float>(column::action)[j], action_size, minibatch_.actions[j]);

  minibatch_.numbers.resize(PolicyMinibatch::number_count, count);
  pick(data_.view<float>(column::log_prob).data(), 1, minibatch_.numbers[PolicyMinibatch::old_log_prob]);
  pick(advantages_.data(), 1, minibatch_.numbers[PolicyMinibatch::advantage]);
  pick(targets_.data(), 1, minibatch_.numbers[PolicyMinibatch::value_target]);

  if (!spec_.agent.masked) return;
  const size_t choices = spec_.agent.action.total_choices();
  const auto mask = data_.view<uint8_t>(column::mask);
  minibatch_.mask_bias.resize(choices, count);
  for (size_t j = 0; j < choices; ++j) {
    for (size_t i = 0; i < count; ++i)
      minibatch_.mask_bias[j][i] = mask[rows[i] * choices + j] ? 0 : kernels::forbidden_logit;
  }
}

}  // namespace troupe
