#include "algorithms/policy_gradient/actor_critic.hpp"

#include "algorithms/common/model_building.hpp"
#include "algorithms/common/network.hpp"
#include "core/data/trajectory.hpp"
#include "core/kernels/choices.hpp"
#include "core/kernels/losses.hpp"

namespace troupe {
namespace {

size_t outputs_for(const Space& action) {
  return action.kind() == Space::Kind::box ? action.size() : action.total_choices();
}

class ActorCriticPolicy final : public Policy {
 public:
  explicit ActorCriticPolicy(const PolicyContext& context)
      : Policy(context),
        parts_(spec()),
        network_(make_network(spec(), parts_.policy.name)),
        shares_(parts_.distribution_outputs) {}

  std::vector<std::string> extra_columns() const override { return {column::log_prob}; }

 private:
  void load_parameters(std::span<const float> parameters) override {
    network_->load(parameters);
    critic_.reset();
    if (parts_.log_std) log_std_ = parameters.subspan(parts_.log_std->offset, parts_.log_std->size);
    deviation_.resize(log_std_.size());
    std::ranges::transform(log_std_, deviation_.begin(), [](float x) { return std::exp(x); });
  }

  void choose(const float* inputs, Decisions& decisions) override {
    network_->forward(inputs, decisions, outputs_);
    for (size_t row = 0; row < decisions.rows; ++row) {
      float* action = &decisions.actions[row * parts_.action.size()];
      decisions.extras[row] =
          parts_.log_std ? gaussian(decisions, row, action) : categorical(decisions, row, action);
    }
  }

  /// These two write one row's action and return its log-probability.
  float gaussian(Decisions& decisions, size_t row, float* action) const {
    float log_prob = 0;
    for (size_t i = 0; i < log_std_.size(); ++i) {
      const float noise = explores() ? decisions.streams[row]->normal() : 0;
      action[i] = outputs_[i][row] + deviation_[i] * noise;
      log_prob -= 0.5F * noise * noise + log_std_[i] + kernels::half_log_two_pi;
    }
    return log_prob;
  }

  float categorical(Decisions& decisions, size_t row, float* action) {
    Scores scores{.outputs = outputs_, .row = row, .mask = decisions.mask(row)};
    float log_prob = 0;
    for (const size_t choices : parts_.action.choices()) {
      scores.count = choices;
      *action++ = static_cast<float>(
          explores() ? scores.sample(*decisions.streams[row], shares_.data(), log_prob) : scores.best());
      scores.first += choices;
    }
    return log_prob;
  }

  Batch explain_inputs(const float* inputs, Decisions& decisions) override {
    if (!parts_.has_value()) return {};
    if (!critic_) {
      critic_ = make_network(spec(), parts_.value_network().name);
      critic_->load(whole_parameters());
    }
    critic_->forward(inputs, decisions, outputs_);
    Batch explanation;
    explanation.add("value", Array::scalar(outputs_[parts_.value_output()][0]));
    return explanation;
  }

  ActorCritic parts_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Network> critic_;
  std::span<const float> log_std_;
  std::vector<float> deviation_;
  std::vector<float> shares_;
  Matrix outputs_;
};

}  // namespace

void ActorCriticOptions::declare(Options& o) {
  o.add("model.shared", &shared, "One network gives both the policy and the value, in place of two.");
  o.add("model.initial_log_std", &initial_log_std,
        "The log of a continuous action's first deviation, in half-widths of its range.")
      .within(-10, 10);
}

ModelSpec ActorCriticOptions::model(const Config& config, const AgentSpec& agent) const {
  ModelSpec model = start_model(config, agent, lstm);
  add_head(model, config, "policy", outputs_for(agent.action) + (shared ? 1 : 0), 0.01F);
  if (agent.action.kind() == Space::Kind::box) {
    model.add_tensor("log_std", {agent.action.size()}, {.constant = static_cast<float>(initial_log_std)});
  } else if (initial_log_std != 0) {
    config.refuse("model.initial_log_std", "\"model.initial_log_std\" has no effect on {}; remove it",
                  agent.action.describe());
  }
  model.greedy = {"policy"};
  model.end_acting_part();
  if (has_value && !shared) add_head(model, config, "critic", 1, 1);
  return model;
}

ActorCritic::ActorCritic(const PolicySpec& spec)
    : action(spec.agent.action),
      policy(spec.model.mlp("policy")),
      critic(spec.model.find_mlp("critic")),
      log_std(action.kind() == Space::Kind::box ? &spec.model.tensor("log_std") : nullptr),
      distribution_outputs(outputs_for(action)) {}

std::unique_ptr<Policy> make_actor_critic_policy(const PolicyContext& context) {
  return std::make_unique<ActorCriticPolicy>(context);
}

}  // namespace troupe
