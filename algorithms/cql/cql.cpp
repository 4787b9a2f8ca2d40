// Conservative Q-learning (Kumar et al. 2020): SAC on a data set, with a term that pushes Q down on
// actions that the data set does not have. The term is in SAC's loss, under `Conservatism`.

#include "algorithms/sac/sac.hpp"

namespace troupe {
namespace {

class Cql final : public SoftAlgorithm {
 public:
  Cql() {
    loss_.conservatism.emplace();
    loss_.entropy_in_target = false;
  }

  bool offline() const override { return true; }

  void declare(Options& o) override {
    SoftAlgorithm::declare(o);
    replay_.declare_batch_size(o);
    Conservatism& term = loss_.conservatism.value();
    o.add("algorithm.conservative_weight", &term.weight, "The weight of the conservative term.")
        .within(0, 1e6);
    o.add("algorithm.conservative_actions", &term.actions,
          "Actions that the term samples of each kind: uniform, from the policy, and from it one step later.")
        .within(1, 100);
    o.add("algorithm.target_gap", &term.target_gap,
          "With this, a Lagrange multiplier scales the weight so as to hold `conservative_gap` here.")
        .within(-1e6, 1e6);
    o.add("algorithm.cloning_updates", &term.cloning_updates,
          "For this many updates the policy imitates the data.")
        .at_least(0);
    offline_.declare(o);
  }

  DataPlan plan(const Config& /*config*/) const override { return offline_plan(replay_, offline_); }

 private:
  OfflinePlan offline_;
};

const bool registered =
    register_algorithm<Cql>("cql", "Conservative Q-learning from a data set, for continuous actions.");

}  // namespace
}  // namespace troupe
