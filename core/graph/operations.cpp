#include "core/graph/operations.hpp"

#include "core/support/error.hpp"

namespace troupe::graph {

OpTraits traits_of(Op op) {
  using enum OpTraits::Place;
  // clang-format off
  switch (op) {
    case Op::constant: return {"constant", 0, anywhere};
    case Op::scheduled: return {"scheduled", 0, outside_networks};
    case Op::weight: return {"weight", 0, outside_networks};
    case Op::parameter: return {"parameter", 0, anywhere};
    case Op::column: return {"column", 0, outside_networks};
    case Op::observation: return {"observation", 0, outside_networks};
    case Op::pixels: return {"pixels", 0, outside_networks};
    case Op::state: return {"state", 0, outside_networks};
    case Op::noise: return {"noise", 0, outside_networks};
    case Op::argument: return {"argument", 0, in_networks};
    case Op::context: return {"context", 0, in_networks};
    case Op::output_gradient: return {"output_gradient", 0, in_networks, true};
    case Op::exp: return {"exp", 1, anywhere};
    case Op::log: return {"log", 1, anywhere};
    case Op::sqrt: return {"sqrt", 1, anywhere};
    case Op::sin: return {"sin", 1, anywhere};
    case Op::floor: return {"floor", 1, anywhere};
    case Op::activate: return {"activate", 1, anywhere};
    case Op::add: return {"add", 2, anywhere};
    case Op::subtract: return {"subtract", 2, anywhere};
    case Op::multiply: return {"multiply", 2, anywhere};
    case Op::divide: return {"divide", 2, anywhere};
    case Op::less: return {"less", 2, anywhere};
    case Op::equal: return {"equal", 2, anywhere};
    case Op::where: return {"where", 3, anywhere};
    case Op::activate_to_input: return {"activate_to_input", 2, anywhere, true};
    case Op::ramp_sum: return {"ramp_sum", 4, outside_networks};
    case Op::huber_sum: return {"huber_sum", 4, outside_networks};
    case Op::sum: return {"sum", 1, anywhere};
    case Op::highest: return {"highest", 1, anywhere};
    case Op::argmax: return {"argmax", 1, anywhere};
    case Op::slice: return {"slice", 1, anywhere};
    case Op::concatenate: return {"concatenate", -1, anywhere};
    case Op::spread: return {"spread", 1, anywhere};
    case Op::stop_gradient: return {"stop_gradient", 1, anywhere};
    case Op::broadcast: return {"broadcast", 1, in_networks};
    case Op::reshape: return {"reshape", 1, anywhere};
    case Op::transpose: return {"transpose", 1, in_networks};
    case Op::network: return {"network", -1, outside_networks};
    case Op::next_state: return {"next_state", 1, anywhere};
    case Op::custom_metric: return {"custom_metric", 1, outside_networks};
    case Op::scan: return {"scan", 2, outside_networks};
    case Op::next_row: return {"next_row", 1, outside_networks};
    case Op::batch_mean: return {"batch_mean", 2, outside_networks};
    case Op::total: return {"total", 1, in_networks};
    case Op::linear: return {"linear", 3, in_networks};
    case Op::convolution: return {"convolution", 3, in_networks};
    case Op::normalise: return {"normalise", 3, in_networks};
    case Op::max_pool: return {"max_pool", 1, in_networks};
    case Op::average_pool: return {"average_pool", 1, in_networks};
    case Op::softmax: return {"softmax", 1, in_networks};
    case Op::matmul: return {"matmul", 2, in_networks};
    case Op::embedding: return {"embedding", 2, in_networks};
    case Op::lstm: return {"lstm", 3, in_networks};
    case Op::gru: return {"gru", 4, in_networks};
    case Op::random: return {"random", 1, in_networks};
    case Op::custom: return {"custom", 1, in_networks};
    case Op::foreign: return {"foreign", -1, in_networks};
    case Op::backward: return {"backward", 2, outside_networks, true};
    case Op::backward_part: return {"backward_part", 1, outside_networks, true};
    case Op::linear_to_input: return {"linear_to_input", 2, in_networks, true};
    case Op::linear_to_weight: return {"linear_to_weight", 2, in_networks, true};
    case Op::convolution_to_input: return {"convolution_to_input", 2, in_networks, true};
    case Op::convolution_to_weight: return {"convolution_to_weight", 2, in_networks, true};
    case Op::embedding_to_table: return {"embedding_to_table", 2, in_networks, true};
    case Op::normalise_to_input: return {"normalise_to_input", 2, in_networks, true};
    case Op::normalise_to_weight: return {"normalise_to_weight", 2, in_networks, true};
    case Op::pool_to_input: return {"pool_to_input", 2, in_networks, true};
    case Op::softmax_to_input: return {"softmax_to_input", 2, in_networks, true};
    case Op::cell_to_gates: return {"cell_to_gates", 2, in_networks, true};
    case Op::hidden_before: return {"hidden_before", 1, in_networks, true};
  }
  // clang-format on
  fail("there is no operation {}", static_cast<int>(op));
}

std::optional<Op> op_named(std::string_view name) {
  for (int op = 0; op <= static_cast<int>(Op::hidden_before); ++op) {
    if (traits_of(static_cast<Op>(op)).name == name) return static_cast<Op>(op);
  }
  return std::nullopt;
}

bool passes_gradient(Op op, size_t input) {
  if (op == Op::where) return input > 0;
  if (op == Op::embedding) return input == 0;
  if (op == Op::lstm || op == Op::gru) return input != 1;
  const bool only_compares = op == Op::less || op == Op::equal || op == Op::argmax || op == Op::floor;
  const bool after_call = op >= Op::next_state && op <= Op::batch_mean;
  return !only_compares && !after_call && op != Op::stop_gradient && op != Op::random &&
         !traits_of(op).is_derived;
}

}  // namespace troupe::graph
