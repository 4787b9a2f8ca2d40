// Truncated quantile critics (Kuznetsov et al. 2020): SAC whose critics predict quantiles of the return. The
// target pools them and drops the highest, which controls overestimation more finely than a minimum does.

#include "algorithms/built_in.hpp"
#include "algorithms/parts/soft_policy.hpp"

namespace troupe {
namespace {

class Tqc final : public SoftActorCritic {
 public:
  void declare(Options& o) override {
    SoftActorCritic::declare(o);
    o.add("algorithm.critics", &critics_, "The number of critics, whose quantiles are pooled.").within(1, 10);
    o.add("algorithm.quantiles", &quantiles_, "The quantiles that each critic predicts.").within(1, 50);
    o.add("algorithm.dropped_quantiles", &dropped_,
          "The target drops this many of the highest quantiles, for each critic.")
        .within(0, 49);
  }

  void suit(Defaults& d) const override {
    set_continuous_control_defaults(d, options_.replay, options_.recurrence);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    require_bounded_box(config, agent);
    if (dropped_ >= quantiles_) {
      config.refuse("algorithm.dropped_quantiles",
                    "\"algorithm.dropped_quantiles\" is {}, which leaves none of the {} quantiles", dropped_,
                    quantiles_);
    }
    return options_.model(config, agent, critics_, quantiles_);
  }

  void explain(Graph& g) const override {
    g.define("value", average(pooled_q(g, critics_, g.observation(), greedy_action(g), At::current)));
  }

  Training training() const override { return options_.training(critics_); }

  void loss(Graph& g) const override {
    train_quantiles(g);
    // The policy follows the mean of them all, with none dropped.
    const auto [action, log_prob] = policy_at(g, g.observation(), At::current).sample(g);
    const Value q_value = average(pooled_q(g, critics_, g.observation(), action, At::frozen));
    options_.train_policy(g, {log_prob, q_value});
    options_.anchor(g, q_value);
  }

 private:
  /// 0 for the highest quantiles, and an equal share for each of the rest.
  Value shares_kept(Graph& g, const Value& quantiles) const {
    Value kept = g.constant(std::vector<float>(quantiles.width(), 1));
    for (size_t i = 0; i < dropped_ * critics_; ++i)
      kept = kept - one_hot(best_allowed(quantiles, kept), quantiles.width());
    return kept / static_cast<double>((quantiles_ - dropped_) * critics_);
  }

  /// The quantile Huber loss of each predicted quantile against each that the target keeps.
  void train_quantiles(Graph& g) const {
    const Value next = g.next_observation();
    const auto [next_action, next_log_prob] = policy_at(g, next, At::frozen).sample(g);
    const Value next_quantiles = pooled_q(g, critics_, next, next_action, At::target);
    const Value shares = shares_kept(g, next_quantiles);
    const Value targets = replay_target(g, next_quantiles - temperature(g) * next_log_prob);

    const Value predicted = pooled_q(g, critics_, g.observation(), g.action(), At::current);
    std::vector<float> levels(predicted.width());
    for (size_t i = 0; i < levels.size(); ++i)
      levels[i] = (static_cast<float>(i % quantiles_) + 0.5F) / static_cast<float>(quantiles_);
    const Value level = g.constant(levels);
    const Value too_high = huber_sum(predicted, 1, targets, shares);
    const Value too_low = huber_sum(-predicted, 1, -targets, shares);
    const Value q_loss =
        mean(importance_weight(g, options_.replay) * ((1 - level) * too_high + level * too_low));
    g.minimise(q_loss);
    g.prioritise(average(predicted) - sum(shares * targets));
    g.report("q_loss", q_loss);
    g.report("q_mean", predicted);
  }

  size_t critics_ = 2;
  size_t quantiles_ = 25;
  size_t dropped_ = 2;
};

const bool registered =
    register_built_in<Tqc>("tqc", "SAC with truncated quantile critics, for continuous actions.");

}  // namespace
}  // namespace troupe
