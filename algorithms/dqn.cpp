// Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016), dueling networks (Wang et al.
// 2016), n-step returns, prioritised replay (Schaul et al. 2016) and a distribution of returns (Bellemare et
// al. 2017). With all of them and a noisy layer it is Rainbow (Hessel et al. 2018). With workers that never
// wait for a round, each with an epsilon of its own, it is Ape-X (Horgan et al. 2018).

#include <cmath>

#include <troupe/distributions.hpp>

#include "algorithms/built_in.hpp"
#include "algorithms/networks/q_network.hpp"
#include "algorithms/parts/action_values.hpp"

namespace troupe {
namespace {

class Dqn final : public GraphAlgorithm {
 public:
  enum class Variant : uint8_t { plain, rainbow, apex };

  explicit Dqn(Variant variant) : variant_(variant) {
    replay_.n_step = 3;
    if (variant != Variant::plain) replay_.selector = "prioritized";
    if (variant == Variant::rainbow) {
      network_.atoms = 51;
      network_.noisy = true;
      replay_.alpha = 0.5;
    } else if (is_apex()) {
      fragment_steps_ = 16;
      replay_.shards = 2;
      replay_.batch_size = 128;
      replay_.updates_per_step = 0.1;
    }
  }

  void set_defaults(Config& config) const override {
    config.model.activation = "relu";
    config.workers.envs = 4;
    if (!is_apex()) return;
    config.workers.count = 3;
    config.workers.sample_async = true;
  }

  void declare(Options& o) override {
    declare_epsilon(o);
    declare_fragment_steps(o, fragment_steps_);
    o.add("algorithm.gamma", &replay_.gamma, "The discount factor.").within(0, 1);
    o.add(
        "algorithm.double_q", &double_q_,
        "Double Q-learning: the online network picks the next action, and the target network evaluates it.");
    network_.declare(o);
    network_.recurrence.declare(o, replay_);
    o.add("algorithm.huber_delta", &huber_delta_, "The TD error beyond which the Huber loss is linear.")
        .above(0)
        .or_infinite()
        .only_with("model.atoms = 1", [this] { return !network_.is_distributional(); });
    declare_reward_normalisation(o, normalize_rewards_);
    optimiser_.declare(o);
    targets_.declare(o);
    replay_.declare(o);
    demonstrations_.declare_as_demonstrations(o);
  }

  void suit(Defaults& d) const override {
    set_q_learning_defaults(d, replay_, network_.recurrence);
    set_reward_normalisation_defaults(d);
    // The Huber loss finds a median where rare outcomes are large, and so does prioritised replay that is
    // not corrected in full.
    if (d.since(3) && !network_.is_distributional()) d.set("algorithm.huber_delta", "inf");
    if (d.since(3) || variant_ == Variant::rainbow) set_importance_weight_defaults(d, replay_);
    if (is_apex()) return d.divide_round({.envs = 12, .fragment_steps = 16, .shortest = 4});
    set_epsilon_defaults(d, 20);
    d.divide_round({.envs = 4, .fragment_steps = 4, .shortest = 1});
  }

  DataPlan plan(const Config& config) const override {
    DataPlan plan = replay_plan(replay_, fragment_steps_, config.workers.sample_async, demonstrations_);
    if (is_apex()) plan.synchronous = false;
    return plan;
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    require_discrete_action(config, agent);
    return network_.model(config, agent);
  }

  Value act(Graph& g, bool explore) const override {
    const Value scores = network_.ranking(g, g.observation(), At::current, explore);
    if (!explore) return best_allowed(scores, g.mask());
    return epsilon_greedy(g, scores, g.scheduled_by_worker([this](const Clock& clock, WorkerRank worker) {
      return epsilon(worker, clock);
    }));
  }

  void explain(Graph& g) const override { g.define("q", network_.q_values(g, g.observation(), At::current)); }

  void log_acting(WorkerRank worker, const Clock& clock, Metrics& metrics) const override {
    metrics.mean("epsilon", epsilon(worker, clock));
    metrics.max("epsilon_max", epsilon(worker, clock));
  }

  Training training() const override {
    return {.groups = {{.optimiser = optimiser_, .targets = targets_}},
            .replay = &replay_,
            .normalize_rewards = normalize_rewards_};
  }

  void loss(Graph& g) const override {
    const Value next = g.next_observation();
    const Value best =
        best_allowed(network_.ranking(g, next, double_q_ ? At::frozen : At::target), g.next_mask());
    if (network_.is_distributional()) return distributional_loss(g, best);
    const Value target = replay_target(g, gather(network_.q_values(g, next, At::target), best));

    const Value q = gather(network_.q_values(g, g.observation(), At::current, true), g.action());
    const Value error = huber_delta_ < infinity ? huber(q - target, huber_delta_) : 0.5 * square(q - target);
    const Value q_loss = mean(importance_weight(g, replay_) * error);
    g.minimise(q_loss);
    g.prioritise(q - target);
    g.report("q_loss", q_loss);
    g.report("q_mean", q);
    g.report("td_error", abs(q - target));
  }

 private:
  bool is_apex() const { return variant_ == Variant::apex; }

  void declare_epsilon(Options& o) {
    if (!is_apex()) {
      o.add("algorithm.epsilon", &epsilon_, "The probability of a random action.").within(0, 1);
      return;
    }
    o.add("algorithm.epsilon_base", &epsilon_base_, "The first worker's probability of a random action.")
        .within(0, 1);
    o.add("algorithm.epsilon_spread", &epsilon_spread_,
          "Worker i of N has the probability base^(1 + spread * i / (N - 1)).")
        .within(0, 100);
  }

  /// The probability of a random action.
  double epsilon(WorkerRank worker, const Clock& clock) const {
    if (!is_apex()) return epsilon_.at(clock.env_steps);
    // Until there has been an update, Q is noise.
    if (clock.updates == 0) return 1;
    const double place =
        worker.count > 1 ? static_cast<double>(worker.index) / static_cast<double>(worker.count - 1) : 0;
    return std::pow(epsilon_base_, 1 + epsilon_spread_ * place);
  }

  /// Hessel et al. 2018, equation 3: the KL divergence from the projected target, which is also the priority.
  void distributional_loss(Graph& g, const Value& next_action) const {
    const std::vector<float> support = network_.support();
    const Value atoms = g.constant(support);
    const Value next_probs = softmax(network_.logits_of(g, g.next_observation(), next_action, At::target));
    const Value moved = replay_target(g, atoms);
    const Value target = project(g, next_probs, moved, support);

    const Value log_probs =
        log_softmax(network_.logits_of(g, g.observation(), g.action(), At::current, true));
    const Value divergence = sum(target * (log(max(target, 1e-12)) - log_probs));
    const Value q_loss = mean(importance_weight(g, replay_) * divergence);
    g.minimise(q_loss);
    g.prioritise(divergence);
    const Value q = sum(exp(log_probs) * atoms);
    const Value unclipped = sum(next_probs * moved);
    g.report("q_loss", q_loss);
    g.report("q_mean", q);
    g.report("td_error", abs(q - unclipped));
    g.report("targets_clipped", (unclipped < support.front()) + (unclipped > support.back()));
  }

  Variant variant_;
  size_t fragment_steps_ = 4;
  bool double_q_ = true;
  double huber_delta_ = 1;
  bool normalize_rewards_ = false;
  Schedule epsilon_{{{0, 1.0}, {20'000, 0.01}}};
  double epsilon_base_ = 0.4;
  double epsilon_spread_ = 7;
  ReplayPlan replay_;
  OfflinePlan demonstrations_;
  QNetwork network_;
  OptimiserOptions optimiser_{.learning_rate = Schedule(5e-4), .max_gradient_norm = 10};
  TargetOptions targets_;
};

const std::array registered{
    register_built_in<Dqn>("dqn", "Deep Q-learning from replay, for a Discrete action.", Dqn::Variant::plain),
    register_built_in<Dqn>("rainbow", "DQN with all its usual improvements, for a Discrete action.",
                           Dqn::Variant::rainbow),
    register_built_in<Dqn>("apex", "DQN with many workers, an epsilon each, and sharded replay.",
                           Dqn::Variant::apex)};

}  // namespace
}  // namespace troupe
