#include "core/data/trajectory.hpp"
#include "core/graph/record.hpp"
#include "core/model/encoder.hpp"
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
  return record.add({.op = Op::noise, .width = width, .index = first});
}

Value observed(Record& record, const char* name) {
  return record.input({name, Encoder(record.agent.observation).width(), Op::observation});
}

/// An image stays bytes for a network that begins with a convolution or a user's own layers.
Value first_input(Record& record, const NetworkSpec& network, const Value& given) {
  const LayerSpec::Kind first = network.layers[0].kind;
  const Node node = record[given.id()];
  const bool image = node.op == Op::observation && record.agent.observation.kind() == Space::Kind::image;
  if (image && (first == LayerSpec::Kind::convolution || first == LayerSpec::Kind::custom))
    return record.input({record.inputs[node.index].name, node.width, Op::pixels});
  if (first == LayerSpec::Kind::convolution && node.op != Op::pixels)
    fail("the network {} begins with a convolution, so its input must be an image observation",
         in_quotes(network.name));
  return record.in_rows(given);
}

/// What each image's encoder makes of it, and then the observation's other numbers.
Value join_encoders(Graph& g, Record& record, const Value& observation, At at) {
  if (record[observation.id()].op != Op::observation) fail("only an observation has features");
  const std::string name = record.inputs[record[observation.id()].index].name;
  const Encoder encoder(record.agent.observation);
  std::vector<Value> parts;
  for (const ImageLeaf& image : encoder.layout().images()) {
    const Value pixels = record.input({name, image.size(), Op::pixels, parts.size()});
    parts.push_back(g.network(record.model.encoders().at(parts.size()), {pixels}, at));
  }
  if (encoder.vector_width() > 0)
    parts.push_back(record.input({name, encoder.vector_width(), Op::observation}));
  return concatenate(parts);
}

}  // namespace

const ModelSpec& Graph::model() const {
  return record_.model;
}

const AgentSpec& Graph::agent() const {
  return record_.agent;
}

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
  return observed(record_, column::observation);
}

Value Graph::next_observation() {
  return observed(record_, column::next_observation);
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
      model().encoders().empty() ? observation : join_encoders(*this, record_, observation, at);
  if (trunk.empty()) return inputs;
  if (trunk.lstm == 0) return network(TrunkSpec::name, {inputs}, at);
  const Node& node = record_[observation.id()];
  const bool is_next = node.op == Op::observation && record_.inputs[node.index].name != column::observation;
  return network(
      TrunkSpec::name,
      {inputs, record_.input({is_next ? column::next_state : column::state, trunk.state_size(), Op::state})},
      at);
}

Value Graph::network(const std::string& name, const std::vector<Value>& inputs, At at) {
  const NetworkSpec& spec = model().network(name);
  if (inputs.size() != spec.input_widths.size())
    fail("the network {} takes {} inputs, and was given {}", in_quotes(name), spec.input_widths.size(),
         inputs.size());
  Node node{.op = Op::network,
            .width = spec.outputs(),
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
    const bool as_it_is = record_[input.id()].in_rows;
    node.inputs.push_back((i == 0     ? first_input(record_, spec, input)
                           : as_it_is ? input
                                      : record_.spread(input, input.width()))
                              .id());
  }
  if (spec.state_size() > 0 && record_[node.inputs.back()].op != Op::state)
    fail("the network {} is recurrent; call it through Graph::features", in_quotes(name));
  return record_.add(std::move(node));
}

Value Graph::parameter(const std::string& name, At at) {
  const size_t index = model().tensor_index(name);
  return record_.add({.op = Op::parameter, .width = model().tensors()[index].size, .index = index, .at = at});
}

void Graph::define(const std::string& name, const Value& value) {
  require_own(record_, value);
  if (record_.phase == Phase::loss) fail("the column {} must be defined in act or prepare", in_quotes(name));
  if (value.averaged()) fail("the column {} is a mean over the minibatch; use batch_mean", in_quotes(name));
  const Id id = stop_gradient(value).id();
  if (!record_.defined.emplace(name, id).second) fail("the column {} is defined twice", in_quotes(name));
  record_.outputs.push_back({name, record_.spread({record_, id}, value.width()).id()});
}

void Graph::minimise(const Value& loss) {
  require_own(record_, loss);
  if (record_.phase != Phase::loss) fail("only a loss can minimise");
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
  record_.errors = record_.spread(abs(error), 1).id();
}

}  // namespace troupe::graph
