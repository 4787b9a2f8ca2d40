#include "algorithms/policy_gradient/learner.hpp"

#include <cmath>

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
  optimiser.declare(o);
}

void PolicyGradientOptions::declare_reward_scaling(Options& o) {
  o.add(
      "algorithm.normalize_rewards", &normalize_rewards,
      "Divide rewards by the running deviation of the discounted return. Reported returns are not changed.");
}

void PolicyGradientOptions::declare_vtrace(Options& o) {
  VTraceLimits& limits = vtrace.emplace();
  o.add("algorithm.rho_limit", &limits.rho,
        "V-trace's cap on the probability ratio that weighs a step's error.")
      .above(0, 1e6);
  o.add("algorithm.c_limit", &limits.c, "Its cap on the ratio that carries errors back in time.")
      .above(0, 1e6);
}

void PolicyGradientOptions::declare_clipping(Options& o) {
  o.add("algorithm.clip", &clip, "How far the probability ratio may leave 1 before its gradient stops.")
      .within(1e-6, 10);
  o.add("algorithm.epochs", &epochs, "Passes over each batch.").within(1, 1000);
  o.add("algorithm.minibatch_size", &minibatch_size,
        "A batch is split evenly into updates of at most this many steps; with an LSTM, of about this many.")
      .within(1, 1e9);
}

PolicyGradientLearner::PolicyGradientLearner(const LearnerContext& context,
                                             const PolicyGradientOptions& options)
    : GradientLearner(context, make_policy_loss(context), options.optimiser),
      options_(options),
      reward_scaler_(options.gamma) {}

size_t PolicyGradientLearner::prepare(const Batch& data, Metrics& metrics) {
  data_ = data;
  const auto kind = data.view<RowKind>(column::kind);
  find_sequences(kind);
  if (steps_.empty()) return 0;
  for (auto* numbers : {&rewards_, &values_, &ratios_, &advantages_, &targets_}) numbers->resize(kind.size());
  minibatches_per_epoch_ = std::min((steps_.size() - 1) / options_.minibatch_size + 1, sequences_.size());
  evaluate();
  if (options_.normalize_rewards) reward_scaler_.scale(data, rewards_);
  estimate({kind, options_.normalize_rewards ? rewards_ : data.view<float>(column::reward), values_},
           metrics);
  return options_.epochs * minibatches_per_epoch_;
}

void PolicyGradientLearner::gradients(size_t minibatch, const Clock& clock) {
  const Partition part{minibatch % minibatches_per_epoch_, minibatches_per_epoch_};
  if (part.rank == 0 && part.count > 1) rng_.shuffle(std::span(sequences_));
  const std::span<const Sequence> sequences = part.of(std::span(sequences_));
  size_t steps = 0;
  for (const Sequence& sequence : sequences) steps += sequence.length;

  if (minibatch_.evaluated_once) {
    rows_ = steps_;
  } else {
    pack(shard_.of(sequences));
    minibatch_.gather(data_, rows_, spec_.agent, encoder_, sequences_by_step_);
  }
  minibatch_.gather(PolicyMinibatch::old_log_prob, data_.view<float>(column::log_prob), rows_);
  minibatch_.gather(PolicyMinibatch::advantage, advantages_, rows_);
  minibatch_.gather(PolicyMinibatch::value_target, targets_, rows_);
  loss<PolicyGradientLoss>().gradients(
      minibatch_, {.scale = 1 / static_cast<float>(steps),
                   .clip = static_cast<float>(options_.clip.at(clock.env_steps)),
                   .value = static_cast<float>(options_.value_weight),
                   .entropy = static_cast<float>(options_.entropy_weight.at(clock.env_steps))});
  minibatch_.evaluated_once = false;
}

Batch PolicyGradientLearner::state() const {
  Batch state = GradientLearner::state();
  state.add_section("returns", reward_scaler_.returns.state());
  return state;
}

void PolicyGradientLearner::restore(const Batch& state) {
  GradientLearner::restore(state);
  minibatch_.evaluated_once = false;
  reward_scaler_.returns = Moments(state.section("returns"));
  if (reward_scaler_.returns.size() != 1)
    fail("the saved reward scaler has {} numbers, not 1", reward_scaler_.returns.size());
}

void PolicyGradientLearner::find_sequences(std::span<const RowKind> kind) {
  const size_t longest = spec_.model.trunk().lstm > 0 ? options_.sequence_length : 1;
  steps_.resize(kind.size());
  sequences_.resize(kind.size());
  ends_.clear();
  size_t steps = 0;
  size_t sequences = 0;
  uint32_t length = 0;
  for (uint32_t row = 0; row < kind.size(); ++row) {
    if (kind[row] != RowKind::step) {
      if (kind[row] != RowKind::terminated) ends_.push_back(row);
      length = 0;
      continue;
    }
    length = length == longest ? 1 : length + 1;
    if (length == 1) ++sequences;
    sequences_[sequences - 1] = {row + 1 - length, length};
    steps_[steps++] = row;
  }
  steps_.resize(steps);
  sequences_.resize(sequences);
}

/// Fills `values_`, and for V-trace leaves log-probabilities in `ratios_`. A recurrent model starts
/// each row from the state that the worker recorded.
void PolicyGradientLearner::evaluate() {
  // The kernels are fastest while their inputs stay in the cache; libtorch, in few large calls.
  const size_t inputs = size_t{1} << (spec_.backend == Backend::fused ? 17 : 23);
  const size_t block = std::max<size_t>(inputs / encoder_.width(), 64);
  const auto by_blocks = [&](std::span<const uint32_t> rows) {
    for (size_t first = 0; first < rows.size(); first += block)
      evaluate(rows.subspan(first, std::min(block, rows.size() - first)), false);
  };
  by_blocks(ends_);
  // If the first update takes every step just as it is evaluated here, one forward pass serves both.
  const bool whole = minibatches_per_epoch_ == 1 && shard_.count == 1 && spec_.model.trunk().lstm == 0;
  whole ? evaluate(steps_, true) : by_blocks(steps_);
}

void PolicyGradientLearner::evaluate(std::span<const uint32_t> rows, bool once) {
  minibatch_.gather(data_, rows, spec_.agent, encoder_);
  minibatch_.evaluated_once = once;
  evaluated_.resize(2 * rows.size());
  float* log_probs = options_.vtrace ? &evaluated_[rows.size()] : nullptr;
  loss<PolicyGradientLoss>().evaluate(minibatch_, evaluated_.data(), log_probs);
  for (size_t i = 0; i < rows.size(); ++i) values_[rows[i]] = evaluated_[i];
  for (size_t i = 0; i < rows.size() && log_probs; ++i) ratios_[rows[i]] = log_probs[i];
}

void PolicyGradientLearner::estimate(const Steps& steps, Metrics& metrics) {
  const auto gamma = static_cast<float>(options_.gamma);
  const auto lambda = static_cast<float>(options_.lambda);
  if (options_.vtrace) {
    const auto sampled = data_.view<float>(column::log_prob);
    for (const uint32_t row : steps_) ratios_[row] = std::exp(ratios_[row] - sampled[row]);
    vtrace(steps, ratios_, gamma, lambda, *options_.vtrace, advantages_, targets_);
  } else {
    gae(steps, gamma, lambda, advantages_, targets_);
  }
  // A lone advantage would always become 0.
  if (options_.normalize_advantages && steps_.size() > 1) standardise(advantages_, steps_);
  // The clipped objective has the ratio in it already.
  if (options_.vtrace && options_.clip.at(0) == 0) {
    for (const uint32_t row : steps_)
      advantages_[row] *= std::min(ratios_[row], static_cast<float>(options_.vtrace->rho));
  }
  if (const double explained = explained_variance(values_, targets_, steps_); std::isfinite(explained)) {
    metrics.mean("explained_variance", explained);
  }
}

/// Lists the sequences' rows in `rows_`, in the packed order of `PolicyMinibatch`.
void PolicyGradientLearner::pack(std::span<const Sequence> sequences) {
  std::vector<Sequence> sorted;
  if (spec_.model.trunk().lstm > 0) {
    sorted.assign(sequences.begin(), sequences.end());
    std::ranges::stable_sort(sorted, std::greater(), &Sequence::length);
    sequences = sorted;
  }
  rows_.clear();
  sequences_by_step_.clear();
  for (uint32_t step = 0; !sequences.empty(); ++step) {
    for (const Sequence& sequence : sequences) rows_.push_back(sequence.first + step);
    sequences_by_step_.push_back(sequences.size());
    while (!sequences.empty() && sequences.back().length == step + 1)
      sequences = sequences.first(sequences.size() - 1);
  }
}

}  // namespace troupe
