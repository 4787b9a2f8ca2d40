// Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016), dueling networks,
// n-step returns and prioritised replay.

#include "algorithms/common/gradient_learner.hpp"
#include "algorithms/common/network.hpp"
#include "algorithms/dqn/loss.hpp"
#include "algorithms/dqn/policy.hpp"
#include "core/learning/algorithm.hpp"

namespace troupe {
namespace {

struct DqnOptions {
  size_t fragment_steps = 4;
  bool dueling = true;
  Schedule epsilon{{{0, 1.0}, {20'000, 0.01}}};
  QLossOptions loss;
  OptimiserOptions optimiser{.learning_rate = Schedule(5e-4), .max_gradient_norm = 10, .adam_epsilon = 1e-5};
  TargetOptions targets;
  ReplayPlan replay;
};

class DqnLearner final : public GradientLearner {
 public:
  DqnLearner(const LearnerContext& context, const DqnOptions& options, const LossLayout& layout)
      : GradientLearner(context,
                        (context.spec.backend == Backend::fused ? make_fused_q_loss : make_torch_q_loss)(
                            context, layout, options.loss),
                        layout, options.optimiser, options.targets),
        batch_size_(options.replay.batch_size) {}

  size_t prepare(const Batch& data, Metrics& /*metrics*/) override {
    data_ = data;
    return data.rows() / batch_size_;
  }

  void gradients(size_t minibatch, const Clock& /*clock*/) override {
    transitions_.take(data_, minibatch, batch_size_, shard_, encoder_);
    loss<QLoss>().gradients(transitions_);
  }

 private:
  size_t batch_size_;
  Batch data_;
  Transitions transitions_;
};

class Dqn final : public Algorithm {
 public:
  Dqn() { options_.replay.n_step = 3; }

  void set_defaults(Config& config) const override {
    config.model.activation = "relu";
    config.workers.envs = 4;
  }

  void declare(Options& o) override {
    declare_fragment_steps(o, options_.fragment_steps);
    o.add("algorithm.gamma", &options_.replay.gamma, "The discount.").within(0, 1);
    o.add("algorithm.epsilon", &options_.epsilon, "The chance of a random action.").within(0, 1);
    o.add("algorithm.double_q", &options_.loss.double_q,
          "The trained network picks the next action, and the target network values it.");
    o.add("algorithm.dueling", &options_.dueling, "Q is a value network plus an advantage network.");
    o.add("algorithm.huber_delta", &options_.loss.huber_delta, "The error beyond which the loss is linear.")
        .above(0, 1e9);
    options_.optimiser.declare(o);
    options_.targets.declare(o);
    options_.replay.declare(o);
  }

  DataPlan plan(const Config& config) const override {
    return replay_plan(options_.replay, options_.fragment_steps, config.workers.sample_async);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    if (agent.action.kind() != Space::Kind::discrete) {
      config.refuse("algorithm.name", "dqn needs a Discrete action, and {} has {}; use ppo", config.env.id,
                    agent.action.describe());
    }
    const size_t inputs = Encoder(agent.observation).width();
    ModelSpec model;
    add_configured_mlp(model, config, "q", inputs, agent.action.total_choices(), 0.1F);
    model.end_acting_part();
    if (options_.dueling) add_configured_mlp(model, config, "value", inputs, 1, 0.1F);
    return model;
  }

  bool has_fused_path(const ModelSpec& /*model*/) const override { return true; }

  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const override {
    return make_epsilon_greedy_policy(
        context, [this](const Clock& clock) { return options_.epsilon.at(clock.env_steps); });
  }

  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const override {
    return std::make_unique<DqnLearner>(context, options_, QLoss::layout(options_.replay));
  }

 private:
  DqnOptions options_;
};

const bool registered = register_algorithm<Dqn>("dqn", "Deep Q-learning from replay, for discrete actions.");

}  // namespace
}  // namespace troupe
