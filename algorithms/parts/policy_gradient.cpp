#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {

void PolicyGradientAlgorithm::declare(Options& o) {
  declare_fragment_steps(o, fragment_steps_);
  o.add("algorithm.gamma", &gamma_, "The discount factor.").within(0, 1);
  o.add("algorithm.lambda", &lambda_,
        "GAE's lambda, how far an advantage looks ahead: 0 for one step, 1 for the whole fragment.")
      .within(0, 1);
  o.add("algorithm.value_weight", &value_weight_, "The weight of the critic's squared error in the loss.")
      .within(0, 1e6);
  o.add("algorithm.entropy_weight", &entropy_weight_, "The weight of the entropy bonus.").within(0, 1e6);
  o.add("algorithm.normalize_advantages", &normalize_advantages_,
        "Standardise the advantages over each batch.");
  o.add("algorithm.min_advantage_std", &least_advantage_std_,
        "A lower bound on the standard deviation that advantages are divided by, so that their noise is not "
        "amplified once the task is solved.")
      .within(0, 1e6);
  optimiser_.declare(o);
  critic_.declare(o).only_with("model.shared = false", [this] { return !model_.shared; });
  model_.declare(o);
  o.add("model.central_critic", &model_.central_critic,
        "The critic also sees the environment's `state()`, or else every agent's observation (MAPPO).");
  declare_lstm(o, model_.lstm, sequence_length_);
}

void PolicyGradientAlgorithm::suit(Defaults& d) const {
  d.normalize_observations();
  d.let_rate_fall(first_rate(d.task));
  if (d.task.continuous_actions > 0) d.set("model.initial_log_std", -0.5);
  d.set("algorithm.min_advantage_std", 0.1);
  // Opponents that never stray from their best lines leave the rest of a game unlearnt.
  if (d.task.league && d.task.continuous_actions == 0) {
    d.set("algorithm.entropy_weight", 0.05);
  } else if (d.task.image_side > 0) {
    d.set("algorithm.entropy_weight", 0.01);
  }
  if (d.task.image_side == 0) return;
  set_image_defaults(d);
  if (d.task.has_pictures() && !model_.central_critic && !d.given("model.critic_hidden") &&
      !d.given("algorithm.critic_learning_rate"))
    d.set("model.shared", true);
}

void PolicyGradientAlgorithm::declare_reward_scaling(Options& o) {
  o.add("algorithm.normalize_rewards", &normalize_rewards_,
        "Divide rewards by the running standard deviation of the discounted return. Reported returns are not "
        "changed.");
}

void PolicyGradientAlgorithm::declare_clipping(Options& o, Schedule& clip) {
  o.add("algorithm.clip", &clip, "How far the probability ratio may leave 1 before its gradient stops.")
      .within(1e-6, 10);
  declare_epochs(o, epochs_, minibatch_size_);
  o.add("algorithm.value_clip", &value_clip_,
        "How far a value may move in one batch before its gradient stops, in the units of the rewards that "
        "are learnt from.")
      .above(0)
      .or_infinite();
  kl_.declare(o);
}

void PolicyGradientAlgorithm::declare_vtrace(Options& o, VTraceLimits& limits) {
  o.add("algorithm.rho_limit", &limits.rho,
        "V-trace's cap on the probability ratio that weighs a step's error.")
      .above(0, 1e6);
  o.add("algorithm.c_limit", &limits.c, "V-trace's cap on the ratio that carries errors back in time.")
      .above(0, 1e6);
}

void PolicyGradientAlgorithm::declare_policy_lag(Options& o) {
  o.add("algorithm.max_policy_lag", &max_policy_lag_,
        "A fragment whose weights are more updates old than this is dropped, and counted. Without "
        "it, 50, or the updates of four batches if those are more.")
      .at_least(0)
      .derived_anew([this] { max_policy_lag_.reset(); });
}

void PolicyGradientAlgorithm::declare_batch_steps(Options& o) {
  o.add("algorithm.batch_steps", &batch_steps_,
        fmt::format(
            "A batch is the first whole fragments that reach this many env steps. Without it, {}, or more "
            "in proportion where the workers have over 256 steps under way, so that lag does not grow.",
            2 * batch_steps_per_worker_))
      .within(1, 1e8);
}

Training PolicyGradientAlgorithm::training() const {
  return {
      .groups = critic_.split({.optimiser = optimiser_}, model_.shared ? std::vector<std::string>()
                                                                       : std::vector<std::string>{"critic"}),
      .epochs = epochs_,
      .minibatch_size = minibatch_size_,
      .sequence_length = sequence_length_,
      .reward_scaling = normalize_rewards_ ? std::optional(gamma_) : std::nullopt,
      .kl = kl_,
      .standardised = model_.central_critic ? std::vector{critic_state()} : std::vector<StandardisedColumn>(),
      .unrolls_in_prepare = unrolls_in_prepare_};
}

DataPlan PolicyGradientAlgorithm::round_plan(const Config& config) const {
  return plan_of_rounds(config, fragment_steps_);
}

DataPlan PolicyGradientAlgorithm::stream_plan(const Config& config) const {
  DataPlan plan;
  plan.fragment_steps = fragment_steps_;
  plan.synchronous = false;
  plan.credit = config.workers.sample_async ? 2 : 1;
  const size_t by_workers = batch_steps_per_worker_ * std::max<size_t>(config.total_workers(), 2);
  plan.batch_steps = batch_steps_.value_or(std::max<size_t>(by_workers, 1));
  const size_t minibatches = (static_cast<size_t>(plan.batch_steps) - 1) / minibatch_size_ + 1;
  if (!max_policy_lag_) max_policy_lag_ = std::max<size_t>(50, 4 * epochs_ * minibatches);
  plan.max_policy_lag = *max_policy_lag_;
  return plan;
}

void PolicyGradientAlgorithm::set_stream_defaults(Config& config) {
  config.workers.count = 2;
  config.workers.envs = 8;
  config.workers.sample_async = true;
}

void PolicyGradientAlgorithm::divide_stream(Defaults& d) const {
  constexpr Defaults::UsualRound usual{.envs = 16, .fragment_steps = 16, .shortest = 4};
  d.divide_round(usual);
  if (d.round().steps == 0) return;
  constexpr size_t usual_steps = usual.envs * usual.fragment_steps;
  const size_t batch = 2 * batch_steps_per_worker_;
  d.set_anew("algorithm.batch_steps",
             std::clamp<size_t>(batch * d.steps_under_way() / usual_steps, batch, 100'000'000));
}

Value PolicyGradientAlgorithm::normalised(Graph& g, const Value& advantage) const {
  return normalize_advantages_ ? standardised(g, advantage, least_advantage_std_) : advantage;
}

Value PolicyGradientAlgorithm::log_ratio(Graph& g, const Distribution& policy) {
  return policy.log_prob(g.action()) - g.column(column::log_prob);
}

void PolicyGradientAlgorithm::report(Graph& g, const Losses& losses, const Value& log_ratio,
                                     const std::optional<Value>& clip) {
  const Value change = exp(log_ratio) - 1;
  g.report("policy_loss", losses.policy_loss);
  g.report("entropy", losses.entropy);
  g.report("value_loss", losses.value_loss);
  g.report("kl", change - log_ratio);
  g.report("clip_fraction", clip ? abs(change) > *clip : g.constant(0));
}

}  // namespace troupe
