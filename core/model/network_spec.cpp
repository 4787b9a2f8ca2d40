#include "core/model/network_spec.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/graph/operands.hpp"
#include "core/graph/shapes.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using graph::Node;
using graph::Op;
using graph::Record;

bool is_cell(const Node& node) {
  return node.op == Op::lstm || node.op == Op::gru;
}

/// An image has its channels first.
std::string sides_text(Shape shape) {
  if (shape.size() == 3) std::ranges::rotate(shape, shape.begin() + 2);
  return fmt::format("{}", fmt::join(shape, " x "));
}

}  // namespace

NetworkSpec::NetworkSpec(std::string name, size_t inputs)
    : name(std::move(name)),
      input_widths{inputs},
      records_{Record(Record::Phase::network), Record(Record::Phase::network)},
      description_(fmt::format("{}: {}", this->name, inputs)) {
  apply("", nullptr);
}

NetworkSpec NetworkSpec::on_image(std::string name, const Shape& image) {
  if (image.size() != 3) fail("the image of {} must have channels, a height and a width", in_quotes(name));
  NetworkSpec network(std::move(name), byte_count(DType::u8, image));
  network.image = image;
  network.apply("", [&](const Scope&, const Value& x) { return transpose(reshape(x, image), {1, 2, 0}); });
  network.description_ = fmt::format("{}: {}", network.name, fmt::join(image, " x "));
  return network;
}

/// Without a layer, it starts the records.
void NetworkSpec::apply(const std::string& layer_name, const Layer& layer) try {
  for (size_t mode = 0; mode < records_.size(); ++mode) {
    Record& record = records_[mode];
    const Scope scope(*this, record, mode == 1, layer_name);
    const Value given = layer ? layer(scope, {record, tips_[mode]}) : scope.argument(0);
    if (&given.record() != &record) fail("a layer returned a value of another graph");
    const Value tip = record.spread(given, given.shape());
    tips_[mode] = tip.id();
    record.outputs = {{"outputs", flatten(tip).id()}};
    for (graph::Id id = 0; id < record.size(); ++id) {
      if (is_cell(record[id]))
        record.outputs.push_back({"next_state", record.add({.op = Op::next_state, .inputs = {id}}).id()});
    }
    if (record.outputs.size() > 2) fail("it may have only one LSTM or GRU");
  }
  if (output_shape() != record(true)[tips_[1]].shape) fail("a layer gives another shape in training");
} catch (const UsageError&) {
  throw;
} catch (const Error& error) {
  fail("{} of the network {}: {}", layer_name.empty() ? "a layer" : "the layer " + in_quotes(layer_name),
       in_quotes(name), error.what());
}

NetworkSpec NetworkSpec::with_prefix(const std::string& prefix) const {
  NetworkSpec copy = *this;
  copy.name.insert(0, prefix);
  copy.description_.insert(0, prefix);
  for (TensorSpec& tensor : copy.tensors) tensor.name.insert(0, prefix);
  return copy;
}

std::string NetworkSpec::next_name(const std::string& given, const std::string& stem) {
  const size_t index = counts_[stem]++;
  return given.empty() ? fmt::format("{}.{}{}", name, stem, index) : given;
}

size_t NetworkSpec::add_input(size_t width) {
  input_widths.push_back(width);
  return input_widths.size() - 1;
}

NetworkSpec& NetworkSpec::add(const std::string& layer_name, const Layer& layer,
                              const std::string& description) {
  apply(layer_name, layer);
  const std::string shown = description.empty() && !layer_name.empty() ? in_quotes(layer_name) : description;
  description_ += fmt::format(" -> {}{}{}", shown, shown.empty() ? "" : " ", sides_text(output_shape()));
  return *this;
}

NetworkSpec& NetworkSpec::convolution(size_t channels, const Window& window, const std::string& layer_name) {
  if (output_shape().size() < 3)
    fail("a convolution of {} follows neither an image nor a convolution", in_quotes(name));
  apply(next_name(layer_name, "conv."),
        [&](const Scope& s, const Value& x) { return troupe::convolution(s, x, channels, window); });
  const Shape sizes = graph::sizes_of(window);
  const bool is_padded = std::ranges::max(std::span(sizes).subspan(4)) > 0;
  description_ += fmt::format(" -> {} (kernel {}, stride {}{})", sides_text(output_shape()),
                              window.kernel.height, window.stride.height, is_padded ? ", padded" : "");
  return *this;
}

NetworkSpec& NetworkSpec::linear(size_t outputs, float gain, const std::string& layer_name) {
  apply(next_name(layer_name, ""),
        [&](const Scope& s, const Value& x) { return troupe::linear(s, flatten(x), outputs, gain); });
  description_ += fmt::format(" -> {}", outputs);
  return *this;
}

NetworkSpec& NetworkSpec::layer_norm(const std::string& layer_name) {
  apply(next_name(layer_name, "norm."),
        [](const Scope& s, const Value& x) { return troupe::layer_norm(s, flatten(x)); });
  description_ += " layer norm";
  return *this;
}

NetworkSpec& NetworkSpec::lstm(size_t units, const std::string& layer_name) {
  const size_t state = add_input(2 * units);
  apply(next_name(layer_name, "lstm."),
        [&](const Scope& s, const Value& x) { return troupe::lstm(s, x, s.argument(state)); });
  description_ += fmt::format(" -> LSTM {}", units);
  return *this;
}

NetworkSpec& NetworkSpec::gru(size_t units, const std::string& layer_name) {
  const size_t state = add_input(units);
  apply(next_name(layer_name, "gru."),
        [&](const Scope& s, const Value& x) { return troupe::gru(s, x, s.argument(state)); });
  description_ += fmt::format(" -> GRU {}", units);
  return *this;
}

NetworkSpec& NetworkSpec::concatenate(size_t width) {
  const size_t further = add_input(width);
  apply("", [&](const Scope& s, const Value& x) {
    return graph::concatenate({flatten(x), s.argument(further)});
  });
  description_ += fmt::format(" + {}", width);
  return *this;
}

NetworkSpec& NetworkSpec::activate(Activation activation) {
  if (activation == Activation::none) return *this;
  apply("", [&](const Scope&, const Value& x) { return graph::activate(x, activation); });
  description_ += fmt::format(" {}", name_of(activation));
  return *this;
}

NetworkSpec& NetworkSpec::add(CustomLayer layer) {
  apply(layer.name, [&](const Scope&, const Value& x) {
    return graph::operation({.op = Op::custom, .shape = {layer.outputs}}, {flatten(x)});
  });
  description_ += fmt::format(" -> {} {}", in_quotes(layer.name), layer.outputs);
  custom = std::move(layer);
  return *this;
}

bool NetworkSpec::has_training_mode() const {
  return !record(true).assignments.empty() || tips_[0] != tips_[1] ||
         !std::ranges::equal(record().nodes(), record(true).nodes());
}

bool NetworkSpec::needs_libtorch() const {
  return custom || record().has(Op::foreign) || record(true).has(Op::foreign);
}

size_t NetworkSpec::state_size() const {
  return record().outputs.size() > 1 ? record()[record().outputs[1].id].width : 0;
}

bool NetworkSpec::is_head() const {
  return record()[record().outputs[0].id].op == Op::linear;
}

size_t NetworkSpec::products() const {
  size_t total = 0;
  for (const Node& node : record().nodes()) {
    if (node.uniform) continue;
    const auto input = [&](size_t i) -> const Node& { return record()[node.inputs[i]]; };
    if (node.op == Op::linear || node.op == Op::convolution)
      total += node.width / node.shape.back() * input(1).width;
    if (node.op == Op::matmul) total += node.width * input(0).shape.back();
    if (node.op == Op::normalise || node.op == Op::concatenate) total += node.width;
    if (is_cell(node)) total += input(2).width;
  }
  return total;
}

size_t NetworkSpec::activations() const {
  size_t total = 0;
  for (const Node& node : record().nodes()) {
    if (!node.uniform && (node.op >= Op::linear || node.op == Op::concatenate)) total += node.width;
  }
  return total;
}

}  // namespace troupe
