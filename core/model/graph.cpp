// The members of `Graph`, which ties a record to a model and an agent.

#include <troupe/env.hpp>

#include "core/data/trajectory.hpp"
#include "core/graph/record.hpp"
#include "core/model/encoder.hpp"
#include "core/model/model_spec.hpp"
#include "core/options/schedule.hpp"
#include "core/support/text.hpp"

namespace troupe::graph {
namespace {

using Phase = Record::Phase;

void require_own(const Record& record, const Value& value) {
  if (&value.record() != &record) fail("a value of one graph was given to another");
}

void refuse_in_prepare(const Record& record, std::string_view what) {
  if (record.phase == Phase::preparing)
    fail("{} belongs to one update, so it cannot be used in prepare", what);
}

Value noise(Record& record, Record::Noise kind, size_t width) {
  refuse_in_prepare(record, "noise");
  if (width == 0) fail("noise must have a width of 1 or more");
  const size_t first = record.noise.size();
  record.noise.resize(first + width, kind);
  return record.add({.op = Op::noise, .shape = {width}, .index = first});
}

Value observed(Record& record, const AgentSpec& agent, const char* name) {
  return record.input({name, Encoder(agent.observation).width(), Op::observation});
}

/// An image stays bytes until a network reads it.
Value as_first_input(Record& record, const AgentSpec& agent, const Value& given) {
  const Node node = record[given.id()];
  if (node.op != Op::observation || agent.observation.kind() != Space::Kind::image) return given;
  return record.input({record.inputs[node.index].name, node.width, Op::pixels});
}

/// What a call in training mode is told of each row.
Id context_for(Graph& g, Record& record, const NetworkSpec& network, const Node& call) {
  if (!record.contexts.contains(call)) {
    const Value seeds =
        network.record(true).has(Op::random) ? g.uniform(2) : g.constant(std::vector<float>(2));
    const Value counted = record.counted ? Value(record, *record.counted) : g.constant(1);
    record.contexts[call] = record.spread(concatenate({seeds, counted}), {Record::context_width}).id();
  }
  return record.contexts[call];
}

/// What each image's encoder makes of it, and then the observation's other numbers. Of a `view`, only its
/// own.
Value join_encoders(Graph& g, Record& record, const Value& observation, At at,
                    std::span<const std::string> encoders, const std::optional<KeyView>& view) {
  if (encoders.empty() && !view) return observation;
  const bool is_observed = record[observation.id()].op == Op::observation;
  if (!is_observed && !encoders.empty()) fail("only an observation has features");
  const std::string name = is_observed ? record.inputs[record[observation.id()].index].name : "";
  const Encoder encoder(g.agent().observation);
  std::vector<Value> parts;
  for (size_t i = 0; i < encoders.size(); ++i) {
    const size_t image = view ? view->images.at(i) : i;
    const Value pixels = record.input({name, encoder.layout().images().at(image).size(), Op::pixels, image});
    parts.push_back(g.network(encoders[i], {pixels}, at));
  }
  std::vector<KeyView::Columns> columns;
  if (view) columns = view->vector;
  if (!view && encoder.vector_width() > 0) columns.push_back({0, encoder.vector_width()});
  // A trunk of the user's takes the pixels among its inputs.
  const bool takes_pixels = encoders.empty() && view && !view->pixels.empty();
  if (takes_pixels) columns.insert(columns.end(), view->pixels.begin(), view->pixels.end());
  for (const auto& [first, count] : columns) {
    const Value all = takes_pixels || !is_observed
                          ? observation
                          : record.input({name, encoder.vector_width(), Op::observation});
    parts.push_back(count == all.width() ? all : slice(all, first, count));
  }
  return concatenate(parts);
}

}  // namespace

Value Graph::constant(double number) {
  return record_.constant({static_cast<float>(number)});
}

Value Graph::constant(std::vector<float> row) {
  return record_.constant(std::move(row));
}

Value Graph::scheduled(const Schedule& schedule) {
  refuse_in_prepare(record_, "a scheduled number");
  if (schedule.points().size() == 1) return constant(schedule.at(0));
  return scheduled([schedule](const Clock& clock) { return schedule.at(clock.env_steps); });
}

Value Graph::scheduled(std::function<double(const Clock&)> number) {
  refuse_in_prepare(record_, "a scheduled number");
  record_.schedules.push_back(std::move(number));
  return record_.add({.op = Op::scheduled, .index = record_.schedules.size() - 1});
}

Value Graph::scheduled_by_worker(std::function<double(const Clock&, WorkerRank)> number) {
  if (record_.phase != graph::Record::Phase::acting) fail("only act can tell workers apart");
  const std::string name = fmt::format("by worker {}", record_.by_worker.size());
  record_.by_worker[name] = std::move(number);
  return column(name);
}

Value Graph::step_weight() {
  return record_.add({.op = Op::weight});
}

Value Graph::normal(size_t width) {
  return noise(record_, Record::Noise::normal, width);
}

Value Graph::pink(size_t width) {
  if (record_.phase != Phase::acting)
    fail("pink noise follows an agent through time, so only act can use it");
  return noise(record_, Record::Noise::pink, width);
}

Value Graph::uniform(size_t width) {
  return noise(record_, Record::Noise::uniform, width);
}

Value Graph::column(const std::string& name, size_t width) {
  const auto defined = record_.defined.find(name);
  if (defined == record_.defined.end()) return record_.input({name, width, Op::column});
  const Value value(record_, defined->second);
  if (value.width() != width)
    fail("the column {} has width {}, not {}", in_quotes(name), value.width(), width);
  return value;
}

Value Graph::observation() {
  return observed(record_, agent_, column::observation);
}

Value Graph::next_observation() {
  return observed(record_, agent_, column::next_observation);
}

Value Graph::action() {
  return column(column::action, agent().action.size());
}

std::optional<Value> Graph::mask() {
  return agent().masked ? std::optional(column(column::mask, agent().mask_size())) : std::nullopt;
}

std::optional<Value> Graph::next_mask() {
  return agent().masked ? std::optional(column(column::next_mask, agent().mask_size())) : std::nullopt;
}

Value Graph::is_step() {
  return equal(column(column::kind), static_cast<double>(RowKind::step));
}

Value Graph::features(const Value& observation, At at) {
  require_own(record_, observation);
  const TrunkSpec& trunk = model().trunk();
  if (record_.features_given && at == At::current && observation.id() == this->observation().id())
    return record_.input({Record::features_column, model().network(TrunkSpec::name).outputs()});
  const Value inputs =
      join_encoders(*this, record_, observation, at, model().encoders(), model().policy_view);
  if (trunk.empty()) return inputs;
  if (!trunk.is_recurrent()) return network(TrunkSpec::name, {inputs}, at);
  const Node& node = record_[observation.id()];
  const bool is_next = node.op == Op::observation && record_.inputs[node.index].name != column::observation;
  return network(
      TrunkSpec::name,
      {inputs, record_.input({is_next ? column::next_state : column::state, trunk.state_size(), Op::state})},
      at);
}

Value Graph::critic_features(const Value& observation, At at) {
  require_own(record_, observation);
  const ModelSpec& own = model();
  if (own.lacks_critic_inputs() || (own.critic_state_size > 0 && record_.phase == Phase::acting)) {
    const Value stand_in = constant(std::vector(own.critic_features(), std::numeric_limits<float>::lowest()));
    record_.unobserved = stand_in.id();
    return stand_in;
  }
  std::vector<Value> parts;
  if (own.has_critic_encoder()) {
    std::span<const std::string> encoders = own.critic_networks();
    const std::string trunk = std::string(ModelSpec::critic_prefix) + TrunkSpec::name;
    const bool has_trunk = !encoders.empty() && encoders.back() == trunk;
    const Value inputs =
        join_encoders(*this, record_, observation, at, encoders.first(encoders.size() - (has_trunk ? 1 : 0)),
                      own.critic_view());
    parts.push_back(has_trunk ? network(trunk, {inputs}, at) : inputs);
    // What the policy remembers bears on what it will earn (Baisero and Amato 2022).
    if (own.trunk().is_recurrent())
      parts.push_back(stop_gradient(features(observation, at == At::current ? at : At::frozen)));
  } else {
    parts.push_back(features(observation, at));
  }
  if (own.critic_state_size > 0)
    parts.push_back(column(ModelSpec::critic_state_column, own.critic_state_size));
  return concatenate(parts);
}

Value Graph::network(const std::string& name, const std::vector<Value>& inputs, At at, NetworkMode mode) {
  const NetworkSpec& spec = model().network(name);
  if (inputs.size() != spec.input_widths.size())
    fail("the network {} takes {} inputs, and was given {}", in_quotes(name), spec.input_widths.size(),
         inputs.size());
  Node node{.op = Op::network,
            .shape = {spec.outputs()},
            .index = static_cast<size_t>(&spec - model().networks().data()),
            .at = at};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = inputs[i];
    require_own(record_, input);
    if (input.averaged()) fail("input {} of the network {} is a mean over the minibatch", i, in_quotes(name));
    if (input.width() != spec.input_widths[i]) {
      fail("input {} of the network {} has width {}, and must have {}", i, in_quotes(name), input.width(),
           spec.input_widths[i]);
    }
    node.inputs.push_back(
        record_.spread(i == 0 ? as_first_input(record_, agent_, input) : input, input.shape()).id());
  }
  if (spec.state_size() > 0 && record_[node.inputs.back()].op != Op::state)
    fail("the network {} is recurrent; call it through Graph::features", in_quotes(name));
  if (mode == NetworkMode::training && record_.phase != Phase::loss)
    fail("only a loss can run the network {} as in training", in_quotes(name));
  // A target network stands for the policy as it acts.
  const bool in_training = mode == NetworkMode::usual ? record_.phase == Phase::loss && at != At::target
                                                      : mode == NetworkMode::training;
  if (in_training && spec.has_training_mode()) {
    node.inputs.push_back(context_for(*this, record_, spec, node));
    node.sizes = {1};
  }
  return record_.add(std::move(node));
}

Value Graph::parameter(const std::string& name, At at) {
  const size_t index = model().tensor_index(name);
  return record_.add(
      {.op = Op::parameter, .shape = {model().tensors()[index].size}, .index = index, .at = at});
}

void Graph::define(const std::string& name, const Value& value) {
  require_own(record_, value);
  if (record_.phase == Phase::loss) fail("the column {} must be defined in act or prepare", in_quotes(name));
  if (value.averaged()) fail("the column {} is a mean over the minibatch; use batch_mean", in_quotes(name));
  const Id id = stop_gradient(value).id();
  if (record_.unobserved && record_.ancestors(std::array{id})[*record_.unobserved]) return;
  if (!record_.defined.emplace(name, id).second) fail("the column {} is defined twice", in_quotes(name));
  record_.outputs.push_back({name, record_.spread({record_, id}, value.shape()).id()});
}

void Graph::minimise(const Value& loss) {
  require_own(record_, loss);
  if (record_.phase != Phase::loss) fail("only a loss can minimise");
  record_.terms.push_back(mean(loss).id());
  record_.loss = (record_.loss ? Value(record_, *record_.loss, true) + mean(loss) : mean(loss)).id();
}

void Graph::report(const std::string& name, const Value& value) {
  require_own(record_, value);
  if (record_.phase == Phase::acting)
    fail("the metric {} must be reported in prepare or loss", in_quotes(name));
  if (std::ranges::count(record_.reports, name, &Record::Named::name) > 0)
    fail("the metric {} is reported twice", in_quotes(name));
  const Value rows(record_, mean(value).id());
  record_.reports.push_back(
      {name, (record_.counted ? where({record_, *record_.counted}, rows, 0) : rows).id()});
}

void Graph::prioritise(const Value& error) {
  require_own(record_, error);
  if (record_.phase != Phase::loss || error.averaged() || error.width() != 1)
    fail("priorities come from a loss, as one number for each row");
  record_.errors = record_.spread(abs(error), {1}).id();
}

void define_next_state(Graph& g, Record& record) {
  const size_t size = g.model().trunk().state_size();
  if (size == 0) return;
  const Id call = g.features(g.observation()).id();
  record.outputs.push_back(
      {column::next_state, record.add({.op = Op::next_state, .shape = {size}, .inputs = {call}}).id()});
}

}  // namespace troupe::graph
