// Asynchronous PPO: IMPALA's data flow and V-trace, with PPO's clipped objective and minibatches.

#include "algorithms/built_in.hpp"
#include "algorithms/ppo.hpp"

namespace troupe {
namespace {

class Appo final : public ClippedPolicyGradient {
 public:
  Appo() {
    batch_steps_per_worker_ = 256;
    clip_ = Schedule(0.3);
    epochs_ = 2;
    minibatch_size_ = 256;
    normalize_rewards_ = true;
    unrolls_in_prepare_ = true;
  }

  void set_defaults(Config& config) const override { set_stream_defaults(config); }

  void declare(Options& options) override {
    PolicyGradientAlgorithm::declare(options);
    declare_reward_scaling(options);
    declare_vtrace(options, limits_);
    declare_batch_steps(options);
    declare_policy_lag(options);
    declare_clipping(options, clip_);
  }

  void suit(Defaults& d) const override {
    PolicyGradientAlgorithm::suit(d);
    divide_stream(d);
  }

  DataPlan plan(const Config& config) const override { return stream_plan(config); }

  /// The advantage is not multiplied by rho, since the clipped objective has the ratio in it already.
  void prepare(Graph& g) const override {
    const Value value = state_value(g);
    const Value ratio = exp(log_ratio(g, action_distribution(g)));
    define_targets(g, value, vtrace(g, value, ratio, gamma_, lambda_, limits_));
  }

 private:
  VTraceLimits limits_;
};

const bool registered = register_built_in<Appo>("appo", "Asynchronous PPO, corrected by V-trace.");

}  // namespace
}  // namespace troupe
