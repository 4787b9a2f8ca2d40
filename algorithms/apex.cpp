// Ape-X (Horgan et al. 2018): DQN whose workers never wait for a round, each with an epsilon of its
// own, feeding sharded prioritised replay.

#include <cmath>

#include "algorithms/built_in.hpp"
#include "algorithms/dqn.hpp"

namespace troupe {
namespace {

class Apex final : public QLearning {
 public:
  Apex() {
    fragment_steps_ = 16;
    replay_.selector = "prioritized";
    replay_.shards = 2;
    replay_.batch_size = 128;
    replay_.updates_per_step = 0.1;
  }

  void set_defaults(Config& config) const override {
    QLearning::set_defaults(config);
    config.workers.count = 3;
    config.workers.sample_async = true;
  }

  void suit(Defaults& d) const override {
    QLearning::suit(d);
    d.divide_round({.envs = 12, .fragment_steps = 16, .shortest = 4});
  }

  void declare(Options& options) override {
    options.add("algorithm.epsilon_base", &base_, "The first worker's probability of a random action.")
        .within(0, 1);
    options
        .add("algorithm.epsilon_spread", &spread_,
             "Worker i of N has the probability base^(1 + spread * i / (N - 1)).")
        .within(0, 100);
    QLearning::declare(options);
  }

  DataPlan plan(const Config& config) const override {
    DataPlan plan = QLearning::plan(config);
    plan.synchronous = false;
    return plan;
  }

 private:
  /// Until there has been an update, Q is noise, and every action is random.
  double epsilon(WorkerRank worker, const Clock& clock) const override {
    const double place =
        worker.count > 1 ? static_cast<double>(worker.index) / static_cast<double>(worker.count - 1) : 0;
    return clock.updates == 0 ? 1 : std::pow(base_, 1 + spread_ * place);
  }

  double base_ = 0.4;
  double spread_ = 7;
};

const bool registered =
    register_built_in<Apex>("apex", "DQN with many workers, an epsilon each, and sharded replay.");

}  // namespace
}  // namespace troupe
