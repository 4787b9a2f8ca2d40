// Parallelised Q-network (Gallici et al. 2025): Q(lambda) on fresh steps from many environments. Layer norm
// keeps it stable, so it needs neither replay nor a target network.

#include <troupe/distributions.hpp>

#include "algorithms/built_in.hpp"
#include "algorithms/parts/action_values.hpp"
#include "algorithms/parts/returns.hpp"

namespace troupe {
namespace {

class Pqn final : public GraphAlgorithm {
 public:
  void set_defaults(Config& config) const override {
    config.model.activation = "relu";
    config.model.layer_norm = true;
    config.workers.envs = 16;
  }

  void declare(Options& o) override {
    declare_fragment_steps(o, fragment_steps_);
    o.add("algorithm.gamma", &gamma_, "The discount factor.").within(0, 1);
    o.add("algorithm.lambda", &lambda_,
          "The lambda of Q(lambda) returns: 0 for one step, 1 for the whole fragment.")
        .within(0, 1);
    o.add("algorithm.epsilon", &epsilon_, "The probability of a random action.").within(0, 1);
    declare_epochs(o, epochs_, minibatch_size_);
    declare_reward_normalisation(o, normalize_rewards_);
    optimiser_.declare(o);
    recurrence_.declare(o, sequence_length_);
  }

  void suit(Defaults& d) const override {
    d.normalize_observations();
    d.let_rate_fall(d.task.has_pictures() ? 2.5e-4 : 1e-3);
    set_epsilon_defaults(d, 10);
    set_reward_normalisation_defaults(d);
    d.divide_round({.envs = 16, .fragment_steps = 32, .shortest = 4});
    if (d.task.image_side > 0) set_image_defaults(d);
  }

  DataPlan plan(const Config& config) const override { return plan_of_rounds(config, fragment_steps_); }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    require_discrete_action(config, agent);
    ModelSpec model = start_model(config, agent, recurrence_);
    add_head(model, config, "q", agent.action.total_choices(), 0.1F);
    model.greedy = {"q"};
    model.end_acting_part();
    return model;
  }

  Value act(Graph& g, bool explore) const override {
    const Value q = q_values(g);
    return explore ? epsilon_greedy(g, q, g.scheduled(epsilon_)) : best_allowed(q, g.mask());
  }

  void explain(Graph& g) const override { g.define("q", q_values(g)); }

  void log_acting(WorkerRank /*worker*/, const Clock& clock, Metrics& metrics) const override {
    metrics.mean("epsilon", epsilon_.at(clock.env_steps));
  }

  Training training() const override {
    return {.groups = {{.optimiser = optimiser_}},
            .epochs = epochs_,
            .minibatch_size = minibatch_size_,
            .sequence_length = sequence_length_,
            .normalize_rewards = normalize_rewards_};
  }

  /// Peng's lambda-return is GAE's target, with the best allowed Q as the value of a state.
  void prepare(Graph& g) const override {
    const Value q = q_values(g);
    g.define("return", gae(g, gather(q, best_allowed(q, g.mask())), gamma_, lambda_).target);
  }

  void loss(Graph& g) const override {
    const Value q = gather(q_values(g), g.action());
    const Value error = q - g.column("return");
    const Value q_loss = 0.5 * mean(square(error));
    g.minimise(q_loss);
    g.report("q_loss", q_loss);
    g.report("q_mean", q);
    g.report("td_error", abs(error));
  }

 private:
  static Value q_values(Graph& g) { return g.network("q", {g.features(g.observation())}); }

  size_t fragment_steps_ = 32;
  double gamma_ = 0.99;
  double lambda_ = 0.8;
  Schedule epsilon_{{{0, 1.0}, {20'000, 0.01}}};
  bool normalize_rewards_ = false;
  size_t epochs_ = 4;
  size_t minibatch_size_ = 128;
  Recurrence recurrence_;
  size_t sequence_length_ = 16;
  OptimiserOptions optimiser_{.learning_rate = Schedule(5e-4), .max_gradient_norm = 10};
};

const bool registered = register_built_in<Pqn>(
    "pqn", "Q-learning on fresh steps from many environments, without replay, for a Discrete action.");

}  // namespace
}  // namespace troupe
