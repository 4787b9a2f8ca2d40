// Behaviour cloning: maximise the likelihood of the recorded actions.

#include "algorithms/built_in.hpp"
#include "algorithms/parts/offline_learning.hpp"

namespace troupe {
namespace {

class Bc final : public Imitation {
 public:
  Bc() {
    model_.has_value = false;
    offline_.needs_outcomes = false;
    optimiser_ = {.learning_rate = Schedule(1e-3), .max_gradient_norm = 10};
  }

  void suit(Defaults& d) const override {
    if (d.since(3)) d.normalize_observations();
    model_.recurrence.suit_data_set(d);
  }

  void declare(Options& options) override {
    replay_.declare_batch_size(options);
    optimiser_.declare(options);
    declare_squash(options, model_.squash);
    model_.recurrence.declare(options, replay_);
    offline_.declare(options);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return model_.model(config, agent);
  }

  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override { return {.groups = {{.optimiser = optimiser_}}, .replay = &replay_}; }

  void loss(Graph& g) const override {
    const ProductDistribution policy = action_distribution(g);
    const Value policy_loss = -mean(policy.log_prob(g.action()));
    g.minimise(policy_loss);
    g.report("policy_loss", policy_loss);
    g.report("entropy", policy.entropy());
  }
};

const bool registered =
    register_built_in<Bc>("bc", "Behaviour cloning from a data set, for any kind of action.");

}  // namespace
}  // namespace troupe
