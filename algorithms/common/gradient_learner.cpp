#include "algorithms/common/gradient_learner.hpp"

#include <cmath>

#include "core/support/json.hpp"

namespace troupe {
namespace {

int64_t saved_count(const Batch& state, const char* name) {
  const auto count = state[name].value<int64_t>();
  if (count < 0 || count >= count_limit)
    fail("the optimiser's {} is {}, which is no count", in_quotes(name), count);
  return count;
}

}  // namespace

void OptimiserOptions::declare(Options& o) {
  o.add("algorithm.learning_rate", &learning_rate, "Adam's step size.").within(0, 10);
  o.add("algorithm.max_gradient_norm", &max_gradient_norm, "A longer gradient is scaled down to this length.")
      .above(0)
      .or_infinite();
  o.add("algorithm.adam_epsilon", &adam_epsilon, "Added to the root of Adam's second moment.")
      .within(1e-12, 1);
}

void TargetOptions::declare(Options& o) {
  o.add("algorithm.target_period", &period, "Env steps between moves of the target networks.").at_least(1);
  o.add("algorithm.target_tau", &tau, "How far each move takes them towards the trained ones; 1 copies.")
      .above(0, 1);
}

GradientLearner::GradientLearner(const LearnerContext& context, std::unique_ptr<Loss> loss,
                                 OptimiserOptions optimiser, std::optional<TargetOptions> targets)
    : spec_(context.spec),
      encoder_(context.encoder),
      shard_(context.shard),
      rng_(context.rng),
      loss_(std::move(loss)),
      parameters_(loss_->parameters()),
      layout_(loss_->layout()),
      optimiser_(std::move(optimiser)),
      targets_(targets),
      results_(layout_.result_count()) {}

void GradientLearner::set_parameters(std::span<const float> parameters) {
  parameters_.write(Buffer::weights, parameters);
  if (targets_) parameters_.blend_targets(1);
}

Batch GradientLearner::take_gradients() {
  const size_t size = parameters_.size(Buffer::gradient);
  Array both(DType::f32, {size + results_.size()});
  parameters_.read_outcome(both.edit<float>());
  Batch gradients;
  gradients.add("gradient", both.part(0, DType::f32, {size}));
  gradients.add("results", both.part(size * sizeof(float), DType::f32, {results_.size()}));
  return gradients;
}

void GradientLearner::set_gradients(const Batch& gradients) {
  write(Buffer::gradient, gradients, "gradient");
  write(Buffer::results, gradients, "results");
}

void GradientLearner::apply(const Clock& clock, Metrics& metrics) {
  const double learning_rate = optimiser_.learning_rate.at(clock.env_steps);
  parameters_.step({learning_rate, optimiser_.adam_epsilon, steps_ + 1},
                   static_cast<float>(optimiser_.max_gradient_norm));
  parameters_.read(Buffer::results, results_);

  const auto log = [&](std::string_view name, float value) {
    if (!std::isfinite(value)) {
      fail("{} is {}; look for huge rewards or observations, or lower algorithm.learning_rate", name,
           std::isnan(value) ? NAN : value);
    }
    metrics.mean(name, value);
  };
  for (size_t i = 0; i < layout_.metrics.size(); ++i) log(layout_.metrics[i], results_[i]);
  log("gradient_norm", results_.back());
  metrics.mean("learning_rate", learning_rate);
  ++steps_;
  move_targets(clock);
}

std::span<const float> GradientLearner::errors() const {
  return std::span(results_).subspan(layout_.metrics.size(), layout_.errors);
}

Array GradientLearner::parameters(size_t count) const {
  Array values(DType::f32, {count});
  parameters_.read(Buffer::weights, values.edit<float>());
  return values;
}

Batch GradientLearner::state() const {
  Batch state;
  state.add("steps", Array::scalar(steps_));
  state.add("rng", Array::of(rng_.state()));
  state.add("first_moment", read(Buffer::first_moment));
  state.add("second_moment", read(Buffer::second_moment));
  if (targets_) {
    state.add("targets", read(Buffer::targets));
    state.add("targets_moved_at", Array::scalar(targets_moved_at_));
  }
  return state;
}

void GradientLearner::restore(const Batch& state) {
  steps_ = saved_count(state, "steps");
  rng_ = Rng::from_state(state.view<uint64_t>("rng"));
  write(Buffer::first_moment, state, "first_moment");
  write(Buffer::second_moment, state, "second_moment");
  if (targets_) {
    write(Buffer::targets, state, "targets");
    targets_moved_at_ = saved_count(state, "targets_moved_at");
  }
}

Array GradientLearner::read(Buffer buffer) const {
  Array values(DType::f32, {parameters_.size(buffer)});
  parameters_.read(buffer, values.edit<float>());
  return values;
}

void GradientLearner::write(Buffer buffer, const Batch& from, const char* name) {
  const auto values = from.view<float>(name);
  if (values.size() != parameters_.size(buffer)) {
    fail("{} has {} numbers where the model needs {}", in_quotes(name), values.size(),
         parameters_.size(buffer));
  }
  parameters_.write(buffer, values);
}

void GradientLearner::move_targets(const Clock& clock) {
  if (!targets_) return;
  // Several periods can pass between two updates. Each counts, so the pace does not depend on how
  // the steps were grouped into fragments.
  const int64_t periods = clock.env_steps / targets_->period - targets_moved_at_ / targets_->period;
  if (periods <= 0) return;
  parameters_.blend_targets(static_cast<float>(1 - std::pow(1 - targets_->tau, periods)));
  targets_moved_at_ = clock.env_steps;
}

}  // namespace troupe
