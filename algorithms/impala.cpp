// IMPALA (Espeholt et al. 2018): workers never wait for the learner's weights, and V-trace corrects for the
// lag. The loss is A2C's.

#include "algorithms/a2c.hpp"
#include "algorithms/built_in.hpp"

namespace troupe {
namespace {

class Impala final : public AdvantageActorCritic {
 public:
  Impala() {
    batch_steps_per_worker_ = 64;
    normalize_rewards_ = true;
    unrolls_in_prepare_ = true;
  }

  void set_defaults(Config& config) const override { set_stream_defaults(config); }

  void declare(Options& options) override {
    AdvantageActorCritic::declare(options);
    declare_reward_scaling(options);
    declare_vtrace(options, limits_);
    declare_batch_steps(options);
    declare_policy_lag(options);
  }

  void suit(Defaults& d) const override {
    AdvantageActorCritic::suit(d);
    divide_stream(d);
  }

  DataPlan plan(const Config& config) const override { return stream_plan(config); }

  /// Section 4.2: the critic learns the V-trace targets, and the policy gradient is weighted by rho.
  void prepare(Graph& g) const override {
    const Value value = state_value(g);
    const Value ratio = exp(log_ratio(g, action_distribution(g)));
    const auto [advantage, target] = vtrace(g, value, ratio, gamma_, lambda_, limits_);
    g.define("advantage", min(ratio, limits_.rho) * normalised(g, advantage));
    g.define("return", target);
    g.report("explained_variance", explained_variance(g, value, target));
  }

 private:
  VTraceLimits limits_;
};

const bool registered =
    register_built_in<Impala>("impala", "Asynchronous actor-critic, corrected by V-trace.");

}  // namespace
}  // namespace troupe
