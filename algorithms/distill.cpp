// Policy distillation on the student's own rollouts (Ross et al. 2011, "DAgger"): the student acts, and
// learns what a saved teacher would have done in its place.

#include "algorithms/built_in.hpp"
#include "algorithms/networks/actor_critic.hpp"
#include "core/checkpoint/teacher.hpp"
#include "core/learner/graph_learner.hpp"

namespace troupe {
namespace {

constexpr const char* label_name = "teacher_action";

/// The label, or the student's own action where the environment's bounds would make the two the same.
Value nearest_alike(Graph& g, const Value& label, const Value& own) {
  const Space& space = g.agent().action;
  if (space.continuous_size() == 0) return label;
  std::vector<float> low(space.size()), high(space.size());
  for (size_t i = 0; i < space.size(); ++i) {
    low[i] = space.to_model(i, space.low()[i]);
    high[i] = space.to_model(i, space.high()[i]);
  }
  return where(equal(clamp(own, g.constant(low), g.constant(high)), label), own, label);
}

class Distill final : public GraphAlgorithm {
 public:
  void declare(Options& o) override {
    o.add("algorithm.teacher", &teacher_,
          "The run or checkpoint whose greedy actions the student learns. Required. The environment must "
          "have every key that the teacher sees.")
        .as_path();
    declare_fragment_steps(o, fragment_steps_);
    declare_epochs(o, epochs_, minibatch_size_);
    optimiser_.declare(o);
    o.add("model.initial_log_std", &networks_.initial_log_std,
          "The log of the noise on the student's continuous actions, in half-widths of their range. It is "
          "not trained.")
        .within(-10, 10);
    networks_.recurrence.declare(o, sequence_length_);
  }

  void suit(Defaults& d) const override {
    d.normalize_observations();
    d.let_rate_fall(d.task.has_pictures() ? 5e-4 : d.task.has_grids() ? 1e-3 : 3e-3);
    d.divide_round({.envs = 16, .fragment_steps = 64, .shortest = networks_.recurrence.active() ? 32U : 8U});
    // With less noise the student meets too few states to recover from.
    if (d.task.continuous_actions > 0) d.set("model.initial_log_std", -1);
    d.set_anew("algorithm.minibatch_size", d.minibatch_for_many_copies(epochs_).value_or(128));
    if (d.task.image_side > 0) return set_image_defaults(d);
    if (d.task.is_small()) return;
    d.set("model.hidden", "[256, 256]");
    d.set("model.activation", "'elu'");
  }

  std::string teacher() const override { return teacher_; }
  void settle(const Config& config) override { config_ = &config; }

  DataPlan plan(const Config& config) const override {
    if (teacher_.empty()) config.refuse("algorithm.name", "distill needs algorithm.teacher, a saved run");
    return plan_of_rounds(config, fragment_steps_);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return networks_.model(config, agent);
  }

  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }
  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override {
    return {.groups = {{.parts = {"policy", ModelSpec::encoder_part}, .optimiser = optimiser_}},
            .epochs = epochs_,
            .minibatch_size = minibatch_size_,
            .sequence_length = sequence_length_};
  }

  /// Only learners need the teacher, so no worker has to have its run.
  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const override {
    const auto saved = std::make_shared<Teacher>(teacher_, context.spec, *config_, context.pool);
    Training own = training();
    own.add_columns = [saved](Batch& trajectory) {
      trajectory.add(label_name, saved->actions_for(trajectory));
    };
    return make_graph_learner(context, *this, own);
  }

  /// Cross-entropy for choices, and half the squared error for numbers.
  void loss(Graph& g) const override {
    const Space& space = g.agent().action;
    const ProductDistribution policy = action_distribution(g);
    const Value chosen = policy.mode();
    const Value label = nearest_alike(g, g.column(label_name, space.size()), stop_gradient(chosen));
    const Value loss =
        mean(space.total_choices() == 0 ? 0.5 * sum(square(chosen - label)) : -policy.log_prob(label));
    g.minimise(loss);
    g.report("policy_loss", loss);
    g.report("teacher_gap", space.continuous_size() > 0 ? abs(chosen - label) : 1 - equal(chosen, label));
  }

 private:
  std::string teacher_;
  size_t fragment_steps_ = 64;
  size_t epochs_ = 4;
  size_t minibatch_size_ = 128;
  size_t sequence_length_ = 32;
  OptimiserOptions optimiser_{.learning_rate = Schedule(1e-3), .max_gradient_norm = 1};
  ActorCriticOptions networks_{.has_value = false};
  const Config* config_ = nullptr;
};

const bool registered = register_built_in<Distill>(
    "distill",
    "Trains a student on its own rollouts to act as a saved teacher would, for any kind of action.");

}  // namespace
}  // namespace troupe
