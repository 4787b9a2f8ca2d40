#include "algorithms/policy_gradient/algorithm.hpp"

namespace troupe {

void PolicyGradientAlgorithm::declare(Options& options) {
  declare_fragment_steps(options, fragment_steps_);
  learning_.declare(options);
  model_.declare(options);
  options.add("model.lstm", &model_.lstm, "The units of an LSTM after the hidden layers; 0 for none.")
      .within(0, 16384);
  options
      .add("model.sequence_length", &learning_.sequence_length,
           "The most steps that a gradient flows back through.")
      .within(1, 10'000)
      .only_with("model.lstm above 0", [this] { return model_.lstm > 0; });
}

DataPlan PolicyGradientAlgorithm::round_plan(const Config& config) const {
  DataPlan plan;
  plan.fragment_steps = fragment_steps_;
  plan.synchronous = !config.workers.sample_async;
  // A synchronous round is one batch, however many workers took part in it.
  if (!plan.synchronous)
    plan.batch_steps = static_cast<int64_t>(config.total_workers() * config.workers.envs * fragment_steps_);
  return plan;
}

DataPlan PolicyGradientAlgorithm::stream_plan(const Config& config) const {
  DataPlan plan;
  plan.fragment_steps = fragment_steps_;
  plan.synchronous = false;
  plan.credit = config.workers.sample_async ? 2 : 1;
  const size_t by_workers = batch_steps_per_worker_ * std::max<size_t>(config.total_workers(), 2);
  plan.batch_steps = batch_steps_.value_or(std::max<size_t>(by_workers, 1));
  const size_t minibatches = (static_cast<size_t>(plan.batch_steps) - 1) / learning_.minibatch_size + 1;
  if (!max_policy_lag_) max_policy_lag_ = std::max<size_t>(50, 4 * learning_.epochs * minibatches);
  plan.max_policy_lag = *max_policy_lag_;
  return plan;
}

void PolicyGradientAlgorithm::declare_policy_lag(Options& options) {
  options
      .add("algorithm.max_policy_lag", &max_policy_lag_,
           "A fragment whose weights are more updates old than this is dropped, and counted. Without "
           "it, 50, or the updates of four batches if those are more.")
      .at_least(0);
}

void PolicyGradientAlgorithm::declare_batch_steps(Options& options) {
  options
      .add("algorithm.batch_steps", &batch_steps_,
           fmt::format("A batch is the first whole fragments that reach this many env steps. Without it, {} "
                       "for each of two workers or more, so that lag does not grow with their number.",
                       batch_steps_per_worker_))
      .within(1, 1e8);
}

}  // namespace troupe
