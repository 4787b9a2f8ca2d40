// A loss that Troupe does not have, `algorithm.name = "munchausen"`: Munchausen DQN (Vieillard, Pietquin and
// Geist 2020), which adds the scaled log-policy to the reward. It needs no libtorch headers, and runs on both
// executors.

#include <troupe/algorithm.hpp>

namespace {

using namespace troupe;

class Munchausen final : public GraphAlgorithm {
 public:
  void set_defaults(Config& config) const override {
    config.model.activation = "relu";
    config.workers.envs = 4;
  }

  void declare(Options& o) override {
    o.add("algorithm.gamma", &replay_.gamma, "The discount.").within(0, 1);
    o.add("algorithm.temperature", &tau_, "Of the softmax that turns Q into a policy.").above(0, 100);
    o.add("algorithm.bonus", &alpha_, "The share of the log-policy that is added to the reward.")
        .within(0, 1);
    o.add("algorithm.epsilon", &epsilon_, "The probability of a random action.").within(0, 1);
    declare_fragment_steps(o, fragment_steps_);
    optimiser_.declare(o);
    targets_.declare(o);
    replay_.declare(o);
  }

  DataPlan plan(const Config& config) const override {
    return replay_plan(replay_, fragment_steps_, config.workers.sample_async);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    if (agent.action.kind() != Space::Kind::discrete)
      config.refuse("algorithm.name", "munchausen needs a Discrete action");
    ModelSpec model = start_model(config, agent);
    add_head(model, config, "q", agent.action.total_choices(), 0.1F);
    model.greedy = {"q"};
    model.end_acting_part();
    return model;
  }

  Value act(Graph& g, bool explore) const override {
    const Value q = q_values(g, g.observation(), At::current);
    if (!explore) return best_allowed(q, g.mask());
    const Value at_random = g.uniform(1) < g.scheduled(epsilon_);
    return best_allowed(where(at_random, g.uniform(q.width()), q), g.mask());
  }

  Training training() const override {
    return {.groups = {{.optimiser = optimiser_, .targets = targets_}}, .replay = &replay_};
  }

  /// Equation 2, with the log-policy clipped at -1 as in section 4.
  void loss(Graph& g) const override {
    const Categorical policy(q_values(g, g.observation(), At::target) / tau_, g.mask());
    const Value bonus = alpha_ * max(tau_ * policy.log_prob(g.action()), -1);

    const Value next_q = q_values(g, g.next_observation(), At::target);
    const Value next_log_policy = Categorical(next_q / tau_, g.next_mask()).log_probs();
    const Value next_value = sum(exp(next_log_policy) * (next_q - tau_ * next_log_policy));

    const Value target = g.column(column::reward) + bonus + g.column(column::discount) * next_value;
    const Value error = gather(q_values(g, g.observation(), At::current), g.action()) - target;
    g.minimise(mean(importance_weight(g, replay_) * huber(error, 1)));
    g.prioritise(error);
    g.report("td_error", abs(error));
    g.report("bonus", bonus);
  }

 private:
  static Value q_values(Graph& g, const Value& observation, At at) {
    return g.network("q", {g.features(observation, at)}, at);
  }

  double tau_ = 0.03;
  double alpha_ = 0.9;
  Schedule epsilon_{{{0, 1.0}, {20'000, 0.01}}};
  size_t fragment_steps_ = 4;
  OptimiserOptions optimiser_{.learning_rate = Schedule(1e-3), .max_gradient_norm = 10};
  TargetOptions targets_;
  ReplayPlan replay_;
};

const bool registered =
    register_algorithm<Munchausen>("munchausen", "Munchausen DQN, for a Discrete action.");

}  // namespace
