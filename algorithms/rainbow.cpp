// Rainbow (Hessel et al. 2018): DQN with double Q, a dueling head, n-step returns, prioritised replay, a
// distribution of returns and a noisy layer, all at once.

#include "algorithms/built_in.hpp"
#include "algorithms/dqn.hpp"
#include "algorithms/parts/action_values.hpp"

namespace troupe {
namespace {

class Rainbow final : public Dqn {
 public:
  Rainbow() {
    network_.atoms = 51;
    network_.noisy = true;
    replay_.selector = "prioritized";
    replay_.alpha = 0.5;
  }

  void suit(Defaults& d) const override {
    Dqn::suit(d);
    set_importance_weight_defaults(d, replay_);
  }
};

const bool registered =
    register_built_in<Rainbow>("rainbow", "DQN with all its usual improvements, for a Discrete action.");

}  // namespace
}  // namespace troupe
