// Behaviour cloning: maximise the likelihood of the recorded actions. That is the plain policy
// gradient with every advantage equal to 1, so it shares that loss.

#include "algorithms/common/model_building.hpp"
#include "algorithms/common/replay_learner.hpp"
#include "algorithms/policy_gradient/loss.hpp"

namespace troupe {
namespace {

class BcLearner final : public ReplayLearner {
 public:
  BcLearner(const LearnerContext& context, size_t batch_size, const OptimiserOptions& optimiser)
      : ReplayLearner(context, make_policy_loss(context), batch_size, optimiser) {}

  void gradients(size_t minibatch, const Clock& /*clock*/) override {
    choose_rows(minibatch);
    minibatch_.gather(data_, rows_, spec_.agent, encoder_);
    std::fill_n(minibatch_.numbers[PolicyMinibatch::advantage], rows_.size(), 1.0F);
    loss<PolicyGradientLoss>().gradients(minibatch_, {.scale = 1 / static_cast<float>(batch_size_)});
  }

 private:
  PolicyMinibatch minibatch_;
};

class Bc final : public TwoBackendAlgorithm {
 public:
  Bc() { replay_.batch_size = 256; }

  bool offline() const override { return true; }

  void declare(Options& options) override {
    replay_.declare_batch_size(options);
    optimiser_.declare(options);
    offline_.declare(options);
  }

  DataPlan plan(const Config& /*config*/) const override { return offline_plan(replay_, offline_); }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return ActorCriticOptions{.has_value = false}.model(config, agent);
  }

  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const override {
    return make_actor_critic_policy(context);
  }

  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const override {
    return std::make_unique<BcLearner>(context, replay_.batch_size, optimiser_);
  }

 private:
  ReplayPlan replay_;
  OptimiserOptions optimiser_{.learning_rate = Schedule(1e-3), .max_gradient_norm = 10};
  OfflinePlan offline_;
};

const bool registered =
    register_algorithm<Bc>("bc", "Behaviour cloning from a data set, for any kind of action.");

}  // namespace
}  // namespace troupe
