// Asynchronous PPO: IMPALA's data flow and V-trace, with PPO's clipped objective and minibatches.

#include "algorithms/built_in.hpp"
#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {
namespace {

class Appo final : public GraphAlgorithm {
 public:
  void set_defaults(Config& config) const override { StreamOptions::set_defaults(config); }

  void declare(Options& o) override {
    options_.declare(o);
    declare_vtrace(o, limits_);
    stream_.declare(o);
    clipping_.declare(o);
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
    Training training = clipping_.applied_to(options_.training());
    training.unrolls_in_prepare = true;
    return training;
  }

  /// The advantage is not multiplied by rho, since the clipped objective has the ratio in it already.
  void prepare(Graph& g) const override {
    const Value value = state_value(g);
    const Value ratio = exp(log_ratio(g, action_distribution(g)));
    options_.define_targets(g, value, vtrace(g, value, ratio, options_.gamma, options_.lambda, limits_));
    clipping_.remember(g, value);
  }

  void loss(Graph& g) const override {
    const ProductDistribution policy = action_distribution(g);
    const Value advantage = g.column("advantage");
    const Value ratio = exp(log_ratio(g, policy));
    const Value clip = g.scheduled(clipping_.clip);
    const Value policy_loss = -mean(clipped_objective(ratio, advantage, clip));
    options_.minimise(g, policy, {policy_loss, mean(clipping_.value_error(g))}, clip);
  }

 private:
  PolicyGradientOptions options_;
  VTraceLimits limits_;
  StreamOptions stream_{256};
  ClippingOptions clipping_{.clip = Schedule(0.3), .epochs = 2};
};

const bool registered = register_built_in<Appo>("appo", "Asynchronous PPO, corrected by V-trace.");

}  // namespace
}  // namespace troupe
