#include "core/backends/cpu/networks/lowering.hpp"

#include <algorithm>

#include "core/support/text.hpp"

namespace troupe::fused {
namespace {

/// A block of rows has about this many floats in its largest value, so that several stay in the cache.
constexpr size_t floats_in_block = 1 << 16;
/// A value with no more lines than this for a row counts as a vector, and goes through a tile at a time.
constexpr size_t few_lines = 4;

/// Whether the input only says which node it is about.
bool only_refers(const Node& node, size_t input) {
  const bool has_reserve =
      node.op == Op::normalise_to_input || node.op == Op::normalise_to_weight || node.op == Op::pool_to_input;
  return has_reserve && input == 1;
}

}  // namespace

Lowering::Lowering(const NetworkSpec& network, const Use& use, PackedWeights& packed, Plan& plan)
    : network_(network),
      use_(use),
      packed_(packed),
      plan_(plan),
      record_(network.record(use.in_training)),
      weights_storage_(add_storage({.home = Home::weights})) {}

void Lowering::run() {
  if (network_.needs_libtorch()) fail("the network {} runs only on libtorch", in_quotes(network_.name));
  if (!use_.gives_state) record_.outputs.resize(1);
  if (!use_.to_weights) record_.assignments.clear();
  const Id forward_nodes = record_.size();
  const graph::Derivatives derivatives = use_.descends()
                                             ? differentiate_network(record_, use_.to_weights, use_.to_inputs)
                                             : graph::Derivatives();

  std::vector<Id> results;
  results.reserve(record_.outputs.size());
  for (const auto& [name, id] : record_.outputs) results.push_back(id);
  for (const auto& [tensor, id] : record_.assignments) results.push_back(id);
  for (const auto& [argument, id] : derivatives.arguments) results.push_back(id);
  for (const auto& [tensor, id] : derivatives.tensors) {
    results.push_back(id);
    tensor_of_gradient_[id] = tensor;
  }
  const std::vector<bool> needed = record_.ancestors(results);
  readers_.resize(record_.size());
  places_.resize(record_.size());
  for (const Id id : results) readers_[id].push_back(record_.size());
  for (Id id = 0; id < record_.size(); ++id) {
    for (size_t i = 0; needed[id] && i < record_[id].inputs.size(); ++i) {
      if (!only_refers(record_[id], i)) readers_[record_[id].inputs[i]].push_back(id);
    }
  }

  const auto lower_all = [&](Id first, Id end) {
    for (Id id = first; id < end; ++id) {
      if (needed[id] && places_[id].shape.empty()) lower(id);
    }
  };
  lower_all(0, forward_nodes);
  give_results();
  is_backward_ = true;
  lower_all(forward_nodes, record_.size());
  give_gradients(derivatives);

  plan_.outputs = network_.outputs();
  plan_.input_widths = network_.input_widths;
  plan_.compacts = !use_.to_weights && network_.is_head() && network_.state_size() == 0;
  plan_.arrange(std::move(steps_[0]), std::move(steps_[1]));
}

void Lowering::lower(Id id) {
  const Node& node = record_[id];
  const auto given = [&](Home home, size_t index, bool is_loose) {
    places_[id] = Place::tidy(
        add_storage({.home = home, .floats = padded(node.width), .index = index, .is_loose = is_loose}),
        node.shape);
  };
  // clang-format off
  switch (node.op) {
    case Op::constant: return lower_constant(id);
    case Op::parameter: places_[id] = Place::packed(weights_storage_, network_.tensors[node.index].offset, node.shape); return;
    case Op::argument: return given(node.index == 0 && use_.reads_pixels ? Home::pixels : Home::input, node.index, node.index > 0);
    case Op::context: return given(Home::input, network_.input_widths.size(), true);
    case Op::output_gradient: return given(Home::output_gradient, 0, network_.is_head());
    case Op::exp: case Op::log: case Op::sqrt: case Op::sin: case Op::floor: case Op::activate: case Op::add: case Op::subtract:
    case Op::multiply: case Op::divide: case Op::less: case Op::equal: case Op::where: case Op::activate_to_input:
      return lower_elementwise(id);
    case Op::sum: case Op::highest: case Op::argmax: return lower_along_axis(id);
    case Op::slice: case Op::spread: case Op::stop_gradient: case Op::broadcast: case Op::transpose: return lower_view(id);
    case Op::reshape: return lower_reshape(id);
    case Op::concatenate: return lower_concatenation(id);
    case Op::total: return lower_total(id);
    case Op::linear: return lower_linear(id);
    case Op::linear_to_input: return lower_linear_to_input(id);
    case Op::linear_to_weight: return lower_linear_to_weight(id);
    case Op::convolution: return lower_convolution(id);
    case Op::convolution_to_input: return lower_convolution_to_input(id);
    case Op::convolution_to_weight: return lower_convolution_to_weight(id);
    case Op::normalise: return lower_normalise(id);
    case Op::normalise_to_input: case Op::normalise_to_weight: return lower_normalise_gradient(id);
    case Op::max_pool: case Op::average_pool: return lower_pool(id);
    case Op::pool_to_input: return lower_pool_to_input(id);
    case Op::softmax: case Op::softmax_to_input: return lower_softmax(id);
    case Op::matmul: return lower_matmul(id);
    case Op::embedding: return lower_embedding(id);
    case Op::embedding_to_table: return lower_embedding_to_table(id);
    case Op::lstm: case Op::gru: return lower_cell(id);
    case Op::cell_to_gates: return lower_cell_to_gates(id);
    case Op::next_state: return lower_next_state(id);
    case Op::hidden_before: places_[id] = reserves_.at(node.inputs[0])[0]; return;
    case Op::random: return lower_random(id);
    case Op::scheduled: case Op::weight: case Op::column: case Op::observation: case Op::pixels: case Op::state:
    case Op::noise: case Op::ramp_sum: case Op::huber_sum: case Op::network: case Op::custom_metric: case Op::scan:
    case Op::next_row: case Op::batch_mean: case Op::custom: case Op::foreign: case Op::backward: case Op::backward_part:
      fail("the kernels cannot run {} in a network", traits_of(node.op).name);
  }
  // clang-format on
}

void Lowering::emit(const Work& work, Run run) {
  Step step{.kind = work.kind, .parts = work.parts, .least_rows = work.least_rows, .run = std::move(run)};
  size_t row_floats = 0, uniform_floats = 0;
  bool has_rows = false, follows_weights = true;
  for (const auto* places : {&work.reads, &work.writes}) {
    for (const Place& place : *places) {
      const Storage& storage = storage_of(place);
      (places == &work.reads ? step.reads : step.writes).push_back(place.storage);
      (storage.is_uniform() ? uniform_floats : row_floats) += place.floats();
      has_rows = has_rows || !storage.is_uniform();
      const bool is_loaded = storage.home == Home::weights || storage.home == Home::loaded;
      if (places == &work.reads ? !is_loaded : storage.home != Home::batch) follows_weights = false;
      if (!storage.is_uniform() && storage.home != Home::pixels && place.lines() > few_lines)
        step.most_rows = std::min(step.most_rows, std::max<size_t>(floats_in_block / place.floats(), 1));
    }
  }
  if (!has_rows) step.kind = Step::Kind::once;
  step.work = work.products + (has_rows ? row_floats : uniform_floats) * work_of_moving / 2;
  if (!follows_weights) return steps_[is_backward_ ? 1 : 0].push_back(std::move(step));
  for (const size_t storage : step.writes) plan_.storages[storage].home = Home::loaded;
  plan_.loads.push_back(std::move(step));
}

size_t Lowering::add_storage(Storage storage) {
  plan_.storages.push_back(storage);
  return plan_.storages.size() - 1;
}

Place Lowering::fresh(Id id, const Shape& shape) {
  if (record_[id].uniform) return fresh_sums(shape);
  const size_t floats = Place::tidy(0, shape).floats();
  if (floats > UINT32_MAX / 16)
    fail("a value of the network {} is too large for the kernels", in_quotes(network_.name));
  return Place::tidy(add_storage({.floats = floats}), shape);
}

Place Lowering::gradient_of(size_t tensor, const Shape& shape) {
  if (!gradient_storages_.contains(tensor))
    gradient_storages_[tensor] = add_storage({.home = Home::gradient});
  return Place::packed(gradient_storages_[tensor], network_.tensors[tensor].offset, shape);
}

Place Lowering::fresh_sums(const Shape& shape) {
  const size_t floats = Place::tidy(0, shape).floats();
  if (floats > UINT32_MAX)
    fail("a value of the network {} is too large for the kernels", in_quotes(network_.name));
  return Place::tidy(add_storage({.home = Home::batch, .floats = floats}), shape);
}

std::optional<Id> Lowering::follower(Id id) const {
  if (readers_[id].size() != 1 || readers_[id][0] == record_.size()) return std::nullopt;
  return readers_[id][0];
}

Lowering::Finishing Lowering::finishing(Id id) {
  using enum kernels::Finish;
  const std::optional<Id> next = follower(id);
  if (!next) return {};
  const Node& node = record_[*next];
  const bool is_forward =
      record_[id].op == Op::linear || record_[id].op == Op::convolution || record_[id].op == Op::normalise;
  const bool is_relu = node.activation() == Activation::relu;
  if (node.op != (is_forward ? Op::activate : Op::activate_to_input) ||
      (!is_relu && node.activation() != Activation::tanh))
    return {};
  places_[*next] = places_[id];
  if (is_forward) return {is_relu ? relu : tanh, places_[id]};
  return {is_relu ? relu_gradient : tanh_gradient, tidy(node.inputs[1])};
}

size_t Lowering::rows_for_product(size_t lines, size_t weights) {
  if (lines == 1) return SIZE_MAX;
  return ((weights > floats_in_block ? 256 : 32) + lines - 1) / lines;
}

void Lowering::give_results() {
  const Place result = places_[record_.outputs[0].id];
  Storage& storage = plan_.storages[result.storage];
  if (!network_.is_head() && storage.home == Home::passing && is_tidy(result, false)) {
    storage.home = Home::outputs;
  } else if (storage.home != Home::outputs) {
    copy_out(record_.outputs[0].id, {.home = Home::outputs, .is_loose = true});
  }
  if (use_.gives_state) copy_out(record_.outputs[1].id, {.home = Home::next_state, .is_loose = true});
}

void Lowering::give_gradients(const graph::Derivatives& derivatives) {
  for (size_t input = 0; input < use_.to_inputs.size(); ++input) {
    if (!use_.to_inputs[input]) continue;
    const Storage to{.home = Home::input_gradient, .index = input, .is_loose = true};
    const auto found = std::ranges::find(derivatives.arguments, input, &graph::Derivatives::Of::index);
    if (found != derivatives.arguments.end()) {
      copy_out(found->gradient, to);
      continue;
    }
    const Place unused = Place::tidy(add_storage(to), {network_.input_widths[input]});
    emit({{}, {unused}}, [=](const Frame& frame) {
      for (size_t i = 0; i < frame.rows * unused.width(); ++i)
        *frame.view(unused).from(i / unused.width(), i % unused.width()).data = 0;
    });
  }
  if (!use_.to_weights) return;

  // A buffer's part of the gradient holds what is to be subtracted from it.
  std::vector<std::vector<Id>> terms(network_.tensors.size());
  for (const auto& [tensor, id] : derivatives.tensors) terms[tensor].push_back(id);
  for (const auto& [tensor, id] : record_.assignments) terms[tensor].push_back(id);
  for (size_t i = 0; i < terms.size(); ++i) {
    const TensorSpec& tensor = network_.tensors[i];
    const Place to = gradient_of(i, tensor.shape);
    if (tensor.rows == RowRule::sparse) {
      if (!terms[i].empty() && places_[terms[i][0]].storage != to.storage)
        fail("the sparse tensor {} may serve only as the table of one embedding", in_quotes(tensor.name));
    } else if (terms[i].empty()) {
      emit({{}, {to}}, [to, size = tensor.size](const Frame& frame) {
        if (!frame.pass.adds) std::fill_n(frame.data(to), size, 0);
      });
    }
    for (size_t k = 0; k < terms[i].size(); ++k) {
      const Place from = places_[terms[i][k]];
      if (from.storage == to.storage) continue;
      emit({{from}, {to}}, [=, move = Move(from, to)](const Frame& frame) {
        move.run(frame.view(from), frame.view(to), 1, frame.pass.adds || k > 0);
      });
    }
  }
}

}  // namespace troupe::fused
