#include "algorithms/sac/sac.hpp"

#include "algorithms/common/network.hpp"
#include "algorithms/common/replay_learner.hpp"
#include "core/kernels/squashing.hpp"

namespace troupe {
namespace {

class SquashedPolicy final : public Policy {
 public:
  explicit SquashedPolicy(const PolicyContext& context)
      : Policy(context), network_(make_network(spec(), "policy")) {}

 private:
  void load_parameters(std::span<const float> parameters) override { network_->load(parameters); }

  void choose(const float* inputs, Decisions& decisions) override {
    network_->forward(inputs, decisions, outputs_);
    const size_t size = spec().agent.action.size();
    for (size_t row = 0; row < decisions.rows; ++row) {
      for (size_t i = 0; i < size; ++i) {
        decisions.actions[row * size + i] =
            explores() ? explore(outputs_[i][row], outputs_[size + i][row], *decisions.streams[row])
                       : std::tanh(outputs_[i][row]);
      }
    }
  }

  /// Until there has been an update, every action is as likely as another.
  float explore(float mean, float log_std, Rng& rng) const {
    if (clock().updates == 0) return static_cast<float>(rng.uniform(-1, 1));
    const float deviation = std::exp(std::clamp(log_std, kernels::least_log_std, kernels::most_log_std));
    return std::tanh(mean + deviation * rng.normal());
  }

  Batch explain_inputs(const float* /*inputs*/, Decisions& /*decisions*/) override { return {}; }

  std::unique_ptr<Network> network_;
  Matrix outputs_;
};

class SoftLearner final : public ReplayLearner {
 public:
  SoftLearner(const LearnerContext& context, std::unique_ptr<SoftLoss> loss, size_t batch_size,
              const OptimiserOptions& optimiser, const TargetOptions& targets,
              const std::optional<Conservatism>& conservatism)
      : ReplayLearner(context, std::move(loss), batch_size, optimiser, targets),
        samples_(conservatism ? conservatism->actions : 0),
        cloning_updates_(conservatism ? conservatism->cloning_updates : 0) {}

  void gradients(size_t minibatch, const Clock& clock) override {
    choose_rows(minibatch);
    transitions_.take(data_, rows_, batch_size_, encoder_);
    // Every learner draws every row's noise, so a row gets the same whoever has it.
    const size_t actions = spec_.agent.action.size();
    const size_t slots = ActionNoise::uniform + 3 * samples_;
    noise_.resize(batch_size_ * slots * actions);
    kernels::draw_normal(rng_, noise_);
    for (size_t row = 0; row < batch_size_ && samples_ > 0; ++row) {
      std::generate_n(&noise_[(row * slots + ActionNoise::uniform) * actions], samples_ * actions,
                      [&] { return static_cast<float>(rng_.uniform(-1, 1)); });
    }
    loss<SoftLoss>().gradients(transitions_, {noise_.data() + transitions_.first * slots * actions, slots},
                               clock.updates < cloning_updates_);
  }

 private:
  size_t samples_;
  int64_t cloning_updates_;
  Transitions transitions_;
  std::vector<float> noise_;
};

class Sac final : public SoftAlgorithm {
 public:
  Sac() { replay_.updates_per_step = 1; }

  void set_defaults(Config& config) const override {
    SoftAlgorithm::set_defaults(config);
    config.workers.envs = 1;
  }

  void declare(Options& options) override {
    declare_fragment_steps(options, fragment_steps_);
    SoftAlgorithm::declare(options);
    replay_.declare(options);
  }

  DataPlan plan(const Config& config) const override {
    return replay_plan(replay_, fragment_steps_, config.workers.sample_async);
  }

 private:
  size_t fragment_steps_ = 8;
};

const bool registered =
    register_algorithm<Sac>("sac", "Soft actor-critic from replay, for continuous actions.");

}  // namespace

void SoftAlgorithm::declare(Options& o) {
  o.add("algorithm.gamma", &replay_.gamma, "The discount.").within(0, 1);
  o.add("algorithm.initial_temperature", &initial_temperature_,
        "The weight of the entropy at first. It is then tuned.")
      .within(1e-12, 1e6);
  o.add("algorithm.target_entropy", &loss_.target_entropy,
        "What the tuning aims for, with actions scaled to [-1, 1]. Without it, minus the action's size.")
      .within(-1e6, 1e6);
  optimiser_.declare(o);
  targets_.declare(o);
}

ModelSpec SoftAlgorithm::model(const Config& config, const AgentSpec& agent) const {
  const Space& action = agent.action;
  bool bounded = action.kind() == Space::Kind::box;
  for (size_t i = 0; i < action.size(); ++i)
    bounded = bounded && std::isfinite(action.high()[i] - action.low()[i]);
  if (!bounded) {
    config.refuse("algorithm.name", "{} needs a Box action with finite bounds, and that of {} is {}",
                  config.algorithm_name, config.env.id,
                  action.kind() == Space::Kind::box ? "unbounded" : action.describe());
  }
  ModelSpec model = start_model(config, agent);
  add_head(model, config, "policy", 2 * action.size(), 0.01F);
  model.greedy = {.network = "policy", .squashed = true};
  model.end_acting_part();
  for (const char* critic : {"q1", "q2"}) add_head(model, config, critic, 1, 1, action.size());
  model.add_tensor("log_temperature", {1}, {.constant = static_cast<float>(std::log(initial_temperature_))});
  if (loss_.conservatism && loss_.conservatism->target_gap) model.add_tensor("log_multiplier", {1}, {});
  return model;
}

std::unique_ptr<Policy> SoftAlgorithm::make_policy(const PolicyContext& context) const {
  return std::make_unique<SquashedPolicy>(context);
}

std::unique_ptr<Learner> SoftAlgorithm::make_learner(const LearnerContext& context) const {
  const auto make_loss = context.spec.backend == Backend::fused ? make_fused_soft_loss : make_torch_soft_loss;
  return std::make_unique<SoftLearner>(context, make_loss(context, replay_, loss_), replay_.batch_size,
                                       optimiser_, targets_, loss_.conservatism);
}

}  // namespace troupe
