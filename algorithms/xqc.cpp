// XQC (Palenicek et al. 2026, "XQC: well-conditioned optimization accelerates deep reinforcement learning"):
// SAC on networks that are easy to optimise. They have batch norm, weights of unit length, and for each
// critic a distribution of returns.

#include <troupe/layers.hpp>

#include "algorithms/built_in.hpp"
#include "algorithms/parts/soft_policy.hpp"

namespace troupe {
namespace {

class Xqc final : public SoftActorCritic {
 public:
  Xqc() {
    options_.initial_temperature = 0.01;
    options_.entropy_by_action = -0.5;
    options_.policy_delay = 2;
    options_.targets.tau = 0.01;
    options_.normalize_rewards = true;
  }

  void set_defaults(Config& config) const override {
    SoftActorCritic::set_defaults(config);
    config.model.hidden = {128, 128, 128, 128};
  }

  void declare(Options& o) override {
    SoftActorCritic::declare(o);
    declare_policy_delay(o, options_.policy_delay);
    o.add("algorithm.atoms", &atoms_, "Each critic's return is a distribution over this many values.")
        .fixed()
        .within(2, 256);
    o.add("algorithm.largest_return", &largest_return_,
          "Those run from minus this to this. Normalised rewards are scaled so that the returns fit.")
        .fixed()
        .within(1e-6, 1e9);
    o.add("algorithm.narrowing_updates", &narrowing_updates_,
          "For this many updates a critic's target is only the mean of the next return. Otherwise the first "
          "distributions, which are flat, narrow by no more than `gamma` for each step back.")
        .at_least(0);
  }

  void suit(Defaults& d) const override {
    set_off_policy_defaults(d, options_.replay, options_.recurrence);
    const bool is_small = d.task.is_small() && d.task.image_side == 0;
    if (is_small) d.set("model.hidden", "[64, 64]");
    d.set("model.critic_hidden", d.given("model.hidden") ? d.text_of("model.hidden")
                                 : is_small              ? "[128, 128]"
                                                         : "[256, 256, 256, 256]");
    // Under hindsight, the steps that follow were taken for another goal.
    if (!is_small && options_.replay.hindsight == 0 && !d.given("offline.path")) d.set("algorithm.n_step", 3);
    // With pink noise it soon settles on a slow gait on HalfCheetah, and never leaves that.
    if (is_small || options_.replay.hindsight > 0) d.set("algorithm.noise", "'pink'");
    // A row of unit length turns more slowly in a narrow layer, at the same rate.
    const double rate = is_small ? 3e-3 : 1e-3;
    d.set_anew("algorithm.learning_rate",
               d.task.env_steps ? fmt::format("[[0, {:g}], [{}, {:g}]]", rate, *d.task.env_steps, rate / 10)
                                : fmt::format("{:g}", rate / 3));
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    require_bounded_box(config, agent);
    if (config.model.network != "mlp")
      config.refuse("model.network", "xqc has networks of its own; remove model.network");
    const size_t actions = agent.action.size();
    ModelSpec model = start_model_for_critics(config, agent, options_.recurrence);
    model.add(
        with_layers(NetworkSpec("policy", model.trunk().outputs), config, config.model.hidden, 2 * actions));
    model.greedy = {.network = "policy", .squashed = options_.squash};
    model.end_acting_part();
    options_.critic.add_encoder(model, config);
    const size_t features = model.critic_features();
    for (const std::string& name : critic_names(2)) {
      NetworkSpec critic = NetworkSpec(name, features).concatenate(actions);
      const size_t companion = critic.add_input(features + actions);
      model.add(with_layers(std::move(critic), config, options_.critic.hidden.value_or(config.model.hidden),
                            atoms_, companion));
    }
    options_.add_temperature(model);
    return model;
  }

  void explain(Graph& g) const override {
    g.define("value", lower_value(g, g.critic_features(g.observation()), greedy_action(g)));
  }

  Training training() const override {
    Training training = options_.training();
    training.largest_return = largest_return_;
    return training;
  }

  void loss(Graph& g) const override {
    train_critics(g);
    const auto [action, log_prob] = policy_at(g, g.observation(), At::current).sample(g);
    const Value q_value = lower_value(g, critic_features(g, g.observation(), At::frozen), action);
    options_.train_policy(g, {log_prob, q_value});
    options_.anchor(g, q_value);
  }

 private:
  /// In training, the input `companion` goes through the hidden layers too, only to count in their
  /// statistics. So a step and the one that follows it are normalised alike (Bhatt et al. 2024).
  static NetworkSpec with_layers(NetworkSpec network, const Config& config, const Shape& widths,
                                 size_t outputs, std::optional<size_t> companion = {}) {
    const bool by_batch = !config.model.layer_norm;
    const auto norm = [&](const Scope& s, const Value& x) {
      return by_batch ? batch_norm(s, x, 0.01F, 1e-3F) : layer_norm(s, x);
    };
    const auto unit_weight = [](const Scope& s, const Value& x, size_t units) {
      return s.parameter("weight", {units, x.shape().back()}, {.gain = 1}, RowRule::unit);
    };
    const auto layers = [&](const Scope& s, Value x) {
      const bool is_joint = companion && by_batch && s.training();
      const Shape line{1, x.width()};
      if (is_joint) x = concatenate({reshape(x, line), reshape(s.argument(*companion), line)}, 0);
      if (by_batch) x = norm(s / "norm.in", x);
      for (size_t i = 0; i < widths.size(); ++i) {
        const std::string place = std::to_string(i);
        x = activate(norm(s / "norm" / place, linear(x, unit_weight(s / place, x, widths[i]))),
                     activation_named(config.model.activation));
      }
      if (is_joint) x = reshape(slice(x, 0, 1, 0), {x.shape().back()});
      const Scope last = s / std::to_string(widths.size());
      const Value weight = unit_weight(last, x, outputs);
      return linear(x, weight, last.parameter("bias", {outputs}, {}));
    };
    network.add(network.name, layers,
                fmt::format("[{}] with {} norm and unit weights ->", fmt::join(widths, ", "),
                            by_batch ? "batch" : "layer"));
    return network;
  }

  std::vector<float> support() const {
    std::vector<float> values(atoms_);
    for (size_t i = 0; i < atoms_; ++i)
      values[i] = static_cast<float>(largest_return_ *
                                     (2 * static_cast<double>(i) / static_cast<double>(atoms_ - 1) - 1));
    return values;
  }

  Value expected(Graph& g, const Value& probabilities) const {
    return sum(probabilities * g.constant(support()));
  }

  /// By the critics' running statistics.
  Value lower_value(Graph& g, const Value& features, const Value& action) const {
    const Value nothing = g.constant(std::vector<float>(features.width() + action.width()));
    const auto value = [&](const char* critic) {
      return expected(
          g, softmax(g.network(critic, {features, action, nothing}, At::frozen, NetworkMode::acting)));
    };
    return min(value("q1"), value("q2"));
  }

  /// Cross-entropy with the lower target critic's distribution, moved by the reward and projected on the
  /// atoms.
  void train_critics(Graph& g) const {
    const auto [next_action, next_log_prob] = policy_at(g, g.next_observation(), At::frozen).sample(g);
    const Value features = g.critic_features(g.observation());
    const Value next_features = g.critic_features(g.next_observation(), At::target);
    const Value step = stop_gradient(concatenate({features, g.action()}));
    const Value next_step = stop_gradient(concatenate({next_features, next_action}));

    const auto foreseen = [&](const char* critic) {
      return softmax(
          g.network(critic, {next_features, next_action, step}, At::target, NetworkMode::training));
    };
    const Value first = foreseen("q1"), second = foreseen("q2");
    const Value lower = where(expected(g, second) < expected(g, first), second, first);
    const Value narrows =
        g.scheduled([this](const Clock& clock) { return clock.updates < narrowing_updates_ ? 1 : 0; });
    const Value returns = where(narrows, expected(g, lower), g.constant(support()));
    const Value moved = replay_target(g, returns - temperature(g) * next_log_prob);
    const Value target = stop_gradient(project(g, lower, moved, support()));

    const auto predicted = [&](const char* critic) {
      return log_softmax(g.network(critic, {features, g.action(), next_step}));
    };
    const Value one = predicted("q1"), other = predicted("q2");
    const Value q_loss = -mean(importance_weight(g, options_.replay) * sum(target * (one + other)));
    g.minimise(q_loss);
    const Value q_value = expected(g, exp(one));
    g.prioritise(q_value - expected(g, target));
    g.report("q_loss", q_loss);
    g.report("q_mean", q_value);
  }

  size_t atoms_ = 101;
  double largest_return_ = 5;
  int64_t narrowing_updates_ = 1000;
};

const bool registered = register_built_in<Xqc>(
    "xqc",
    "SAC on normalised networks with distributional critics, for continuous actions where steps are costly.");

}  // namespace
}  // namespace troupe
