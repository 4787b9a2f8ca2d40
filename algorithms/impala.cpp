// IMPALA (Espeholt et al. 2018): workers never wait for the learner's weights, and V-trace corrects for the
// lag. The loss is A2C's.

#include "algorithms/built_in.hpp"
#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {
namespace {

class Impala final : public GraphAlgorithm {
 public:
  void set_defaults(Config& config) const override { StreamOptions::set_defaults(config); }

  void declare(Options& o) override {
    options_.declare(o);
    declare_vtrace(o, limits_);
    stream_.declare(o);
  }

  void suit(Defaults& d) const override {
    options_.set_defaults(d);
    stream_.divide(d);
  }

  void settle(const Config& config) override { stream_.settle(config, training()); }
  DataPlan plan(const Config& config) const override { return stream_.plan(config, options_.fragment_steps); }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return options_.networks.model(config, agent);
  }
  bool has_central_critic() const override { return options_.networks.central_critic; }

  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }
  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override {
    Training training = options_.training();
    training.unrolls_in_prepare = true;
    return training;
  }

  /// Section 4.2: the critic learns the V-trace targets, and the policy gradient is weighted by rho.
  void prepare(Graph& g) const override {
    const Value value = state_value(g);
    const Value ratio = exp(log_ratio(g, action_distribution(g)));
    const Estimate estimate = vtrace(g, value, ratio, options_.gamma, options_.lambda, limits_);
    options_.define_targets(g, value, estimate, min(ratio, limits_.rho));
  }

  void loss(Graph& g) const override { advantage_actor_critic_loss(g, options_); }

 private:
  PolicyGradientOptions options_;
  VTraceLimits limits_;
  StreamOptions stream_{64};
};

const bool registered =
    register_built_in<Impala>("impala", "Asynchronous actor-critic, corrected by V-trace.");

}  // namespace
}  // namespace troupe
