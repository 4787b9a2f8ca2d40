#include "algorithms/common/training.hpp"

namespace troupe {

void OptimiserOptions::declare(Options& o) {
  o.add("algorithm.learning_rate", &learning_rate, "Adam's step size.").within(0, 10);
  o.add("algorithm.max_gradient_norm", &max_gradient_norm, "A longer gradient is scaled down to this length.")
      .above(0)
      .or_infinite();
  o.add("algorithm.adam_epsilon", &adam_epsilon, "Added to the root of Adam's second moment.")
      .within(1e-12, 1);
}

void TargetOptions::declare(Options& o) {
  o.add("algorithm.target_period", &period, "Env steps between moves of the target networks.").at_least(1);
  o.add("algorithm.target_tau", &tau, "How far each move takes them towards the trained ones; 1 copies.")
      .above(0, 1);
}

}  // namespace troupe
