#include "algorithms/networks/q_network.hpp"

#include <cmath>
#include <numeric>

namespace troupe {
namespace {

/// Fortunato et al., section 3.2: the noise's weights start at this over the root of the layer's inputs.
constexpr float initial_noise = 0.5F;

/// Their function f, of standard normal noise.
Value factor_of_noise(Graph& g, size_t width) {
  const Value z = g.normal(width);
  return z / sqrt(max(abs(z), 1e-12));
}

}  // namespace

void QNetwork::declare(Options& o) {
  o.add("algorithm.dueling", &dueling, "A dueling network: Q is a state value plus an advantage.");
  o.add("model.noisy", &noisy, "NoisyNet exploration: the last layer's weights have learnt noise.").fixed();
  o.add("model.atoms", &atoms, "Above 1, each action's return is a distribution over this many values (C51).")
      .fixed()
      .within(1, 256);
  const auto with_atoms = [this](Option& option) {
    option.only_with("model.atoms above 1", [this] { return is_distributional(); });
  };
  with_atoms(o.add("model.value_min", &value_min, "The value of the lowest atom.")
                 .gives_weights_meaning()
                 .within(-1e9, 1e9));
  with_atoms(o.add("model.value_max", &value_max, "The value of the highest atom.")
                 .gives_weights_meaning()
                 .within(-1e9, 1e9));
  with_atoms(
      o.add("model.atom_spacing", &atom_spacing,
            "Atoms are evenly spaced, or spread out with their distance from 0, which suits returns of "
            "any size.")
          .gives_weights_meaning()
          .one_of({"even", "log"}));
}

std::vector<float> QNetwork::support() const {
  const bool even = atom_spacing == "even";
  const auto squeezed = [&](double x) { return even ? x : std::copysign(std::log1p(std::abs(x)), x); };
  std::vector<float> values(atoms);
  for (size_t k = 0; k < atoms; ++k) {
    const double x = std::lerp(squeezed(value_min), squeezed(value_max),
                               static_cast<double>(k) / static_cast<double>(atoms - 1));
    values[k] = static_cast<float>(even ? x : std::copysign(std::expm1(std::abs(x)), x));
  }
  return values;
}

ModelSpec QNetwork::model(const Config& config, const AgentSpec& agent) const {
  ModelSpec model = noisy ? start_model_with_hidden_layers(config, agent, recurrence)
                          : start_model(config, agent, recurrence);
  model.greedy = {"q"};
  if (is_distributional()) {
    model.greedy.atoms = support();
    model.greedy.dueling = dueling;
    if (std::ranges::adjacent_find(model.greedy.atoms, std::greater_equal()) != model.greedy.atoms.end()) {
      config.refuse("model.value_max", "\"model.value_max\" is {}, which is not far enough above {}",
                    value_max, value_min);
    }
  }
  const auto add = [&](const std::string& name, size_t outputs) {
    if (!noisy) return add_head(model, config, name, outputs, 0.1F);
    const size_t inputs = model.trunk().outputs;
    model.add(NetworkSpec(name, inputs).linear(outputs, 0.1F));
    // Orthogonal weights have a size of the gain over the root of their longer side.
    const auto longer = static_cast<float>(std::max(inputs, outputs));
    model.add(NetworkSpec(name + "_noise", inputs)
                  .linear(outputs, initial_noise * std::sqrt(longer / static_cast<float>(inputs))));
  };
  add("q", model.greedy.outputs_for(agent.action.total_choices()));
  model.end_acting_part();
  if (!dueling || is_distributional()) return model;
  // A recurrent layer's outputs are bounded. Asked for large values by a linear layer, it saturates and
  // forgets its inputs.
  const CriticOptions layers{.hidden = config.model.hidden, .inputs = config.model.policy_inputs};
  recurrence.active() && !noisy ? layers.add_critic(model, config, "value") : add("value", 1);
  return model;
}

/// Fortunato et al., equations 9 to 11. Factorised noise on the weights is the same as noise on a second
/// layer's inputs and outputs, so each row can have its own.
Value QNetwork::head(Graph& g, const std::string& name, const Value& observation, At at,
                     bool with_noise) const {
  const Value features = g.features(observation, at);
  const Value outputs = g.network(name, {features}, at);
  if (!noisy || !with_noise) return outputs;
  const Value spread = g.network(name + "_noise", {features * factor_of_noise(g, features.width())}, at);
  return outputs + spread * factor_of_noise(g, outputs.width());
}

/// For each action (Hessel et al. 2018, "The integrated agent").
std::vector<Value> QNetwork::logits(Graph& g, const Value& observation, At at, bool with_noise) const {
  const Value outputs = head(g, "q", observation, at, with_noise);
  const size_t choices = g.agent().action.total_choices();
  std::vector<Value> each;
  each.reserve(choices);
  for (size_t choice = 0; choice < choices; ++choice) each.push_back(slice(outputs, choice * atoms, atoms));
  if (!dueling) return each;
  const Value total = std::accumulate(each.begin() + 1, each.end(), each[0]);
  const Value shift = slice(outputs, choices * atoms, atoms) - total / static_cast<double>(choices);
  for (Value& own : each) own = shift + own;
  return each;
}

Value QNetwork::logits_of(Graph& g, const Value& observation, const Value& action, At at,
                          bool with_noise) const {
  const std::vector<Value> each = logits(g, observation, at, with_noise);
  Value chosen = each[0];
  for (size_t choice = 1; choice < each.size(); ++choice)
    chosen = where(equal(action, static_cast<double>(choice)), each[choice], chosen);
  return chosen;
}

Value QNetwork::ranking(Graph& g, const Value& observation, At at, bool with_noise) const {
  if (!is_distributional()) return head(g, "q", observation, at, with_noise);
  const Value values = g.constant(support());
  std::vector<Value> each = logits(g, observation, at, with_noise);
  for (Value& own : each) own = sum(softmax(own) * values);
  return concatenate(each);
}

/// Wang et al., eq. 9.
Value QNetwork::q_values(Graph& g, const Value& observation, At at, bool with_noise) const {
  const Value scores = ranking(g, observation, at, with_noise);
  if (!dueling || is_distributional()) return scores;
  return head(g, "value", observation, at, with_noise) - average(scores) + scores;
}

}  // namespace troupe
