#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {

void PolicyGradientOptions::declare(Options& o) {
  declare_fragment_steps(o, fragment_steps);
  o.add("algorithm.gamma", &gamma, "The discount factor.").within(0, 1);
  o.add("algorithm.lambda", &lambda,
        "GAE's lambda, how far an advantage looks ahead: 0 for one step, 1 for the whole fragment.")
      .within(0, 1);
  o.add("algorithm.value_weight", &value_weight, "The weight of the critic's squared error in the loss.")
      .within(0, 1e6);
  o.add("algorithm.entropy_weight", &entropy_weight, "The weight of the entropy bonus.").within(0, 1e6);
  o.add("algorithm.normalize_advantages", &normalize_advantages,
        "Standardise the advantages over each batch.");
  o.add("algorithm.min_advantage_std", &least_advantage_std,
        "A lower bound on the standard deviation that advantages are divided by, so that their noise is not "
        "amplified once the task is solved.")
      .within(0, 1e6);
  optimiser.declare(o);
  critic.declare(o).only_with("model.shared = false", [this] { return !networks.shared; });
  networks.declare(o);
  o.add("model.central_critic", &networks.central_critic,
        "The critic also sees the environment's `state()`, or else every agent's observation (MAPPO).")
      .for_every_policy()
      .fixed();
  networks.recurrence.declare(o, sequence_length);
  o.add("algorithm.normalize_rewards", &normalize_rewards,
        "Divide rewards by the running standard deviation of the discounted return. Reported returns are not "
        "changed.");
}

void PolicyGradientOptions::set_defaults(Defaults& d) const {
  d.normalize_observations();
  d.let_rate_fall(first_learning_rate(d.task));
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
  if (d.task.has_pictures() && !networks.central_critic && !d.task.hides_keys && !networks.critic.inputs &&
      !d.given("model.critic_hidden") && !networks.critic.own_encoder &&
      !d.given("algorithm.critic_learning_rate"))
    d.set("model.shared", true);
}

Training PolicyGradientOptions::training() const {
  return {.groups =
              critic.split({.optimiser = optimiser},
                           networks.shared ? std::vector<std::string>() : std::vector<std::string>{"critic"}),
          .sequence_length = sequence_length,
          .reward_scaling = normalize_rewards ? std::optional(gamma) : std::nullopt,
          .standardised =
              networks.central_critic ? std::vector{critic_state()} : std::vector<StandardisedColumn>()};
}

void PolicyGradientOptions::define_targets(Graph& g, const Value& value, const Estimate& estimate,
                                           const std::optional<Value>& weight) const {
  const Value advantage =
      normalize_advantages ? standardised(g, estimate.advantage, least_advantage_std) : estimate.advantage;
  g.define("advantage", weight ? *weight * advantage : advantage);
  g.define("return", estimate.target);
  g.report("explained_variance", explained_variance(g, value, estimate.target));
}

void PolicyGradientOptions::minimise(Graph& g, const Distribution& policy, const Losses& losses,
                                     const std::optional<Value>& clip) const {
  const Value entropy = mean(policy.entropy());
  g.minimise(losses.policy + value_weight * losses.value - g.scheduled(entropy_weight) * entropy);
  const Value change = exp(log_ratio(g, policy)) - 1;
  g.report("policy_loss", losses.policy);
  g.report("entropy", entropy);
  g.report("value_loss", losses.value);
  g.report("kl", change - log_ratio(g, policy));
  g.report("clip_fraction", clip ? abs(change) > *clip : g.constant(0));
}

Value log_ratio(Graph& g, const Distribution& policy) {
  return policy.log_prob(g.action()) - g.column(column::log_prob);
}

void advantage_actor_critic_loss(Graph& g, const PolicyGradientOptions& options) {
  const ProductDistribution policy = action_distribution(g);
  const Value policy_loss = -mean(policy.log_prob(g.action()) * g.column("advantage"));
  options.minimise(g, policy, {policy_loss, mean(square(state_value(g) - g.column("return")))});
}

void ClippingOptions::declare(Options& o) {
  o.add("algorithm.clip", &clip, "How far the probability ratio may leave 1 before its gradient stops.")
      .within(1e-6, 10);
  declare_epochs(o, epochs, minibatch_size);
  o.add("algorithm.value_clip", &value_clip,
        "How far a value may move in one batch before its gradient stops, in the units of the rewards that "
        "are learnt from.")
      .above(0)
      .or_infinite();
  kl.declare(o);
}

Training ClippingOptions::applied_to(Training training) const {
  training.epochs = epochs;
  training.minibatch_size = minibatch_size;
  training.kl = kl;
  return training;
}

void ClippingOptions::remember(Graph& g, const Value& value) const {
  if (value_clip < infinity) g.define("value_before", value);
}

Value ClippingOptions::value_error(Graph& g) const {
  const Value value = state_value(g);
  const Value error = square(value - g.column("return"));
  if (value_clip == infinity) return error;
  const Value before = g.column("value_before");
  return max(error, square(clamp(value, before - value_clip, before + value_clip) - g.column("return")));
}

void declare_vtrace(Options& o, VTraceLimits& limits) {
  o.add("algorithm.rho_limit", &limits.rho,
        "V-trace's cap on the probability ratio that weighs a step's error.")
      .above(0, 1e6);
  o.add("algorithm.c_limit", &limits.c, "V-trace's cap on the ratio that carries errors back in time.")
      .above(0, 1e6);
}

void StreamOptions::set_defaults(Config& config) {
  config.workers.count = 2;
  config.workers.envs = 8;
  config.workers.sample_async = true;
}

void StreamOptions::declare(Options& o) {
  if (per_worker_ > 0) {
    o.add("algorithm.batch_steps", &batch_steps_,
          fmt::format(
              "A batch is the first whole fragments that reach this many env steps. Without it, {}, or more "
              "in proportion where the workers have over 256 steps under way, so that lag does not grow.",
              2 * per_worker_))
        .for_every_policy()
        .within(1, 1e8);
  }
  o.add("algorithm.max_policy_lag", &max_policy_lag_,
        "A fragment whose weights are more updates old than this is dropped, and counted. Without "
        "it, 50, or the updates of four batches if those are more.")
      .for_every_policy()
      .at_least(0)
      .derived_anew([this] { max_policy_lag_.reset(); });
}

void StreamOptions::divide(Defaults& d) const {
  constexpr Defaults::UsualRound usual{.envs = 16, .fragment_steps = 16, .shortest = 4};
  d.divide_round(usual);
  if (d.round().steps == 0) return;
  constexpr size_t usual_steps = usual.envs * usual.fragment_steps;
  const size_t batch = 2 * per_worker_;
  d.set_anew("algorithm.batch_steps",
             std::clamp<size_t>(batch * d.steps_under_way() / usual_steps, batch, 100'000'000));
}

int64_t StreamOptions::batch_steps(const Config& config) const {
  return batch_steps_.value_or(
      std::max<size_t>(per_worker_ * std::max<size_t>(config.total_workers(), 2), 1));
}

void StreamOptions::settle(const Config& config, const Training& training) {
  const size_t minibatches = (static_cast<size_t>(batch_steps(config)) - 1) / training.minibatch_size + 1;
  if (!max_policy_lag_) max_policy_lag_ = std::max<size_t>(50, 4 * training.epochs * minibatches);
}

DataPlan StreamOptions::plan(const Config& config, size_t fragment_steps) const {
  DataPlan plan;
  plan.fragment_steps = fragment_steps;
  plan.synchronous = false;
  plan.credit = config.workers.sample_async ? 2 : 1;
  plan.batch_steps = batch_steps(config);
  plan.max_policy_lag = max_policy_lag_.value();
  return plan;
}

}  // namespace troupe
