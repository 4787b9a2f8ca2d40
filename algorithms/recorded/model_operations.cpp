// Models, networks, layers and parameter groups.

#include "algorithms/recorded/blank.hpp"
#include "algorithms/recorded/performance.hpp"

namespace troupe::recorded {
namespace {

/// What is charged for making or copying a network.
constexpr size_t one_network = 100'000;

const AgentSpec& agent_of_model(const Call& c) {
  if (!c.stage().agent || c.performance.is_in_layer()) fail("only the method model can make a model");
  c.performance.spend(one_network);
  return *c.stage().agent;
}

ModelSpec& model_at(const Call& c) {
  return *c.as<std::shared_ptr<ModelSpec>>(0, "a model");
}

NetworkSpec& network_at(const Call& c, size_t i = 0) {
  NetworkSpec& network = *c.as<std::shared_ptr<NetworkSpec>>(i, "a network");
  c.performance.spend(network.record().size());
  return network;
}

/// From here on: the gain, the constant, the deviation and any values.
Initial initial_at(const Call& c, size_t i) {
  const auto number = [&](size_t at, double low) { return static_cast<float>(c.number(at, low, 1e30)); };
  Initial initial{.gain = number(i, 0), .constant = number(i + 1, -1e30), .deviation = number(i + 2, 0)};
  if (c.has(i + 3)) initial.values = std::make_shared<const std::vector<float>>(c.row(i + 3));
  return initial;
}

void add_network(const Call& c) {
  ModelSpec& model = model_at(c);
  const NetworkSpec& network = network_at(c, 1);
  c.performance.spend(one_network);
  for (const graph::Node& node : network.record(true).nodes()) c.performance.spend(node.values.size() + 32);
  const bool comes_late =
      model.networks().size() > model.encoders().size() ||
      model.size() >
          (model.networks().empty() ? 0 : model.networks().back().offset + model.networks().back().size);
  if (network.name == TrunkSpec::name && (comes_late || network.inputs() != model.trunk().inputs))
    fail("a trunk must be the first that is added, to a model that has none, and take {} inputs",
         model.trunk().inputs);
  model.add(network);
}

void add_models(Operations& all) {
  all["base.model"] = [](const Call& c) {
    const Stage& stage = c.stage();
    return c.give(std::make_shared<ModelSpec>(
        base_model(stage.base, stage.config, agent_of_model(c), stage.omits_critic)));
  };
  all["start_model"] = [](const Call& c) {
    Options options;
    Recurrence recurrence;
    size_t sequence_length = 0;
    recurrence.declare(options, sequence_length);
    copy_settings(c.stage().config, options);
    return c.give(std::make_shared<ModelSpec>(start_model(c.stage().config, agent_of_model(c), recurrence)));
  };
  all["ModelSpec.add"] = [](const Call& c) { return add_network(c), json(); };
  all["ModelSpec.add_tensor"] = [](const Call& c) {
    c.performance.spend(model_at(c).tensors().size());
    return model_at(c).add_tensor(c.part(1), c.shape(2), initial_at(c, 3)), json();
  };
  const auto head_at = [](const Call& c) {
    c.performance.spend(one_network);
    if (c.text(1) == TrunkSpec::name) fail("a head cannot be called \"trunk\"");
    return c.part(1);
  };
  all["ModelSpec.add_head"] = [=](const Call& c) {
    add_head(model_at(c), c.stage().config, head_at(c), c.count(2, 1),
             static_cast<float>(c.number(3, 0, 1e6)), c.count(4));
    return json();
  };
  all["ModelSpec.add_critic"] = [=](const Call& c) {
    const Config& config = c.stage().config;
    Options options;
    CriticOptions critic;
    critic.declare(options);
    copy_settings(config, options);
    return critic.add_critic(model_at(c), config, head_at(c), c.count(3), c.count(2, 1)), json();
  };
  all["ModelSpec.features"] = [](const Call& c) {
    const size_t width = c.flag(1) ? model_at(c).critic_features() : model_at(c).trunk().outputs;
    return c.give(Number{static_cast<double>(width), true});
  };
}

void add_networks(Operations& all) {
  all["NetworkSpec"] = [](const Call& c) {
    return c.give(std::make_shared<NetworkSpec>(c.part(0), c.count(1, 1)));
  };
  all["NetworkSpec.linear"] = [](const Call& c) {
    return network_at(c).linear(c.count(1, 1), static_cast<float>(c.number(2, 0, 1e6))), json();
  };
  all["NetworkSpec.layer_norm"] = [](const Call& c) { return network_at(c).layer_norm(), json(); };
  all["NetworkSpec.lstm"] = [](const Call& c) { return network_at(c).lstm(c.count(1, 1)), json(); };
  all["NetworkSpec.gru"] = [](const Call& c) { return network_at(c).gru(c.count(1, 1)), json(); };
  all["NetworkSpec.concatenate"] = [](const Call& c) {
    return network_at(c).concatenate(c.count(1, 1)), json();
  };
  all["NetworkSpec.activate"] = [](const Call& c) {
    return network_at(c).activate(static_cast<Activation>(c.choice(1, activation_names))), json();
  };
  all["NetworkSpec.add"] = [](const Call& c) {
    network_at(c).add(
        c.part(1), [&](const Scope& s, const Value& x) { return c.performance.run_layer(c.count(2), s, x); });
    return json();
  };
}

const Scope& scope_at(const Call& c) {
  c.performance.spend(1000);
  return c.as<Scope>(0, "a scope");
}

void add_layers(Operations& all) {
  all["Scope./"] = [](const Call& c) { return c.give(scope_at(c) / c.part(1)); };
  all["Scope.parameter"] = [](const Call& c) {
    return c.give(scope_at(c).parameter(c.part(1), c.shape(2), initial_at(c, 3)));
  };
  all["Scope.buffer"] = [](const Call& c) {
    return c.give(scope_at(c).buffer(c.part(1), c.shape(2), initial_at(c, 3)));
  };
  all["Scope.assign"] = [](const Call& c) { return scope_at(c).assign(c.value(1), c.value(2)), json(); };
  all["Scope.training"] = [](const Call& c) { return json(scope_at(c).training()); };
  all["Scope.constant"] = [](const Call& c) { return c.give(scope_at(c).constant(c.row(1))); };
  all["Scope.uniform"] = [](const Call& c) { return c.give(scope_at(c).uniform(c.shape(1))); };
  all["Scope.batch_average"] = [](const Call& c) { return c.give(scope_at(c).batch_average(c.value(1))); };
  all["linear"] = [](const Call& c) {
    return c.give(linear(scope_at(c), c.value(1), c.count(2, 1), static_cast<float>(c.number(3, 0, 1e6))));
  };
  all["convolution"] = [](const Call& c) {
    return c.give(convolution(scope_at(c), c.value(1), c.count(2, 1), c.window(3)));
  };
  all["embedding"] = [](const Call& c) {
    return c.give(embedding(scope_at(c), c.value(1), c.count(2, 1), c.count(3, 1)));
  };
  all["layer_norm"] = [](const Call& c) { return c.give(layer_norm(scope_at(c), c.value(1))); };
  all["rms_norm"] = [](const Call& c) { return c.give(rms_norm(scope_at(c), c.value(1))); };
  all["group_norm"] = [](const Call& c) {
    return c.give(group_norm(scope_at(c), c.value(1), c.count(2, 1)));
  };
  all["batch_norm"] = [](const Call& c) {
    return c.give(batch_norm(scope_at(c), c.value(1), static_cast<float>(c.number(2, 0, 1)),
                             static_cast<float>(c.number(3, 0, 1))));
  };
  all["dropout"] = [](const Call& c) { return c.give(dropout(scope_at(c), c.value(1), c.number(2))); };
  all["attention"] = [](const Call& c) {
    return c.give(attention(scope_at(c), c.value(1), c.count(2, 1), c.value_or_none(3)));
  };
}

void check_parts(const ModelSpec& model, std::span<const std::string> parts) {
  std::vector<std::string> names{ModelSpec::encoder_part, ModelSpec::critic_encoder_part};
  for (const NetworkSpec& network : model.networks()) names.push_back(network.name);
  for (const TensorSpec& tensor : model.tensors()) names.push_back(tensor.name);
  for (const std::string& part : parts) {
    if (std::ranges::count(names, part) == 0)
      fail("the model has no network or tensor {}{}", in_quotes(part), suggestion(part, names));
  }
}

/// What is not given is as in the group that has all the rest.
void add_group(const Call& c) {
  Training& training = *c.as<std::shared_ptr<Training>>(0, "a training");
  c.performance.spend(one_network);
  ParameterGroup group = training.groups.at(0);
  group.name = c.part(1);
  group.parts = c.texts(2);
  if (group.parts.empty()) fail("a group must name some networks or tensors");
  if (c.stage().model) check_parts(*c.stage().model, group.parts);
  group.rate_share = Schedule(1);
  group.follows_kl = !c.has(3);
  if (c.has(3)) group.optimiser.learning_rate = c.schedule(3, 0, 10);
  group.period = c.whole(4, 1, 1e15);
  if (c.has(5)) group.optimiser.max_gradient_norm = c.number(5, 1e-30);
  if (c.has(6)) group.optimiser.weight_decay = c.number(6, 0, 100);
  if ((c.has(7) || c.has(8)) && !group.targets) group.targets = {.period = 1};
  if (c.has(7)) group.targets.value().tau = c.number(7, 1e-30, 1);
  if (c.has(8)) group.targets.value().period = c.whole(8, 1, 1e18);
  training.groups.push_back(std::move(group));
}

}  // namespace

void add_model_operations(Operations& all) {
  add_models(all);
  add_networks(all);
  add_layers(all);
  all["base.training"] = [](const Call& c) {
    return c.give(std::make_shared<Training>(c.stage().base.training()));
  };
  all["Training.add_group"] = [](const Call& c) { return add_group(c), json(); };
}

}  // namespace troupe::recorded
