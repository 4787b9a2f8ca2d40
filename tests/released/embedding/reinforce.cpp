// An algorithm in one file, `algorithm.name = "reinforce"`: the policy gradient with plain returns, less
// their mean. It gets both backends, several learners, clusters, checkpoints and export for nothing.

#include <troupe/algorithm.hpp>

namespace {

using namespace troupe;

class ReinforceLearner final : public GradientLearner {
 public:
  ReinforceLearner(const LearnerContext& context, const OptimiserOptions& optimiser, double gamma)
      : GradientLearner(context, make_policy_loss(context), optimiser), gamma_(static_cast<float>(gamma)) {}

  size_t prepare(const Batch& data, Metrics& /*metrics*/) override {
    data_ = data;
    const auto kinds = data.view<RowKind>(column::kind);
    const auto rewards = data.view<float>(column::reward);
    steps_.clear();
    returns_.assign(kinds.size(), 0);
    float total = 0;
    // Every segment ends with a row that is not a step, where the return starts from 0.
    for (auto row = static_cast<uint32_t>(kinds.size()); row-- > 0;) {
      if (kinds[row] != RowKind::step) continue;
      steps_.push_back(row);
      total += returns_[row] = rewards[row] + gamma_ * returns_[row + 1];
    }
    for (const uint32_t row : steps_) returns_[row] -= total / static_cast<float>(steps_.size());
    return 1;
  }

  void gradients(size_t /*minibatch*/, const Clock& /*clock*/) override {
    const auto own = shard_.of(std::span(steps_));
    rows_.assign(own.begin(), own.end());
    minibatch_.gather(data_, rows_, spec_.agent, encoder_);
    minibatch_.gather(PolicyMinibatch::advantage, returns_, rows_);
    loss<PolicyGradientLoss>().gradients(minibatch_, {.scale = 1 / static_cast<float>(steps_.size())});
  }

 private:
  float gamma_;
  std::vector<uint32_t> steps_;
  std::vector<float> returns_;
  PolicyMinibatch minibatch_;
};

class Reinforce final : public TwoBackendAlgorithm {
 public:
  void declare(Options& options) override {
    options.add("algorithm.gamma", &gamma_, "The discount.").within(0, 1);
    declare_fragment_steps(options, plan_.fragment_steps);
    optimiser_.declare(options);
  }

  DataPlan plan(const Config& /*config*/) const override { return plan_; }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return ActorCriticOptions{.has_value = false}.model(config, agent);
  }

  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const override {
    return make_actor_critic_policy(context);
  }

  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const override {
    return std::make_unique<ReinforceLearner>(context, optimiser_, gamma_);
  }

 private:
  double gamma_ = 0.98;
  DataPlan plan_{.fragment_steps = 200};
  OptimiserOptions optimiser_{.learning_rate = Schedule(3e-3)};
};

const bool registered = register_algorithm<Reinforce>("reinforce", "The plain policy gradient.");

}  // namespace
