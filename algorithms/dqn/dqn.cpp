#include "algorithms/dqn/dqn.hpp"

#include "algorithms/common/replay_learner.hpp"
#include "algorithms/dqn/policy.hpp"

namespace troupe {
namespace {

class QLearner final : public ReplayLearner {
 public:
  QLearner(const LearnerContext& context, std::unique_ptr<QLoss> loss, size_t batch_size,
           const OptimiserOptions& optimiser, const TargetOptions& targets)
      : ReplayLearner(context, std::move(loss), batch_size, optimiser, targets) {}

  void gradients(size_t minibatch, const Clock& /*clock*/) override {
    choose_rows(minibatch);
    transitions_.take(data_, rows_, batch_size_, encoder_);
    loss<QLoss>().gradients(transitions_);
  }

 private:
  Transitions transitions_;
};

class Dqn final : public QLearning {
 public:
  void declare(Options& options) override {
    options.add("algorithm.epsilon", &epsilon_, "The chance of a random action.").within(0, 1);
    QLearning::declare(options);
  }

 private:
  double epsilon(const Clock& clock, size_t /*worker*/, size_t /*workers*/) const override {
    return epsilon_.at(clock.env_steps);
  }

  Schedule epsilon_{{{0, 1.0}, {20'000, 0.01}}};
};

const bool registered = register_algorithm<Dqn>("dqn", "Deep Q-learning from replay, for a Discrete action.");

}  // namespace

void QLearning::set_defaults(Config& config) const {
  config.model.activation = "relu";
  config.workers.envs = 4;
}

void QLearning::declare(Options& o) {
  declare_fragment_steps(o, fragment_steps_);
  o.add("algorithm.gamma", &replay_.gamma, "The discount.").within(0, 1);
  o.add("algorithm.double_q", &loss_.double_q,
        "The trained network picks the next action, and the target network values it.");
  o.add("algorithm.dueling", &dueling_, "Q is a value network plus an advantage network.");
  o.add("algorithm.huber_delta", &loss_.huber_delta, "The error beyond which the loss is linear.")
      .above(0, 1e9);
  optimiser_.declare(o);
  targets_.declare(o);
  replay_.declare(o);
}

DataPlan QLearning::plan(const Config& config) const {
  return replay_plan(replay_, fragment_steps_, config.workers.sample_async);
}

ModelSpec QLearning::model(const Config& config, const AgentSpec& agent) const {
  if (agent.action.kind() != Space::Kind::discrete) {
    config.refuse("algorithm.name", "{} needs a Discrete action, and {} has {}; use ppo",
                  config.algorithm_name, config.env.id, agent.action.describe());
  }
  ModelSpec model = start_model(config, agent);
  add_head(model, config, "q", agent.action.total_choices(), 0.1F);
  model.greedy = {"q"};
  model.end_acting_part();
  if (dueling_) add_head(model, config, "value", 1, 0.1F);
  return model;
}

std::unique_ptr<Policy> QLearning::make_policy(const PolicyContext& context) const {
  return make_epsilon_greedy_policy(
      context, [this, worker = context.worker, workers = context.workers](const Clock& clock) {
        return epsilon(clock, worker, workers);
      });
}

std::unique_ptr<Learner> QLearning::make_learner(const LearnerContext& context) const {
  const auto make_loss = context.spec.backend == Backend::fused ? make_fused_q_loss : make_torch_q_loss;
  return std::make_unique<QLearner>(context, make_loss(context, replay_, loss_), replay_.batch_size,
                                    optimiser_, targets_);
}

}  // namespace troupe
