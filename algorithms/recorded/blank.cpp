#include "algorithms/recorded/blank.hpp"

#include "algorithms/networks/actor_critic.hpp"

namespace troupe::recorded {
namespace {

class Blank : public GraphAlgorithm {
 public:
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return networks_.model(config, agent);
  }
  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }
  void explain(Graph& g) const override {
    if (g.model().greedy.network == "policy") explain_value(g);
  }
  void loss(Graph& /*g*/) const override {}

  ModelSpec model_without_critic(const Config& config, const AgentSpec& agent) const {
    ActorCriticOptions alone = networks_;
    alone.has_value = false;
    return alone.model(config, agent);
  }

 protected:
  void declare_common(Options& o) {
    o.add("algorithm.gamma", &replay_.gamma, "The discount factor.").within(0, 1);
    optimiser_.declare(o);
    networks_.critic.declare(o);
    declare_squash(o, networks_.squash);
  }

  ActorCriticOptions networks_{.initial_log_std = -0.5};
  ReplayPlan replay_;
  OptimiserOptions optimiser_{.learning_rate = Schedule(1e-3), .max_gradient_norm = 10};
  bool normalize_rewards_ = true;
};

class FromTrajectories final : public Blank {
 public:
  void declare(Options& o) override {
    declare_common(o);
    declare_fragment_steps(o, fragment_steps_);
    declare_epochs(o, epochs_, minibatch_size_);
    networks_.recurrence.declare(o, sequence_length_);
    o.add("algorithm.normalize_rewards", &normalize_rewards_,
          "Divide rewards by the running standard deviation of the discounted return.");
  }

  void suit(Defaults& d) const override {
    d.normalize_observations();
    d.divide_round({.envs = 16, .fragment_steps = 64, .shortest = 8});
    if (d.task.image_side > 0) set_image_defaults(d);
  }

  DataPlan plan(const Config& config) const override { return plan_of_rounds(config, fragment_steps_); }

  Training training() const override {
    return {.groups = {{.optimiser = optimiser_}},
            .epochs = epochs_,
            .minibatch_size = minibatch_size_,
            .sequence_length = sequence_length_,
            .reward_scaling = normalize_rewards_ ? std::optional(replay_.gamma) : std::nullopt};
  }

 private:
  size_t fragment_steps_ = 64;
  size_t epochs_ = 1;
  size_t minibatch_size_ = 256;
  size_t sequence_length_ = 16;
};

class FromSteps final : public Blank {
 public:
  explicit FromSteps(bool offline) : offline_(offline) { replay_.batch_size = offline ? 256 : 128; }

  bool offline() const override { return offline_; }

  void set_defaults(Config& config) const override {
    config.model.activation = "relu";
    if (!offline_) config.workers.envs = 1;
  }

  void declare(Options& o) override {
    declare_common(o);
    targets_.declare(o);
    declare_reward_normalisation(o, normalize_rewards_);
    networks_.recurrence.declare(o, replay_);
    if (offline_) return replay_.declare_batch_size(o), data_.declare(o);
    declare_fragment_steps(o, fragment_steps_);
    replay_.declare(o);
    data_.declare_as_demonstrations(o);
  }

  void suit(Defaults& d) const override {
    d.normalize_observations();
    if (d.task.image_side > 0) set_image_defaults(d);
    if (offline_) return networks_.recurrence.suit_data_set(d);
    d.divide_round({.envs = 1, .fragment_steps = 8, .shortest = 1});
    set_replay_defaults(d, networks_.recurrence);
  }

  DataPlan plan(const Config& config) const override {
    return offline_ ? offline_plan(replay_, data_)
                    : replay_plan(replay_, fragment_steps_, config.workers.sample_async, data_);
  }

  Training training() const override {
    return {.groups = {{.optimiser = optimiser_, .targets = targets_}},
            .replay = &replay_,
            .normalize_rewards = normalize_rewards_};
  }

 private:
  bool offline_;
  size_t fragment_steps_ = 8;
  TargetOptions targets_{.period = 1, .tau = 0.005};
  OfflinePlan data_;
};

}  // namespace

bool is_blank(const GraphAlgorithm& base) {
  return dynamic_cast<const Blank*>(&base) != nullptr;
}

ModelSpec base_model(const GraphAlgorithm& base, const Config& config, const AgentSpec& agent,
                     bool omits_critic) {
  return omits_critic ? dynamic_cast<const Blank&>(base).model_without_critic(config, agent)
                      : base.model(config, agent);
}

std::unique_ptr<GraphAlgorithm> blank_algorithm(std::string_view learns_from) {
  if (learns_from == "trajectories") return std::make_unique<FromTrajectories>();
  if (learns_from != "replay" && learns_from != "data") return nullptr;
  return std::make_unique<FromSteps>(learns_from == "data");
}

}  // namespace troupe::recorded
