#include "algorithms/impala/impala.hpp"

namespace troupe {

Impala::Impala() {
  fragment_steps_ = 16;
  batch_steps_per_worker_ = 64;
  learning_.normalize_rewards = true;
  learning_.optimiser.learning_rate = Schedule(1e-3);
}

void Impala::set_defaults(Config& config) const {
  config.workers.count = 2;
  config.workers.envs = 8;
  config.workers.sample_async = true;
}

void Impala::declare(Options& options) {
  PolicyGradientAlgorithm::declare(options);
  learning_.declare_reward_scaling(options);
  learning_.declare_vtrace(options);
  declare_batch_steps(options);
  declare_policy_lag(options);
}

namespace {
const bool registered =
    register_algorithm<Impala>("impala", "Asynchronous actor-critic, corrected by V-trace.");
}

}  // namespace troupe
