// The members of `Graph`, distributions and returns, and the methods of the class's base that take a graph.

#include "algorithms/networks/q_network.hpp"
#include "algorithms/parts/policy_distribution.hpp"
#include "algorithms/recorded/performance.hpp"

namespace troupe::recorded {
namespace {

/// What is charged for a call that may make many nodes.
constexpr size_t large_call = 20'000;

At weights_at(const Call& c, size_t i) {
  constexpr std::array<std::string_view, 3> names{"current", "frozen", "target"};
  const auto at = static_cast<At>(c.choice(i, names));
  if (at == At::target && c.performance.method != "loss" && c.performance.method != "prepare")
    fail("only prepare and loss have target networks");
  if (at == At::target && !c.stage().has_targets)
    fail("no parameter group keeps target networks; in training, give add_group a target_tau");
  return at;
}

Value checked_column(const Call& c) {
  const std::string name = c.text(0);
  const Value value = c.graph().column(name, c.count(1, 1));
  const std::map<std::string, size_t>* known = c.stage().columns;
  if (!known || value.record().defined.contains(name)) return value;
  const auto found = known->find(name);
  if (found == known->end()) {
    std::vector<std::string> names;
    for (const auto& column : *known) names.push_back(column.first);
    fail("{} has no column {}, and only [{}]{}", c.performance.method, in_quotes(name), quoted_list(names),
         name.starts_with(column::info_prefix) ? "; list its key in info_columns"
         : known->contains(column::discount)   ? "; replay keeps those of act that replay_columns lists"
                                               : "");
  }
  if (found->second != value.width())
    fail("the column {} has width {}, not {}", in_quotes(name), found->second, value.width());
  return value;
}

void define_column(const Call& c) {
  constexpr std::array taken{column::observation,
                             column::mask,
                             column::action,
                             column::reward,
                             column::kind,
                             column::lane,
                             column::time,
                             column::state,
                             column::next_state,
                             column::weight,
                             column::discount,
                             column::global_state,
                             column::key,
                             column::trained,
                             column::next_mask,
                             column::next_observation,
                             "extras"};
  const std::string name = c.key(0);
  if (std::ranges::count(taken, name) > 0 || name.starts_with(column::info_prefix))
    fail("the column {} is Troupe's own; choose another name", in_quotes(name));
  c.graph().define(name, c.value(1));
}

void add_inputs(Operations& all) {
  for (const auto& [name, member] : {std::pair{"observation", &Graph::observation},
                                     {"action", &Graph::action},
                                     {"is_step", &Graph::is_step},
                                     {"step_weight", &Graph::step_weight}})
    all[name] = [own = member](const Call& c) { return c.give((c.graph().*own)()); };
  for (const auto& [name, member] : {std::pair{"mask", &Graph::mask}, {"next_mask", &Graph::next_mask}})
    all[name] = [own = member](const Call& c) { return c.give_or_none((c.graph().*own)()); };
  for (const auto& [name, member] :
       {std::pair{"normal", &Graph::normal}, {"uniform", &Graph::uniform}, {"pink", &Graph::pink}})
    all[name] = [own = member](const Call& c) { return c.give((c.graph().*own)(c.count(0, 1))); };
  for (const auto& [name, member] :
       {std::pair{"features", &Graph::features}, {"critic_features", &Graph::critic_features}})
    all[name] = [own = member](const Call& c) {
      return c.give((c.graph().*own)(c.value(0), weights_at(c, 1)));
    };
  all["next_observation"] = [](const Call& c) {
    if (c.stage().columns && !c.stage().columns->contains(column::discount))
      fail("only a loss under replay has next_observation; in prepare, take next_row of what you need");
    return c.give(c.graph().next_observation());
  };
  all["constant"] = [](const Call& c) { return c.give(c.graph().constant(c.row(0))); };
  all["column"] = [](const Call& c) { return c.give(checked_column(c)); };
  all["network"] = [](const Call& c) {
    constexpr std::array<std::string_view, 3> modes{"usual", "acting", "training"};
    return c.give(c.graph().network(c.text(0), c.values(1), weights_at(c, 2),
                                    static_cast<NetworkMode>(c.choice(3, modes))));
  };
  all["parameter"] = [](const Call& c) { return c.give(c.graph().parameter(c.text(0), weights_at(c, 1))); };
  all["importance_weight"] = [](const Call& c) {
    const ReplayPlan* replay = c.stage().base.training().replay;
    return c.give(replay ? importance_weight(c.graph(), *replay) : c.graph().constant(1));
  };
  all["agent"] = [](const Call& c) { return c.give(&c.graph().agent()); };
  all["Agent.get"] = [](const Call& c) -> json {
    const AgentSpec& agent = *c.as<const AgentSpec*>(0, "an agent");
    constexpr std::array<std::string_view, 6> facts{"name",    "masked",          "action_size",
                                                    "choices", "continuous_size", "observation_size"};
    c.performance.spend(agent.action.size());
    const std::array<json, 6> answers{
        agent.name,
        agent.masked,
        agent.action.size(),
        std::vector(agent.action.choices().begin(), agent.action.choices().end()),
        agent.action.continuous_size(),
        agent.observation.size()};
    return answers.at(c.choice(1, facts));
  };
}

void add_results(Operations& all) {
  all["define"] = [](const Call& c) { return define_column(c), json(); };
  all["minimise"] = [](const Call& c) {
    const Value loss = c.value(0);
    c.graph().minimise(loss);
    if (!loss.record()[loss.id()].differentiable)
      fail("this term has no gradient: columns, targets and what passes stop_gradient are only numbers");
    return json();
  };
  all["report"] = [](const Call& c) {
    constexpr std::array taken{"seconds",       "env_steps",      "updates",
                               "episodes",      "episode_return", "episode_length",
                               "gradient_norm", "learning_rate",  "evaluation_return"};
    const std::string name = c.key(0);
    if (std::ranges::count(taken, name) > 0)
      fail("the metric {} is Troupe's own; choose another name", in_quotes(name));
    return c.graph().report(name, c.is<Value>(1) ? c.value(1) : c.graph().constant(c.number(1))), json();
  };
  all["prioritise"] = [](const Call& c) { return c.graph().prioritise(c.value(0)), json(); };
}

const Distribution& distribution_at(const Call& c, size_t i) {
  const Distribution& own =
      *std::visit([](const Distribution& one) { return &one; }, c.as<AnyDistribution>(i, "a distribution"));
  const auto* product = dynamic_cast<const ProductDistribution*>(&own);
  c.performance.spend(500 * (product ? product->parts().size() : 1));
  return own;
}

void add_distributions(Operations& all) {
  all["Categorical"] = [](const Call& c) {
    c.performance.spend(c.value(0).width());
    return c.give(AnyDistribution(Categorical(c.value(0), c.value_or_none(1))));
  };
  all["Gaussian"] = [](const Call& c) { return c.give(AnyDistribution(Gaussian(c.value(0), c.value(1)))); };
  all["SquashedGaussian"] = [](const Call& c) {
    return c.give(AnyDistribution(SquashedGaussian(c.value(0))));
  };
  all["ProductDistribution"] = [](const Call& c) {
    const auto [parts, size] = c.list(0);
    ProductDistribution product;
    for (size_t i = 0; i < size; ++i) {
      const auto& part = parts.as<AnyDistribution>(i, "a distribution");
      if (std::holds_alternative<ProductDistribution>(part)) fail("a product's part cannot be a product");
      std::visit([&](const auto& one) { product.add(one); }, part);
    }
    return c.give(AnyDistribution(std::move(product)));
  };
  all["sample"] = [](const Call& c) {
    const size_t noise = c.graph().constant(0).record().noise.size();
    const auto [action, log_prob] = distribution_at(c, 0).sample(c.graph());
    c.performance.spend(action.record().noise.size() - noise);
    c.performance.sampled[action.id()] = &c.as<AnyDistribution>(0, "");
    return c.give(action, log_prob);
  };
  all["mode"] = [](const Call& c) { return c.give(distribution_at(c, 0).mode()); };
  all["entropy"] = [](const Call& c) { return c.give(distribution_at(c, 0).entropy()); };
  all["log_prob"] = [](const Call& c) {
    const Distribution& own = distribution_at(c, 0);
    if (c.value(1).width() != own.size())
      fail("log_prob needs an action of width {}, and was given one of {}", own.size(), c.value(1).width());
    return c.give(own.log_prob(c.value(1)));
  };
  all["log_probs"] = [](const Call& c) {
    const Distribution* own = &distribution_at(c, 0);
    const auto* product = dynamic_cast<const ProductDistribution*>(own);
    if (product && product->parts().size() == 1) own = product->parts()[0].get();
    const auto* categorical = dynamic_cast<const Categorical*>(own);
    if (!categorical) fail("only the distribution of one choice has log_probs");
    return c.give(categorical->log_probs());
  };
  all["best_allowed"] = [](const Call& c) { return c.give(best_allowed(c.value(0), c.value_or_none(1))); };
}

void add_returns(Operations& all) {
  const auto share = [](const Call& c, size_t i) { return c.number(i, 0, 1); };
  all["td_error"] = [=](const Call& c) { return c.give(td_error(c.graph(), c.value(0), share(c, 1))); };
  all["gae"] = [=](const Call& c) {
    const auto [advantage, target] = c.has(3)
                                         ? gae(c.graph(), c.value(3), c.value(0), share(c, 1), share(c, 2))
                                         : gae(c.graph(), c.value(0), share(c, 1), share(c, 2));
    return c.give(advantage, target);
  };
  all["vtrace"] = [=](const Call& c) {
    const auto [advantage, target] =
        vtrace(c.graph(), c.value(0), c.value(1), share(c, 2), share(c, 3), {c.number(4, 0), c.number(5, 0)});
    return c.give(advantage, target);
  };
  all["standardised"] = [](const Call& c) {
    return c.give(standardised(c.graph(), c.value(0), c.number(1, 0)));
  };
  all["explained_variance"] = [](const Call& c) {
    return c.give(explained_variance(c.graph(), c.value(0), c.value(1)));
  };
}

void add_base(Operations& all) {
  const auto graph_in = [](const Call& c, std::string_view method = "") -> Graph& {
    if (!method.empty() && c.performance.method != method)
      fail("only {0} can call the {0} of its base", method);
    c.performance.spend(large_call);
    return c.graph();
  };
  for (const auto& [name, member] : {std::pair{"explain", &GraphAlgorithm::explain},
                                     {"close", &GraphAlgorithm::close},
                                     {"prepare", &GraphAlgorithm::prepare},
                                     {"loss", &GraphAlgorithm::loss}}) {
    all[std::string("base.") + name] = [=, method = name, own = member](const Call& c) {
      return (c.stage().base.*own)(graph_in(c, method)), json();
    };
  }
  all["base.act"] = [=](const Call& c) {
    const Value action = c.stage().base.act(graph_in(c, "act"), c.flag(0));
    c.performance.sampled[action.id()] = nullptr;
    return c.give(action);
  };
  all["q_values"] = [=](const Call& c) {
    Graph& g = graph_in(c);
    if (g.model().greedy.network != "q") fail("only DQN and its kin have a Q value for each choice built in");
    Options options;
    QNetwork network{.dueling = false};
    network.declare(options);
    copy_settings(c.stage().config, options);
    return c.give(network.q_values(g, c.has(0) ? c.value(0) : g.observation(), weights_at(c, 1)));
  };
  all["action_distribution"] = [=](const Call& c) {
    return c.give(AnyDistribution(c.has(0) ? action_distribution(graph_in(c), c.value(0))
                                           : policy_distribution(graph_in(c))));
  };
  all["state_value"] = [=](const Call& c) {
    const ModelSpec& model = c.graph().model();
    const NetworkSpec* policy = model.find_network("policy");
    if (!model.find_network("critic") &&
        (!policy || policy->outputs() != distribution_outputs(c.graph().agent().action) + 1 ||
         c.stage().base.training().replay))
      fail("the model has no network \"critic\" that gives the value of a state");
    return c.give(state_value(graph_in(c), c.value_or_none(0)));
  };
}

}  // namespace

void add_graph_operations(Operations& all) {
  add_inputs(all);
  add_results(all);
  add_distributions(all);
  add_returns(all);
  add_base(all);
}

}  // namespace troupe::recorded
